"""Preemptible tenants that really use their GPU, and that notice if anything is done to them."""

import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from aliquot_lab.cuda.cards import CONTEXT_MIB
from aliquot_lab.kube import kinds
from aliquot_lab.kube.objects import dig, is_deleting, labels_of, name_of
from tests.lab.driver import Driver, Refused, eventually, python_pod

# Keeps a pattern in 2 GiB and takes 1 GiB more now and then. It ends if any call fails or the pattern changes.
WORK = """
import ctypes, signal, sys, time
from ctypes import byref, c_size_t, c_uint, c_uint64, c_void_p
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
cuda, context, kept, spare, word = ctypes.CDLL("libcuda.so.1"), c_void_p(), c_uint64(), c_uint64(), c_uint()
def call(name, *arguments):
    if code := getattr(cuda, name)(*arguments):
        sys.exit(f"{name} returned {code}")
call("cuInit", 0), call("cuDevicePrimaryCtxRetain", byref(context), 0), call("cuCtxSetCurrent", context)
call("cuMemAlloc_v2", byref(kept), c_size_t(2 << 30)), call("cuMemsetD32_v2", kept, 0x7E4A47, c_size_t(1 << 29))
print("working", flush=True)
while True:
    call("cuMemAlloc_v2", byref(spare), c_size_t(1 << 30)), call("cuMemFree_v2", spare)
    call("cuMemcpyDtoH_v2", byref(word), kept, c_size_t(4))
    if word.value != 0x7E4A47:
        sys.exit("the pattern changed")
    time.sleep(0.2)
"""
# Allocates argv[1] MiB. With a pause in argv[2], it frees them and allocates them again, for ever. It ends if CUDA
# refuses, and prints how many rounds it has made.
USE_SHARE = """
import ctypes, itertools, signal, sys, time
from ctypes import byref, c_size_t, c_uint64, c_void_p
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
cuda, context, pointer, pause = ctypes.CDLL("libcuda.so.1"), c_void_p(), c_uint64(), float(sys.argv[2])
def call(name, *arguments):
    if code := getattr(cuda, name)(*arguments):
        sys.exit(f"{name} returned {code}")
call("cuInit", 0), call("cuDevicePrimaryCtxRetain", byref(context), 0), call("cuCtxSetCurrent", context)
for rounds in itertools.count():
    call("cuMemAlloc_v2", byref(pointer), c_size_t(int(sys.argv[1]) << 20))
    if rounds % 10 == 0:
        print("working", rounds, flush=True)
    time.sleep(pause / 4) if pause else signal.pause()
    call("cuMemFree_v2", pointer), time.sleep(pause)
"""
# Tenants evict nobody, so that any eviction is the suite's doing.
NO_PREEMPTION = {"kai.scheduler/preemption-delay": "24h"}


def tenant_pod(name, share, node=None):
    """Return a pod that runs ``WORK`` on a share of a GPU, or on a whole one if ``share`` is 1."""
    whole = {"resources": {"limits": {"nvidia.com/gpu": "1"}}} if share == 1 else {}
    selector = {"kubernetes.io/hostname": node} if node else {}
    pod = python_pod(name, WORK, container=whole, schedulerName="kai-scheduler", nodeSelector=selector)
    pod["metadata"]["annotations"] = NO_PREEMPTION | ({} if whole else {"gpu-fraction": str(share)})
    return pod


def share_user(name, node, percent, card_mib=40960, *, pause=0):
    """Return a fraction of so many percent that allocates its whole share: once, or anew after each ``pause``."""
    pod = tenant_pod(name, percent / 100, node)
    # Allocations are rounded up to 2 MiB, and HAMi-core's figure for the context is 2 MiB more than the driver's.
    mib = card_mib * percent // 200 * 2 - CONTEXT_MIB - 4
    pod["spec"]["containers"][0]["command"][3:] = [USE_SHARE, str(mib), str(pause)]
    return pod


def book_cards(lab, percents=(70, 75, 80), *, nodes=None, pause=0):
    """Put a ``share_user`` on every card of the GPU nodes, or of ``nodes``, and return their names once all work.

    The cards get the ``percents`` in turn. Each is above 50, so that no two tenants share a card.
    """
    driver, sizes, names = Driver(lab), itertools.cycle(percents), []
    for node in driver.all(kinds.NODE):
        if nodes and name_of(node) not in nodes:
            continue
        labels = labels_of(node)
        for card in range(int(labels.get("nvidia.com/gpu.count", 0))):
            names.append(f"tenant-{name_of(node)}-{card}")
            card_mib = int(labels["nvidia.com/gpu.memory"])
            driver.create(share_user(names[-1], name_of(node), next(sizes), card_mib, pause=pause))
    for name in names:
        await_working(driver, name)
    return names


def await_working(driver, name):
    eventually(lambda: driver.pod(name)["status"]["phase"] != "Pending" and driver.log(name))
    eventually(lambda: "working" in driver.log(name) or harm_to(driver, name))
    assert not harm_to(driver, name), driver.log(name)


def evictions(driver):
    """Return the messages of KAI's evictions in the tenants' namespace."""
    return [event["message"] for event in driver.all(kinds.EVENT, "default") if event["reason"] == "Evict"]


def harm_done(driver, names):
    """Return everything that has been done to these tenants, and every eviction."""
    return [*filter(None, (harm_to(driver, name) for name in names)), *evictions(driver)]


def harm_to(driver, name):
    """Return why a tenant is no longer Pending or Running, or None if it is."""
    try:
        pod = driver.pod(name)
    except Refused as error:
        return str(error)
    if is_deleting(pod) or dig(pod, "status", "phase") not in ("Pending", "Running"):
        return f"{name} is {'being deleted' if is_deleting(pod) else 'over'}: {pod['status']}"
    return None


class ShortLivedTenants:
    """Creates and deletes tenants at random, at most two at a time. ``sizes`` holds pairs of share and node."""

    def __init__(self, driver, sizes, seed=0):
        self._driver, self._sizes, self._seed = driver, sizes, seed
        self.served, self.harm = 0, []

    @contextmanager
    def coming_and_going(self):
        stop = threading.Event()
        with ThreadPoolExecutor(1) as worker:
            traffic = worker.submit(self._run, stop)
            try:
                yield
            finally:
                stop.set()
        traffic.result()

    def _run(self, stop):
        chance, present = random.Random(self._seed), []
        for number in itertools.count():
            if stop.wait(chance.uniform(0.5, 4)):
                break
            if len(present) == 2 or (present and chance.random() < 0.5):
                self._remove(present.pop(chance.randrange(len(present))))
            else:
                present.append(f"short-lived-{self._seed}-{number}")
                self._driver.create(tenant_pod(present[-1], *chance.choice(self._sizes)))
        for name in present:
            self._remove(name)

    def _remove(self, name):
        if harm := harm_to(self._driver, name):
            self.harm.append(harm)
            return
        self.served += self._driver.pod(name)["status"]["phase"] == "Running"
        self._driver.delete(kinds.POD, name, "default")
