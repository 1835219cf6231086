"""DRA, shares, partitions, virtual and composable devices are judged on each node, by amount, and after a while."""

import pytest

from aiconform.checks.accelerators.composability_request import ComposabilityOperator
from aiconform.checks.accelerators.composed_devices import ComposedDevices
from aiconform.config.capabilities import ComposableDevice
from aiconform.inventory import driver_versions
from tests.fake_cluster import GPU, nvidia

NODES = ["gpu-1", "gpu-2", "gpu-3"]
SHARED = "More pods than devices run on a shared device"
PROFILE = {"resources": [GPU], "devicePaths": ["/dev/nvidia*"], "identity": "pci"}
on_each_node = pytest.mark.parametrize("node", NODES)


def vgpus(fake, name):
    nvidia.whole(fake, name)["metadata"]["labels"]["nvidia.com/vgpu.present"] = "true"


def as_vgpus(container, uuids):
    return [
        {"path": f"/dev/nvidia{container.on_node.index(uuid)}", "state": "open", "kind": "vGPU", "identities": [uuid]}
        for uuid in uuids
    ]


def build(fake, add, broken=None, visible=None):
    """Adds three nodes. On the `broken` one, `visible` says what a container opens."""
    for name in NODES:
        add(fake, name)

    def opens(container):
        uuids = visible(container) if container.pod["spec"]["nodeName"] == broken else container.granted
        return as_vgpus(container, uuids) if add is vgpus else uuids

    fake.kubelet.visible = opens


def two_sliced_gpus(fake, name):
    nvidia.time_sliced(fake, name, gpus=2, replicas=2)


@pytest.mark.parametrize(
    ("add", "requirement", "title"),
    [
        (nvidia.dra, "dra_support", "the very device"),
        (nvidia.fixed_mig, "gpu_sharing", "Fixed partitions"),
        (two_sliced_gpus, "gpu_sharing", SHARED),
        (vgpus, "virtualized_accelerator", "Each holder"),
        (nvidia.dynamic_mig, "dra_partitionable_devices", "Disjoint partitions"),
    ],
)
class TestEachNode:
    def test_three_good_nodes_pass(self, fake, add, requirement, title):
        build(fake, add)
        verdict = fake.scenario(requirement, title).assert_passed()
        assert [name for name in NODES if f"on {name} sees" in verdict.observed] == NODES
        assert verdict.journal.scenario.findings == []

    @on_each_node
    def test_one_node_that_gives_a_pod_more_fails(self, fake, add, requirement, title, node):
        build(fake, add, node, lambda container: container.granted + container.on_node)
        if add in (nvidia.fixed_mig, nvidia.dynamic_mig):
            fake.kubelet.parents["MIG-extra"] = f"GPU-{node}-0"
            build(fake, lambda *_: None, node, lambda container: [*container.granted, "MIG-extra"])
        fake.scenario(requirement, title).assert_failed(f"on {node} sees")


@on_each_node
def test_an_id_that_differs_in_its_last_character_is_another_device(fake, node):
    build(fake, nvidia.dra, node, lambda container: [f"{uuid}0" for uuid in container.granted])
    fake.scenario("dra_support", "the very device").assert_failed(f"allocated GPU-{node}-0, but .*GPU-{node}-00")


def test_a_device_that_is_allocated_again_after_a_while_fails(fake):
    def start_timer():
        due = fake.clock.now + 2
        fake.when(lambda: fake.clock.now >= due, lambda: setattr(fake.scheduler, "overcommits", True))

    nvidia.dra(fake)
    fake.before_step("a second pod claims the same device", start_timer)
    fake.scenario("dra_support", "is allocated again").assert_failed("should stay Pending")


def test_shares_that_all_land_on_one_of_two_devices_fail(fake):
    two_sliced_gpus(fake, "gpu-1")
    fake.kubelet.behind["gpu-1", GPU] = fake.kubelet.devices["gpu-1"][:1]
    fake.scenario("gpu_sharing", SHARED).assert_failed("4 shares of 2 devices, but .* run on only 1")


@on_each_node
def test_one_node_that_gives_virtual_devices_to_every_pod_fails(fake, node):
    build(fake, vgpus, node, lambda container: container.granted or container.on_node)
    fake.scenario("virtualized_accelerator", "Each holder").assert_failed(f"a pod on {node} that requests no")


def test_partitions_that_fit_on_paper_and_are_one_device_fail(fake):
    nvidia.dynamic_mig(fake)
    fake.kubelet.visible = lambda container: ["MIG-same"]
    fake.scenario("dra_partitionable_devices", "never overdrawn").assert_failed("both can open MIG-same")


@pytest.mark.parametrize(
    ("advertised", "seen", "agree"),
    [
        ("4.12.3", "4.12.30", False),
        ("4.12.30", "4.12.3", False),
        ("4.12.3", "4.12", False),
        ("4.1", "4.12.3", False),
        ("4.12", "4.12.3", True),
        ("1.21.0-555", "1.21.0-5550", False),
        ("1.21.0-rc1", "1.21.0-rc2", False),
        ("1.21.0-bfcec49", "1.21.0-bfcec4a", False),
        ("1.21.0-bfcec49", "1.21.0-bfcec49d2", True),
        ("1.21.0-555", "1.21.0-bfcec49", True),
        ("1.21.0", "1.21.0-555", True),
        ("1.21.0-555", "1.21.0", True),
    ],
)
def test_versions_that_nearly_match(advertised, seen, agree):
    assert driver_versions.agree(advertised, seen) == agree


@pytest.mark.parametrize("later", [2, 3, 1], ids=["stays", "one more comes", "it drops off"])
def test_an_attached_device_must_last(fake, later):
    def advertise(count):
        for key in ("capacity", "allocatable"):
            fake.cluster.stored("Node", "gpu-1")["status"][key][GPU] = str(count)

    def attach(probes):
        device = ComposableDevice(type="gpu", model="A100", accelerator={"name": "fabric", **PROFILE})
        devices = ComposedDevices(probes, ComposabilityOperator(probes.workspace), device).start()
        advertise(2)
        due = fake.clock.now + 2
        fake.when(lambda: fake.clock.now >= due, lambda: advertise(later))
        devices.require_gained({"gpu-1": 1})
        devices.require_lasting({"gpu-1": 1})

    fake.add_node("gpu-1", gpus=1)
    verdict = fake.judge(attach)
    verdict.assert_passed() if later == 2 else verdict.assert_failed("count per node to rise by")


def test_a_whole_gpu_on_a_node_that_is_labelled_as_having_vgpus_fails(fake):
    vgpus(fake, "gpu-1")
    fake.scenario("virtualized_accelerator", "Each holder").assert_failed("is advertised as a virtual device, but")
