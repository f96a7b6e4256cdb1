"""Starts the shared labs of one pytest process, lends them to tests, and resets them."""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from urllib3.exceptions import HTTPError

from aliquot_lab.lifecycle import Lab, LabError
from tests.lab.driver import Refused
from tests.shared_labs.baseline import Baseline, CannotRestore


@dataclass
class _SharedLab:
    lab: Lab
    baseline: Baseline
    stop: ExitStack = field(repr=False)
    borrowers: int = 0


class LabPool:
    """The running shared labs, at most one for each ``LabSpec``."""

    def __init__(self, new_directory):
        self._new_directory = new_directory
        self._labs = {}

    @contextmanager
    def borrow(self, spec):
        """Yield the lab of ``spec`` as it was when it was new.

        Loans may nest, as when a module's fixture holds the lab. Only the outermost one resets it.
        """
        shared = self._labs.get(spec)
        if not (shared and (shared.borrowers or self._reset(spec))):
            shared = self._labs[spec] = self._start(spec)
        shared.borrowers += 1
        try:
            yield shared.lab
        finally:
            shared.borrowers -= 1

    def stop_unused(self):
        """Stop the labs that nobody has borrowed, since even an idle lab takes CPU."""
        for spec in [spec for spec, shared in self._labs.items() if not shared.borrowers]:
            self._labs.pop(spec).stop.close()

    def _start(self, spec):
        with ExitStack() as stack:
            lab = stack.enter_context(spec.running(self._new_directory()))
            return _SharedLab(lab, Baseline(lab), stack.pop_all())

    def _reset(self, spec):
        """Restore a lab's baseline, or else stop the lab. Return whether it still runs."""
        try:
            self._labs[spec].baseline.restore()
        except (CannotRestore, LabError, Refused, HTTPError, AssertionError) as error:
            print(f"The lab {spec} is replaced, since it could not be reset: {error}")
            self._labs.pop(spec).stop.close()
        return spec in self._labs
