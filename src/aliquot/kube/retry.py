"""Decides how long to retry an API server that fails, and gives deadlines that start over after its outages."""

import math
import time

from aliquot.kube.failures import UnreachableError

OUTAGE_SECONDS = 60
"""How long to retry a server that this run has seen up. On k3s and RKE2 the toolkit's own install restarts it."""
BRIEF_SECONDS = 4
"""How long to retry a server that has never answered, and credentials that stop working."""
MIN_OUTAGE_SECONDS = 2
"""A failure that lasts longer is an outage, which the cluster's own controllers have had too."""
RECOVERY_SECONDS = 30
"""How long the cluster's controllers get after an outage to win their leases and reconnect."""
MAX_RENEWALS = 3


class RetryPolicy:
    """Tracks one API server's health, and from it how long a request is retried. A client's threads share it."""

    def __init__(self, most_seconds: float | None = None, *, is_known_up: bool = False) -> None:
        """Retry for at most `most_seconds`. Set `is_known_up` if an earlier process of the run reached the server."""
        self._outage_seconds = min(most_seconds or math.inf, OUTAGE_SECONDS)
        self._has_given_up = False
        self.is_known_up = is_known_up
        self._last_down = -math.inf
        self.last_outage = -math.inf

    def budget(self, *, brief: bool = False) -> float:
        """Return the seconds for one request's retries. Once one has spent them, the others get one attempt each."""
        if self._has_given_up:
            return 0
        return min(self._outage_seconds, math.inf if self.is_known_up and not brief else BRIEF_SECONDS)

    def note_answer(self) -> None:
        """Record that the server has answered."""
        self.is_known_up, self._has_given_up = True, False

    def note_failure(self, since: float, *, is_down: bool = True) -> None:
        """Record a request that has failed since `since`. Throttling is no restart, but is an outage if it lasts."""
        now = time.monotonic()
        if is_down:
            self._last_down = now
        if now - since > MIN_OUTAGE_SECONDS:
            self.last_outage = now

    def give_up(self) -> None:
        """Stop retrying requests until the server answers again."""
        self._has_given_up = True

    @property
    def was_just_down(self) -> bool:
        return time.monotonic() - self._last_down < RECOVERY_SECONDS

    @property
    def recovery_left(self) -> float:
        """Return the seconds for which the cluster may still be recovering from the last outage."""
        return max(0, self.last_outage + RECOVERY_SECONDS - time.monotonic())


class Deadline:
    """A deadline that passes only after `seconds` with no outage of the API server, during which nothing can act."""

    def __init__(self, seconds: float, retry_policy: RetryPolicy) -> None:
        self._seconds, self._retry_policy = seconds, retry_policy
        self._began = time.monotonic()
        self._renewals = 0

    def left(self) -> float:
        """Return the seconds that are left, or raise UnreachableError if outages keep renewing them."""
        now = time.monotonic()
        if now >= self._began + self._seconds and self._retry_policy.last_outage > self._began:
            if self._renewals == MAX_RENEWALS:
                raise UnreachableError(
                    f"cannot reach the API server for {self._seconds:g} s in a row. Run again when it is stable."
                )
            self._began, self._renewals = now, self._renewals + 1
        return max(0, self._began + self._seconds - now)
