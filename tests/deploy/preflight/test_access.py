"""The rules about whether a run is able to act: permissions, pull Secrets and other runs."""

import pytest

from aliquot.deploy import processes
from aliquot.deploy.lock import Lock
from aliquot.deploy.plan.model import Action
from aliquot.errors import RefusedError
from aliquot.model.finding import Level
from tests.naming import names


def test_missing_permissions_are_named_and_a_reader_can_still_plan(bare):
    bare.grant_only(["get", "list"])
    assert bare.blockers() == ["permissions"]
    assert "bind clusterroles" in bare.finding("permissions").message
    assert names(bare.converge("preflight").output, "GPU Operator", Action.INSTALL, "v26.7.2")


def test_a_missing_pull_secret_is_only_a_warning(site):
    site.declare(pull_secrets=["mirror-login"])
    finding = site.finding("pull-secrets")
    assert finding.level is Level.WARNING
    site.deploy()
    assert not site.has_work()


def test_one_run_at_a_time(site):
    other = Lock(site.install().cluster, "elsewhere/boot/1-1")
    other.acquire()
    assert site.blockers() == [], "a run with nothing to do needs no lock"

    site.declare(queues=[{"name": "new"}])
    assert site.blockers() == ["other-run"]
    with site.writing_nothing(), pytest.raises(RefusedError, match="elsewhere"):
        site.deploy()

    other.release()
    assert site.has_work()


def test_the_lock_of_a_dead_run_on_this_machine_is_free_at_once(bare):
    bare.add_namespace("aliquot-system")
    dead, successor = Lock(bare.cluster, f"{processes.machine()}/4194305-1"), Lock(bare.cluster, "next")
    dead.acquire()
    assert successor.rival() is None
    successor.acquire()
    with pytest.raises(RefusedError, match="no longer holds"), dead.held():
        pass
