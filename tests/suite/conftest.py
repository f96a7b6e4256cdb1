import pytest

from tests.suite.support import site_of


@pytest.fixture
def site(lab):
    """Provide the Site of the test's shared lab, and fail if the suite leaves anything in it."""
    with site_of(lab) as site:
        yield site
        assert site.leftovers() == []
