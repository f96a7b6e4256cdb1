---
galaxy_info:
  author: The aliquot authors
  description: Validate the inventory, check the cluster and plan the run.
  license: Apache-2.0
  min_ansible_version: "2.19"
