"""A simulated device fabric, behind the HTTPS API that CoHDI's operator calls FTI FM (Fabric Manager).

It runs in place of the stand-in composer while the lab's state has the file `fabric-manager`.
A machine's UUID is its node's name. Any credentials are accepted, since the lab's network holds only the lab.
"""

import base64
import json
import re
import threading
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

from aiconform.kube.objects import Json
from aiconform.lab.layout import Lab, Node
from aiconform.lab.serving import listen, send_json
from aiconform.lab.sim import devices

PORT = 9445
MODELS = {"gpu": "sim-large", "cxlmemory": "sim-memory"}
STOCK = 8  # devices of each type
TOKEN = re.compile(r"/id_manager/realms/[^/]+/protocol/openid-connect/token")
MACHINE = re.compile(r"/fabric_manager/api/v1/machines/(?P<machine>[^/]+)(?P<update>/update)?")
Reply = tuple[HTTPStatus, Json]


def _error(status: HTTPStatus, message: str) -> Reply:
    return status, {"status": status, "detail": {"code": status.name, "message": message}}


def _token() -> Reply:
    """Return an unsigned JWT, from which the operator reads only the expiry."""
    parts = [{"alg": "none"}, {"exp": int(time.time()) + 3600}]
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts)
    return HTTPStatus.OK, {"access_token": ".".join([*encoded, ""]), "token_type": "Bearer"}


def _resource(node: Node, name: str) -> Json:
    kind = name.partition("-")[0]
    return {
        "res_uuid": name,
        "res_type": kind,
        "res_op_status": "0",  # healthy
        "res_serial_num": devices.identity(node, name),  # the operator looks for this UUID in the ResourceSlices
        "res_spec": {"condition": [{"column": "model", "operator": "eq", "value": MODELS[kind]}]},
    }


def _machine(node: Node, names: list[str]) -> Reply:
    machine = {"mach_uuid": node.name, "resources": [_resource(node, name) for name in names]}
    return HTTPStatus.OK, {"data": {"machines": [machine]}}


class FabricManager:
    """Attaches and detaches devices. Its only state is the files in `Lab.fabric`, which the nodes' drivers publish."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self._lock = threading.Lock()

    def answer(self, method: str, path: str, body: bytes) -> Reply:
        """Return the reply to one HTTP request."""
        path = path.partition("?")[0]
        if method == "POST" and TOKEN.fullmatch(path):
            return _token()
        route = MACHINE.fullmatch(path)
        if not route or method not in (("PATCH", "DELETE") if route["update"] else ("GET",)):
            return _error(HTTPStatus.NOT_FOUND, f"the fabric does not serve {method} {path}")
        node = next((node for node in self.lab.permanent_nodes if node.name == route["machine"]), None)
        if not node:
            return _error(HTTPStatus.NOT_FOUND, f"the machine {route['machine']} is not on the fabric")
        if method == "GET":
            return _machine(node, devices.composed(self.lab, node))
        try:
            (wanted,) = json.loads(body)["tenants"]["machines"][0]["resources"][0]["res_specs"]
            with self._lock:
                return self._attach(node, wanted) if method == "PATCH" else self._detach(node, wanted["res_uuid"])
        except (ValueError, LookupError, TypeError) as error:
            return _error(HTTPStatus.BAD_REQUEST, f"the body does not describe one device: {error!r}")

    def _attach(self, node: Node, wanted: Json) -> Reply:
        kind = wanted["res_type"]
        model = wanted["res_spec"]["condition"][0]["value"]
        stock = [f"{kind}-{number}" for number in range(STOCK)] if (kind, model) in MODELS.items() else []
        in_use = {path.stem for path in self.lab.fabric.iterdir()}
        name = next((name for name in stock if name not in in_use), None)
        if not name:
            return _error(HTTPStatus.CONFLICT, f"the fabric has no spare {kind} of model {model}")
        (self.lab.fabric / f"{name}.{node.name}").touch()
        return _machine(node, [name])

    def _detach(self, node: Node, name: str) -> Reply:
        if name not in devices.composed(self.lab, node):
            return _error(HTTPStatus.NOT_FOUND, f"{name} is not attached to {node.name}")
        if "composable-never-detaches" not in self.lab.active_faults():
            (self.lab.fabric / f"{name}.{node.name}").unlink()
        return HTTPStatus.OK, {}


def handler(manager: FabricManager) -> type[BaseHTTPRequestHandler]:
    """Return the HTTP handler that serves a fabric."""

    class Handler(BaseHTTPRequestHandler):
        """Passes each request to the fabric, and logs it."""

        def do_GET(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, reply = manager.answer(self.command, self.path, body)
            self.log_request(status)
            send_json(self, status, reply)

        do_POST = do_PATCH = do_DELETE = do_GET

    return Handler


if __name__ == "__main__":
    this_lab = Lab.from_env()
    listen(PORT, handler(FabricManager(this_lab)), tls_of=this_lab).serve_forever()
