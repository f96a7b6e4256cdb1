"""Lists the shell commands that go with a cause. The fields of `Places` fill in their braces."""

from typing import NamedTuple

from aliquot.cluster.caps.judgement import binder_cdi_patch
from aliquot.upstream import cap_chain
from aliquot.upstream.device_access import PRELOAD_SUB_PATH
from aliquot.upstream.object_names import (
    COMPONENT_LABEL,
    FRACTIOND,
    FRACTIONING_CONFIG_NAME,
    ISOLATOR_DEPLOYMENT_SUFFIX,
    LIBSYNC,
    MPSD,
)
from aliquot.upstream.thresholds import OPERANDS_NV_FRACTIONS


class RepairCommand(NamedTuple):
    """A shell command, and what it does or what its answer means."""

    purpose: str
    line: str


def _pod(namespace: str, selector: str) -> str:
    return f"-n {{{namespace}}} -l {selector} --field-selector=spec.nodeName={{node}}"


def _on_node(line: str) -> str:
    # The GPU Operator's namespace admits host paths, and the probe's image is in the mirror if there is one.
    return f"{{kubectl}} debug node/{{node}} -n {{operator}} -it --image={{image}} -- {line}"


_FRACTIOND = _pod("enforcer", f"{COMPONENT_LABEL}={FRACTIOND}")
_LIBSYNC = _pod("enforcer", f"{COMPONENT_LABEL}={cap_chain.LIBSYNC_COMPONENT}")


def _restart(what: str, pod: str) -> RepairCommand:
    return RepairCommand(f"Restart {what}", f"{{kubectl}} delete pod {pod}")


RESTART_FRACTIOND = _restart("fractiond", _FRACTIOND)
RESTART_MPSD = _restart("mpsd", _pod("enforcer", f"{COMPONENT_LABEL}={MPSD}"))
RESTART_LIBSYNC = _restart("libsync", _LIBSYNC)
RESTART_TOOLKIT = _restart("the toolkit's installer", _pod("operator", f"app={cap_chain.TOOLKIT_DAEMON_SET}"))
RESTART_DEVICE_PLUGIN = _restart(
    "the device plugin", _pod("operator", f"app={cap_chain.DEVICE_PLUGIN_DAEMON_SET}")
)
TURN_ON_BINDER_CDI = RepairCommand(
    "Turn CDI on in KAI's Config", "{kubectl} " + binder_cdi_patch(True).replace("{", "{{").replace("}", "}}")
)
CORDON = RepairCommand(
    "Keep new pods off the node, until you uncordon it to prove it again", "{kubectl} cordon {node}"
)
READ_FRACTIOND_LOG = RepairCommand(
    "Read fractiond's log",
    f"{{kubectl}} logs -n {{enforcer}} -c {FRACTIOND} $({{kubectl}} get pod -o name {_FRACTIOND})",
)
DESCRIBE_DAEMONS = RepairCommand(
    "Show the daemons' selectors, tolerations and events", "{kubectl} describe daemonset -n {enforcer}"
)
DESCRIBE_NODE = RepairCommand("Show the node's labels and taints", "{kubectl} describe node {node}")
SHOW_FRACTIONING_CONFIG = RepairCommand(
    "Show the live settings", f"{{kubectl}} get gpufractioningconfig {FRACTIONING_CONFIG_NAME} -o yaml"
)
DESCRIBE_WEBHOOK = RepairCommand(
    "Show the webhook's replicas and conditions",
    f"{{kubectl}} describe deployment/{ISOLATOR_DEPLOYMENT_SUFFIX} -n {{enforcer}}",
)
READ_WEBHOOK_LOG = RepairCommand(
    "Read the webhook's log", f"{{kubectl}} logs deployment/{ISOLATOR_DEPLOYMENT_SUFFIX} -n {{enforcer}}"
)
SHOW_WEBHOOK_CONFIGURATION = RepairCommand(
    "Show the webhook's selectors",
    f"{{kubectl}} get mutatingwebhookconfiguration {cap_chain.ISOLATOR_CONFIGURATION} -o yaml",
)
RESTORE_CA_BUNDLE = RepairCommand(
    "Copy the CA into the webhook's configuration",
    f"{{kubectl}} patch mutatingwebhookconfiguration {cap_chain.ISOLATOR_CONFIGURATION} --type=json -p "
    """'[{{"op":"add","path":"/webhooks/0/clientConfig/caBundle","value":"'"""
    f'"$({{kubectl}} get secret {ISOLATOR_DEPLOYMENT_SUFFIX}-tls -n {{enforcer}} '
    f"-o 'jsonpath={{{{.data.{cap_chain.ISOLATOR_CA_KEY}}}}}')\""
    """'"}}]'""",
)
REMOVE_PRELOAD_DIRECTORY = RepairCommand(
    "Remove the directory",
    f"{{kubectl}} exec -n {{enforcer}} -c {LIBSYNC} $({{kubectl}} get pod -o name {_LIBSYNC}) -- "
    f"rm -r {cap_chain.LIBSYNC_HOST_ROOT}{{library_folder}}/{PRELOAD_SUB_PATH}",
)
LOOK_FOR_HOOK = RepairCommand(
    "If this prints 0, the CDI spec has no hook",
    _on_node(f"grep -c {cap_chain.MEMORY_HOOK} /host{cap_chain.CDI_SPEC_FILE}"),
)
SHOW_TOOLKIT_VERSION = RepairCommand(
    f"If this prints a version below {OPERANDS_NV_FRACTIONS['toolkit']}, the toolkit is too old",
    _on_node("chroot /host {toolkit_program} --version"),
)
FIND_ACCOUNTING_OPTION = RepairCommand(
    "Find the option, for a driver that the node's image brings",
    _on_node(f"grep -rs {cap_chain.ACCOUNTING_KEY} /host/etc/modprobe.d /host/usr/lib/modprobe.d"),
)
