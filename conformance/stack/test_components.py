"""Checks that the components that the mode needs run, at their pinned versions, and agree with each other."""

from collections.abc import Iterator
from functools import partial

from aliquot.cluster import nodes
from aliquot.cluster.admission import Admission
from aliquot.cluster.installs import image_version, is_pinned_driver, is_pinned_tag
from aliquot.cluster.pods import controller
from aliquot.cluster.stack import SCHEDULER, argument, configured_mode, running_versions
from aliquot.kube import ApiError
from aliquot.model.modes import Mode
from aliquot.model.spec import GPU_OPERATOR
from aliquot.suite import (
    HALF_GPU,
    SHARING,
    CheckResult,
    CheckScope,
    ClusterUnderTest,
    Failed,
    Profile,
    Severity,
    Untested,
    check,
)
from aliquot.suite.cluster.admission_pairs import dry_run_with_kai
from aliquot.suite.pods.workspace import denied_by_kai
from aliquot.upstream.catalog import TITLES
from aliquot.upstream.node_labels import DRIVER_LABEL, UPGRADE_SKIP_LABEL
from aliquot.upstream.object_names import (
    BINDER_CDI_ARGUMENT,
    BINDER_PLUGINS,
    FRACTIOND,
    LIBSYNC,
    MPSD,
    SCHEDULER_MODE_FLAG,
)
from aliquot.util import objects
from aliquot.util.trees import dig

read_only_check = partial(check, profile=Profile.READ_ONLY, scope=CheckScope.CLUSTER)

NO_CONFIG = "KAI has no Config kai-config, so it runs no services."
TURN_HOOKS_ON = "Install it with Helm's hooks on."


@read_only_check("stack.services", "Each component's Deployments exist and have a ready replica.")
def test_the_services_run(cluster: ClusterUnderTest, result: CheckResult) -> None:
    faults, ready = [], {}
    for component in cluster.spec.stack:
        if not (deployments := cluster.installed.deployments(component.name)):
            faults.append(f"{TITLES[component.name]} is not installed")
        for name, deployment in deployments.items():
            ready[name] = dig(deployment, "status.readyReplicas", 0)
            if not ready[name]:
                faults.append(
                    f"Deployment {name} {'has no ready replica' if deployment else 'does not exist'}"
                )

    result.record(ready_replicas=ready)
    result.expect_none(
        faults, "Run site.yml, which says why." if cluster.kai_config else f"{NO_CONFIG} {TURN_HOOKS_ON}"
    )
    result.expect(cluster.kai_config is not None, NO_CONFIG, TURN_HOOKS_ON)
    result.passed(f"all {len(ready)} Deployments have a ready replica")


@read_only_check("stack.versions", "The components and the driver run at their pinned versions.")
def test_the_pinned_versions_run(cluster: ClusterUnderTest, result: CheckResult) -> None:
    faults, running, unknown = [], {}, []
    for component in cluster.spec.stack:
        tags = {
            name: running_versions(
                component.name, deployment, cluster.snapshot.pods_in(objects.namespace(deployment))
            )
            for name, deployment in cluster.installed.deployments(component.name).items()
            if deployment
        }
        running[component.name] = sorted({tag for found in tags.values() for tag in found if tag})
        if not running[component.name]:
            unknown.append(TITLES[component.name])
        faults += [
            f"{name} runs {tag}; the pin is {component.version}"
            for name, found in tags.items()
            for tag in found
            if tag and not is_pinned_tag(tag, component)
        ]

    result.record(pins=cluster.spec.pins, running=running)
    result.expect_none(
        [*faults, *daemon_faults(cluster), *driver_faults(cluster)],
        "Run site.yml, or correct the inventory's pins.",
    )
    if unknown:
        raise Untested(
            f"no version of {', '.join(unknown)} shows: it is missing, or named by digest alone.",
            "Install it, or give its image a tag as well.",
        )
    result.passed(", ".join(f"{TITLES[name]} {' and '.join(tags)}" for name, tags in running.items()))


@read_only_check(
    "stack.mode",
    "KAI's Config, scheduler, binder and admission are all in the declared mode.",
    severity=Severity.CRITICAL,
)
def test_the_effective_mode_is_the_declared_one(cluster: ClusterUnderTest, result: CheckResult) -> None:
    if cluster.kai_config is None:
        raise Failed(NO_CONFIG, TURN_HOOKS_ON)
    declared, scheduler = cluster.spec.mode, cluster.installed.kai_service(SCHEDULER)
    seen = {
        "Config": configured_mode(cluster.kai_config),
        "scheduler": scheduler and argument(scheduler, SCHEDULER_MODE_FLAG),
    }
    plugins = cluster.installed.binder_plugins()

    answer = dry_run_with_kai(cluster, HALF_GPU)

    if not isinstance(answer, ApiError):
        seen["admission"] = Admission(answer).mode
    elif denied_by_kai(answer):
        seen["admission"] = Mode.DISABLED
    result.record(declared=declared, seen=seen, binder_plugins=plugins and sorted(plugins))
    faults = [f"KAI's {part} acts as in {mode}" for part, mode in seen.items() if mode and mode != declared]
    if plugins is not None:
        faults += [
            f"KAI's binder lacks the plugin {name}"
            for name in BINDER_PLUGINS.get(declared, set()) - set(plugins)
        ]
    result.expect_none(faults, f"The inventory says {declared}. `aliquot values` prints KAI's values for it.")
    if isinstance(answer, ApiError) and "admission" not in seen:
        raise Untested(
            f"KAI is configured for {declared}, but a dry run got no answer from it: {answer.message}",
            "See the check stack.webhooks.",
        )
    result.passed(f"KAI is configured for {declared}, and treats a half-GPU pod accordingly")


@read_only_check(
    "stack.cdi",
    "KAI's binder and the GPU Operator agree on whether GPUs are passed as CDI devices.",
    modes=SHARING,
    severity=Severity.CRITICAL,
)
def test_kai_and_the_gpu_operator_agree_on_cdi(cluster: ClusterUnderTest, result: CheckResult) -> None:
    plugins, mode, offered = (
        cluster.installed.binder_plugins() or {},
        cluster.spec.mode,
        cluster.installed.has_cdi,
    )
    settings = {plugins.get(name, {}).get(BINDER_CDI_ARGUMENT) for name in BINDER_PLUGINS[mode]} - {None}
    result.record(gpu_operator=offered, binder=sorted(map(str, settings)))

    result.expect(
        offered or mode is not Mode.NV_FRACTIONS,
        "CDI is off in the ClusterPolicy, and NvFractions sets its limits through a CDI hook.",
        "Set cdi.enabled.",
    )
    result.expect(
        settings <= {str(offered).lower()},
        f"CDI is {'on' if offered else 'off'} in the ClusterPolicy and {'off' if offered else 'on'} in KAI's "
        "binder.",
        "Remove binder.cdiEnabled from KAI's values, and restart kai-operator.",
    )
    unseen = "" if settings else "; the binder's command line does not show its own setting"
    result.passed(f"CDI is {'on' if offered else 'off'}{unseen or ' in both'}")


def daemon_faults(cluster: ClusterUnderTest) -> Iterator[str]:
    """Yield each daemon of the enforcer that runs another version than the pin. They are what caps memory."""
    if not (enforcer := cluster.spec.mode.enforcer):
        return
    component = cluster.spec.components[enforcer]
    for namespace in sorted(cluster.installed.namespaces(enforcer)):
        for pod in cluster.snapshot.pods_in(namespace):
            owner = controller(pod) or {}
            daemon = owner.get("name", "").rpartition("-")[2]
            if owner.get("kind") != "DaemonSet" or daemon not in (FRACTIOND, MPSD, LIBSYNC):
                continue
            tag = image_version(pod, daemon)
            if tag and not objects.is_deleting(pod) and not is_pinned_tag(tag, component):
                yield f"{objects.full_name(pod)} runs {tag}; the pin is {component.version}"


def driver_faults(cluster: ClusterUnderTest) -> Iterator[str]:
    """Yield each node whose driver is not the pinned one, if the inventory has the GPU Operator install it."""
    pinned, policy = cluster.spec.driver_version, cluster.installed.cluster_policy
    is_ours = cluster.spec.components[GPU_OPERATOR].managed and dig(policy, "spec.driver.enabled", True)
    if not is_ours:
        return
    for node in (node for members in cluster.snapshot.pools for node in members.live):
        labels = objects.labels(node)
        is_exempt = nodes.has_host_driver(node) or labels.get(UPGRADE_SKIP_LABEL) == "true"
        driver = labels.get(DRIVER_LABEL)
        if driver and not is_exempt and not is_pinned_driver(driver, pinned):
            yield f"{objects.name(node)} runs driver {driver}; the pin is {pinned}"
