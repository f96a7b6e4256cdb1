"""Parses the manifests that Helm renders."""

from pathlib import Path

import yaml

from aliquot.util.trees import Tree, dig

_TEXT_TO_KUBERNETES = ("tag:yaml.org,2002:timestamp", "tag:yaml.org,2002:value")


class _ManifestLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Reads a date and a lone `=` as text, as Kubernetes does."""


for _tag in _TEXT_TO_KUBERNETES:
    _ManifestLoader.add_constructor(_tag, _ManifestLoader.construct_yaml_str)


def parse_manifests(text: str) -> list[Tree]:
    """Return the Kubernetes objects in a YAML stream, without its empty documents."""
    return [document for document in yaml.load_all(text, _ManifestLoader) if dig(document, "kind")]


def chart_crds(chart: Path) -> list[Tree]:
    """Return the CRDs that an unpacked chart and its subcharts ship, whether or not a subchart is enabled."""
    files = sorted([*chart.glob("crds/*.yaml"), *chart.glob("charts/*/crds/*.yaml")])
    return [crd for path in files for crd in parse_manifests(path.read_text())]
