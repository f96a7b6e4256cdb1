"""Whole runs through the proxy, and what must hold after them."""

import math

from aliquot.deploy.lock import NAME
from aliquot.kube import kinds
from aliquot.model.spec import SYSTEM_NAMESPACE
from aliquot.util.trees import dig
from tests.kube.api_faults import faults
from tests.kube.api_faults.faults import Fault, status
from tests.suite import support


def every_fault(proxy):
    """Return every transient fault at once. Between them they hit about one write in three."""
    lost = (faults.drop_after, faults.drop_mid_body, *(status(code, stored=True) for code in (500, 502, 504)))
    refused = (faults.drop_before, status(503), faults.delay)
    return [
        Fault(faults.after(proxy.renew_token), faults.WRITE, skip=2),
        Fault(faults.throttle, skip=5),
        Fault(faults.expire_page, faults.NEXT_PAGE),
        Fault(faults.drop_after, r"^(POST|PUT) .*/leases"),
        *(Fault(effect, faults.WRITE, times=math.inf, every=13, skip=1 + n) for n, effect in enumerate(lost)),
        *(Fault(effect, times=math.inf, every=47, skip=9 * n) for n, effect in enumerate(refused)),
    ]


def conform(site, proxy, *arguments):
    return support.Site(site.lab, site.cluster).conform(*arguments, aliquot_kubeconfig=str(proxy.kubeconfig))


def leftovers(site):
    return support.Site(site.lab, site.cluster).leftovers()


def revisions(site):
    return {name: int(release["revision"]) for name, release in site.releases().items()}


def lock_holder(site):
    return dig(site.cluster.get(kinds.LEASE, NAME, SYSTEM_NAMESPACE), "spec.holderIdentity")


def assert_converged(site):
    assert {release["status"] for release in site.releases().values()} == {"deployed"}
    assert lock_holder(site) is None
    assert not site.preflight()[0].has_work
