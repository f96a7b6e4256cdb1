"""`aliquot rehearse --lab`: a rehearsal on a throw-away lab that is made after a cluster."""

import signal
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from aliquot.cli.lab import lab_errors, progress
from aliquot.cluster.facts import Facts
from aliquot.inventory.loader import GROUP
from aliquot.kube import Cluster
from aliquot.rehearsal.cluster_profile import read_cluster_profile
from aliquot.rehearsal.journal import Journal
from aliquot.rehearsal.run import Tell, rehearse
from aliquot.rehearsal.stacks import DeclaredStack, confirm_change
from aliquot.util.trees import Tree
from aliquot_lab import lifecycle


def rehearse_in_lab(
    origin: DeclaredStack, target: DeclaredStack, profile: str, folder: Path, tell: Tell
) -> Tree:
    confirm_change(origin, target)
    with Cluster(origin.spec.context, origin.spec.kubeconfig) as cluster:
        likeness = read_cluster_profile(origin.spec, Facts(cluster))
    tell(f"Starting a lab like {origin.cluster}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as after Ctrl-C
    with TemporaryDirectory(prefix="aliquot-lab-") as scratch, lab_errors():
        nodes = [lifecycle.NodeShape(**shape) for shape in likeness.shapes]
        with lifecycle.running(Path(scratch), nodes=nodes, progress=progress) as lab:
            (place,) = yaml.safe_load(lab.inventory.read_text())[GROUP]["hosts"].values()
            journal = Journal(origin.spec, target.spec, profile, in_lab=True, notes=likeness.notes)
            origin = likeness.applied_to(origin, place, lab.directory / "old-pins.yml")
            target = likeness.applied_to(target, place, lab.directory / "new-pins.yml")
            return rehearse(origin, target, journal, folder, tell)
