"""Warn if the GPU quotas add up to more than a cluster of fixed size has."""

from aliquot.ansible_support.action import ClusterAction
from aliquot.cluster.facts import Facts
from aliquot.deploy.apply.run import DeployRun, StepResult
from aliquot.deploy.preflight.tenancy import excess_quota, quota_total
from aliquot.util.trees import Tree

EXAMPLES = """
- name: Compare the inventory's queues with the cluster's GPUs
  aliquot.gpu.quotas:
"""


class ActionModule(ClusterAction):
    def act(self, run: DeployRun, arguments: Tree) -> StepResult:
        findings = () if quota_total.id in run.spec.waive else excess_quota(run.spec, Facts(run.cluster))
        return StepResult(
            remarks=[f"[{quota_total.id}] {each.message}. {each.next_step}" for each in findings]
        )
