"""Separates the API server's final answers from its transient failures, which say nothing about the cluster."""

import json
import re

from aliquot.errors import ClusterError

# No field of a Status shows that a webhook denied the request or did not answer.
# Source: kubernetes/apiserver@v0.34.3 pkg/admission/plugin/webhook/errors/statuserror.go pkg/util/webhook/error.go
WEBHOOK_DENIED = "denied the request"
WEBHOOK_UNREACHABLE = "failed calling webhook"

# Source: kubernetes/kubernetes@04791b49 pkg/registry/core/pod/storage/eviction.go
# Source: kubernetes/apimachinery@v0.34.3 pkg/util/managedfields/internal/structuredmerge.go
_FINAL_ANSWERS = (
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
_POD_PROXY_PATH = re.compile(r"/pods/[^/]+/proxy/")

# Source: kubernetes/apimachinery@v0.34.3 pkg/util/proxy/transport.go
# Source: kubernetes/kubernetes@v1.29.0 pkg/kubelet/server/server.go
_BACKEND_FAILURES = (WEBHOOK_UNREACHABLE, "error trying to reach service", "/containerLogs/")


class ApiError(ClusterError):
    """The API server refused the request, and would refuse it again."""

    def __init__(self, request: str, status: int, message: str, *, is_status: bool = True) -> None:
        super().__init__(f"{request}: {status} {message}")
        self.status = status
        self.message = message
        self.is_status = is_status
        """Whether it came as a Status object, which only the API server writes."""


class UnreachableError(ClusterError):
    """The API server gave no final answer, so nothing is known. A write may or may not have been stored."""


def parse_api_error(request: str, status: int, body: bytes) -> ApiError:
    """Return the error in a response's body, which is a Status object or any other text."""
    text = body.decode(errors="replace")
    try:
        return ApiError(request, status, str(json.loads(text)["message"]))
    except (ValueError, KeyError, TypeError):
        return ApiError(request, status, " ".join(text.split())[:300], is_status=False)


def is_transient(error: ApiError, path: str) -> bool:
    """Return whether the server or a gateway is overloaded or broken. Some final answers have the same statuses."""
    if not error.is_status and _POD_PROXY_PATH.search(path):
        return False  # the pod's own answer
    if error.status == 404:
        return "<html" in error.message.lower() or (not error.is_status and path.startswith(_ALWAYS_SERVED))
    is_final = is_backend_failure(error) or any(mark in error.message for mark in _FINAL_ANSWERS)
    return error.status in (408, 429, 500, 502, 503, 504) and not is_final


def is_backend_failure(error: ApiError) -> bool:
    """Return whether the server is up, but could not reach a webhook, a pod or a kubelet."""
    return error.status >= 500 and any(mark in error.message for mark in _BACKEND_FAILURES)


def needs_login(error: ApiError) -> bool:
    """Return whether the server rejected the credentials, or took the request for the anonymous user's."""
    # Source: kubernetes/apiserver@v0.34.3 pkg/endpoints/handlers/responsewriters/errors.go pkg/authentication/user/user.go
    return error.status == 401 or (error.status == 403 and 'User "system:anonymous"' in error.message)
