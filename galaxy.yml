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
tags:
  - cloud
  - infrastructure
  - kubernetes
  - gpu
build_ignore:
  - .*
  - Makefile
  - ansible.cfg
  - benchmarks
  - build
  - collections
  - constraints.txt
  - dist
  - reports
  - pyproject.toml
  - src/aliquot_lab
  - tests
  - tools
  - "*/__pycache__"
