"""The chart's recording rules and dashboard, in a real Prometheus that scrapes three differently set up clusters."""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from aliquot.usage.prometheus import Prometheus
from tests.charts.test_admitter_chart import of_kind
from tests.lab.driver import eventually
from tests.suite.test_chart import helm
from tests.usage.support import running_prometheus

MIB = 2**20
EVERYTHING = {
    "sharingMode": "NvFractions",
    "usage": {"rules": {"enabled": True}, "dashboard": {"enabled": True}},
}


def page(cluster, enforcer, suffix, node_label):
    """Return the series of two fractions on one card, a whole card, an idle one and a queue."""
    unit, lines = MIB if suffix else 1, []
    for card, used, holder in (
        ("a", 7000, ',namespace="kai-resource-reservation",pod="gpu-reservation-x"'),
        ("b", 30000, ',namespace="speech",pod="whole"'),
        ("c", 0, ""),
    ):
        labels = f'UUID="{cluster}-{card}",{node_label}="gpu-1"{holder}'
        lines += [f"DCGM_FI_DEV_FB_USED{suffix}{{{labels}}} {used * unit}"]
        lines += [f"DCGM_FI_DEV_FB_FREE{suffix}{{{labels}}} {(40000 - used) * unit}"]
    metric, card_label = enforcer
    for pod, used in (("one", 6000), ("two", 1000)):
        lines.append(f'{metric}{{{card_label}="{cluster}-a",namespace="vision",pod="{pod}"}} {used * MIB}')
    lines += [
        'kai_queue_allocated_gpus{queue_name="vision"} 0.9',
        'kai_queue_deserved_gpus{queue_name="vision"} 2',
    ]
    return "".join(f"{line}\n" for line in lines)


METRICSD = "gpu_fractioning_gpu_memory_used_bytes", "gpu_uuid"
PAGES = {
    "renames": page("renames", METRICSD, "", "Hostname"),
    "honors": page("honors", ("hami_vgpu_memory_used_bytes", "device_uuid"), "_BYTES", "hostname"),
    "": page("", METRICSD, "_BYTES", "hostname"),
}
"""Each cluster's page by its label. The last has none, and is scraped twice."""


class Exporters(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write(PAGES[self.path.removeprefix("/")].encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def rendered():
    return helm("template", EVERYTHING)


@pytest.fixture(scope="module")
def query(tmp_path_factory, rendered):
    folder = tmp_path_factory.mktemp("monitoring")
    (rules,) = of_kind(rendered, "PrometheusRule")
    (folder / "rules.yml").write_text(json.dumps(rules["spec"]))
    with ThreadingHTTPServer(("127.0.0.1", 0), Exporters) as exporters:
        threading.Thread(target=exporters.serve_forever, daemon=True).start()
        target = {"namespace": "gpu-operator", "pod": "nvidia-dcgm-exporter-x2x4z"}
        jobs = [
            {
                "job_name": f"job-{number}",
                "metrics_path": f"/{cluster}",
                "honor_labels": honors,
                "static_configs": [
                    {
                        "targets": [f"127.0.0.1:{exporters.server_port}"],
                        "labels": target | {"cluster": cluster},
                    }
                ],
            }
            for number, (cluster, honors) in enumerate(
                [("renames", False), ("honors", True), ("", False), ("", True)]
            )
        ]
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(folder / "rules.yml")],
            "scrape_configs": jobs,
        }
        with running_prometheus(folder / "prometheus", config=config) as url:
            server = Prometheus.named(url, [], 60)
            eventually(lambda: len(server.query("count_over_time(up[1m]) >= 3", time.time())) == len(jobs))
            eventually(lambda: len(server.query("aliquot:queue_quota:gpus", time.time())) == len(PAGES))
            yield lambda expression: server.query(expression, time.time())
        exporters.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize("cluster", PAGES)
def test_the_rules_give_the_same_figures_however_the_exporters_are_scraped(query, cluster):
    def recorded(name, *labels):
        found = query(f'aliquot:{name}{{cluster="{cluster}"}}')
        return sorted(
            (*(each.labels[label].removeprefix(cluster) for label in labels), each.value) for each in found
        )

    assert recorded("card_memory_used:bytes", "node", "uuid") == [
        ("gpu-1", "-a", 7000 * MIB),
        ("gpu-1", "-b", 30000 * MIB),
        ("gpu-1", "-c", 0),
    ]
    assert recorded("card_memory_free:bytes") == [(10000 * MIB,), (33000 * MIB,), (40000 * MIB,)]
    assert recorded("pod_memory_used:bytes", "tenant_pod", "kind") == [
        ("one", "fraction", 6000 * MIB),
        ("two", "fraction", 1000 * MIB),
        ("whole", "whole", 30000 * MIB),
    ]
    by_team = recorded("namespace_memory_used:bytes", "tenant_namespace")
    assert by_team == [("speech", 30000 * MIB), ("vision", 7000 * MIB)]
    assert recorded("cards_with_pods:count") + recorded("cards_without_sharing:count") == [(2,), (3,)]
    assert recorded("queue_booked:gpus", "queue_name") == [("vision", 0.9)]


@pytest.mark.slow
@pytest.mark.parametrize("cluster", [".*", "honors", ""])
def test_every_query_of_the_dashboard_returns_data_with_the_labels_that_it_shows(query, rendered, cluster):
    (text,) = (each["data"]["aliquot-usage.json"] for each in of_kind(rendered, "ConfigMap"))
    for variable, value in {"$cluster": cluster, "$namespace": ".*", "$__range": "86400s"}.items():
        text = text.replace(variable, value)
    dashboard = json.loads(text)
    asked = [
        (target["expr"], set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"])) - {"cluster"})
        for panel in dashboard["panels"]
        for target in panel["targets"]
    ]
    for variable in dashboard["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        asked.append((selector, {label}))
    assert len(asked) > len(dashboard["panels"])
    for expression, labels in asked:
        assert any(labels <= each.labels.keys() and each.value > 0 for each in query(expression)), expression


def test_the_chart_ships_neither_unless_asked_and_puts_the_dashboard_where_grafana_looks():
    assert of_kind(helm("template", {"sharingMode": "NvFractions"}), "PrometheusRule", "ConfigMap") == []
    values = {
        "sharingMode": "NvFractions",
        "usage": {"dashboard": {"enabled": True, "namespace": "monitoring"}},
    }
    (found,) = of_kind(helm("template", values), "PrometheusRule", "ConfigMap")
    assert (found["metadata"]["namespace"], found["metadata"]["labels"]["grafana_dashboard"]) == (
        "monitoring",
        "1",
    )
