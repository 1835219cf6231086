"""The built-in profiles and exporters, against the names that each vendor's software uses."""

import errno
import os
from types import SimpleNamespace

import pytest

from aiconform.checks.observability import exporters
from aiconform.config import Config
from aiconform.inventory import detection
from aiconform.inventory.pools import AllocationMode
from aiconform.inventory.profiles import profiles
from manifests.probe import inspect

PROFILES = {profile.name: profile for profile in profiles(Config())}


def detect(mode, *, resources=(), devices=(), driver="", config=None):
    amounts = dict.fromkeys(resources, "4")
    status = {"conditions": [{"type": "Ready", "status": "True"}], "capacity": amounts, "allocatable": amounts}
    pool = {"name": "n", "generation": 1}
    lists = {
        "nodes": [{"metadata": {"name": "n"}, "spec": {}, "status": status}],
        "resourceslices": [{"spec": {"driver": driver, "nodeName": "n", "pool": pool, "devices": devices}}],
        "deviceclasses": [{"metadata": {"name": driver}}],
    }

    def listed(path, **_):
        return lists.get(path.rpartition("/")[2], [])

    cluster = SimpleNamespace(list=listed, each=listed, each_with=lambda *_, **__: [], find=lambda _: True)
    return detection.detect(cluster, config or Config(), mode).pools


@pytest.mark.parametrize(
    ("resource", "profile"),
    [
        ("habana.ai/gaudi", "gaudi"),
        ("aws.amazon.com/neuron", "neuron"),
        ("amd.com/cpx_nps4", "amd"),
        ("amd.com/spx_nps1", "amd"),
        ("huawei.com/Ascend910", "ascend"),
        ("aws.amazon.com/neuroncore", None),  # several are one device
    ],
)
def test_a_resource_is_tested_only_if_one_of_it_is_one_device(resource, profile):
    found = detect(AllocationMode.PLUGIN, resources=[resource])
    assert [pool.accelerator.name for pool in found] == ([profile] if profile else [])


def test_the_chips_of_a_tpu_node_count_as_one_accelerator():
    (pool,) = detect(AllocationMode.PLUGIN, resources=["google.com/tpu"])
    assert (pool.unit, pool.total, pool.free) == (4, 1, 1)


@pytest.mark.parametrize(
    "attributes", [{"family": "AI", "pciAddr": "0000:19:00.0"}, {"resource.kubernetes.io/pciBusID": "0000:19:00.0"}]
)
def test_an_amd_gpu_has_its_address_under_either_name(attributes):
    typed = {name: {"string": value} for name, value in (attributes | {"type": "amdgpu"}).items()}
    (pool,) = detect(AllocationMode.DRA, driver="gpu.amd.com", devices=[{"name": "gpu-0-128", "attributes": typed}])
    assert pool.identities == ["0000:19:00.0"]
    assert '["type"] == "amdgpu"' in pool.match  # the class also holds partitions, which have their parent's address


@pytest.mark.parametrize("driver", ["gaudi.intel.com", "npu.huawei.com"])
def test_a_driver_with_no_readable_identity_is_still_found(driver):
    (pool,) = detect(AllocationMode.DRA, driver=driver, devices=[{"name": "a"}])
    assert pool.identity_attribute is None


@pytest.mark.parametrize(
    ("name", "device", "others"),
    [
        ("gaudi", "accel/accel3", ["accel/accel_controlD3", "infiniband/uverbs3"]),
        ("neuron", "neuron12", []),
        ("tpu", "accel0", []),
        ("tpu", "vfio/0", ["vfio/vfio"]),
        ("ascend", "davinci7", ["davinci_manager", "devmm_svm", "hisi_hdc"]),
        ("nvidia", "nvidia0", ["nvidiactl", "nvidia-uvm"]),
    ],
)
def test_a_pod_with_one_device_has_one_file_to_open(tmp_path, name, device, others):
    for path in (tmp_path / "dev" / node for node in (device, *others)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    profile = PROFILES[name]
    patterns = [f"{tmp_path}{pattern}" for pattern in profile.device_paths]
    found = inspect.device_nodes({"device_paths": patterns, "control_devices": profile.control_devices})
    assert found == [tmp_path / "dev" / device]


@pytest.mark.parametrize(("seconds", "state"), [(20, "dummy"), (0, "busy")])
def test_a_device_in_reset_is_waited_for_and_never_taken_as_closed(monkeypatch, seconds, state):
    refusals, real = [OSError(errno.EAGAIN, "in reset")] * 2, os.open

    def resetting(*arguments):
        if refusals:
            raise refusals.pop()
        return real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(inspect, "RESET_SECONDS", seconds)
        patch.setattr(os, "open", resetting)
        (node,) = inspect.look({"device_paths": ["/dev/null"], "control_devices": [], "identity": "pci"})[
            "device_files"
        ]
    assert node["state"] == state


@pytest.mark.parametrize(
    ("pod", "port"),
    [
        ("gpu-operator/nvidia-dcgm-exporter-x", 9400),
        ("kube-amd-gpu/default-metrics-exporter-x", 5000),
        ("kube-amd-network/default-metrics-exporter-x", None),
        ("intel-xpumd/xpumd-x", 8080),
        ("intel-xpumd/another-x", None),
        ("kube-system/intel-xpumanager-x", 29999),
        ("monitoring/metric-exporter-ds-x", 41611),
        ("habana-ai-operator/habana-ai-metric-exporter-ds-x", 41611),
        ("habana-ai-operator/habana-ai-device-plugin-ds-x", None),
        ("neuron-monitor/neuron-monitor-x", 8000),
        ("kube-system/tpu-device-plugin-x", 2112),
        ("npu-exporter/npu-exporter-x", 8082),
    ],
)
def test_a_pod_is_taken_for_its_own_exporter_only(pod, port):
    assert [e.port for e in exporters.known(Config()) if e.pod.search(pod)] == ([port] if port else [])
