"""Reads the usage of each cluster of a fleet. Nothing is written. The result has the form of `schemas/usage.json`."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache, partial

from aliquot.cluster.facts import Facts
from aliquot.cluster.memory_use import scraping
from aliquot.deploy.preflight.identity import confirm_identity
from aliquot.errors import AliquotError
from aliquot.kube import Cluster, background
from aliquot.model.modes import Mode
from aliquot.model.spec import Spec
from aliquot.suite.outcomes import finding_of
from aliquot.usage import accounts, notes
from aliquot.usage.bookings import BookingKind, read_bookings
from aliquot.usage.cards import CardLayout, lay_out
from aliquot.usage.live import read_live
from aliquot.usage.prometheus import Prometheus
from aliquot.usage.suggestions import Advice, suggest
from aliquot.usage.window import WindowFigures, needed_history, read_window
from aliquot.util.trees import Tree

FORMAT_VERSION = 1
CLUSTERS_AT_A_TIME = 4

_TOTALS = ("capacity_mib", "booked_mib", "used_mib", "measured_mib", "free_mib", "stranded_mib", "gpus")
_LISTS = ("cards", "queues", "namespaces", "pods", "workloads")


@dataclass(frozen=True)
class UsageOptions:
    """Where the figures come from. Without `prometheus` they are read live, and no size is suggested."""

    prometheus: Prometheus | None = None
    window: timedelta = timedelta(days=7)
    headroom: int = 20
    """The percentage that a suggestion adds to the peak."""
    seconds: float = 60
    """The time for reading all of one cluster's exporters."""


def read_usage(specs: Sequence[Spec], options: UsageOptions, seconds: float | None = None) -> Tree:
    """Return the usage of each cluster. One that is not read, or not within `seconds`, has a note and null totals."""
    now = datetime.now(UTC)
    read_one = partial(_read_or_explain, options=options, now=now)
    read = {each["cluster"]: each for each in background.within(seconds, read_one, specs, CLUSTERS_AT_A_TIME)}
    clusters = [
        read.get(spec.name) or _unread(spec, "The time for reading usage ran out.", "Run `aliquot usage`.")
        for spec in specs
    ]
    window = {
        "seconds": int(options.window.total_seconds()),
        "needed_seconds": int(needed_history(options.window).total_seconds()),
        "headroom_percent": options.headroom,
    }
    return {
        "format_version": FORMAT_VERSION,
        "read_at": now.isoformat(timespec="seconds"),
        "window": window if options.prometheus else None,
        "clusters": clusters,
    }


def _read_or_explain(spec: Spec, options: UsageOptions, now: datetime) -> Tree:
    try:
        with Cluster(spec.context, spec.kubeconfig) as cluster:
            confirm_identity(spec, facts := Facts(cluster))
            return read_cluster_usage(spec, facts, options, now)
    except AliquotError as error:
        failure = finding_of(error)
        return _unread(spec, f"{failure.message.removesuffix('.')}.", failure.next_step)


def _unread(spec: Spec, message: str, next_step: str) -> Tree:
    return {
        "cluster": spec.name,
        "mode": spec.mode.value,
        "simulated": None,
        "totals": dict.fromkeys((*_TOTALS, "pods", "waiting_pods")),
        "cards_needed": None,
        "notes": [notes.note("cluster_unread", message, next_step, is_problem=True)],
    } | {name: [] for name in _LISTS}


def read_cluster_usage(spec: Spec, facts: Facts, options: UsageOptions, now: datetime) -> Tree:
    """Return the usage of one cluster, in the mode that it really runs."""
    cluster, mode = facts.cluster, facts.mode or spec.mode
    bookings = read_bookings(cluster, spec, mode, facts.stack.kai)
    nodes, window = sorted(bookings.nodes.values(), key=lambda node: node.name), None
    if options.prometheus:
        server, enforcer = (
            options.prometheus.for_cluster(spec.name),
            scraping.enforcer_exporter(cluster, mode),
        )
        window = read_window(server, options.window, now.timestamp(), nodes, enforcer)
        readings = window.readings
    else:
        scraper = scraping.ExporterScraper(cluster, mode, scraping.component_namespaces(spec, facts.stack))
        readings = read_live(scraper, nodes, options.seconds)
    cards = [card for node in nodes for card in lay_out(node, readings[node.name])]
    workloads, resized = _workloads(cards, window, mode, options.headroom) if window else ([], None)
    is_turned_off = cache(partial(scraping.is_turned_off, spec=spec, installed=facts.stack))
    explainer = notes.UnreadExplainer(is_turned_off, is_from_prometheus=bool(window))
    return {
        "cluster": spec.name,
        "mode": mode.value,
        "simulated": bookings.is_simulated,
        "cards_needed": accounts.cards_needed(cards, resized),
        "notes": [
            *explainer.notes(cards),
            *notes.on_what_is_not_counted(bookings),
            *notes.on_cards(cards, is_live=not window),
        ],
        **accounts.add_up(bookings, cards, explainer.explain),
        "workloads": workloads,
    }


def _workloads(
    cards: Sequence[CardLayout], window: WindowFigures, mode: Mode, headroom: int
) -> tuple[list[Tree], dict[str, int] | None]:
    """Return each workload's row, and by UID the shares that the suggestions change, or None if there is none."""
    shares = [(share, card.node.card_mib) for card in cards for share in card.shares]
    pods = {share.pod.uid: (share.pod, card_mib) for share, card_mib in shares}
    measured = pods.keys() - {
        share.pod.uid for share, _ in shares if not (isinstance(share.used, int) or share.pod.is_new)
    }
    # A fraction is no use to a pod that KAI does not place, or on a cluster that shares no cards.
    sizable = [
        (pod, card_mib)
        for pod, card_mib in pods.values()
        if pod.kind is BookingKind.FRACTION or (pod.queue and mode is not Mode.DISABLED)
    ]
    rows, resized = [], {}
    for row, members in suggest(sizable, measured, window, headroom):
        rows.append(row)
        for pod in members if row["suggested_mib"] else ():
            raises_only_limit = row["advice"] == Advice.GROW and pod.may_burst
            resized[pod.uid] = pod.share_mib if raises_only_limit else row["suggested_mib"]
    rows.sort(key=lambda row: (row["advice"] != Advice.GROW, -row["frees_mib"]))
    return rows, resized or None
