---
galaxy_info:
  author: The aliquot authors
  description: Install the HAMi isolator, which enforces memory limits under HamiCore.
  license: Apache-2.0
  min_ansible_version: "2.19"
