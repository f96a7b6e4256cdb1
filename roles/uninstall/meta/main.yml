---
galaxy_info:
  author: The aliquot authors
  description: Remove what aliquot installed, in a safe order. Queues and CRDs stay unless told otherwise.
  license: Apache-2.0
  min_ansible_version: "2.19"
