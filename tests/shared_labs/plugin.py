"""The pytest plugin that offers shared labs, and that orders and groups tests by the lab that they need."""

from collections import defaultdict

import pytest

from tests.shared_labs.pool import LabPool

POOL, GROUP = pytest.StashKey[LabPool](), pytest.StashKey[str]()
LAB_START_SECONDS = 30
"""About how long a shared lab takes in CI to start and to get its stack."""


def pytest_configure(config):
    config.addinivalue_line("markers", "lab(spec): runs in the shared lab of a tests.shared_labs.LabSpec")
    config.addinivalue_line("markers", "spoils_lab: changes its lab for good, and so runs last in it")
    config.addinivalue_line("markers", "lasts(seconds): takes about so long in CI, and so starts early")


@pytest.fixture(scope="session")
def lab_pool(request, tmp_path_factory):
    """Return the shared labs, for a fixture that holds one over several tests with ``lab_pool.borrow(spec)``."""
    pool = request.config.stash[POOL] = LabPool(lambda: tmp_path_factory.mktemp("lab"))
    yield pool
    pool.stop_unused()


@pytest.fixture
def lab(request, lab_pool):
    """Return the shared lab that the test's ``lab`` mark names, as it was when it was new."""
    mark = request.node.get_closest_marker("lab")
    assert mark, "name the lab with @pytest.mark.lab(SPEC)"
    with lab_pool.borrow(mark.args[0]) as borrowed:
        yield borrowed


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    """Run the tests of one lab, or else of one file, together and on one worker, and the longest group first.

    A test in a shared lab is marked ``slow`` unless it is ``soak``. So CI starts each of those labs only once.
    """
    for item in items:
        if "lab_pool" in item.fixturenames and not item.get_closest_marker("soak"):
            item.add_marker(pytest.mark.slow)
        mark = item.get_closest_marker("lab")
        item.stash[GROUP] = f"lab-{mark.args[0].name}" if mark else item.nodeid.partition("::")[0]
        if config.pluginmanager.hasplugin("xdist"):
            item.add_marker(pytest.mark.xdist_group(item.stash[GROUP].replace("/", ".")))
    yield
    groups = defaultdict(list)
    for item in items:
        groups[item.stash[GROUP]].append(item)
    longest_first = sorted(groups.values(), key=_estimated_group_seconds, reverse=True)
    items[:] = [item for group in longest_first for item in sorted(group, key=_spoils_lab)]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item, nextitem):
    """Stop a shared lab after the last test of its group."""
    try:
        return (yield)
    finally:
        if POOL in item.config.stash and (not nextitem or nextitem.stash[GROUP] != item.stash[GROUP]):
            item.config.stash[POOL].stop_unused()


def _spoils_lab(item):
    return item.get_closest_marker("spoils_lab") is not None


def _estimated_group_seconds(group):
    start = LAB_START_SECONDS if group[0].get_closest_marker("lab") else 0
    return start + sum(map(_estimated_seconds, group))


def _estimated_seconds(item):
    if mark := item.get_closest_marker("lasts"):
        return mark.args[0]
    if item.get_closest_marker("lab"):
        return 7
    return 15 if any(map(item.get_closest_marker, ("slow", "soak"))) else 0.1
