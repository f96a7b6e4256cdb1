"""The suite's dry runs, against a real API server with quotas, policies and a mesh."""

import pytest

from aliquot.kube import kinds
from tests.lab.driver import eventually
from tests.shared_labs import HAMI_CORE
from tests.suite.support import only

pytestmark = pytest.mark.lab(HAMI_CORE)


def add_quota(site, namespace, hard):
    metadata = {"name": "full", "namespace": namespace}
    site.cluster.create(
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": hard}}
    )
    path = kinds.RESOURCE_QUOTA.path(namespace, "full")
    status = {"hard": hard, "used": dict.fromkeys(hard, "0")}
    eventually(lambda: site.driver.request("PATCH", f"{path}/status", {"status": status}))


def test_a_quota_that_allows_no_pod_in_default_leaves_nothing_untested(site):
    add_quota(site, "default", {"pods": "0"})

    result = site.conform(*only("stack.*", "admission.*", "memory.past-share"))

    assert (result.status, result.having("untested")) == (0, set())
    assert result.having("passed") >= {"stack.mode", "stack.webhooks", "admission.whole-and-fraction"}
