"""The same releases as site.yml's, with the same values, for plain Helm and for helmfile."""

import os
import shlex
from pathlib import Path

import yaml

from aliquot.inventory.loader import load_spec
from aliquot.model.spec import GPU_FRACTIONING, GPU_OPERATOR, OWN_CHARTS, TENANCY, Component, Spec
from aliquot.resources import CHARTS
from aliquot.upstream.catalog import UPSTREAM, mirrored
from aliquot.util.trees import Tree
from aliquot_lab import binaries
from aliquot_lab.lifecycle import Lab
from benchmarks.measuring import BIN, BenchmarkError, Sample, measure

HELMFILE = "1.5.2"

_SCRIPT = Path(__file__).with_name("bare_install.sh")
_SHARE = {"quota": 0, "limit": 0, "overQuotaWeight": 0}
_DRY_RUNS = [
    {
        "apiVersion": "scheduling.run.ai/v2",
        "kind": "Queue",
        "metadata": {"name": "dry-run"},
        "spec": {"resources": dict.fromkeys(("gpu", "cpu", "memory"), _SHARE)},
    },
    {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "dry-run", "namespace": "default", "annotations": {"gpu-fraction": "0.5"}},
        "spec": {
            "schedulerName": "kai-scheduler",
            "containers": [{"name": "main", "image": "example.com/app:1"}],
        },
    },
]


class Baselines:
    def __init__(self, lab: Lab, folder: Path) -> None:
        self._lab, self._folder = lab, folder
        spec = load_spec(lab.inventory, "lab")
        components = [*spec.stack, spec.components[TENANCY]]
        self._release_count = len(components)
        folder.mkdir(exist_ok=True)
        for component in components:
            values = measure([BIN / "aliquot", "values", "-i", lab.inventory, "lab", component.name])
            (folder / f"{component.name}.yaml").write_text(values.output)
        (folder / "releases.env").write_text("".join(_as_array(each, spec) for each in components))
        (folder / "helmfile.yaml").write_text(yaml.safe_dump(_helmfile(components, spec)))
        (folder / "namespaces.yaml").write_text(yaml.safe_dump_all(map(_namespace, components)))
        (folder / "dry-runs.yaml").write_text(yaml.safe_dump_all(_DRY_RUNS))

    def install(self) -> Sample:
        return measure([_SCRIPT, self._folder], env=self._environment)

    def sync(self) -> Sample:
        return self._helmfile("sync")

    def add_helm_diff(self, folder: Path) -> None:
        """Give Helm the plugin, and run `helmfile apply` once, so that the next has nothing left to write."""
        plugins = Path(self._environment["HELM_PLUGINS"])
        plugins.mkdir()
        (plugins / "helm-diff").symlink_to(folder.resolve())
        self._helmfile("apply")

    def apply(self) -> Sample:
        """Time `helmfile apply`, and raise BenchmarkError unless it compared every release and found no change."""
        sample = self._helmfile("apply", "--detailed-exitcode")  # It exits 2 if it found one.
        if sample.output.count("Comparing release=") != self._release_count:
            raise BenchmarkError(f"helmfile did not compare every release:\n{sample.output}")
        return sample

    def _helmfile(self, *arguments: str) -> Sample:
        helmfile = binaries.conda_prefix("helmfile", HELMFILE) / "bin" / "helmfile"
        return measure(
            [helmfile, *arguments, "--file", self._folder / "helmfile.yaml"], env=self._environment
        )

    @property
    def _environment(self) -> dict[str, str]:
        homes = (
            "HELMFILE_CACHE_HOME",
            "HELM_CACHE_HOME",
            "HELM_CONFIG_HOME",
            "HELM_DATA_HOME",
            "HELM_PLUGINS",
            "KUBECACHEDIR",
        )
        return {
            "PATH": f"{self._lab.bin}{os.pathsep}{os.environ['PATH']}",
            "KUBECONFIG": str(self._lab.kubeconfig),
            "SSL_CERT_FILE": str(self._lab.registry_ca),
            "HELMFILE_UPGRADE_NOTICE_DISABLED": "true",  # or it asks GitHub for its latest version
            **{name: str(self._folder / name.lower()) for name in homes},
        }


def helm_diff_version(folder: Path) -> str:
    """Return the version of the helm-diff plugin in a folder, or raise BenchmarkError if it has none."""
    try:
        plugin = yaml.safe_load((folder / "plugin.yaml").read_bytes())
    except (OSError, yaml.YAMLError):
        plugin = None
    if not (
        isinstance(plugin, dict) and plugin.get("name") == "diff" and (folder / "bin" / "diff").is_file()
    ):
        raise BenchmarkError(
            f"{folder} does not hold helm-diff. Name the plugin's own folder, which has plugin.yaml and bin/diff."
        )
    return str(plugin.get("version", ""))


def _chart(component: Component, spec: Spec) -> str:
    if component.name in OWN_CHARTS:
        return str(CHARTS / OWN_CHARTS[component.name])
    return f"oci://{mirrored(UPSTREAM[component.name].chart, spec.registry)}"


def _as_array(component: Component, spec: Spec) -> str:
    fields = (component.release, component.namespace, _chart(component, spec), str(component.version))
    return f"{component.name}=({shlex.join(fields)})\n"


def _helmfile(components: list[Component], spec: Spec) -> Tree:
    """In site.yml's order. It waits for hooks and for as little else as it can."""
    return {
        "releases": [
            {
                "name": component.release,
                "namespace": component.namespace,
                "chart": _chart(component, spec),
                "version": component.version,
                "values": [f"{component.name}.yaml"],
                "needs": [before.place] if before else [],
                "wait": component.name == GPU_FRACTIONING,  # or Helm 4 loses that chart's config
            }
            for before, component in zip([None, *components], components, strict=False)
        ]
    }


def _namespace(component: Component) -> Tree:
    is_privileged = component.name in (GPU_OPERATOR, GPU_FRACTIONING)
    labels = {"pod-security.kubernetes.io/enforce": "privileged"} if is_privileged else {}
    return {
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": component.namespace, "labels": labels},
    }
