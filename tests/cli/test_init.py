import pytest

from aliquot.inventory.loader import load_spec


@pytest.mark.parametrize(
    ("context", "name"),
    [
        ("research", "research"),
        ("arn:aws:eks:eu-west-1:123456789012:cluster/prod", "prod"),
        ('odd: "{{ 1 + 1 }}" #@no', "no"),
        ("1.10", "1.10"),
    ],
)
def test_the_starter_is_valid_and_keeps_the_context_as_typed(user, context, name):
    assert user.run("init", str(user.folder / "new"), "--context", context)[0] == 0
    inventory = user.folder / "new" / "hosts.yml"
    assert user.run("validate", "-i", str(inventory))[:2] == (0, "1 cluster: 0 errors, 0 warnings\n")
    spec = load_spec(inventory, name)
    assert (spec.context, spec.mode) == (context, "NvFractions")


def test_nothing_is_overwritten(user):
    user.file("ansible.cfg", "mine")
    assert user.run("init", str(user.folder), "--context", "first")[0] == 0
    code, _, err = user.run("init", str(user.folder), "--context", "second")
    assert (code, "hosts.yml: File exists" in err) == (2, True)
    assert load_spec(user.folder / "hosts.yml", "first").context == "first"
    assert (user.folder / "ansible.cfg").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--name", "two words"], "Give --name"),
        (["--pins", "2026-06", "--mode", "HamiCore"], "The first set that has"),
    ],
)
def test_bad_input_writes_nothing(user, options, cause):
    code, _, err = user.run("init", str(user.folder), "--context", "prod", *options)
    assert (code, cause in err, list(user.folder.iterdir())) == (2, True, [])
