"""Turns one cluster's `aliquot_*` variables into its Spec."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path

from aliquot import __version__
from aliquot.errors import InputError
from aliquot.inventory.pools import check_pools, read_pools
from aliquot.inventory.queue_files import read_queue_file
from aliquot.inventory.queue_tree import KAI_DEFAULT_QUEUES, check_tree
from aliquot.model import schema
from aliquot.model.modes import Mode
from aliquot.model.problems import Problems
from aliquot.model.queues import Queue, from_short_form
from aliquot.model.spec import (
    COMPONENTS,
    GPU_OPERATOR,
    OWN_CHARTS,
    SYSTEM_NAMESPACE,
    Component,
    Layers,
    PoolPolicy,
    QueueBinding,
    Spec,
)
from aliquot.upstream import pins
from aliquot.upstream.catalog import PROBE_IMAGE, UPSTREAM, mirrored
from aliquot.upstream.node_labels import GPU_RESOURCE, TRANSIENT_TAINT_PREFIXES
from aliquot.util import durations, helm_yaml, masking
from aliquot.util.files import is_file, resolve
from aliquot.util.merge import merge
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import did_you_mean
from aliquot.util.yamlfiles import parse_values, read_text, retyped_by_helm
from aliquot.values.checks import check_user_values

_OWN = {
    name: Component(name, __version__, SYSTEM_NAMESPACE, chart, managed=True, values={})
    for name, chart in OWN_CHARTS.items()
}
# Source: helm/helm@v4.2.0 pkg/cmd/get_values.go
_HEADING = re.compile(r"^(USER-SUPPLIED|COMPUTED) VALUES:[ \t]*(?=\r?$)", re.MULTILINE)
"""The line that `helm get values` prints above the values, which are `null` if the release has none."""

_ESSENTIAL = ("aliquot_pins", "aliquot_sharing_mode")
_GUARDS = {
    "_cluster_uid": "the cluster's identity would not be checked",
    "_kubeconfig": "the context would be looked up in another kubeconfig, and might lead to another cluster",
    "_require_rehearsal": "no rehearsal would be required",
    "_node_admission": "the stack and the probes would not tolerate the admission taint",
    "_queue_binding": "a pod could name any queue",
    "_block_nvidia_visible_devices": "a container could choose its own GPUs",
}
"""What is lost when the variable with this ending is unset."""
_OVERRIDES = (
    *("_version", "_namespace", "_release", "_platform", "_node_image", "_registry", "_registry_ca_file"),
    *("_probe_image", "_helm", "_wave", "_sm_sharing", "_proof_max_age", "_required_coverage", "_taint"),
    *("_conformance_profile", "_conformance_checks", "_conformance_nodes", "_pools"),
    *("_pool_policy", "_ownership"),
)
"""The endings of the variables whose default is safe, but may not be what was meant."""


def spec_of(cluster: str, variables: Tree, base: Path) -> Spec:
    """Return the Spec, or raise an InputError that lists every error."""
    problems = Problems(cluster)
    if (spec := read_spec(variables, base, problems)) is None:
        raise problems.as_error()
    return spec


def read_spec(variables: Tree, base: Path, problems: Problems) -> Spec | None:
    """Return the Spec, or None if there is any error. Relative paths start at `base`.

    A faulty variable is set aside and the rest are still examined, so that one run reports every problem.
    """
    settings = read_settings(variables, problems)
    layers = {name: _read_layers(name, settings, base, problems) for name in COMPONENTS}
    queues = _read_queues(settings, base, problems)
    if any(name not in settings for name in _ESSENTIAL):
        return None
    try:
        pin_set = pins.load(settings["aliquot_pins"], base)
    except InputError as error:
        problems.error("aliquot_pins", str(error))
        return None

    mode = Mode(settings["aliquot_sharing_mode"])
    registry = settings.get("aliquot_registry", "").removeprefix("oci://").rstrip("/") or None
    helm = settings["aliquot_helm"]
    driver = settings.get("aliquot_driver_version", pin_set.driver)
    components = {name: _component(name, settings, pin_set, layers[name]) for name in COMPONENTS}
    spec = Spec(
        name=problems.cluster,
        context=settings.get("aliquot_context", ""),
        kubeconfig=_path(base, settings.get("aliquot_kubeconfig")),
        cluster_uid=settings.get("aliquot_cluster_uid"),
        pins=pin_set.name,
        mode=mode,
        platform=settings["aliquot_platform"],
        node_image=settings["aliquot_node_image"],
        driver_version=str(dig(components[GPU_OPERATOR].values, "driver.version", driver)),
        pinned_driver=driver,
        components=components | _OWN,
        queues=queues,
        pools=read_pools(settings["aliquot_pools"], mode, problems),
        sm_sharing=settings["aliquot_sm_sharing"],
        registry=registry,
        registry_ca_file=_path(base, settings.get("aliquot_registry_ca_file")),
        pull_secrets=tuple(settings["aliquot_pull_secrets"]),
        probe_image=settings.get("aliquot_probe_image") or mirrored(PROBE_IMAGE, registry),
        helm=str(_path(base, helm)) if "/" in helm else helm,
        timeout=settings.get("aliquot_timeout"),
        allow=settings["aliquot_allow"],
        waive=settings["aliquot_waive"],
        rehearsal=settings["aliquot_rehearsal"],
        uninstall_queues=settings["aliquot_uninstall_queues"],
        uninstall_crds=settings["aliquot_uninstall_crds"],
        digests=pin_set.digests,
        wave=settings.get("aliquot_wave"),
        require_rehearsal=settings["aliquot_require_rehearsal"],
        rehearsal_records=tuple(resolve(base, each) for each in settings["aliquot_rehearsal_records"]),
        accept_simulated_rehearsal=settings["aliquot_accept_simulated_rehearsal"],
        pool_policy=PoolPolicy(settings["aliquot_pool_policy"]),
        pool_policy_exempt=tuple(settings["aliquot_pool_policy_exempt"]),
        block_nvidia_visible_devices=settings["aliquot_block_nvidia_visible_devices"],
        proof_max_age=durations.parse(settings["aliquot_proof_max_age"]),
        required_coverage=settings["aliquot_required_coverage"],
        skip_checks=settings["aliquot_skip_checks"],
        node_admission=settings["aliquot_node_admission"],
        node_admission_taint=settings["aliquot_node_admission_taint"],
        queue_binding=QueueBinding(settings["aliquot_queue_binding"]),
        queue_binding_exempt=tuple(settings["aliquot_queue_binding_exempt"]),
        retired_queues=tuple(settings["aliquot_retired_queues"]),
    )
    _keep_readable(spec)
    _check_retired_queues(spec, problems)
    if mode.enforcer and spec.components[mode.enforcer].version is None:
        problems.error("aliquot_sharing_mode", pins.missing_enforcer_message(spec.pins, mode))
    if spec.uninstall_crds and not spec.uninstall_queues:
        problems.error(
            "aliquot_uninstall_crds", "would delete every queue too. Set aliquot_uninstall_queues as well."
        )
    if spec.registry_ca_file and not is_file(spec.registry_ca_file):
        problems.error("aliquot_registry_ca_file", f"there is no file at {spec.registry_ca_file}.")
    if not (spec.required_coverage == 0 or spec.required_coverage >= 1):  # which also refuses .nan
        problems.error(
            "aliquot_required_coverage",
            f"expected a percentage, found {spec.required_coverage:g}. Write 95, not 0.95.",
        )
    elif spec.required_coverage == 1:
        problems.error(
            "aliquot_required_coverage",
            "expected a percentage, and 1 would mean 1%, not all. Write 100 for every fraction, or 0 for none.",
        )
    if (key := spec.node_admission_taint) == GPU_RESOURCE or key.startswith(TRANSIENT_TAINT_PREFIXES):
        problems.error(
            "aliquot_node_admission_taint",
            f"{key} is another program's taint, which tenants may tolerate. Use a key of your own, or leave it out.",
        )
    check_user_values(spec, problems)
    check_pools(spec, problems)
    return None if problems.errors else spec


def read_settings(variables: Tree, problems: Problems) -> Tree:
    """Return the variables that the schema accepts, with its defaults for the others."""
    _report_empty_guards(variables, problems)
    given = schema.normalize(
        "inventory", {name: value for name, value in variables.items() if value is not None}
    )
    for name in ("aliquot_pool_policy", "aliquot_queue_binding"):
        if given.get(name) is False:  # YAML reads a bare off as false
            given[name] = "off"
    for name in filter(is_foreign, variables):
        hint = did_you_mean(name, schema.load("inventory")["properties"], cutoff=0.8)
        problems.warn(name, f"is not one of aliquot's variables, and is ignored.{hint}")
        given.pop(name, None)
    unusable = {problem.where for problem in problems.errors}
    for where, message in list(schema.violations("inventory", given)):
        if where not in unusable:
            problems.error(where, message)
        given.pop(where.partition(".")[0].partition("[")[0], None)
    return schema.defaults("inventory") | given


def _keep_readable(spec: Spec) -> None:
    """Exempt from masking the names that consent, records and reports must give exactly.

    A vaulted user name or namespace may well be one of them. Masking it there would also tell what the secret is.
    """
    places = [name for each in spec.components.values() for name in (each.namespace, each.release)]
    teams = [name for queue in spec.queues for name in (queue.name, *queue.namespaces)]
    pools = [pool.name for pool in spec.pools]
    masking.remember(public=[spec.name, spec.pins, *places, *teams, *spec.retired_queues, *pools])


def _report_empty_guards(variables: Tree, problems: Problems) -> None:
    """Report each variable that has nothing after it, if taking that for unset would loosen or redirect a run."""
    for name in (name for name, value in variables.items() if value is None and not is_foreign(name)):
        if loss := next((loss for ending, loss in _GUARDS.items() if name.endswith(ending)), None):
            problems.error(name, f"is empty, so {loss}. Give it a value, or remove the line.")
        elif name.endswith(_OVERRIDES):
            problems.warn(name, "is empty, so the default applies. Give it a value, or remove the line.")


def is_foreign(name: str) -> bool:
    """Return whether a variable is the user's own: it is none of ours, and is no near miss of one."""
    ours = schema.load("inventory")["properties"]
    return name not in ours and not any(_is_near_miss(name.casefold(), each) for each in ours)


def _is_near_miss(name: str, ours: str) -> bool:
    """Return whether the name is ours with a few letters wrong, or with some of its words left out or swapped."""
    name, ours = name.removeprefix("aliquot_"), ours.removeprefix("aliquot_")
    likeness, words = SequenceMatcher(None, name, ours).ratio(), set(name.split("_"))
    is_misspelt = likeness >= 0.75 and round((1 - likeness) * len(name + ours)) <= 4
    return is_misspelt or (len(words) > 1 and words <= set(ours.split("_")))


def _path(base: Path, text: str | None) -> Path | None:
    return resolve(base, text) if text else None


def _component(name: str, settings: Tree, pin_set: pins.PinSet, layers: Layers) -> Component:
    version = settings.get(f"aliquot_{name}_version") or pin_set.charts.get(name)
    return Component(
        name=name,
        version=version and UPSTREAM[name].tag(version),
        namespace=settings[f"aliquot_{name}_namespace"],
        release=settings[f"aliquot_{name}_release"],
        managed=settings[f"aliquot_{name}_ownership"] == "manage",
        values=merge(*(values for _, values in layers)),
        layers=layers,
    )


def _read_layers(component: str, settings: Tree, base: Path, problems: Problems) -> Layers:
    variable = f"aliquot_{component}_values"
    found = []
    for entry in settings[f"{variable}_files"]:
        path = resolve(base, entry)
        try:
            text = read_text(path)
            documents = parse_values(body := _HEADING.sub("---", text), path)
        except InputError as error:
            problems.error(f"{variable}_files", str(error))
            continue
        if not text.strip():  # as a failed `helm get values >` leaves it
            problems.warn(f"{variable}_files", f"{path} is empty. If that is meant, write {{}} in it.")
        if "COMPUTED" in _HEADING.findall(text):
            problems.warn(
                f"{variable}_files",
                f"{path} is from `helm get values --all`, so it also holds that chart's defaults, which would "
                "outlast an upgrade. Save it again without --all.",
            )
        for place in retyped_by_helm(body, path):  # No value is quoted, since it may be a secret.
            problems.warn(
                f"{path}: {place}",
                "Helm reads this as a number or a boolean, as it does 1e3, 089, y and n, though it looks like text. "
                "Put it in quotes if it is text, and otherwise write it as 1000, true or false.",
            )
        found += [(str(path), document) for document in documents]
    layers = []
    for source, document in [*found, (variable, settings[variable])]:
        try:
            values = helm_yaml.as_json(document)
        except ValueError:
            problems.error(
                source, "holds something that Helm cannot take, such as binary data, a set or .inf."
            )
            continue
        for heading in (
            "USER-SUPPLIED VALUES",
            "COMPUTED VALUES",
        ):  # pasted into the inventory with the values
            values.pop(heading, None)
        if component == GPU_OPERATOR and type(branch := dig(values, "driver.version")) is int:
            values["driver"]["version"] = str(branch)
        layers.append((source, values))
    return tuple(layers)


def _check_retired_queues(spec: Spec, problems: Problems) -> None:
    declared = {queue.name: queue.where for queue in spec.queues}
    for index, name in enumerate(spec.retired_queues):
        where = f"aliquot_retired_queues[{index}]"
        if name in declared:
            problems.error(where, f"{name} is still defined by {declared[name]}. Remove it there, or here.")
        elif name in KAI_DEFAULT_QUEUES:
            problems.error(where, f"{name} is KAI's own queue. To close it, declare it with a limit of 0.")


def _read_queues(settings: Tree, base: Path, problems: Problems) -> tuple[Queue, ...]:
    def each() -> Iterator[Queue]:
        for index, entry in enumerate(settings["aliquot_queues"]):
            try:
                yield from_short_form(entry, f"aliquot_queues[{index}]")
            except ValueError as error:
                problems.error(f"aliquot_queues[{index}]", f"{error}.")
        for entry in settings["aliquot_queue_files"]:
            yield from read_queue_file(resolve(base, entry), problems)

    errors_before = problems.error_count
    queues = tuple(each())
    is_whole = problems.error_count == errors_before and not any(
        problem.where.startswith("aliquot_queue") for problem in problems.errors
    )
    if is_whole:  # with a queue missing, its children would be blamed
        check_tree(queues, problems)
    return queues
