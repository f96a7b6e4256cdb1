import json

import pytest

from aliquot.util.masking import masked, scrub


@pytest.mark.parametrize(
    "values",
    [
        {"registry": {"password": "hunter2"}},
        {"apiKey": "hunter2"},
        {"credentials": {"user": ["hunter2"]}},
        {"driver": {"env": [{"name": "ANYTHING", "value": "hunter2"}]}},
        {"proxy": "http://me:hunter2@proxy.example.com"},
        {"args": ["--token=hunter2"]},
        {"extraObjects": [{"kind": "Secret", "stringData": {"a": "hunter2"}}]},
    ],
)
def test_a_secret_is_masked_in_values_and_in_what_helm_says_of_them(values):
    assert "hunter2" not in json.dumps(masked(values))
    assert "hunter2" not in scrub(f"cannot apply {json.dumps(values)}", values)


def test_what_a_reviewer_needs_stays_readable():
    values = {
        "imagePullSecrets": [{"name": "login"}],
        "tolerations": [{"key": "gpu", "value": "shared"}],
        "env": [{"name": "CONTAINERD_SOCKET", "value": "/run/k3s/containerd/containerd.sock"}],
    }
    assert masked(values) == values


def test_a_drifted_variable_is_masked_without_its_name():
    assert "hunter2" not in masked("hunter2", ("spec", "driver", "env", "0", "value"))
