"""This package is the one judgement of whether a pod is capped. `why`, the audit and the dry run all use it.

`CapJudge.judge` is pure, and `judge_pods` reads the ConfigMaps for it from a cluster. The judgement rests on what the
API shows. Whether the node's enforcer then works is for a proof to show.
"""

from aliquot.cluster.caps.access import RuntimeSettings
from aliquot.cluster.caps.judge import (
    CapJudge,
    has_devices_annotation,
    holds_share,
    is_helper,
    is_running,
    meant_container,
)
from aliquot.cluster.caps.judgement import CapCause, CapFault, CapJudgement, next_step_for
from aliquot.cluster.caps.reading import judge_pods
from aliquot.cluster.caps.variables import ConfigMaps

__all__ = [
    "CapCause",
    "CapFault",
    "CapJudge",
    "CapJudgement",
    "ConfigMaps",
    "RuntimeSettings",
    "has_devices_annotation",
    "holds_share",
    "is_helper",
    "is_running",
    "judge_pods",
    "meant_container",
    "next_step_for",
]
