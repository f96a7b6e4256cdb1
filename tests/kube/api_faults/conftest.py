import pytest

from tests.kube.api_faults.proxy import proxy_for


@pytest.fixture
def proxy(memory, tmp_path):
    with proxy_for(memory, tmp_path) as proxy:
        yield proxy
