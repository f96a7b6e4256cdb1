import pytest

from tests.api_faults.proxy import proxy_for


@pytest.fixture(scope="module")
def proxy(site):
    with proxy_for(site.lab) as proxy:
        yield proxy
