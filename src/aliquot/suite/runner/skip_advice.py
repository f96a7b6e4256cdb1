"""Words the next step for the checks that find too few idle GPUs, on a cluster that may never have more."""

import json
from collections.abc import Collection, Mapping
from dataclasses import replace

from aliquot.suite import skips
from aliquot.suite.outcomes import CheckResult, NoFreeGpu

_REASON = "too few idle GPUs"


class SkipAdvice:
    """This gives all such checks of a run the same next step, so that one line skips them all."""

    def __init__(self, skipped: Mapping[str, str]) -> None:
        self._skipped = skipped
        """The inventory's own skips, which the line keeps."""
        self._results: dict[str, CheckResult] = {}

    def line(self, check_ids: Collection[str]) -> str:
        """Return the next step, with the flags and the variable that skip these checks."""
        flags = " ".join(f"--skip {check_id}" for check_id in check_ids)
        value = json.dumps({**self._skipped, **dict.fromkeys(check_ids, _REASON)}, ensure_ascii=False)
        return (
            f"Free a GPU, or leave out what needs one with `{flags}`, "
            f"or in the inventory with `{skips.VARIABLE}: {value}`."
        )

    def add(self, check_id: str, result: CheckResult, no_room: NoFreeGpu) -> NoFreeGpu:
        """Return the exception that ends one more such check, and put its id into the results of the earlier ones."""
        self._results[check_id] = result
        next_step = self.line(self._results)
        for earlier in self._results.values():
            if earlier.finding:
                earlier.message = earlier.message.replace(earlier.finding.next_step, next_step)
                earlier.finding = replace(earlier.finding, next_step=next_step)
        return NoFreeGpu(no_room.finding.message, next_step)
