---
galaxy_info:
  author: The aliquot authors
  description: Apply the queues, and label the teams' namespaces.
  license: Apache-2.0
  min_ansible_version: "2.19"
