"""Defines every deadline of the suite."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields

from aliquot.errors import InputError


@dataclass(frozen=True)
class Timeouts:
    """Each field is how many seconds the suite waits for something. `--wait NAME=SECONDS` overrides one."""

    namespace: float = 120
    """For an earlier run's namespace to go, or a new one to get its ServiceAccount."""
    placement: float = 120
    """For KAI to bind a pod. The binder alone may wait 40 s for a reservation pod, and then tries again."""
    start: float = 300
    """For a bound pod to run. Includes the first pull of the probe's image."""
    step: float = 120
    """For a probe to answer. A kubelet that misses a pod's update catches up within about 90 s."""
    release: float = 90
    """For deleted pods, and then their reservation pod, to go."""
    metrics: float = 60
    """For a probe's usage to show in the enforcer's metrics."""
    orphan: float = 30
    """For KAI to remove a reservation pod whose last fraction has gone, before it counts as orphaned."""
    command: float = 30
    """For a command in a tenant's pod, or on a node."""
    scale_up: float = 900
    """For an autoscaler to bring a node that takes fractions."""
    outage: float = 60
    """For the API server to come back. More than this is not waited."""
    pod_life: float = 1800
    """After this a probe pod ends by itself, even if the run was killed."""
    upgrade: float = 120
    """For site.yml or a rehearsal to give back the cluster's Lease, before the first check."""

    @classmethod
    def overridden(cls, settings: Iterable[str]) -> "Timeouts":
        """Return the default timeouts with each `NAME=SECONDS` applied, or raise InputError."""
        names = [entry.name for entry in fields(cls)]
        chosen = {}
        for setting in settings:
            name, _, text = setting.partition("=")
            try:
                chosen[name] = float(text)
            except ValueError:
                chosen[name] = math.nan
            if name not in names or not 0 < chosen[name] < 10**6:
                raise InputError(
                    f"--wait {setting}: write NAME=SECONDS, above 0, for one of {', '.join(names)}"
                )
        return cls(**chosen)
