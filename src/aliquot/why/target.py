"""A Target is the pod or workload that the user wants diagnosed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from aliquot.errors import InputError
from aliquot.kube import kinds
from aliquot.kube.kinds import Kind

WORKLOADS = (
    kinds.DEPLOYMENT,
    kinds.REPLICA_SET,
    kinds.STATEFUL_SET,
    kinds.DAEMON_SET,
    kinds.JOB,
    kinds.CRON_JOB,
)
_KINDS_BY_NAME = {
    name: kind
    for kind, short in zip(
        (kinds.POD, *WORKLOADS), ("po", "deploy", "rs", "sts", "ds", "job", "cj"), strict=True
    )
    for name in (short, kind.kind.lower(), kind.plural)
}
_FORM = re.compile(r"([a-z0-9][a-z0-9-]*)/(?:([A-Za-z][A-Za-z0-9.-]*)/)?([a-z0-9][a-z0-9.-]*)")


@dataclass(frozen=True)
class Target:
    """The namespace, name and kind of a pod or a workload."""

    namespace: str
    name: str
    kind_name: str = "pod"
    """The kind's name in lower case."""

    @classmethod
    def parse(cls, text: str) -> "Target":
        if not (match := _FORM.fullmatch(text)):
            raise InputError(
                f"expected POD or KIND/NAME with -n NAMESPACE, or NAMESPACE/POD or NAMESPACE/KIND/NAME, found {text!r}"
            )
        kind_name = (match[2] or "pod").lower().partition(".")[0]
        return cls(
            match[1],
            match[3],
            _KINDS_BY_NAME[kind_name].kind.lower() if kind_name in _KINDS_BY_NAME else kind_name,
        )

    @classmethod
    def readings(cls, words: Sequence[str], namespace: str | None, default_namespace: str) -> list["Target"]:
        """Return what a command line may mean, in kubectl's forms or with the namespace in front.

        There are two readings if the first word is both a kind and a possible namespace, as in `ds/trainer`.
        """
        text = "/".join(words)
        first, slashes = text.partition("/")[0], text.count("/")
        is_kind = len(words) > 1 or first.lower().partition(".")[0] in _KINDS_BY_NAME
        if slashes > 1 or (slashes == 1 and not is_kind and namespace in (None, first)):
            target = cls.parse(text)
            if namespace not in (None, target.namespace):
                raise InputError(f"{text} is in the namespace {target.namespace}, and -n names {namespace}")
            return [target]
        as_kubectl = cls.parse(f"{default_namespace if namespace is None else namespace}/{text}")
        is_ambiguous = slashes == 1 and namespace is None and len(words) == 1 and _FORM.fullmatch(text)
        return [cls.parse(text), as_kubectl] if is_ambiguous else [as_kubectl]

    @property
    def kind(self) -> Kind | None:
        """The built-in kind, or None for a custom one, which is known only by the owner references of its pods."""
        return _KINDS_BY_NAME.get(self.kind_name)

    def __str__(self) -> str:
        return f"{self.kind_name} {self.namespace}/{self.name}"
