"""Files that Python, Ansible and Helm each read in their own way, or cannot read."""

import pytest
import yaml

from aliquot.errors import InputError
from aliquot.inventory.loader import load_spec
from aliquot.kube.kubeconfig import find_context
from aliquot.rehearsal.stacks import DeclaredStack
from tests.naming import names
from tests.user import BASE

HOSTS = "gpu_clusters:\n  hosts:\n    prod:\n" + "".join(f"      aliquot_{k}: {v}\n" for k, v in BASE.items())
INI = "[gpu_clusters]\nprod " + " ".join(f"aliquot_{k}={v}" for k, v in BASE.items()) + "\n"
MANY_ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
LONG_ALIASES = f"a: &a {'x' * 100_000}\nb: [{', '.join(['*a'] * 5000)}]\n"


def read(user, text):
    return user.values("kai_scheduler", kai_scheduler_values_files=[user.file("kai.yml", text)])


def problems(user, text):
    return user.problems(kai_scheduler_values_files=[user.file("kai.yml", text)])


def validate(user, name, content):
    code, out, err = user.run("validate", "-i", str(user.folder / user.file(name, content)))
    return code, out + err


def test_a_values_file_means_what_it_means_to_helm(user):
    values = read(user, f"x: [n, y, 1e3, 0o17, 0x_, {'9' * 5000}, 12345678901234567890, 'n']")
    assert values["x"] == [False, True, 1000, 15, "0x_", "9" * 5000, 12345678901234567000, "n"]


def test_where_only_text_will_do_the_spelling_is_kept(user):
    text = """x:
      image: {tag: 1234e56, version: 1.10, cudaVersion: 12.10}
      nodeSelector: {gpu: y, n: 1e3}
      tolerations: [{key: gpu, value: y, tolerationSeconds: 1e2}]
      env: [{name: N, value: n}, {name: UMASK, value: 022}, {name: ID, value: 12345678901234567890}]
    """
    assert read(user, text)["x"] == {
        "image": {"tag": "1234e56", "version": "1.10", "cudaVersion": "12.10"},
        "nodeSelector": {"gpu": "y", "n": "1e3"},
        "tolerations": [{"key": "gpu", "value": "y", "tolerationSeconds": 100}],
        "env": [
            {"name": "N", "value": "n"},
            {"name": "UMASK", "value": "022"},
            {"name": "ID", "value": "12345678901234567890"},
        ],
    }


def test_a_mappings_own_key_beats_a_merged_one_wherever_it_stands(user):
    values = read(user, "a: &a {k: 1}\ndeep: {b: &b {k: 2, <<: *a}}\nc: {<<: *b}")
    assert values["deep"]["b"] == values["c"] == {"k": 2}


def test_a_queue_file_means_what_it_means_to_kubectl(user):
    resources = "{gpu: {limit: -1}, cpu: {quota: 4e3, limit: -1}, memory: {limit: -1}}"
    text = f"apiVersion: scheduling.run.ai/v2\nkind: Queue\nmetadata: {{name: y}}\nspec: {{resources: {resources}}}"
    (queue,) = user.values("tenancy", queue_files=[user.file("queues.yml", text)])["manifests"]
    assert (queue["name"], queue["spec"]["resources"]["cpu"]["quota"]) == ("y", 4000)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_output_of_helm_get_values(user, newline):
    plain = read(user, "{}")
    for text in ("USER-SUPPLIED VALUES:\nnull\n", "null\n"):
        assert read(user, text.replace("\n", newline)) == plain
        assert not problems(user, text)
    for heading in ("USER-SUPPLIED", "COMPUTED"):
        assert read(user, f"{heading} VALUES:{newline}x: 1{newline}") == plain | {"x": 1}
    assert names(problems(user, "COMPUTED VALUES:\n{}\n"), "warning", "--all")
    assert names(problems(user, "USER-SUPPLIED VALUES:\nx: 1\nx: 2\n"), "line 3")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a: 1\nx: !!int hunter2", ["line 2", "!!int"]),
        ("x: !!bool hunter2", ["line 1", "!!bool"]),
        ("password: *hunter2", ["line 1", "quotes"]),
        ("password: !hunter2", ["line 1", "quotes"]),
        ('x: "\\Uffffffff"', ["escape"]),
        ('x: "\\ud800"', ["line 1", "escape"]),
        (LONG_ALIASES, ["16 MiB", "aliases"]),
        ("$ANSIBLE_VAULT;1.1;AES256\n6162", ["encrypted"]),
    ],
    ids=lambda each: each[:20] if isinstance(each, str) else "",
)
def test_an_unusable_values_file_says_why_and_quotes_no_value(user, text, expected):
    (problem,) = problems(user, text)
    assert names(problem, "error", "kai.yml", *expected)
    assert "hunter2" not in problem


@pytest.mark.parametrize(
    ("written", "key"),
    [
        ("{image: {version: 1.10}}", "image.version"),
        ("{image: {tag: 0123}}", "image.tag"),
        ("{env: [{name: AT, value: 12:30}]}", "env.value"),
        ("{podLabels: {cuda: 12.10}}", "podLabels.cuda"),
        ("{since: 2026-01-01T00:00:00Z}", "since"),
        ("{image: {tag: '{{ release }}'}}\n      release: 1.10", "image.tag"),
        ("{image: {tag: 123, version: '1.10'}, ratio: 1.10, mode: 0755}", None),
    ],
)
def test_an_inline_value_that_may_have_lost_its_spelling_gets_a_warning(user, written, key):
    code, output = validate(user, "hosts.yml", f"{HOSTS}      aliquot_kai_scheduler_values: {written}\n")
    warnings = [line for line in output.splitlines() if "Put it in quotes" in line]
    assert (code, len(warnings)) == (0, bool(key))
    assert all(names(line, "warning", key, "line 8") for line in warnings)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("hosts.yml", HOSTS.encode("utf-16"), ["UTF-16", "UTF-8"]),
        ("hosts.yml", HOSTS.encode("utf-16-le"), ["UTF-16", "UTF-8"]),
        ("hosts", INI.encode("utf-16"), ["UTF-16", "UTF-8"]),
        ("hosts.YML", HOSTS, [".yml", "lower case"]),
        ("hosts.ini", INI.encode("utf-8-sig"), ["byte order mark"]),
        ("hosts.yml", f"{HOSTS}# café".encode("latin-1"), ["line 8", "UTF-8"]),
        ("hosts.yml", f"{HOSTS}      x: 0x_", ["line 8", "quotes"]),
        ("hosts.yml", f"{HOSTS}      x: {'9' * 5000}", ["line 8", "quotes"]),
        ("hosts.yml", HOSTS + LONG_ALIASES, ["16 MiB"]),
    ],
    ids=lambda each: "",
)
def test_an_inventory_that_ansible_cannot_read_gets_one_line_with_the_cause(user, name, content, expected):
    code, output = validate(user, name, content)
    assert (code, len(output.splitlines())) == (2, 1)
    assert names(output, name, *expected)


def test_the_cause_is_named_for_a_file_of_variables_too(user):
    (user.folder / "group_vars").mkdir()
    user.file("group_vars/all.yml", "a: b\n".encode("utf-16"))
    code, output = validate(user, "hosts.yml", HOSTS)
    assert code == 2
    assert names(output, "all.yml", "UTF-16")


def test_an_ini_inventory_with_a_comment_in_latin_1_still_works(user):
    assert validate(user, "hosts", f"# café\n{INI}".encode("latin-1"))[0] == 0


@pytest.mark.parametrize(
    "text",
    [f"{MANY_ALIASES}users: [{{name: *a39}}]", LONG_ALIASES, "users: &a [*a]", "[" * 99 + "]" * 99],
    ids=len,
)
def test_a_kubeconfig_is_held_to_the_limits(user, text):
    with pytest.raises(InputError, match=r"aliquot_kubeconfig: .* limit"):
        find_context("prod", user.folder / user.file("kubeconfig", text))


def test_a_kubeconfig_with_bad_syntax_gets_its_line(user):
    with pytest.raises(InputError, match="line 2"):
        find_context("prod", user.folder / user.file("kubeconfig", "users:\n\t- name: a"))


def test_a_kubeconfig_may_use_aliases(user):
    cluster = {"server": "https://127.0.0.1:1"}
    config = {
        "clusters": [{"name": name, "cluster": cluster} for name in "ab"],
        "contexts": [{"name": "prod", "context": {"cluster": "b"}}],
    }
    assert "*id001" in yaml.safe_dump(config)
    assert find_context("prod", user.folder / user.file("kubeconfig", config)).cluster == cluster


def test_a_rehearsals_inventory_keeps_every_kind_of_line_break(tmp_path):
    reasons = {"containerd-version": "a\u2028 b \u2029c\x85d😀"}
    variables = {f"aliquot_{name}": value for name, value in BASE.items()}
    stack = DeclaredStack("prod", variables | {"aliquot_waive": reasons}, tmp_path)
    assert load_spec(stack.write(tmp_path), "prod").waive == reasons


def test_a_path_that_is_too_long_is_bad_input(user):
    long = "x" * 5000
    assert names(user.only_problem(pins=long), "error", "aliquot_pins")
    assert names(user.only_problem(registry_ca_file=long), "error", "aliquot_registry_ca_file")
    assert user.run("validate", "-i", long)[0] == user.run("queues", "--from", long)[0] == 2
