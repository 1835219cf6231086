"""Nodes and exporter pages from public bug reports, each put on the lab and judged by `aiconform run`.

A case is a YAML file in the folder `cases`, beside $AICONFORM_UPSTREAM. The cases are model-written. Each has a node's
`labels`, `annotations`, `resources` or `slices`, its exporter's `page`, and the `right` verdicts. The page is served at
`hostPort` on the host, or else by a pod for each of `exporters`: a namespace and a scheme.
"""

import contextlib
import os
import re
from pathlib import Path

import pytest
import yaml

from aiconform.config import DEFAULT_IMAGE
from aiconform.kube.objects import is_true, path_of
from tests.support import eventually

pytestmark = pytest.mark.lab
REQUIREMENT = "accelerator_metrics"
NODE = "node-2"
NODE_PATH = f"/api/v1/nodes/{NODE}"
DRA = "resource.k8s.io/v1"
# The built-in profile and exporters alone. There is no GPU to load, and a page that never changes needs no waiting.
CONFIG = {"accelerators": [{"name": "nvidia", "load": "none"}], "exporters": [], "timeouts": {"metric": 2, "grace": 1}}
SERVER = """
import http.server, os, ssl

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(os.environ["PAGE"].encode())

server = http.server.ThreadingHTTPServer(("", int(os.environ["PORT"])), Handler)
if os.environ["PEM"]:
    with open("/server.pem", "w") as file:
        file.write(os.environ["PEM"])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("/server.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True)
print("listening", flush=True)
server.serve_forever()
"""


def case_files():
    if not (upstream := os.environ.get("AICONFORM_UPSTREAM")):
        return [
            pytest.param(None, marks=pytest.mark.skip("AICONFORM_UPSTREAM is not set, and the cases are beside it"))
        ]
    folder = Path(upstream).resolve().with_name("cases")
    files = [pytest.param(path, id=path.stem) for path in sorted(folder.glob("*.yaml"))]
    return files or [pytest.param(None, marks=pytest.mark.skip(f"there are no cases in {folder}"))]


def exporter_pod(lab, name, namespace, page, *, scheme="http", host_port=None):
    pem = "".join((lab.layout.pki / f"stand-ins.{part}").read_text() for part in ("crt", "key"))
    env = {"PAGE": page, "PORT": str(host_port or 9400), "PEM": pem if scheme == "https" else ""}
    container = {
        "name": "exporter",
        "image": DEFAULT_IMAGE,
        "command": ["python3", "-c", SERVER],
        "env": [{"name": key, "value": value} for key, value in env.items()],
        "ports": [{"name": "metrics", "containerPort": host_port or 9400}],
    }
    spec = {
        "nodeName": NODE,
        "hostNetwork": bool(host_port),
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 0,
        "containers": [container],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": namespace}, "spec": spec}


def exporter_pods(lab, name, case):
    if "hostPort" in case:  # under a name that no exporter has, so that only the node's label leads to it
        return [exporter_pod(lab, "systemd-unit", "default", case["page"], host_port=case["hostPort"])]
    places = case.get("exporters", [("gpu-operator", "http")])
    return [exporter_pod(lab, f"dcgm-exporter-{name}", place, case["page"], scheme=scheme) for place, scheme in places]


def dra_objects(case):
    objects = []
    for number, spec in enumerate(case.get("slices", [])):
        metadata = {"name": f"case-{number}"}
        objects.append(
            {"apiVersion": DRA, "kind": "ResourceSlice", "metadata": metadata, "spec": spec | {"nodeName": NODE}}
        )
    for name in ("gpu.nvidia.com", "mig.nvidia.com") if objects else ():
        objects.append({"apiVersion": DRA, "kind": "DeviceClass", "metadata": {"name": name}, "spec": {}})
    return objects


def describe_node(cluster, labels, annotations, resources):
    cluster.patch(NODE_PATH, {"metadata": {"labels": labels, "annotations": annotations}})
    cluster.patch(f"{NODE_PATH}/status", {"status": {"capacity": resources, "allocatable": resources}})


@pytest.fixture(scope="module")
def make_namespace(lab):
    made = set()

    def make(name):
        path = f"/api/v1/namespaces/{name}"
        if not lab.cluster.find(path):
            lab.cluster.create("/api/v1/namespaces", {"metadata": {"name": name}})
            made.add(path)
        eventually(lambda: lab.cluster.find(f"{path}/serviceaccounts/default"))

    yield make
    for path in made:
        lab.cluster.delete(path)


@contextlib.contextmanager
def on_the_lab(lab, make_namespace, name, case):
    cluster = lab.cluster
    resources = {resource: str(amount) for resource, amount in case.get("resources", {}).items()}
    parts = (case.get("labels", {}), case.get("annotations", {}), resources)
    pods = exporter_pods(lab, name, case)

    def is_listening(pod):
        path = path_of(pod)
        return is_true(cluster.get(path)["status"], "Ready") and "listening" in cluster.text(f"{path}/log")

    with contextlib.ExitStack() as undo:
        undo.callback(describe_node, cluster, *map(dict.fromkeys, parts))
        describe_node(cluster, *parts)
        for pod in pods:
            make_namespace(pod["metadata"]["namespace"])
        for obj in [*pods, *dra_objects(case)]:
            undo.callback(cluster.delete, path_of(obj))
            cluster.create(path_of(obj).rpartition("/")[0], obj)
        eventually(lambda: all(map(is_listening, pods)))
        yield


@pytest.mark.parametrize("file", case_files())
def test_a_case_gets_its_right_verdict(lab, make_namespace, file):
    case = yaml.safe_load(file.read_text())
    with on_the_lab(lab, make_namespace, re.sub(r"\W", "-", file.stem), case):
        result = lab.run(REQUIREMENT, config=CONFIG)
    requirement = result.requirement(REQUIREMENT)
    assert requirement["verdict"] in case["right"], result.output

    evidence = (result.folder / REQUIREMENT / "evidence.md").read_text()
    has_https = any(scheme == "https" for _, scheme in case.get("exporters", []))
    assert ("its certificate was not verified" in evidence) == has_https
    if requirement["verdict"] == "failed":  # for what the page has, and not because it was never read
        assert not re.search("reports 0 devices|no exporter runs", requirement["reason"])
    if requirement["verdict"] == "inconclusive" and "DCGM_" not in case["page"]:
        assert case["page"].partition("{")[0] in requirement["reason"]
