"""The table of which checks catch which fault. The tests run it, and docs/development/faults.md shows it."""

from dataclasses import dataclass, field

from tests.faults.labs import DISABLED, HAMI, NV, POOLED, SECOND_NODE_EXCLUSIVE, UNENFORCED, title
from tests.shared_labs import LabSpec

FAILED, UNTESTED, WARNING, PASSED = "failed", "untested", "a warning", "passed"
SMOKE, READ_ONLY = "smoke", "read-only"


@dataclass(frozen=True)
class Row:
    """A fault and the checks that catch it, each of which must end in ``outcome``.

    With a ``node``, that node alone is broken.
    """

    lab: LabSpec
    fault: str
    checks: tuple[str, ...]
    outcome: str = FAILED
    node: str | None = None
    wait: str | None = None
    """A deadline that the fault makes the suite run into, shortened."""
    variables: dict = field(default_factory=dict, hash=False)
    """Variables to add to the inventory."""
    night_before: str | None = None
    """A fault that the node had in an earlier run, in which the proof failed."""
    profile: str | None = None
    """A profile to run whole, as a user does. Without one, only the row's checks run."""
    cause: str | None = None
    """The id of the one cause that the report must give for all of the row's checks. Without one, it gives none."""
    fix: str | None = None
    """For a fault of a node that is outside the cap's chain: words that only its own next step has."""
    hosts: bool = False
    """The inventory has the nodes' hosts, so the checks `node.*` can read them."""
    mends: bool = False
    """The cause's commands are run as printed, and the checks must then pass."""

    def __str__(self):
        return "-".join(filter(None, (title(self.lab), self.fault, self.node)))


def row(lab, fault, checks, **terms):
    return Row(lab, fault, tuple(checks.split()), **terms)


def admission(names):
    return " ".join(f"admission.{name}" for name in names.split())


EVERY_VERSIONS_RULES = (
    "fraction-range memory-integer device-count whole-and-fraction fraction-and-memory container-name"
)
LATER_RULES = (
    "one-container request-within-limit quantity known-keys compute-mode limit-with-legacy portion-limit "
    "conflicting-memory devices-reserved"
)
UNDER_A_MESH = "memory.past-share scheduling.whole-gpu admission.next-pod stack.webhooks"
EXCLUSIVE = {"aliquot_pools": SECOND_NODE_EXCLUSIVE}

MATRIX = (
    row(
        NV,
        "memory-hook-skipped",
        "node.cdi memory.past-share memory.sm-sharing",
        hosts=True,
        cause="hook-missing",
    ),
    row(NV, "memory-hook-skipped", "memory.past-share", node="gpu-3", cause="hook-toolkit-or-driver"),
    row(NV, "memory-hook-disabled", "memory.past-share", cause="hook-disabled"),
    row(NV, "old-toolkit-on-host", "node.runtime memory.past-share", hosts=True, cause="old-host-toolkit"),
    row(NV, "old-operand", "memory.past-share stack.enforcer-on-nodes", cause="old-device-plugin"),
    row(NV, "kai-missed-cdi", "stack.cdi memory.past-share", cause="bare-uuid"),
    row(NV, "memory-accounting-off", "memory.past-share", cause="accounting-off"),
    row(NV, "sysbox-swaps-limits", "memory.exact-request", cause="limit-swapped"),
    row(NV, "burst-denied", "memory.burst", cause="limit-is-request"),
    row(NV, "worker-end-lifts-cap", "memory.worker-killed memory.worker-exited", cause="lost-with-worker"),
    row(NV, "exec-lifts-cap", "memory.exec", cause="lost-on-exec"),
    row(NV, "restart-lifts-cap", "memory.restart", cause="lost-on-restart"),
    row(
        NV,
        "held-memory-uncounted",
        "memory.further-contexts memory.pool-cache memory.fork",
        cause="kept-memory-uncounted",
    ),
    row(NV, "mpsd-hung", "memory.guarantee", cause="no-reclaim"),
    row(
        NV,
        "fractiond-hung",
        "scheduling.halves-share scheduling.quarters",
        cause="variables-missing",
        mends=True,
    ),
    row(NV, "wrong-cri-socket", "scheduling.halves-share", cause="variables-missing"),
    row(NV, "fractioning-no-target-nodes", "stack.enforcer-on-nodes", cause="fractiond-never-ran"),
    row(NV, "fractioning-daemons-gone", "stack.enforcer-on-nodes", cause="fractiond-gone"),
    row(NV, "fractioning-controller-down", "stack.services"),
    row(NV, "metrics-empty", "memory.metrics", wait="metrics=2", fix="started before the driver"),
    row(NV, "limit-only-reported", "memory.past-share", cause="limit-not-enforced"),
    row(NV, "limit-hidden", "memory.visible-total", cause="total-not-limit"),
    row(
        NV, "cap-doubled", "memory.past-share memory.visible-total memory.exact-request", cause="limit-larger"
    ),
    row(NV, "cap-halved", "memory.past-share memory.within-share", cause="limit-smaller"),
    row(NV, "uncapped-on-full-card", "memory.past-share", outcome=UNTESTED, fix="other users of"),
    row(NV, "limit-in-environment", "memory.cleared-environment", cause="lost-with-environment"),
    row(NV, "second-device-uncapped", "memory.per-device", cause="first-device-only"),
    row(NV, "vmm-uncapped", "memory.vmm", cause="vmm-uncounted"),
    row(NV, "pool-uncapped", "memory.pool memory.from-pool", cause="pools-uncounted"),
    row(NV, "freed-memory-leaks", "memory.reuse", cause="freed-memory-charged"),
    row(NV, "runtime-injects-no-gpu", "scheduling.whole-gpu", fix="the kubelet allocated"),
    row(NV, "runtime-ignores-visible-devices", "scheduling.halves-share", cause="no-device"),
    row(NV, "fraction-sees-all-gpus", "isolation.own-device", fix="what adds devices"),
    row(NV, "gpus-in-every-container", "isolation.sidecar isolation.no-request", fix="default runtime"),
    row(
        NV,
        "halves-on-different-gpus",
        "scheduling.halves-share scheduling.quarters",
        fix="no longer match the cards",
    ),
    row(NV, "whole-gpu-already-shared", "isolation.whole-gpu", fix="does not use time-slicing"),
    row(NV, "foreign-process-on-card", "isolation.whole-gpu", fix="its processes with nvidia-smi"),
    row(NV, "neighbour-corrupted", "isolation.neighbour-oom", fix="ECC errors"),
    row(NV, "kill-spreads", "isolation.neighbour-kill", fix="MPS server"),
    row(NV, "kernel-fault-spreads", "isolation.neighbour-fault", fix="whole card was reset"),
    row(NV, "memory-not-cleared", "isolation.fresh-memory", fix="each other's data"),
    row(NV, "probe-crashes", "memory.past-share", outcome=UNTESTED, fix="core dump"),
    row(NV, "probe-hangs", "memory.past-share", outcome=UNTESTED, wait="step=3", fix="does not return"),
    row(NV, "probe-silent", "memory.past-share", outcome=UNTESTED, wait="step=3", fix="output is lost"),
    row(NV, "mig-on", "stack.nodes-fit", fix="Turn MIG off"),
    row(NV, "pod-webhooks-missing", admission(f"{EVERY_VERSIONS_RULES} {LATER_RULES}") + " stack.webhooks"),
    row(NV, "compute-mode-ignored", "isolation.compute-modes"),
    row(NV, "one-device-delivered", "scheduling.multi-device"),
    row(NV, "tenant-fails-open", "audit.caps"),
    row(
        NV,
        "busy-node-uncapped",
        "memory.past-share",
        node="gpu-1",
        profile=SMOKE,
        cause="hook-toolkit-or-driver",
    ),
    row(
        NV,
        "full-node-uncapped",
        "coverage.failed-nodes",
        node="gpu-2",
        night_before="memory-hook-skipped",
        cause="hook-toolkit-or-driver",
        profile=SMOKE,
    ),
    row(NV, "full-node-uncapped", "coverage.fractions", node="gpu-3", outcome=UNTESTED, profile=SMOKE),
    row(NV, "tenant-over-limit", "audit.memory-use coverage.uncapped-pods", profile=READ_ONLY),
    row(NV, "tenant-sidecar-sees-gpus", "audit.caps", profile=READ_ONLY),
    row(NV, "tenant-proxy-takes-share", "audit.caps"),
    row(
        NV,
        "tenant-on-node-without-enforcer",
        "audit.caps",
        node="gpu-2",
        variables=EXCLUSIVE,
        profile=READ_ONLY,
        fix="nodeSelector of a fractional pool",
    ),
    row(NV, "retroactive-enforcement-off", "stack.enforcer-settings", profile=READ_ONLY),
    row(NV, "fail-open-on", "stack.enforcer-settings"),
    row(NV, "kai-release-candidate", "stack.versions", profile=READ_ONLY),
    row(NV, "mesh-injects-first", UNDER_A_MESH, outcome=PASSED, profile=SMOKE),
    row(NV, "cards-booked", "memory.past-share", outcome=PASSED),
    row(
        NV,
        "no-pods-in-default",
        "admission.fraction-range admission.next-pod stack.webhooks",
        outcome=PASSED,
        profile=SMOKE,
    ),
    row(HAMI, "hami-library-missing", "memory.past-share", cause="library-missing", mends=True),
    row(HAMI, "hami-library-damaged", "memory.past-share", cause="library-not-loaded"),
    row(HAMI, "preload-is-directory", "memory.past-share", cause="preload-is-directory"),
    row(HAMI, "libsync-not-run", "stack.enforcer-on-nodes memory.past-share", cause="libsync-not-running"),
    row(HAMI, "isolator-webhook-down", "stack.webhooks memory.past-share", cause="webhook-down"),
    row(
        HAMI,
        "isolator-ca-missing",
        "stack.webhooks memory.past-share",
        cause="webhook-without-ca",
        mends=True,
    ),
    row(HAMI, "kai-mode-drifted", "stack.mode memory.past-share", cause="limit-missing"),
    row(HAMI, "managed-memory-uncapped", "memory.managed", cause="managed-uncounted"),
    row(HAMI, "limit-only-reported", "memory.past-share", cause="limit-not-enforced"),
    row(HAMI, "accounting-file-removed", "memory.per-container", cause="processes-counted-apart"),
    row(HAMI, "memory-label-missing", "stack.nodes-fit", fix="gpu-feature-discovery"),
    row(HAMI, "tenant-opted-out", "audit.caps"),
    row(HAMI, "tenant-predates-isolator", "audit.caps"),
    row(HAMI, "tenant-container-keys-only", "audit.caps"),
    row(HAMI, "busy-node-uncapped", "memory.past-share", node="gpu-1", cause="library-missing"),
    row(HAMI, "tenant-over-limit", "audit.card-use"),
    row(HAMI, "namespace-opted-out", "admission.next-pod", profile=SMOKE),
    row(HAMI, "webhook-selector-skips-namespace", "admission.next-pod"),
    row(HAMI, "webhook-condition-skips-namespace", "admission.next-pod"),
    row(HAMI, "tenant-sidecar-sees-gpus", "audit.caps"),
    row(HAMI, "tenant-proxy-takes-share", "audit.caps"),
    row(HAMI, "tenant-proxy-splits-cap", "audit.caps"),
    row(HAMI, "tenant-init-container-uncapped", "audit.caps", profile=READ_ONLY),
    row(HAMI, "tenant-native-sidecar-uncapped", "audit.caps"),
    row(HAMI, "tenant-labelled-as-probe", "audit.caps", profile=READ_ONLY),
    row(
        HAMI,
        "tenant-on-node-without-enforcer",
        "audit.caps",
        node="gpu-2",
        variables=EXCLUSIVE,
        fix="nodeSelector of a fractional pool",
    ),
    row(HAMI, "mesh-injects-after-isolator", UNDER_A_MESH, outcome=PASSED),
    row(UNENFORCED, "runtime-ignores-visible-devices", "scheduling.halves-share", fix="hardened toolkit"),
    row(UNENFORCED, "time-slicing-on", "stack.nodes-fit", fix="or the default profile"),
    row(UNENFORCED, "kai-config-missing", "stack.services stack.mode"),
    row(UNENFORCED, "kai-version-drifted", "stack.versions"),
    row(UNENFORCED, "scheduler-down", "stack.services scheduling.whole-gpu", wait="placement=3"),
    row(UNENFORCED, "pod-grouper-down", "stack.services"),
    row(UNENFORCED, "admission-down", "stack.webhooks"),
    row(UNENFORCED, "pod-webhooks-missing", admission(f"{EVERY_VERSIONS_RULES} mps")),
    row(UNENFORCED, "queues-edited", "stack.queues"),
    row(UNENFORCED, "failed-reservation-pods", "stack.reservations", wait="orphan=1"),
    row(UNENFORCED, "scheduler-overbooks", "scheduling.third-half scheduling.by-memory"),
    row(UNENFORCED, "proportion-plugin-off", "scheduling.queue-limit scheduling.non-preemptible-quota"),
    row(UNENFORCED, "reclaim-off", "scheduling.reclaim", wait="placement=5"),
    row(UNENFORCED, "gang-ignored", "scheduling.gang"),
    row(UNENFORCED, "owners-unreadable", "scheduling.deployment", wait="placement=3"),
    row(UNENFORCED, "container-name-ignored", "scheduling.named-container"),
    row(UNENFORCED, "reservations-leak", "scheduling.gpu-released", wait="release=3"),
    row(UNENFORCED, "scheduler-name-forced", "scheduling.default-scheduler"),
    row(UNENFORCED, "tenants-overbooked", "audit.bookings"),
    row(DISABLED, "kai-mode-drifted", "admission.disabled-rejects stack.mode"),
    row(
        DISABLED,
        "time-slicing-unselected",
        "stack.nodes-fit pools.slices",
        fix="label of its time-slicing profile",
    ),
    row(POOLED, "time-slicing-on", "pools.whole-cards", fix="or the default profile"),
    row(POOLED, "foreign-process-on-card", "pools.exclusive", fix="its processes with nvidia-smi"),
    row(POOLED, "runtime-injects-no-gpu", "pools.slice-isolation"),
    row(POOLED, "pool-taint-missing", "pools.taints", fix="Taint the node"),
    row(POOLED, "tolerations-injected", "pools.taints"),
    row(POOLED, "pool-label-missing", "pools.selector", fix="Label the nodes"),
    row(POOLED, "selectors-dropped", "pools.selector"),
    row(POOLED, "pool-policy-unbound", "pools.policy"),
    row(POOLED, "tenant-fraction-on-slices", "pools.no-mixing"),
    row(POOLED, "tenant-slice-by-accident", "audit.stray-requests", outcome=WARNING),
)

STAGED_ROWS = (
    row(NV, "bare-host", "node.driver node.runtime node.nri node.cdi node.cgroups"),
    row(HAMI, "tenant-without-limit", "audit.inside"),
    row(HAMI, "no-scale-adjuster", "scheduling.scale-from-zero"),
)
"""The rows whose fault is one of ``staged.STAGED_FAULTS``."""

ONLY_UNTESTED = {"coverage.fractions"}
"""These checks ask for evidence, so the worst that they can end as is untested."""

KNOWN_LIMITS = {"pools.slice-isolation"}
"""On a healthy cluster these checks end as a known limit."""

NO_FAULT = {"cards-booked"}
"""The lab lists these among the faults of a node, and the suite must pass with them."""

SAME_LINK = dict.fromkeys(
    ("busy-node-uncapped", "full-node-uncapped"), ("memory-hook-skipped", "hami-library-missing")
)
"""Each of these is one of the other faults on a node with tenants, and must get that fault's cause."""
