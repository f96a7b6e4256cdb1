"""Cutting `managedFields` out of a page before it is decoded changes nothing else in it."""

import gc
import json
from types import SimpleNamespace

import pytest

from aliquot.kube import kinds, paging
from aliquot.kube.transport import Request

MANAGED = [{"manager": "kubelet", "fieldsV1": {"f:spec": {'k:{"name":"main"}': {}}}}]
LOOKALIKE = ',"managedFields":[{"manager":"x"}]},"spec":{'


def pod(name, managed=MANAGED, **after):
    annotations = {"managedFields": LOOKALIKE, "starts": ',"managedFields":[', "ends": ']},"spec":{'}
    metadata = {"name": name, "annotations": annotations, "managedFields": managed, **after}
    return {"metadata": metadata, "spec": {"containers": [{"name": "main"}]}}


def decoded(items):
    body = json.dumps({"metadata": {}, "items": items}, separators=(",", ":")).encode()
    transport = SimpleNamespace(body=lambda _: body)
    (page,) = paging.pages(transport, Request("GET", "/api/v1/pods"), skips_managed_fields=True)
    return page["items"]


def test_the_field_goes_and_text_that_looks_like_it_stays():
    expected = [pod("a"), pod("b")]
    for each in expected:
        del each["metadata"]["managedFields"]

    assert decoded([pod("a"), pod("b")]) == expected


@pytest.mark.parametrize(
    "unusual",
    [pod("a", ownerReferences=[{"name": "job"}]), pod("a", [{"manager": ']},"spec":{'}])],
    ids=["a proxy has sorted the keys", "a bracket in the field"],
)
def test_an_object_in_another_form_stays_whole(unusual):
    first, second = decoded([unusual, pod("b")])

    assert first == unusual
    assert (second["metadata"]["name"], second["spec"]) == ("b", pod("b")["spec"])


def test_the_garbage_collector_runs_again_after_a_list_that_fails(memory):
    def keep(_):
        assert not gc.isenabled()
        raise KeyError

    with pytest.raises(KeyError) as kept_alive:
        memory.cluster.list(kinds.NAMESPACE, keep=keep)

    assert gc.isenabled(), kept_alive


def test_the_garbage_collector_runs_again_after_the_lists_of_two_threads_overlap(monkeypatch):
    transport = SimpleNamespace(body=lambda _: b'{"metadata":{},"items":[]}')
    first, second = (paging.pages(transport, Request("GET", "/api/v1/pods")) for _ in range(2))

    def answer_and_let_the_first_thread_finish():
        answer = gc.isenabled()
        first.close()
        return answer

    next(first)
    switching = SimpleNamespace(
        isenabled=answer_and_let_the_first_thread_finish, enable=gc.enable, disable=gc.disable
    )
    monkeypatch.setattr(paging, "gc", switching)
    list(second)

    is_enabled = gc.isenabled()
    gc.enable()
    assert is_enabled
