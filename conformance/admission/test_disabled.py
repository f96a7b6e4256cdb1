from aliquot.suite import NOT_SHARING, Bench, Finding, Untested, check
from aliquot.suite.workspace import denied_by_kai


@check("admission.disabled-rejects", "With sharing disabled, KAI refuses a fraction.", modes=NOT_SHARING)
def test_disabled_rejects_fractions(bench: Bench, finding: Finding) -> None:
    if obstacle := bench.workspace.dry_run(fraction=None):
        raise Untested(f"even a whole-GPU pod is refused, so a refusal shows nothing: {obstacle.message}")

    refusal = bench.workspace.dry_run(fraction=0.5)

    finding.record(refusal=refusal and refusal.message)
    if refusal and not denied_by_kai(refusal):
        raise Untested(f"a half was refused, but not by KAI's webhook: {refusal.message}")
    finding.expect(
        refusal is not None,
        "a pod that asks for half a GPU was admitted, although the inventory says Disabled. "
        "Check KAI's sharing mode, and that its webhooks exist.",
    )
    finding.passed("KAI's webhook refused a half, and admitted the same pod with a whole GPU")
