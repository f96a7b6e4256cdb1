"""These rules are about what a platform needs that aliquot does not install."""

from collections.abc import Iterator
from dataclasses import replace

from aliquot.deploy.preflight.rule import PreflightContext, rule
from aliquot.kube import kinds
from aliquot.model.finding import Finding, Level
from aliquot.model.spec import GPU_OPERATOR, HAMI_ISOLATOR, Spec
from aliquot.upstream import platforms
from aliquot.upstream.node_labels import DRIVER_LABEL
from aliquot.util import objects
from aliquot.util.trees import Tree


@rule(roles=[GPU_OPERATOR])
def cos_driver(context: PreflightContext) -> Iterator[Finding]:
    """On Container-Optimized OS, GKE or Google's DaemonSet installs the driver."""
    if context.plan.wiring.node_image != "cos":
        return

    def lacks_driver(node: Tree) -> bool:
        labels = objects.labels(node)
        is_left_to_user = labels.get(platforms.GKE_DRIVER_LABEL, "disabled") == "disabled"
        return is_left_to_user and DRIVER_LABEL not in labels

    live = [node for members in context.pools for node in members.live]
    namespace, name = platforms.COS_INSTALLER
    if (live and not any(map(lacks_driver, live))) or context.facts.cluster.get(
        kinds.DAEMON_SET, name, namespace
    ):
        return
    absent = f"the DaemonSet {namespace}/{name} is absent, and the GPU Operator has no driver for this image"
    next_step = f"Run `kubectl apply -f {platforms.COS_INSTALLER_MANIFEST}`."
    # These only warn, since an installer may have any name, and a new node has no driver label for a while.
    if not live:
        yield Finding(
            f"GPU nodes will get no driver unless GKE installs one: {absent}", next_step, Level.WARNING
        )
    yield from context.on_nodes(
        lambda node: (
            f"no driver is seen, and nothing known installs one: {absent}" if lacks_driver(node) else None
        ),
        next_step,
        level=Level.WARNING,
    )


def _needed_grants(spec: Spec) -> Iterator[Finding]:
    isolator = spec.components[HAMI_ISOLATOR]
    if spec.platform == "openshift" and spec.needs(HAMI_ISOLATOR) and isolator.managed:
        yield Finding(
            "the HAMi isolator's chart has no SCC, and OpenShift's default, restricted-v2, forbids what it needs",
            f"Use NvFractions. Or grant the SCC privileged to the ServiceAccount {isolator.namespace}/default, whose "
            "libsync pods mount /; let the chart's hook Jobs run as user 2000; allow hostPath volumes to every "
            "ServiceAccount that runs a fraction, the suite's probes included; and then waive this rule. "
            "These grants have not been tried on OpenShift.",
            Level.WARNING,
        )


@rule(roles=[HAMI_ISOLATOR], offline=_needed_grants)
def openshift_isolator(context: PreflightContext) -> Iterator[Finding]:
    """HamiCore is not used on OpenShift, where it needs security grants that its chart does not make."""
    namespace = context.spec.components[HAMI_ISOLATOR].namespace
    for finding in _needed_grants(context.spec):
        # The grants are made in the isolator's namespace. Once that exists, they may be in place in any form.
        may_be_granted = context.facts.cluster.get(kinds.NAMESPACE, namespace) is not None
        yield finding if may_be_granted else replace(finding, level=Level.BLOCKER)
