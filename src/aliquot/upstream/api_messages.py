"""The parts of the API server's messages that show why it refused a pod."""

import re

# KAI names its pod webhooks after their Service, and the API server names the webhook that refuses.
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/operator/operands/admission/resources.go
# Source: kubernetes/apiserver@v0.34.3 pkg/admission/plugin/webhook/errors/statuserror.go
KAI_POD_WEBHOOK = r'webhook "admission\.[a-z0-9-]+\.svc"'

# Source: kubernetes/kubernetes@04791b49 plugin/pkg/admission/runtimeclass/admission.go
MISSING_RUNTIME_CLASS = re.compile(r'RuntimeClass "([^"]+)" not found')

# A pod that names a missing RuntimeClass or ServiceAccount gets the same status as one that a policy refuses.
# Source: kubernetes/apimachinery@v0.34.3 pkg/api/errors/errors.go
MISSING_OBJECT = re.compile(r'"[^"]+" not found')

# The API server validates a pod after its webhooks have changed it, so these blame the stack and not a policy.
# Source: kubernetes/apimachinery@v0.34.1 pkg/api/errors/errors.go
INVALID = " is invalid: "
# Source: kubernetes/kubernetes@v1.34.1 plugin/pkg/admission/runtimeclass/admission.go
AGAINST_RUNTIME_CLASS = ("pod rejected: ", "conflict: runtimeClass")

# Source: kubernetes/apiserver@v0.34.3 pkg/admission/plugin/webhook/mutating/dispatcher.go
WEBHOOK_CALL_FAILED = ": failed to call webhook"
