import pytest

from tests.kube.api_faults.proxy import proxy_for


@pytest.fixture(scope="module")
def proxy(site):
    with proxy_for(site.lab) as proxy:
        yield proxy
