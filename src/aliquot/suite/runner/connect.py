"""Finds the cluster that the command line names, and confirms its identity."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import pytest

from aliquot.cluster.facts import Facts
from aliquot.deploy.preflight.identity import confirm_identity
from aliquot.errors import InputError
from aliquot.inventory.loader import load_spec
from aliquot.kube import Cluster, RetryPolicy
from aliquot.model.finding import Finding
from aliquot.model.spec import Spec
from aliquot.suite import skips
from aliquot.suite.cluster.cluster_under_test import ClusterUnderTest
from aliquot.suite.cluster.upgrade_watch import UpgradeWatch
from aliquot.suite.options import Options
from aliquot.suite.runner import catalogue, piped_variables


def read_spec(config: pytest.Config) -> Spec:
    """Return the cluster's Spec, from the piped variables if there are any, or else from the inventory."""
    inventory, cluster = config.getoption("ansible_inventory", None), config.getoption("cluster")
    if cluster and (descriptor := config.getoption("variables_fd")):
        return piped_variables.receive(descriptor).spec(cluster)
    if not cluster:
        raise InputError("name the cluster to test: [--ansible-inventory INV] --cluster NAME")
    return load_spec(inventory or None, cluster)


def with_inventory_skips(options: Options, spec: Spec) -> Options:
    """Return the options with the inventory's skips added. Its reason stays if `--skip` gives none."""
    given = {
        pattern: reason
        for pattern, reason in options.skips.items()
        if reason != skips.DEFAULT_REASON or pattern not in spec.skip_checks
    }
    return replace(options, skips={**spec.skip_checks, **given})


def unknown_skips(options: Options, spec: Spec, collected: Collection[str]) -> Iterator[Finding]:
    """Yield a finding for each skip that matches no check: neither one of this run, nor any other of the suite."""
    for source, patterns in (("--skip", options.skips), (f"{skips.VARIABLE}:", spec.skip_checks)):
        if any(skips.unmatched(patterns, collected)):
            for message in skips.unmatched(patterns, {*collected, *catalogue.ids()}):
                yield Finding(
                    f"{source} {message}",
                    "Correct it, or take it out. docs/reference/checks.md lists the ids.",
                )


def connect(spec: Spec, options: Options) -> ClusterUnderTest:
    """Return the cluster under test, once it is known to be the right one and is not being upgraded.

    Nothing is written. Raise Untested if the upgrade outlasts its deadline.
    """
    api = Cluster(spec.context, spec.kubeconfig, RetryPolicy(options.timeouts.outage))
    confirm_identity(spec, Facts(api))
    upgrades = UpgradeWatch(api, options.lease_holder)
    upgrades.wait_until_idle(options.timeouts.upgrade)
    cluster = ClusterUnderTest(api, spec, options, upgrades)
    if unknown := [name for name in options.nodes if name not in cluster.nodes]:
        raise InputError(f"--node: {spec.name} has no GPU node named {', '.join(unknown)}")
    return cluster
