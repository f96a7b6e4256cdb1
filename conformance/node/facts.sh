# What the node checks need to know of a host, as lines of key=value. It only reads.
# $root is where the node's root file system is seen: empty, or for example /host.
# A value is empty where the thing is not there, and "unreadable" where this user may not look.

is_closed() { [ -d "$1" ] && [ ! -x "$1" ]; }
holding() { pattern=$1; shift; grep -ls -e "$pattern" "$@" | head -n 1; }

echo "driver=$(cat "$root/sys/module/nvidia/version" 2>/dev/null)"
# Source: https://docs.nvidia.com/deploy/mps/620/mpsv3-memory-partitioning.html
echo "accounting=$(sed -n 's/.*RmMemacctMode[=: ]*\([0-9]\).*/\1/p' "$root/proc/driver/nvidia/params" 2>/dev/null | head -n 1)"

if [ -f "$root/sys/fs/cgroup/cgroup.controllers" ]; then echo cgroups=2; else echo cgroups=1; fi

# Source: containerd/containerd@v2.1.4 vendor/github.com/containerd/nri/pkg/api/plugin.go
if [ -S "$root/run/nri/nri.sock" ]; then echo nri=/run/nri/nri.sock
elif is_closed "$root/run/nri"; then echo nri=unreadable
else echo nri=
fi

# Source: NVIDIA/nvidia-container-toolkit@v1.20.0 cmd/nvidia-ctk-installer/container/runtime/containerd/containerd.go
# Source: cri-o/cri-o@f954a17e pkg/config/config_unix.go
# Source: NVIDIA/cloud-native-docs@52dcb7b8 gpu-operator/getting-started.rst
set -- "$root"/etc/containerd/*.toml "$root"/etc/containerd/conf.d/*.toml \
    "$root"/var/lib/rancher/*/agent/etc/containerd/config.toml \
    "$root"/var/snap/microk8s/current/args/containerd.toml \
    "$root"/etc/crio/crio.conf "$root"/etc/crio/crio.conf.d/*
handlers=unreadable
for file; do [ -r "$file" ] && handlers=; done
echo "handlers=$handlers$(sed -n 's/^ *\[.*\.runtimes\.[^a-z]*\([a-z0-9-]*\).*/\1/p' "$@" 2>/dev/null | sort -u | tr '\n' ' ')"

# The version is the first number of three parts in the answer, whatever words surround it.
# Source: NVIDIA/nvidia-container-toolkit@v1.20.0 cmd/nvidia-ctk-installer/main.go cmd/nvidia-ctk/main.go
toolkit=
for program in "$root/usr/local/nvidia/toolkit/nvidia-ctk" "$root/usr/bin/nvidia-ctk"; do
    [ -z "$toolkit" ] && [ -x "$program" ] || continue
    toolkit=$("$program" --version 2>/dev/null | grep -o '[0-9][0-9]*\.[0-9][0-9]*\.[0-9][^ ]*' | head -n 1)
done
echo "toolkit=$toolkit"

# Fraction pods get their GPU from the device plugin's specification, so only the hook in that file counts.
# The runtime reads only .json and .yaml files, and lets those in /run/cdi win over those in /etc/cdi.
# Source: containerd/containerd@v2.1.4 vendor/tags.cncf.io/container-device-interface/pkg/cdi/spec-dirs.go
# Source: NVIDIA/k8s-device-plugin@v0.20.0 internal/cdi/cdi.go
# Source: NVIDIA/k8s-device-plugin@v0.20.0 cmd/nvidia-device-plugin/plugin-manager.go
# Source: NVIDIA/nvidia-container-toolkit@5ab636a2 internal/discover/hooks.go
kind='kind"\{0,1\} *: *"\{0,1\}k8s\.device-plugin\.nvidia\.com/gpu\([", ].*\)\{0,1\}$'
spec=
for folder in "$root/run/cdi" "$root/etc/cdi"; do
    set -- "$folder/k8s.device-plugin.nvidia.com-gpu.json" "$folder"/*.json "$folder"/*.yaml
    [ -z "$spec" ] && spec=$(holding "$kind" "$@")
    [ -z "$spec" ] && is_closed "$folder" && spec=unreadable
    for file; do [ -z "$spec" ] && [ -f "$file" ] && [ ! -r "$file" ] && spec=unreadable; done
done
echo "cdi_spec=$spec"
echo "cdi_hook=$(holding apply-cuda-memory-limits "$spec")"
