"""Lists where upstream publishes each chart, and how a mirror names the same things."""

from dataclasses import dataclass

from aliquot.model.spec import GPU_FRACTIONING, GPU_OPERATOR, GPU_POOLS, HAMI_ISOLATOR, KAI_SCHEDULER, TENANCY

PROBE_IMAGE = "docker.io/library/python:3.13-slim"

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 docs/gpu-sharing/hami/README.md
CHART_TAG_SUFFIX = "-chart"
"""The isolator's charts have this suffix, since they share a repository with its images."""


@dataclass(frozen=True)
class Upstream:
    """The place where a component's chart is published."""

    title: str
    chart: str
    """The OCI address, without its scheme."""
    tag_form: str
    repository: str | None = None
    """A classic Helm repository, used when there is no mirror, for charts whose older lines are not on OCI."""

    def tag(self, version: str) -> str:
        """Return a version as upstream tags it, since Helm finds only the exact tag."""
        numbers = version.removeprefix("v")
        return numbers if numbers.endswith(CHART_TAG_SUFFIX) else self.tag_form.format(numbers)

    @property
    def chart_name(self) -> str:
        return self.chart.rpartition("/")[2]


# Source: NVIDIA/cloud-native-docs@52dcb7b8 gpu-operator/getting-started.rst
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 README.md docs/gpu-sharing/hami/README.md
# Source: kai-scheduler/KAI-Scheduler@008ac1a4 deployments/kai-scheduler/Chart.yaml
# Unconfirmed: the GPU Operator's OCI address, which only gives its path in a mirror, is in none of these.
UPSTREAM = {
    GPU_OPERATOR: Upstream(
        "GPU Operator",
        "nvcr.io/nvidia/cloud-native-charts/gpu-operator",
        "v{}",
        "https://helm.ngc.nvidia.com/nvidia",
    ),
    GPU_FRACTIONING: Upstream("GPU fractioning operator", "ghcr.io/kai-scheduler/gpu-fractioning", "v{}"),
    HAMI_ISOLATOR: Upstream("HAMi isolator", "docker.io/projecthami/kai-resource-isolator", "{}-chart"),
    KAI_SCHEDULER: Upstream("KAI Scheduler", "ghcr.io/kai-scheduler/kai-scheduler/kai-scheduler", "v{}"),
}
TITLES = {name: upstream.title for name, upstream in UPSTREAM.items()} | {
    GPU_POOLS: "Pools",
    TENANCY: "Queues",
}


def mirrored(reference: str, registry: str | None) -> str:
    """Return a chart or image reference with its host replaced by the mirror, if there is one."""
    return f"{registry}/{reference.partition('/')[2]}" if registry else reference
