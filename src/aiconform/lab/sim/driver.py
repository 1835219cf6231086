"""One node's DRA driver and device plugin. Field numbers are those of k8s.io/kubelet 0.34."""

import json
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc

from aiconform.kube.client import ApiError, Cluster
from aiconform.lab.layout import SPARE_NUMBERS, Lab, Node
from aiconform.lab.sim import devices
from aiconform.lab.sim.devices import DRIVER, RESOURCE, Device
from aiconform.lab.sim.wire import field, read

API = "/apis/resource.k8s.io/v1"
DRA_SOCKET = Path(f"/var/lib/kubelet/plugins_registry/{DRIVER}.sock")
PLUGIN_SOCKET = Path("/var/lib/kubelet/device-plugins/sim.sock")
PHANTOM = "phantom"


class Driver:
    def __init__(self, lab: Lab, node: Node) -> None:
        self.lab, self.node = lab, node
        self.cluster = Cluster.connect(lab.inner_kubeconfig, patience=5)
        self.overcommitted: set[str] = set()  # the modes that now offer a device twice

    def offered(self, mode: str) -> dict[str, Device]:
        own = (devices.for_dra if mode == "dra" else devices.for_plugin)(self.lab, self.node)
        return {device.name: device for device in own} | (
            {PHANTOM: own[0]} if own and mode in self.overcommitted else {}
        )

    def nodes_for(self, mode: str, names: list[str]) -> dict[str, str]:
        """Maps each path in the container to a device node on the host. The driver's faults are here."""
        faults, offered = self.lab.active_faults(), self.offered(mode)
        own = list(dict.fromkeys(offered.values()))
        granted = [offered.get(name, own[0]) for name in names]
        if "all-devices-to-holders" in faults:
            granted = own
        if "double-allocation" in faults:
            granted = own[: len(granted)]
        if "dra-wrong-device" in faults and mode == "dra":
            granted = [own[own.index(device) - 1] for device in granted]
        dead = "dead-device" in faults or ("new-node-device-dead" in faults and self.node.number in SPARE_NUMBERS)
        substitute = "null" if "dummy-device" in faults else "dead" if dead else None
        paths = {device.name: substitute or device.name for device in granted} | {"simaccelctl": "null"}
        return {f"/dev/{inside}": str(devices.FOLDER / outside) for inside, outside in paths.items()}

    def prepare(self, request: bytes, _: object) -> bytes:
        reply = b""
        for reference in read(request, 1):
            namespace, uid, name = (read(reference, number)[0].decode() for number in (1, 2, 3))
            claim = self.cluster.get(f"{API}/namespaces/{namespace}/resourceclaims/{name}")
            results = [r for r in claim["status"]["allocation"]["devices"]["results"] if r["driver"] == DRIVER]
            nodes = self.nodes_for("dra", [result["device"] for result in results])
            edits = {
                "deviceNodes": [{"path": path, "hostPath": host, "fileMode": 0o666} for path, host in nodes.items()]
            }
            spec = {
                "cdiVersion": "0.6.0",
                "kind": f"{DRIVER}/claim",
                "devices": [{"name": uid, "containerEdits": edits}],
            }
            Path(f"/run/cdi/{uid}.tmp").write_text(json.dumps(spec))
            Path(f"/run/cdi/{uid}.tmp").rename(f"/run/cdi/{uid}.json")
            cdi = field(4, f"{DRIVER}/claim={uid}")
            body = [field(1, field(1, r["request"]), field(2, r["pool"]), field(3, r["device"]), cdi) for r in results]
            if "dra-prepare-fails" in self.lab.active_faults():
                body = [field(2, "the device did not come out of reset")]
            reply += field(1, field(1, uid), field(2, *body))
        return reply

    def unprepare(self, request: bytes, _: object) -> bytes:
        uids = [read(reference, 2)[0].decode() for reference in read(request, 1)]
        for uid in uids:
            Path(f"/run/cdi/{uid}.json").unlink(missing_ok=True)
        return b"".join(field(1, field(1, uid), field(2)) for uid in uids)

    def allocate(self, request: bytes, _: object) -> bytes:
        reply = b""
        for container in read(request, 1):
            nodes = self.nodes_for("plugin", [name.decode() for name in read(container, 1)])
            reply += field(
                1, *(field(3, field(1, path), field(2, host), field(3, "rw")) for path, host in nodes.items())
            )
        return reply

    def list_and_watch(self, _: bytes, context: Any) -> Iterator[bytes]:
        sent: dict[str, str] = {}
        while context.is_active():
            # The kubelet keeps a vanished device on its books, so the phantom is turned unhealthy instead.
            health = dict.fromkeys([PHANTOM] if PHANTOM in sent else [], "Unhealthy")
            health |= dict.fromkeys(self.offered("plugin"), "Healthy")
            if health != sent:
                yield b"".join(field(1, field(1, name), field(2, state)) for name, state in health.items())
                sent = health
            time.sleep(0.2)

    def publish(self) -> None:
        listed = [
            {
                "name": name,
                "attributes": {
                    "uuid": {"string": device.uuid + (f"-{PHANTOM}" if name == PHANTOM else "")},
                    "model": {"string": "sim-large" if device.index == 0 else "sim-small"},
                },
            }
            for name, device in self.offered("dra").items()
        ]
        pool = {"name": self.node.name, "generation": time.time_ns() // 10**6, "resourceSliceCount": 1}
        self.cluster.apply(
            f"{API}/resourceslices/{self.node.name}",
            {
                "apiVersion": "resource.k8s.io/v1",
                "kind": "ResourceSlice",
                "metadata": {"name": self.node.name},
                "spec": {"driver": DRIVER, "nodeName": self.node.name, "pool": pool, "devices": listed},
            },
        )

    def overcommit(self) -> None:
        """While that fault is on, finds room for a waiting pod by offering a device a second time."""
        if "overcommit" not in self.lab.active_faults():
            self.overcommitted = set()
            return
        modes = set()
        for pod in self.cluster.list("/api/v1/pods"):
            if f'"{self.node.name}"' in json.dumps(pod["spec"]):
                mode = "dra" if pod["spec"].get("resourceClaims") else "plugin"
                if mode in self.overcommitted or "Unschedulable" in json.dumps(pod["status"]):
                    modes.add(mode)
        self.overcommitted = modes


def _serve(path: Path, services: dict[str, Any]) -> Any:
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


def main(node: Node, lab: Lab | None = None) -> None:
    driver = Driver(lab or Lab.from_env(), node)
    Path("/run/cdi").mkdir(exist_ok=True)
    kubelet = PLUGIN_SOCKET.with_name("kubelet.sock")
    while not kubelet.exists():
        time.sleep(0.1)

    def empty(*_: object) -> bytes:
        return b""

    info = field(1, "DRAPlugin") + field(2, DRIVER) + field(4, "v1.DRAPlugin")
    dra = {"NodePrepareResources": driver.prepare, "NodeUnprepareResources": driver.unprepare}
    registration = {"GetInfo": lambda *_: info, "NotifyRegistrationStatus": empty}
    plugin = {"GetDevicePluginOptions": empty, "ListAndWatch": driver.list_and_watch, "Allocate": driver.allocate}
    servers = [
        _serve(
            DRA_SOCKET,
            {"pluginregistration.Registration": registration, "k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin": dra},
        ),
        _serve(PLUGIN_SOCKET, {"v1beta1.DevicePlugin": plugin}),
    ]
    with grpc.insecure_channel(f"unix://{kubelet}") as channel:
        request = field(1, "v1beta1") + field(2, PLUGIN_SOCKET.name) + field(3, RESOURCE)
        channel.unary_unary("/v1beta1.Registration/Register")(request, timeout=30, wait_for_ready=True)

    published, checked = None, 0.0
    while PLUGIN_SOCKET.exists():  # a restarted kubelet removes it; this driver is then started again
        try:
            driver.overcommit()
            offered = driver.offered("dra")
            # The kubelet deletes slices as it starts, which can be just after they were published.
            if offered != published or time.monotonic() > checked + 2:
                if offered != published or not driver.cluster.find(f"{API}/resourceslices/{node.name}"):
                    driver.publish()
                published, checked = offered, time.monotonic()
        except ApiError as error:
            print(error, flush=True)
        time.sleep(0.3)
    for server in servers:
        server.stop(0)


if __name__ == "__main__":
    main(Node(int(sys.argv[1])))
