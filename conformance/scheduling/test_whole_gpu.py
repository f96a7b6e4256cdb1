"""Checks that a pod can get a whole GPU and compute on it."""

from aliquot.suite import CheckResult, NodeUnderTest, Profile, check

SAMPLE_MIB = 256


@check(
    "scheduling.whole-gpu",
    "A pod that asks for a whole GPU gets one, and computes on it.",
    whole_gpus=True,
    profile=Profile.SMOKE,
)
def test_a_whole_gpu_pod_runs(node: NodeUnderTest, result: CheckResult) -> None:
    pod = node.whole_gpu()
    device, gpus = pod.device, len(pod.device["devices"])
    result.record(node=pod.node, gpu_uuid=device["uuid"], gpu_name=device["name"], pod=pod.name)

    held_mib = pod.step(f"allocate:mib={SAMPLE_MIB}")["held_mib"]
    wrong_words = pod.step("verify")["wrong_words"]

    result.record(gpus=gpus, total_mib=device["total_mib"], held_mib=held_mib, wrong_words=wrong_words)
    result.expect(gpus == 1, f"{pod.node}: {pod} asked for 1 GPU and sees {gpus}.", "Check the GPU runtime.")
    result.expect(
        (held_mib, wrong_words) == (SAMPLE_MIB, 0),
        f"{pod.node}: {pod} got {held_mib} of {SAMPLE_MIB} MiB on {device['uuid']}, and {wrong_words:,} "
        "words read back wrong.",
        "Check the card, and for processes on it from outside Kubernetes.",
    )
    result.passed(f"{pod} ran a kernel on {device['uuid']}, which has {device['total_mib']:,} MiB")
