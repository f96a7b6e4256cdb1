"""Checks that the enforcer reports what a fraction uses."""

from aliquot.suite import CheckResult, Failed, GpuNeed, KnownLimit, NodeUnderTest, Severity, Untested, check
from aliquot.suite.gpu.metrics import MetricsReader
from aliquot.suite.guarantees import CONTEXT_ALLOWANCE_MIB, METERED, EnforcementGap

SAMPLE_MIB = 3072
"""Well above any context, so that an idle pod's figure cannot be taken for it."""


@check(
    "memory.metrics",
    "What a fraction allocates shows in the enforcer's metrics.",
    modes=METERED,
    gpu_need=GpuNeed.SMALL_FRACTIONS,
    severity=Severity.WARNING,
)
def test_usage_shows_in_the_metrics(node: NodeUnderTest, result: CheckResult) -> None:
    meter = MetricsReader(node)
    # A small fraction with room for two contexts lets one process allocate more than a context takes.
    with node.any_card(processes=2) as card:
        allocation = card.a.step(f"allocate:mib={min(SAMPLE_MIB, card.usable_mib(card.limit_mib(card.a)))}")
        held_mib = allocation["held_mib"]
        result.record(**card.evidence, pod=card.a.name, held_mib=held_mib, exporter=meter.name)
        if allocation["cuda_error"]:
            raise Untested(f"{card.node}: {card.a} could allocate only {held_mib:,} MiB to be measured.")

        for figures in meter.readings(card.a.name):
            result.record(reported_mib=max(figures, default=None))
            if any(0 <= mib - held_mib <= CONTEXT_ALLOWANCE_MIB for mib in figures):
                result.passed(
                    f"{meter.name} reports {max(figures):,} MiB for {card.a}, which holds {held_mib:,}"
                )
                return

        reported = f"{max(figures):,} MiB" if figures else "nothing"
        seen = (
            f"{card.node}: {card.a} holds {held_mib:,} MiB, and after {node.timeouts.metrics:g} s "
            f"{meter.namespace}/{meter.name} reports {reported} for it"
        )
        if not figures and EnforcementGap.METRICS in node.guarantees.gaps:
            raise KnownLimit(
                f"{seen}. Under {node.spec.mode}, {node.guarantees.gaps[EnforcementGap.METRICS]}."
            )
        raise Failed(f"{seen}.", "Restart that pod: it may have started before the driver.")
