---
galaxy_info:
  author: The aliquot authors
  description: Rehearse an upgrade or a mode change under canaries, go back, and write the record.
  license: Apache-2.0
  min_ansible_version: "2.19"
