"""What a run's ProofKeeper stores when a part of the record cannot be written."""

from itertools import count
from types import SimpleNamespace

from aliquot.cluster.proofs.store import read_proofs, shard_of
from aliquot.kube import kinds
from aliquot.model.finding import Finding
from aliquot.model.modes import Mode
from aliquot.model.spec import SYSTEM_NAMESPACE
from aliquot.suite.cluster.proof_keeper import ProofKeeper
from aliquot.suite.declaration import Check
from aliquot.suite.options import Options
from tests.cluster.proofs.support import PROOF, at, proved, store_entries


def test_a_damaged_entry_does_not_keep_out_another_nodes_failure(memory):
    other = next(name for n in count() if shard_of(name := f"node-{n}") == shard_of("damaged"))
    nodes = {name: {"metadata": {"name": name, "uid": name}} for name in ("damaged", other)}
    store_entries(memory.cluster, {name: proved(name) for name in nodes})
    memory.edit(kinds.CONFIG_MAP, shard_of(other), {"data": {"damaged": "{"}}, SYSTEM_NAMESPACE)
    keeper = ProofKeeper(memory.cluster, SimpleNamespace(mode=Mode.NV_FRACTIONS), Options(), nodes)
    check = Check(PROOF, "A claim.", proves_enforcement=True)

    keeper.note_pass(check, nodes["damaged"], [at(1)])
    keeper.note_failure(check, nodes[other], Finding("it got too much"))

    assert list(read_proofs(memory.cluster).entries[other].failures) == [PROOF]
    (lost,) = keeper.close()
    assert other not in lost.message
