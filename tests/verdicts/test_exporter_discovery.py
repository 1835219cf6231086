"""Where accelerator exporters are found, and which one counts when a node has several."""

import itertools

import pytest

from aiconform.checks.observability.exporters import Exporters
from aiconform.probes.pods import Probes
from aiconform.report.model import Outcome
from steps import accelerator_metrics as steps
from tests.fake_cluster import nvidia, objects
from tests.verdicts.exporters import (
    ACME,
    BLOCKED,
    MEMORY,
    NEW,
    OLD,
    REFUSED,
    UTIL,
    devices,
    doctor,
    findings,
    load,
    page,
    values,
)

AKS = {"kubernetes.azure.com/dcgm-exporter": "enabled"}
DESCRIBED = {"identity": ["UUID"], "utilisation": {"acme_busy": "percent"}, "memory": {"acme_memory": "MiB"}}


# Several exporters on a node

BAD = {
    "dead": REFUSED,
    "blocked": BLOCKED,
    "broken": {"status": 500, "body": "failed to write metrics"},
    "unknown": page(ACME),
    "html": "<html>",
    "empty": "",
    "incomplete": page(gpus=[0]),
    "impossible": page(OLD | {UTIL: -1}),
    "malformed": f"{UTIL}{{ 5",
}


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("kind", BAD)
def test_a_bad_exporter_does_not_hide_a_good_one(fake, network, node, kind, is_first):
    good = network.following(0, 100)
    network.add_pods(*([BAD[kind], good] if is_first else [good, BAD[kind]]))
    bad = "a/dcgm-exporter-a" if is_first else "b/dcgm-exporter-b"
    assert f"pod {bad} was ignored" in findings(devices(fake).assert_passed())
    values(fake).assert_passed()
    load(fake).assert_passed()


def test_two_bad_exporters_do_not_make_a_good_one(fake, network, node):
    """Each of these is right in some way in which another is wrong."""
    flawed = [
        lambda: network.following(0, 100, gpus=[0]),
        lambda: network.following(0, 100, memory=-1),
        lambda: page(),  # frozen at idle
        lambda: page(OLD | {UTIL: 100}),
        lambda: page(gpus=[1]),
        lambda: page({MEMORY: 512}),
    ]
    first = network.add_pod("", "a/dcgm-exporter")
    second = network.add_pod("", "b/dcgm-exporter")
    for number, (one, other) in enumerate(itertools.combinations(flawed, 2)):
        network.serve(first, 9400, one())
        network.serve(second, 9400, other())
        outcomes = (scenario(fake).outcome for scenario in (values, load, devices))
        assert Outcome.FAILED in outcomes, f"pair {number}"


@pytest.mark.parametrize("halves", [(page(gpus=[0]), page(gpus=[1])), (page({UTIL: 0}), page({MEMORY: 0}))])
def test_pages_are_not_added_up(fake, network, node, halves):
    network.add_pods(*halves)
    devices(fake).assert_failed(r"\(pod a/dcgm-exporter-a\); and .* \(pod b/dcgm-exporter-b\)")


@pytest.mark.parametrize("kind", ["dead", "broken", "html"])
def test_an_exporter_that_serves_nothing_does_not_excuse_a_bad_one(fake, network, node, kind):
    network.add_pods(BAD[kind], page(OLD | {UTIL: -1}, gpus=[0]))
    devices(fake).assert_failed("reports 1 device,")
    values(fake).assert_failed("is -1")


@pytest.mark.parametrize("kind", ["blocked", "unknown"])
def test_an_exporter_that_cannot_be_judged_may_be_the_good_one(fake, network, node, kind):
    network.add_pods(BAD[kind], page(OLD | {UTIL: -1}, gpus=[0]))
    for scenario in (devices, values, load):
        scenario(fake).assert_inconclusive("a/dcgm-exporter-a")


def test_a_node_that_cannot_be_read_does_not_excuse_another(fake, network, node):
    nvidia.whole(fake, "gpu-2")
    network.add_pod(BLOCKED)
    network.add_pod(page(node="gpu-2", gpus=[0]), "b/dcgm-exporter", node="gpu-2")
    devices(fake).assert_failed("on gpu-2, the exporter reports 1 device,")


def test_a_node_without_the_exporter_that_others_have_fails(fake, network, node):
    nvidia.whole(fake, "gpu-2")
    network.add_pod(page())
    devices(fake).assert_failed("on gpu-2, no exporter runs for its nvidia devices")
    assert "no metrics exporter for nvidia devices runs on gpu-2" in doctor(fake).problems[0]


def test_another_vendors_exporter_does_not_count(fake, network, node):
    intel = {"hw_gpu_utilization_ratio": 0, "hw_memory_usage_bytes": 0}
    network.add_pod(page(intel, label="pci_bdf"), "intel/xpumd-x", port=8080)
    devices(fake).assert_inconclusive("no known metrics exporter for nvidia devices runs on gpu-1")
    assert "no known metrics exporter for nvidia" in doctor(fake).problems[0]
    network.add_pod(page(gpus=[0]))
    devices(fake).assert_failed("reports 1 device,")


def test_the_exporter_of_a_nodes_other_devices_does_not_count(fake, network):
    profile = {"name": "acme", "devicePaths": ["/dev/acme*"], "dra": [{"driver": "acme", "identityAttribute": "uuid"}]}
    fake.configure(accelerators=[profile], exporters=[DESCRIBED | {"pod": "acme-exporter", "port": 9400}])
    fake.add_node("gpu-1", gpus=2, dra_gpus=2, labels=nvidia.discovered("nvidia.com/gpu", 2))
    spec = fake.cluster.one("ResourceSlice")["spec"]
    spec["driver"] = "acme"
    for index, device in enumerate(spec["devices"]):
        device["attributes"]["uuid"]["string"] = f"GPU-acme-{index}"
    fake.cluster.add(objects.new(objects.DRA, "DeviceClass", "acme", spec={}))
    network.add_pod(page(ACME, node="acme"), "acme/acme-exporter")
    network.add_pod(page(gpus=[0]))
    devices(fake).assert_failed("on gpu-1, the exporter reports 1 device, but the node has at least 2$")


# Where an exporter listens


def test_a_page_that_was_read_over_https_is_marked_as_not_verified(fake, network, node):
    network.add_pod({"status": 200, "url": "https://10.0.0.9:9400/metrics", "body": page()})
    devices(fake).assert_passed("https://10.0.0.9:9400/metrics; its certificate was not verified")


@pytest.mark.parametrize("address", ["10.9.0.4", "fd00::4"])
def test_the_exporter_of_aks_is_read_at_the_nodes_address(fake, network, node, address):
    node["metadata"]["labels"] |= AKS
    node["status"]["addresses"] = [{"type": "Hostname", "address": "gpu-1"}, {"type": "InternalIP", "address": address}]
    network.serve(address, 19400, network.following(0, 100))
    devices(fake).assert_passed("the host service of gpu-1 reports every device")
    load(fake).assert_passed()
    assert (doctor(fake).found, doctor(fake).problems) == (["dcgm"], [])


def test_a_node_whose_label_says_otherwise_has_no_host_exporter(fake, network, node):
    node["metadata"]["labels"] |= dict.fromkeys(AKS, "disabled")
    devices(fake).assert_inconclusive("no known accelerator metrics exporter runs on gpu-1")


@pytest.mark.parametrize(
    ("entry", "metrics"),
    [
        (DESCRIBED | {"nodeLabels": {"acme": "on"}, "port": 9500}, ACME),
        ({"name": "dcgm", "nodeLabels": {"acme": "on"}, "port": 9500}, NEW),
        ({"name": "dcgm", "port": 9500}, NEW),
        ({"name": "dcgm", "hostPort": 9500}, NEW),
    ],
)
def test_the_config_can_describe_an_exporter_on_the_host(fake, network, node, entry, metrics):
    fake.configure(exporters=[entry])
    node["metadata"]["labels"] |= AKS | {"acme": "on"}
    node["status"]["addresses"] = [{"type": "InternalIP", "address": "10.9.0.4"}]
    network.serve("10.9.0.4", 9500, page(metrics))
    devices(fake).assert_passed()
    assert network.asked == {"http://10.9.0.4:9500/metrics"}


@pytest.mark.parametrize("port", [9400, 9500])
def test_a_port_from_the_config_wins(fake, network, node, port):
    fake.configure(exporters=[{"name": "dcgm", "port": port}])
    address = network.add_pod(page(), port=8080, declared={"metrics": 8080})
    network.serve(address, port, page(gpus=[0]))
    devices(fake).assert_failed("reports 1 device,")


def test_a_named_port_is_read_where_the_configured_one_reports_nothing(fake, network, node):
    fake.configure(exporters=[DESCRIBED | {"pod": "acme-exporter", "port": 9500}])
    address = network.add_pod(page(ACME), "acme/acme-exporter", port=8080, declared={"metrics": 8080})
    assert not findings(devices(fake).assert_passed())
    network.serve(address, 8080, "envoy_requests_total 5\n")
    devices(fake).assert_inconclusive(":9500/metrics did not respond")


def test_a_complete_entry_takes_nothing_from_the_built_in_exporter_of_its_name(fake, network, node):
    fake.configure(exporters=[DESCRIBED | {"name": "tpu", "pod": "acme-exporter", "port": 9400}])
    network.add_pod(page(ACME, gpus=[0]), "acme/acme-exporter")
    devices(fake).assert_failed("reports 1 device,")  # the built-in one is for TPUs, and only those in use


def test_reading_a_malformed_page_is_a_violation(fake, network, node):
    network.add_pod(BAD["malformed"])
    verdict = fake.judge(
        lambda workspace: Exporters(Probes(workspace), ["gpu-1"]).start().expect("a page", lambda _: None, 3)
    )
    verdict.assert_failed("is not in the Prometheus format")


def test_a_step_can_be_called_with_only_the_exporters(fake, network, node):
    network.add_pod(page(OLD | {UTIL: -1}))
    fake.judge(lambda workspace: steps.sane(Exporters(Probes(workspace), ["gpu-1"]).start())).assert_failed("is -1")


@pytest.mark.parametrize("port", [9400, 9401])
def test_a_built_in_exporter_is_found_at_a_named_port_or_beside_a_sidecars(fake, network, node, port):
    address = network.add_pod(page(), port=port, declared={"proxy-metrics": 15020, "metrics": 9401})
    network.serve(address, 15020, "envoy_requests_total 5\n")
    assert not findings(devices(fake).assert_passed())
