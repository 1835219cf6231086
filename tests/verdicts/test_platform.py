"""What a report says was installed."""

import pytest

from aiconform.report.model import Attempt, Scenario, Step
from aiconform.runner.context import Run
from aiconform.runner.platform import Collector
from tests.fake_cluster import DRIVER, GPU, objects
from tests.fake_cluster.node_changes import add_cluster_autoscaler_status
from tests.reporting import run

H100 = {"nvidia.com/gpu.product": "NVIDIA-H100", "nvidia.com/cuda.driver-version.full": "580.95.05"}
GATEWAY_API = "gateway.networking.k8s.io/v1"


@pytest.fixture
def collect(fake, monkeypatch):
    monkeypatch.setattr(Run, "connect", lambda run: fake.cluster)

    def collected(name="dra_support", product="", applied=()):
        (requirement,) = run(only=[name]).requirements
        steps = [Step(text="Given it", applied=list(applied))]
        requirement.scenarios = [Scenario(name="s", product=product, steps=steps)]
        if product:
            requirement.products = [Attempt(name=product, verdict="passed", reason="", decided=True)]
        collector = Collector(fake.run, [requirement])
        collector.collect()
        return collector.result()

    return collected


def add_pod(fake, name, image, labels=None, node="cpu-1"):
    pod = fake.add_tenant(node, name=name, labels=labels)
    pod["spec"]["containers"][0]["image"] = image
    pod["status"] = {"phase": "Running", "containerStatuses": [{"name": "main", "imageID": "r/x@sha256:12"}]}
    return pod


def test_nodes_and_accelerators_are_grouped_and_no_node_is_named(fake, collect):
    for name in ("gpu-b", "gpu-a"):
        fake.add_node(name, gpus=8, labels=H100)["status"]["nodeInfo"]["kernelVersion"] = "6.8.0"
    fake.add_node("gpu-c", dra_gpus=2)
    for device in fake.cluster.one("ResourceSlice")["spec"]["devices"]:
        device["attributes"] |= {"productName": {"string": "A100"}, "driverVersion": {"version": "570.1.2"}}
    found = collect()
    assert [(group.kernel, group.nodes) for group in found.nodes] == [("", 2), ("6.8.0", 2)]
    assert [(each.model, each.driver_version, each.offered_by, each.nodes) for each in found.accelerators] == [
        ("A100", "570.1.2", [DRIVER], 1),
        ("NVIDIA-H100", "580.95.05", [GPU], 2),
    ]
    assert ("gpu-" in found.model_dump_json(), found.unread) == (False, [])


@pytest.mark.parametrize(
    ("image", "version"),
    [
        ("registry.k8s.io/kueue/kueue:v0.14.1", "v0.14.1"),
        ("mirror.example:5000/kueue:v0.14.1@sha256:12", "v0.14.1"),
        ("10.0.0.1:5000/kueue", "0.13.0"),
        ("kueue:main", "0.13.0"),
        ("docker.io/library/python:3.12-slim", "0.13.0"),
    ],
)
def test_a_products_version_is_its_images_tag_or_else_its_label(fake, collect, image, version):
    fake.cluster.serve("kueue.x-k8s.io/v1beta2", "ClusterQueue", namespaced=False)
    add_pod(fake, "kueue-1", image, {"app.kubernetes.io/name": "kueue", "app.kubernetes.io/version": "0.13.0"})
    (product,) = collect("gang_scheduling", "Kueue").products
    assert (product.name, product.version, product.requirements) == ("Kueue", version, ["gang_scheduling"])
    assert [(each.name, each.digest) for each in product.images] == [(image, "sha256:12")]


def test_a_gang_scheduler_in_the_config_is_found_by_its_scheduler_name(fake, collect):
    fake.configure(gang={"name": "Ours", "member": {"spec": {"schedulerName": "ours"}}, "noRoom": "no room"})
    add_pod(fake, "ours-1", "ours:1.2", {"app": "ours"})
    assert [(each.name, each.version) for each in collect("gang_scheduling", "Ours").products] == [("Ours", "1.2")]


@pytest.mark.parametrize("cloud", ["aws", "coreweave", "magnum", "externalgrpc"])
def test_cluster_autoscaler_is_found_by_the_name_that_its_chart_gives_it(fake, collect, cloud):
    add_cluster_autoscaler_status(fake, "gpus")
    add_pod(fake, "ca-1", "cluster-autoscaler:v1.34.1", {"app.kubernetes.io/name": f"{cloud}-cluster-autoscaler"})
    (product,) = collect("cluster_autoscaling", "Cluster Autoscaler").products
    assert product.version == "v1.34.1"


def test_the_controller_of_an_existing_gateway_is_found(fake, collect):
    controller = "gateway.envoyproxy.io/gatewayclass-controller"
    fake.cluster.serve(GATEWAY_API, "Gateway", plural="gateways")
    fake.cluster.serve(GATEWAY_API, "GatewayClass", namespaced=False)
    fake.cluster.add(objects.new(GATEWAY_API, "GatewayClass", "eg", spec={"controllerName": controller}))
    fake.cluster.add(objects.new(GATEWAY_API, "Gateway", "main", "edge", spec={"gatewayClassName": "eg"}))
    add_pod(fake, "envoy-1", "envoyproxy/gateway:v1.5.0", {"control-plane": "envoy-gateway"})
    route = objects.new(GATEWAY_API, "HTTPRoute", "r", spec={"parentRefs": [{"name": "main", "namespace": "edge"}]})
    (product,) = collect("ai_inference", applied=[route]).products
    assert (product.name, product.version) == (controller, "v1.5.0")


def test_device_plugins_dra_drivers_and_exporters_are_found_on_an_accelerator_node(fake, collect):
    fake.add_node("gpu-1", gpus=1)
    registry = "/var/lib/kubelet/plugins_registry"
    mounts = {"plugin": ["/var/lib/kubelet/device-plugins/"], "dra": [registry, "/var/run/cdi"], "csi": [registry]}
    for name, paths in (mounts | {"dcgm-exporter": []}).items():
        pod = add_pod(fake, f"{name}-x", f"{name}:1.0", node="gpu-1")
        pod["status"]["podIP"] = "10.0.0.9"
        pod["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "name": name, "uid": name}]
        pod["spec"]["volumes"] = [{"name": "v", "hostPath": {"path": path}} for path in paths]
    found = collect("accelerator_metrics").products
    assert [(each.name, each.version) for each in found] == [("dcgm", "1.0"), ("dra", "1.0"), ("plugin", "1.0")]


@pytest.mark.parametrize("forbidden", ["/nodes", "/resourceslices", "/pods", "."])
def test_what_may_not_be_read_is_noted_and_the_rest_is_kept(fake, collect, forbidden):
    fake.add_node("gpu-1", gpus=1, dra_gpus=1)
    fake.cluster.serve("kueue.x-k8s.io/v1beta2", "ClusterQueue", namespaced=False)
    fake.cluster.fail("GET", forbidden, 403, 'User "alice" cannot list')
    found = collect("gang_scheduling", "Kueue")
    assert [product.name for product in found.products] == ["Kueue"]
    assert bool(found.nodes) == (forbidden in ("/resourceslices", "/pods"))
    assert {line.partition(": ")[2] for line in found.unread} == {"no RBAC permission"}


def test_a_server_that_is_gone_is_asked_for_one_thing_only(fake, collect):
    fake.cluster.fail("GET", ".", 0, "connection refused")
    assert "the nodes: the API server did not answer" in collect("gang_scheduling", "Kueue").unread
    assert {path for _, path in fake.cluster.requests} == {"/api/v1/nodes"}


def test_the_number_of_requests_does_not_grow_with_the_nodes(fake, collect):
    counts = []
    for names in (["first"], range(200)):
        for name in names:
            fake.add_node(f"gpu-{name}", gpus=8, dra_gpus=8, labels=H100)
        fake.cluster.requests.clear()
        assert len(collect("accelerator_metrics").accelerators) == 1
        counts.append(len(fake.cluster.requests))
    assert counts[0] == counts[1]
