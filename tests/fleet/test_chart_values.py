"""What `aliquot values` prints for the chart gpu-conformance gives its pods the inventory's own view of the cluster."""

import base64
import subprocess
from dataclasses import replace

import pytest
import yaml

from aliquot.helm.manifests import parse_manifests
from aliquot.inventory import vault
from aliquot.inventory.loader import load_spec
from aliquot.inventory.variables import spec_of
from aliquot.resources import CHARTS, PINS
from aliquot.util.yamlfiles import read_mappings
from aliquot_lab import binaries
from tests.cli.test_inventory_options import PASSWORD, encrypted
from tests.inventory.test_users_files import UNSET_LIMITS
from tests.naming import names

SOCKET = {"name": "CONTAINERD_SOCKET", "value": "/run/own.sock"}


@pytest.fixture
def unlocked(user):
    """Provide the options that open `secret` in the cluster's vaulted variables."""
    (user.folder / "host_vars").mkdir()
    user.file("host_vars/prod.yml", encrypted("secret: planted-7x.example.com\n"))
    yield ["--vault-password-file", str(user.folder / user.file("key", PASSWORD))]
    vault.unlock()


def spec_in_pod(printed, section, folder):
    """Render the chart with these values, and read the files of its Secret as its pod does."""
    flags = [f"--set={section}.enabled=true,{section}.image=example.com/aliquot:1", "--values=-"]
    command = [binaries.helm(), "template", CHARTS / "gpu-conformance", *flags]
    rendered = subprocess.run(command, input=printed.encode(), capture_output=True, check=True).stdout
    (secret,) = (each for each in parse_manifests(rendered) if each["kind"] == "Secret")
    folder.mkdir()
    for name, content in secret["data"].items():
        (folder / name).write_bytes(base64.b64decode(content))
    (variables,) = read_mappings(folder / "variables.json")
    return spec_of("prod", variables | {"aliquot_context": "prod"}, folder)


def comparable(spec):
    """Return the Spec without the names of the files that it came from, and what only a playbook reads."""
    return replace(
        spec,
        pins="",
        kubeconfig=None,
        wave=None,
        components={name: replace(each, layers=()) for name, each in spec.components.items()},
        queues=tuple(replace(each, where="") for each in spec.queues),
    )


@pytest.mark.parametrize("section", ["nightly", "admission"])
def test_the_pod_gets_the_same_spec_as_the_playbook(user, section):
    inventory = user.inventory(
        platform="auto",
        sharing_mode="hamicore",
        kubeconfig="~/mine",
        wave=2,
        pins=user.file("our pins.yaml", (PINS / "2026-10.yml").read_text()),
        node_admission="Yes",
        node_admission_taint="example.com/{{ inventory_hostname }}",
        queues=[{"name": "y", "gpu": {"quota": 0.5}}],
        queue_files=[user.file("queues.yml", UNSET_LIMITS.encode("utf-16"))],
        pools=[{"name": "whole", "kind": "exclusive", "selector": {"pool": "1e3"}}],
        gpu_operator_values_files=[user.file("operator.yml", {"toolkit": {"env": [SOCKET]}})],
        gpu_operator_values={"dcgmExporter": {"enabled": False}},
    )
    code, out, err = user.run("values", "-i", inventory, "prod", section)
    assert code == 0, err
    assert yaml.safe_load(out)[section]["cluster"] == "prod"
    assert "mine" not in out
    assert comparable(spec_in_pod(out, section, user.folder / "pod")) == comparable(
        load_spec(inventory, "prod")
    )


def test_secrets_are_left_out_unless_asked_for(user, unlocked):
    values = {
        "toolkit": {"env": [SOCKET, {"name": "LOGIN", "value": "planted-in-env"}]},
        "driver": {"licence": "{{ secret }}", "password": "planted-by-name", "enabled": False},
    }
    command = ["values", "-i", user.inventory(gpu_operator_values=values), "prod", "nightly", *unlocked]
    code, out, err = user.run(*command)
    assert code == 0
    assert "planted" not in out + err
    left_out = [line.split(": ")[3] for line in err.splitlines() if "--with-secrets" in line]
    assert left_out == ["driver.licence", "driver.password", "toolkit.env"]
    kept = yaml.safe_load(out)["nightly"]["variables"]["aliquot_gpu_operator_values"]
    assert kept == {"toolkit": {"env": [SOCKET]}, "driver": {"enabled": False}}
    assert user.run(*command, "--with-secrets")[1].count("planted") == 3


def test_a_vaulted_variable_that_the_pod_needs_is_neither_printed_nor_dropped(user, unlocked):
    code, out, err = user.run(
        "values", "-i", user.inventory(registry="{{ secret }}"), "prod", "nightly", *unlocked
    )
    assert (code, out) == (2, "")
    assert names(err, "aliquot_registry", "--with-secrets")
    assert "planted" not in err
