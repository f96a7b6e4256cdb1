"""These rules are about the teams' namespaces."""

from collections.abc import Iterator

from aliquot.deploy.plan import pod_security
from aliquot.deploy.preflight.rule import PreflightContext, rule
from aliquot.kube import kinds
from aliquot.model.finding import Finding
from aliquot.util.wording import some


@rule(waivable=False)
def privileged_namespaces(context: PreflightContext) -> Iterator[Finding]:
    """A team's namespace gets the Pod Security level `privileged`, which HamiCore needs, only with consent."""
    allowed = context.spec.allow.get(pod_security.CONSENT, [])
    raised = [edit.name for edit in context.plan.edits(kinds.NAMESPACE) if pod_security.raises(edit)]
    if unapproved := [name for name in raised if name not in allowed]:
        names = ", ".join(f'"{name}"' for name in [*allowed, *unapproved])
        yield Finding(
            f"HamiCore mounts host paths into fraction pods, so Pod Security must be privileged in {some(unapproved)}. "
            "Whoever can create a pod there can then take over a node",
            f"Add aliquot_allow: {{{pod_security.CONSENT}: [{names}]}}, or use NvFractions, which needs no privilege. "
            "The old level returns when the mode is left.",
            context.blocker_in_real_run,
        )
