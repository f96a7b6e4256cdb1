"""Checks that a container that requests no GPU sees none."""

from dataclasses import replace

from aliquot.suite import NO_GPU, SHARING, CheckResult, GpuNeed, NodeUnderTest, Untested, check
from aliquot.suite.pods.probe_specs import PROBE
from aliquot.suite.pods.probes import ProbePod

SIDECAR = "sidecar"
NO_DEVICE = (None, 34, 100)
"""CUDA's errors where there is no GPU: no driver to give one, a stub library, no device."""


@check(
    "isolation.sidecar",
    "A fraction pod's other container sees no GPU.",
    modes=SHARING,
    gpu_need=GpuNeed.SMALL_FRACTIONS,
)
def test_a_sidecar_sees_no_gpu(node: NodeUnderTest, result: CheckResult) -> None:
    pod = node.place(replace(node.any_fraction(), name="paired", containers=(PROBE, SIDECAR)))
    pod.await_start()
    own = pod.step("devices")
    result.record(gpus_in_main_container=len(own["devices"]))

    expect_no_gpu(pod.in_container(SIDECAR), result)

    if not own["devices"]:
        raise Untested(f"{node.name}: {pod} has no GPU in any container ({own['cause']}).")


@check(
    "isolation.no-request", "A pod that asks for no GPU sees none.", whole_gpus=True, gpu_need=GpuNeed.NOTHING
)
def test_a_pod_that_asks_for_nothing_sees_no_gpu(node: NodeUnderTest, result: CheckResult) -> None:
    pod = node.place(NO_GPU)
    pod.await_start()

    expect_no_gpu(pod, result)


def expect_no_gpu(probe: ProbePod, result: CheckResult) -> None:
    """Pass if the probe sees no GPU. It only lists them, with no enforcer loaded, so it disturbs none."""
    listed = probe.step("devices")
    uuids = [device["uuid"] for device in listed["devices"]]
    result.record(node=probe.node, pod=probe.name, gpus=len(uuids), cause=listed["cause"])
    result.expect(
        not uuids,
        f"{probe.node}: {probe} asked for no GPU and sees {', '.join(uuids)}, with no limit.",
        "Check the node's "
        "default runtime, and whether aliquot_probe_image sets NVIDIA_VISIBLE_DEVICES, as CUDA images do.",
    )
    if listed["cuda_error"] not in NO_DEVICE:
        raise Untested(f"{probe.node}: {probe} has a driver, which could not list GPUs: {listed['cause']}.")
    result.passed(f"{probe} sees no GPU")
