#!/usr/bin/env bash
# The install that site.yml is compared with: Helm, and a wait for each thing that its gates wait for.
# It checks nothing first, plans nothing and takes no lock. deploying.py writes the files that it reads.
set -euo pipefail
cd "$1"
# shellcheck source=/dev/null
source releases.env

retry() { while ((SECONDS < 120)); do "$@" >/dev/null 2>&1 && return; sleep 0.25; done; "$@"; }
await() { retry kubectl wait --timeout=60s "$@"; }
rolled_out() { retry kubectl rollout status --timeout=60s --namespace "$@"; }

install() { # COMPONENT [OPTION...]
  local -n release="$1"
  helm upgrade --install "${release[0]}" "${release[2]}" --namespace "${release[1]}" --version "${release[3]}" \
    --values "$1.yaml" --server-side=false "${@:2}" >/dev/null
}

kubectl create --filename namespaces.yaml

install gpu_operator
rolled_out gpu-operator deployment/gpu-operator
rolled_out gpu-operator daemonset/nvidia-{container-toolkit,device-plugin}-daemonset daemonset/nvidia-operator-validator
await node/gpu-1 --for='jsonpath={.status.allocatable.nvidia\.com/gpu}=2'
await node/gpu-1 --for='jsonpath={.metadata.labels.nvidia\.com/cuda\.driver-version\.full}'
await clusterpolicy/cluster-policy --for='jsonpath={.status.state}=ready'

install gpu_fractioning --wait=legacy
await node/gpu-1 --for=condition=gpu-fractioning.nvidia.com/Ready
await gpufractioningconfig/default --for=condition=Ready

install kai_scheduler
await configs.kai.scheduler/kai-config --for=condition=Ready
await configs.kai.scheduler/kai-config --for=condition=DependenciesFulfilled
rolled_out kai-scheduler deployment
retry kubectl create --dry-run=server --filename dry-runs.yaml

install tenancy
