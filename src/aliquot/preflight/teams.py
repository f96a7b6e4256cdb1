"""Rules about the teams' namespaces."""

from collections.abc import Iterator

from aliquot.deploy import pod_security
from aliquot.preflight.rule import Case, Finding, Level, rule
from aliquot.spec import TENANCY
from aliquot.wording import some


@rule(waivable=False)
def privileged_namespaces(case: Case) -> Iterator[Finding]:
    """A team's namespace gets the Pod Security level `privileged`, which HamiCore needs, only with consent."""
    step, allowed = case.plan.steps.get(TENANCY), case.spec.allow.get(pod_security.CONSENT, [])
    raised = [edit.name for edit in (step.edits if step else ()) if pod_security.raises(edit)]
    if unapproved := [name for name in raised if name not in allowed]:
        names = ", ".join(f'"{name}"' for name in [*allowed, *unapproved])
        yield Finding(
            f"HamiCore mounts host paths into fraction pods, so Pod Security must be privileged in {some(unapproved)}. "
            "Whoever can create a pod there can then take over a node",
            f"Add aliquot_allow: {{{pod_security.CONSENT}: [{names}]}}, or use NvFractions, which needs no privilege. "
            "The old level returns when the mode is left.",
            Level.WARNING if case.check_mode else Level.BLOCKER,
        )
