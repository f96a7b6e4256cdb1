"""Where `aliquot fit` says that a node would be bought, a real Karpenter buys it, and no more than it says."""

import json

import pytest

from aliquot.cli import main
from aliquot.kube import kinds
from aliquot.util.trees import dig
from tests.fit.support import template, workload
from tests.lab.driver import eventually
from tests.real_parts.karpenter.cloud import GPU, NAMESPACE, POOL_LABEL, TAINT, node_pool


@pytest.mark.parametrize(("replicas", "outcome"), [(1, "new-node"), (2, "never")])
def test_a_pool_with_room_for_one_gpu(cloud, capsys, replicas, outcome):
    cloud.start_karpenter(node_pool("whole", limits={GPU: 1}))
    placement = {"nodeSelector": {POOL_LABEL: "whole"}, "tolerations": [TAINT | {"operator": "Exists"}]}
    made = template({}, gpus=1, queue="default-queue", terminationGracePeriodSeconds=0, **placement)
    item = workload("StatefulSet", made, replicas=replicas, podManagementPolicy="Parallel")
    (path := cloud.site.lab.directory / "manifest.json").write_text(json.dumps(item))
    eventually(lambda: dig(cloud.cluster.get(kinds.NODE_POOL, "whole"), "status.conditions"))

    main(["fit", str(path), "--json", "-i", str(cloud.site.inventory), "--cluster=lab"])
    assert json.loads(capsys.readouterr().out)["outcome"] == outcome

    with cloud.site.having(item):
        cloud.machines.may_boot.set()
        phases = lambda: sorted(dig(pod, "status.phase") for pod in cloud.cluster.list(kinds.POD, NAMESPACE))  # noqa: E731
        eventually(lambda: phases() == ["Pending"] * (replicas - 1) + ["Running"])
        assert len(cloud.claims()) == 1
