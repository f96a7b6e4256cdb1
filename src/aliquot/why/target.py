"""What the user asks about."""

import re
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
_SPELLINGS = {
    spelling: kind
    for kind, short in zip(
        (kinds.POD, *WORKLOADS), ("po", "deploy", "rs", "sts", "ds", "job", "cj"), strict=True
    )
    for spelling in (short, kind.kind.lower(), kind.plural)
}
_FORM = re.compile(r"([a-z0-9][a-z0-9-]*)/(?:([A-Za-z][A-Za-z0-9.-]*)/)?([a-z0-9][a-z0-9.-]*)")


@dataclass(frozen=True)
class Target:
    namespace: str
    name: str
    word: str = "pod"
    """Its kind in lower case."""

    @classmethod
    def parse(cls, text: str) -> "Target":
        if not (match := _FORM.fullmatch(text)):
            raise InputError(
                f"expected NAMESPACE/POD or NAMESPACE/KIND/NAME, such as ml/deployment/api, found {text!r}"
            )
        word = (match[2] or "pod").lower().partition(".")[0]
        return cls(match[1], match[3], _SPELLINGS[word].kind.lower() if word in _SPELLINGS else word)

    @property
    def kind(self) -> Kind | None:
        """None for a custom kind, which is known only by the owner references of its pods."""
        return _SPELLINGS.get(self.word)

    def __str__(self) -> str:
        return f"{self.word} {self.namespace}/{self.name}"
