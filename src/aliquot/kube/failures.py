"""Telling the API server's decisions from its troubles. Only a decision says anything about the cluster."""

import json
import re

from aliquot.errors import ClusterError

# A Status has no field that tells a webhook's refusal, or its silence, from the server's own.
# Source: kubernetes/apiserver@v0.34.3 pkg/admission/plugin/webhook/errors/statuserror.go pkg/util/webhook/error.go
WEBHOOK_DENIED = "denied the request"
WEBHOOK_UNREACHABLE = "failed calling webhook"

# Source: kubernetes/kubernetes@04791b49 pkg/registry/core/pod/storage/eviction.go
# Source: kubernetes/apimachinery@v0.34.3 pkg/util/managedfields/internal/structuredmerge.go
_DECISIONS = (
    WEBHOOK_DENIED,
    "disruption budget",
    "PodDisruptionBudget",
    "failed to create typed",  # an apply that does not fit the schema
)

_ALWAYS_SERVED = (
    "/api/",
    "/version",
    "/apis/apps/",
    "/apis/batch/",
    "/apis/policy/",
    "/apis/coordination.k8s.io/",
)
_TO_A_POD = re.compile(r"/pods/[^/]+/proxy/")

# Source: kubernetes/apimachinery@v0.34.3 pkg/util/proxy/transport.go
# Source: kubernetes/kubernetes@v1.29.0 pkg/kubelet/server/server.go
_ONWARD_FAILURES = (WEBHOOK_UNREACHABLE, "error trying to reach service", "/containerLogs/")


class ApiError(ClusterError):
    """The API server's answer to this very request is no. Asking again would change nothing."""

    def __init__(self, request: str, status: int, message: str, *, is_status: bool = True) -> None:
        super().__init__(f"{request}: {status} {message}")
        self.status = status
        self.message = message
        self.is_status = is_status
        """Whether it came as a Status object, which only the API server writes."""


class UnreachableError(ClusterError):
    """No answer could be had, so nothing is known. A write may or may not have been stored."""


def read_refusal(request: str, status: int, body: bytes) -> ApiError:
    text = body.decode(errors="replace")
    try:
        return ApiError(request, status, str(json.loads(text)["message"]))
    except (ValueError, KeyError, TypeError):
        return ApiError(request, status, " ".join(text.split())[:300], is_status=False)


def is_trouble(refusal: ApiError, path: str) -> bool:
    """Overload or a breakdown, of the server or of a gateway. Some decisions come with the same statuses."""
    if not refusal.is_status and _TO_A_POD.search(path):
        return False  # the pod's own answer
    if refusal.status == 404:
        return "<html" in refusal.message.lower() or (
            not refusal.is_status and path.startswith(_ALWAYS_SERVED)
        )
    is_decision = is_onward(refusal) or any(mark in refusal.message for mark in _DECISIONS)
    return refusal.status in (408, 429, 500, 502, 503, 504) and not is_decision


def is_onward(refusal: ApiError) -> bool:
    """The server is up, and could not reach a webhook, a pod or a kubelet."""
    return refusal.status >= 500 and any(mark in refusal.message for mark in _ONWARD_FAILURES)


def needs_login(refusal: ApiError) -> bool:
    """A request for which an exec plugin gave no token is refused as the anonymous user's."""
    # Source: kubernetes/apiserver@v0.34.3 pkg/endpoints/handlers/responsewriters/errors.go pkg/authentication/user/user.go
    return refusal.status == 401 or (refusal.status == 403 and 'User "system:anonymous"' in refusal.message)
