"""Reads a Config, with its defaults, into the arguments of each of KAI's services."""

import json
from dataclasses import dataclass
from typing import Any

from aliquot_lab.kube.objects import Json, dig, labels_of
from aliquot_lab.standins.kai import names
from aliquot_lab.versions import Version, parse_version

NODE_POOL_KEY = "kai.scheduler/node-pool"


@dataclass(frozen=True)
class Settings:
    """A Config with its defaults. ``policy`` is the ClusterPolicy, from which KAI learns of CDI and NRI."""

    config: Json
    policy: Json | None
    version: Version

    def get(self, path: str, default: Any = None) -> Any:
        return dig(self.config, "spec", *path.split("."), default=default)

    @property
    def namespace(self) -> str:
        return str(self.get("namespace", "kai-scheduler"))

    @property
    def scheduler_name(self) -> str:
        return str(self.get("global.schedulerName", names.SCHEDULER_NAME))

    @property
    def mode(self) -> str:
        if self.version >= names.V18 and (declared := self.get("global.gpuSharingMode")):
            return str(declared)
        shares = self.get("admission.gpuSharing", False)
        if self.get("binder.plugins.hamicore.enabled") and (shares or self.version >= names.V18):
            return names.HAMI_CORE
        return names.NON_MEMORY_ENFORCED if shares else names.DISABLED

    @property
    def cdi(self) -> bool:
        if (forced := self.get("binder.cdiEnabled")) is not None:
            return bool(forced)
        if not (self.policy and dig(self.policy, "spec", "cdi", "enabled")):
            return False
        release = parse_version(labels_of(self.policy).get("app.kubernetes.io/version", ""))
        return release >= (25, 10) or bool(dig(self.policy, "spec", "cdi", "default"))

    @property
    def nri(self) -> bool:
        return self.version >= names.V18 and bool(dig(self.policy, "spec", "cdi", "nriPluginEnabled"))

    @property
    def scaling_namespace(self) -> str:
        return str(self.get("nodeScaleAdjuster.args.nodeScaleNamespace", "kai-scale-adjust"))

    def image(self, path: str) -> str:
        image = self.get(path, {})
        return f"{image.get('repository')}/{image.get('name')}:{image.get('tag')}"

    def reservation(self, key: str) -> str:
        return str(self.get(f"binder.resourceReservation.{key}", names.RESERVATION))

    def plugins(self) -> dict[str, Json]:
        """Return the binder's plugins. The mode only sets defaults, which an explicit ``enabled`` overrides."""
        timeout, cdi = {"bindTimeoutSeconds": "120"}, {"cdiEnabled": str(self.cdi).lower()}
        plugins: dict[str, Json] = {
            "volumebinding": {"enabled": True, "priority": 300, "arguments": timeout},
            "dynamicresources": {"enabled": True, "priority": 200, "arguments": timeout},
            "gpusharing": {"enabled": True, "priority": 100, "arguments": cdi},
            "hamicore": {"enabled": False, "priority": 50},
        }
        if self.version >= names.V18:
            plugins["gpusharing"]["enabled"] = self.mode in (names.NON_MEMORY_ENFORCED, names.HAMI_CORE)
            plugins["gpusharing"]["arguments"] = cdi | {"nriPluginEnabled": str(self.nri).lower()}
            plugins["hamicore"]["enabled"] = self.mode == names.HAMI_CORE
            plugins["nvfractions"] = {
                "enabled": self.mode == names.NV_FRACTIONS,
                "priority": 90,
                "arguments": cdi,
            }
        for name, override in self.get("binder.plugins", {}).items():
            plugins[name] = plugins.get(name, {}) | override
        return plugins

    def admission_arguments(self) -> list[str]:
        arguments = ["--scheduler-name", self.scheduler_name, "--webhook-addr", "9443"]
        arguments += ["--health-probe-bind-address", ":8081", "--metrics-bind-address", ":8080"]
        switches = {
            "gpu-sharing-enabled": self.mode != names.DISABLED,
            "hami-core-enabled": self.plugins()["hamicore"]["enabled"],
            "block-nvidia-visible-devices": self.get("admission.blockNvidiaVisibleDevices"),
            "nri-plugin-enabled": self.nri,
        }
        arguments += [f"--{name}=true" for name, is_on in switches.items() if is_on]
        if self.version >= names.V18:
            arguments.append(f"--gpu-sharing-mode={self.mode}")
        older_key = self.get("admission.gpuPodRuntimeClassName", "nvidia")
        runtime_class = "" if self.nri else self.get("admission.gpuFractionRuntimeClassName", older_key)
        return [*arguments, "--gpu-fraction-runtime-class-name", runtime_class]

    def binder_arguments(self) -> list[str]:
        options = {
            "scheduler-name": self.scheduler_name,
            "resource-reservation-namespace": self.reservation("namespace"),
            "resource-reservation-service-account": self.reservation("serviceAccountName"),
            "resource-reservation-app-label": self.reservation("appLabel"),
            "resource-reservation-pod-image": self.image("binder.resourceReservation.image"),
            "scale-adjust-namespace": self.scaling_namespace,
            "health-probe-bind-address": ":8081",
            "metrics-bind-address": ":8080",
            "plugins": json.dumps(self.plugins(), separators=(",", ":"), sort_keys=True),
        }
        arguments = [*_spaced(options), "--qps", "20", "--burst", "100"]
        if runtime_class := self.get("binder.resourceReservation.runtimeClassName"):
            arguments.append(f"--runtime-class-name={runtime_class}")
        return arguments

    def adjuster_arguments(self) -> list[str]:
        options = {
            "scheduler-name": self.scheduler_name,
            "scaling-pod-image": self.image("nodeScaleAdjuster.args.scalingPodImage"),
            "scale-adjust-namespace": self.scaling_namespace,
        }
        return _spaced(options)

    def grouper_arguments(self) -> list[str]:
        return _spaced(self._shared_options())

    def scheduler_arguments(self, shard: Json) -> list[str]:
        options = {"scheduler-conf": "/etc/config/config.yaml", **self._shared_options()}
        options |= {
            "namespace": self.namespace,
            "partition-label-value": dig(shard, "spec", "partitionLabelValue", default=""),
            "resource-reservation-app-label": self.reservation("appLabel"),
            "listen-address": ":8080",
        }
        if self.version >= names.V18:
            options["gpu-sharing-mode"] = self.mode
        options |= dig(shard, "spec", "args", default={})
        return [f"--{name}={value}" for name, value in options.items()]

    def _shared_options(self) -> dict[str, str]:
        return {
            "scheduler-name": self.scheduler_name,
            "queue-label-key": self.get("global.queueLabelKey", "kai.scheduler/queue"),
            "nodepool-label-key": self.get("global.nodePoolLabelKey", NODE_POOL_KEY),
        }


def _spaced(options: dict[str, str]) -> list[str]:
    return [word for name, value in options.items() for word in (f"--{name}", value)]
