"""The commands of the pages on `aliquot fit` and on submitting pods, as they are written there."""

import shutil
import sys
from pathlib import Path

import pytest
import yaml

from aliquot.kube import Cluster
from tests.fit.labs import Stage
from tests.manual.reader import Reader
from tests.shared_labs import NV_FRACTIONS

pytestmark = [pytest.mark.soak, pytest.mark.lab(NV_FRACTIONS)]


def test_checking_and_submitting_in_a_lab(lab, tmp_path):
    with Cluster("lab", lab.kubeconfig) as cluster, Reader(tmp_path) as reader:
        Stage(lab, cluster).queue(quota=2)
        config = yaml.safe_load(lab.kubeconfig.read_text())
        config["contexts"][0]["name"] = "research"
        (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
        shutil.copy(lab.inventory, reader.clone / "hosts.yml")
        reader.path[:0] = [str(Path(sys.executable).parent), str(lab.bin)]

        checked = reader.type("docs/how-to/fit.md", "--save", naming={"--cluster research": "--cluster lab"})
        reader.type("docs/how-to/submitting.md", "kubectl apply", but="aliquot why")
        reader.shell("kubectl wait --for=condition=Ready pod/half --context research")
        reader.type("docs/how-to/submitting.md", "kubectl apply", only="aliquot why")

    assert "20,480 MiB" in checked
