import pytest

from aliquot_lab.cuda import cards, runtime
from tests.probe.support import LABEL_MIB, UUIDS


@pytest.fixture
def gpu(tmp_path):
    """Make two empty cards, and return a function that makes a container's environment for them."""
    for uuid in UUIDS:
        cards.create_card(tmp_path / "cards", uuid, "A100", LABEL_MIB)

    def environment(container="a", visible=UUIDS[:1], **options):
        return runtime.environment(tmp_path / "cards", visible, container, **options)

    return environment
