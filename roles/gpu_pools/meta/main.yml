---
galaxy_info:
  author: The aliquot authors
  description: Turn time-slicing on for its pools, tell Karpenter of the slices, and apply the pool policy.
  license: Apache-2.0
  min_ansible_version: "2.19"
