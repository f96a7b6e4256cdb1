"""Preemptible tenants that come and go, and that notice if anything is done to them."""

import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from aliquot_lab.kube import kinds
from aliquot_lab.kube.objects import dig, is_deleting
from tests.lab.driver import Refused, python_pod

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
# Tenants evict nobody, so that any eviction is the suite's doing.
NO_PREEMPTION = {"kai.scheduler/preemption-delay": "24h"}


def tenant_pod(name, share, node=None):
    """Return a pod that runs ``WORK`` on a share of a GPU, or on a whole one if ``share`` is 1."""
    whole = {"resources": {"limits": {"nvidia.com/gpu": "1"}}} if share == 1 else {}
    selector = {"kubernetes.io/hostname": node} if node else {}
    pod = python_pod(name, WORK, container=whole, schedulerName="kai-scheduler", nodeSelector=selector)
    pod["metadata"]["annotations"] = NO_PREEMPTION | ({} if whole else {"gpu-fraction": str(share)})
    return pod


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

    def __init__(self, driver, sizes):
        self._driver, self._sizes = driver, sizes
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
        chance, present = random.Random(0), []
        for number in itertools.count():
            if stop.wait(chance.uniform(0.5, 4)):
                break
            if len(present) == 2 or (present and chance.random() < 0.5):
                self._remove(present.pop(chance.randrange(len(present))))
            else:
                present.append(f"short-lived-{number}")
                self._driver.create(tenant_pod(present[-1], *chance.choice(self._sizes)))
        for name in present:
            self._remove(name)

    def _remove(self, name):
        if harm := harm_to(self._driver, name):
            self.harm.append(harm)
            return
        self.served += self._driver.pod(name)["status"]["phase"] == "Running"
        self._driver.delete(kinds.POD, name, "default")
