---
galaxy_info:
  author: The aliquot authors
  description: Install the GPU fractioning operator, which enforces memory limits under NvFractions.
  license: Apache-2.0
  min_ansible_version: "2.19"
