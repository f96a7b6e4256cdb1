"""Finds every image that a cluster's pods will name. Most are in no pod template, since operators create the pods."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from aliquot.helm.manifests import parse_manifests
from aliquot.upstream import chart_objects
from aliquot.upstream.chart_values import OPERANDS_BUILT_PER_OS, OS_TAGGED_BY_MAJOR_VERSION, VM_OPERANDS
from aliquot.upstream.node_labels import KERNEL_LABEL, OS_LABELS
from aliquot.util import objects
from aliquot.util.trees import Tree, dig


def named_in(manifests: Iterable[Tree], systems: Collection[str]) -> set[str]:
    """Return the images of a rendered chart. `systems` are the endings of the driver's tags, such as ubuntu24.04."""
    return {qualified(image) for manifest in manifests for image in _of_object(manifest, systems)}


def system_of(node: Tree, *, precompiled: bool) -> str | None:
    """Return the ending of the driver's tag for this node, or None until NFD has labelled it."""
    name, version, kernel = (objects.labels(node).get(key, "") for key in (*OS_LABELS, KERNEL_LABEL))
    if not (name and version):
        return None
    system = name + (version.partition(".")[0] if name in OS_TAGGED_BY_MAJOR_VERSION else version)
    return f"{kernel}-{system}" if precompiled else system


def qualified(image: str) -> str:
    """Return the image's name with the host that a container runtime would assume."""
    first, slash, _ = image.partition("/")
    if not slash:
        return f"docker.io/library/{image}"
    return image if "." in first or ":" in first or first == "localhost" else f"docker.io/{image}"


def _of_object(item: Tree, systems: Collection[str]) -> Iterator[str]:
    if item["kind"] == "ClusterPolicy":
        runs_machines = dig(item, "spec.sandboxWorkloads.enabled")
        for name, section in item["spec"].items():
            if runs_machines or name not in VM_OPERANDS:
                yield from _of_operand(name, section, systems)
    elif item["kind"] == "NVIDIADriver":
        yield from _of_operand("driver", item["spec"], systems)
    elif item["kind"] == "ConfigMap":  # KAI's Config waits in one for the hook that applies it
        for name, text in (item.get("data") or {}).items():
            if name.endswith(".yaml") and chart_objects.KAI_CONFIG_MARK in text:
                yield from _anywhere(parse_manifests(text))
    elif item["kind"] != "CustomResourceDefinition":
        yield from _anywhere(item)


def _of_operand(name: str, section: Any, systems: Collection[str]) -> Iterator[str]:
    if not isinstance(section, dict) or section.get("enabled") is False:
        return
    if all(section.get(key) for key in ("repository", "image", "version")):
        image, version = f"{section['repository']}/{section['image']}", str(section["version"])
        if version.startswith("sha256:"):
            yield f"{image}@{version}"
        elif name in OPERANDS_BUILT_PER_OS:
            yield from (f"{image}:{version}-{system}" for system in systems)
        else:
            yield f"{image}:{version}"
    for key, inner in section.items():
        yield from _of_operand(key, inner, systems)


def _anywhere(value: Any) -> Iterator[str]:
    """Yield the images of containers, of variables that pass an image to an operator, and of KAI's Config."""
    if isinstance(value, list):
        for item in value:
            yield from _anywhere(item)
    if not isinstance(value, dict) or dig(value, "service.enabled") is False:
        return
    if isinstance(value.get("image"), str):
        yield value["image"]
    if str(value.get("name")).endswith(chart_objects.IMAGE_VARIABLE_SUFFIX) and "/" in str(
        value.get("value")
    ):
        yield value["value"]
    if isinstance(value.get("env"), list):
        yield from _in_variable_pairs(value["env"])
    repository, name, tag = map(value.get, chart_objects.KAI_IMAGE_FIELDS)
    if all(isinstance(part, str) for part in (repository, name, tag)):
        yield f"{repository}/{name}:{tag}"
    yield from _anywhere(list(value.values()))


def _in_variable_pairs(env: list[Any]) -> Iterator[str]:
    """Yield each image that a container is given in two variables, one for the repository and one for the tag."""
    values = {str(dig(entry, "name")): dig(entry, "value") for entry in env}
    suffix = chart_objects.REPOSITORY_VARIABLE_SUFFIX
    for name, repository in values.items():
        if name.endswith(suffix) and repository:
            tag = values.get(name.removesuffix(suffix) + chart_objects.TAG_VARIABLE_SUFFIX)
            yield f"{repository}:{tag}" if tag else repository
