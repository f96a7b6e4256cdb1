"""What `--help` says about each command: its summary, its description, its examples and its exit codes."""

import textwrap
from collections.abc import Mapping
from typing import NamedTuple

from aliquot.model.exit_codes import BAD_INPUT, FINDING, OK, UNKNOWN


class CommandHelp(NamedTuple):
    """The help of one command, apart from that of its options."""

    summary: str
    """One sentence, for the list of commands. The description starts with it too."""
    details: str
    examples: Mapping[str, str]
    """Maps what an example does to its command line."""
    exit_codes: Mapping[int, str] | None = None
    """What the codes mean for this command, if its result decides between them."""

    def closing_sections(self, width: int) -> str:
        """Return the examples and the exit codes. A command line is never wrapped, so that it can be copied."""
        lines = ["", "examples:"]
        for purpose, command in self.examples.items():
            lines += [*textwrap.wrap(purpose, width, initial_indent="  # ", subsequent_indent="  # ")]
            lines += [f"  {command}", ""]
        if self.exit_codes:
            lines.append("exit codes:")
            codes = {BAD_INPUT: "The command line or an input is invalid.", **self.exit_codes}
            for code, meaning in sorted(codes.items()):
                lines += textwrap.wrap(
                    meaning, width, initial_indent=f"  {code:<4}", subsequent_indent=" " * 6
                )
        return "\n".join(lines).rstrip() + "\n"


_VERDICTS = {
    OK: "conformant: every check that applies passed, or is a known limit of the sharing mode.",
    FINDING: "violated: a check failed.",
    UNKNOWN: "incomplete: no check failed, but one could not be run. Or the report could not be delivered.",
}
_NAME_THE_CLUSTER = (
    "Name the cluster with --cluster (a host of the inventory) or --context (a kubeconfig context), "
    "or read saved objects with --from."
)

COMMAND_HELP = {
    "aliquot": CommandHelp(
        "Install fractional GPU sharing on Kubernetes clusters, and prove that each pod's memory limit holds.",
        "You declare each cluster as a host of an Ansible inventory, and the playbook aliquot.gpu.site (site.yml) "
        "installs the stack: the NVIDIA GPU Operator, KAI Scheduler and a component that enforces the limits. "
        "The commands below check the inventory, test the clusters and explain what they find. "
        "Run `aliquot COMMAND --help` for the options of one.",
        {
            "See it work on simulated GPUs, without a cluster.": "aliquot demo",
            "Write an inventory for a cluster of your own.": "aliquot init --context research-admin",
            "See what an install would change.": "aliquot plan -i hosts.yml",
            "After the install, test every cluster.": "aliquot conform -i hosts.yml --report-dir reports",
        },
        {
            OK: "The command succeeded. There may be warnings.",
            FINDING: "The command found a problem, such as a failed check.",
            UNKNOWN: "The command could not find out, for example because a cluster did not answer.",
        },
    ),
    "aliquot validate": CommandHelp(
        "Check an inventory for errors, without contacting a cluster.",
        "It reports every error and warning in the variables and in the files that they name, and runs the "
        "preflight rules that need no cluster.",
        {
            "Check the whole inventory.": "aliquot validate -i hosts.yml",
            "Check one group, and print the result as JSON.": "aliquot validate -i hosts.yml --limit prod --json",
        },
        {
            OK: "The inventory has no error. There may be warnings.",
            BAD_INPUT: "The inventory has an error, or the command line is invalid.",
        },
    ),
    "aliquot values": CommandHelp(
        "Print the Helm values that aliquot would use for one chart.",
        "It does not contact the cluster, so for a component the inventory must set aliquot_platform. "
        "Secrets in a component's values are printed as they are.",
        {
            "Print KAI Scheduler's values for the cluster research.": (
                "aliquot values -i hosts.yml research kai_scheduler"
            ),
            "Save the values with which the chart gpu-conformance tests it every night.": (
                "aliquot values -i hosts.yml research nightly > research.yml"
            ),
        },
    ),
    "aliquot plan": CommandHelp(
        "Show what site.yml would change, without changing anything.",
        "For each cluster it runs the preflight rules and lists the steps. It marks each step that would disturb "
        "running pods, and gives the line for aliquot_allow by which you consent to it.",
        {
            "Show the plan for every cluster.": "aliquot plan -i hosts.yml",
            "Save one cluster's plan, to attach to a change ticket.": (
                "aliquot plan -i hosts.yml --cluster research --report-dir reports/change"
            ),
        },
        {
            OK: "site.yml would apply the plan, or has nothing to change.",
            FINDING: "site.yml would stop: a preflight rule fails, or a step needs your consent.",
            UNKNOWN: "No plan could be made for a cluster.",
        },
    ),
    "aliquot pins": CommandHelp(
        "List, compare and lock pin sets, which are named sets of versions.",
        "A pin set, such as 2026-12, gives the version of each component and of the NVIDIA driver. "
        "Without an action, the command lists the sets that come with aliquot.",
        {
            "List the sets.": "aliquot pins",
            "See what an upgrade from one to the next involves.": "aliquot pins compare 2026-11 2026-12",
        },
    ),
    "aliquot pins list": CommandHelp(
        "List the pin sets that come with aliquot. This is the default.",
        "Each row gives the version of each component and of the NVIDIA driver. Choose a set with aliquot_pins.",
        {"List the sets as JSON.": "aliquot pins list --json"},
    ),
    "aliquot pins compare": CommandHelp(
        "Show what a move from one pin set to another involves.",
        "It lists the upgrade steps, what they would disturb, the defaults that change and the known issues. "
        "It does not contact a cluster.",
        {
            "Compare two sets.": "aliquot pins compare 2026-11 2026-12 --mode HamiCore",
            "Start from a cluster's own set, sharing mode and Helm values.": (
                "aliquot pins compare 2026-12 -i hosts.yml --cluster research"
            ),
        },
        {
            OK: "safe: running pods should notice nothing, though scheduling may pause.",
            FINDING: "disruptive: the move needs your consent. Or blocked: site.yml would refuse it.",
            UNKNOWN: "unknown: aliquot does not know a version, or you set a Helm value that the new chart drops.",
        },
    ),
    "aliquot pins lock": CommandHelp(
        "Write a pin set that also records the digest of each chart and image.",
        "It asks the registries for the digests of what one cluster needs. Once aliquot_pins names the file, "
        "preflight refuses a chart or an image whose tag has moved.",
        {
            "Lock the set that the cluster research uses.": (
                "aliquot pins lock -i hosts.yml --cluster research -o research-pins.yml"
            )
        },
    ),
    "aliquot conform": CommandHelp(
        "Test that GPU sharing works on each cluster, and write one report.",
        "It runs the conformance suite. The smoke and full profiles start probe pods that try to allocate more GPU "
        "memory than their limit. The read-only profile starts no pod.",
        {
            "Test every cluster.": "aliquot conform -i hosts.yml --report-dir reports",
            "Run the short proof on one cluster.": (
                "aliquot conform -i hosts.yml --cluster research --profile smoke --report-dir reports/research"
            ),
            "Run one check on one node.": (
                "aliquot conform --cluster research --node gpu-2 --check memory.past-share --report-dir reports/gpu-2"
            ),
        },
        _VERDICTS,
    ),
    "aliquot nightly": CommandHelp(
        "Test a cluster from a pod inside it.",
        "The CronJob of the chart gpu-conformance runs this command. It runs the same suite as `aliquot conform` "
        "with the pod's ServiceAccount, and keeps the report in a ConfigMap. From outside, use `aliquot conform`.",
        {
            "In the pod, run the short proof.": (
                "aliquot nightly --cluster research --variables variables.yml --profile smoke --report-dir reports"
            )
        },
        _VERDICTS,
    ),
    "aliquot nodes": CommandHelp(
        "List, admit and quarantine GPU nodes.",
        "Without an action, it lists each GPU node: whether a test has proved that the node enforces memory limits, "
        "how old that proof is, how many pods share its GPUs, and whether it is open to new pods. "
        "The list comes from stored results, and starts no test.",
        {
            "List the GPU nodes of every cluster.": "aliquot nodes -i hosts.yml",
            "List those of one cluster as JSON.": "aliquot nodes -i hosts.yml --cluster research --json",
        },
        {
            OK: "No node has failed, and enough of the pods that share a GPU are on proved nodes.",
            FINDING: "A node has failed, or a container that was found without a memory cap still runs.",
            UNKNOWN: "A cluster could not be read, or too few of the pods that share a GPU are on proved nodes.",
        },
    ),
    "aliquot nodes admit": CommandHelp(
        "Test each closed node, and open it to pods if it passes.",
        "A node is closed while it has the admission taint (see aliquot_node_admission). The command waits for the "
        "GPU stack to be ready on the node, proves that the node enforces memory limits, and removes the taint.",
        {
            "Admit every closed node of a cluster.": "aliquot nodes admit -i hosts.yml --cluster research",
            "Admit one node after a repair.": "aliquot nodes admit -i hosts.yml --cluster research --node gpu-2",
            "Keep admitting new nodes as they join.": "aliquot nodes admit -i hosts.yml --cluster research --watch",
        },
        {
            OK: "Each node was admitted or has left the cluster, or no node was closed.",
            FINDING: "A node failed the test, or was quarantined during the run.",
            UNKNOWN: "A node could not be tested, for example because its GPU stack was not ready in time.",
        },
    ),
    "aliquot nodes quarantine": CommandHelp(
        "Close nodes to new pods, without evicting the running ones.",
        "It gives each node the admission taint, until `aliquot nodes admit` has tested the node again. "
        "The cluster must have aliquot_node_admission: true.",
        {
            "Close one node, and record why.": (
                'aliquot nodes quarantine -i hosts.yml --cluster research gpu-2 --reason "Xid 79"'
            )
        },
    ),
    "aliquot rollout": CommandHelp(
        "Run site.yml on one wave of clusters at a time, and test each wave.",
        "aliquot_wave puts a cluster in a wave, and the lowest goes first. After each wave the command runs the smoke "
        "profile of the conformance suite, and stops unless the wave passes. It rolls nothing back.",
        {
            "Show the plan of every wave.": "aliquot rollout -i hosts.yml --check",
            "Change only the first wave.": "aliquot rollout -i hosts.yml --report-dir reports/waves --pause",
            "Go on with the others, an hour apart.": (
                "aliquot rollout -i hosts.yml --report-dir reports/waves --resume --soak 1h"
            ),
        },
        {
            OK: "Every wave passed, or the rollout paused as you asked.",
            FINDING: "site.yml or a check failed on a cluster. The later waves are untouched.",
            UNKNOWN: "The tests of a wave were incomplete. The later waves are untouched.",
        },
    ),
    "aliquot mirror": CommandHelp(
        "List the charts and images to copy to a private registry, or check one.",
        "Use it for clusters that cannot reach the internet. aliquot_registry names the mirror. "
        "The command copies nothing itself.",
        {
            "Write the list for `skopeo sync`, to fill an empty mirror.": (
                "aliquot mirror -i hosts.yml --from-upstream --node-os ubuntu24.04 --skopeo > list.yml"
            ),
            "Check that the mirror has everything.": "aliquot mirror -i hosts.yml --check",
        },
        {
            OK: "The list was printed or, with --check, the mirror is complete.",
            FINDING: "With --check, the mirror lacks a chart or an image.",
            UNKNOWN: "A registry or a cluster could not be read.",
        },
    ),
    "aliquot init": CommandHelp(
        "Write a starter inventory for one cluster.",
        "It writes hosts.yml and ansible.cfg, and overwrites neither. It does not contact the cluster.",
        {"Write the files into the folder gpus.": "aliquot init gpus --context research-admin"},
    ),
    "aliquot rehearse": CommandHelp(
        "Try an upgrade on a test cluster, undo it, and record what happened.",
        "It changes the pin set or the sharing mode while test pods use the GPUs, and records what they notice. "
        "It runs the conformance suite before the change, after it, and after going back. "
        "Without --lab this really changes the cluster, which must have aliquot_rehearsal: true.",
        {
            "Rehearse an upgrade on the cluster staging.": (
                "aliquot rehearse -i hosts.yml --cluster staging --to 2026-12 --report-dir reports/staging"
            ),
            "Leave prod as it is, and rehearse in a simulated cluster like it.": (
                "aliquot rehearse -i hosts.yml --cluster prod --to 2026-12 --report-dir reports/prod --lab"
            ),
        },
        {
            OK: "The rehearsal passed: the pods noticed nothing, or only what the plan announced.",
            FINDING: "The rehearsal failed. The record says why.",
            UNKNOWN: "The rehearsal was inconclusive.",
        },
    ),
    "aliquot restart-uncapped": CommandHelp(
        "List or restart the pods that share a GPU without a memory cap.",
        "A container gets its cap when it starts, so a pod that started while enforcement was broken stays uncapped "
        "after the repair. Without --apply the command only lists these pods.",
        {
            "List them.": "aliquot restart-uncapped -i hosts.yml --cluster research",
            "Evict those that a controller will replace.": (
                "aliquot restart-uncapped -i hosts.yml --cluster research --apply"
            ),
        },
        {
            OK: "No uncapped pod was found, or all that were found have been dealt with.",
            FINDING: "An uncapped pod still runs, or was evicted and has no capped replacement.",
            UNKNOWN: "The list may be incomplete, for example because site.yml is running.",
        },
    ),
    "aliquot why": CommandHelp(
        "Explain why a GPU pod or workload does not run.",
        f"It gives the cause, the evidence and the fix, and changes nothing. {_NAME_THE_CLUSTER}",
        {
            "Ask about the pod trainer in the namespace vision.": (
                "aliquot why vision/trainer -i hosts.yml --cluster research"
            ),
            "Ask about a Deployment with only a kubeconfig, and save what was read.": (
                "aliquot why deployment/api -n vision --context research --save saved.yaml"
            ),
            "Ask again from that file.": "aliquot why deployment/api --from saved.yaml",
        },
        {
            OK: "The pod runs, has succeeded, or waits for something that will end, such as an image pull.",
            FINDING: "A cause was found.",
            BAD_INPUT: "There is no such pod or workload, or the command line or an input is invalid.",
            UNKNOWN: "The pod does not run, and nothing that could be read explains it.",
        },
    ),
    "aliquot fit": CommandHelp(
        "Predict whether a manifest's pods would run, before you apply it.",
        "It shows which container would get the GPU, its memory limit on each GPU model, and its queue. "
        f"It creates nothing. {_NAME_THE_CLUSTER}",
        {
            "Check one manifest.": "aliquot fit trainer.yaml --context research",
            "Fail unless every pod in a folder's manifests would start now.": (
                "aliquot fit manifests/ -i hosts.yml --cluster research --require now"
            ),
        },
        {
            OK: "The manifest meets --require. By default, its pods would run now or later.",
            FINDING: "The manifest has a problem, or does not meet --require.",
            UNKNOWN: "The command could not tell. The output says why.",
        },
    ),
    "aliquot queues": CommandHelp(
        "Show KAI Scheduler's queues, with their bookings, quotas and limits.",
        "A queue is a team's account: its quota is what it is guaranteed, and its limit is the most that it may hold. "
        f"The command warns of each queue that cannot work. {_NAME_THE_CLUSTER}",
        {
            "Show the queues of a cluster in the inventory.": "aliquot queues -i hosts.yml --cluster research",
            "Show them with only a kubeconfig.": "aliquot queues --context research",
        },
    ),
    "aliquot usage": CommandHelp(
        "Show how much GPU memory is booked, used and stranded.",
        "Booked memory is what the scheduler has set aside for pods. Stranded memory is free on a shared GPU, but too "
        "small for any of the cluster's pods. With --prometheus the command also suggests a size for each workload.",
        {
            "Show the current figures for each queue.": "aliquot usage -i hosts.yml",
            "Save a row for each pod.": "aliquot usage -i hosts.yml --by pod --csv > pods.csv",
            "Suggest sizes from the peaks of two weeks.": (
                "aliquot usage -i hosts.yml --prometheus http://prometheus:9090 --window 14d --by workload"
            ),
        },
        {
            OK: "Every figure was read.",
            UNKNOWN: "A cluster or a figure could not be read. The others are still printed.",
        },
    ),
    "aliquot lab": CommandHelp(
        "Start, break or stop a local test cluster with simulated GPUs.",
        "A lab has a real Kubernetes control plane, and simulated nodes and GPUs. It lives in one folder, and needs "
        "the extra aliquot[lab].",
        {
            "Start a lab.": "aliquot lab up --dir /tmp/lab",
            "List the ways to break it.": "aliquot lab fault",
            "Stop it.": "aliquot lab down --dir /tmp/lab",
        },
    ),
    "aliquot lab up": CommandHelp(
        "Start a lab with nothing installed.",
        "It writes inventory.yml and kubeconfig into the folder, and prints the commands that install and test the "
        "stack. The lab runs in the background until `aliquot lab down`.",
        {
            "Start a lab with one GPU node.": "aliquot lab up --dir /tmp/lab",
            "Start one with two GPU nodes, which take no pod until they are admitted.": (
                "aliquot lab up --dir /tmp/lab --gpu-nodes 2 --mode HamiCore --node-admission"
            ),
        },
    ),
    "aliquot lab down": CommandHelp(
        "Stop a lab, and discard its cluster.",
        "It is no error if the lab is not running.",
        {"Stop the lab in /tmp/lab.": "aliquot lab down --dir /tmp/lab"},
    ),
    "aliquot lab fault": CommandHelp(
        "Break a lab on purpose, or list the ways to do so.",
        "Use a fault to see what the checks and the alerts say when something is wrong.",
        {
            "List the faults.": "aliquot lab fault",
            "Give the pods of one node twice the memory that they ask for.": (
                "aliquot lab fault cap-doubled --dir /tmp/lab --node gpu-1"
            ),
            "Undo every fault.": "aliquot lab fault --dir /tmp/lab --clear",
        },
    ),
    "aliquot demo": CommandHelp(
        "Install and test the stack on simulated GPUs, in one step.",
        "It starts a lab, runs site.yml and the smoke profile of the conformance suite, and stops the lab. "
        "It needs no GPU and no cluster, only the extra aliquot[lab].",
        {
            "Run the demo.": "aliquot demo",
            "Try another sharing mode, and keep the report.": "aliquot demo --mode HamiCore --report-dir reports/demo",
        },
        _VERDICTS,
    ),
    "aliquot completion": CommandHelp(
        "Print the script that sets up Tab completion in a shell.",
        "The shell then completes commands, options, cluster names, pin sets and check ids.",
        {"Save the script, for ~/.bashrc to source.": "aliquot completion bash > ~/.aliquot-completion.bash"},
    ),
}
