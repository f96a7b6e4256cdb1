"""Describes the values that several modules return, for ansible-doc."""

from aliquot.util.trees import Tree


def returned(kind: str, description: str, when: str = "success", **contains: Tree) -> Tree:
    """Return one entry of a module's RETURN. `contains` describes the keys of a dictionary."""
    return {"description": description, "returned": when, "type": kind} | (
        {"contains": contains} if contains else {}
    )


STEP = {"msg": returned("str", "What the step did, which may be empty, or why it failed.", "always")}

_FOR_LATER_STEPS = "It is for the later steps, and may change in any release."
PLAN_TEXT = STEP | {
    "plan": returned("str", "The plan as `--diff` shows it, with secrets masked."),
    "cluster_uids": returned("dict", f"Which cluster the plan was made for. {_FOR_LATER_STEPS}"),
}
PLAN = PLAN_TEXT | {
    "outline": returned(
        "dict",
        "What is left to write. Its other keys are for the later steps, and may change in any release.",
        has_work=returned("bool", "Whether the plan changes anything."),
        mode=returned("str", "The sharing mode that the inventory declares."),
        roles=returned("list", "The roles that the plan is for, in order."),
        restarts_driver=returned("bool", "Whether the plan restarts the GPU driver."),
    ),
    "play": returned("str", f"Which play made the plan. {_FOR_LATER_STEPS}"),
}
