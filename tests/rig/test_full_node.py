"""The proof beside tenants, with the real KAI and the real libvgpu.so, on a node that has no idle card."""

from contextlib import contextmanager

import pytest

from tests.faults.tenants import share_user
from tests.rig.node_library import library_gone
from tests.rig.pods import GROUP_LABEL, Tenant
from tests.rig.settings import NODE
from tests.rig.sites import by_id, wait_for

BUSY = (70, 75, 80)
NEARLY_FULL = (90, 90, 90)
"""These leave hardly more than the suite books, so memory that it took beyond that would be a tenant's."""


class Tenants:
    """One preemptible tenant on each card, which allocates its whole share and ends if CUDA refuses."""

    def __init__(self, tenant, card_mib):
        self._tenant, self._card_mib, self.names = tenant, card_mib, []

    def start(self, percents, pause):
        tenant = self._tenant
        for number, percent in enumerate(percents):
            self.names.append(name := f"tenant-{number}")
            (user,) = share_user(name, NODE, percent, self._card_mib, pause=pause)["spec"]["containers"]
            containers = [tenant.container("work", command=user["command"])]
            request = {"gpu-fraction": str(percent / 100)}
            tenant.submit(tenant.edited(name, request, containers=containers, restartPolicy="Never"))
        pods = [tenant.running(name) for name in self.names]
        assert len({pod["metadata"]["labels"][GROUP_LABEL] for pod in pods}) == len(percents)
        for pod in pods:
            group = tenant.get(
                "podgroups.scheduling.run.ai", pod["metadata"]["annotations"]["pod-group-name"]
            )
            assert group["spec"]["priorityClassName"] == "train", "KAI would never evict this tenant"
        wait_for("the tenants to allocate", lambda: all(self.logs().values()))

    def logs(self):
        site, namespace = self._tenant.site, self._tenant.namespace
        return {name: site.kubectl("logs", "-n", namespace, name, "--tail=1") for name in self.names}

    def assert_unharmed(self):
        """Assert that no tenant was evicted or refused, and that each of them is still allocating."""
        site, namespace = self._tenant.site, self._tenant.namespace
        assert site.items("events", "-n", namespace, "--field-selector=reason=Evict") == []
        states = {
            pod["metadata"]["name"]: (pod["status"]["phase"], pod["metadata"].get("deletionTimestamp"))
            for pod in site.items("pods", "-n", namespace)
        }
        assert states == dict.fromkeys(self.names, ("Running", None)), self.logs()
        before = self.logs()
        wait_for("more allocations", lambda: all(line != before[name] for name, line in self.logs().items()))
        assert all(line.startswith("working") for line in self.logs().values())


@contextmanager
def filled(site, settings, namespace, percents):
    assert len(percents) == settings.gpus
    with site.namespace(namespace):
        tenants = Tenants(Tenant(site, namespace), settings.gpu_memory_mib)
        tenants.start(percents, pause=0.1)
        yield tenants


def proof_in(report):
    proof = by_id(report)["memory.past-share"]
    assert proof["evidence"].get("beside_tenants"), proof
    return proof


def test_a_node_whose_cards_are_70_to_80_percent_booked_is_conformant_and_fully_covered(capped, settings):
    with filled(capped, settings, "busy", BUSY) as tenants:
        status, report = capped.conform_with_status("--profile=smoke")
        tenants.assert_unharmed()

    coverage, proof = report["coverage"], proof_in(report)["evidence"]
    assert (status, report["verdict"], report["scope"]["enforcement_proved"]) == (0, "conformant", True)
    assert (coverage["covered"], coverage["fractions"], coverage["uncapped_pods"]) == (3, 3, [])
    assert coverage["nodes"][NODE]["state"] == "proved"
    assert proof["reached_mib"] <= proof["limit_mib"] <= 2048
    assert (proof["cuda_error"], proof["room_mib"]) == (2, proof["refused_mib"])


@pytest.fixture(scope="class")
def tenants(capped, settings):
    with filled(capped, settings, "nearly-full", NEARLY_FULL) as tenants:
        yield tenants


class TestBesideTenantsThatLeaveJustEnoughRoom:
    def test_a_sound_cap_is_proved_and_nobody_is_harmed(self, capped, tenants):
        status, report = capped.conform_with_status("--profile=smoke")

        tenants.assert_unharmed()
        assert (status, proof_in(report)["outcome"]) == (0, "passed")

    def test_the_full_profile_finds_no_fault_and_harms_nobody(self, capped, tenants):
        report = capped.conform("--opt-in=reclaim")

        tenants.assert_unharmed()
        assert [check for check in report["checks"] if check["outcome"] == "failed"] == []
        assert proof_in(report)["outcome"] == "passed"

    def test_a_broken_cap_gives_exit_1_and_nobody_is_harmed(self, capped, tenants):
        with library_gone(capped):
            status, report = capped.conform_with_status("--profile=smoke")

        tenants.assert_unharmed()
        proof = proof_in(report)
        assert (status, proof["outcome"], report["coverage"]["nodes"][NODE]["state"]) == (
            1,
            "failed",
            "failed",
        )
        assert proof["evidence"]["reached_mib"] > proof["evidence"]["limit_mib"]

    def test_a_new_proof_after_the_repair_covers_the_tenants_that_were_there_before(self, capped, tenants):
        status, report = capped.conform_with_status("--profile=smoke")

        assert (status, report["coverage"]["covered"]) == (0, len(tenants.names)), report["coverage"]
