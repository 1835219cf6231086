"""The lab's simulated fabric. The paths and fields are those that CoHDI's operator 0.2.1 sends and reads."""

import base64
import http.client
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from aiconform.lab import components
from aiconform.lab.layout import NODES, Lab
from aiconform.lab.serving import Server
from aiconform.lab.sim import fabric_manager, site
from aiconform.lab.sim.fabric import Fabric

MACHINES = "/fabric_manager/api/v1/machines"


@pytest.fixture
def lab(tmp_path, monkeypatch):
    lab = Lab(tmp_path, "test")
    for folder in (lab.fabric, lab.faults):
        folder.mkdir(parents=True)
    monkeypatch.setattr(site, "Cluster", SimpleNamespace(connect=lambda *_, **__: None))
    return lab


@pytest.fixture
def call(lab):
    def send(method, path, body=None):
        connection = http.client.HTTPConnection(*server.socket.getsockname())
        connection.request(method, f"{path}?tenant_uuid=any", body)
        with connection.getresponse() as reply:
            return reply.status, json.load(reply)

    with Server(("127.0.0.1", 0), fabric_manager.handler(fabric_manager.FabricManager(lab))) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield send
        server.shutdown()


def update(call, method, node, **spec):
    machine = {"mach_uuid": node, "resources": [{"res_specs": [spec | {"res_num": 1}]}]}
    return call(method, f"{MACHINES}/{node}/update", json.dumps({"tenants": {"machines": [machine]}}))


def model_is(model):
    return {"condition": [{"column": "model", "operator": "eq", "value": model}]}


def attach(call, node="node-2", kind="gpu", model="sim-large"):
    return update(call, "PATCH", node, res_type=kind, res_spec=model_is(model))


def resources(reply):
    status, body = reply
    assert status == 200, body
    return body["data"]["machines"][0]["resources"]


def published(lab):
    """The UUIDs in each node's ResourceSlice."""
    slices = {node.name: Fabric(site.Site(lab, node)).slices()[0] for node in NODES}
    return {node: [d["attributes"]["uuid"]["string"] for d in part["devices"]] for node, part in slices.items()}


@pytest.mark.parametrize(("kind", "model"), [("gpu", "sim-large"), ("cxlmemory", "sim-memory")])
def test_a_device_is_published_on_its_node_under_its_serial_number_until_it_is_detached(lab, call, kind, model):
    (device,) = resources(attach(call, "node-2", kind, model))
    assert (device["res_type"], device["res_spec"], device["res_op_status"]) == (kind, model_is(model), "0")
    assert published(lab) == {"node-1": [], "node-2": [device["res_serial_num"]]}
    assert resources(call("GET", f"{MACHINES}/node-2")) == [device]
    assert resources(call("GET", f"{MACHINES}/node-1")) == []

    assert update(call, "DELETE", "node-1", res_uuid=device["res_uuid"])[0] == 404
    assert update(call, "DELETE", "node-2", res_uuid=device["res_uuid"])[0] == 200
    assert published(lab) == {"node-1": [], "node-2": []}


def test_no_device_is_attached_twice_and_the_stock_runs_out(lab, call):
    with ThreadPoolExecutor(4) as clients:
        replies = list(clients.map(lambda node: attach(call, node), ["node-1", "node-2"] * 5))
    # The operator takes the first resource of a reply as the new one.
    names = [resources(reply)[0]["res_uuid"] for reply in replies if reply[0] == 200]
    assert len(names) == len(set(names)) == sum(map(len, published(lab).values())) == fabric_manager.STOCK
    assert attach(call)[1]["detail"]["message"] == "the fabric has no spare gpu of model sim-large"


@pytest.mark.parametrize(
    ("send", "status", "message"),
    [
        (lambda call: attach(call, model="sim-memory"), 409, "no spare gpu of model sim-memory"),
        (lambda call: attach(call, kind="../ssd", model=None), 409, "no spare ../ssd"),
        (lambda call: attach(call, node="node-3"), 404, "node-3 is not on the fabric"),
        (lambda call: update(call, "DELETE", "node-2", res_uuid="../faults"), 404, "is not attached"),
        (lambda call: update(call, "PATCH", "node-2", res_type="gpu"), 400, "res_spec"),
        (lambda call: call("PATCH", f"{MACHINES}/node-2/update", "{"), 400, "does not describe one device"),
        (lambda call: call("DELETE", f"{MACHINES}/node-2"), 404, "does not serve DELETE"),
    ],
)
def test_a_bad_request_attaches_nothing_and_says_why(lab, call, send, status, message):
    code, body = send(call)
    assert code == body["status"] == status
    assert message in body["detail"]["message"]
    assert not any(lab.fabric.iterdir())


def test_the_token_is_a_jwt_that_has_not_expired(call):
    _, body = call("POST", "/id_manager/realms/lab/protocol/openid-connect/token", "grant_type=password")
    _, claims, _ = body["access_token"].split(".")
    assert "=" not in claims  # the operator refuses padding
    assert json.loads(base64.urlsafe_b64decode(claims + "=="))["exp"] > time.time() + 60


def test_a_fabric_that_attaches_nothing_still_reports_success(lab, call):
    (lab.faults / "composable-attaches-nothing").touch()
    assert resources(attach(call)) == resources(call("GET", f"{MACHINES}/node-2")) != []
    assert published(lab)["node-2"] == []


def test_a_fabric_that_never_detaches_still_reports_success(lab, call):
    (device,) = resources(attach(call))
    (lab.faults / "composable-never-detaches").touch()
    assert update(call, "DELETE", "node-2", res_uuid=device["res_uuid"])[0] == 200
    assert published(lab)["node-2"] == [device["res_serial_num"]]


def test_the_fabric_runs_only_on_request_and_then_replaces_the_stand_in(lab, monkeypatch):
    def modules():
        names = {argv[-1].rpartition(".")[2] for argv in components.controllers(lab, set()).values()}
        return names & {"composer", "fabric_manager"}

    monkeypatch.setattr(components, "_prometheus", lambda *_: ["prometheus"])
    assert modules() == {"composer"}
    (lab.state / "fabric-manager").touch()
    assert modules() == {"fabric_manager"}
