import pytest

from tools.generate import generated


@pytest.mark.parametrize(
    ("path", "text"), [pytest.param(*item, id=str(item[0].name)) for item in generated().items()]
)
def test_a_generated_file_is_current(path, text):
    assert path.read_text() == text, f"{path} is stale: run `make generate`"
