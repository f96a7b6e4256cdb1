---
galaxy_info:
  author: The aliquot authors
  description: Run the conformance suite on each cluster, and write one report on them all.
  license: Apache-2.0
  min_ansible_version: "2.19"
