"""The settings of the enforcers and of KAI's admission that decide whether the next fraction is capped."""

import re

# The fields of a GpuFractioningConfig's `fractioningAgent`, and the flags of fractiond that they become.
# Source: kai-scheduler/gpu-fractioning@c2076b45 operator/charts/crds/gpu-fractioning.kai.scheduler_gpufractioningconfigs.yaml
# Source: kai-scheduler/gpu-fractioning@c449effe operator/internal/fractioningmanager/components/fractiond/fractiond.go
AGENT = "fractioningAgent"
RETROACTIVE_FIELD, RETROACTIVE_FLAG = "retroactiveEnforcement", "retroactive-enforcement"
FAIL_OPEN_FIELD, FAIL_OPEN_FLAG = "failOpen", "fail-open"
PREFIX_FIELD, PREFIX_FLAG = "annotationPrefix", "annotation-prefix"
CRI_SOCKET_FIELD, CRI_SOCKET_FLAG = "criSocketPath", "cri-socket"
DEFAULT_CRI_SOCKET = "/run/containerd/containerd.sock"

# Source: Project-HAMi/KAI-resource-isolator@9294b1db chart/kai-resource-isolator/templates/mutatingwebhookconfiguration.yaml
ISOLATOR_WEBHOOK_NAME = "vgpu.lib.kai-resource-isolator.io"

# Source: Project-HAMi/KAI-resource-isolator@9294b1db chart/kai-resource-isolator/templates/configmap-ldpreload.yaml
PRELOAD_CONFIG_MAP_SUFFIX = "-ldpreload"

# Source: Project-HAMi/KAI-resource-isolator@1609f2fc cmd/webhook/main.go
LIBRARY_FOLDER_VARIABLE = "CONTAINER_VGPU_MOUNT"

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/operator/operands/admission/resources.go
BLOCK_VISIBLE_DEVICES_FLAG = "block-nvidia-visible-devices"
KAI_WEBHOOK_NAME = re.compile(r"admission\.[a-z0-9-]+\.svc")
KAI_MATCH_CONDITION = "object.spec.schedulerName == '{scheduler}'"

# Source: kubernetes/api@v0.34.3 admissionregistration/v1/types.go admission/v1/types.go
ABOUT_THE_REQUESTER = re.compile(r"\b(userInfo|authorizer|dryRun|options)\b")
"""A match condition with one of these words may treat the suite's dry run and a tenant's request differently."""
ABOUT_THE_POD = re.compile(r"\bobject\b")
