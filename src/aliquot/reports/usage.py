"""Has the wording that the table of `aliquot usage` and the page share, and arranges the cards for the page."""

import json
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate

from aliquot.upstream.node_labels import GPU_RESOURCE
from aliquot.util import durations
from aliquot.util.trees import Tree
from aliquot.util.wording import count

COLOURS = 8
"""So many queues get a colour of their own on the page, those with the most booked first. The others share one."""


def used(row: Tree) -> str:
    """Return a row's use, or the least that it can be if only a part was measured, or else a question mark."""
    if row["used_mib"] is not None:
        return f"{row['used_mib']:,}"
    return f">={row['measured_mib']:,}" if row.get("measured_mib") else "?"


def source(usage: Tree) -> str:
    """Return the sentence that says what the figures are."""
    if not (window := usage["window"]):
        return "Figures are in MiB, and use is one sample. With --prometheus it is the peak, and sizes are suggested."
    return (
        f"Figures are in MiB, and use is each pod's peak in the last {durations.brief(window['seconds'])}. "
        f"A suggestion is the peak and {window['headroom_percent']}% more. "
        "A program that takes a set share of what it sees, such as vLLM, needs that share raised when it shrinks."
    )


def headline(cluster: Tree) -> str:
    totals = cluster["totals"]
    if totals["gpus"] is None:
        return "could not be read"
    waiting = f", and {totals['waiting_pods']:,} waiting" if totals["waiting_pods"] else ""
    cards = count(totals["gpus"], "SIMULATED GPU" if cluster["simulated"] else "GPU")
    return f"{cards} under {cluster['mode']}, with {count(totals['pods'], 'pod')}{waiting}"


def summary(cluster: Tree) -> list[str]:
    """Return the sentences that give a cluster's memory and the cards that it needs."""
    if not cluster["cards"]:
        return []
    return [_memory(cluster["totals"]), *_savings(cluster["cards_needed"])]


def fleet_total(usage: Tree) -> str:
    """Return the sentences that add up the clusters that could be read."""
    read = [cluster for cluster in usage["clusters"] if cluster["cards_needed"]]
    totals: Tree = {
        key: sum(cluster["totals"][key] or 0 for cluster in read)
        for key in ("capacity_mib", "booked_mib", "measured_mib", "stranded_mib")
    }
    is_whole = all(cluster["totals"]["used_mib"] is not None for cluster in read)
    totals["used_mib"] = totals["measured_mib"] if is_whole else None
    needed: Tree = {
        key: sum(cluster["cards_needed"][key] for cluster in read)
        for key in ("now", "without_sharing", "best_packing", "lower_bound")
    }
    sentences = [_memory(totals), *_savings(needed)] if totals["capacity_mib"] else []
    return " ".join([f"{len(read)} of {len(usage['clusters'])} clusters were read.", *sentences])


def _memory(totals: Tree) -> str:
    def part(mib: int, word: str) -> str:
        return f"{mib:,} {word} ({mib / totals['capacity_mib']:.0%})"

    if totals["used_mib"] is not None:
        use = part(totals["used_mib"], "used")
    else:
        use = f"at least {part(totals['measured_mib'], 'used')}" if totals["measured_mib"] else "use unknown"
    booked, stranded = part(totals["booked_mib"], "booked"), part(totals["stranded_mib"], "stranded")
    return f"Of {totals['capacity_mib']:,} MiB: {booked}, {use}, {stranded}."


def _savings(needed: Tree) -> Iterator[str]:
    if not needed["now"]:
        return
    best, least, saved = (
        needed["best_packing"],
        needed["lower_bound"],
        needed["without_sharing"] - needed["now"],
    )
    packed = f"{best} with the best packing" + (f" found (none gets below {least})" if least < best else "")
    resized = f", and {number} at the suggested sizes" if (number := needed.get("with_suggestions")) else ""
    yield (
        f"Sharing saves {count(saved, 'GPU')}: the pods are on {needed['now']}, and would need "
        f"{needed['without_sharing']} with no sharing{',' if resized else ' and'} {packed}{resized}."
    )


def reason(workload: Tree) -> str:
    """Return the sentence that says why a workload should get the suggested size."""
    peak, size = f"its peak is {workload['peak_mib']:,} MiB", f"{workload['suggested_mib']:,} MiB"
    if workload["advice"] == "grow":
        limit = workload["limit_mib"] or workload["share_mib"]
        return f"{peak}, close to or past the {limit:,} it may hold. Give it {size}, unless it takes all it is given."
    cost = ", and shares the card's compute" if GPU_RESOURCE in workload["remove"] else ""
    frees = f"At {size} it frees {workload['frees_mib']:,}{cost}."
    return f"{peak} of the {workload['share_mib']:,} it books. {frees}"


def instruction(workload: Tree) -> str:
    """Return how to change the pod template, up to the annotations to paste."""
    keys = [f"the request for {key}" if key == GPU_RESOURCE else key for key in workload["remove"]]
    remove = f"remove {' and '.join(keys)}, and " if keys else ""
    place = "manifest" if workload["kind"] == "Pod" else "pod template"
    if not workload["annotations"]:
        return f"In its {place}, {remove}request whole cards as {GPU_RESOURCE}."
    return f"In its {place}, {remove}set under metadata.annotations:"


def annotation_lines(workload: Tree) -> list[str]:
    """Return the suggested annotations as lines of YAML."""
    return [f"{key}: {json.dumps(value)}" for key, value in workload["annotations"].items()]


def change(workload: Tree) -> str:
    """Return the whole instruction on one line, or nothing if no size is suggested."""
    if not workload["suggested_mib"]:
        return ""
    return f"{instruction(workload)} {', '.join(annotation_lines(workload))}".strip()


def without_suggestion(cluster: Tree, usage: Tree) -> list[str]:
    """Return the sentence that counts the workloads for which no size is suggested, by the reason."""
    advice = Counter(each["advice"] for each in cluster["workloads"] if not each["suggested_mib"])
    if not advice:
        return []
    reasons = {
        "keep": "already the right size",
        "idle": "idle in the whole window",
        "failing": "crashed in the window, perhaps for lack of memory",
        "too_new": f"seen for under {durations.brief(usage['window']['needed_seconds'])} or in too few samples",
        "unmeasured": "not measured",
    }
    parts = ", ".join(f"{advice[key]} {words}" for key, words in reasons.items() if advice[key])
    return [f"No size is suggested for {count(advice.total(), 'workload')}: {parts}."]


def colours(cluster: Tree) -> dict[str | None, int]:
    """Return the number of each queue's colour. It is 0 for the shared one."""
    ranked = enumerate(cluster["queues"], 1)
    return {queue["name"]: rank if rank <= COLOURS else 0 for rank, queue in ranked}


def card_figures(card: Tree) -> str:
    sliced = f"{card['gpus']} time-sliced · " if card["state"] == "time-sliced" else ""
    rest = f"{card['free_mib']:,} {'stranded' if card['stranded_mib'] else 'free'}"
    return f"{sliced}{card['booked_mib']:,} booked · {used(card)} used · {rest}"


def booking(tenant: Tree) -> str:
    """Return whose a booking on a card is, and its figures."""
    whose = f"{tenant['pod']} in {tenant['queue'] or 'no queue'}"
    return f"{whose}: {tenant['booked_mib']:,} MiB booked, {used(tenant)} used"


def node_as_text(node: tuple[str, list[Tree]]) -> str:
    """Return the lines that say all that the drawing of a node's cards would show."""
    name, cards = node
    lines = [f"{name}  {cards[0]['model']}"]
    for card in cards:
        lines.append(f"  {card['uuid'] or 'A card'}, {card['state']}: {card_figures(card)}")
        lines += [
            f"    {booking(each)}{' (more than it booked)' if (each['used_mib'] or 0) > each['booked_mib'] else ''}"
            for each in card["tenants"]
        ]
    return "\n".join(lines)


def nodes_within(listed: list[tuple[str, list[Tree]]], most_cards: int) -> int:
    """Return how many of the first nodes have no more than so many cards together. It is at least one."""
    return max(1, bisect_right(list(accumulate(len(cards) for _, cards in listed)), most_cards))


def nodes(cluster: Tree) -> list[tuple[str, list[Tree]]]:
    """Return each node's cards, first the nodes with the most memory that is stranded, or booked and not used."""
    cards = defaultdict(list)
    for card in cluster["cards"]:
        cards[card["node"]].append(card)

    def waste(card: Tree) -> int:
        unused = 0 if card["used_mib"] is None else max(0, card["booked_mib"] - card["used_mib"])
        return int(card["stranded_mib"] + unused)

    return sorted(cards.items(), key=lambda node: (-sum(map(waste, node[1])), node[0]))
