"""Finding each component on a cluster, under whatever name, and who manages it."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from aliquot.model.spec import GPU_FRACTIONING, GPU_OPERATOR, HAMI_ISOLATOR, KAI_SCHEDULER, Component
from aliquot.upstream.object_names import (
    FRACTIONING_NAME,
    GPU_OPERATOR_DEPLOYMENT,
    KAI_OPERATOR,
    NAME_LABEL,
    RELEASE_NAME_ANNOTATION,
    RELEASE_NAMESPACE_ANNOTATION,
    VERSION_LABEL,
)
from aliquot.util import objects, versions
from aliquot.util.trees import Tree, dig, leaves


class Manager(StrEnum):
    ALIQUOT = "aliquot"
    HELM = "Helm"
    ARGO_CD = "Argo CD"
    FLUX = "Flux"
    OLM = "OLM"
    HELM_CHART = "HelmChart"
    """The Helm controller of RKE2 and k3s."""
    UNKNOWN = "manifests"


_MARKS = {
    # Source: operator-framework/operator-lifecycle-manager@992bb097 pkg/lib/ownerutil/util.go
    "olm.owner": Manager.OLM,
    # Source: argoproj/argo-cd@37ee0097 common/common.go docs/user-guide/resource_tracking.md
    "argocd.argoproj.io/tracking-id": Manager.ARGO_CD,
    "argocd.argoproj.io/instance": Manager.ARGO_CD,
    # Source: fluxcd/helm-controller@0f61a860 docs/spec/v2beta1/helmreleases.md
    "helm.toolkit.fluxcd.io/name": Manager.FLUX,
    # Source: fluxcd/kustomize-controller@186fb3b2 docs/spec/v1beta2/kustomizations.md
    "kustomize.toolkit.fluxcd.io/name": Manager.FLUX,
}


@dataclass(frozen=True)
class Install:
    component: str
    namespace: str
    deployment: str
    version: str | None
    manager: Manager
    owner: str | None
    """The manager's name for it: a release, an Application, a ClusterServiceVersion."""

    @property
    def described(self) -> str:
        if self.manager is Manager.UNKNOWN:
            return f"plain manifests in {self.namespace}"
        return f"{self.manager} ({self.namespace}/{self.owner})"


def component_of(deployment: Tree) -> str | None:
    """The component whose main Deployment this is. Only its metadata is needed."""
    name = objects.name(deployment)
    chart = objects.labels(deployment).get(NAME_LABEL)
    if name == GPU_OPERATOR_DEPLOYMENT:
        return GPU_OPERATOR
    if name == KAI_OPERATOR:
        return KAI_SCHEDULER
    if chart == FRACTIONING_NAME or name.endswith(FRACTIONING_NAME):
        return GPU_FRACTIONING
    # Source: Project-HAMi/KAI-resource-isolator@01469bcf chart/kai-resource-isolator/templates/_helpers.tpl
    if chart == "kai-resource-isolator" or name.endswith("kai-resource-isolator-webhook"):
        return HAMI_ISOLATOR
    return None


def describe_install(
    component: str, deployment: Tree, ours: str | None, helm_charts: Iterable[Tree]
) -> Install:
    """`ours` is the release that the cluster's record lists for this component, as namespace/name."""
    manager, owner = _manager(deployment, ours, helm_charts)
    version = image_version(deployment) or objects.labels(deployment).get(VERSION_LABEL)
    if version is None and manager is Manager.OLM and owner:  # OLM pins images by digest
        version = owner.partition(".")[2] or None
    return Install(
        component, objects.namespace(deployment), objects.name(deployment), version, manager, owner
    )


def image_version(workload: Tree | None) -> str | None:
    """Return the image tag of the first container of a pod or a workload, if it has one."""
    return objects.image_tag(next((each.get("image", "") for each in objects.containers(workload or {})), ""))


def is_pinned_tag(tag: str, component: Component) -> bool:
    """An image tag in the inventory's own values counts as a pin."""
    chosen = [str(value) for path, value in leaves(component.values) if path[-1] in ("tag", "version")]
    # Source: kai-scheduler/KAI-Scheduler@v0.17.0 deployments/kai-scheduler/templates/_helpers.tpl
    return versions.parse(tag) == versions.parse(component.version) or tag.removesuffix("-fips") in chosen


def is_pinned_driver(running: str, pinned: str) -> bool:
    """A precompiled driver is pinned by its branch alone, and one pinned by digest cannot be compared."""
    return pinned.startswith("sha256:") or pinned in (running, running.partition(".")[0])


def synced_by(item: Tree) -> tuple[Manager, str] | None:
    """The controller that would undo our changes to this object, and its name for it."""
    marks = objects.labels(item) | objects.annotations(item)
    return next(
        ((manager, marks[key].partition(":")[0]) for key, manager in _MARKS.items() if key in marks), None
    )


def _manager(deployment: Tree, ours: str | None, helm_charts: Iterable[Tree]) -> tuple[Manager, str | None]:
    if controller := synced_by(deployment):
        return controller
    marks = objects.annotations(deployment)
    release = marks.get(RELEASE_NAME_ANNOTATION)
    if release is None:
        return Manager.UNKNOWN, None
    place = f"{marks.get(RELEASE_NAMESPACE_ANNOTATION, objects.namespace(deployment))}/{release}"
    for chart in helm_charts:
        if place == f"{dig(chart, 'spec.targetNamespace') or objects.namespace(chart)}/{objects.name(chart)}":
            return Manager.HELM_CHART, release
    return (Manager.ALIQUOT if place == ours else Manager.HELM), release
