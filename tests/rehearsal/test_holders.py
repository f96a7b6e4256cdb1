"""A replacement holder's own cap is proved beside a tenant, with real probe processes on a simulated card."""

import json
from types import SimpleNamespace

import pytest

from aliquot.model.modes import Mode
from aliquot.rehearsal.holders import HolderSlot, MemoryHolders
from aliquot.rehearsal.observed import Transition
from aliquot.suite.pods.manifests import STEPS_ANNOTATION
from aliquot_lab.cuda import cards
from tests.suite.local_node import BusyNode, fraction_pod, local


def replace_and_examine(node, tenant="0.5"):
    """Have a lost holder replaced beside a tenant with this fraction, and return the examined replacement."""
    leg, records = Transition("upgrade", (node.spec.mode,) * 2, 0), []
    node.tenants = [fraction_pod("train", {"gpu-fraction": tenant})]

    def submit(probe_spec):
        manifest = {"spec": {"containers": [{"command": []}]}}
        probe_spec.edit(manifest)
        assert manifest["spec"]["restartPolicy"] == "Always"
        probe = node.place(probe_spec)
        records.extend(probe.step(each) for each in probe_spec.annotations[STEPS_ANNOTATION].split())
        probe.device = records[0]
        return probe

    def logs(*_, **__):
        return "\n".join(f"ALIQUOT-PROBE {json.dumps(record)} END" for record in records)

    node.submit, node.api = submit, SimpleNamespace(logs=logs)
    holders = MemoryHolders(node, leg, lambda: 10)
    holders._slots.append(HolderSlot())
    holders.advance()
    holders.on_change({node.probes[0].name: {"metadata": {}, "status": {"phase": "Running"}}})
    holders.advance()
    holders.examine()
    (holder,) = leg.holders
    return holder


@pytest.mark.parametrize("mode", [Mode.HAMI_CORE, Mode.NV_FRACTIONS])
@pytest.mark.parametrize(("wrong", "cap"), [({}, "held"), ({"limit_mib": None}, "broken")])
def test_a_replacement_beside_a_half_is_tried_within_what_was_booked(tmp_path, mode, wrong, cap):
    with local(tmp_path, mode, kind=BusyNode, **wrong) as node:
        holder = replace_and_examine(node)

        assert (holder.data, holder.cap, holder.is_told_its_share) == ("held", cap, not wrong), holder.detail
        assert 0 < node.most_held_mib <= node.booked_mib - (node.card_mib - cards.offered_mib(node.card_mib))
        assert node.probes == []


@pytest.mark.parametrize(
    ("tenant", "is_uncapped"), [("0.95", False), ("0.5", True)], ids=["no room", "uncapped"]
)
def test_a_replacement_is_not_tried_where_that_could_cost_a_tenant_memory(tmp_path, tenant, is_uncapped):
    with local(tmp_path, kind=BusyNode) as node:
        node.cluster_under_test.is_found_uncapped = lambda _: is_uncapped

        holder = replace_and_examine(node, tenant)

        assert (holder.data, holder.cap, node.steps[-2:]) == ("held", "untested", ["verify", "free"])
