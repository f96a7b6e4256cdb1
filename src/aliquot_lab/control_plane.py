"""A real Kubernetes control plane as four ordinary processes."""

import ipaddress
import json
import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any, Self

from aliquot_lab.binaries import Binaries
from aliquot_lab.errors import LabError
from aliquot_lab.layout import LOOPBACK
from aliquot_lab.pki import Authority
from aliquot_lab.processes import die_with_parent, last_lines

START_SECONDS = 120
USER = "lab-admin"
MASTERS = ["system:masters"]
SERVICE_NAMES = ["kubernetes", "kubernetes.default", "kubernetes.default.svc", "localhost"]
WRITES = ["create", "update", "patch", "delete", "deletecollection"]
# etcd wants a socket's name to look like HOST:PORT, and takes it to be in the working directory.
ETCD_SOCKET = "unix://etcd:0"
AUDIT_POLICY = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"]}
AUDIT_WRITES: list[dict[str, object]] = [
    {"level": "None", "namespaces": ["kube-node-lease"]},
    {"level": "None", "users": ["system:apiserver"]},
    {"level": "Metadata", "verbs": WRITES},
]
AUDIT_USER: dict[str, object] = {"level": "Metadata", "users": [USER], "omitStages": ["ResponseStarted"]}


@dataclass(frozen=True)
class Network:
    """The addresses of the API server, which is reached on ``advertise``. etcd always stays on loopback."""

    bind: str = LOOPBACK
    advertise: str = LOOPBACK
    port: int = 0
    service_cidr: str = "10.96.0.0/16"


@dataclass
class ControlPlane:
    """Starts and stops etcd, the API server, the controller manager and the scheduler.

    ``kubeconfig`` is for the user ``lab-admin``, whom nothing in here acts as, so the audit log tells that
    user's writes from all others. The processes die with the thread that calls ``start``.
    """

    directory: Path
    binaries: Binaries
    authority: Authority
    network: Network = field(default_factory=Network)
    extra_flags: Mapping[str, Sequence[str]] = field(default_factory=dict)
    apiserver_env: Mapping[str, str] = field(default_factory=dict)
    go_env: Mapping[str, str] = field(default_factory=dict)
    """Settings of the Go runtime for all four programs."""
    etcd_on_socket: bool = False
    """etcd serves on a socket in the private folder ``state/``, which costs it less CPU than a port with TLS."""
    timer_slack_ms: int = 0
    """How late the kernel may wake the four programs from a sleep."""
    audit_reads: bool = False
    """The audit log has every request of ``lab-admin``, besides everybody's writes."""
    runs_scheduler: bool = True
    """Without kube-scheduler, which keeps a copy of every node and pod, a large cluster fills sooner."""
    server: str = field(default="", init=False)
    _processes: dict[str, subprocess.Popen[bytes]] = field(default_factory=dict, init=False)

    @property
    def kubeconfig(self) -> Path:
        return self.directory / "kubeconfig"

    @property
    def audit_log(self) -> Path:
        return self.directory / "audit.log"

    @property
    def _state(self) -> Path:
        return self.directory / "state"

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_exception: object) -> None:
        self.stop()

    def start(self, meanwhile: Callable[[], object] = lambda: None) -> None:
        """Return once pods can be created. ``meanwhile`` is the caller's work while the API server starts."""
        for folder in ("logs", "state"):
            (self.directory / folder).mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            with ExitStack() as reservations:
                etcd_port, peer_port, free_port = (_reserve_port(reservations) for _ in range(3))
                port = self.network.port or free_port
                self.server = f"https://{self.network.advertise}:{port}"
                user = self.authority.issue(USER, groups=MASTERS)
                self.authority.write_kubeconfig(self.kubeconfig, self.server, user)
                connection = HTTPSConnection(
                    self.network.advertise, port, timeout=5, context=user.client_context(self.authority.cert)
                )
                signing = self.authority.issue("service-accounts")
                etcd_url = ETCD_SOCKET if self.etcd_on_socket else f"https://{LOOPBACK}:{etcd_port}"
                self._start_etcd(etcd_url, peer_port)
                self._start_apiserver(port, etcd_url, signing.key)
                meanwhile()
                self._await(connection, "/readyz")
            self._start_controllers(signing.key)
            self._await(connection, "/api/v1/namespaces/default/serviceaccounts/default")
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        """Kill all four programs. The cluster is thrown away, so nothing is gained by waiting for a clean exit."""
        for process in self._processes.values():
            process.kill()
        for process in self._processes.values():
            process.wait()
        self._processes.clear()

    @contextmanager
    def api_server_killed(self) -> Iterator[None]:
        """Kill the API server, and start it again on the same port when the block ends. It is not yet ready then."""
        process = self._processes.pop("kube-apiserver")
        process.kill()
        process.wait()
        with ExitStack() as reservations:
            _reserve_port(reservations, int(self.server.rpartition(":")[2]))
            yield
        self._launch("kube-apiserver", process.args, self.apiserver_env, log_mode="ab")

    def check_alive(self) -> None:
        """Raise LabError if one of the four programs has exited."""
        for name, process in self._processes.items():
            if process.poll() is not None:
                log = self._log(name)
                raise LabError(f"{name} exited with {process.returncode}. From {log}:\n{last_lines(log)}")

    def _start_etcd(self, clients: str, peer_port: int) -> None:
        pair = self.authority.issue("etcd", hosts=[LOOPBACK])
        peers = f"https://{LOOPBACK}:{peer_port}"
        tls = {"cert-file": pair.cert, "key-file": pair.key, "trusted-ca-file": self.authority.cert}
        flags: dict[str, object] = {
            "data-dir": self._state / "etcd",
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
            "client-cert-auth": "true",
            "peer-client-cert-auth": "true",
            **tls,
            **{f"peer-{name}": path for name, path in tls.items()},
            "unsafe-no-fsync": "true",
            # Without it, on etcd 3.4, a list at another kind's newer resourceVersion times out.
            "experimental-watch-progress-notify-interval": "1s",
        }
        self._spawn("etcd", self.binaries.etcd, flags)

    def _start_apiserver(self, port: int, etcd_url: str, signing_key: Path) -> None:
        ca, network = self.authority.cert, self.network
        first_service = str(ipaddress.ip_network(network.service_cidr)[1])
        hosts = [LOOPBACK, network.advertise, first_service, *SERVICE_NAMES]
        serving = self.authority.issue("kube-apiserver", hosts=hosts)
        client = self.authority.issue("kube-apiserver-client", groups=MASTERS)
        policy = self._state / "audit-policy.json"
        rules = [AUDIT_USER, *AUDIT_WRITES] if self.audit_reads else AUDIT_WRITES
        policy.write_text(json.dumps(AUDIT_POLICY | {"rules": rules}))
        flags: dict[str, object] = {
            "etcd-servers": etcd_url,
            "bind-address": network.bind,
            "advertise-address": network.advertise,
            "secure-port": port,
            "permit-address-sharing": "true",
            "tls-cert-file": serving.cert,
            "tls-private-key-file": serving.key,
            "client-ca-file": ca,
            "service-account-key-file": signing_key,
            "service-account-signing-key-file": signing_key,
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-cluster-ip-range": network.service_cidr,
            "authorization-mode": "Node,RBAC",
            "allow-privileged": "true",
            "kubelet-client-certificate": client.cert,
            "kubelet-client-key": client.key,
            "kubelet-certificate-authority": ca,
            "kubelet-preferred-address-types": "InternalIP",
            "audit-policy-file": policy,
            "audit-log-path": self.audit_log,
            "enable-priority-and-fairness": "false",
            "profiling": "false",
        }
        if not self.etcd_on_socket:
            flags |= {"etcd-cafile": ca, "etcd-certfile": client.cert, "etcd-keyfile": client.key}
        if ipaddress.ip_address(network.advertise).is_loopback:
            flags["endpoint-reconciler-type"] = "none"
        self._spawn("kube-apiserver", self.binaries.apiserver, flags, **self.apiserver_env)

    def _start_controllers(self, signing_key: Path) -> None:
        def common(name: str) -> dict[str, object]:
            user = self.authority.issue(f"system:{name}", groups=MASTERS)
            path = self.authority.directory / f"{name}.kubeconfig"
            return {
                "kubeconfig": self.authority.write_kubeconfig(path, self.server, user),
                "leader-elect": "false",
                "secure-port": 0,
                "kube-api-qps": 200,
                "kube-api-burst": 400,
            }

        manager = common("kube-controller-manager") | {
            "root-ca-file": self.authority.cert,
            "service-account-private-key-file": signing_key,
            # The default is a system folder, which it would create.
            "flex-volume-plugin-dir": self._state / "flex-volumes",
        }
        self._spawn("kube-controller-manager", self.binaries.controller_manager, manager)
        if self.runs_scheduler:
            self._spawn("kube-scheduler", self.binaries.scheduler, common("kube-scheduler"))

    def _log(self, name: str) -> Path:
        return self.directory / "logs" / f"{name}.log"

    def _spawn(self, name: str, program: Path, flags: Mapping[str, object], **env: str) -> None:
        arguments = [f"--{flag}={value}" for flag, value in flags.items()]
        self._launch(name, [program, *arguments, *self.extra_flags.get(name, ())], env, log_mode="wb")

    def _launch(self, name: str, command: Any, env: Mapping[str, str], log_mode: str) -> None:
        with self._log(name).open(log_mode) as log:
            self._processes[name] = subprocess.Popen(
                command,
                cwd=self._state if self.etcd_on_socket else None,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # No proxy settings and no ETCD_* variables leak in. Collecting less often saves CPU.
                env={"PATH": os.defpath, "GOGC": "200", **self.go_env, **env},
                preexec_fn=die_with_parent(self.timer_slack_ms),
                start_new_session=True,
            )

    def _await(self, connection: HTTPSConnection, path: str) -> None:
        deadline = time.monotonic() + START_SECONDS
        while (answer := _status(connection, path)) != "200":
            self.check_alive()
            if time.monotonic() > deadline:
                raise LabError(
                    f"{self.server}{path} still answers {answer} after {START_SECONDS} s. "
                    f"See {self.directory / 'logs'}."
                )
            time.sleep(0.1)


def _status(connection: HTTPSConnection, path: str) -> str:
    with closing(connection):
        try:
            connection.request("GET", path)
            return str(connection.getresponse().status)
        except (OSError, HTTPException) as error:
            return str(error)


def _reserve_port(reservations: ExitStack, port: int = 0) -> int:
    """Keep a free port from being handed to anyone else, while our own server may still bind it."""
    holder = reservations.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((LOOPBACK, port))
    return int(holder.getsockname()[1])
