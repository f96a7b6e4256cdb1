"""The journal collects what happens in a rehearsal, and turns it into the stored record."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field

from aliquot import __version__
from aliquot.model import exit_codes
from aliquot.model.rehearsal_record import FORMAT_VERSION, RehearsalVerdict, RehearsedStack
from aliquot.model.spec import Spec
from aliquot.rehearsal import judging
from aliquot.rehearsal.gaps import total_seconds
from aliquot.rehearsal.judging import FailureCode, FailureReason
from aliquot.rehearsal.observed import HolderOutcome, Interval, NewPodResult, ProofResult, Transition
from aliquot.rehearsal.tenants import LostTenant
from aliquot.suite.runner import report, summary
from aliquot.util.trees import Tree

STAGES = BASELINE, UPGRADE, RETURN = "baseline", "upgrade", "return"


@dataclass
class Journal:
    """All that is known about a rehearsal so far. It gives a true record at any moment."""

    origin: Spec
    target: Spec
    profile: str
    in_lab: bool = False
    """Whether it runs in a lab that is modelled on the cluster."""
    notes: list[str] = field(default_factory=list)
    activities: list[Interval] = field(default_factory=list)
    legs: list[Transition] = field(default_factory=list)
    reports: dict[str, Tree] = field(default_factory=dict)
    """The conformance report that ends each stage."""
    hardware: set[str] = field(default_factory=set)
    reasons: list[FailureReason] = field(default_factory=list)
    not_undone: list[str] = field(default_factory=list)
    is_restored: bool = False
    started: str = field(default_factory=report.now)
    _zero: float = field(default_factory=time.monotonic)
    lost_tenants: list[LostTenant] = field(default_factory=list)

    def clock(self) -> float:
        """Return the seconds since the rehearsal began."""
        return round(time.monotonic() - self._zero, 2)

    def record(self) -> Tree:
        """Return the content of rehearsal.json."""
        return {
            "format_version": FORMAT_VERSION,
            "aliquot_version": __version__,
            "cluster": self.origin.name,
            "in_lab": self.in_lab,
            "verdict": judging.verdict(self.reasons, self.legs),
            "hardware": next((each for each in ("simulated", "real") if each in self.hardware), "unknown"),
            "origin": asdict(RehearsedStack.of(self.origin)),
            "target": asdict(RehearsedStack.of(self.target)),
            "profile": self.profile,
            "waived": dict(self.target.waive),
            "started": self.started,
            "finished": report.now(),
            "seconds": self.clock(),
            "reasons": [asdict(reason) for reason in self.reasons],
            "restored": self.is_restored,
            "lost_tenants": [asdict(each) for each in self.lost_tenants],
            "not_undone": self.not_undone,
            "conformance": {
                stage: {
                    "verdict": found["verdict"],
                    "headline": summary.headline(found),
                    "report": f"{stage}/{report.FILE_NAME}",
                }
                for stage, found in self.reports.items()
            },
            "changed_checks": list(self._changed_checks()),
            "notes": self.notes,
            "activities": [asdict(span) for span in self.activities],
            "legs": [_leg(leg) for leg in self.legs],
        }

    def _changed_checks(self) -> Iterator[Tree]:
        by_id: dict[str, dict[str, Tree]] = {}
        for stage, found in self.reports.items():
            for check in found["checks"]:
                by_id.setdefault(check["id"], {})[stage] = check
        for name, results in by_id.items():
            outcomes = {stage: check["outcome"] for stage, check in results.items()}
            usual = next(iter(outcomes.values()))
            if different := next((check for check in results.values() if check["outcome"] != usual), None):
                yield {"id": name, "outcomes": outcomes, "message": different["message"]}


def _leg(leg: Transition) -> Tree:
    outcomes = Counter(holder.fate for holder in leg.holders)
    results = Counter(each.result for each in leg.newcomers)
    holder_counts: Tree = {outcome: outcomes[outcome] for outcome in HolderOutcome}
    holder_counts["data_intact"] = sum(holder.data is ProofResult.HELD for holder in leg.holders)
    holder_counts["cap_in_force"] = sum(holder.cap is ProofResult.HELD for holder in leg.holders)
    return asdict(leg) | {
        "seconds_without": {kind: total_seconds(spans, leg.end) for kind, spans in leg.gaps.items()},
        "holder_counts": holder_counts,
        "newcomer_counts": {result: results[result] for result in NewPodResult},
        "disruptions": [asdict(each) for each in judging.disruptions(leg)],
    }


def exit_code(record: Tree) -> int:
    """Return the command's exit code for a record. It is UNKNOWN if every reason is inconclusive."""
    if record["verdict"] != RehearsalVerdict.FAILED:
        return exit_codes.OK
    could_not_tell = all(reason["code"] == FailureCode.INCONCLUSIVE for reason in record["reasons"])
    return exit_codes.UNKNOWN if could_not_tell else exit_codes.FINDING
