"""These rules find why a pod gets no device through Dynamic Resource Allocation (DRA), or waits on others' claims."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from aliquot.kube import kinds
from aliquot.model.finding import Finding
from aliquot.upstream import kube_messages, thresholds
from aliquot.upstream.dra import GPU_DRA_DRIVER
from aliquot.util import objects, versions
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count, did_you_mean, some
from aliquot.why import fit
from aliquot.why.findings import Stage, quote_event, rule
from aliquot.why.pod_context import PodContext
from aliquot.why.rules.kai import RESPONSE_TIME


@rule("claim-missing", Stage.WAITING, final=True)
def claim_missing(context: PodContext) -> Finding | None:
    for entry, name in _entries(context):
        if name and context.snapshot.get(kinds.RESOURCE_CLAIM, name, context.namespace) is None:
            others = map(objects.name, context.snapshot.seen(kinds.RESOURCE_CLAIM, context.namespace))
            return Finding(
                f"The pod's ResourceClaim, {context.namespace}/{name}, does not exist.{did_you_mean(name, others)}",
                "Create it, or correct spec.resourceClaims.",
                details=tuple(context.scheduler_evidence),
            )
        events = context.snapshot.events(context.pod, kube_messages.CLAIM_NOT_CREATED)
        template = entry.get("resourceClaimTemplateName")
        if template and not name and (events or context.age > RESPONSE_TIME):
            return Finding(
                f"No ResourceClaim has been made for the pod from the template {template}.",
                f"Check that the ResourceClaimTemplate {template} exists in {context.namespace}.",
                details=(*map(quote_event, events[:1]), *context.scheduler_evidence),
            )
    return None


@rule("claim-in-other-queue", Stage.WAITING, final=True)
def claim_in_other_queue(context: PodContext) -> Finding | None:
    key = context.kai.queue_label
    for entry, claim in _claims(context) if context.is_for_kai else ():
        is_for_gpus = any("gpu" in name.lower() for name in _wanted(claim))  # that is KAI's own test
        if (
            entry.get("resourceClaimName")
            and is_for_gpus
            and objects.labels(claim).get(key) != context.queue_name
        ):
            return Finding(
                f"KAI lets a pod use a shared GPU claim only if the claim is labelled with the pod's queue, and "
                f"{objects.full_name(claim)} has {objects.labels(claim).get(key, 'no such label')}.",
                f"Set the label {key}={context.queue_name} on the ResourceClaim.",
                details=tuple(context.scheduler_evidence),
            )
    return None


@rule("claim-has-no-device", Stage.WAITING, final=True)
def claim_has_no_device(context: PodContext) -> Finding | None:
    for _, claim in _claims(context):
        subject, wanted = f"The ResourceClaim {objects.full_name(claim)}", _unallocated(claim)
        for name in wanted:
            if context.attempt(partial(context.snapshot.get, kinds.DEVICE_CLASS, name), True) is None:
                return Finding(
                    f"{subject} names the DeviceClass {name}, which does not exist.",
                    "Correct the claim's deviceClassName, or install the DRA driver that brings that class.",
                    details=tuple(context.scheduler_evidence),
                )
        if not wanted[GPU_DRA_DRIVER]:
            continue
        context.snapshot.list(kinds.RESOURCE_SLICE)  # to say so if they were not seen
        published, holders = context.stack.dra_gpus, _holders(context)
        if not published:
            return Finding(
                f"{subject} asks for a GPU, and no ResourceSlice publishes one.",
                f"Check the kubelet plugin of the DRA driver {GPU_DRA_DRIVER} on the GPU nodes.",
                details=tuple(context.scheduler_evidence),
            )
        if (free := max(len(gpus - holders.keys()) for gpus in published.values())) < wanted[GPU_DRA_DRIVER]:
            held = {objects.full_name(each) for each in holders.values()}
            return Finding(
                f"{subject} asks for {count(wanted[GPU_DRA_DRIVER], 'GPU')}, and no node has more than {free} free.",
                "Ask for fewer, wait for the pods of other claims to end, or share one of those claims by its name.",
                details=(
                    *([f"The GPUs are allocated to {some(held, 5)}."] if held else []),
                    *context.scheduler_evidence,
                ),
            )
    return None


@rule("claim-counted-twice", Stage.WAITING, final=True)
def claim_counted_twice(context: PodContext) -> Finding | None:
    """Find a pod whose nodes KAI takes for full, since it counts a shared GPU once for each pod on it."""
    version, fixed_in = context.stack.version, thresholds.KAI_COUNTS_SHARED_CLAIM_ONCE
    holders = _holders(context)
    if not (
        context.is_for_kai and versions.below(version, fixed_in) and any(map(_is_shared, holders.values()))
    ):
        return None
    wanted = sum(_unallocated(claim)[GPU_DRA_DRIVER] for _, claim in _claims(context))
    published, evidence = context.stack.dra_gpus, []
    for name, objections in fit.fit_of(context).objections.items():
        gpus = published.get(name, set())
        claims = [holders[gpu] for gpu in gpus & holders.keys()]
        if objections or len(claims) + wanted > len(gpus):
            continue
        if (counted := sum(map(_users, claims))) + wanted <= len(gpus):
            return None
        shared = some({objects.full_name(each) for each in claims if _is_shared(each)}, 3)
        evidence.append(
            f"{name} has {count(len(gpus), 'GPU')}, of which KAI counts {counted} as used, through {shared}."
        )
    if not evidence:
        return None
    return Finding(
        f"Several pods share one DRA claim, and KAI {version} counts its GPU once for each of them. A node that it "
        "takes for overbooked gets no pod, not even one without a GPU.",
        f"Upgrade KAI to {fixed_in} or later. Until then, let only one pod use that claim.",
        details=(*evidence[:3], *context.scheduler_evidence),
    )


def _entries(context: PodContext) -> Iterator[tuple[Tree, str | None]]:
    """Yield each entry of spec.resourceClaims with its claim's name, which for a template is in the status."""
    made = {each.get("name"): each for each in dig(context.pod, "status.resourceClaimStatuses", [])}
    for entry in dig(context.pod, "spec.resourceClaims", []):
        yield entry, (entry | made.get(entry["name"], {})).get("resourceClaimName")


def _claims(context: PodContext) -> Iterator[tuple[Tree, Tree]]:
    for entry, name in _entries(context):
        if claim := context.snapshot.peek(kinds.RESOURCE_CLAIM, name or "", context.namespace):
            yield entry, claim


def _wanted(claim: Tree) -> Counter[str]:
    """Return the number of devices that a claim asks for, by class. A request with alternatives is left out."""
    wanted: Counter[str] = Counter()
    for request in dig(claim, "spec.devices.requests", []):
        exact = request.get("exactly", request)  # v1beta1 has these fields on the request itself
        if name := exact.get("deviceClassName"):
            wanted[name] += exact.get("count", 1)
    return wanted


def _unallocated(claim: Tree) -> Counter[str]:
    return Counter() if dig(claim, "status.allocation") else _wanted(claim)


def _holders(context: PodContext) -> dict[tuple[str, str], Tree]:
    """Return the claim that holds each GPU, by the GPU's pool and name. Claims that were not seen may hold more."""
    return {
        (device.get("pool", ""), device.get("device", "")): claim
        for claim in context.snapshot.seen(kinds.RESOURCE_CLAIM)
        for device in dig(claim, "status.allocation.devices.results", [])
        if device.get("driver") == GPU_DRA_DRIVER and not device.get("adminAccess")
    }


def _users(claim: Tree) -> int:
    return len(dig(claim, "status.reservedFor", []))


def _is_shared(claim: Tree) -> bool:
    return _users(claim) > 1
