# The runner for the chart gpu-conformance: podman build -t registry.example.com/aliquot:0.1.0 .
ARG PYTHON_IMAGE=docker.io/library/python:3.13-slim

FROM ${PYTHON_IMAGE} AS build
COPY . /src
RUN python3 -m venv /opt/aliquot \
    && /opt/aliquot/bin/pip install --no-cache-dir --constraint /src/constraints.txt /src

FROM ${PYTHON_IMAGE}
COPY --from=build /opt/aliquot /opt/aliquot
ENV PATH=/opt/aliquot/bin:$PATH HOME=/tmp LC_ALL=C.UTF-8
USER 65532:65532
WORKDIR /tmp
ENTRYPOINT ["aliquot"]
