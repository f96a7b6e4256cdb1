import json
from base64 import b64encode
from urllib.parse import quote

import pytest

from aliquot.util.masking import MASK, concealed, masked, remember, scrub


@pytest.mark.parametrize(
    "values",
    [
        {"registry": {"password": "hunter2"}},
        {"apiKey": "hunter2"},
        {"credentials": {"user": ["hunter2"]}},
        {"driver": {"env": [{"name": "ANYTHING", "value": "hunter2"}]}},
        {"proxy": "http://me:hunter2@proxy.example.com"},
        {"proxy": "http://me:a/b@hunter2@proxy.example.com"},
        {"proxy": "me:hunter2@proxy.example.com:3128"},
        {"args": ["--token=hunter2"]},
        {"args": ["-v", "--password", "hunter2"]},
        {"args": ["--db.passwd", "-hunter2"]},
        {"args": ["--api-key=two words hunter2"]},
        {"command": ["sh", "-c", "login --client-secret 'a hunter2' && run"]},
        {"command": "curl -H 'Authorization: Basic hunter2'"},
        {"headers": [{"name": "X-Api-Key", "value": "hunter2"}]},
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


@pytest.mark.parametrize(
    "text",
    [
        "oci://registry.example.com:5000/kai/scheduler@sha256:0123",
        "https://example.com/a?b=c@d",
        "run --token-file /run/token --secret-name login",
        "the pull secret login is missing",
    ],
)
def test_what_only_looks_like_a_secret_stays(text):
    assert (scrub(text), masked(text.split())) == (text, text.split())


def test_a_remembered_secret_is_masked_in_each_form_that_output_gives_it():
    secret = 'pa"ss/wörd\nsecond line'
    remember([secret, "prod", "a"])
    forms = [
        secret,
        json.dumps(secret),
        repr(secret),
        quote(secret, safe=""),
        b64encode(secret.encode()).decode(),
    ]
    assert {scrub(form).strip("\"'") for form in [*forms, "second line"]} == {MASK}
    assert concealed({"prod": ["a product of prod", 1]}) == {"prod": [f"a product of {MASK}", 1]}


def test_a_real_secret_is_masked_in_a_field_of_fixed_words_and_beside_a_public_name():
    uid = "0a1b2c3d-8443-4e5f-8a9b-0c1d2e3f4a5b"
    remember(["vision-hunter2", uid], public=["vision"])
    assert concealed({"id": "vision-hunter2", "uid": uid}) == {"id": MASK, "uid": MASK}
