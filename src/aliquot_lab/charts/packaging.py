"""Builds chart packages, as `helm package` would, with the same bytes every time."""

import gzip
import io
import json
import tarfile
from pathlib import Path

import yaml

from aliquot_lab.charts.releases import Release
from aliquot_lab.kube.objects import Json, name_of
from aliquot_lab.versions import parse_version

SOURCES = Path(__file__).parent
# With libyaml, a lab starts a second sooner.
_LOADER, _DUMPER = (
    getattr(yaml, "CSafeLoader", yaml.SafeLoader),
    getattr(yaml, "CSafeDumper", yaml.SafeDumper),
)


def package(release: Release) -> bytes:
    """Return a release as a gzipped chart archive."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, text in _files(release).items():
            member = tarfile.TarInfo(f"{release.name}/{path}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return gzip.compress(buffer.getvalue(), mtime=0)


def _files(release: Release) -> dict[str, str]:
    """Return the text of each of the chart's files by its path, with subcharts under ``charts/``."""
    folder = SOURCES / release.name
    chart: Json = {
        "apiVersion": "v2",
        "name": release.name,
        "description": f"The aliquot lab's stand-in for {release.name}. It runs on simulated nodes only.",
        "version": release.version,
        "appVersion": release.app_version or release.version,
    }
    if release.subcharts:
        chart["dependencies"] = [
            {"name": subchart.name, "version": subchart.version, "condition": condition}
            for condition, subchart in release.subcharts.items()
        ]
    files = {"Chart.yaml": _dump(chart), "values.yaml": _dump(default_values(release))}
    for template in (SOURCES / "_shared.tpl", *sorted((folder / "templates").iterdir())):
        files[f"templates/{template.name}"] = template.read_text()
    for definition in release.crds(parse_version(release.version)):
        files[f"crds/{name_of(definition)}.yaml"] = json.dumps(definition)
    for subchart in release.subcharts.values():
        files |= {f"charts/{subchart.name}/{path}": text for path, text in _files(subchart).items()}
    return files


def _dump(document: Json) -> str:
    return yaml.dump(document, Dumper=_DUMPER)


def default_values(release: Release) -> Json:
    """Return the content of a release's ``values.yaml``."""
    # Through JSON, so that no two keys share a mapping by way of a YAML anchor.
    text = (SOURCES / release.name / "values.yaml").read_text()
    values: Json = json.loads(json.dumps(yaml.load(text, _LOADER)))
    for path, value in release.defaults.items():
        *parents, key = path.split(".")
        section = values
        for parent in parents:
            section = section[parent]
        if value is None:
            del section[key]
        else:
            section[key] = value
    return values
