"""Where the enforcers and the GPU Operator serve figures of GPU memory, and under which names."""

from dataclasses import dataclass

from aliquot.model.modes import Mode
from aliquot.model.spec import GPU_FRACTIONING, GPU_OPERATOR, HAMI_ISOLATOR
from aliquot.upstream.object_names import COMPONENT_LABEL
from aliquot.util.quantity import MIB


@dataclass(frozen=True)
class Gauge:
    """A metric of the memory in use on one GPU."""

    name: str
    card_label: str
    """The label that holds the GPU's UUID."""
    unit_bytes: int = 1
    uid_label: str | None = None
    """The label that holds the pod's UID, if the metric has one."""


@dataclass(frozen=True)
class Exporter:
    """A pod on each GPU node that serves metrics."""

    component: str
    """The value of `label` on its pods."""
    port: int
    switch: str
    """The Helm value that turns it on."""
    on_by_default: bool
    installed_by: str
    """The component of the stack that it belongs to."""
    title: str
    """What messages call it."""
    label: str = COMPONENT_LABEL
    path: str = "/metrics"
    lag_seconds: float = 0
    """How old a figure can be when it is served."""
    of_pods: Gauge | None = None
    of_cards: tuple[Gauge, ...] = ()
    has_every_pod: bool = False
    """Whether it has a figure for each running fraction, including one that is idle or has no cap."""

    @property
    def selector(self) -> str:
        return f"{self.label}={self.component}"


# Source: Project-HAMi/KAI-resource-isolator@acf3c93a cmd/monitor/metrics.go
# Source: kai-scheduler/gpu-fractioning@23ad945b fractioning-manager/metricsd/internal/metrics/exporter.go
NAMESPACE_LABEL, POD_LABEL = "namespace", "pod"

# It reads both gauges at each scrape: a pod's from HAMi-core's own accounts, and a card's from NVML.
# Source: Project-HAMi/KAI-resource-isolator@042a81db chart/kai-resource-isolator/templates/monitor-daemonset.yaml
# Source: Project-HAMi/KAI-resource-isolator@09c0bb90 chart/kai-resource-isolator/values.yaml
# Source: Project-HAMi/KAI-resource-isolator@acf3c93a cmd/monitor/metrics.go
ISOLATOR_EXPORTER = Exporter(
    "kai-vgpu-monitor",
    9394,
    "monitor.enabled",
    on_by_default=False,
    installed_by=HAMI_ISOLATOR,
    title="the isolator's monitor",
    of_pods=Gauge("hami_vgpu_memory_used_bytes", "device_uuid"),
    of_cards=(Gauge("hami_host_gpu_memory_used_bytes", "device_uuid"),),
)
ISOLATOR_ADDRESS_FLAG = "metrics-bind-address"

# One loop asks NVML every 5 s, and another sums its answers by pod every 5 s.
# Source: kai-scheduler/gpu-fractioning@c449effe operator/internal/fractioningmanager/components/fractiond/fractiond.go
# Source: kai-scheduler/gpu-fractioning@23ad945b fractioning-manager/metricsd/internal/metrics/exporter.go
FRACTIONING_EXPORTER = Exporter(
    "fractiond",
    2112,
    "metricsAgent.enabled",
    on_by_default=True,
    installed_by=GPU_FRACTIONING,
    title="metricsd",
    lag_seconds=10,
    of_pods=Gauge("gpu_fractioning_gpu_memory_used_bytes", "gpu_uuid", uid_label="pod_uuid"),
    has_every_pod=True,
)

# Exporter 4.9.0 replaced the gauge in MiB with the one in bytes.
# Source: NVIDIA/gpu-operator@v26.7.0 assets/state-dcgm-exporter/0800_daemonset.yaml deployments/gpu-operator/values.yaml
# Source: NVIDIA/dcgm-exporter@4.5.3-4.8.2 etc/dcp-metrics-included.csv pkg/cmd/app.go internal/pkg/collector/gpu_collector.go
# Source: NVIDIA/dcgm-exporter@db883787 tests/host/testdata/latest-value-batching-counters.csv
DCGM_EXPORTER = Exporter(
    "nvidia-dcgm-exporter",
    9400,
    "dcgmExporter.enabled",
    on_by_default=True,
    installed_by=GPU_OPERATOR,
    title="the DCGM exporter",
    label="app",
    lag_seconds=30,
    of_cards=(Gauge("DCGM_FI_DEV_FB_USED", "UUID", MIB), Gauge("DCGM_FI_DEV_FB_USED_BYTES", "UUID")),
)

# Source: NVIDIA/dcgm-exporter@4.5.3-4.8.2 pkg/cmd/app.go internal/pkg/rendermetrics/render_metrics.go
DCGM_ADDRESS_VARIABLE, DCGM_INTERVAL_VARIABLE = "DCGM_EXPORTER_LISTEN", "DCGM_EXPORTER_INTERVAL"
MIG_INSTANCE_LABEL = "GPU_I_ID"
"""The label of a sample that is about one MIG device, and not about the card whose UUID it has."""

NODE_LABELS = (
    # Source: NVIDIA/dcgm-exporter@4.5.3-4.8.2 internal/pkg/rendermetrics/render_metrics.go
    "Hostname",
    # Unconfirmed: later exporters write it in lower case, and scrape configurations often add one of the others.
    "hostname",
    "node",
    "kubernetes_node",
)
"""The labels of a card's series that may hold the name of its node."""

# Source: prometheus/prometheus@v2.28.1 docs/configuration/configuration.md
EXPORTED_PREFIX = "exported_"
"""Without honor_labels, Prometheus puts this before an exporter's label that its target has too, such as `pod`."""

# Source: https://grafana.com/docs/mimir/latest/manage/secure/authentication-and-authorization/
TENANT_HEADER = "X-Scope-OrgID"

EXPORTER_OF_MODE = {Mode.HAMI_CORE: ISOLATOR_EXPORTER, Mode.NV_FRACTIONS: FRACTIONING_EXPORTER}
