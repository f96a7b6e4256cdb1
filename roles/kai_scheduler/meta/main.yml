---
galaxy_info:
  author: The aliquot authors
  description: Install KAI Scheduler in the declared sharing mode.
  license: Apache-2.0
  min_ansible_version: "2.19"
