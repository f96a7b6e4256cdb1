---
galaxy_info:
  author: The aliquot authors
  description: Install the NVIDIA GPU Operator, and wait until each GPU node offers its GPUs.
  license: Apache-2.0
  min_ansible_version: "2.19"
