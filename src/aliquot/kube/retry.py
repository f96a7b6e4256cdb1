"""How long to bear with an API server that fails, and deadlines that do not hold its outages against others."""

import math
import time

from aliquot.kube.failures import UnreachableError

OUTAGE_SECONDS = 60
"""For a server that this run has seen up. On k3s and RKE2 the toolkit's own install restarts it."""
BRIEF_SECONDS = 4
"""For one that has never answered, and for credentials that stop working."""
BLIP_SECONDS = 2
"""A failure that lasts longer is an outage, which the cluster's own controllers have felt too."""
RECOVERY_SECONDS = 30
"""What the cluster gets after an outage to win its leases and reconnect."""
MOST_RENEWALS = 3


class RetryPolicy:
    """What one client has seen of its server's health. Its threads share it."""

    def __init__(self, most_seconds: float | None = None, *, is_known_up: bool = False) -> None:
        """`is_known_up` is for a later process of a run whose first one has reached the server."""
        self._outage_seconds = min(most_seconds or math.inf, OUTAGE_SECONDS)
        self._has_given_up = False
        self.is_known_up = is_known_up
        self._last_down = -math.inf
        self.last_outage = -math.inf

    def budget(self, *, brief: bool = False) -> float:
        """Seconds for one request's retries. Once one has spent them, the others get a single try each."""
        if self._has_given_up:
            return 0
        return min(self._outage_seconds, math.inf if self.is_known_up and not brief else BRIEF_SECONDS)

    def note_answer(self) -> None:
        self.is_known_up, self._has_given_up = True, False

    def note_failure(self, since: float, *, is_down: bool = True) -> None:
        """A server that only throttles is not starting anew, but if it goes on, it starves controllers too."""
        now = time.monotonic()
        if is_down:
            self._last_down = now
        if now - since > BLIP_SECONDS:
            self.last_outage = now

    def give_up(self) -> None:
        self._has_given_up = True

    @property
    def was_just_down(self) -> bool:
        return time.monotonic() - self._last_down < RECOVERY_SECONDS

    @property
    def recovery_left(self) -> float:
        return max(0, self.last_outage + RECOVERY_SECONDS - time.monotonic())


class Deadline:
    """Passes only after `seconds` with no outage in them: nobody is late who could not be seen or could not act."""

    def __init__(self, seconds: float, patience: RetryPolicy) -> None:
        self._seconds, self._patience = seconds, patience
        self._began = time.monotonic()
        self._renewals = 0

    def left(self) -> float:
        now = time.monotonic()
        if now >= self._began + self._seconds and self._patience.last_outage > self._began:
            if self._renewals == MOST_RENEWALS:
                raise UnreachableError(
                    f"cannot reach the API server for {self._seconds:g} s on end. Run again when it is steady."
                )
            self._began, self._renewals = now, self._renewals + 1
        return max(0, self._began + self._seconds - now)
