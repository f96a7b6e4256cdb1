"""Derives, once, the settings on which all components must agree."""

from dataclasses import dataclass, replace

from aliquot.model.spec import GPU_OPERATOR, Spec
from aliquot.upstream import thresholds
from aliquot.upstream.node_labels import GPU_RESOURCE
from aliquot.upstream.object_names import RUNTIME_CLASS
from aliquot.upstream.platforms import NODE_IMAGES, PLATFORMS
from aliquot.util import versions
from aliquot.util.merge import distinct_tolerations, merge
from aliquot.util.trees import Tree, dig, nest

GPU_TOLERATION = {"key": GPU_RESOURCE, "operator": "Exists", "effect": "NoSchedule"}


@dataclass(frozen=True)
class Wiring:
    """The settings that the GPU Operator, KAI and the enforcer must all share."""

    platform: str
    node_image: str
    cdi: bool
    nri_plugin: bool
    """The GPU Operator's CDI NRI plugin, which replaces the RuntimeClasses."""
    runtime_class: str
    """What a pod names to be given GPUs by environment variable. Empty where no class is needed."""
    operator_driver: bool
    """Whether the GPU Operator installs the driver."""
    tolerations: list[Tree]

    def installs_driver(self, spec: Spec) -> bool:
        """Return whether aliquot installs the driver, through a GPU Operator that it manages."""
        return spec.components[GPU_OPERATOR].managed and self.operator_driver


def on_platform(spec: Spec, platform: str) -> Spec:
    """Return the Spec with its platform set. Where OLM owns the GPU Operator, that is only verified."""
    components = dict(spec.components)
    if namespace := PLATFORMS[platform].olm_namespace:
        components[GPU_OPERATOR] = replace(components[GPU_OPERATOR], managed=False, namespace=namespace)
    return replace(spec, platform=platform, components=components)


def on_declared_platform(spec: Spec) -> Spec:
    """Return the Spec on the platform that the inventory names, or unchanged if that is `auto`."""
    return spec if spec.platform == "auto" else on_platform(spec, spec.platform)


def derive(
    spec: Spec, node_image: str, cluster_policy: Tree | None = None, live_version: str | None = None
) -> Wiring:
    """Return the Wiring from the GPU Operator's settings: the inventory's if managed, else the ClusterPolicy's."""
    operator = spec.components[GPU_OPERATOR]
    settings = merge(nest(NODE_IMAGES[node_image].operator_values), operator.values)
    version = operator.version
    if cluster_policy and not operator.managed:
        settings = cluster_policy.get("spec", {})
        version = live_version or version
    is_old = versions.below(version, thresholds.OPERATOR_CDI_BY_DEFAULT)
    nri_plugin = dig(settings, "cdi.nriPluginEnabled", False)
    needs_no_class = nri_plugin or (spec.platform == "openshift" and is_old)
    return Wiring(
        platform=spec.platform,
        node_image=node_image,
        cdi=dig(settings, "cdi.enabled", not is_old) and (not is_old or dig(settings, "cdi.default", False)),
        nri_plugin=nri_plugin,
        runtime_class="" if needs_no_class else dig(settings, "operator.runtimeClass", RUNTIME_CLASS),
        operator_driver=dig(settings, "driver.enabled", True),
        tolerations=distinct_tolerations(
            [
                GPU_TOLERATION,
                *(toleration for pool in spec.pools for toleration in pool.tolerations),
                *spec.admission_tolerations,
                *dig(settings, "daemonsets.tolerations", []),
            ]
        ),
    )
