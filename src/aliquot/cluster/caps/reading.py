"""Reads from a cluster the ConfigMaps that the judgement needs."""

from collections.abc import Collection, Sequence

from aliquot.cluster.caps.judge import CapJudge
from aliquot.cluster.caps.judgement import CapJudgement
from aliquot.cluster.caps.variables import ConfigMaps, Place
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.upstream.pod_keys import CONFIG_MAP_ANNOTATION
from aliquot.util import objects
from aliquot.util.trees import Tree

MOST_SINGLE_READS = 20
"""Up to this many objects are read by name, which is cheaper than listing all of their kind."""


def judge_pods(cluster: Cluster, judge: CapJudge, pods: Sequence[Tree]) -> list[CapJudgement]:
    """Return the judgement of each pod, in their order. The pods may be whole, or as `listing.read_pods` gives them."""
    judge = judge.knowing_reservations(pods)
    config_maps = read_config_maps(cluster, {place for pod in pods for place in judge.config_maps_of(pod)})
    return [judge.judge(pod, config_maps) for pod in pods]


def judge_admitted(cluster: Cluster, judge: CapJudge, pod: Tree) -> CapJudgement:
    """Return the judgement of a pod that a dry run has returned, and that no node has yet."""
    # KAI creates its own ConfigMaps only for a pod that it binds.
    unborn = objects.annotations(pod).get(CONFIG_MAP_ANNOTATION)
    places = {place for place in judge.config_maps_of(pod) if not (unborn and place[1].startswith(unborn))}
    return judge.judge(pod, read_config_maps(cluster, places))


def read_config_maps(cluster: Cluster, places: Collection[Place]) -> ConfigMaps:
    """Return the ConfigMaps that may be read. They are read singly if they are few, or if a list is refused."""

    def wanted(item: Tree) -> Tree | None:
        return item if _place(item) in places else None

    if len(places) > MOST_SINGLE_READS:
        try:
            listed = cluster.list(kinds.CONFIG_MAP, keep=wanted)
            return dict.fromkeys(places) | {_place(item): item for item in listed}
        except ApiError as error:
            if error.status != 403:
                raise
    found: dict[Place, Tree | None] = {}
    closed: set[str] = set()
    for namespace, name in sorted(places):
        if namespace in closed:
            continue
        try:
            found[namespace, name] = cluster.get(kinds.CONFIG_MAP, name, namespace)
        except ApiError as error:
            if error.status != 403:
                raise
            closed.add(namespace)
    return found


def _place(item: Tree) -> Place:
    return objects.namespace(item), objects.name(item)
