"""Manifests as charts and operators' manuals write them get no `start` that they have not earned."""

import json

import pytest
import yaml

from aliquot.errors import InputError
from aliquot.fit.manifests import read_manifest
from aliquot.fit.outcomes import FitOutcome
from aliquot.fit.output import as_text, as_tree
from aliquot.fit.prediction import predict
from aliquot.model.finding import Level
from tests.fit.support import IMAGE, custom, fate, ids, pod, predict_in, snapshot_for, template, workload
from tests.naming import names
from tests.why.world import HALF, World

GPU = "nvidia.com/gpu"
EIGHT = {"limits": {GPU: 8}}
FRONT_END = workload("Deployment", template({}), name="front-end")


@pytest.mark.parametrize(
    "item",
    [
        custom("serving.kserve.io/v1beta1", "InferenceService", predictor={"model": {"resources": EIGHT}}),
        custom(
            "serving.kserve.io/v1alpha1", "ServingRuntime", containers=[{"name": "a", "resources": EIGHT}]
        ),
        custom(
            "argoproj.io/v1alpha1",
            "Workflow",
            templates=[{"metadata": {"annotations": HALF}, "container": {}}],
        ),
        custom("trainer.kubeflow.org/v1alpha1", "TrainJob", trainer={"resourcesPerNode": EIGHT}),
        custom("sparkoperator.k8s.io/v1beta2", "SparkApplication", executor={"gpu": {"name": GPU}}),
    ],
    ids=lambda item: item["kind"],
)
def test_a_gpu_workload_without_a_pod_template_is_not_passed_over(item):
    prediction = predict_in(World(), FRONT_END, item)

    assert (prediction.outcome, prediction.exit_code()) == (FitOutcome.UNKNOWN, 10)
    assert as_tree(prediction, "")["unjudged"] == [f"{item['kind']} team/api"]
    assert names(as_text(prediction, ""), item["kind"], "team/api")


@pytest.mark.parametrize(
    "item",
    [
        custom(
            "kyverno.io/v1",
            "Policy",
            pattern={"spec": {"containers": [{"resources": {"limits": {GPU: "?*"}}}]}},
        ),
        custom("karpenter.sh/v1", "NodePool", **EIGHT),
        custom("v1", "LimitRange", **EIGHT),
        custom("trainer.kubeflow.org/v1alpha1", "TrainingRuntime", template=template({})),
    ],
    ids=lambda item: item["kind"],
)
def test_an_object_that_only_speaks_of_pods_is_no_workload(item):
    prediction = predict_in(World(), FRONT_END, item)

    assert ([each.workload.name for each in prediction.workloads], prediction.exit_code()) == (
        ["front-end"],
        0,
    )


@pytest.mark.parametrize(
    ("kind", "field", "target", "pods"),
    [
        ("HorizontalPodAutoscaler", "minReplicas", "api", 5),
        ("ScaledObject", "minReplicaCount", "api", 5),
        ("HorizontalPodAutoscaler", "minReplicas", "another", 1),
    ],
)
def test_an_autoscalers_minimum_counts_as_replicas(kind, field, target, pods):
    scaler = custom(
        "autoscaling/v2", kind, scaleTargetRef={"kind": "Deployment", "name": target}, **{field: 5}
    )

    found = fate(World(), workload("Deployment"), scaler)

    assert (found.total, "too-many-replicas" in ids(found)) == (pods, pods == 5)


def test_knatives_minimum_counts_as_replicas():
    made = template(HALF | {"autoscaling.knative.dev/min-scale": "5"})

    assert (
        fate(World(), custom("serving.knative.dev/v1", "Service", template=made)).outcome is FitOutcome.NEVER
    )


@pytest.mark.parametrize(("gpus", "problems"), [(2, []), (8, ["request-too-large"])])
def test_a_worker_group_that_scales_from_zero_is_tried_too(gpus, problems):
    group = {"groupName": "gpu", "replicas": 0, "maxReplicas": 5, "template": template({}, gpus=gpus)}
    cluster = custom(
        "ray.io/v1", "RayCluster", headGroupSpec={"template": template({})}, workerGroupSpecs=[group]
    )

    assert ids(fate(World(), cluster), Level.BLOCKER) == problems


def with_resources(**resources):
    return {"containers": [{"name": "main", "image": IMAGE, "resources": resources}]}


@pytest.mark.parametrize(
    ("spec", "problems"),
    [
        (with_resources(limits={GPU: 0.5}), ["pod-refused"]),
        (with_resources(requests={GPU: 1}), ["pod-refused"]),
        (with_resources(requests={GPU: 1}, limits={GPU: 2}), ["pod-refused"]),
        (with_resources(requests={GPU: 1}, limits={GPU: "1"}), []),
        ({"resources": {"limits": {GPU: 1}}}, ["pod-refused"]),
        ({"priorityClassName": "urgent"}, ["pod-refused"]),
        ({"priorityClassName": "train"}, []),
        ({"nodeSelector": {"nvidia.com/gpu.present": True}}, ["value-not-quoted"]),
        ({"containers": [{"name": "main", "env": [{"name": "PORT", "value": 80}]}]}, ["value-not-quoted"]),
    ],
    ids=json.dumps,
)
def test_the_common_refusals_of_the_api_server_need_no_dry_run(spec, problems):
    assert ids(fate(World(), pod({}, **spec)), Level.BLOCKER) == problems


@pytest.mark.parametrize(
    ("label", "is_text"),
    [("version: 1.10", False), ("debug: n", False), ("commit: 1234e56", False), ("day: 2026-01-31", True)],
)
def test_a_label_without_quotes_is_read_as_kubectl_reads_it(tmp_path, label, is_text):
    (path := tmp_path / "pod.yaml").write_text(
        yaml.safe_dump(pod(labels={"a": "b"})).replace(" a: b", f" {label}")
    )
    manifest = read_manifest([path])

    (found,) = predict(manifest, snapshot_for(World(), manifest)).workloads

    assert ids(found) == ([] if is_text else ["value-not-quoted"])


@pytest.mark.parametrize(("name", "command"), [("Chart.yaml", "helm"), ("kustomization.yaml", "kustomize")])
def test_a_folder_that_has_yet_to_be_rendered_is_refused(tmp_path, name, command):
    (tmp_path / name).write_text("apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n")
    (tmp_path / "patch.yaml").write_text(yaml.safe_dump(pod()))

    with pytest.raises(InputError, match=command):
        read_manifest([tmp_path])
