"""Projects a pod's volumes into folders."""

from pathlib import Path

from aliquot_lab.kube.client import Client
from aliquot_lab.kube.kinds import CONFIG_MAP, SECRET, Kind
from aliquot_lab.kube.objects import Json, containers_of, namespace_of
from aliquot_lab.node.environment import contents, pod_field
from aliquot_lab.node.host import CannotCreate, Host
from aliquot_lab.node.host_files import swap_in


class Volumes:
    """A pod's volumes. Any but a ConfigMap, Secret, downwardAPI or hostPath volume is an empty folder."""

    def __init__(self, host: Host, pod: Json, directory: Path) -> None:
        mounted = {mount["name"] for spec in containers_of(pod) for mount in spec.get("volumeMounts", [])}
        self._volumes = [volume for volume in pod["spec"].get("volumes", []) if volume["name"] in mounted]
        self._folders = {
            volume["name"]: host.path(volume["hostPath"]["path"])
            if "hostPath" in volume
            else directory / "volumes" / volume["name"]
            for volume in self._volumes
        }
        self._written: dict[Path, bytes] = {}

    async def set_up(self, api: Client, pod: Json) -> None:
        for volume in self._volumes:
            self._folders[volume["name"]].mkdir(parents=True, exist_ok=True)
            if source := volume.get("configMap"):
                await self._project(api, pod, volume["name"], CONFIG_MAP, source["name"], source)
            elif source := volume.get("secret"):
                await self._project(api, pod, volume["name"], SECRET, source["secretName"], source)

    def refresh(self, pod: Json) -> None:
        """Bring the downwardAPI files up to date."""
        for volume in self._volumes:
            for item in volume.get("downwardAPI", {}).get("items", []):
                if "fieldRef" in item:
                    text = pod_field(pod, item["fieldRef"]["fieldPath"])
                    self._write(self._folders[volume["name"]] / item["path"], text.encode())

    def mounts(self, container: Json) -> dict[str, Path]:
        """Map each path in the container to the file or folder that stands for it."""
        return {
            mount["mountPath"].rstrip("/") or "/": self._folders[mount["name"]] / mount.get("subPath", "")
            for mount in container.get("volumeMounts", [])
        }

    async def _project(
        self, api: Client, pod: Json, volume: str, kind: Kind, name: str, source: Json
    ) -> None:
        found = await api.get(kind, name, namespace_of(pod))
        if not found and not source.get("optional"):
            problem = f'{kind.name.lower()} "{name}" not found'
            raise CannotCreate("FailedMount", f'MountVolume.SetUp failed for volume "{volume}" : {problem}')
        entries = contents(found) if found else {}
        for item in source.get("items") or [{"key": key, "path": key} for key in entries]:
            if item["key"] in entries:
                self._write(self._folders[volume] / item["path"], entries[item["key"]])

    def _write(self, path: Path, content: bytes) -> None:
        if self._written.get(path) != content:
            swap_in(path, content)
            self._written[path] = content
