"""Recognizes a component by its main Deployment, and tells its version and who manages it."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from aliquot.model.spec import GPU_FRACTIONING, GPU_OPERATOR, HAMI_ISOLATOR, KAI_SCHEDULER, Component
from aliquot.upstream import object_names as names
from aliquot.upstream.catalog import CHART_TAG_SUFFIX
from aliquot.util import objects
from aliquot.util.trees import Tree, dig, leaves


class Manager(StrEnum):
    """The tool that installed a component."""

    ALIQUOT = "aliquot"
    HELM = "Helm"
    ARGO_CD = "Argo CD"
    FLUX = "Flux"
    OLM = "OLM"
    HELM_CHART = "HelmChart"
    """This is the Helm controller of RKE2 and k3s."""
    UNKNOWN = "manifests"


@dataclass(frozen=True)
class Install:
    """One copy of a component on a cluster."""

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
    """Return the component whose main Deployment this is, if any. Only the metadata is needed."""
    name = objects.name(deployment)
    chart = objects.labels(deployment).get(names.NAME_LABEL)
    if name == names.GPU_OPERATOR_DEPLOYMENT:
        return GPU_OPERATOR
    if name == names.KAI_OPERATOR:
        return KAI_SCHEDULER
    if chart == names.FRACTIONING_NAME or name.endswith(names.FRACTIONING_NAME):
        return GPU_FRACTIONING
    if chart == names.ISOLATOR_NAME or name.endswith(names.ISOLATOR_DEPLOYMENT_SUFFIX):
        return HAMI_ISOLATOR
    return None


def describe_install(
    component: str, deployment: Tree, ours: str | None, helm_charts: Iterable[Tree]
) -> Install:
    """Return the Install for a main Deployment. `ours` is the cluster record's release, as namespace/name."""
    manager, owner = _manager(deployment, ours, helm_charts)
    version = image_version(deployment) or objects.labels(deployment).get(names.VERSION_LABEL)
    if version is None and manager is Manager.OLM and owner:  # OLM pins images by digest
        version = owner.partition(".")[2] or None
    return Install(
        component, objects.namespace(deployment), objects.name(deployment), version, manager, owner
    )


def image_version(workload: Tree | None, container: str | None = None) -> str | None:
    """Return the image tag of the named container of a pod or a workload, or else of its first, if it has one."""
    containers = sorted(objects.containers(workload or {}), key=lambda each: each.get("name") != container)
    return objects.image_tag(containers[0].get("image", "")) if containers else None


def is_pinned_tag(tag: str, component: Component) -> bool:
    """Return whether an image tag is the component's version, or one that the user's own values set."""
    chosen = [str(value) for path, value in leaves(component.values) if path[-1] in ("tag", "version")]
    return any(release_of(tag) == release_of(each) for each in filter(None, (component.version, *chosen)))


def release_of(version: str) -> str:
    """Return a version without what marks only a build or a package of it. A pre-release's suffix stays."""
    release = version.partition("@")[0].removeprefix("v").removesuffix(CHART_TAG_SUFFIX)
    return names.OS_TAG_SUFFIX.sub("", release.removesuffix(names.FIPS_TAG_SUFFIX))


def is_pinned_driver(running: str, pinned: str) -> bool:
    """Return whether a driver matches its pin: a version, a branch if precompiled, or any digest."""
    return pinned.startswith("sha256:") or release_of(pinned) in (
        release_of(running),
        running.partition(".")[0],
    )


def synced_by(item: Tree) -> tuple[Manager, str] | None:
    """Return the controller that would undo a change to this object, and its name for the object."""
    marks = objects.labels(item) | objects.annotations(item)
    key = next((key for key in names.CONTROLLER_MARKS if key in marks), None)
    return (Manager(names.CONTROLLER_MARKS[key]), marks[key].partition(":")[0]) if key else None


def _manager(deployment: Tree, ours: str | None, helm_charts: Iterable[Tree]) -> tuple[Manager, str | None]:
    if controller := synced_by(deployment):
        return controller
    marks = objects.annotations(deployment)
    release = marks.get(names.RELEASE_NAME_ANNOTATION)
    if release is None:
        return Manager.UNKNOWN, None
    place = f"{marks.get(names.RELEASE_NAMESPACE_ANNOTATION, objects.namespace(deployment))}/{release}"
    for chart in helm_charts:
        if place == f"{dig(chart, 'spec.targetNamespace') or objects.namespace(chart)}/{objects.name(chart)}":
            return Manager.HELM_CHART, release
    return (Manager.ALIQUOT if place == ours else Manager.HELM), release
