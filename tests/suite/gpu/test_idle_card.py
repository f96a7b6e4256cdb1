"""How a node with an idle card says that it cannot take the suite's pods. No probe runs."""

import pytest

from aliquot.suite.cluster.occupancy import NodeOccupancy
from aliquot.suite.gpu.node_under_test import NodeUnderTest
from aliquot.suite.outcomes import NoFreeGpu, NotPlaced
from tests.suite.local_node import NODE, LocalNode, local


class RefusingNode(LocalNode):
    """Its cards are idle, and KAI refuses every pod."""

    book, submitted = NodeUnderTest.book, 0

    def occupancy(self):
        return NodeOccupancy(2, {}, [])

    def submit(self, _):
        self.submitted += 1

    def await_bound(self, _):
        raise NotPlaced("KAI says no")


@pytest.mark.parametrize("ask", ["any_pair", "book_pair"])
def test_a_refusal_on_an_idle_card_is_not_taken_for_a_full_node(tmp_path, ask):
    with local(tmp_path, kind=RefusingNode) as node, pytest.raises(NotPlaced):
        getattr(node, ask)()


@pytest.mark.parametrize(
    ("ask", "left"),
    [("any_pair", {"memory": "300Mi"}), ("any_fraction", {"cpu": "5m"}), ("whole_gpu", {"pods": "0"})],
)
def test_no_pod_is_submitted_that_would_stay_pending_for_want_of_something_else(tmp_path, ask, left):
    with local(tmp_path, kind=RefusingNode) as node:
        node.cluster_under_test.nodes[NODE]["status"]["allocatable"] |= left
        with pytest.raises(NoFreeGpu, match=repr(*left)):
            getattr(node, ask)()
    assert node.submitted == 0
