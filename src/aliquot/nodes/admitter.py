"""Takes a cluster's closed nodes through admission, several at a time. `admit_nodes` is one whole run."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from aliquot.cluster import node_closing
from aliquot.cluster.node_admission import AdmissionReason, admission_of
from aliquot.errors import AliquotError, InputError
from aliquot.kube import ApiError, Cluster, background, kinds
from aliquot.model.finding import Finding
from aliquot.model.spec import Spec
from aliquot.nodes import nominations, scaling_pods, workspace
from aliquot.nodes.attempt import AdmissionTry, AdmitContext
from aliquot.nodes.node_feed import NodeFeed
from aliquot.nodes.proving import standing_failures
from aliquot.nodes.readiness import NodeStack, StackReader
from aliquot.nodes.rules import AdmissionResult, AdmitOptions, outdated_variables, retry_seconds
from aliquot.suite.outcomes import CheckEnded, finding_of
from aliquot.suite.runner import catalogue
from aliquot.util import objects
from aliquot.util.trees import Tree
from aliquot.util.wording import some

MOST_UNTESTED = 3
"""How often a single run tries a node on which the proof cannot be carried out."""
LOOK_SECONDS, IDLE_SECONDS = 2, 10
"""How often an unchanged Node is looked at while it waits for its stack, and while it waits for a retry."""
STOP_SECONDS = 20
"""How long stopped tries get to remove their probes. A pod has 30 s after SIGTERM."""

_RETRIED = (AdmissionReason.PROOF_FAILED, AdmissionReason.UNTESTED)


@dataclass
class ClosedNode:
    """What an admitter knows of one Node that waits for a proof."""

    node: Tree
    result: AdmissionResult
    """The last result, which stays while the node is tried again."""
    since: float
    """When it was first seen closed, in seconds since the epoch."""
    may_end: str | None = None
    """The quarantine that this admitter may end, by its message."""
    stack: NodeStack | None = None
    """The stack as the last try found it."""
    endings: Counter[AdmissionReason] = field(default_factory=Counter)
    next_try: float = 0
    next_look: float = 0
    is_queued: bool = False
    running: tuple[AdmissionTry, futures.Future[AdmissionResult | None]] | None = None

    @property
    def is_held(self) -> bool:
        """Return whether the node has a quarantine that is not this admitter's to end."""
        return node_closing.quarantine_of(self.node) not in (None, self.may_end)


class Admitter:
    """Decides, pass by pass, which closed nodes get a try. Each try has a thread, and only one thread calls this."""

    def __init__(
        self, cluster: Cluster, spec: Spec, options: AdmitOptions, show: Callable[[str], object]
    ) -> None:
        if not spec.node_admission:
            raise InputError(
                f"{spec.name}: aliquot_node_admission is false, so neither the stack nor the probes tolerate the "
                f"taint {spec.node_admission_taint}. Set it to true, and run site.yml."
            )
        self.context = AdmitContext(cluster, spec, options, catalogue.bodies())
        self._cluster, self._spec, self._options, self._show = cluster, spec, options, show
        self.feed = NodeFeed(cluster)
        self.closed: dict[str, ClosedNode] = {}
        """The nodes that wait, by UID."""
        self.done: dict[str, AdmissionResult] = {}
        """The results of the nodes that no longer wait, by name."""
        self.tries: Counter[AdmissionReason] = Counter()
        self.outdated: dict[str, str] = {}
        """For each of its variables that the cluster contradicts, what it has seen."""

    def is_wanted(self, node: Tree) -> bool:
        """Return whether the node is closed, and is not left out by `--node`."""
        is_selected = not self._options.nodes or objects.name(node) in self._options.nodes
        return is_selected and self.context.needs_proof(node)

    def take_in(self, *, ends_quarantines: bool) -> None:
        """Add the closed nodes that are new."""
        for node in filter(self.is_wanted, self.feed.nodes.values()):
            state = admission_of(node, self._spec.node_admission_taint)
            is_current = state.reason not in (None, AdmissionReason.PROVED)
            reason = state.reason if state.reason in _RETRIED else AdmissionReason.WAITING_FOR_STACK
            found = ClosedNode(
                node,
                AdmissionResult(
                    state.node, reason, Finding(state.message if is_current else "it has not been tried")
                ),
                state.since.timestamp() if is_current and state.since else time.time(),
                node_closing.quarantine_of(node) if ends_quarantines else None,
            )
            self.closed.setdefault(node["metadata"]["uid"], found)

    def collect(self) -> None:
        """Note the results of the tries that have ended."""
        for uid, closed in list(self.closed.items()):
            if closed.running and closed.running[1].done():
                self._note_ending(uid, closed, closed.running[1].result())

    def advance(self, may_try: Callable[[ClosedNode], bool] = lambda _: True) -> None:
        """Look at each node that is due, and start tries while there is room. New nodes go before retries."""
        reader = StackReader(self._cluster, self._spec)
        for uid, closed in sorted(
            self.closed.items(), key=lambda each: (each[1].endings.total(), each[1].since)
        ):
            if not closed.running and may_try(closed) and self._is_due(closed):
                try:
                    self._look(uid, closed, reader)
                except ApiError as error:
                    if error.status not in (404, 409):  # After those, the next pass sees the newer Node.
                        refused = AdmissionResult(
                            closed.result.node, AdmissionReason.UNTESTED, finding_of(error)
                        )
                        self._note_ending(uid, closed, refused)
                        with suppress(ApiError):  # It may be this very write that was refused.
                            self._publish_wait(closed, refused)
        if self.running:
            with self._warning_of("let KAI's scaling pods onto the closed nodes"):
                scaling_pods.let_through(self._cluster, self._spec, reader.installed.kai.scaling_namespace)

    @property
    def running(self) -> list[ClosedNode]:
        return [each for each in self.closed.values() if each.running]

    def compare_variables(self) -> None:
        """Note which of its variables differ from the cluster's, and say so once."""
        with self._warning_of("compare its variables with the cluster's"):
            recorded = StackReader(self._cluster, self._spec).recorded
            found = outdated_variables(self._spec, recorded, self.feed.nodes.values())
            for variable, seen in sorted(found.items() - self.outdated.items()):
                self._show(f"{self._spec.name}: {variable} {seen}")
            self.outdated = found

    def sweep(self) -> None:
        """Remove what killed tries have left on nodes that no longer wait, or that stay quarantined."""
        spared = {uid for uid, each in list(self.closed.items()) if not each.is_held}
        with self._warning_of("remove the probes of an earlier admitter"):
            kai_config = StackReader(self._cluster, self._spec).installed.kai_config
            workspace.sweep(self._cluster, self._spec, self._options.timeouts, kai_config, spared)
        with self._warning_of("withdraw the nominations of an earlier admitter"):
            nominations.sweep(self._cluster)

    def close(self) -> None:
        """Stop the tries that still run, and remove what all tries have shared."""
        tries = [each.running for each in self.closed.values() if each.running]
        for attempt, _ in tries:
            attempt.stop()
        futures.wait([future for _, future in tries], STOP_SECONDS)
        if tries or self.tries:  # No later admitter may come to withdraw what these tries could not.
            with self._warning_of("withdraw its nominations"):
                nominations.sweep(self._cluster, [each.result.node for each in self.running])
        with self._warning_of("remove the probes' queue and namespace"):
            workspace.leave(self._cluster, self._options.timeouts)

    def result_of_open(self, node: Tree) -> AdmissionResult:
        """Return the result of a node that needs no proof from this admitter."""
        state = admission_of(node, self._spec.node_admission_taint)
        if objects.is_deleting(node):
            return AdmissionResult(state.node, None, Finding("it is leaving the cluster"))
        if state.reason is AdmissionReason.PROVED:
            return AdmissionResult(state.node, state.reason, Finding(f"it is open already. {state.message}"))
        finding = Finding(
            f"it lacks the taint {self._spec.node_admission_taint}, so it is open although it was not admitted",
            "To have it proved, close it with `aliquot nodes quarantine` and run again.",
        )
        return AdmissionResult(state.node, AdmissionReason.UNTESTED, finding)

    def result_of_named(self, node: Tree) -> AdmissionResult:
        """Return the result of an open node that `--node` names. Its condition does not show a later failure."""
        result = self.result_of_open(node)
        spec = StackReader(self._cluster, self._spec).spec_for(node)
        if not (result.is_open and (failed := standing_failures(self._cluster, spec, node))):
            return result
        finding = Finding(
            f"it is open, and has failed {some(failed)} since it was admitted",
            "Close it with `aliquot nodes quarantine`, repair it, and run again.",
        )
        return AdmissionResult(result.node, AdmissionReason.PROOF_FAILED, finding)

    def _is_due(self, closed: ClosedNode) -> bool:
        heard = self.feed.nodes.get(closed.result.node)
        if heard is None or not self.context.needs_proof(heard):
            return True
        if closed.is_queued:
            return self._has_room_for(closed)
        return time.monotonic() >= closed.next_look or _version(heard) != _version(closed.node)

    def _has_room_for(self, closed: ClosedNode) -> bool:
        # Retries get half of the places, so that nodes which hang every time cannot keep new ones waiting.
        running, places = self.running, self._options.parallel
        retries = sum(bool(each.endings) for each in running)
        return len(running) < places and (not closed.endings or retries < math.ceil(places / 2))

    def _look(self, uid: str, closed: ClosedNode, reader: StackReader) -> None:
        name, now = closed.result.node, time.monotonic()
        node = self._cluster.get(kinds.NODE, name)
        if node is None or node["metadata"]["uid"] != uid:
            self._finish(uid, AdmissionResult(name, None, Finding("it has left the cluster")))
            return
        closed.node, closed.is_queued, closed.next_look = node, False, now + LOOK_SECONDS
        if not self.context.needs_proof(node):
            self._finish(uid, self.result_of_open(node))
        elif closed.is_held:
            closed.next_look = math.inf
            finding = Finding(
                str(node_closing.quarantine_of(node)), "Only a later `aliquot nodes admit` opens it."
            )
            self._set_result(closed, AdmissionResult(name, AdmissionReason.QUARANTINED, finding))
        elif (stack := reader.read(node)).obstacle:
            closed.next_try = 0
            self._publish_wait(
                closed, AdmissionResult(name, AdmissionReason.WAITING_FOR_STACK, stack.obstacle)
            )
        elif now < closed.next_try and stack == closed.stack:  # A changed stack may be a repair.
            closed.next_look = min(closed.next_try, now + IDLE_SECONDS)
        elif self._has_room_for(closed):
            attempt = AdmissionTry(
                self.context, node, stack, reader.installed.kai_config, dict(self.feed.nodes)
            )
            closed.stack, closed.running = stack, (attempt, background.start(attempt.run))
            if closed.result.reason not in _RETRIED:
                self._set_result(
                    closed, AdmissionResult(name, AdmissionReason.PROVING, Finding("its stack is ready"))
                )
        else:
            closed.is_queued = True
            state = admission_of(node, self._spec.node_admission_taint)
            if state.reason not in _RETRIED:
                finding = Finding("its stack is ready, and it is waiting to be tested")
                self._publish_wait(closed, AdmissionResult(name, AdmissionReason.PROVING, finding))

    def _publish_wait(self, closed: ClosedNode, result: AdmissionResult) -> None:
        """Say on the Node what it waits for, unless that would replace the claim of another admitter's try."""
        assert result.reason is not None
        self._set_result(closed, result)
        before = closed.node
        is_said = admission_of(before, self._spec.node_admission_taint).message.endswith(result.text)
        if is_said or workspace.is_being_tried(self._cluster, before["metadata"]["uid"]):
            return
        closed.node = node_closing.write_state(self._cluster, before, result.reason, result.text)
        if closed.node is not before and result.reason is not AdmissionReason.PROVING:
            node_closing.record_event(self._cluster, closed.node, result.reason, result.text)

    def _note_ending(self, uid: str, closed: ClosedNode, result: AdmissionResult | None) -> None:
        closed.running = None
        if result is None or result.reason is None:
            closed.next_try = closed.next_look = time.monotonic() + LOOK_SECONDS
            return
        self.tries[result.reason] += 1
        if result.is_open:
            self._finish(uid, result)
            return
        closed.endings[result.reason] += 1
        closed.next_look = time.monotonic() + LOOK_SECONDS
        closed.next_try = time.monotonic() + retry_seconds(result.reason, closed.endings[result.reason])
        self._set_result(closed, result)

    def _finish(self, uid: str, result: AdmissionResult) -> None:
        self._set_result(self.closed.pop(uid), result)
        self.done[result.node] = result

    def _set_result(self, closed: ClosedNode, result: AdmissionResult) -> None:
        if result != closed.result:
            self._show(f"{self._spec.name}/{result.node}: {result.outcome}: {result.text}")
        closed.result = result

    @contextmanager
    def _warning_of(self, what: str) -> Iterator[None]:
        """Show an error of the block, which decides nothing about any node, and go on."""
        try:
            yield
        except (AliquotError, CheckEnded) as error:
            self._show(f"{self._spec.name}: could not {what}: {error}")


def admit_nodes(
    cluster: Cluster, spec: Spec, options: AdmitOptions, show: Callable[[str], object] = lambda _: None
) -> list[AdmissionResult]:
    """Admit the nodes that are closed now, and return a result for each of them and for each named node."""
    admitter, deadline = Admitter(cluster, spec, options, show), time.monotonic() + options.timeout
    admitter.feed.relist()
    if unknown := set(options.nodes) - admitter.feed.nodes.keys():
        raise InputError(f"--node: {spec.name} has no node named {some(map(repr, unknown))}")
    admitter.compare_variables()
    admitter.take_in(ends_quarantines=options.ends_quarantines)
    named = (admitter.feed.nodes[name] for name in options.nodes)
    admitter.done |= {
        objects.name(node): admitter.result_of_named(node) for node in named if not admitter.is_wanted(node)
    }
    looked_at: set[str] = set()

    def is_undecided(closed: ClosedNode) -> bool:
        if closed.running or closed.is_queued or closed.result.node not in looked_at:
            return True
        has_ended = closed.endings[AdmissionReason.PROOF_FAILED] or closed.endings.total() >= MOST_UNTESTED
        return not (has_ended or closed.is_held or time.monotonic() > deadline)

    sweeping = background.start(admitter.sweep)
    try:
        while True:
            admitter.collect()
            admitter.advance(is_undecided)
            looked_at.update(each.result.node for each in admitter.closed.values())
            if not any(map(is_undecided, admitter.closed.values())):
                break
            admitter.feed.follow(1)
        sweeping.result()
    finally:
        admitter.close()
    results = [*admitter.done.values(), *(each.result for each in admitter.closed.values())]
    return sorted(results, key=lambda each: each.node)


def _version(node: Tree) -> str:
    return str(node["metadata"]["resourceVersion"])
