"""A CapJudgement says whether one pod is capped, and if not, in which container and why."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from aliquot.kube.kinds import KAI_CONFIG
from aliquot.upstream.object_names import BINDER_CDI_ARGUMENT, KAI_CONFIG_NAME


class CapCause(StrEnum):
    """A reason why a pod is not capped at its request. Reports store these values, so they never change."""

    NO_ENFORCER = "no-enforcer"
    NOT_BOOKED = "not-booked"
    INVALID_REQUEST = "invalid-request"
    NO_LIBRARY = "no-library"
    LIBRARY_BYPASSED = "library-bypassed"
    NO_LIMIT = "no-limit"
    LIMIT_TOO_HIGH = "limit-too-high"
    LIMIT_TOO_LOW = "limit-too-low"
    BURSTS_TO_CARD = "bursts-to-card"
    NOT_CDI = "not-cdi"
    OTHER_GPUS = "other-gpus"
    PRIVILEGED = "privileged"
    OTHER_CONTAINER = "other-container"
    WRONG_CONTAINER = "wrong-container"
    NO_REQUEST = "no-request"


def binder_cdi_patch(is_on: bool) -> str:
    """Return the arguments of kubectl that set CDI in KAI's binder.

    A Helm hook writes the Config, so site.yml neither sees nor undoes an edit to it, and neither does a restart.
    """
    patch = json.dumps({"spec": {"binder": {BINDER_CDI_ARGUMENT: is_on}}})
    return f"patch {KAI_CONFIG.plural}.{KAI_CONFIG.group} {KAI_CONFIG_NAME} --type=merge -p '{patch}'"


_RECREATE = (
    "Then create the pod again, as `aliquot restart-uncapped` does, since nothing caps a container "
    "that has started."
)
_REMEDIES = {
    CapCause.NO_ENFORCER: "Give the pod the nodeSelector of a fractional pool, and set aliquot_pool_policy.",
    CapCause.NOT_BOOKED: "Let KAI place the pod: name its scheduler, and leave out spec.nodeName.",
    CapCause.INVALID_REQUEST: "Correct the pod's annotations, and do not edit them while it runs.",
    CapCause.NO_LIBRARY: "Remove any opt-out from the pod and its namespace, and check the isolator's webhook.",
    CapCause.LIBRARY_BYPASSED: "Remove that setting from the pod.",
    CapCause.NO_LIMIT: "Check KAI's sharing mode, and the node's label for its GPUs' memory.",
    CapCause.LIMIT_TOO_HIGH: "Remove whatever sets or edits the limit, other than KAI.",
    CapCause.LIMIT_TOO_LOW: "Remove whatever sets or edits the limit, other than KAI.",
    CapCause.BURSTS_TO_CARD: "Lower the pod's gpu-memory.limit, unless it is meant to borrow all that is free.",
    CapCause.NOT_CDI: f"Check that the ClusterPolicy has cdi.enabled, and run `kubectl {binder_cdi_patch(True)}`.",
    CapCause.OTHER_GPUS: "Leave the choice of GPUs to KAI and the device plugin.",
    CapCause.PRIVILEGED: "Remove securityContext.privileged from the container.",
    CapCause.OTHER_CONTAINER: "Set NVIDIA_VISIBLE_DEVICES=void in that container. "
    "With aliquot_block_nvidia_visible_devices, KAI does so for every new pod.",
    CapCause.WRONG_CONTAINER: "Name the container in the annotation gpu-fraction-container-name.",
    CapCause.NO_REQUEST: "Have the pod request a fraction or a GPU, or set NVIDIA_VISIBLE_DEVICES=void in it. "
    "List a namespace of trusted system pods in aliquot_pool_policy_exempt.",
}


@dataclass(frozen=True)
class CapFault:
    """One reason why a pod is not capped at its request."""

    cause: CapCause
    text: str
    """What was seen, as the rest of a sentence that begins with the pod's name."""
    container: str | None = None
    """The container that it is about, unless it is about the whole pod."""


def remedies_for(faults: Iterable[CapFault]) -> str:
    """Return how to mend the causes of these faults, with each remedy once."""
    return " ".join(dict.fromkeys(_REMEDIES[fault.cause] for fault in faults))


def next_step_for(faults: Iterable[CapFault]) -> str:
    """Return what to do about these faults: their remedies, and then the restart that gives the pod its cap."""
    return f"{remedies_for(faults)} {_RECREATE}".lstrip()


@dataclass(frozen=True)
class CapJudgement:
    """What the API shows of one pod's cap. Of a pod without a share, it says whether it takes a GPU anyway."""

    container: str | None = None
    """The container that gets the share."""
    request_mib: int | None = None
    """The MiB booked on each of its GPUs, if that is known."""
    limit_mib: int | None = None
    """The most that it is set to hold of each GPU, if that is known. It is above the request if the pod may burst."""
    faults: tuple[CapFault, ...] = ()
    unread: str | None = None
    """What could not be read, if the limit itself depends on it. The pod is then neither capped nor uncapped."""
    undecided: tuple[str, ...] = ()
    """The containers without a share whose image, or a Secret, decides whether they get GPUs."""
    warnings: tuple[CapFault, ...] = ()
    """What is probably a mistake or a way round the cap, but is not known to leave the pod uncapped."""

    @property
    def is_capped(self) -> bool:
        """Whether the pod has all that the mode needs to cap it at its request, and nothing that undoes the cap."""
        return not (self.faults or self.unread)

    @property
    def is_uncapped(self) -> bool:
        """Whether the pod is known to be able to take GPU memory that is not booked for it."""
        return any(fault.cause is not CapCause.LIMIT_TOO_LOW for fault in self.faults)

    def __str__(self) -> str:
        """Return the faults as the rest of a sentence that begins with the pod's name."""
        if self.faults:
            return ", and ".join(fault.text for fault in self.faults)
        return f"cannot be judged without {self.unread}" if self.unread else "has its cap's settings"
