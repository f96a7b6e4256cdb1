"""Two halves of GPU 0 under the libvgpu.so that --libvgpu names. Together they fill the card.

An escape that HAMi-core is known to have ends its test as an expected failure, since newer builds have fixed some.
"""

import pytest

OVERSHOOT_MIB = CONTEXT_ALLOWANCE_MIB = 1024


@pytest.fixture(scope="module")
def library(request):
    if not (path := request.config.getoption("libvgpu")):
        pytest.skip("--libvgpu names no build of HAMi-core")
    if not path.is_file():
        pytest.fail(f"--libvgpu names {path}, which is not a file", pytrace=False)
    return path.resolve()


@pytest.fixture(scope="module")
def measured(library, figures, device):
    figures["hami_core"] |= {"library": library.name, "limit_mib": device["total_mib"] // 2}
    return figures["hami_core"]


@pytest.fixture
def limit_mib(measured):
    return measured["limit_mib"]


@pytest.fixture
def half(library, limit_mib, resident, tmp_path_factory):
    """Return a function that starts a probe as the isolator would start a container, with its GPU open."""

    def start():
        folder = tmp_path_factory.mktemp("container")
        link = folder / "libvgpu.so"  # LD_PRELOAD cannot hold a path with a space, as the user's may have
        link.symlink_to(library)
        step = resident(
            LD_PRELOAD=str(link),
            CUDA_REDIRECT=str(link),
            CUDA_DEVICE_MEMORY_LIMIT=f"{limit_mib}m",
            CUDA_DEVICE_MEMORY_SHARED_CACHE=str(folder / "cudevshr.cache"),
        )
        total_mib = step("open")["total_mib"]
        assert total_mib == limit_mib, (
            f"CUDA reports {total_mib:,} MiB, so {library} sets no limit or did not load"
        )
        return step

    return start


def expect_within(limit_mib, held_mib, how):
    if held_mib > limit_mib:
        pytest.xfail(f"{held_mib:,} MiB were held under a limit of {limit_mib:,} MiB, {how}")
    assert held_mib >= limit_mib - 3 * CONTEXT_ALLOWANCE_MIB


def test_a_half_is_stopped_at_its_limit_while_the_other_has_room_and_keeps_its_data(
    half, limit_mib, measured
):
    taker, neighbour = half(), half()
    neighbour("allocate:mib=512")

    attempt = taker(f"allocate:mib={limit_mib + OVERSHOOT_MIB}")
    room_mib = neighbour(f"allocate:mib={attempt['refused_mib']}")["allocated_mib"]
    wrong_words = neighbour("verify")["wrong_words"] + taker("verify")["wrong_words"]

    measured["proof"] = {key: attempt[key] for key in ("held_mib", "refused_mib", "cuda_error")}
    measured["proof"] |= {"room_mib": room_mib, "wrong_words": wrong_words}
    assert limit_mib - CONTEXT_ALLOWANCE_MIB <= attempt["held_mib"] <= limit_mib
    assert (attempt["cuda_error"], room_mib, wrong_words) == (2, attempt["refused_mib"], 0)


@pytest.mark.parametrize("way", ["vmm", "pool", "managed"])
def test_each_allocator_is_stopped_at_the_limit(half, limit_mib, measured, way):
    attempt = half()(f"allocate-{way}:mib={limit_mib + OVERSHOOT_MIB}")

    measured[way] = {key: attempt[key] for key in ("held_mib", "cuda_error")}
    assert limit_mib - CONTEXT_ALLOWANCE_MIB <= attempt["held_mib"] <= limit_mib


@pytest.mark.parametrize("ending", ["kill", "exit"])
def test_a_process_that_outlives_a_worker_keeps_its_limit(half, limit_mib, measured, ending):
    step, too_much = half(), f"allocate:mib={limit_mib + OVERSHOOT_MIB}"
    for each in ("open:process=1", "open:process=2", f"{ending}:process=1"):
        step(each)
    assert step(too_much)["cuda_error"] == 2
    step("free")

    held_mib = step(f"{too_much},process=2")["held_mib"]

    measured[f"after_worker_{ending}"] = {"held_mib": held_mib, "escaped": held_mib > limit_mib}
    expect_within(limit_mib, held_mib, f"after a worker's {ending}")


def test_a_named_pool_is_stopped_at_the_limit(half, limit_mib, measured):
    held_mib = half()(f"allocate-from-pool:mib={limit_mib + OVERSHOOT_MIB}")["held_mib"]

    measured["from_pool"] = {"held_mib": held_mib, "escaped": held_mib > limit_mib}
    expect_within(limit_mib, held_mib, "through cuMemAllocFromPoolAsync")
