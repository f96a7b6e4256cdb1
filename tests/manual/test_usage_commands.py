"""The commands of the page on usage, as they are written there, with a real Prometheus that scrapes a lab."""

import base64
import csv
import shutil
import sys
import time
from pathlib import Path

import pytest
import yaml

from aliquot.upstream.exporters import DCGM_EXPORTER, FRACTIONING_EXPORTER
from aliquot.usage.prometheus import Prometheus
from aliquot_lab.kube import kinds
from tests.lab.driver import Driver, eventually
from tests.manual.blocks import block
from tests.manual.reader import Reader
from tests.shared_labs import NV_FRACTIONS
from tests.usage.support import running_prometheus
from tests.usage.test_in_lab import HOLDS, run_tenants

pytestmark = pytest.mark.soak


def scrapes_of(lab, folder):
    """Yield a job for each exporter, through the API server, with the labels that a ServiceMonitor adds."""
    config = yaml.safe_load(lab.kubeconfig.read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    files = {
        "ca_file": cluster["certificate-authority-data"],
        "cert_file": user["client-certificate-data"],
        "key_file": user["client-key-data"],
    }
    for name, data in files.items():
        (folder / name).write_bytes(base64.b64decode(data))
    for pod in (each["metadata"] for each in Driver(lab).all(kinds.POD)):
        for exporter in (DCGM_EXPORTER, FRACTIONING_EXPORTER):
            if pod.get("labels", {}).get(exporter.label) == exporter.component:
                labels = {"namespace": pod["namespace"], "pod": pod["name"]}
                yield {
                    "job_name": pod["name"],
                    "scheme": "https",
                    "metrics_path": f"{kinds.POD.path(*labels.values())}:{exporter.port}/proxy/metrics",
                    "tls_config": {name: str(folder / name) for name in files},
                    "static_configs": [
                        {"targets": [cluster["server"].removeprefix("https://")], "labels": labels}
                    ],
                }


@pytest.mark.lab(NV_FRACTIONS)
def test_usage_live_from_prometheus_and_in_the_report(lab, tmp_path):
    run_tenants(lab)
    config = {"global": {"scrape_interval": "1s"}, "scrape_configs": list(scrapes_of(lab, tmp_path))}
    with running_prometheus(tmp_path / "prometheus", config=config) as url, Reader(tmp_path) as reader:
        reader.path.insert(0, str(Path(sys.executable).parent))
        shutil.copy(lab.inventory, reader.clone / "hosts.yml")
        server = Prometheus.named(url, [], 60)
        eventually(lambda: len(server.query("sum_over_time(up[5m]) > 25", time.time())) == 2)
        said = reader.type(
            "docs/how-to/usage.md", "aliquot usage", naming={"http://prometheus:9090": url, "14d": "40s"}
        )
        reader.shell("aliquot conform -i hosts.yml --profile read-only --report-dir reports || true")

    assert block("docs/how-to/usage.md", "text", "Sharing saves") in said
    with (reader.clone / "pods.csv").open() as rows:
        assert {row["name"] for row in csv.DictReader(rows)} == HOLDS.keys()
    for page in ("usage.html", "reports/index.html"):
        assert (reader.clone / page).read_text().count('class="bar"') == 2
