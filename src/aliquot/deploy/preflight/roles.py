"""This rule is about a role that runs without those which come before it in site.yml."""

from collections.abc import Iterator

from aliquot.deploy.plan.model import SHARING_MODE, Action
from aliquot.deploy.preflight.rule import PreflightContext, rule
from aliquot.kube import kinds
from aliquot.model.finding import Finding, Level
from aliquot.model.spec import ENFORCERS, GPU_OPERATOR, KAI_SCHEDULER, TENANCY
from aliquot.upstream.catalog import TITLES
from aliquot.upstream.compatibility import MINIMUM_VERSIONS
from aliquot.util import versions


@rule(roles=(*ENFORCERS, KAI_SCHEDULER, SHARING_MODE, TENANCY))
def role_order(context: PreflightContext) -> Iterator[Finding]:
    """A role that runs alone finds in place what it needs from the roles before it."""
    plan, facts, mode, level = context.plan, context.facts, context.spec.mode, context.blocker_in_real_run
    is_operator_pending = GPU_OPERATOR not in plan.roles and context.spec.components[GPU_OPERATOR].managed
    if is_operator_pending and any(map(plan.changes_release, (*ENFORCERS, KAI_SCHEDULER))):
        for install in facts.installs[GPU_OPERATOR]:
            if versions.below(install.version, lowest := MINIMUM_VERSIONS[mode][GPU_OPERATOR]):
                message = f"{mode} needs the GPU Operator {lowest} or later, but {install.version} runs"
                yield Finding(message, f"Run the role {GPU_OPERATOR} first.", level)
    if KAI_SCHEDULER in plan.roles:
        enforcer = mode.enforcer
        if enforcer and enforcer not in plan.roles and not facts.installs[enforcer]:
            is_switching = plan.changes_release(KAI_SCHEDULER) and facts.mode not in (None, mode)
            yield Finding(
                f"the {TITLES[enforcer]} is not installed, so nothing would cap a fraction under {mode}",
                f"Run the role {enforcer} first.",
                level if is_switching else Level.WARNING,
            )
        return
    next_step = f"Run the role {KAI_SCHEDULER} first."
    if SHARING_MODE in plan.roles and facts.mode is not mode:
        seen = f"KAI runs in the mode {facts.mode}" if facts.mode else "KAI is not installed"
        yield Finding(f"{seen}, and the inventory asks for {mode}", next_step, level)
    elif plan.step(TENANCY).action is Action.INSTALL and kinds.QUEUE.group not in facts.api_groups:
        yield Finding("KAI is not installed, so no queue can be created", next_step, level)
