"""Finds out whether a pod is harmed by what happens to the other pod on its card."""

from aliquot.suite.gpu.booked_card import BookedCard
from aliquot.suite.outcomes import CheckResult, Untested
from aliquot.suite.pods.probes import ProbePod, ProbeProcess

DATA_MIB = 512


class Neighbour:
    """This is the card's pod B, which holds data and runs kernels over it until `harm` is called."""

    def __init__(self, card: BookedCard, result: CheckResult) -> None:
        self._card, self._result, self.pod = card, result, card.b
        result.record(**card.evidence, pod=self.pod.name)
        if self.pod.attempt(f"allocate:mib={DATA_MIB}").get("held_mib") != DATA_MIB:
            raise Untested(f"{card.node}: {self.pod} could not allocate {DATA_MIB} MiB for its data.")
        if not (started := self.pod.attempt("compute"))["ok"]:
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

    def expect_unharmed(self, event: str) -> None:
        """Pass the check if the pod came through the event unharmed, and fail it otherwise."""
        harm = self.harm()
        self._result.expect(
            not harm,
            f"{self._card.node}: {harm} after {event}.",
            f"Stop sharing {self._card.uuid}, and check its driver.",
        )
        self._result.passed(f"{self.pod} kept its {DATA_MIB} MiB and kept computing after {event}")


def provoke_fault(card: BookedCard, culprit: ProbePod | ProbeProcess, result: CheckResult) -> str:
    """Have a kernel of `culprit` write to address 0, and return a description of that event."""
    fault = culprit.step("fault")
    result.record(cuda_error=fault["cuda_error"])
    if not fault["cuda_error"]:
        raise Untested(f"{card.node}: a kernel of {culprit} wrote to address 0, and CUDA saw no fault.")
    return f"a kernel of {culprit} faulted with {fault['cuda_error_name']}"
