"""How each check of the full profile ends on a healthy node with two GPUs, with no pools, queues or opt-ins."""

_WITHOUT_MORE_INVENTORY = {
    "stack": "queues",
    "audit": "inside",
    "node": "driver runtime nri cdi cgroups",
    "scheduling": "scale-from-zero reclaim",
    "pools": "exclusive slice-isolation slices whole-cards policy overlap taints selector",
}
_ON_SIMULATED_GPUS = {"isolation": "time-slicing-cost sm-sharing-cost"}
_NOT_APPLICABLE = {
    "HamiCore": {
        "admission": "disabled-rejects mps conflicting-memory devices-reserved",
        "memory": "metrics burst guarantee sm-sharing",
        "isolation": "sm-sharing-faults compute-modes",
    },
    "NvFractions": {"admission": "disabled-rejects mps"},
}
_KNOWN_LIMITS = {
    "HamiCore": {
        "memory": "from-pool further-contexts pool-cache fork worker-killed worker-exited cleared-environment"
    },
    "NvFractions": {"memory": "managed", "isolation": "sm-sharing-faults"},
}


def expected_outcomes(mode):
    """Return the outcome of each check that does not pass, by id."""
    return (
        _ending("not_applicable", _WITHOUT_MORE_INVENTORY)
        | _ending("not_applicable", _ON_SIMULATED_GPUS)
        | _ending("not_applicable", _NOT_APPLICABLE[mode])
        | _ending("known_limit", _KNOWN_LIMITS[mode])
    )


def not_passed(report):
    """Return the outcome of each check in a report that has not passed, by id."""
    return {check["id"]: check["outcome"] for check in report["checks"] if check["outcome"] != "passed"}


def _ending(outcome, names_by_area):
    return {f"{area}.{name}": outcome for area, names in names_by_area.items() for name in names.split()}
