"""The verdict on one exporter's metrics: their names and units, and whether they cover every device."""

import pytest

from tests.fake_cluster import nvidia
from tests.verdicts.exporters import (
    ACME,
    MEMORY,
    NEW,
    OLD,
    RATIO,
    REFUSED,
    UTIL,
    devices,
    doctor,
    extras,
    findings,
    load,
    page,
    series,
    values,
)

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
        (NEW | {RATIO: 250}, r"is 250, which is outside the possible range for its unit \(percent\)"),
        (NEW | {RATIO: -0.5}, r"is -0.5, which is outside the possible range for its unit \(ratio\)"),
        (NEW | {RATIO: "NaN"}, "is nan"),
        (
            {"DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO": 87, MEMORY: 0},
            r"is 87, which is outside the possible range for its unit \(ratio\)",
        ),
        (NEW | {"DCGM_FI_DEV_FB_USED_BYTES": 2**63 - 16}, r"outside the possible range for its unit \(bytes\)"),
        (OLD | {MEMORY: 2**29}, r"outside the possible range for its unit \(MiB\)"),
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
        (page(ACME), "does not know: acme_busy, acme_memory. List the exporter's metric"),
        (page(ACME | {"go_threads": 1} | {f"a_{n}": 1 for n in range(20)}), "acme_busy, acme_memory, a_0.* 16 more"),
        (page(ACME | {"DCGM_FI_DEV_GPU_TEMP": 40}), "does not know: acme_busy, acme_memory"),
        (page({"DCGM_FI_DEV_NEXT_UTIL": 0, "DCGM_FI_DEV_GPU_TEMP": 40}), "does not know: DCGM_FI_DEV_NEXT_UTIL"),
        (page({UTIL: 0, "acme_memory": 512}), "does not know: acme_memory"),
        (
            page({UTIL: 0, "DCGM_FI_DEV_FB_USED_PERCENT": 0.1}),
            f"FB_USED_PERCENT. List .* make the exporter serve {MEMORY} or",
        ),
        (page({"DCGM_FI_PROF_SM_ACTIVE": 0, "DCGM_FI_DEV_SM_CLOCK": 9, MEMORY: 1}), r"know: DCGM_FI_PROF_SM_ACTIVE\."),
        (page(label="uuid"), "no label UUID or GPU_I_ID to identify the device, only the labels gpu, uuid"),
        ("go_threads 7\n", "only metrics of its own process: go_threads"),
        ("<html>Welcome</html>", "returned '<html>Welcome</html>' instead of Prometheus metrics"),
        (REFUSED, "cannot be scraped: .*:9400/metrics did not respond: .*refused"),
        ({"status": 401, "body": "Unauthorized"}, "returned HTTP 401"),
    ],
)
def test_a_page_that_is_not_understood_is_inconclusive_and_says_what_it_has(fake, network, node, served, reason):
    network.add_pod(served)
    for scenario in (devices, values, load, extras):
        scenario(fake).assert_inconclusive(reason)


@pytest.mark.parametrize(
    ("served", "reason"),
    [
        (page(gpus=[0]), "on gpu-1, the exporter reports 1 device, but the node has at least 2$"),
        (page(NEW | ACME, gpus=[0]), "reports 1 device,"),
        ("# HELP nothing\n", "reports 0 devices"),
        (f"{UTIL} 5\n{MEMORY} 5\n", "reports 0 devices"),
        (page({UTIL: 0, "DCGM_FI_DEV_SM_CLOCK": 200}), "no memory metric for device GPU-gpu-1-0"),
        (page({MEMORY: 0, "DCGM_FI_DEV_MEM_COPY_UTIL": 0}), "reports no utilisation metric"),
        (page({MEMORY: 0, "DCGM_FI_DEV_ENC_UTIL": 0, "DCGM_FI_PROF_DRAM_ACTIVE": 0}), "reports no utilisation metric"),
        (page({MEMORY: 0, "DCGM_busy_percent_of_memory_copies": 0}), "reports no utilisation metric"),
        (page({UTIL: 0, "DCGM_FI_DEV_MEM_COPY_UTIL": 0, "DCGM_FI_DEV_FB_TOTAL": 9}), "reports no memory metric"),
        (
            page(gpus=[0]) + page({UTIL: 0, "DCGM_FI_DEV_FB_FREE": 9}, gpus=[1]),
            "no memory metric for device GPU-gpu-1-1",
        ),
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
    devices(fake).assert_inconclusive("no known accelerator metrics exporter runs on gpu-1. Install")
    assert "Install" in doctor(fake).problems[0]


# Counting shared and partitioned devices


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
    devices(fake).assert_failed("reports 2 partitions, but the node has at least 3")


def test_partitions_may_have_utilisation_under_an_unknown_name_beside_a_whole_gpu(fake, network):
    nvidia.fixed_mig(fake, partitions=2, whole_gpus=1)
    network.add_pod(partitions_of(0, 1, 2, metrics={"DCGM_FI_PROF_SM_ACTIVE": 0, MEMORY: 0}) + page(gpus=[1]))
    devices(fake).assert_inconclusive("does not know: DCGM_FI_PROF_SM_ACTIVE")


def test_partitions_whose_gpu_has_an_unknown_label_are_inconclusive(fake, network):
    nvidia.fixed_mig(fake, partitions=2, whole_gpus=2)
    network.add_pod(partitions_of(0, 1, 2, label="uuid") + page(gpus=[1, 2], label="uuid"))
    for scenario in (devices, values, load):
        scenario(fake).assert_inconclusive("no label UUID to identify the device, only the labels GPU_I_ID, gpu, uuid")


@pytest.mark.parametrize("metrics", [{MEMORY: 0}, OLD | {UTIL: -1}])
@pytest.mark.parametrize("shape", [nvidia.dra, nvidia.hami])
def test_a_gpu_that_the_node_does_not_offer_is_not_judged(fake, network, shape, metrics):
    shape(fake, gpus=2)
    address = network.add_pod(page() + page(metrics, gpus=[2]))
    devices(fake).assert_passed("gpu-1 does not advertise them: GPU-gpu-1-2")
    values(fake).assert_passed()
    network.serve(address, 9400, page(gpus=[0, 2]) + page({MEMORY: 0}, gpus=[1]))
    devices(fake).assert_failed("no utilisation metric for device GPU-gpu-1-1")


def test_a_spare_gpu_without_utilisation_is_inconclusive_where_the_node_names_none(fake, network, node):
    network.add_pod(page() + page({MEMORY: 0}, gpus=[2]))
    devices(fake).assert_inconclusive("no utilisation metric for device GPU-gpu-1-2. The node advertises fewer devices")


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
    assert "cannot be determined" in findings(devices(fake).assert_passed())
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
    devices(fake).assert_failed("reports 1 device, but the node has at least 2")


def test_a_physical_count_that_cannot_be_known_is_a_finding(fake, network):
    nvidia.time_sliced(fake, resource="nvidia.com/gpu.shared", labels={})
    network.add_pod(page(gpus=[0]))
    assert "number of physical devices cannot be determined" in findings(devices(fake).assert_passed())


@pytest.mark.parametrize("labels", [{}, nvidia.discovered("nvidia.com/gpu", 1)])
def test_the_count_label_is_advised_only_where_it_is_missing(fake, network, labels):
    nvidia.time_sliced(fake, labels=labels)
    network.add_pod(page(gpus=[0]))
    verdict = devices(fake).assert_inconclusive("set shared: true under accelerators")
    assert ("label nvidia.com/gpu.count" in verdict.reason) == (not labels)
