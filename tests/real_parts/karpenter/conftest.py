import pytest
import yaml

from aliquot.kube import kinds
from aliquot_lab.lifecycle import NodeShape
from tests.deploy.support import running_site
from tests.lab.driver import eventually
from tests.real_parts.karpenter.background import in_background
from tests.real_parts.karpenter.cloud import (
    KAI_SERVICES,
    NAMESPACE,
    NODE_CLASS,
    SCALING_NAMESPACE,
    Cloud,
    manifest,
)
from tests.real_parts.karpenter.machines import Machines
from tests.real_parts.karpenter.programs import extract_entrypoint

KINDS = (kinds.NODE_POOL, kinds.NODE_CLAIM, kinds.NODE_OVERLAY, NODE_CLASS)
KAI_IMAGES = {name: f"ghcr.io/kai-scheduler/kai-scheduler/{name}:v0.17.0" for name in KAI_SERVICES}


@pytest.fixture(scope="package")
def installed(upstream, tmp_path_factory):
    """A lab with no GPU node, where site.yml has installed the stack for three pools that Karpenter scales."""
    program = upstream.folder / "karpenter" / "karpenter"
    crds = [program.with_name(f"{kind.group}_{kind.plural}.yaml") for kind in KINDS]
    archives = {image.reference: image.archive for image in upstream.images}
    missing = [f"karpenter/{path.name}" for path in (program, *crds) if not path.is_file()]
    missing += [f"the image {image}" for image in KAI_IMAGES.values() if image not in archives]
    if missing:
        pytest.skip(f"the upstream folder lacks {', '.join(missing)}; see docs/development/karpenter.md")
    directory = tmp_path_factory.mktemp("karpenter")
    kai = {name: extract_entrypoint(archives[image], directory / name) for name, image in KAI_IMAGES.items()}
    with running_site(directory / "lab", nodes=[NodeShape("cpu-1")], pins="2026-08", mode="HamiCore") as site:
        for path in crds:
            site.cluster.create(yaml.safe_load(path.read_text()))
        eventually(lambda: all(site.cluster.snapshot(kind)[1] for kind in KINDS))
        site.cluster.create(manifest(NODE_CLASS, "default"))
        site.ensure_namespace(NAMESPACE)
        cloud = Cloud(site, Machines(site.lab), program, kai)
        with in_background(cloud.machines.run()):
            cloud.install()
            # KAI's operator creates this account. The lab's does not, as its own scaling pods name none.
            cloud.kubectl("create", "serviceaccount", "scaling-pod", "--namespace", SCALING_NAMESPACE)
            with cloud.running_kai("scheduler"), cloud.running_kai("podgrouper"), cloud.running_kai("binder"):
                yield cloud


@pytest.fixture
def cloud(installed):
    """That lab with no NodePool, and neither Karpenter nor the scale adjuster running yet."""
    yield installed
    installed.reset()
