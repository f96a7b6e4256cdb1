"""This check examines tenants' pods from inside. Its script only reads, and makes no CUDA context."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from aliquot.cluster import pods
from aliquot.cluster.caps import CapJudgement
from aliquot.model.modes import Mode
from aliquot.suite import (
    SHARING,
    CheckResult,
    CheckScope,
    ClusterUnderTest,
    OptIn,
    Profile,
    Shell,
    Untested,
    check,
)
from aliquot.suite.cluster import bookings
from aliquot.suite.cluster.shells import Answers
from aliquot.upstream.pod_keys import (
    HAMI_LIMIT,
    INJECTED_LIMIT,
    INJECTED_REQUEST,
    PRELOAD_FILE,
    VISIBLE_DEVICES,
)
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count

SCRIPT = f"""
echo "visible=${VISIBLE_DEVICES}"
echo "hami_limit=${HAMI_LIMIT}"
echo "nv_request=${INJECTED_REQUEST}"
echo "nv_limit=${INJECTED_LIMIT}"
if [ -f {PRELOAD_FILE} ]; then
  while read -r library || [ -n "$library" ]; do
    case "$library" in *libvgpu*) [ -s "$library" ] && [ -r "$library" ] && echo "library=$library";; esac
  done < {PRELOAD_FILE}
fi
echo smi=$(nvidia-smi --query-gpu=uuid,memory.total --format=csv,noheader,nounits 2>/dev/null)
"""
UUID = r"GPU-[0-9a-f-]{36}"


@check(
    "audit.inside",
    "From inside, each running fraction pod has only its booked GPUs, in one container, and its cap is in place.",
    modes=SHARING,
    opt_in=OptIn.EXEC,
    profile=Profile.READ_ONLY,
    scope=CheckScope.CLUSTER,
)
def test_running_fractions_from_inside(cluster: ClusterUnderTest, shell: Shell, result: CheckResult) -> None:
    reserved = pods.reserved_uuids(cluster.snapshot.tenants)
    fractions = [pod for pod in cluster.snapshot.running_fractions if running_container(pod)]
    faults, refusals, seen = dict[str, list[str]](), dict[str, str](), dict[str, list[str]]()
    seen_capped, seen_uncapped, not_entered = list[str](), list[str](), list[str]()

    def examine(pod: Tree, judgement: CapJudgement) -> None:
        try:
            inside = shell.in_pod(pod, running_container(pod), SCRIPT)
        except Untested as failure:
            refusals[objects.full_name(pod)] = str(failure)
            return
        name, booked = objects.full_name(pod), {reserved.get(group, "") for group in pods.groups_of(pod)}
        found = faults[name] = list(cap_faults(cluster, inside, judgement.limit_mib))
        if found and is_surely_uncapped(cluster, inside, judgement.limit_mib):
            seen_uncapped.append(name)
        seen[name] = sorted(re.findall(UUID, inside["smi"]) or re.findall(UUID, inside["visible"]))
        if seen[name] and all(re.fullmatch(UUID, uuid) for uuid in booked) and set(seen[name]) != booked:
            found.insert(0, f"sees {', '.join(seen[name])}, but KAI booked {', '.join(sorted(booked))}")
        for other in sorted(running_containers(pod) & set(judgement.undecided)):
            try:
                if gpus := re.findall(UUID, shell.in_pod(pod, other, SCRIPT)["smi"]):
                    found.append(
                        f"has {count(len(gpus), 'GPU')} in its container {other}, which has no share"
                    )
            except Untested:  # A mesh's proxy often has no shell, and must not make every run incomplete.
                not_entered.append(f"{name}: {other}")
        # A variable shows only that a cap was asked for. The total that nvidia-smi is given shows that one was set.
        if cluster.guarantees.caps_memory and judgement.is_capped and totals_mib(inside) and not found:
            seen_capped.append(pod["metadata"]["uid"])

    with ThreadPoolExecutor(cluster.options.parallel) as workers:
        list(workers.map(examine, fractions, cluster.judge_caps(fractions)))
    closed = cluster.snapshot.still_running([pod for pod in fractions if objects.full_name(pod) in refusals])

    result.record(
        fraction_pods=len(fractions),
        entered=len(seen),
        gpus_seen=seen,
        seen_capped=sorted(seen_capped),
        seen_uncapped=dict.fromkeys(sorted(seen_uncapped), 0),  # It measures no memory.
        uncapped_pods=sorted(name for name in faults if faults[name] and cluster.guarantees.caps_memory),
        containers_not_entered=sorted(not_entered),
    )
    result.expect_none(
        (f"{name} {fault}" for name in sorted(faults) for fault in faults[name]),
        f"Check {cluster.guarantees.suspect}, and what the pods' images set. Then recreate these pods, "
        "as `aliquot restart-uncapped` does.",
    )
    if closed:
        first = refusals[min(map(objects.full_name, closed))]
        raise Untested(f"could not look into {len(closed)} of {len(fractions)} pods. The first: {first}")
    result.passed(
        f"looked into {count(len(seen), 'fraction pod')}"
        + (f", but not into {count(len(not_entered), 'other container')} of theirs" if not_entered else "")
    )


def running_containers(pod: Tree) -> set[str]:
    """Return the names of the pod's containers that run now, of any kind."""
    return {each["name"] for each in pods.every_status(pod) if "running" in each.get("state", {})}


def running_container(pod: Tree) -> str:
    """Return the name of the fraction's container, or nothing if it does not run now."""
    name: str = dig(bookings.container_of(pod), "name", "")
    return name if name in running_containers(pod) else ""


def totals_mib(inside: Answers) -> list[int]:
    """Return the memory that nvidia-smi shows for each GPU."""
    return [int(mib) for mib in re.findall(rf"{UUID}, (\d+)", inside["smi"])]


def limit_inside_mib(cluster: ClusterUnderTest, inside: Answers) -> int | None:
    """Return the limit that the container's environment has, if it has one."""
    if cluster.spec.mode is Mode.HAMI_CORE:
        return bookings.hami_mib(inside["hami_limit"])
    # The hook does nothing unless fractiond has set both.
    return int(inside["nv_limit"]) if inside["nv_limit"].isdecimal() and inside["nv_request"] else None


def is_surely_uncapped(cluster: ClusterUnderTest, inside: Answers, declared_mib: int | None) -> bool:
    """Return whether the container has no cap, as opposed to a cap that differs from its Pod object's."""
    limit_mib = limit_inside_mib(cluster, inside)
    # What nvidia-smi is shown outweighs the settings, since a cap can be set through other variables.
    if (totals := totals_mib(inside)) and (limit_mib or declared_mib):
        return max(totals) > max(limit_mib or 0, declared_mib or 0)
    return limit_mib is None or (cluster.spec.mode is Mode.HAMI_CORE and "library" not in inside)


def cap_faults(cluster: ClusterUnderTest, inside: Answers, declared_mib: int | None = None) -> Iterator[str]:
    """Yield what the script's output shows to be wrong with the pod's cap. `declared_mib` is the API's limit."""
    if not cluster.guarantees.caps_memory:
        return
    if cluster.spec.mode is Mode.HAMI_CORE and "library" not in inside:
        yield "has no readable libvgpu.so in its preload file"
    if (limit_mib := limit_inside_mib(cluster, inside)) is None:
        yield "has no memory limit in its environment"
    elif (shown_mib := max(totals_mib(inside), default=0)) > limit_mib:
        yield f"is shown {shown_mib:,} MiB by nvidia-smi; its limit is {limit_mib:,} MiB"
    elif declared_mib and limit_mib > declared_mib:
        yield f"started with a limit of {limit_mib:,} MiB, which has since been edited to {declared_mib:,} MiB"
