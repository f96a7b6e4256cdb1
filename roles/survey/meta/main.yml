---
galaxy_info:
  author: The aliquot authors
  description: Show what runs on each cluster and who manages it, with read-only access.
  license: Apache-2.0
  min_ansible_version: "2.19"
