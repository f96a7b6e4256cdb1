"""Computes aliquot's values for the GPU Operator's chart."""

from aliquot.model.spec import GPU_FRACTIONING, GPU_OPERATOR, HAMI_ISOLATOR, Spec
from aliquot.upstream import chart_values
from aliquot.upstream.catalog import mirrored
from aliquot.upstream.object_names import NFD
from aliquot.upstream.platforms import NODE_IMAGES, PLATFORMS
from aliquot.util.trees import Tree, dig, nest
from aliquot.values import time_slicing
from aliquot.values.wiring import GPU_TOLERATION, Wiring


def values(spec: Spec, wiring: Wiring) -> Tree:
    flat: dict[str, object] = dict(NODE_IMAGES[wiring.node_image].operator_values)
    if wiring.operator_driver:
        flat["driver.version"] = spec.driver_version
    if flat.get("toolkit.enabled", True) and (variables := _toolkit_env(spec, wiring)):
        flat["toolkit.env"] = [{"name": name, "value": value} for name, value in variables.items()]
    flat["daemonsets.tolerations"] = wiring.tolerations
    if wiring.tolerations != [GPU_TOLERATION]:
        flat[f"{NFD}.worker.tolerations"] = [chart_values.NFD_WORKER_TOLERATION, *wiring.tolerations]
    return nest(flat | time_slicing.operator_values(spec) | _image_sources(spec))


def _toolkit_env(spec: Spec, wiring: Wiring) -> dict[str, str]:
    if not wiring.nri_plugin:
        return dict(PLATFORMS[wiring.platform].toolkit_env)
    # The plugin leaves containerd's configuration alone, but hands management devices only to listed namespaces.
    daemons = [part.namespace for part in spec.stack if part.name in (GPU_FRACTIONING, HAMI_ISOLATOR)]
    return {chart_values.NRI_NAMESPACES_VARIABLE: ",".join(daemons)} if daemons else {}


def _image_sources(spec: Spec) -> dict[str, object]:
    flat: dict[str, object] = {}
    runs_machines = dig(spec.components[GPU_OPERATOR].values, "sandboxWorkloads.enabled")
    for repository, operands in (
        *chart_values.OPERAND_REPOSITORIES.items(),
        *(chart_values.VM_OPERAND_REPOSITORIES.items() if runs_machines else ()),
    ):
        for operand in operands:
            if spec.registry:
                flat[f"{operand}.repository"] = mirrored(repository, spec.registry)
            if spec.pull_secrets and "." not in operand:  # a manager shares its operand's pod
                flat[f"{operand}.imagePullSecrets"] = list(spec.pull_secrets)
    if spec.registry:
        flat[f"{NFD}.image.repository"] = mirrored(chart_values.NFD_IMAGE, spec.registry)
    if spec.pull_secrets:
        flat[f"{NFD}.imagePullSecrets"] = spec.pull_secret_references
    return flat
