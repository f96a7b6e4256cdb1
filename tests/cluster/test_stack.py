"""The reader of what is installed, on the in-memory cluster."""

import pytest

from aliquot.cluster.facts import Facts
from aliquot.cluster.installs import Manager
from aliquot.cluster.stack import InstalledStack, KaiSettings
from aliquot.kube import kinds
from aliquot.model.modes import Mode


def deployment(namespace, name, labels=None, **metadata):
    pod = {"spec": {"containers": [{"name": "main", "image": "example.com/app:v1.2.3"}]}}
    metadata |= {"name": name, "namespace": namespace, "labels": labels or {}}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"template": pod}}


def policy(name, created="2026-01-01T00:00:00Z", version="v26.7.2", **spec):
    metadata = {"name": name, "creationTimestamp": created, "labels": {"app.kubernetes.io/version": version}}
    return {"apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "metadata": metadata, "spec": spec}


def test_an_empty_cluster_has_nothing_installed(memory):
    stack = InstalledStack(memory.cluster)
    assert (stack.mode, stack.cluster_policy, stack.has_cdi, stack.binder_plugins()) == (
        None,
        None,
        False,
        None,
    )
    assert stack.deployments("kai_scheduler") == {}


def test_it_reads_only_upstreams_objects_and_never_the_cluster_record(memory):
    stack = InstalledStack(memory.install().cluster)
    assert (stack.mode, stack.has_cdi, stack.runtime_class) == (Mode.NV_FRACTIONS, True, "nvidia")
    assert "nvfractions" in stack.binder_plugins()
    assert all(stack.deployments("kai_scheduler").values())
    assert {call.resource.partition(".")[0] for call in memory.calls} == {
        "configs",
        "clusterpolicies",
        "deployments",
    }


def test_facts_and_the_stack_share_each_read(memory):
    facts = Facts(memory.install().cluster)
    assert facts.installs["kai_scheduler"][0].manager is Manager.ALIQUOT
    assert facts.mode is Mode.NV_FRACTIONS
    assert facts.cluster_policy
    calls = len(memory.calls)
    assert (facts.stack.has_cdi, facts.stack.kai.namespace) == (True, "kai-scheduler")
    assert facts.stack.namespaces("gpu_operator") == {"gpu-operator"}
    assert len(memory.calls) == calls


def test_every_copy_of_a_component_is_found_under_any_name_unless_it_is_being_deleted(memory):
    memory.add(
        deployment("a", "renamed", {"app.kubernetes.io/name": "gpu-fractioning"}),
        deployment("b", "team-gpu-fractioning", annotations={"argocd.argoproj.io/tracking-id": "gpus:apps"}),
        deployment("c", "gpu-fractioning", deletionTimestamp="2026-01-01T00:00:00Z", finalizers=["a.b/c"]),
        deployment("d", "web"),
    )
    installs = Facts(memory.cluster).installs["gpu_fractioning"]
    assert [(each.namespace, each.version, each.manager, each.owner) for each in installs] == [
        ("a", "v1.2.3", Manager.UNKNOWN, None),
        ("b", "v1.2.3", Manager.ARGO_CD, "gpus"),
    ]


def test_a_missing_service_of_kai_is_listed_as_none(memory):
    memory.install().remove(kinds.DEPLOYMENT, "binder", "kai-scheduler")
    deployments = InstalledStack(memory.cluster).deployments("kai_scheduler")
    assert [name for name, found in deployments.items() if found is None] == ["kai-scheduler/binder"]


def test_the_oldest_cluster_policy_counts(memory):
    memory.add(policy("a-newer", "2026-02-01T00:00:00Z"), policy("b-older"))
    assert InstalledStack(memory.cluster).cluster_policy["metadata"]["name"] == "b-older"


@pytest.mark.parametrize(
    ("version", "cdi", "has_cdi"),
    [
        ("v25.10.0", {"enabled": True}, True),
        ("v25.10.0", {"enabled": False, "default": True}, False),
        ("v25.3.4", {"enabled": True}, False),
        ("v25.3.4", {"enabled": True, "default": True}, True),
    ],
)
def test_an_old_gpu_operator_offers_cdi_only_as_the_default(memory, version, cdi, has_cdi):
    memory.add(policy("cluster-policy", version=version, cdi=cdi))
    assert InstalledStack(memory.cluster).has_cdi is has_cdi


def test_kais_config_overrides_the_declared_namespace_and_the_default_names():
    assert KaiSettings.of(None, "declared")[:2] == ("declared", "kai-scheduler")
    config = {"spec": {"namespace": "actual", "global": {"schedulerName": "batch"}}}
    assert KaiSettings.of(config, "declared")[:3] == ("actual", "batch", "kai.scheduler/queue")
