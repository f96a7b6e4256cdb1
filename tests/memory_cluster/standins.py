"""Runs the lab's stand-in operators, hooks and webhooks on a Store, in the calling thread."""

from contextlib import suppress
from dataclasses import dataclass
from types import SimpleNamespace
from urllib.parse import parse_qsl

from aliquot.kube import kinds
from aliquot.util.trees import dig
from aliquot_lab.kube.client import ApiError, Client
from aliquot_lab.kube.objects import env_of, name_of, namespace_of
from aliquot_lab.kube.selectors import has_labels, selects
from aliquot_lab.node.container import Container, Image
from aliquot_lab.standins import isolator, webhooks
from aliquot_lab.standins.fractioning import operator as fractioning
from aliquot_lab.standins.gpu_operator import operator as gpu_operator
from aliquot_lab.standins.kai import admission, hooks
from aliquot_lab.standins.kai import operator as kai
from tests.memory_cluster.api import NotServed, Request
from tests.memory_cluster.store import Refusal, copied

_OPERATORS = {
    "nvidia/gpu-operator": gpu_operator.Operator,
    "gpu-fractioning/operator": fractioning.Operator,
    "kai-scheduler/operator": kai.Operator,
}
_HOOKS = {
    "nvidia/gpu-operator": gpu_operator.main,
    "gpu-fractioning/operator": fractioning.main,
    "kai-scheduler/crd-upgrader": hooks.main,
    "kai-scheduler/helm-hooks": hooks.main,
    "liangjw/kube-webhook-certgen": isolator.certgen,
}
SERVICE = kinds.Kind("v1", "Service", "services", True)


@dataclass(frozen=True)
class _Client(Client):
    """The lab's client. Its `server` is an Api, which it calls directly."""

    async def request(self, method, path, body=None, content_type=""):
        path, _, query = path.partition("?")
        request = Request(method, path, dict(parse_qsl(query)), body, content_type)
        try:
            return copied(self.server.answer(request, is_user=False))
        except Refusal as refusal:
            raise ApiError(refusal.code, str(refusal)) from None
        except NotServed:
            raise ApiError(404, f"{path} is not served") from None


@dataclass(frozen=True)
class _File:
    """A file of a ConfigMap or of a certificate, which a stand-in only reads."""

    text: str = "in memory"

    def read_text(self):
        return self.text

    def read_bytes(self):
        return self.text.encode()


@dataclass(frozen=True)
class _Volume:
    data: dict

    def __truediv__(self, name):
        return _File(self.data[name])


class StandIns:
    """Gives each stand-in a Container whose API client and cache are the Store itself."""

    def __init__(self, api):
        self._store = store = api.store
        pair = SimpleNamespace(cert=_File(), key=_File())
        self._cluster = SimpleNamespace(
            api=_Client(None, api),
            store=SimpleNamespace(get=store.find, all=store.all),
            webhook_authority=SimpleNamespace(cert=_File(), issue=lambda *_, **__: pair),
        )

    def reconcile(self, deployment):
        """Reconcile once, if this Deployment is an operator's."""
        if operator := _for_image(_OPERATORS, deployment):
            with suppress(ApiError):
                _finish(operator(self._container(deployment)).reconcile())

    def run_hook(self, job):
        """Do a Job's work, if it is a chart's hook, and return whether it succeeded."""
        program = _for_image(_HOOKS, job)
        return not (program and _finish(program(self._container(job))))

    def admit(self, pod, old):
        """Put a new pod before the webhooks of KAI and of the isolator, and require its RuntimeClass."""
        if pod["kind"] != "Pod" or old:
            return
        for kind in (kinds.MUTATING_WEBHOOKS, kinds.VALIDATING_WEBHOOKS):
            for configuration in self._store.all(kind):
                for webhook in configuration.get("webhooks", []):
                    if self._applies(webhook, pod):
                        self._call(webhook, pod)
        name = pod["spec"].get("runtimeClassName")
        if name and not self._store.find(kinds.RUNTIME_CLASS, name):
            raise Refusal(
                403, f'pods "{name_of(pod)}" is forbidden: pod rejected: RuntimeClass "{name}" not found'
            )

    def _applies(self, webhook, pod):
        scheduler = f"'{pod['spec']['schedulerName']}'"
        conditions = [each["expression"] for each in webhook.get("matchConditions", [])]
        return (
            any("pods" in rule["resources"] for rule in webhook.get("rules", []))
            and selects(
                webhook.get("namespaceSelector", {}), self._store.get(kinds.NAMESPACE, namespace_of(pod))
            )
            and selects(webhook.get("objectSelector", {}), pod)
            and all(scheduler in each for each in conditions if "schedulerName" in each)
        )

    def _call(self, webhook, pod):
        target = dig(webhook, "clientConfig.service", {})
        selector = dig(
            self._store.find(SERVICE, target.get("name"), target.get("namespace")), "spec.selector"
        )
        backends = [
            deployment
            for deployment in self._store.all(kinds.DEPLOYMENT, target.get("namespace"))
            if selector and has_labels(deployment["spec"]["template"], selector)
            if dig(deployment, "status.availableReplicas")
        ]
        if not backends:
            if webhook.get("failurePolicy") == "Ignore":
                return
            cause = "failed to call webhook: no endpoints available"
            raise Refusal(
                500, f'Internal error occurred: failed calling webhook "{webhook["name"]}": {cause}'
            )
        container, review = (
            self._container(backends[0]),
            webhooks.Review(pod, None, namespace_of(pod), "user"),
        )
        try:
            if target["path"] == admission.MUTATE:
                admission.Admission(container).mutate(review)
            elif target["path"] == admission.VALIDATE:
                admission.Admission(container).validate(review)
            else:
                isolator.inject(container.env.get("CONTAINER_VGPU_MOUNT", "/usr/local/vgpu"), review)
        except webhooks.Denied as denial:
            raise Refusal(
                403, f'admission webhook "{webhook["name"]}" denied the request: {denial}'
            ) from None

    def _container(self, workload):
        namespace, pod = namespace_of(workload), workload["spec"]["template"]["spec"]
        main = pod["containers"][0]
        volumes = {
            volume["name"]: _Volume(self._store.get(kinds.CONFIG_MAP, name, namespace)["data"])
            for volume in pod.get("volumes", [])
            if (name := dig(volume, "configMap.name"))
        }
        return Container(
            cluster=self._cluster,
            host=SimpleNamespace(faults=set()),
            pod={"metadata": {"namespace": namespace}, "spec": pod},
            image=Image.parse(main["image"]),
            id="memory",
            argv=[*main.get("command", []), *main.get("args", [])],
            env=env_of(main),
            mounts={mount["mountPath"]: volumes.get(mount["name"]) for mount in main.get("volumeMounts", [])},
            scratch=None,
            gpus=None,
            log=lambda _line: None,
            mark_ready=lambda: None,
        )


def _for_image(programs, workload):
    image = Image.parse(workload["spec"]["template"]["spec"]["containers"][0]["image"])
    return next((program for name, program in programs.items() if image.is_a(name)), None)


def _finish(coroutine):
    """Return the result of a coroutine that never has to wait."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise AssertionError(f"{coroutine} waits for something, which only a lab can give it")
