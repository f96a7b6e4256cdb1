"""The binder's plugins: how the chosen GPUs and the size of the share reach a container, in each mode."""

from dataclasses import dataclass, field

from aliquot_lab.kube import quantity
from aliquot_lab.kube.objects import Json, annotations_of, dig
from aliquot_lab.node import gpus
from aliquot_lab.standins.kai import admission, fractions, names
from aliquot_lab.versions import Version


class BindFailed(Exception):
    """The BindRequest fails with this message, and the scheduler will make another."""


@dataclass
class Delivery:
    """The annotations, and the ConfigMaps by name, that the binder writes before it binds a pod."""

    annotations: dict[str, str] = field(default_factory=dict)
    config_maps: dict[str, dict[str, str]] = field(default_factory=dict)


def deliver(
    plugins: dict[str, Json], version: Version, pod: Json, node: Json, portion: str, uuids: list[str]
) -> Delivery:
    enabled = {name: plugin for name, plugin in plugins.items() if plugin.get("enabled")}
    container, delivery = fractions.container_name(pod, version), Delivery()
    card_mib = fractions.labelled_mib(node)

    def devices(plugin: str) -> str:
        prefix = gpus.CDI_PREFIX if dig(enabled[plugin], "arguments", "cdiEnabled") == "true" else ""
        return ",".join(prefix + uuid for uuid in uuids)

    def part_of_card(part: str) -> int:
        if not card_mib:
            raise BindFailed(f"node does not include {names.GPU_MEMORY_LABEL} label")
        if (mib := int(card_mib * float(part))) <= 0:
            raise BindFailed(f"invalid received gpu portion {part!r}")
        return mib

    keys = fractions.container_keys(pod)
    if version >= names.V18 and not {(container, names.REQUEST), (container, names.LIMIT)} & keys.keys():
        delivery.annotations[fractions.nv_key(container, names.REQUEST)] = quantity.from_mib(
            part_of_card(portion)
        )
    if "nvfractions" in enabled:
        delivery.annotations[fractions.nv_key(container, names.DEVICES)] = devices("nvfractions")
        if ceiling := annotations_of(pod).get(f"{names.KAI_PREFIX}{container}.{names.PORTION_LIMIT}"):
            delivery.annotations[fractions.nv_key(container, names.LIMIT)] = quantity.from_mib(
                part_of_card(ceiling)
            )
    if "gpusharing" in enabled:
        if not (name := admission.config_map_name(pod, container)):
            raise BindFailed("no desired configmap name found in pod annotations")
        data = dict.fromkeys(admission.PORTION_VARIABLES, portion)
        if dig(enabled["gpusharing"], "arguments", "nriPluginEnabled") == "true":
            delivery.annotations[gpus.CDI_ANNOTATION + container] = devices("gpusharing")
        else:
            data[gpus.VISIBLE] = devices("gpusharing")
        # Before v0.18, a pod whose limit cannot be worked out is bound without one.
        if "hamicore" in enabled and (version >= names.V18 or (card_mib and float(portion))):
            data[gpus.HAMI_LIMIT] = f"{part_of_card(portion)}m"
        delivery.config_maps = {name: data, f"{name}-evar": {}}
    return delivery
