"""Where Helm, Docker and the kubelet keep credentials."""

import os
import sys
from pathlib import Path

# Source: kubernetes/client-go@v0.34.3 rest/config.go
SERVICE_ACCOUNT_FOLDER = Path("/var/run/secrets/kubernetes.io/serviceaccount")
# Source: oras-project/oras-go@2a8b9eff registry/remote/credentials/native_store.go
REFRESH_TOKEN_USER = "<token>"
"""The user name with which a credential helper marks its secret as a refresh token."""


def registry_login_files() -> list[Path]:
    """Return the files in which `helm registry login` and `docker login` keep this user's logins."""
    usual = Path.home() / ("Library/Preferences" if sys.platform == "darwin" else ".config")
    # Source: helm/helm@v4.2.0 pkg/helmpath/lazypath.go pkg/cli/environment.go
    helm = os.environ.get("HELM_CONFIG_HOME") or Path(os.environ.get("XDG_CONFIG_HOME") or usual, "helm")
    return [
        Path(os.environ.get("HELM_REGISTRY_CONFIG") or Path(helm, "registry/config.json")),
        Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker", "config.json"),
    ]
