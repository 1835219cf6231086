"""A leak is found also on a node, or a kind of device, that the first pod of a scenario did not use."""

import pytest

from tests.fake_cluster import GPU, nvidia
from tests.fake_cluster.toolkit import PLUGIN_NAME, Runtime, Toolkit
from tests.verdicts.test_isolation import (
    ACCESS,
    BOTH_MODES,
    BY_ANNOTATION,
    DISTINCT,
    EXTRA_DEVICE,
    OPENS,
    deny,
    on_pods,
)


def three_nodes(fake, build=nvidia.whole):
    for number in (1, 2, 3):
        build(fake, f"gpu-{number}")


def test_gkes_injector_on_another_node_fails(fake):
    three_nodes(fake)
    Toolkit(fake).by_node["gpu-2"] = Runtime(honours={"gke-annotation"})
    fake.scenario(ACCESS, BY_ANNOTATION).assert_failed("a pod on gpu-2 that has the annotation devices.gke.io")


def test_a_node_that_obeys_only_a_uuid_which_it_does_not_publish_fails(fake):
    three_nodes(fake)
    Toolkit(fake).by_node["gpu-2"] = Runtime(honours={"mount"}, default="nvidia", names={"uuid"})
    verdict = fake.scenario(ACCESS, "mount grants nothing (device plugin)")
    verdict.assert_failed("a pod on gpu-2 that mounts .*/GPU-gpu-2-0 was allocated no accelerator")


def test_a_node_that_publishes_its_uuids_is_asked_for_one_of_them(fake):
    three_nodes(fake, nvidia.dra)
    Toolkit(fake).by_node["gpu-2"] = Runtime(honours={"nri-annotation"}, names={PLUGIN_NAME})
    fake.scenario(ACCESS, "Device annotations grant nothing (DRA)").assert_failed("gpu=GPU-gpu-2-0 was allocated no")


@pytest.fixture(params=[False, True], ids=["whole GPUs first", "partitions first"])
def mixed_node(fake, request):
    """A node under NVIDIA's mixed strategy, with its resources in either order."""
    status = nvidia.fixed_mig(fake, partitions=2, whole_gpus=2)["status"]
    for amounts in ("capacity", "allocatable"):
        status[amounts] = dict(sorted(status[amounts].items(), reverse=request.param))


@pytest.mark.usefixtures("mixed_node")
@pytest.mark.parametrize("title", [OPENS, DISTINCT])
def test_each_resource_of_a_healthy_node_gets_a_pod(fake, title):
    verdict = fake.scenario(ACCESS, title)
    verdict.assert_passed(f"reserved . of 2 .*: {GPU} on")
    verdict.assert_passed(f"reserved . of 2 .*: {nvidia.MIG} on")


@pytest.mark.usefixtures("mixed_node")
def test_whole_gpus_that_are_handed_out_twice_beside_partitions_fail(fake):
    fake.kubelet.behind["gpu-1", GPU] = ["GPU-gpu-1-1"]
    fake.scenario(ACCESS, DISTINCT).assert_failed("both opened the device GPU-gpu-1-1")


@pytest.mark.usefixtures("mixed_node")
def test_a_pod_with_a_partition_that_opens_the_others_beside_whole_gpus_fails(fake):
    def visible(container):
        return list(fake.kubelet.parents) if container.granted[0].startswith("MIG") else container.granted

    fake.kubelet.visible = visible
    fake.scenario(ACCESS, OPENS).assert_failed(f"a pod was allocated 1 of {nvidia.MIG}, but")


def test_a_shareable_gpu_that_both_modes_hand_out_fails(fake):
    nvidia.both_modes(fake, by_plugin=[1], by_dra=[0, 1])
    for device in fake.cluster.one("ResourceSlice")["spec"]["devices"]:
        device["allowMultipleAllocations"] = True
    fake.scenario(ACCESS, BOTH_MODES).assert_failed("GPU-gpu-1-1 was allocated to")


def test_a_node_with_both_modes_is_found_beyond_the_limit_on_nodes(fake):
    fake.configure(probe={"maxNodes": 2})
    for name in "ab":
        nvidia.whole(fake, f"{name}-plugin")
        nvidia.dra(fake, f"{name}-dra")
    nvidia.both_modes(fake, "z", by_plugin=[0], by_dra=[0])
    fake.scenario(ACCESS, BOTH_MODES).assert_failed("GPU-z-0 was allocated to")


def test_a_count_label_that_allows_for_both_modes_is_not_taken_on_trust(fake):
    nvidia.both_modes(fake, "gpu-1", by_plugin=[0], by_dra=[1])
    nvidia.both_modes(fake, "gpu-2", by_plugin=[0], by_dra=[0])["metadata"]["labels"]["nvidia.com/gpu.count"] = "2"
    fake.scenario(ACCESS, BOTH_MODES).assert_failed("GPU-gpu-2-0 was allocated to")


def test_a_pod_that_could_only_ask_for_its_own_device_is_not_passed(fake):
    nvidia.whole(fake)
    fake.add_tenant("gpu-1", gpus=1)
    Toolkit(fake, honours={"gke-annotation"})
    fake.scenario(ACCESS, EXTRA_DEVICE).assert_inconclusive("only one device of nvidia.com/gpu .* is free")


def test_a_pod_with_a_shareable_device_asks_for_another_one(fake):
    nvidia.consumable(fake, gpus=2)
    Toolkit(fake, honours={"gke-annotation"})
    on_pods(fake, deny(lambda pod: "devices.gke.io" in str(pod["metadata"]) and "resourceClaims" not in pod["spec"]))
    fake.scenario(ACCESS, "cannot get another (DRA)").assert_failed("was allocated one accelerator, but can open")
