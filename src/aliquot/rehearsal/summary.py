"""This module renders a record as a few lines of plain text."""

from collections.abc import Iterator

from aliquot.model.modes import Mode
from aliquot.suite.guarantees import GUARANTEES
from aliquot.util.trees import Tree
from aliquot.util.wording import count, some

_HARDWARE = {"simulated": " on SIMULATED GPUs", "real": " on real GPUs", "unknown": " on unknown hardware"}


def render(record: Tree) -> str:
    return "\n".join([headline(record), *_legs(record), *_outcome(record)])


def headline(record: Tree) -> str:
    verdict = record["verdict"].upper().replace("_", " ") + _HARDWARE[record["hardware"]]
    return f"{subject(record)}: {verdict} ({route(record)}; {record['profile']} profile)"


def subject(record: Tree) -> str:
    """Return the name of what was rehearsed on: the cluster, or a lab like it."""
    return f"a lab like {record['cluster']}" if record["in_lab"] else str(record["cluster"])


def route(record: Tree) -> str:
    """Return the pins and the modes at both ends, as a phrase."""
    origin, target = (f"{end['pins']} {end['mode']}" for end in (record["origin"], record["target"]))
    return f"{origin} to {target} and back"


def figures(leg: Tree) -> Iterator[tuple[str, str]]:
    """Yield a label and a text for each thing that the canaries of a leg showed."""
    held = leg["holder_counts"]
    outcomes = [
        f"{held[outcome]} {outcome}" for outcome in ("survived", "restarted", "evicted") if held[outcome]
    ]
    proofs = f"; data intact in {held['data_intact']}, cap proved in {held['cap_in_force']}" * bool(
        held["survived"]
    )
    yield "holders", ", ".join(outcomes) + proofs or "none"
    results = [f"{number} {result}" for result, number in leg["newcomer_counts"].items() if number]
    yield "new pods", ", ".join(results) or "none"
    yield "without", ", ".join(f"{kind} {seconds:g} s" for kind, seconds in watched_gaps(leg).items())


def watched_gaps(leg: Tree) -> dict[str, float]:
    """Return the seconds without each service, less enforcement unless both modes have it and so it was watched."""
    has_caps = all(GUARANTEES[Mode(mode)].caps_memory for mode in leg["modes"])
    return {
        kind: seconds for kind, seconds in leg["seconds_without"].items() if has_caps or kind != "enforcement"
    }


def _legs(record: Tree) -> Iterator[str]:
    for leg in record["legs"]:
        if site := leg["site"]:
            ending = "failed after" if site["detail"] else "took"
            alone = "" if leg["has_canaries"] else ", without canaries"
            yield f"  {leg['name']}: site.yml {ending} {site['end'] - site['start']:.0f} s{alone}"
            if leg["has_canaries"]:
                yield from (f"    {label:<9} {text}" for label, text in figures(leg))


def _outcome(record: Tree) -> Iterator[str]:
    verdicts = [f"{stage} {entry['verdict']}" for stage, entry in record["conformance"].items()]
    yield f"  conformance: {', '.join(verdicts) or 'not run'}"
    if changed := record["changed_checks"]:
        yield f"  {count(len(changed), 'check')} changed: {some((each['id'] for each in changed), 4)}"
    if any(leg["site"] for leg in record["legs"]):
        yield f"  cluster: {'restored' if record['restored'] else 'NOT RESTORED'}"
    if left := record["not_undone"]:
        yield f"  not undone: {'; '.join(left[:3])}" + f"; and {len(left) - 3} more" * (len(left) > 3)
    yield from (f"  note: {note}" for note in record["notes"])
    for reason in record["reasons"]:
        yield f"{reason['code'].upper().replace('_', ' ')} ({reason['stage']})"
        yield from (f"  {line}" for line in reason["message"].splitlines())
