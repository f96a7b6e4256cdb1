"""A NodeCause is a known cause as found on one node, with the names of that cluster in its fix and its commands."""

import shlex
from dataclasses import asdict, dataclass
from typing import Self

from aliquot.cluster.causes.catalogue import CAUSES, KnownCause
from aliquot.cluster.causes.commands import RepairCommand
from aliquot.cluster.proofs.entries import CapFailure
from aliquot.model.spec import GPU_OPERATOR, IN_CLUSTER_CONTEXT, KAI_SCHEDULER, Spec
from aliquot.upstream import cap_chain


@dataclass(frozen=True)
class Places:
    """The names that a fix or a command needs."""

    node: str
    kubectl: tuple[str, ...]
    operator: str
    """The GPU Operator's namespace. The next two are the enforcer's and KAI's."""
    enforcer: str
    kai: str
    image: str
    toolkit_program: str = f"{cap_chain.TOOLKIT_INSTALL_FOLDER}/toolkit/{cap_chain.TOOLKIT_PROGRAM}"
    library_folder: str = cap_chain.LIBRARY_FOLDER

    @classmethod
    def of(cls, spec: Spec, node: str) -> Self:
        """Return the places that the inventory declares."""
        kubectl = ["kubectl"]
        if spec.context != IN_CLUSTER_CONTEXT:  # which means nothing outside the pod
            kubectl += [f"--kubeconfig={spec.kubeconfig}"] * bool(spec.kubeconfig) + [
                f"--context={spec.context}"
            ]
        operator, enforcer, kai = (
            spec.components[name].namespace
            for name in (GPU_OPERATOR, spec.mode.enforcer or GPU_OPERATOR, KAI_SCHEDULER)
        )
        return cls(node, tuple(kubectl), operator, enforcer, kai, spec.probe_image)

    def fill_in(self, line: str) -> str:
        """Return a command with these names in it, each quoted for the shell."""
        words = {key: shlex.quote(value) for key, value in asdict(self).items() if key != "kubectl"}
        return line.format(kubectl=shlex.join(self.kubectl), **words)


@dataclass(frozen=True)
class NodeCause:
    """Why one node does not cap, and what to do about it."""

    known: KnownCause
    seen: str
    """The evidence, as a sentence."""
    places: Places

    @property
    def id(self) -> str:
        return self.known.id

    @property
    def title(self) -> str:
        return self.known.title

    @property
    def fix(self) -> str:
        return self.known.fix.format(node=self.places.node)

    @property
    def commands(self) -> list[RepairCommand]:
        return [RepairCommand(each.purpose, self.places.fill_in(each.line)) for each in self.known.commands]


def stored_cause(failure: CapFailure, places: Places) -> NodeCause | None:
    """Return the cause of a failure in the record of proofs, or None if it has none that this version knows."""
    if not (known := CAUSES.get(failure.cause)):
        return None
    return NodeCause(known, f"An earlier run found this, first at {failure.since:%Y-%m-%d %H:%M %Z}.", places)
