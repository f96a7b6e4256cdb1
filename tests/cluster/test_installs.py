"""An image's tag is the pin only if it is the same release."""

import pytest

from aliquot.cluster.installs import is_pinned_driver, is_pinned_tag
from aliquot.cluster.stack import running_versions
from aliquot.model.spec import Component


@pytest.mark.parametrize(
    ("tag", "pin", "is_pinned"),
    [
        ("v0.18.9", "v0.18.9", True),
        ("0.18.9", "v0.18.9", True),
        ("v0.18.9-fips", "v0.18.9", True),
        ("v1.1.0", "1.1.0-chart", True),
        ("v25.3.0-ubi9", "v25.3.0", True),
        ("v0.18.9-rc.1", "v0.18.9-rc.1", True),
        ("v0.18.9-rc.1", "v0.18.9", False),
        ("v0.18.9-rc.1-fips", "v0.18.9", False),
        ("v0.18.9", "v0.18.9-rc.1", False),
        ("v0.18.9-rc.2", "v0.18.9-rc.1", False),
        ("v0.18.9-3-gdeadbee", "v0.18.9", False),
        ("v0.18.9.1", "v0.18.9", False),
        ("v0.18.90", "v0.18.9", False),
        ("v0.18", "v0.18.0", False),
        ("latest", None, False),
    ],
)
def test_a_tag_against_its_pin(tag, pin, is_pinned):
    assert is_pinned_tag(tag, Component("kai_scheduler", pin, "kai", "kai", True, {})) is is_pinned


@pytest.mark.parametrize("chosen", ["v0.18.9-hotfix", "v0.18.9-hotfix@sha256:" + "0" * 64])
def test_a_tag_that_the_users_values_set_counts(chosen):
    component = Component("kai_scheduler", "v0.18.9", "kai", "kai", True, {"global": {"tag": chosen}})
    assert is_pinned_tag("v0.18.9-hotfix", component)
    assert not is_pinned_tag("v0.18.9-hotfix2", component)


@pytest.mark.parametrize(
    ("pin", "is_pinned"),
    [
        ("615.71.09", True),
        ("615", True),
        ("615.71.09-ubuntu24.04", True),
        ("sha256:ab", True),
        ("615.71.0", False),
        ("615.71.09-beta", False),
    ],
)
def test_a_driver_against_its_pin(pin, is_pinned):
    assert is_pinned_driver("615.71.09", pin) is is_pinned


def test_the_version_is_not_that_of_a_proxy_that_comes_first():
    own = {"name": "binder", "image": "example.com/binder:v0.18.9@sha256:ab"}
    terms = {"selector": {}, "template": {"spec": {"containers": [own]}}}
    pod = {
        "metadata": {"ownerReferences": [{"kind": "ReplicaSet", "controller": True}]},
        "spec": {"containers": [{"name": "proxy", "image": "example.com/proxy:1.27.0"}, own]},
        "status": {"phase": "Running"},
    }
    assert running_versions("kai_scheduler", {"metadata": {"name": "binder"}, "spec": terms}, [pod]) == {
        "v0.18.9"
    }
