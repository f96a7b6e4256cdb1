---
galaxy_info:
  author: The aliquot authors
  description: Confirm that the declared sharing mode is in effect, and remove the enforcer of the previous one.
  license: Apache-2.0
  min_ansible_version: "2.19"
