"""The checks on real probe processes, with a card that is wrong in one way at a time."""

from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest

from aliquot.modes import Mode
from aliquot.suite.bench import Bench
from aliquot.suite.card import Card
from aliquot.suite.outcomes import Finding, Stop
from aliquot.suite.promises import PROMISES
from aliquot.suite.room import Group, Room
from aliquot_lab.cuda import cards, runtime
from conformance.isolation import test_neighbour as neighbour
from conformance.memory import test_share as share
from conformance.scheduling import test_halves as halves
from conformance.scheduling import test_whole_gpu as whole
from tests.probe.support import UUIDS, resident

WITHIN = share.test_an_allocation_within_the_share_succeeds
PAST = share.test_an_allocation_past_the_share_is_refused
NEIGHBOUR = neighbour.test_the_neighbours_data_survives


class LocalHalf:
    """A probe process in a pod's place."""

    group, node = "ours", "gpu-1"

    def __init__(self, name, process):
        self.name, self.step, self.device = name, process.step, process.opened
        self.pod = {"spec": {"nodeName": self.node}}

    def confirm_alive(self):
        pass


class LocalBench(Bench):
    def __init__(self, directory, stack, mode, label_mib):
        self._directory, self._stack, self._label_mib = directory, stack, label_mib
        self.spec, self.promise = SimpleNamespace(mode=mode), PROMISES[mode]
        self.group = Group(uuid=UUIDS[0])
        for uuid in UUIDS:
            cards.create_card(directory, uuid, "GPU", label_mib)

    def start(self, name, uuid=UUIDS[0], **options):
        environment = runtime.environment(self._directory, [uuid], name, **options)
        return LocalHalf(name, self._stack.enter_context(resident(environment, self._directory / name)))

    def book(self, uuid_of_b=UUIDS[0], **options):
        a, b = self.start("a", **options), self.start("b", uuid_of_b, **options)
        self._card = Card(
            a, b, "gpu-1", self._label_mib, self.promise, lambda: Room(0, {"ours": self.group}, [])
        )
        return self._card

    def halves(self):
        return self._card

    def outcome(self, check):
        finding = Finding()
        try:
            check(self, finding)
        except Stop as stop:
            return stop.outcome
        return finding.outcome


@contextmanager
def local(directory, mode=Mode.NV_FRACTIONS, label_mib=40960):
    with ExitStack() as stack:
        yield LocalBench(directory, stack, mode, label_mib)


def after_first_step(half, action):
    step, pending = half.step, [action]

    def wrapped(text):
        record = step(text)
        while pending:
            pending.pop()()
        return record

    half.step = wrapped


@pytest.mark.parametrize(
    ("mode", "label_mib", "enforcement", "outcomes"),
    [
        ("NvFractions", 40960, {"limit_mib": 20480}, "passed passed passed"),
        ("NvFractions", 81559, {"limit_mib": 40779}, "passed passed passed"),
        ("NvFractions", 15360, {"limit_mib": 7680}, "passed passed passed"),
        ("HamiCore", 40960, {"limit_mib": 20070, "enforcer": "hami"}, "passed passed passed"),
        ("HamiCore", 183359, {"limit_mib": 89845, "enforcer": "hami"}, "passed passed passed"),
        ("NonMemoryEnforced", 40960, {}, "passed known_limit passed"),
        ("NvFractions", 40960, {}, "passed failed passed"),
        ("NvFractions", 40960, {"limit_mib": 20480, "fault": "unenforced"}, "passed failed passed"),
        ("NvFractions", 40960, {"limit_mib": 40960}, "passed failed passed"),
        ("HamiCore", 40960, {"limit_mib": 22000, "enforcer": "hami"}, "passed failed passed"),
        ("NvFractions", 40960, {"limit_mib": 10240}, "failed untested passed"),
        ("NvFractions", 40960, {"limit_mib": 20480, "fault": "corrupt"}, "passed passed failed"),
    ],
)
def test_outcomes_of_within_past_and_neighbour(tmp_path, mode, label_mib, enforcement, outcomes):
    with local(tmp_path, Mode(mode), label_mib) as bench:
        bench.book(**enforcement)
        assert [bench.outcome(check) for check in (WITHIN, PAST, NEIGHBOUR)] == outcomes.split()


@pytest.mark.parametrize("hog_leaves", [False, True])
def test_an_uncapped_pod_on_a_full_card_does_not_pass(tmp_path, hog_leaves):
    with local(tmp_path) as bench:
        card, hog = bench.book(), bench.start("hog")
        hog.step("allocate:mib=19500")
        if hog_leaves:
            after_first_step(card.a, lambda: hog.step("free"))
        assert bench.outcome(PAST) == ("failed" if hog_leaves else "untested")


@pytest.mark.parametrize("enforcement", [{"limit_mib": 20480}, {}])
def test_a_tenant_that_joins_turns_any_answer_into_untested(tmp_path, enforcement):
    with local(tmp_path) as bench:
        after_first_step(bench.book(**enforcement).a, lambda: bench.group.tenants.append("ml/train"))
        assert bench.outcome(PAST) == "untested"


@pytest.mark.parametrize(("booked", "uuid_of_b"), [(UUIDS[0], UUIDS[1]), (UUIDS[1], UUIDS[0])])
def test_nothing_is_allocated_when_a_half_is_not_on_the_booked_card(tmp_path, booked, uuid_of_b):
    with local(tmp_path) as bench:
        card, bench.group.uuid = bench.book(uuid_of_b), booked
        assert bench.outcome(halves.test_two_halves_share_one_gpu) == "failed"
        assert bench.outcome(PAST) == "untested"
        assert card.a.step("verify")["verified_mib"] == 0


@pytest.mark.parametrize(
    ("group", "uuid", "outcome"),
    [("other", UUIDS[1], "passed"), ("ours", UUIDS[0], "failed"), ("other", UUIDS[0], "failed")],
)
def test_a_third_half_is_judged_by_kais_books_and_by_the_card(tmp_path, group, uuid, outcome):
    with local(tmp_path) as bench:
        bench.book()
        third = bench.start("third", uuid)
        third.group = group
        bench.one_more_half, bench.uuid_of = lambda node: third, lambda half: half.device["uuid"]
        assert bench.outcome(halves.test_a_third_half_does_not_join) == outcome


@pytest.mark.parametrize(("hog_mib", "outcome"), [(0, "passed"), (40960, "failed")])
def test_a_whole_gpu_must_have_memory_to_give(tmp_path, hog_mib, outcome):
    with local(tmp_path) as bench:
        pod = bench.start("whole")
        bench.start("hog").step(f"allocate:mib={hog_mib}")
        bench.whole_gpu = lambda: pod
        assert bench.outcome(whole.test_a_whole_gpu_pod_runs) == outcome
