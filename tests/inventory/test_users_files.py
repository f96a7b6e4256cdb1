"""Files as users bring them from guides and from earlier installs."""

import pytest
import yaml

from tests.naming import names

UNSET_LIMITS = """
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata: {name: faculty}
spec:
  resources:
    cpu: {quota: 4000, limit: 8000}
    gpu: {quota: 2, limit: 4}
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata: {name: robotics}
spec:
  parentQueue: faculty
  resources:
    cpu: {quota: 2000}
    gpu: {quota: 1, overQuotaWeight: 1}
"""
WRONG_UNITS = """
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata: {name: audio}
spec:
  resources:
    cpu: {quota: 16, limit: -1}
    memory: {quota: 256Gi, limit: -1}
    gpu: {quota: 2, limit: -1, overQuotaWeight: 1.5}
"""
OLD_KAI_VALUES = {
    "global": {"gpuSharing": True},
    "admission": {"gpuFractionRuntimeClassName": None},
    "binder": {"resourceReservation": {"runtimeClassName": "nvidia"}},
}
OWN_TOLERATION = {"key": "accelerator", "operator": "Exists", "effect": "NoSchedule"}
OPERATOR_VALUES = {
    "operator": {"defaultRuntime": "containerd"},
    "toolkit": {"env": [{"name": "NVIDIA_RUNTIME_SET_AS_DEFAULT", "value": True}]},
    "daemonsets": {"tolerations": [OWN_TOLERATION]},
}


def test_an_unset_limit_is_reported_for_each_queue_and_resource_and_stays_unset(user):
    files = [user.file("queues.yml", UNSET_LIMITS)]
    found = user.problems(queue_files=files)
    assert [line.split(": ")[2:4] for line in found] == [
        ["queue faculty", "spec.resources.memory.limit"],
        ["queue robotics", "spec.resources.gpu.limit"],
        ["queue robotics", "spec.resources.cpu.limit"],
        ["queue robotics", "spec.resources.memory.limit"],
    ]
    assert all(names(line, 0, "limit: -1") for line in found)
    manifests = user.values("tenancy", queue_files=files)["manifests"]
    assert manifests[1]["spec"]["resources"]["gpu"] == {"quota": 1, "overQuotaWeight": 1}


def test_wrong_units_get_the_number_that_was_meant(user):
    cores, memory = user.problems(queue_files=[user.file("queues.yml", WRONG_UNITS)])
    assert cores.startswith("warning")
    assert names(cores, "spec.resources.cpu.quota", "16 millicores", "16 cores", 16000)
    assert memory.startswith("error")
    assert names(memory, "spec.resources.memory.quota", "256Gi", "MB", 274878)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", ["queues.yml", "no Queue"]),
        (
            "apiVersion: v1\nkind: Namespace\nmetadata: {name: a}",
            ["Queue", "scheduling.run.ai/v2", "Namespace"],
        ),
        (
            WRONG_UNITS.replace("256Gi", "0").replace("gpu:", "gpus:"),
            ["gpus:", "gpu?"],
        ),
        (WRONG_UNITS + "    gpu: {quota: 1}\n", ["line 10", "gpu", "twice"]),
        ("kind: Queue\nmetadata:\xa0{name: a}", ["line 2", "no-break"]),
        ("name: caf\xe9".encode("latin-1"), ["line 1", "UTF-8"]),
    ],
)
def test_a_queue_file_that_cannot_be_applied_says_why(user, content, expected):
    assert names(user.problems(queue_files=[user.file("queues.yml", content)]), *expected)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(user, encoding):
    expected = user.values("tenancy", queue_files=[user.file("queues.yml", UNSET_LIMITS)])
    saved = user.file("queues.yml", UNSET_LIMITS.replace("\n", "\r\n").encode(encoding))
    assert user.values("tenancy", queue_files=[saved]) == expected


def test_values_from_an_older_kai(user):
    settings = {"pins": "2026-10", "kai_scheduler_values_files": [user.file("kai.yml", OLD_KAI_VALUES)]}
    dead, null, deprecated = user.problems(**settings)
    assert names(
        dead, "warning", "kai.yml: binder.resourceReservation.runtimeClassName", "binder.runtimeClassName"
    )
    assert names(null, "error", "kai.yml: admission.gpuFractionRuntimeClassName", "null", '""')
    assert names(deprecated, "warning", "kai.yml: global.gpuSharing", "aliquot_sharing_mode")
    against_the_mode = user.problems(**settings, sharing_mode="Disabled")
    assert names(against_the_mode, "error", "global.gpuSharing", "true", "aliquot_sharing_mode: Disabled")


def test_gpu_operator_values_are_added_to_ours(user):
    settings = {"platform": "rke2", "gpu_operator_values_files": [user.file("operator.yml", OPERATOR_VALUES)]}
    assert names(user.only_problem(**settings), "warning", "operator.yml: operator.defaultRuntime")
    values = user.values("gpu_operator", **settings)
    assert values["toolkit"]["env"] == [
        {"name": "CONTAINERD_SOCKET", "value": "/run/k3s/containerd/containerd.sock"},
        {"name": "NVIDIA_RUNTIME_SET_AS_DEFAULT", "value": "true"},
    ]
    assert [each["key"] for each in values["daemonsets"]["tolerations"]] == ["nvidia.com/gpu", "accelerator"]
    assert OWN_TOLERATION in user.values("gpu_fractioning", **settings)["daemonTolerations"]


def test_a_values_file_is_never_templated_and_inline_values_win(user):
    files = [user.file("kai.yml", "note: '{{ $labels.pod }}'\nwhen: 2026-01-01\nwinner: file\nid: '1e3'")]
    values = user.values(
        "kai_scheduler",
        kai_scheduler_values_files=files,
        kai_scheduler_values={"winner": "{{ inventory_hostname }}"},
    )
    assert [values[key] for key in ("note", "when", "winner", "id")] == [
        "{{ $labels.pod }}",
        "2026-01-01",
        "prod",
        "1e3",
    ]


def test_queues_saved_from_a_cluster_read_like_the_manifests(user):
    expected = user.values("tenancy", queue_files=[user.file("queues.yml", UNSET_LIMITS)])
    items = list(yaml.safe_load_all(UNSET_LIMITS))
    for item in items:
        item["status"] = {"childQueues": []}
        item["metadata"] |= {
            "uid": "1",
            "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"},
        }
    saved = user.file("queues.yml", {"apiVersion": "v1", "kind": "List", "items": items})
    assert user.values("tenancy", queue_files=[saved]) == expected


def test_values_in_several_documents_merge_and_a_version_keeps_its_digits(user):
    text = "USER-SUPPLIED VALUES:\ndriver: {version: 550.120}\n---\ndriver: {kernelModuleType: open}\n---\n"
    settings = {"sharing_mode": "Disabled", "gpu_operator_values_files": [user.file("values.yml", text)]}
    values = user.values("gpu_operator", **settings)
    assert values["driver"] == {"version": "550.120", "kernelModuleType": "open"}
    assert set(values) == {"driver", "daemonsets"}


def test_a_toleration_of_the_same_taint_replaces_ours(user):
    own = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule", "value": ""}
    values = user.values("gpu_operator", gpu_operator_values={"daemonsets": {"tolerations": [own]}})
    assert values["daemonsets"]["tolerations"] == [own]


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a: " + "x" * 2**20, "1 MiB"),
        ("a: " + "[" * 5000 + "]" * 5000, "50 levels"),
        (ALIAS_BOMB, "200,000 nodes"),
        ("a: &a [*a]", "200,000 nodes"),
    ],
    ids=["size", "depth", "aliases", "cycle"],
)
def test_a_file_past_a_limit_is_refused(user, content, expected):
    assert names(
        user.only_problem(kai_scheduler_values_files=[user.file("values.yml", content)]), "error", expected
    )


def test_inline_values_past_a_limit_are_refused(user):
    code, _, err = user.run("validate", "-i", user.inventory(kai_scheduler_values=yaml.safe_load(ALIAS_BOMB)))
    assert code == 2
    assert names(err, "hosts.yml", "200,000 nodes")


def test_a_setting_means_the_same_however_it_was_typed(user):
    usual = {"sharing_mode": "HamiCore", "platform": "rke2", "driver_version": "570.144"}
    typed = {"sharing_mode": " hamicore", "platform": "RKE2", "driver_version": 570.144, "sm_sharing": "True"}
    typed |= {"kai_scheduler_version": "0.18.9", "hami_isolator_version": "V1.1.0"}
    assert user.problems(**typed) == []
    for component in ("gpu_operator", "kai_scheduler"):
        assert user.values(component, **typed) == user.values(component, **usual)


def test_ini_and_directory_inventories_read_like_yaml(user):
    expected = user.values("kai_scheduler")
    (user.folder / "fleet" / "group_vars").mkdir(parents=True)
    user.file("fleet/hosts.ini", "[gpu_clusters]\nprod aliquot_context=prod aliquot_pins=2026-11\n")
    user.file(
        "fleet/group_vars/gpu_clusters.yml",
        {"aliquot_sharing_mode": "NvFractions", "aliquot_platform": "generic"},
    )
    for source in ("fleet", "fleet/hosts.ini"):
        assert (
            yaml.safe_load(user.run("values", "-i", str(user.folder / source), "prod", "kai_scheduler")[1])
            == expected
        )


def test_a_key_that_is_misspelt_or_given_twice_is_named_with_its_file(user):
    inventory = user.inventory()
    (user.folder / "host_vars").mkdir()
    user.file("host_vars/prod.yml", "aliquot_rehearsal: true\naliquot_queue: []\n")
    out = user.run("validate", "-i", inventory)[1]
    assert names(out, "aliquot_queue", "aliquot_queues?", f"{user.folder}/host_vars/prod.yml, line 2")
    user.file("host_vars/prod.yml", "aliquot_pins: 2026-10\naliquot_pins: 2026-11\n")
    code, out, _ = user.run("validate", "-i", inventory)
    assert code == 2
    assert "duplicate mapping key 'aliquot_pins'" in out
    assert "host_vars/prod.yml" in out


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("\taliquot_pins: 2026-11", "YAML"),
        ("      aliquot_pins:\xa02026-11", "no-break"),
    ],
)
def test_bad_syntax_in_an_inventory_is_placed_and_not_quoted(user, line, expected):
    text = f"gpu_clusters:\n  hosts:\n    prod:\n      token: !unsafe hunter2\n{line}\n      a: b\n"
    code, out, err = user.run("validate", "-i", str(user.folder / user.file("hosts.yml", text)))
    assert code == 2
    assert names(err, "hosts.yml, line 5", expected)
    assert "hunter2" not in out + err


def test_an_empty_values_file_is_a_warning_unless_it_says_so(user):
    assert names(
        user.only_problem(kai_scheduler_values_files=[user.file("values.yml", "")]), "warning", "values.yml"
    )
    for text in ("{}", "# nothing yet"):
        assert user.problems(kai_scheduler_values_files=[user.file("values.yml", text)]) == []


def test_a_template_is_evaluated_at_any_depth_and_unsafe_text_is_not(user):
    inventory = user.inventory()
    (user.folder / "host_vars").mkdir()
    text = "aliquot_kai_scheduler_values: {a: [{b: '{{ 1 + 1 }}'}], c: !unsafe '{{ 1 + 1 }}'}"
    user.file("host_vars/prod.yml", text)
    values = yaml.safe_load(user.run("values", "-i", inventory, "prod", "kai_scheduler")[1])
    assert (values["a"], values["c"]) == ([{"b": 2}], "{{ 1 + 1 }}")
