"""Defines the read-only commands that are measured, each with what it must say about the big cluster."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from aliquot.kube.client import PAGE_SIZE
from aliquot.resources import CONFORMANCE
from aliquot.suite.next_pod.samples import MOST_WORKLOADS
from aliquot.util.trees import Tree
from benchmarks.big_cluster.cluster import TEAMS, WAITING_POD, BigCluster
from benchmarks.big_cluster.samples import NODE
from benchmarks.labs import playbook
from benchmarks.measuring import BIN, BenchmarkError, Sample, measure


@dataclass(frozen=True)
class Requests:
    lists: int
    later_pages: int
    dry_runs: int
    others: int
    unpaged: list[str]

    @classmethod
    def of(cls, events: list[Tree]) -> "Requests":
        lists = [event["requestURI"] for event in events if event["verb"] == "list"]
        later = sum("continue=" in each for each in lists)
        unpaged = [each for each in lists if "limit=" not in each]
        dry_runs = sum("dryRun=" in event["requestURI"] for event in events)
        return cls(len(lists) - later, later, dry_runs, len(events) - len(lists) - dry_runs, unpaged)

    @property
    def total(self) -> int:
        return self.lists + self.later_pages + self.dry_runs + self.others

    def grew_only_by_pages(self, before: "Requests") -> bool:
        # Each team's newest few workloads cost a dry run each, and on a small cluster a team has fewer than that.
        is_bounded = self.dry_runs <= before.dry_runs + MOST_WORKLOADS * len(TEAMS)
        return is_bounded and not self.unpaged and self.lists <= before.lists and self.others <= before.others


@dataclass(frozen=True)
class Command:
    title: str
    words: Sequence[str | Path]
    says: Sequence[str]
    """What the answer must contain. It counts every node or pod, so that a command which stops early fails."""
    exit_code: int = 0
    report: Path | None = None
    """A file that is part of its answer."""

    def run(self, cluster: BigCluster) -> tuple[Sample, Requests]:
        with cluster.requests() as events:
            sample = measure(self.words, env=cluster.ansible_settings, exits=(self.exit_code,))
        answer = " ".join(sample.output.split()) + (self.report.read_text() if self.report else "")
        if unsaid := [each for each in self.says if each not in answer]:
            raise BenchmarkError(f"{self.title} did not say {unsaid}:\n{sample.output[-5000:]}")
        pages = sum(event["requestURI"].startswith("/api/v1/nodes?") for event in events)
        if pages * PAGE_SIZE < cluster.gpu_nodes:
            raise BenchmarkError(f"{self.title} read {pages} pages, too few for {cluster.gpu_nodes} nodes")
        return sample, Requests.of(events)


def preflight(cluster: BigCluster) -> Command:
    return Command("Preflight, nothing to change", playbook("preflight", cluster.inventory()), ["changed=0"])


def driver_preflight(cluster: BigCluster) -> Command:
    inventory, tenants = cluster.inventory(aliquot_driver_version="615.80.01"), 3 * _full_nodes(cluster)
    says = [f"The driver restarts on {cluster.gpu_nodes} nodes", f"and {tenants - 25} more"]
    return Command("Preflight, a driver change", playbook("preflight", inventory), says)


def read_only_checks(cluster: BigCluster) -> Command:
    full = _full_nodes(cluster)
    says = [
        f"{cluster.gpu_nodes} nodes fit for NvFractions",
        f"fractiond and mpsd ready on {cluster.gpu_nodes} nodes",
        f"{full} reservation pods, none of them orphaned",
        f"{2 * full} fraction pods, and none without",
        f"{full} shared GPUs, the fullest booked 100%",
        f"{2 * full:,} of {2 * full:,} running fractions are on proved nodes",
    ]
    skips = dict.fromkeys(("audit.memory-use", "audit.card-use"), "no exporter runs on the copied nodes")
    return checks(
        "The read-only checks", cluster.inventory(aliquot_skip_checks=skips), "--profile=read-only", says
    )


def checks(title: str, inventory: Path, selection: str, says: Sequence[str], exit_code: int = 0) -> Command:
    folder = inventory.with_suffix("")
    options = [f"--ansible-inventory={inventory}", "--cluster=lab", f"--report-dir={folder}", selection]
    return Command(title, [BIN / "pytest", CONFORMANCE, *options], says, exit_code, folder / "report.json")


def nodes(cluster: BigCluster) -> Command:
    full = _full_nodes(cluster)
    says = [
        f"GPU nodes (1 never tested, {full} proved)",
        f"{2 * full:,} of {2 * full:,} running fractions",
        *(f"{name} default proved" for name in (NODE, cluster.last_node)),
    ]
    return Command("`nodes`", [BIN / "aliquot", "nodes", "-i", cluster.inventory()], says)


def why(cluster: BigCluster) -> Command:
    words: list[str | Path] = [
        BIN / "aliquot",
        "why",
        f"{TEAMS[0]}/{WAITING_POD}",
        "-i",
        cluster.inventory(),
        "--cluster=lab",
    ]
    says = ["Cause [gpus-full]", f"- {_full_nodes(cluster)} nodes (", "): 0 of 2 GPUs free"]
    return Command("`why`, a Pending fraction", words, says, exit_code=1)


def site(cluster: BigCluster) -> Command:
    return Command("`site.yml`, nothing to change", playbook("site", cluster.inventory()), ["changed=0"])


def _full_nodes(cluster: BigCluster) -> int:
    return cluster.gpu_nodes - 1
