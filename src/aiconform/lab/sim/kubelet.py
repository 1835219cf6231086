"""Serves the kubelet's two plugin APIs. Field numbers are those of k8s.io/kubelet 0.34."""

import json
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

import grpc

from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json
from aiconform.lab.sim.devices import VERSIONS
from aiconform.lab.sim.wire import field, read

API = "/apis/resource.k8s.io/v1"
SOCKET = Path("/var/lib/kubelet/device-plugins/kubelet.sock")
MOUNT = "/opt/sim"  # where a container finds the installed versions
Nodes = dict[str, str]  # device files: from the path in the container to the path on the host


class CannotPrepare(Exception):
    """Raised by a driver to fail NodePrepareResources for a claim, with this message."""


class DraDriver(Protocol):
    """What a simulated DRA driver must provide."""

    name: str

    def slices(self) -> list[Json]:
        """Return the spec of each of its ResourceSlices, without the driver, node and pool fields."""

    def edits(self, names: list[str]) -> Json:
        """Return the CDI edits that give a container these devices."""


def device_edits(nodes: Nodes) -> Json:
    """Return the CDI edits that add these device files, and mount the driver's version files."""
    return {
        "deviceNodes": [{"path": path, "hostPath": host, "fileMode": 0o666} for path, host in nodes.items()],
        "mounts": [{"containerPath": MOUNT, "hostPath": str(VERSIONS), "options": ["bind", "ro"]}],
    }


def _nothing(*_: object) -> bytes:
    return b""


def _serve(path: Path, services: dict[str, Any]) -> Any:
    """Start a gRPC server on a Unix socket. `services` maps each service to its methods by name."""
    path.unlink(missing_ok=True)
    server = grpc.server(ThreadPoolExecutor(8))
    for service, methods in services.items():
        handlers = {
            name: (grpc.unary_stream_rpc_method_handler if "Watch" in name else grpc.unary_unary_rpc_method_handler)(
                call
            )
            for name, call in methods.items()
        }
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, handlers)])
    server.add_insecure_port(f"unix://{path}")
    server.start()
    return server


def serve_dra(cluster: Cluster, driver: DraDriver) -> Any:
    """Serve the DRA plugin API for a driver, on a socket where the kubelet discovers it."""

    def spec_file(uid: str) -> Path:
        return Path(f"/run/cdi/{driver.name}-{uid}.json")

    def prepared(namespace: str, uid: str, name: str) -> list[bytes]:
        claim = cluster.get(f"{API}/namespaces/{namespace}/resourceclaims/{name}")
        results = [r for r in claim["status"]["allocation"]["devices"]["results"] if r["driver"] == driver.name]
        try:
            device = {"name": uid, "containerEdits": driver.edits([result["device"] for result in results])}
        except CannotPrepare as error:
            return [field(2, str(error))]
        draft = spec_file(uid).with_suffix(".tmp")
        draft.write_text(json.dumps({"cdiVersion": "0.6.0", "kind": f"{driver.name}/claim", "devices": [device]}))
        draft.rename(spec_file(uid))
        cdi = field(4, f"{driver.name}/claim={uid}")
        return [field(1, field(1, r["request"]), field(2, r["pool"]), field(3, r["device"]), cdi) for r in results]

    def prepare(request: bytes, _: object) -> bytes:
        claims = ([read(reference, number)[0].decode() for number in (1, 2, 3)] for reference in read(request, 1))
        return b"".join(field(1, field(1, claim[1]), field(2, *prepared(*claim))) for claim in claims)

    def unprepare(request: bytes, _: object) -> bytes:
        uids = [read(reference, 2)[0].decode() for reference in read(request, 1)]
        for uid in uids:
            spec_file(uid).unlink(missing_ok=True)
        return b"".join(field(1, field(1, uid), field(2)) for uid in uids)

    info = field(1, "DRAPlugin") + field(2, driver.name) + field(4, "v1.DRAPlugin")
    services = {
        "pluginregistration.Registration": {"GetInfo": lambda *_: info, "NotifyRegistrationStatus": _nothing},
        "k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin": {
            "NodePrepareResources": prepare,
            "NodeUnprepareResources": unprepare,
        },
    }
    return _serve(Path(f"/var/lib/kubelet/plugins_registry/{driver.name}.sock"), services)


def plugin_socket(resource: str) -> Path:
    return SOCKET.with_name(f"{resource.partition('/')[2]}.sock")


def serve_plugin(resource: str, offered: Callable[[], list[str]], nodes: Callable[[list[str]], Nodes]) -> Any:
    """Serve the device plugin API for a resource, and register it with the kubelet."""

    def allocate(request: bytes, _: object) -> bytes:
        reply = b""
        mount = field(2, field(1, MOUNT), field(2, str(VERSIONS)))
        for container in read(request, 1):
            granted = nodes([name.decode() for name in read(container, 1)]).items()
            reply += field(
                1, mount, *(field(3, field(1, path), field(2, host), field(3, "rw")) for path, host in granted)
            )
        return reply

    def list_and_watch(_: bytes, context: Any) -> Iterator[bytes]:
        sent: dict[str, str] = {}
        while context.is_active():
            # The kubelet keeps counting a device that vanishes, so report it as unhealthy instead.
            health = dict.fromkeys(sent, "Unhealthy") | dict.fromkeys(offered(), "Healthy")
            if health != sent:
                yield b"".join(field(1, field(1, name), field(2, state)) for name, state in health.items())
                sent = health
            time.sleep(0.2)

    methods = {"GetDevicePluginOptions": _nothing, "ListAndWatch": list_and_watch, "Allocate": allocate}
    server = _serve(plugin_socket(resource), {"v1beta1.DevicePlugin": methods})
    with grpc.insecure_channel(f"unix://{SOCKET}") as channel:
        request = field(1, "v1beta1") + field(2, plugin_socket(resource).name) + field(3, resource)
        channel.unary_unary("/v1beta1.Registration/Register")(request, timeout=30, wait_for_ready=True)
    return server
