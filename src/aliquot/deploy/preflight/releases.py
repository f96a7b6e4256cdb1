"""These rules are about the versions that are to run together."""

from collections.abc import Iterator

from aliquot.deploy.dra_pods import read_shared_claims
from aliquot.deploy.preflight.declared import StackSettings
from aliquot.deploy.preflight.rule import PreflightContext, from_inventory, offline_rule, rule
from aliquot.model.finding import Finding, Level
from aliquot.model.modes import Mode
from aliquot.model.spec import GPU_FRACTIONING, GPU_OPERATOR, KAI_SCHEDULER, PoolKind, Spec
from aliquot.upstream import compatibility, thresholds
from aliquot.upstream.catalog import TITLES
from aliquot.upstream.compatibility import DRIVER, MINIMUM_VERSIONS, VersionRange
from aliquot.upstream.platforms import NODE_IMAGES
from aliquot.upstream.pod_keys import TOOLKIT_ACCEPTS_VARIABLE
from aliquot.util import versions
from aliquot.util.trees import dig
from aliquot.util.wording import some


@offline_rule
def mode_versions(spec: Spec) -> Iterator[Finding]:
    """Each pinned component, and the driver, is new enough for the sharing mode."""
    floors = MINIMUM_VERSIONS[spec.mode]
    for component in spec.stack:
        floor = floors.get(component.name)
        if floor and component.managed and versions.below(component.version, floor):
            yield Finding(
                f"{spec.mode} needs {TITLES[component.name]} {floor} or later, but {component.version} is pinned",
                f"Use a later pin set, or raise aliquot_{component.name}_version.",
            )
    operator = spec.components[GPU_OPERATOR]
    image = NODE_IMAGES.get(spec.node_image, NODE_IMAGES["standard"])
    installs_driver = dig(
        operator.values, "driver.enabled", image.operator_values.get("driver.enabled", True)
    )
    if (
        DRIVER in floors
        and operator.managed
        and installs_driver
        and versions.below(spec.driver_version, floors[DRIVER])
    ):
        yield Finding(
            f"{spec.mode} needs driver 615 or later, but {spec.driver_version} is pinned",
            "Use a later pin set, or raise aliquot_driver_version.",
        )


@offline_rule
def known_bad_version(spec: Spec) -> Iterator[Finding]:
    """No pinned version is retracted or has a known fault."""
    for component in (each for each in spec.stack if each.managed):
        name = f"{TITLES[component.name]} {component.version}"
        if component.version in compatibility.RETRACTED.get(component.name, ()):
            yield Finding(
                f"{name} is retracted: it is older than its number suggests", "Use a shipped pin set."
            )
        for issue in compatibility.KNOWN_ISSUES:
            if (
                issue.component == component.name
                and issue.platform in (None, spec.platform)
                and issue.is_in(component.version)
            ):
                level = Level.BLOCKER if issue.is_blocker else Level.WARNING
                yield Finding(f"{name}: {issue.what}", f"It is fixed in {issue.fixed_in}.", level)


@offline_rule
def reservation_taint(spec: Spec) -> Iterator[Finding]:
    """No fractional pool has a NoExecute taint that the pinned KAI's reservation pods cannot tolerate."""
    kai = spec.components[KAI_SCHEDULER]
    if spec.mode is Mode.DISABLED or not kai.managed:
        return
    is_affected = versions.below(kai.version, thresholds.KAI_RESERVATION_TOLERATIONS_BACKPORT)
    for pool in (each for each in spec.pools if is_affected and each.kind is PoolKind.FRACTIONAL):
        if keys := [taint["key"] for taint in pool.taints if taint["effect"] == "NoExecute"]:
            yield Finding(
                f"KAI {kai.version} gives its reservation pods no tolerations, so the NoExecute taint {some(keys)} "
                "removes each, and no fraction can start in the pool",
                f"Use the effect NoSchedule, or KAI {thresholds.KAI_RESERVATION_TOLERATIONS} or later.",
                Level.WARNING,
                pool.name,
            )


@rule(roles=[KAI_SCHEDULER])
def shared_claims(context: PreflightContext) -> Iterator[Finding]:
    """No pods share a GPU through one DRA claim, if the pinned KAI counts it once for each of them."""
    kai, fixed_in = context.spec.components[KAI_SCHEDULER], thresholds.KAI_COUNTS_SHARED_CLAIM_ONCE
    if (
        kai.managed
        and versions.below(kai.version, fixed_in)
        and (shared := read_shared_claims(context.facts.cluster))
    ):
        yield Finding(
            f"KAI {kai.version} counts the GPU of the shared claim {some(shared, 3)} once for each pod, and puts no "
            "pod on a node that it then considers overbooked",
            f"It is fixed in {fixed_in}.",
            Level.WARNING,
        )


@offline_rule
def unknown_version(spec: Spec) -> Iterator[Finding]:
    """Each pinned version is one that this release of aliquot knows."""
    for component in spec.stack:
        known = compatibility.KNOWN_VERSIONS[component.name]
        if component.managed and component.version not in known:
            line = versions.line(component.version)
            basis = (
                f"the {line} line"
                if line in map(versions.line, known)
                else "the nearest release line that it knows"
            )
            yield Finding(
                f"aliquot does not know {TITLES[component.name]} {component.version}, and treats it as {basis}",
                "Run `aliquot conform` before you rely on it.",
                Level.WARNING,
            )


@rule()
def kubernetes_version(context: PreflightContext) -> Iterator[Finding]:
    """The GPU Operator and KAI support the cluster's Kubernetes."""
    operator = context.spec.components[GPU_OPERATOR]
    spans = {KAI_SCHEDULER: compatibility.KAI_KUBERNETES}
    if line := compatibility.OPERATOR_LINES.get(versions.line(operator.version) or ""):
        spans[GPU_OPERATOR] = line.kubernetes
    for name, span in spans.items():
        component = context.spec.components[name]
        if (
            name in context.plan.roles
            and component.managed
            and (level := _outside(context.facts.kubernetes, span))
        ):
            yield Finding(
                f"{TITLES[name]} {component.version} supports Kubernetes {span.oldest} to {span.newest}, but the "
                f"cluster runs {context.facts.kubernetes}",
                "Upgrade Kubernetes, or use an earlier pin set." if level is Level.BLOCKER else "",
                level,
            )


def _outside(version: str, span: VersionRange) -> Level | None:
    """Return a blocker's level for a version below the range, and a warning's for an untested one above it."""
    if versions.below(version, span.oldest):
        return Level.BLOCKER
    return Level.WARNING if versions.below(span.newest, versions.line(version) or "") else None


def _old_operands(stack: StackSettings) -> Iterator[Finding]:
    if stack.spec.mode is not Mode.NV_FRACTIONS:
        return
    settings = stack.operator
    for operand, floor in compatibility.NV_FRACTIONS_OPERANDS.items():
        version = str(dig(settings, f"{operand}.version", floor))
        if dig(settings, f"{operand}.enabled") is False or versions.parse(version) is None:
            yield Finding(
                f"the version of the nodes' {operand} cannot be seen from here, and below {floor} no limit is applied",
                "Run `aliquot conform` to find out.",
                Level.WARNING,
            )
        elif versions.below(version, floor):
            yield Finding(
                f"NvFractions needs {operand} {floor} or later, but {version} is set: pods would run uncapped",
                f"Remove or raise {operand}.version in the GPU Operator's values.",
            )


@rule(roles=(GPU_FRACTIONING, KAI_SCHEDULER), offline=from_inventory(_old_operands))
def operand_versions(context: PreflightContext) -> Iterator[Finding]:
    """Under NvFractions, the container toolkit and the device plugin have the hook that applies limits."""
    return _old_operands(context.settings)


def _undelivered_gpus(stack: StackSettings) -> Iterator[Finding]:
    wiring, spec = stack.wiring, stack.spec
    if spec.mode is Mode.DISABLED:
        return
    settings = stack.operator
    variables = {str(entry.get("name")): entry.get("value") for entry in dig(settings, "toolkit.env", [])}
    if variables.get(TOOLKIT_ACCEPTS_VARIABLE) == "false" and not wiring.nri_plugin:
        yield Finding(
            f"toolkit.env sets {TOOLKIT_ACCEPTS_VARIABLE}=false, so fraction pods would run with no GPU",
            "Remove that variable.",
        )
    if wiring.node_image == "bottlerocket":
        yield Finding(
            "Bottlerocket's runtime ignores NVIDIA_VISIBLE_DEVICES, so fraction pods would run with no GPU",
            "Use another node image for GPU nodes, or the mode Disabled.",
        )
    if wiring.nri_plugin and versions.below(
        spec.components[KAI_SCHEDULER].version, thresholds.KAI_MODES_BY_NAME
    ):
        yield Finding(
            "the GPU Operator's NRI plugin removes the RuntimeClass nvidia, which KAI needs before v0.18",
            "Set cdi.nriPluginEnabled to false, or use a pin set with KAI v0.18.",
        )
    if spec.mode is Mode.NV_FRACTIONS and not wiring.cdi:
        yield Finding(
            "NvFractions applies its limits through CDI, which is off",
            "Set cdi.enabled in the ClusterPolicy.",
        )


@rule(roles=(GPU_OPERATOR, KAI_SCHEDULER), offline=from_inventory(_undelivered_gpus))
def gpu_delivery(context: PreflightContext) -> Iterator[Finding]:
    """A fraction pod will really be given its GPU by the container runtime."""
    return _undelivered_gpus(context.settings)
