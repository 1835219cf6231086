"""Which exporters are found, and what their pages prove."""

import itertools
from functools import partial

import pytest

from aiconform.checks.observability.exporters import Exporters
from aiconform.checks.preflight import Preflight
from aiconform.checks.registry import readiness
from aiconform.framework.workspace import ReadOnlyWorkspace
from aiconform.probes.pods import Probes
from aiconform.report.model import Outcome
from steps import accelerator_metrics as steps
from tests.fake_cluster import nvidia
from tests.verdicts.exporters import BLOCKED, NEW, OLD, REFUSED, Network, page, series

REQUIREMENT = "accelerator_metrics"
AKS = {"kubernetes.azure.com/dcgm-exporter": "enabled"}
ACME = {"acme_busy": 3, "acme_memory": 512}
UTIL = "DCGM_FI_DEV_GPU_UTIL"
RATIO = "DCGM_FI_DEV_GPU_UTIL_RATIO"
MEMORY = "DCGM_FI_DEV_FB_USED"
DESCRIBED = {"identity": ["UUID"], "utilisation": {"acme_busy": "percent"}, "memory": {"acme_memory": "MiB"}}


@pytest.fixture
def network(fake):
    fake.configure(timeouts={"metric": 3, "grace": 1})
    return Network(fake)


@pytest.fixture
def node(fake):
    return nvidia.whole(fake, gpus=2)


def devices(fake):
    return fake.scenario(REQUIREMENT, "Every device")


def values(fake):
    return fake.scenario(REQUIREMENT, "Values are sane")


def load(fake):
    return fake.scenario(REQUIREMENT, "Load on a device")


def extras(fake):
    return fake.scenario(REQUIREMENT, "Temperature")


def findings(verdict):
    return "\n".join(verdict.journal.scenario.findings)


def doctor(fake):
    found = []

    def examine(workspace):
        onlooker = ReadOnlyWorkspace(workspace.cluster, workspace.config, "doctor", "doctor", workspace.journal)
        found.append(readiness(Preflight(onlooker), REQUIREMENT))

    fake.judge(examine)
    return found[0]


# Names and units


@pytest.mark.parametrize(
    "metrics",
    [
        OLD,
        NEW,
        OLD | NEW,
        {UTIL: 100, "DCGM_FI_DEV_FB_USED_BYTES": 80 * 2**30},
        {"DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO": 1.004, MEMORY: 0},
    ],
)
def test_old_and_new_dcgm_names_pass(fake, network, node, metrics):
    network.add_pod(page(metrics))
    assert not findings(devices(fake).assert_passed("pod gpu-operator/dcgm-exporter-a reports every device"))
    assert not findings(values(fake).assert_passed())


@pytest.mark.parametrize(
    "names",
    [
        "DEV_GPU_TEMP DEV_POWER_USAGE PROF_PCIE_TX_BYTES",
        "DEV_GPU_TEMP_CELSIUS DEV_BOARD_POWER_WATTS PROF_PCIE_TX_BYTES_PER_SECOND",
        "DEV_GPU_TEMP_CELSIUS DEV_BOARD_POWER_WATTS DEV_NVLINK_THROUGHPUT_BYTES_PER_SECOND",
    ],
)
def test_the_extras_are_found_under_either_name_on_any_complete_page(fake, network, node, names):
    network.add_pods(page(NEW), page(NEW | {f"DCGM_FI_{name}": 40 for name in names.split()}))
    extras(fake).assert_passed()


def test_a_percentage_under_the_ratio_name_passes_with_a_finding(fake, network, node):
    network.add_pod(page({RATIO: 87, MEMORY: 512}))
    assert f"{RATIO} is above 1" in findings(values(fake).assert_passed())


@pytest.mark.parametrize(
    ("metrics", "reason"),
    [
        (NEW | {RATIO: 250}, "is 250, which cannot be in percent"),
        (NEW | {RATIO: -0.5}, "is -0.5, which cannot be in ratio"),
        (NEW | {RATIO: "NaN"}, "is nan"),
        ({"DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO": 87, MEMORY: 0}, "is 87, which cannot be in ratio"),
        (NEW | {"DCGM_FI_DEV_FB_USED_BYTES": 2**63 - 16}, "cannot be in bytes"),
        (OLD | {MEMORY: 2**29}, "cannot be in MiB"),
    ],
)
def test_an_impossible_value_fails(fake, network, node, metrics, reason):
    network.add_pod(page(metrics))
    values(fake).assert_failed(reason)


def test_a_sum_over_a_pods_processes_is_not_the_devices_utilisation(fake, network, node):
    per_pod = series({UTIL: 160}, gpu=0, UUID="GPU-gpu-1-0", pod="trainer", vgpu="0")
    network.add_pod(page(OLD | {UTIL: 100}) + per_pod)
    values(fake).assert_passed()


@pytest.mark.parametrize(
    ("served", "reason"),
    [
        (page(ACME), "does not know: acme_busy, acme_memory. Name its metrics"),
        (page(ACME | {"go_threads": 1} | {f"a_{n}": 1 for n in range(20)}), "acme_busy, acme_memory, a_0.* 16 more"),
        (page(ACME | {"DCGM_FI_DEV_GPU_TEMP": 40}), "does not know: acme_busy, acme_memory"),
        (page({"DCGM_FI_DEV_NEXT_UTIL": 0, "DCGM_FI_DEV_GPU_TEMP": 40}), "does not know: DCGM_FI_DEV_NEXT_UTIL"),
        (page({UTIL: 0, "acme_memory": 512}), "does not know: acme_memory"),
        (page({UTIL: 0, "DCGM_FI_DEV_FB_USED_PERCENT": 0.1}), f"FB_USED_PERCENT. Name .* have it serve {MEMORY} or"),
        (page({"DCGM_FI_PROF_SM_ACTIVE": 0, "DCGM_FI_DEV_SM_CLOCK": 9, MEMORY: 1}), r"know: DCGM_FI_PROF_SM_ACTIVE\."),
        (page(label="uuid"), "no label UUID or GPU_I_ID, only gpu, uuid"),
        ("go_threads 7\n", "only metrics of its own process: go_threads"),
        ("<html>Welcome</html>", "serves no metrics, but '<html>Welcome</html>'"),
        (REFUSED, "cannot be read: .*:9400/metrics answered nothing: .*refused"),
        ({"status": 401, "body": "Unauthorized"}, "answered 401"),
    ],
)
def test_a_page_that_is_not_understood_is_inconclusive_and_says_what_it_has(fake, network, node, served, reason):
    network.add_pod(served)
    for scenario in (devices, values, load, extras):
        scenario(fake).assert_inconclusive(reason)


@pytest.mark.parametrize(
    ("served", "reason"),
    [
        (page(gpus=[0]), "on gpu-1, the exporter reports 1 device, and the node has at least 2$"),
        (page(NEW | ACME, gpus=[0]), "reports 1 device,"),
        ("# HELP nothing\n", "reports 0 devices"),
        (f"{UTIL} 5\n{MEMORY} 5\n", "reports 0 devices"),
        (page({UTIL: 0, "DCGM_FI_DEV_SM_CLOCK": 200}), "GPU-gpu-1-0 has no memory series"),
        (page({MEMORY: 0, "DCGM_FI_DEV_MEM_COPY_UTIL": 0}), "has no utilisation series"),
        (page({MEMORY: 0, "DCGM_FI_DEV_ENC_UTIL": 0, "DCGM_FI_PROF_DRAM_ACTIVE": 0}), "has no utilisation series"),
        (page({MEMORY: 0, "DCGM_busy_percent_of_memory_copies": 0}), "has no utilisation series"),
        (page({UTIL: 0, "DCGM_FI_DEV_MEM_COPY_UTIL": 0, "DCGM_FI_DEV_FB_TOTAL": 9}), "has no memory series"),
        (page(gpus=[0]) + page({UTIL: 0, "DCGM_FI_DEV_FB_FREE": 9}, gpus=[1]), "gpu-1-1 has no memory series"),
        (page() + f'{UTIL}{{UUID="a"}} busy\n', "is not in the Prometheus format"),
        (page() + f'{UTIL}{{UUID="a"}}\n', "is not in the Prometheus format"),
    ],
)
def test_a_page_that_lacks_a_device_or_a_series_fails(fake, network, node, served, reason):
    network.add_pod(served)
    devices(fake).assert_failed(reason)


@pytest.mark.parametrize(("suffix", "declared"), [("small-cos-x", {}), ("x7k2p", {"metrics": 2112})])
def test_gkes_device_plugin_is_an_exporter(fake, network, node, suffix, declared):
    def served():
        metrics = {"duty_cycle_gpu_node": 100 if network.is_loaded() else 0, "memory_used_gpu_node": 2**30}
        return "go_threads 7\n" + page(metrics, label="accelerator_id")

    network.add_pod(served, f"kube-system/nvidia-gpu-device-plugin-{suffix}", port=2112, declared=declared)
    for scenario in (devices, values, load):
        scenario(fake).assert_passed()


def test_another_plugin_with_the_name_of_gkes_is_no_exporter(fake, network, node):
    network.add_pod(REFUSED, "kube-system/nvidia-gpu-device-plugin-x7k2p", port=2112)
    devices(fake).assert_inconclusive("no known accelerator exporter runs on gpu-1. Install")
    assert "Install" in doctor(fake).problems[0]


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
    assert "no exporter runs on gpu-2" in doctor(fake).problems[0]


def test_another_vendors_exporter_does_not_count(fake, network, node):
    intel = {"hw_gpu_utilization_ratio": 0, "hw_memory_usage_bytes": 0}
    network.add_pod(page(intel, label="pci_bdf"), "intel/xpumd-x", port=8080)
    devices(fake).assert_inconclusive("no known exporter for nvidia devices runs on gpu-1")
    assert "no known exporter for nvidia" in doctor(fake).problems[0]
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
    fake.cluster.add(fake.cluster.one("DeviceClass") | {"metadata": {"name": "acme"}})
    network.add_pod(page(ACME, node="acme"), "acme/acme-exporter")
    network.add_pod(page(gpus=[0]))
    devices(fake).assert_failed("on gpu-1, the exporter reports 1 device, and the node has at least 2$")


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
    devices(fake).assert_inconclusive("no known accelerator exporter runs on gpu-1")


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
    devices(fake).assert_inconclusive(":9500/metrics answered nothing")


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


# Load


@pytest.mark.parametrize(
    ("name", "idle", "busy"),
    [
        (UTIL, 0, 100),
        (RATIO, 0, 1),
        (RATIO, 0.04, 0.97),
        (RATIO, 0, 100),
        (RATIO, 1, 99),
        (RATIO, 4, 97),
        ("DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO", 0.0001, 0.99),
    ],
)
def test_load_is_seen_in_each_unit(fake, network, node, name, idle, busy):
    network.add_pod(network.following(idle, busy, name, lag=1))
    load(fake).assert_passed(r"gpu-1-0 is (9\d|100)% busy")


def test_a_percentage_that_falls_to_one_is_low(fake, network, node):
    fake.before_step("the load stops", lambda: network.serve(address, 9400, network.following(1, 100, RATIO)))
    address = network.add_pod(network.following(0, 100, RATIO))
    load(fake).assert_passed("is 1% busy")


@pytest.mark.parametrize(
    ("name", "idle", "busy", "reason"),
    [
        (RATIO, 0, 0, "50% or more; last seen: it is 0%"),
        (RATIO, 1, 1, "50% or more; last seen: it is 1%"),
        (RATIO, 0.9, 0.9, "20% or less; last seen: it is 90%"),
        (RATIO, 90, 90, "20% or less; last seen: it is 90%"),
        (RATIO, 0, 0.3, "50% or more; last seen: it is 30%"),
        (RATIO, 0, 30, "50% or more; last seen: it is 30%"),
        (RATIO, 4, 1, "50% or more; last seen: it is 1%"),
        (UTIL, 0, 1, "50% or more; last seen: it is 1%"),
        (UTIL, 0, 2**63, "50% or more; last seen: it is 9.2"),
    ],
)
def test_a_series_that_does_not_follow_the_load_fails(fake, network, node, name, idle, busy, reason):
    network.add_pod(network.following(idle, busy, name))
    load(fake).assert_failed(reason)


def test_a_frozen_exporter_does_not_hide_a_slow_one_that_still_shows_earlier_work(fake, network, node):
    slow = network.following(0, 100, lag=1.5)
    began = fake.clock.now
    network.add_pods(page(), lambda: page(OLD | {UTIL: 100}) if fake.clock.now < began + 4.5 else slow())
    load(fake).assert_passed("100% busy, says pod b/dcgm-exporter-b")


def test_an_exporter_that_stops_answering_under_load_is_inconclusive(fake, network, node):
    network.add_pod(lambda: BLOCKED if network.is_loaded() else page())
    load(fake).assert_inconclusive("cannot be read")


@pytest.mark.parametrize(
    ("shape", "reason"),
    [
        (nvidia.fixed_mig, "MIG"),
        (nvidia.single_mig, "MIG"),
        (nvidia.dra_fixed_mig, "MIG"),
    ],
)
def test_load_is_not_judged_on_a_partition(fake, network, shape, reason):
    shape(fake)
    network.add_pod(page(OLD | {UTIL: 100}))
    load(fake).assert_skipped(reason)


MPS = partial(nvidia.time_sliced, strategy="mps")


@pytest.mark.parametrize("shape", [nvidia.time_sliced, MPS, nvidia.hami, nvidia.consumable])
def test_load_is_judged_on_a_shared_device_that_nobody_else_holds(fake, network, shape):
    shape(fake)
    address = network.add_pod(network.following(0, 100, gpus=[0]))
    load(fake).assert_passed()
    for frozen, reason in ((0, "50% or more"), (7, "50% or more"), (100, "20% or less")):
        network.serve(address, 9400, page(OLD | {UTIL: frozen}, gpus=[0]))
        load(fake).assert_failed(reason)


@pytest.mark.parametrize("shape", [nvidia.time_sliced, nvidia.consumable])
def test_a_device_that_a_tenant_shares_is_not_loaded(fake, network, shape):
    shape(fake)
    if shape is nvidia.consumable:
        nvidia.tenant_claim(fake, memory="1Gi")
    else:
        fake.add_tenant("gpu-1", gpus=1)
    network.add_pod(page(gpus=[0]))
    load(fake).assert_skipped("others share the device")


def test_the_idle_one_of_two_shared_nodes_is_loaded(fake, network):
    nvidia.time_sliced(fake)
    nvidia.time_sliced(fake, "gpu-2")
    fake.add_tenant("gpu-1", gpus=1)
    network.add_pod(page(node="gpu-2", gpus=[0]), node="gpu-2")
    load(fake).assert_failed("gpu-2-0 to be 50% or more")


def test_a_tenant_that_arrives_during_the_load_may_keep_the_device_busy(fake, network):
    nvidia.time_sliced(fake)
    address = network.add_pod(network.following(0, 100, gpus=[0]))

    def arrive():
        fake.add_tenant("gpu-1", gpus=1)
        network.serve(address, 9400, page(OLD | {UTIL: 100}, gpus=[0]))

    fake.before_step("the load stops", arrive)
    load(fake).assert_skipped("others share the device")


@pytest.mark.parametrize(("shape", "outcome"), [(nvidia.hami, Outcome.SKIPPED), (nvidia.time_sliced, Outcome.FAILED)])
def test_a_small_rise_is_excused_only_where_a_share_can_be_capped(fake, network, shape, outcome):
    shape(fake)
    network.add_pod(network.following(0, 25, gpus=[0]))
    assert load(fake).outcome is outcome


def test_a_share_that_is_too_small_for_the_load_is_skipped(fake, network):
    nvidia.hami(fake)
    fake.kubelet.programs["load"] = lambda _: {"cannot": "CUDA error 2"}
    network.add_pod(page(gpus=[0]))
    load(fake).assert_skipped("no load could be made")


def test_a_whole_gpu_is_loaded_where_there_are_partitions_too(fake, network):
    nvidia.fixed_mig(fake, partitions=2, whole_gpus=1)
    idle = {"DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO": 0, MEMORY: 0}
    partitions = "".join(series(idle, UUID="GPU-gpu-1-0", GPU_I_ID=number) for number in (1, 2))
    network.add_pod(lambda: partitions + page(NEW | {RATIO: int(network.is_loaded())}, gpus=[1]))
    devices(fake).assert_passed()
    load(fake).assert_passed("gpu-1-1 is 100% busy")


def test_a_gpu_that_can_be_partitioned_on_demand_is_loaded_whole(fake, network):
    nvidia.dynamic_mig(fake)
    network.add_pod(network.following(0, 100, gpus=[0]))
    devices(fake).assert_passed()
    load(fake).assert_passed()


@pytest.mark.parametrize("tenants", [0, 1])
def test_a_tenant_may_be_busy_on_a_device_that_is_shared_without_saying_so(fake, network, tenants):
    nvidia.time_sliced(fake, labels={})
    fake.add_tenant("gpu-1", gpus=tenants)
    network.add_pod(page(OLD | {UTIL: 100}, gpus=[0]))
    assert load(fake).outcome is (Outcome.INCONCLUSIVE if tenants else Outcome.FAILED)


# Slots are not devices


@pytest.mark.parametrize("shape", [nvidia.time_sliced, nvidia.hami, nvidia.dynamic_mig, nvidia.consumable, nvidia.dra])
def test_every_physical_gpu_is_required_and_no_more(fake, network, shape):
    shape(fake, gpus=2)
    address = network.add_pod(page(NEW))
    devices(fake).assert_passed()
    network.serve(address, 9400, page(NEW, gpus=[0]))
    devices(fake).assert_failed("reports 1 device,")


@pytest.mark.parametrize("replicas", [1, 2])
@pytest.mark.parametrize("shape", [nvidia.fixed_mig, nvidia.single_mig])
def test_every_partition_is_required_and_no_more(fake, network, shape, replicas):
    shape(fake, partitions=3, replicas=replicas)
    idle = {"DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO": 0, "DCGM_FI_DEV_FB_USED_BYTES": 0}
    partitions = [series(idle, UUID="GPU-gpu-1-0", GPU_I_ID=number) for number in range(3)]
    address = network.add_pod("".join(partitions))
    devices(fake).assert_passed()
    network.serve(address, 9400, "".join(partitions[1:]))
    devices(fake).assert_failed("reports 2 devices")


def partitions_of(gpu, *numbers, metrics=OLD, label="UUID"):
    return "".join(series(metrics, GPU_I_ID=number, **{label: f"GPU-gpu-1-{gpu}"}) for number in numbers)


@pytest.mark.parametrize("is_offered", [True, False])
def test_a_whole_gpu_does_not_stand_in_for_a_missing_partition(fake, network, is_offered):
    nvidia.fixed_mig(fake, partitions=3)["metadata"]["labels"]["nvidia.com/gpu.count"] = "2"
    if is_offered:
        nvidia.publish(fake, "gpu-1", nvidia.gpu_devices("gpu-1", [1]))
    address = network.add_pod(partitions_of(0, 1, 2, 3) + page(gpus=[1]))
    devices(fake).assert_passed()
    network.serve(address, 9400, partitions_of(0, 1, 2) + page(gpus=[1]))
    devices(fake).assert_failed("reports 2 partitions, and the node has at least 3")


def test_partitions_may_have_utilisation_under_an_unknown_name_beside_a_whole_gpu(fake, network):
    nvidia.fixed_mig(fake, partitions=2, whole_gpus=1)
    network.add_pod(partitions_of(0, 1, 2, metrics={"DCGM_FI_PROF_SM_ACTIVE": 0, MEMORY: 0}) + page(gpus=[1]))
    devices(fake).assert_inconclusive("does not know: DCGM_FI_PROF_SM_ACTIVE")


def test_partitions_whose_gpu_has_an_unknown_label_are_inconclusive(fake, network):
    nvidia.fixed_mig(fake, partitions=2, whole_gpus=2)
    network.add_pod(partitions_of(0, 1, 2, label="uuid") + page(gpus=[1, 2], label="uuid"))
    for scenario in (devices, values, load):
        scenario(fake).assert_inconclusive("no label UUID, only GPU_I_ID, gpu, uuid")


@pytest.mark.parametrize("metrics", [{MEMORY: 0}, OLD | {UTIL: -1}])
@pytest.mark.parametrize("shape", [nvidia.dra, nvidia.hami])
def test_a_gpu_that_the_node_does_not_offer_is_not_judged(fake, network, shape, metrics):
    shape(fake, gpus=2)
    address = network.add_pod(page() + page(metrics, gpus=[2]))
    devices(fake).assert_passed("gpu-1 does not offer them: GPU-gpu-1-2")
    values(fake).assert_passed()
    network.serve(address, 9400, page(gpus=[0, 2]) + page({MEMORY: 0}, gpus=[1]))
    devices(fake).assert_failed("GPU-gpu-1-1 has no utilisation series")


def test_a_spare_gpu_without_utilisation_is_inconclusive_where_the_node_names_none(fake, network, node):
    network.add_pod(page() + page({MEMORY: 0}, gpus=[2]))
    devices(fake).assert_inconclusive("GPU-gpu-1-2 has no utilisation series. The node offers fewer devices")


def test_partitions_by_dra_do_not_stand_in_for_the_plugins_whole_gpu(fake, network):
    node = nvidia.dra_fixed_mig(fake, partitions=3)
    for field in ("capacity", "allocatable"):
        node["status"][field]["nvidia.com/gpu"] = "1"
    address = network.add_pod(partitions_of(0, 1, 2, 3) + page(gpus=[1]))
    devices(fake).assert_passed()
    network.serve(address, 9400, partitions_of(0, 1, 2, 3))
    devices(fake).assert_inconclusive("reports 3 devices")


@pytest.mark.parametrize(
    ("resources", "product"),
    [
        ({"mig-1c.3g.40gb": 6}, "A100"),
        ({"mig-1c.3g.40gb": 2, "mig-2c.3g.40gb": 2}, "A100"),
        ({"mig-1c.3g.40gb": 3, "mig-3g.40gb": 1}, "A100"),
        ({"gpu": 6}, "A100-MIG-1c.3g.40gb"),
    ],
)
def test_compute_instances_are_reported_by_their_gpu_instance(fake, network, resources, product):
    resources = {f"nvidia.com/{name}": count for name, count in resources.items()}
    labels = nvidia.discovered("nvidia.com/gpu", 1)
    for resource, count in resources.items():
        labels |= nvidia.discovered(resource, count, product=product)
    fake.add_node("gpu-1", resources=resources, labels=labels)
    address = network.add_pod(partitions_of(0, 1, 2))
    assert "cannot be known" in findings(devices(fake).assert_passed())
    network.serve(address, 9400, partitions_of(0, 1))
    devices(fake).assert_failed("has at least 2")


@pytest.mark.parametrize("of_parent", [{}, OLD])
def test_a_parents_own_series_are_no_further_device(fake, network, of_parent):
    nvidia.fixed_mig(fake, partitions=2)
    shared = {"DCGM_FI_DEV_GPU_TEMP": 40, "DCGM_FI_DEV_POWER_USAGE": 60, "DCGM_FI_PROF_PCIE_TX_BYTES": 0}
    parent = page(of_parent | shared, gpus=[0])
    partitions = [series(OLD, UUID="GPU-gpu-1-0", GPU_I_ID=number) for number in (1, 2)]
    address = network.add_pod(parent + "".join(partitions))
    devices(fake).assert_passed()
    extras(fake).assert_passed()
    network.serve(address, 9400, parent + partitions[0])
    devices(fake).assert_failed("reports 1 device, and the node has at least 2")


def test_a_physical_count_that_cannot_be_known_is_a_finding(fake, network):
    nvidia.time_sliced(fake, resource="nvidia.com/gpu.shared", labels={})
    network.add_pod(page(gpus=[0]))
    assert "the physical count cannot be known" in findings(devices(fake).assert_passed())


@pytest.mark.parametrize("labels", [{}, nvidia.discovered("nvidia.com/gpu", 1)])
def test_the_count_label_is_advised_only_where_it_is_missing(fake, network, labels):
    nvidia.time_sliced(fake, labels=labels)
    network.add_pod(page(gpus=[0]))
    verdict = devices(fake).assert_inconclusive("set shared for the accelerator")
    assert ("label nvidia.com/gpu.count" in verdict.reason) == (not labels)
