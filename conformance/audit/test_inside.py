"""This check examines tenants' pods from inside. Its script only reads, and makes no CUDA context."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from aliquot.cluster import pods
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
from aliquot.suite.cluster.occupancy import reserved_uuids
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
    "From inside, each running fraction pod has only its booked GPUs, and its cap is in place.",
    modes=SHARING,
    opt_in=OptIn.EXEC,
    profile=Profile.READ_ONLY,
    scope=CheckScope.CLUSTER,
)
def test_running_fractions_from_inside(cluster: ClusterUnderTest, shell: Shell, result: CheckResult) -> None:
    reserved = reserved_uuids(cluster.snapshot.tenants)
    fractions = [pod for pod in cluster.snapshot.running_fractions if running_container(pod)]
    faults, refusals, seen = list[str](), dict[str, str](), dict[str, list[str]]()

    def examine(pod: Tree) -> None:
        try:
            inside = shell.in_pod(pod, running_container(pod), SCRIPT)
        except Untested as failure:
            refusals[objects.full_name(pod)] = str(failure)
            return
        name, booked = objects.full_name(pod), {reserved.get(group, "") for group in pods.groups_of(pod)}
        seen[name] = sorted(re.findall(UUID, inside["smi"]) or re.findall(UUID, inside["visible"]))
        if seen[name] and all(re.fullmatch(UUID, uuid) for uuid in booked) and set(seen[name]) != booked:
            faults.append(f"{name} sees {', '.join(seen[name])}, but KAI booked {', '.join(sorted(booked))}")
        faults.extend(f"{name} {fault}" for fault in cap_faults(cluster, inside))

    with ThreadPoolExecutor(cluster.options.parallel) as workers:
        list(workers.map(examine, fractions))
    closed = cluster.snapshot.still_running([pod for pod in fractions if objects.full_name(pod) in refusals])

    result.record(fraction_pods=len(fractions), entered=len(seen), gpus_seen=seen)
    result.expect_none(sorted(faults), f"Check {cluster.guarantees.suspect}, then recreate these pods.")
    if closed:
        first = refusals[min(map(objects.full_name, closed))]
        raise Untested(f"could not look into {len(closed)} of {len(fractions)} pods. The first: {first}")
    result.passed(f"looked into {count(len(seen), 'fraction pod')}")


def running_container(pod: Tree) -> str:
    """Return the name of the fraction's container, or nothing if it does not run now, like an init container."""
    name = dig(bookings.container_of(pod), "name")
    return next(
        (
            each["name"]
            for each in pods.statuses(pod)
            if each["name"] == name and "running" in each.get("state", {})
        ),
        "",
    )


def cap_faults(cluster: ClusterUnderTest, inside: Answers) -> Iterator[str]:
    """Yield what the script's output shows to be wrong with the pod's cap."""
    if not cluster.guarantees.caps_memory:
        return
    if cluster.spec.mode is Mode.HAMI_CORE:
        limit_mib = bookings.hami_mib(inside["hami_limit"])
        if "library" not in inside:
            yield "has no readable libvgpu.so in its preload file"
    else:  # the hook does nothing unless fractiond has set both
        limit_mib = (
            int(inside["nv_limit"]) if inside["nv_limit"].isdecimal() and inside["nv_request"] else None
        )
    totals = [int(mib) for mib in re.findall(rf"{UUID}, (\d+)", inside["smi"])]
    if limit_mib is None:
        yield "has no memory limit in its environment"
    elif totals and max(totals) > limit_mib:
        yield f"is shown {max(totals):,} MiB by nvidia-smi; its limit is {limit_mib:,} MiB"
