"""Platforms that differ from the healthy lab, and still conform. tests/mishaps/test_platforms.py has more."""

import contextlib
import json

import pytest
import yaml

from aiconform.documents import overlay
from aiconform.kube import dra
from tests.lab.lockdowns import policy
from tests.lab.scenarios import (
    ACCESS,
    DRA_POD,
    GANG_STARTS,
    GANG_WAITS,
    POD_SCALING,
    ROUTING,
    SERVICE_METRICS,
    assert_passed,
    observed,
    scenario,
)
from tests.support import COMMAND, Result, eventually

pytestmark = pytest.mark.lab
DRIVER = "sim.aiconform.example"
TWO_DEVICES = "dra_support/A claim for two devices"
LOAD = "accelerator_metrics/Load on a device"


def wait_until_kubelet_knows(lab, node, runtime_class):
    """Wait until the kubelet passes a RuntimeClass that has no handler on to the container runtime.

    After a test that restarts the API server, a kubelet may need half a minute to watch RuntimeClasses again.
    """
    spec = {"nodeName": node, "runtimeClassName": runtime_class}
    lab.kubectl("run", "no-handler", "--image=x", "--overrides=" + json.dumps({"spec": spec}))
    events = ["get", "events", "--field-selector=involvedObject.name=no-handler"]
    eventually(lambda: "no runtime for" in lab.kubectl(*events), seconds=120)
    lab.kubectl("delete", "pod", "no-handler", "--force")


@pytest.fixture
def runtime_classes(lab):
    """One with no handler on the nodes, as k3s ships them, and one that a policy keeps tenants from."""
    head = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass"}
    lab.apply(*(head | {"metadata": {"name": name}, "handler": "absent"} for name in ("absent", "guarded")))
    wait_until_kubelet_knows(lab, "node-1", "absent")
    overrides = "--overrides=" + json.dumps({"spec": {"runtimeClassName": "guarded"}})
    with policy(lab, "guarded", "object.spec.?runtimeClassName.orValue('') != 'guarded'", overrides):
        yield
    lab.kubectl("delete", "runtimeclass", "absent", "guarded")


@pytest.fixture
def one_tainted_node(lab):
    lab.kubectl("cordon", "node-2")
    lab.kubectl("taint", "node", "node-1", "team=ml:NoSchedule")
    yield
    lab.kubectl("taint", "node", "node-1", "team-")
    lab.kubectl("uncordon", "node-2")


def test_one_tainted_node_with_only_a_device_plugin_odd_runtime_classes_and_no_gang_quota(
    lab, quiet, one_tainted_node, runtime_classes
):
    config = {
        "accelerators": [lab.settings()["accelerators"][0] | {"dra": []}],
        "probe": {"tolerations": [{"key": "team", "value": "ml"}]},
        "gang": {"queue": False},
    }
    classes = f"{ACCESS}/No runtime class grants unrequested devices"
    result = lab.run(scenarios=[classes, GANG_WAITS], config=config)
    assert_passed(result, f"{classes} (device plugin)", GANG_WAITS)
    assert scenario(result, f"{classes} (DRA)")["outcome"] == "skipped"
    assert "RuntimeClass absent was rejected by the container runtime" in observed(result, f"{classes} (device plugin)")
    assert "RuntimeClass guarded was rejected by an admission policy" in observed(result, f"{classes} (device plugin)")
    assert "left free" in observed(result, GANG_WAITS)


@contextlib.contextmanager
def gateway_with_an_address(lab):
    """A platform's own Gateway. It publishes an address, and its Service cannot be found by label."""
    listener = {"name": "web", "protocol": "HTTP", "port": 8000, "hostname": "*.models.example"}
    spec = {"gatewayClassName": "traefik", "listeners": [listener | {"allowedRoutes": {"namespaces": {"from": "All"}}}]}
    service = ["-n", "traefik", "service", "traefik"]
    lab.kubectl("label", *service, "app.kubernetes.io/name-")
    lab.kubectl("patch", *service, "-p", '{"spec": {"type": "LoadBalancer"}}')
    ingress = {"status": {"loadBalancer": {"ingress": [{"ip": "10.200.0.1", "ipMode": "Proxy"}]}}}
    lab.kubectl("patch", *service, "--subresource=status", "-p", json.dumps(ingress))
    lab.apply(
        {"apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "metadata": {"name": "own"}, "spec": spec}
    )
    eventually(lambda: lab.kubectl("get", "gateway", "own", "-o", "jsonpath={.status.addresses[0].value}"))
    try:
        yield "default/own"
    finally:
        lab.kubectl("delete", "gateway", "own")  # fails if the suite removed it
        lab.kubectl("patch", *service, "-p", '{"spec": {"type": "ClusterIP"}}')
        lab.kubectl("label", *service, "app.kubernetes.io/name=traefik")


def one_dra_device(lab):
    """Return an accelerator of which the cluster has a single device, by DRA."""
    uuid = lab.kubectl("get", "resourceslice", "node-1", "-o", "jsonpath={.spec.devices[0].attributes.uuid.string}")
    spec = {"selectors": [{"cel": {"expression": dra.selector(DRIVER, "uuid", uuid)}}]}
    lab.apply({"apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass", "metadata": {"name": "only"}, "spec": spec})
    offer = {"driver": DRIVER, "deviceClass": "only", "match": {"uuid": uuid}, "identityAttribute": "uuid"}
    return lab.settings()["accelerators"][0] | {"resources": [], "dra": [offer]}


@pytest.fixture(scope="module")
def other(lab, tmp_path_factory):
    """One run on a platform that differs in several ways, each of which touches other scenarios."""
    folder = tmp_path_factory.mktemp("other")
    lab.clear()
    with gateway_with_an_address(lab) as gateway:
        config = {
            "accelerators": [one_dra_device(lab) | {"load": "none"}],
            "podAutoscaling": {"api": "external"},
            "monitoring": {"url": "http://127.0.0.1:9090"},  # in the API server's network, where the run is
            "gateway": {"existing": gateway},
            "timeouts": {"sweep": 0.01},
        }
        (folder / "c").write_text(yaml.safe_dump(overlay(lab.settings(), config)))
        chosen = [DRA_POD, TWO_DEVICES, GANG_STARTS, POD_SCALING, SERVICE_METRICS, ROUTING, LOAD]
        options = [*(f"--scenario={text}" for text in chosen), "--config", folder / "c", "-o", folder / "out"]
        done = lab("exec", "--", COMMAND, "run", *options, check=False)
    lab.kubectl("delete", "deviceclass", "only")
    return Result(done.returncode, done.stdout + done.stderr, folder / "out")


def test_with_one_dra_device_the_scenarios_queue(other):
    assert_passed(other, DRA_POD, GANG_STARTS, POD_SCALING)
    assert scenario(other, TWO_DEVICES)["outcome"] == "skipped"
    assert "2 replicas outnumber the devices" in observed(other, POD_SCALING)


def test_pods_scale_on_external_metrics(other):
    assert_passed(other, POD_SCALING)
    assert any("type: External" in path.read_text() for path in other.folder.glob("pod_autoscaling/manifests/*"))


def test_monitoring_outside_the_cluster_is_queried_from_the_runner(other):
    assert_passed(other, SERVICE_METRICS)


def test_an_accelerator_that_cannot_be_loaded_gives_a_finding(other):
    assert scenario(other, LOAD)["outcome"] == "skipped"
    assert "follows load was not tested" in other.requirement("accelerator_metrics")["findings"][0]


def test_an_existing_gateway_is_reached_at_its_published_address(other):
    assert_passed(other, ROUTING)
    assert "Creating a Gateway" not in other.output
    assert "through 10.200.0.1:8000" in (other.folder / "ai_inference/evidence.md").read_text()
