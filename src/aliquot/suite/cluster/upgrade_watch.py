"""Tells whether site.yml or a rehearsal is changing the cluster, since a cluster in mid-upgrade is not judged."""

import time
from dataclasses import dataclass

from aliquot.deploy import lock
from aliquot.errors import AliquotError
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.model.finding import Finding
from aliquot.model.spec import SYSTEM_NAMESPACE
from aliquot.suite.outcomes import CheckResult, Outcome, Untested
from aliquot.util.trees import Tree, dig

_POLL_SECONDS = 2
_HOLDERS = {lock.NAME: "site.yml", lock.REHEARSAL: "a rehearsal"}


@dataclass
class _Sighting:
    """A Lease's state, and when this process first saw it in that state."""

    state: object
    since: float


class UpgradeWatch:
    """Reads the Leases of site.yml and of rehearsals. It writes nothing."""

    def __init__(self, cluster: Cluster, own_holder: str = "") -> None:
        """`own_holder` is the playbook or the rehearsal that started this suite, and waits for it to end."""
        self._cluster, self._own_holder = cluster, own_holder
        self._seen: dict[str, _Sighting] = {}
        self._disturbance: Finding | None = None
        self._unconfirmed: list[CheckResult] = []
        """The results that were reached since the Lease was last read."""
        self._read_error = ""

    def wait_until_idle(self, seconds: float) -> None:
        """Return once nobody holds either Lease, or raise Untested after this long."""
        deadline = time.monotonic() + seconds
        while holder := next(filter(None, map(self._live_holder, _HOLDERS)), None):
            if (left := deadline - time.monotonic()) <= 0:
                raise Untested(
                    f"the cluster is being changed, so it was not judged: after {seconds:g} s, {holder}.",
                    "Run the suite again when that has ended, or wait longer with --wait upgrade=SECONDS.",
                )
            time.sleep(min(_POLL_SECONDS, left))

    def disturbance(self) -> Finding | None:
        """Return a finding if site.yml has been at work since `wait_until_idle`, even if it has ended."""
        if self._disturbance or lock.NAME not in self._seen:
            return self._disturbance
        try:
            lease = self._cluster.get(kinds.LEASE, lock.NAME, SYSTEM_NAMESPACE)
        except AliquotError as error:
            self._read_error = str(error)
            return None
        self._read_error = ""
        if _state(lease) != self._seen[lock.NAME].state:
            self._disturbance = Finding(
                f"site.yml took the Lease {SYSTEM_NAMESPACE}/{lock.NAME} while the suite ran, "
                "so the cluster was not judged from then on.",
                "Run the suite again when site.yml has ended.",
            )
            for result in self._unconfirmed:
                _withdraw(result, self._disturbance)
        self._unconfirmed.clear()
        return self._disturbance

    def confirm(self, result: CheckResult) -> Finding | None:
        """Make a result untested if site.yml may have changed the cluster under its check, and return why."""
        if self._disturbance:
            _withdraw(result, self._disturbance)
            return self._disturbance
        self._unconfirmed.append(result)
        if not self.disturbance() and self._read_error and result.outcome is Outcome.FAILED:
            warning = (
                f"an upgrade may have been in progress: cannot read site.yml's Lease: {self._read_error}"
            )
            result.record(warnings=[*result.evidence.get("warnings", ()), warning])
        return self._disturbance

    def _live_holder(self, name: str) -> str | None:
        """Return who holds a Lease, in words, or None if it is free, stale or our own."""
        try:
            lease = self._cluster.get(kinds.LEASE, name, SYSTEM_NAMESPACE)
        except ApiError as error:
            if error.status != 403:  # an older chart does not grant this, and its users still get a verdict
                raise
            self._read_error = str(error)
            return None
        if name not in self._seen or self._seen[name].state != _state(lease):
            self._seen[name] = _Sighting(_state(lease), time.monotonic())
        # Nobody has renewed a Lease that stays the same for this long, whatever any clock says.
        is_stale = time.monotonic() - self._seen[name].since > dig(lease, "spec.leaseDurationSeconds", 0)
        if is_stale or not lock.Lock(self._cluster, self._own_holder, name=name).rival_in(lease):
            return None
        machine = dig(lease, "spec.holderIdentity").partition("/")[0]
        return f"{_HOLDERS[name]} on {machine} still holds the Lease {SYSTEM_NAMESPACE}/{name}"


def _state(lease: Tree | None) -> object:
    """Return what changes whenever a run takes, renews or releases the Lease."""
    return lease and lease.get("spec")


def _withdraw(result: CheckResult, finding: Finding) -> None:
    """Make a result untested on every node, and drop its figures, so that nothing is stored or drawn from it."""
    for each in (result, *result.nodes.values()):
        each.not_tested(finding)
        each.evidence, each.ceilings = {}, []
