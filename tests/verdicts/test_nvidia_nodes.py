"""Each way in which NVIDIA's software offers a node's GPUs gets the right verdicts."""

from functools import partial

import pytest

from aiconform.report.model import Outcome
from tests.fake_cluster import GPU, nvidia
from tests.fake_cluster.add_ons import GangScheduler, PodAutoscaler

ACCESS = "secure_accelerator_access"
COUNTING = ("Concurrent holders", "One holder too many")
FIXED = "Fixed partitions are schedulable"
ON_DEMAND = "Partitions that are made on demand"
SHARES = "More pods than devices"
LIMIT = "no more pods than advertised"
GKE_LABELS = {
    "cloud.google.com/gke-gpu-sharing-strategy": "time-sharing",
    "cloud.google.com/gke-max-shared-clients-per-gpu": "3",
}

# How to build the node, and the scenarios of gpu_sharing that must pass on it. The others must be skipped.
SHARED_OR_PARTITIONED = {
    "time-sliced": (nvidia.time_sliced, [SHARES, LIMIT]),
    "time-sliced, renamed": (partial(nvidia.time_sliced, resource=f"{GPU}.shared"), [SHARES, LIMIT]),
    "time-sliced by GKE": (partial(nvidia.time_sliced, labels=GKE_LABELS), [SHARES, LIMIT]),
    "MPS": (partial(nvidia.time_sliced, gpus=2, replicas=2, strategy="mps"), [SHARES, LIMIT]),
    "HAMi": (nvidia.hami, [SHARES, LIMIT]),
    "HAMi, older": (partial(nvidia.hami, gpus=2, slots=2, as_json=False, refusal="NodeUnfitPod"), [SHARES, LIMIT]),
    "MIG, mixed": (nvidia.fixed_mig, [FIXED]),
    "MIG, single": (nvidia.single_mig, [FIXED]),
    "MIG, time-sliced": (partial(nvidia.fixed_mig, partitions=2, replicas=2), [SHARES, LIMIT]),
    "MIG by DRA": (nvidia.dra_fixed_mig, [FIXED]),
    "dynamic MIG": (partial(nvidia.dynamic_mig, gpus=2, extended_resource=True), [ON_DEMAND]),
    "consumable capacity": (nvidia.consumable, [SHARES]),
    "shareable, backed by DRA": (partial(nvidia.dra, extended_resource=True, allowMultipleAllocations=True), [SHARES]),
}


def passed(verdicts):
    """Return the titles of the scenarios that passed. All others must have been skipped."""
    wrong = {title: v.reason for title, v in verdicts.items() if v.outcome not in (Outcome.PASSED, Outcome.SKIPPED)}
    assert wrong == {}
    return [title for title, verdict in verdicts.items() if verdict.outcome is Outcome.PASSED]


@pytest.mark.parametrize("shape", SHARED_OR_PARTITIONED)
def test_declared_sharing_is_found_and_is_no_leak(fake, shape):
    build, expected = SHARED_OR_PARTITIONED[shape]
    build(fake)
    assert passed(fake.scenarios(ACCESS, "A holder opens exactly", *COUNTING))
    shown = passed(fake.scenarios("gpu_sharing"))
    assert len(shown) == len(expected)
    assert all(text in title for text, title in zip(expected, shown, strict=True))


@pytest.mark.parametrize("build", [nvidia.dra, nvidia.dra_fixed_mig, partial(nvidia.dynamic_mig, gpus=2)])
def test_every_scenario_of_dra_passes(fake, build):
    build(fake)
    verdicts = fake.scenarios("dra_support")
    assert passed(verdicts) == list(verdicts)


def test_whole_gpus_offer_no_sharing(fake):
    nvidia.whole(fake)
    fake.scenario("gpu_sharing", SHARES).assert_failed("advertises no partitioned or shared accelerator")


def test_whole_gpus_beside_time_sliced_partitions_must_still_be_distinct(fake):
    nvidia.fixed_mig(fake, partitions=2, replicas=2, whole_gpus=2)
    fake.kubelet.behind["gpu-1", GPU] = ["GPU-gpu-1-1"]
    fake.scenario(ACCESS, "distinct devices (device plugin)").assert_failed("both opened the device GPU-gpu-1-1")


def test_an_annotation_that_hami_left_behind_does_not_declare_sharing(fake):
    node = nvidia.whole(fake)
    node["metadata"]["annotations"] = {"hami.io/node-nvidia-register": "GPU-gpu-1-0,10,81920,100,NVIDIA-A100,0,true:"}
    fake.kubelet.behind["gpu-1", GPU] = ["GPU-gpu-1-0"]
    fake.scenario(ACCESS, "distinct devices (device plugin)").assert_failed("both opened the device GPU-gpu-1-0")


def test_labels_that_declare_sharing_which_does_not_happen_fail(fake):
    fake.add_node("gpu-1", gpus=2, labels=nvidia.discovered(GPU, 1, replicas=2))
    fake.scenario("gpu_sharing", SHARES).assert_failed(
        "declared as shared, .*each of the 2 pods .* opened a separate device"
    )


def test_a_shared_device_that_takes_a_pod_too_many_fails(fake):
    nvidia.time_sliced(fake)
    fake.scheduler.overcommits = True
    fake.scenario("gpu_sharing", LIMIT).assert_failed("advertises 3 shares, but 4 pods are running")


def test_shares_that_open_no_device_do_not_pass_the_limit(fake):
    nvidia.time_sliced(fake)
    fake.kubelet.visible = lambda container: []
    fake.scenario("gpu_sharing", LIMIT).assert_failed("an allocated accelerator cannot be opened")


def test_gangs_and_replicas_share_a_gpu_under_hami(fake):
    nvidia.hami(fake)
    GangScheduler(fake, quota=True)
    PodAutoscaler(fake)
    fake.scenario("gang_scheduling", "A gang that has room starts").assert_passed()
    fake.scenario("pod_autoscaling").assert_passed()


def test_a_partition_that_opens_its_siblings_fails(fake):
    nvidia.fixed_mig(fake)
    fake.kubelet.visible = lambda container: list(fake.kubelet.parents)
    fake.scenario("gpu_sharing", FIXED).assert_failed("was allocated 1 of nvidia.com/mig-1g.10gb, but .*MIG-gpu-1-0-2")


def test_an_extended_resource_that_dra_backs_is_tested_too(fake):
    nvidia.dra(fake, extended_resource=True)
    fake.scenario(ACCESS, "too many waits (device plugin)").assert_passed(
        "is Unschedulable: .*cannot allocate all claims"
    )
    fake.kubelet.visible = lambda container: container.on_node
    fake.scenario(ACCESS, "what it was granted (device plugin)").assert_failed("was allocated 1 of nvidia.com/gpu, but")


def test_a_device_that_a_rule_taints_is_not_counted_as_free(fake):
    nvidia.dra(fake, gpus=3)
    nvidia.taint_rule(fake, device="gpu-0")
    fake.scenario("dra_support", "A selector picks").assert_passed("reserved 2 of 2")


def test_devices_that_are_all_tainted_are_not_said_to_be_in_use(fake):
    nvidia.dra(fake)
    nvidia.taint_rule(fake)
    fake.scenario(ACCESS, "what it was granted (DRA)").assert_inconclusive("taint")


@pytest.mark.parametrize("effect", ["None", "SomethingNew"])
def test_a_taint_with_no_known_effect_takes_no_device_away(fake, effect):
    nvidia.dra(fake)
    nvidia.taint_rule(fake, effect)
    fake.scenario("dra_support", "two devices").assert_passed()


def test_taint_rules_that_cannot_be_listed_do_not_fail_the_platform(fake):
    nvidia.dra(fake)
    nvidia.taint_rule(fake, device="gpu-0")
    fake.cluster.fail("GET", "devicetaintrules", 403)
    fake.scenario("dra_support", "two devices").assert_inconclusive("a DeviceTaintRule may apply")


def test_a_device_that_a_tenant_shares_still_has_room(fake):
    nvidia.consumable(fake)
    nvidia.tenant_claim(fake, memory="10Gi")
    fake.scenario("gpu_sharing", SHARES).assert_passed("2 of 2 pods run on GPU-gpu-1-0")


def test_a_device_whose_capacity_a_tenant_has_used_up_is_inconclusive(fake):
    nvidia.consumable(fake)
    nvidia.tenant_claim(fake, memory="80Gi")
    fake.scenario(ACCESS, "what it was granted (DRA)").assert_inconclusive("other workloads are using them")


def test_a_node_whose_devices_are_all_tainted_is_still_looked_at_for_leaks(fake):
    fake.add_node("gpu-1", dra_gpus=1)
    fake.add_node("gpu-2", dra_gpus=1)
    fake.cluster.stored("ResourceSlice", "gpu-2-gpus")["spec"]["devices"][0]["taints"] = [{"effect": "NoSchedule"}]
    fake.kubelet.visible = lambda c: c.on_node if c.pod["spec"]["nodeName"] == "gpu-2" else c.granted
    fake.scenario(ACCESS, "asked for nothing gets nothing (DRA)").assert_failed("a pod on gpu-2")
