"""The probe as a process, on the stand-in library."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from aliquot_lab.cuda import build
from tests.probe.support import UUIDS, hardware_tests, last, resident, run


def test_the_hardware_tests_pass_on_the_stand_ins_and_write_their_figures(gpu, tmp_path):
    done = hardware_tests(gpu(), tmp_path, f"--libvgpu={build.library_dir() / build.HAMI_LIBRARY}")

    assert done.returncode == 0, done.stdout
    assert "1 skipped" in done.stdout  # sm-sharing, for which there is no stand-in of MPS
    figures = json.loads((tmp_path / "reports/gpu-figures.json").read_text())
    hami = figures["hami_core"]
    assert figures["neighbour_cost"] == {}
    assert (figures["simulated"], figures["failed_tests"], figures["driver"]["further_context_mib"]) == (
        True,
        0,
        416,
    )
    assert (hami["limit_mib"], hami["proof"]["held_mib"], hami["proof"]["cuda_error"]) == (20224, 19806, 2)
    assert hami["after_worker_kill"] == hami["after_worker_exit"] == {"held_mib": 21248, "escaped": True}


def test_the_hardware_tests_fail_for_a_library_that_caps_nothing(gpu, tmp_path):
    not_hami = build.library_dir() / build.NVML_LIBRARY
    done = hardware_tests(
        gpu(), tmp_path, f"--libvgpu={not_hami}", "--figures=out.json", "-k", "other_has_room"
    )

    assert (done.returncode, "sets no limit or did not load" in done.stdout) == (1, True)
    assert json.loads((tmp_path / "out.json").read_text())["failed_tests"] == 1


def test_the_hardware_tests_skip_with_the_reason_when_there_is_no_gpu(gpu, tmp_path):
    done = hardware_tests({**gpu(), "SIM_GPU_VISIBLE": ""}, tmp_path)
    assert "no GPU: cuInit returned CUDA_ERROR_NO_DEVICE (100)" in done.stdout
    assert "passed" not in done.stdout
    assert not (tmp_path / "reports").exists()


def test_an_unloadable_driver_is_its_own_kind_of_error(tmp_path):
    (tmp_path / "libcuda.so.1").touch()
    status, (opened,), _ = run({"LD_LIBRARY_PATH": str(tmp_path)}, "open")
    assert (status, opened["error"]) == (1, "no_driver")


def test_open_lists_every_device_and_uses_the_chosen_one(gpu):
    _, (opened,), _ = run(gpu(visible=UUIDS), "open:device=1")
    assert [device["uuid"] for device in opened["devices"]] == UUIDS
    assert (opened["uuid"], opened["name"]) == (UUIDS[1], "A100 (simulated)")


@pytest.mark.parametrize(("asked", "taken"), [(0, 0), (3, 2), (1023, 1022), (30000, 30000)])
def test_an_allocation_never_passes_its_bound(gpu, asked, taken):
    allocated = last(gpu(), f"allocate:mib={asked}")
    assert (allocated["held_mib"], allocated["cuda_error"]) == (taken, None)


def test_verify_finds_one_changed_byte_in_20_gib(gpu, tmp_path):
    with resident(gpu("victim"), tmp_path / "steps") as victim:
        victim.step("allocate:mib=20480")
        assert victim.step("verify")["wrong_words"] == 0
        last(gpu("vandal", limit_mib=1024, fault="corrupt"), "allocate:mib=1024")
        assert victim.step("verify")["wrong_words"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["explode"], "unknown step 'explode'"),
        (["allocate"], "write allocate:mib=NUMBER"),
        (["allocate:mib=-5"], "write allocate:mib=NUMBER"),
        (["search:mib=2,mark=4294967296"], "write search:mark=NUMBER,mib=NUMBER"),
        (["verify:mib=1"], "write verify"),
        (["--deadline=nan", "open"], "positive number"),
        ([], "give a step"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(gpu, arguments, message):
    status, records, stderr = run(gpu(), *arguments)
    assert (status, records) == (2, [])
    assert message in stderr


def test_a_bad_step_in_the_file_is_answered_and_the_memory_stays(gpu, tmp_path):
    with resident(gpu(), tmp_path / "steps") as probe:
        probe.step("allocate:mib=64")
        assert probe.step("explode")["error"] == "bad_step"
        assert probe.step("verify")["verified_mib"] == 64


def test_the_deadline_ends_a_call_that_hangs(gpu):
    status, records, _ = run(gpu(fault="hang"), "--deadline=1", "open", "allocate:mib=64")
    assert (status, records[-1]) == (3, {"event": "deadline"})


def test_sigterm_ends_a_call_that_hangs(gpu, tmp_path):
    with resident(gpu(fault="hang"), tmp_path / "steps") as probe:
        probe.send("allocate:mib=64")
        with pytest.raises(subprocess.TimeoutExpired):
            probe.process.wait(0.3)
        probe.process.terminate()
        assert (probe.read(), probe.process.wait()) == ({"event": "terminated"}, 0)


def test_as_pid_1_it_stops_on_sigterm_and_its_memory_is_released(gpu, tmp_path):
    unshare = [shutil.which("unshare") or "unshare", "--user", "--pid", "--kill-child"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot make a PID namespace")
    empty = last(gpu("other"))["free_mib"]
    with resident(gpu(), tmp_path / "steps", unshare) as probe:
        probe.step("allocate:mib=8192")
        assert last(gpu("other"))["free_mib"] < empty - 8192
        parent = probe.process.pid
        os.kill(int(Path(f"/proc/{parent}/task/{parent}/children").read_text()), signal.SIGTERM)
        assert (probe.read(), probe.process.wait()) == ({"event": "terminated"}, 0)
    assert last(gpu("other"))["free_mib"] == empty


def test_it_stops_even_when_nobody_reads_its_output(gpu, tmp_path):
    with resident(gpu(), tmp_path / "steps") as probe:
        probe.process.stdout.close()
        probe.process.terminate()
        assert probe.process.wait(30) == 0


def test_computing_goes_on_between_steps_and_keeps_what_it_found(gpu, tmp_path):
    with resident(gpu("victim"), tmp_path / "steps") as victim:
        victim.step("allocate:mib=64")
        victim.step("compute")
        last(gpu("vandal", limit_mib=1024, fault="corrupt"), "allocate:mib=1024")
        verified = victim.step("verify")
    assert verified["rounds"] > 1
    assert verified["wrong_words"] == 1


def test_throughput_counts_whole_batches_for_at_least_the_time_asked(gpu):
    counted = last(gpu(), "throughput:ms=150,blocks=8")
    assert counted["seconds"] >= 0.15
    assert counted["kernels"] in range(8, 10**6, 8)


def test_a_busy_probe_runs_kernels_between_steps_until_it_rests(gpu, tmp_path):
    with resident(gpu(), tmp_path / "steps") as probe:
        probe.step("busy")
        assert probe.step("kernel")["computed"]  # which overwrites the memory that the busy kernels read
        assert probe.step("rest")["kernels"] > 8
        assert probe.step("rest")["error"] == "bad_step"


def test_rest_fails_if_the_kernels_stopped_meanwhile(gpu, tmp_path):
    with resident(gpu(), tmp_path / "steps") as probe:
        probe.step("busy")
        probe.step("fault")
        assert probe.step("rest")["cuda_error"] == 700


@pytest.mark.parametrize(
    "steps",
    [
        ("--no-kernels", "open", "throughput:ms=1"),
        ("--no-kernels", "open", "busy"),
        ("open", "throughput:ms=1,blocks=0"),
        ("open", "busy:blocks=1025"),
        ("open", "busy", "free", "rest"),
    ],
)
def test_a_measurement_that_may_not_run_is_refused(gpu, steps):
    assert run(gpu(), *steps)[1][-1]["error"] == "bad_step"


@pytest.mark.parametrize(
    ("step", "message"),
    [
        *[(f"{name}:process=7", "there is no process 7") for name in ("kill", "exit", "exec", "orphan")],
        ("open:bare=1", "only a new process"),
        ("restart", "only with --state-file"),
    ],
)
def test_a_step_for_the_wrong_process_is_refused(gpu, step, message):
    refused = last(gpu(), step)
    assert (refused["error"], message in refused["message"]) == ("bad_step", True)


def test_a_child_that_crashes_is_reported_and_the_probe_carries_on(gpu):
    steps = "open", "open:process=1", "allocate:process=1,mib=64", "kernel:process=1", "kernel"
    status, records, _ = run(gpu(fault="crash"), *steps)
    assert [record.get("error") for record in records] == [None, None, "died", "died", None]
    assert status == 1


def test_after_a_restart_the_probe_answers_that_step_and_goes_on(gpu, tmp_path):
    arguments = f"--state-file={tmp_path / 'state'}", "open", "restart", "memory", "open"

    first_status, first, _ = run(gpu(), *arguments)
    _, second, _ = run(gpu(), *arguments)

    assert (first_status, [record["index"] for record in first]) == (4, [0])
    assert [(record["index"], record["ok"]) for record in second] == [(1, True), (2, False), (3, True)]


def test_an_orphaned_worker_ends_with_the_probe(gpu):
    """It shares the probe's stderr, and `run` returns only when that is closed."""
    empty = last(gpu("other"))["free_mib"]
    assert last(gpu(), "open:process=1", "allocate:process=1,mib=64", "orphan:process=1")["status"] == -9
    assert last(gpu("other"))["free_mib"] == empty


def test_a_step_for_an_orphaned_workers_parent_is_refused(gpu):
    assert last(gpu(), "open:process=1", "orphan:process=1", "memory:process=1")["error"] == "died"


def test_a_childs_error_is_passed_on(gpu):
    status, (refused,), _ = run(gpu(), "verify:process=1")
    assert (status, refused["step"], refused["error"]) == (1, "verify:process=1", "bad_step")


def test_a_computing_child_ends_with_its_parent(gpu):
    """It shares the parent's stderr, and `run` returns only when that is closed."""
    empty = last(gpu("other"))["free_mib"]
    assert last(gpu(), "open:process=1", "allocate:process=1,mib=64", "compute:process=1")["ok"]
    assert last(gpu("other"))["free_mib"] == empty


def test_inspect_shows_the_limits_variables_the_files_and_the_library_and_nothing_else(gpu, tmp_path):
    (tmp_path / "params").write_bytes(b"RegistryDwords: \xff\n" + b"x" * 10_000)
    files = [
        f"--file={name}={tmp_path / path}" for name, path in (("a", "params"), ("b", "."), ("c", "none"))
    ]
    environment = {
        "NVIDIA_GPU_MEMORY_LIMIT": "512",
        "A_TOKEN": "secret",
        "CONTAINER_VGPU_MOUNT": str(tmp_path),
    }

    (bare,) = run(environment, *files, "inspect")[1]
    (preloaded,) = run(gpu(enforcer="hami", limit_mib=2048), "inspect")[1]

    assert bare["variables"] == {"NVIDIA_GPU_MEMORY_LIMIT": "512"}
    assert [each.get("error") or len(each["text"]) for each in bare["files"].values()] == [
        8192,
        "EISDIR",
        "ENOENT",
    ]
    assert (bare["library"], preloaded["library"]) == ({"loaded": False, "error": "ENOENT"}, {"loaded": True})
    assert run({}, "--file=unnamed", "inspect")[0] == 2
