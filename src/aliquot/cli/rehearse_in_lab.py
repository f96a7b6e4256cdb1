"""`aliquot rehearse --lab` rehearses in a throw-away lab that is modelled on a cluster."""

from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from aliquot.cli.lab import lab_errors, progress
from aliquot.cli.output import print_progress
from aliquot.cluster.facts import Facts
from aliquot.inventory.loader import GROUP
from aliquot.kube import Cluster
from aliquot.launch.processes import interruptible
from aliquot.rehearsal.cluster_profile import read_cluster_profile
from aliquot.rehearsal.journal import Journal
from aliquot.rehearsal.run import rehearse
from aliquot.rehearsal.stacks import DeclaredStack, confirm_change
from aliquot.util.trees import Tree
from aliquot_lab import lifecycle


def rehearse_in_lab(origin: DeclaredStack, target: DeclaredStack, profile: str, folder: Path) -> Tree:
    """Read the cluster, rehearse in a lab like it, and return the record."""
    confirm_change(origin, target)
    with Cluster(origin.spec.context, origin.spec.kubeconfig) as cluster:
        cluster_profile = read_cluster_profile(origin.spec, Facts(cluster))
    print_progress(f"Starting a lab like {origin.cluster}")
    with interruptible(), TemporaryDirectory(prefix="aliquot-lab-") as scratch, lab_errors():
        nodes = [lifecycle.NodeShape(**shape) for shape in cluster_profile.shapes]
        with lifecycle.running(Path(scratch), nodes=nodes, progress=progress) as lab:
            (lab_variables,) = yaml.safe_load(lab.inventory.read_text())[GROUP]["hosts"].values()
            journal = Journal(origin.spec, target.spec, profile, in_lab=True, notes=cluster_profile.notes)
            origin = cluster_profile.applied_to(origin, lab_variables, lab.directory / "old-pins.yml")
            target = cluster_profile.applied_to(target, lab_variables, lab.directory / "new-pins.yml")
            return rehearse(origin, target, journal, folder, print_progress)
