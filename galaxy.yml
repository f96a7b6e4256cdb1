---
namespace: aliquot
name: gpu
version: 0.1.0
readme: README.md
description: Install fractional GPU sharing on Kubernetes clusters, and prove that it holds.
authors:
  - The aliquot authors
license:
  - Apache-2.0
# Galaxy and Automation Hub require an address. The project has no public one, so put your own here before you publish.
repository: https://git.example.com/aliquot
tags:
  - cloud
  - infrastructure
  - kubernetes
  - gpu
build_ignore:
  - .*
  - Containerfile
  - Makefile
  - ansible.cfg
  - benchmarks
  - build
  - collections
  - constraints.txt
  - dist
  - execution-environment.yml
  - reports
  - pyproject.toml
  - src/aliquot_lab
  - tests
  - tools
  - "*/__pycache__"
