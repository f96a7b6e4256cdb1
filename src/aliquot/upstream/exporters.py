"""Where each enforcer serves its metrics."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Exporter:
    """An enforcer's pod on each node, which serves the metrics of each fraction."""

    component: str
    port: int
    switch: str
    """The Helm value that turns it on."""
    on_by_default: bool


# Source: Project-HAMi/KAI-resource-isolator@042a81db chart/kai-resource-isolator/templates/monitor-daemonset.yaml
# Source: Project-HAMi/KAI-resource-isolator@09c0bb90 chart/kai-resource-isolator/values.yaml
ISOLATOR_EXPORTER = Exporter("kai-vgpu-monitor", 9394, "monitor.enabled", on_by_default=False)

# Source: kai-scheduler/gpu-fractioning@c449effe operator/internal/fractioningmanager/components/fractiond/fractiond.go
FRACTIONING_EXPORTER = Exporter("fractiond", 2112, "metricsAgent.enabled", on_by_default=True)
