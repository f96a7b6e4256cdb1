"""Finds out whether a pod is harmed by what happens to the other pod on its card."""

from aliquot.suite.gpu.booked_card import BookedCard
from aliquot.suite.outcomes import CheckResult, Untested
from aliquot.suite.pods.probes import ProbePod, ProbeProcess

DATA_MIB = 512
SMALL_DATA_MIB = 32
"""Beside tenants the data is copied to the host to be compared, and comes out of the prober's margin."""


class Neighbour:
    """This is the card's pod B, which holds data until `harm` is called, and on an idle card runs kernels over it."""

    def __init__(self, card: BookedCard, result: CheckResult) -> None:
        self._card, self._result, self.pod = card, result, card.b
        self.data_mib = SMALL_DATA_MIB if card.is_beside_tenants else DATA_MIB
        result.record(**card.evidence, pod=self.pod.name)
        if self.pod.attempt(f"allocate:mib={self.data_mib}").get("held_mib") != self.data_mib:
            raise card.was_full(
                f"{card.node}: {self.pod} could not allocate {self.data_mib} MiB for its data."
            )
        if not card.is_beside_tenants and not (started := self.pod.attempt("compute"))["ok"]:
            raise Untested(f"{card.node}: {self.pod} could not start to compute: {started['message']}.")
        card.booking()

    def harm(self) -> str | None:
        """Return how the pod's data or its context was damaged, or None if neither was."""
        data = self.pod.attempt("verify")
        if not data["ok"]:
            self._result.record(neighbour_error=data["cuda_error"])
            return f"{self.pod} could no longer compute ({data['message']})"
        self._result.record(**{key: data[key] for key in ("verified_mib", "wrong_words", "rounds")})
        return f"{data['wrong_words']:,} words changed in {self.pod}" if data["wrong_words"] else None

    def expect_unharmed(self, event: str, next_step: str = "Check its driver.") -> None:
        """Pass the check if the pod came through the event unharmed, and fail it otherwise."""
        harm = self.harm()
        self._result.expect(
            not harm,
            f"{self._card.node}: {harm} after {event}.",
            f"Stop sharing {self._card.uuid}. {next_step}",
        )
        also = "its context" if self._card.is_beside_tenants else "kept computing"
        self._result.passed(f"{self.pod} kept its {self.data_mib} MiB and {also} after {event}")


def provoke_fault(card: BookedCard, culprit: ProbePod | ProbeProcess, result: CheckResult) -> str:
    """Have a kernel of `culprit` write to address 0, and return a description of that event."""
    fault = culprit.step("fault")
    result.record(cuda_error=fault["cuda_error"])
    if not fault["cuda_error"]:
        raise Untested(f"{card.node}: a kernel of {culprit} wrote to address 0, and CUDA saw no fault.")
    return f"a kernel of {culprit} faulted with {fault['cuda_error_name']}"
