---
# An image in which AWX, Automation Platform or ansible-navigator runs the collection. `make execution-environment` builds it.
version: 3
images:
  base_image:
    name: docker.io/library/python:3.13-slim
options:
  # ansible-builder calls this as it would dnf. The base image is Debian, and the collection needs no system package.
  package_manager_path: /bin/true
dependencies:
  python_interpreter:
    python_path: /usr/local/bin/python3
  ansible_core:
    package_pip: ansible-core>=2.19,<2.23
  ansible_runner:
    package_pip: ansible-runner
  galaxy:
    collections:
      # The collection's requirements.txt brings its Python packages.
      - {name: files/collection.tar.gz, type: file}
additional_build_files:
  - {src: build/collection.tar.gz, dest: files}
  - {src: build/helm, dest: files}
additional_build_steps:
  prepend_base:
    # AWX hands a machine credential to ssh-agent, and the node checks reach the nodes by SSH.
    - RUN apt-get update && apt-get install -y --no-install-recommends openssh-client && rm -r /var/lib/apt/lists
  append_final:
    # Add the program with which your kubeconfig logs in, such as aws or kubelogin, in the same way.
    - COPY _build/files/helm /usr/local/bin/helm
    - ENV LC_ALL=C.UTF-8
