---
galaxy_info:
  author: The aliquot authors
  description: If there is nothing to change, wait for every gate in one task and end the play for that cluster.
  license: Apache-2.0
  min_ansible_version: "2.19"
