"""KAI's pod webhooks."""

import re
import secrets

from aliquot_lab.faults import Fault
from aliquot_lab.kube import quantity
from aliquot_lab.kube.objects import Json, annotations_of, containers_of, name_of, named, put_named
from aliquot_lab.kube.signal import forever
from aliquot_lab.node.container import Container
from aliquot_lab.node.gpus import HAMI_LIMIT, VISIBLE
from aliquot_lab.standins import webhooks
from aliquot_lab.standins.kai import fractions, names, rules
from aliquot_lab.standins.webhooks import Denied, Review

MUTATE, VALIDATE = "/mutate--v1-pod", "/validate--v1-pod"
PORTION_VARIABLES = ("RUNAI_NUM_OF_GPUS", "GPU_PORTION")
LONGEST_BASE_NAME = 33


async def main(container: Container) -> None:
    admission = Admission(container)
    async with webhooks.serving(container, {MUTATE: admission.mutate, VALIDATE: admission.validate}):
        await forever()


def config_map_name(pod: Json, container: str) -> str | None:
    """Return the ConfigMap that the mutating webhook pointed a container at, if it did."""
    prefix = annotations_of(pod).get(names.SHARED_CONFIG_MAP)
    for mark, key in (("i", "initContainers"), ("", "containers")):
        for index, spec in enumerate(pod["spec"].get(key, [])):
            if prefix and spec["name"] == container:
                return f"{prefix}-{mark}{index}"
    return None


def restate_limits(pod: Json, container: str) -> None:
    """Copy each short limit annotation to the key that names the container."""
    annotations = annotations_of(pod)
    for short, key in (
        (names.MEMORY_LIMIT, fractions.nv_key(container, names.LIMIT)),
        (names.FRACTION_LIMIT, f"{names.KAI_PREFIX}{container}.{names.PORTION_LIMIT}"),
    ):
        if short in annotations and annotations.setdefault(key, annotations[short]) != annotations[short]:
            raise Denied(f"{short} annotation conflicts with {key} annotation")


class Admission:
    """KAI's mutating and validating webhooks for pods."""

    def __init__(self, container: Container) -> None:
        self._flag, self._version = container.flag, container.version
        self._faults = container.host.faults
        self._binder = f"system:serviceaccount:{container.namespace}:binder"
        self._nv_fractions = self._flag("gpu-sharing-mode") == names.NV_FRACTIONS

    def mutate(self, review: Review) -> None:
        pod = review.obj
        if "ownerReferences" not in pod["metadata"]:
            self._as_a_foreign_policy(pod["spec"])
        if self._flag("block-nvidia-visible-devices") == "true":
            for spec in self._without_fraction(pod):
                rules.hide_gpus_unless_requested(spec)
        if not fractions.is_fractional(pod, self._version):
            return
        if Fault.CONTAINER_NAME_IGNORED in self._faults:
            annotations_of(pod).pop(names.CONTAINER_NAME, None)
        name = fractions.container_name(pod, self._version)
        if not (target := named(containers_of(pod), name)):
            raise Denied(
                f"failed to get fraction container ref: "
                f"container with name {name} not found for fraction request"
            )
        if self._version >= names.V18:
            self._restate_memory(pod, name)
        if self._nv_fractions and self._version >= names.V19:
            restate_limits(pod, name)
        if not self._nv_fractions:
            self._wire_config_maps(pod, target)
        runtime_class = self._flag("gpu-fraction-runtime-class-name")
        if runtime_class and not pod["spec"].get("runtimeClassName"):
            pod["spec"]["runtimeClassName"] = runtime_class

    def validate(self, review: Review) -> None:
        pod = review.obj
        if self._flag("gpu-sharing-enabled") != "true" and fractions.is_fractional(pod, self._version):
            raise Denied(
                f"attempting to create a pod {review.namespace}/{name_of(pod)} with gpu sharing request, "
                "while GPU sharing is disabled"
            )
        rules.check_request(pod, self._version, is_update=review.old is not None)
        if self._flag("block-nvidia-visible-devices") == "true":
            rules.check_visible_devices(self._without_fraction(pod))
        if self._nv_fractions and review.user != self._binder:
            rules.check_devices_untouched(pod, review.old, self._binder)

    def _without_fraction(self, pod: Json) -> list[Json]:
        """Return the containers other than the one that gets the pod's fraction."""
        is_fractional = fractions.is_fractional(pod, self._version)
        name = fractions.container_name(pod, self._version) if is_fractional else None
        return [spec for spec in containers_of(pod) if spec["name"] != name]

    def _as_a_foreign_policy(self, spec: Json) -> None:
        if Fault.SCHEDULER_NAME_FORCED in self._faults:
            spec["schedulerName"] = self._flag("scheduler-name")
        if Fault.TOLERATIONS_INJECTED in self._faults:
            spec["tolerations"] = [{"operator": "Exists"}]
        if Fault.SELECTORS_DROPPED in self._faults:
            spec.pop("nodeSelector", None)

    def _restate_memory(self, pod: Json, container: str) -> None:
        annotations, key = annotations_of(pod), fractions.nv_key(container, names.REQUEST)
        if (text := annotations.get(names.MEMORY)) is None:
            return
        if not re.fullmatch(r"[-+]?[0-9]{1,19}", text):
            raise Denied(f"failed to parse gpu memory annotation value {text!r}")
        if int(text) > 0 and not (self._nv_fractions and key in annotations):
            annotations[key] = quantity.from_mib(int(text))

    def _wire_config_maps(self, pod: Json, target: Json) -> None:
        """Point the container at ConfigMaps that do not exist until the binder has chosen a GPU."""
        owner = next(iter(pod["metadata"].get("ownerReferences", [])), pod["metadata"])
        base = owner.get("name", "")[:LONGEST_BASE_NAME].rstrip(".-")
        # As upstream, a pod with only a generateName gets a prefix that starts with a dash, and is refused.
        annotations_of(pod).setdefault(
            names.SHARED_CONFIG_MAP, f"{base}-{secrets.token_hex(4)[:7]}-shared-gpu"
        )
        name = config_map_name(pod, target["name"])

        def from_config_map(variable: str, **options: bool) -> None:
            source = {"configMapKeyRef": {"name": name, "key": variable, **options}}
            put_named(target, "env", {"name": variable, "valueFrom": source})

        if self._flag("nri-plugin-enabled") != "true":
            from_config_map(VISIBLE)
        for variable in PORTION_VARIABLES:
            from_config_map(variable)
        if self._flag("hami-core-enabled") == "true":
            from_config_map(HAMI_LIMIT, optional=True)
        put_named(
            pod["spec"],
            "volumes",
            {"name": f"{name}-vol".replace(".", "-").strip("-"), "configMap": {"name": name}},
        )
        bulk = {"configMapRef": {"name": f"{name}-evar", "optional": False}}
        if bulk not in target.setdefault("envFrom", []):
            target["envFrom"].append(bulk)
