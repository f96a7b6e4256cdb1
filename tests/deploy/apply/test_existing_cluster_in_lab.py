"""A lab whose stack was installed by hand and then adopted, and the failures that only real pods can have."""

import pytest

from aliquot.cluster.admission import try_half_gpu_pod
from aliquot.errors import ClusterError
from aliquot.kube import kinds
from tests.deploy.support import running_site
from tests.lab.driver import Driver, eventually

pytestmark = pytest.mark.slow

STACK = {"pins": "2026-08", "sharing_mode": "NonMemoryEnforced"}


@pytest.fixture(scope="module")
def adoption(tmp_path_factory):
    """Return the lab after its adoption, and the uids that the driver pods had before it."""
    with running_site(tmp_path_factory.mktemp("lab")) as site:
        by_hand, registry = Driver(site.lab), site.base["aliquot_registry"]
        sources = {
            "repository": f"{registry}/nvidia",
            "manager": {"repository": f"{registry}/nvidia/cloud-native"},
        }
        by_hand.install("gpu-operator", "v26.7.0", {"driver": sources})
        by_hand.await_gpus()
        by_hand.install("kai-scheduler", "v0.17.0", {"global": {"gpuSharing": True}})
        by_hand.await_kai()
        drivers = site.pod_uids("gpu-operator", "nvidia-driver")
        site.declare(**STACK, allow={"adopt": ["gpu_operator", "kai_scheduler"]})
        site.deploy()
        yield site, drivers


@pytest.fixture
def site(adoption):
    """Return the adopted lab. Each test leaves it converged."""
    adoption[0].declare(**STACK)
    return adoption[0]


@pytest.mark.lasts(40)
def test_adoption_restarts_no_driver(site, adoption):
    assert site.pod_uids("gpu-operator", "nvidia-driver") == adoption[1] != set()
    assert not site.has_work()


def test_a_real_admission_policy_that_refuses_the_dry_run_does_not_shut_the_gate(site):
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "no-pods"}}
    rules = {"matchConstraints": {"resourceRules": [pods]}, "validations": [{"expression": "false"}]}
    policy = head | {"kind": "ValidatingAdmissionPolicy", "spec": rules}
    binding = head | {"kind": "ValidatingAdmissionPolicyBinding"}
    binding["spec"] = {"policyName": "no-pods", "validationActions": ["Deny"]}

    def is_refused():
        return try_half_gpu_pod(site.cluster, "default", "image").is_refused_by_policy

    with site.having(policy, binding):
        eventually(is_refused)
        assert "no-pods" in site.deploy().remarks
    eventually(lambda: not is_refused())


@pytest.mark.lasts(20)
def test_a_hook_that_cannot_start_is_named_and_the_retry_works(site):
    site.declare(
        **STACK, timeout=4, kai_scheduler_values={"crdupgrader": {"image": {"name": "no-such-image"}}}
    )
    with pytest.raises(
        ClusterError, match=r"(?s)kai-scheduler/kai-scheduler.*(ImagePullBackOff|ErrImagePull)"
    ):
        site.deploy()
    site.declare(**STACK)
    site.deploy()
    assert not site.has_work()


@pytest.mark.lasts(30)
def test_a_gate_that_stays_shut_names_the_stuck_layer(site):
    site.declare(**STACK, kai_scheduler_values={"scheduler": {"image": {"name": "no-such-image"}}}, timeout=8)
    failure = site.play()
    lease = site.cluster.get(kinds.LEASE, "aliquot-run", "aliquot-system")
    site.declare(**STACK)
    site.deploy()
    text = failure.text
    assert (failure.code, "Traceback" in text, lease["spec"].get("holderIdentity")) == (2, False, None)
    assert "KAI Scheduler is not ready: no progress for 8 s" in text
    assert "Deployment kai-scheduler/kai-scheduler-default: expected 1 available" in text
    assert "event: Failed" in text
