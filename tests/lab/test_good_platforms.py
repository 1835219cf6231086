"""Platforms that differ from the healthy lab, and still conform."""

import json

import pytest
import yaml

from aiconform.documents import overlay
from aiconform.providers import dra
from tests.lab.test_unjudgeable import policy
from tests.support import COMMAND, Result, eventually

pytestmark = pytest.mark.lab
ACCESS = "secure_accelerator_access"
DRIVER = "sim.aiconform.example"


@pytest.fixture
def runtime_classes(lab):
    """One with no handler on the nodes, as k3s ships them, and one that a policy keeps tenants from."""
    head = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass"}
    lab.apply(*(head | {"metadata": {"name": name}, "handler": "absent"} for name in ("absent", "guarded")))
    overrides = "--overrides=" + json.dumps({"spec": {"runtimeClassName": "guarded"}})
    with policy(lab, "object.spec.?runtimeClassName.orValue('') != 'guarded'", overrides):
        yield
    lab.kubectl("delete", "runtimeclass", "absent", "guarded")


@pytest.fixture
def one_tainted_node(lab):
    lab.kubectl("cordon", "node-2")
    lab.kubectl("taint", "node", "node-1", "team=ml:NoSchedule")
    yield
    lab.kubectl("taint", "node", "node-1", "team-")
    lab.kubectl("uncordon", "node-2")


def test_one_tainted_node_with_only_a_device_plugin_and_odd_runtime_classes(lab, one_tainted_node, runtime_classes):
    config = {"accelerators": [lab.settings()["accelerators"][0] | {"dra": []}], "timeouts": {"grace": 1}}
    untolerated = lab.run(ACCESS, config=config)
    assert "has the taint team; add it to probe.tolerations" in untolerated.requirement(ACCESS)["reason"]

    result = lab.run(ACCESS, config=config | {"probe": {"tolerations": [{"key": "team", "value": "ml"}]}})
    assert (result.status, result.verdicts()) == (0, {ACCESS: "passed"}), result.output
    for name, scenario in result.scenarios(ACCESS).items():
        assert scenario["outcome"] == ("skipped" if name.endswith("(DRA)") else "passed")
    evidence = (result.folder / ACCESS / "evidence.md").read_text()
    assert "RuntimeClass absent is refused by the runtime" in evidence
    assert "RuntimeClass guarded is refused by policy" in evidence


def test_a_cluster_with_one_dra_device_queues_its_scenarios(lab):
    lab.apply(
        {
            "apiVersion": "resource.k8s.io/v1",
            "kind": "DeviceClass",
            "metadata": {"name": "only"},
            "spec": {"selectors": [{"cel": {"expression": dra.selector(DRIVER, "uuid", only_uuid(lab))}}]},
        }
    )
    offer = {"driver": DRIVER, "deviceClass": "only", "match": {"uuid": only_uuid(lab)}, "identityAttribute": "uuid"}
    accelerator = lab.settings()["accelerators"][0] | {"resources": [], "dra": [offer]}
    result = lab.run("dra_support", "gang_scheduling", "pod_autoscaling", config={"accelerators": [accelerator]})
    assert (result.status, set(result.verdicts().values())) == (0, {"passed"}), result.output
    assert result.scenarios("dra_support")["A claim for two devices gets both"]["outcome"] == "skipped"
    assert "2 replicas outnumber the devices" in (result.folder / "pod_autoscaling/evidence.md").read_text()


def test_other_kinds_of_add_on(lab, tmp_path):
    """Room by nodes, external metrics, a pool that has nodes, monitoring outside the cluster, and no way to load."""
    config = {
        "gang": {"queue": False},
        "podAutoscaling": {"api": "external"},
        "clusterAutoscaling": {"pool": "base"},
        "monitoring": {"url": "http://127.0.0.1:9090"},
        "accelerators": [lab.settings()["accelerators"][0] | {"load": "none"}],
    }
    (tmp_path / "c").write_text(yaml.safe_dump(overlay(lab.settings(), config)))
    skips = [part for name in ("dra_support", ACCESS, "ai_inference", "robust_controller") for part in ("--skip", name)]
    done = lab("exec", "--", COMMAND, "run", *skips, "--config", tmp_path / "c", "-o", tmp_path / "out", check=False)
    result = Result(done.returncode, done.stdout + done.stderr, tmp_path / "out")
    assert (result.status, set(result.verdicts().values())) == (0, {"passed"}), result.output
    assert "left free" in (result.folder / "gang_scheduling/evidence.md").read_text()
    assert "type: External" in (result.folder / "pod_autoscaling/evidence.md").read_text()
    assert "holder-6 waits" in (result.folder / "cluster_autoscaling/evidence.md").read_text()
    assert "was not shown" in result.requirement("accelerator_metrics")["findings"][0]


def test_an_accelerator_that_is_asked_for_by_the_node(lab):
    accelerator = lab.settings()["accelerators"][0] | {
        "dra": [],
        "wholeNodes": True,
        "selectorLabels": ["kubernetes.io/arch"],
    }
    result = lab.run(ACCESS, config={"accelerators": [accelerator]})
    assert result.verdicts() == {ACCESS: "passed"}, result.output
    evidence = (result.folder / ACCESS / "evidence.md").read_text()
    assert "aiconform.example/sim: '3'" in evidence
    assert "kubernetes.io/arch: amd64" in evidence


def only_uuid(lab):
    return lab.kubectl("get", "resourceslice", "node-1", "-o", "jsonpath={.spec.devices[0].attributes.uuid.string}")


def test_holders_may_have_one_device_where_sharing_is_declared(lab):
    accelerator = lab.settings()["accelerators"][0] | {"dra": [], "sharedWhen": {"kubernetes.io/os": "linux"}}
    with lab.broken("double-allocation"):
        result = lab.run(ACCESS, config={"accelerators": [accelerator]})
    assert result.verdicts() == {ACCESS: "passed"}, result.output
    assert (
        "declared as shared"
        in result.scenarios(ACCESS)["Concurrent holders have distinct devices (device plugin)"]["reason"]
    )


@pytest.fixture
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
    yield "default/own"
    lab.kubectl("delete", "gateway", "own")  # fails if the suite removed it
    lab.kubectl("patch", *service, "-p", '{"spec": {"type": "ClusterIP"}}')
    lab.kubectl("label", *service, "app.kubernetes.io/name=traefik")


def test_an_existing_gateway_is_reached_at_its_published_address(lab, gateway_with_an_address):
    result = lab.run("ai_inference", config={"gateway": {"existing": gateway_with_an_address}})
    assert (result.status, result.verdicts()) == (0, {"ai_inference": "passed"}), result.output
    assert "Creating a Gateway" not in result.output
    assert "through 10.200.0.1:8000" in (result.folder / "ai_inference/evidence.md").read_text()
