import pytest


@pytest.fixture(scope="module", autouse=True)
def _bytecode_cache(tmp_path_factory):
    """These tests start the suite a hundred times. Where Python may keep no bytecode, each would compile it all."""
    with pytest.MonkeyPatch.context() as environment:
        environment.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        environment.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.mktemp("bytecode")))
        yield
