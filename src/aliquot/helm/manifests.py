"""Parses the manifests that Helm renders."""

from pathlib import Path

import yaml

from aliquot.util import helm_yaml
from aliquot.util.trees import Tree, dig


class _ManifestLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Reads scalars as Helm does when it sends them to Kubernetes."""

    resolve = helm_yaml.resolve_plain

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Tree:
        return {
            helm_yaml.key_text(key): value for key, value in super().construct_mapping(node, deep).items()
        }


_ManifestLoader.add_constructor(helm_yaml.PLAIN_TAG, lambda _, node: helm_yaml.read_scalar(node.value))
_ManifestLoader.add_constructor("tag:yaml.org,2002:merge", _ManifestLoader.construct_yaml_str)


def parse_manifests(text: str) -> list[Tree]:
    """Return the Kubernetes objects in a YAML stream, without its empty documents."""
    return [document for document in yaml.load_all(text, _ManifestLoader) if dig(document, "kind")]


def chart_crds(chart: Path) -> list[Tree]:
    """Return the CRDs that an unpacked chart and its subcharts ship, whether or not a subchart is enabled."""
    files = sorted([*chart.glob("crds/*.yaml"), *chart.glob("charts/*/crds/*.yaml")])
    return [crd for path in files for crd in parse_manifests(path.read_text())]
