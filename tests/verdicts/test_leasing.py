"""Which accelerators a scenario is given, and what it says when there are none for it."""

import pytest

from aiconform.inventory.pools import AllocationMode
from aiconform.runner import node_pairs
from aiconform.runner.lease_locks import try_lease
from aiconform.runner.needs import InMode
from tests.fake_cluster import POOL_LABEL, nvidia

PLUGIN = AllocationMode.PLUGIN
DRA = AllocationMode.DRA


def lease(fake, *requests):
    """Take leases, each a mode and a count, in one scenario. They compete as those of different scenarios would."""

    def scenario(accelerators):
        for mode, count in requests:
            accelerators.acquire(InMode(mode, count))

    fake.configure(timeouts={"lease": 1})
    return fake.judge(scenario)


def test_a_scenario_that_used_a_simulated_device_stays_marked_as_simulated(fake):
    fake.add_node("gpu-1", gpus=1)

    def scenario(accelerators):
        accelerators.probes.workspace.journal.scenario.simulated = True
        accelerators.acquire(InMode(PLUGIN, 1))

    assert fake.judge(scenario).assert_passed("reserved 1 of 1").journal.scenario.simulated


@pytest.mark.parametrize("has_lock", [True, False])
def test_a_scenario_with_a_lock_ends_only_when_its_pods_are_gone(fake, has_lock):
    fake.add_node("cpu-1")

    def scenario(accelerators):
        if has_lock:
            accelerators.lock("the queue")
        accelerators.probes.workspace.create(accelerators.probes.plain_pod("slow", ["true"]))
        (pod,) = fake.cluster.all("Pod")
        pod["metadata"]["finalizers"] = ["example.com/slow"]
        fake.clock.after(5, lambda: fake.cluster.remove(pod))

    fake.judge(scenario).assert_passed()
    assert bool(fake.cluster.all("Pod")) is not has_lock


def test_a_cluster_without_accelerators_names_the_resources_that_may_be_one(fake):
    fake.add_node("npu-1", resources={"example.com/npu": 2})
    lease(fake, (PLUGIN, 1)).assert_inconclusive("no known accelerator .* describe it .*: resource example.com/npu")


def test_a_mode_that_is_not_offered_is_skipped_only_beside_one_that_is(fake):
    fake.add_node("gpu-1", gpus=1)
    fake.scenario("secure_accelerator_access", "what it was granted (DRA)").assert_skipped(
        "no known accelerator through DRA"
    )


def test_a_cluster_with_neither_mode_is_inconclusive(fake):
    verdict = fake.scenario("secure_accelerator_access", "what it was granted (DRA)")
    verdict.assert_inconclusive("no known accelerator through device plugin or DRA")


def test_a_mode_that_cannot_be_read_is_not_taken_to_be_absent(fake):
    fake.add_node("gpu-1", gpus=1)
    fake.cluster.fail("GET", "resourceslices", 403, "forbidden")
    fake.scenario("secure_accelerator_access", "what it was granted (DRA)").assert_inconclusive("forbidden")


@pytest.mark.parametrize(
    ("part", "change", "reason"),
    [
        ("spec", {"unschedulable": True}, "gpu-1 is cordoned"),
        ("spec", {"taints": [{"key": "team", "effect": "NoSchedule"}]}, "taint team; add it to probe.tolerations"),
        ("status", {"conditions": []}, "gpu-1 is not Ready"),
        ("status", {"allocatable": {"nvidia.com/gpu": "0"}}, "has no healthy nvidia.com/gpu"),
    ],
)
def test_a_node_that_cannot_be_used_says_why(fake, part, change, reason):
    fake.add_node("gpu-1", gpus=1)[part] |= change
    lease(fake, (PLUGIN, 1)).assert_inconclusive(reason)


def test_devices_that_tenants_hold_are_not_leased(fake):
    fake.add_node("gpu-1", gpus=2)
    fake.add_tenant("gpu-1", gpus=1)
    lease(fake, (PLUGIN, 2)).assert_inconclusive(
        "needs 2 free nvidia.com/gpu on one node, but other workloads are using them"
    )


def test_two_slots_of_one_device_are_not_two_devices(fake):
    nvidia.time_sliced(fake)
    lease(fake, (PLUGIN, 2)).assert_skipped("needs 2 unshared .* and no node has them")


def test_leases_share_a_node_and_then_move_to_the_next(fake):
    fake.add_node("gpu-1", gpus=2)
    fake.add_node("gpu-2", gpus=1)
    lease(fake, *[(PLUGIN, 1)] * 3).assert_passed("on gpu-1.*\n.*on gpu-1.*\n.*on gpu-2")


def test_a_whole_node_is_not_leased_while_one_of_its_devices_is(fake):
    fake.add_node("gpu-1", gpus=2)
    lease(fake, (PLUGIN, 1), (PLUGIN, None)).assert_inconclusive(
        "its turn to use all .* other scenarios of this run are using"
    )


def test_a_lease_ends_with_its_scenario_however_that_ends(fake):
    fake.add_node("gpu-1", gpus=2)
    verdict = lease(fake, (PLUGIN, 2), (PLUGIN, 1)).assert_inconclusive("other scenarios of this run are using")
    assert verdict.journal.entry.holding == 0
    fake.judge(lambda accelerators: accelerators.acquire(InMode(PLUGIN, None))).assert_passed("reserved 2 of 2")


def test_a_whole_node_lease_prefers_several_unshared_devices(fake):
    nvidia.whole(fake, "several")
    nvidia.whole(fake, "single", gpus=1)
    nvidia.time_sliced(fake, "shared")
    lease(fake, (PLUGIN, None)).assert_passed("reserved 2 of 2 .*: nvidia.com/gpu on several")


def test_a_node_of_the_autoscaled_pool_is_the_last_choice(fake):
    fake.configure(clusterAutoscaling={"label": POOL_LABEL, "pool": "gpus", "resource": "nvidia.com/gpu"})
    fake.add_node("autoscaled", gpus=1, labels={POOL_LABEL: "gpus"})
    fake.add_node("fixed", gpus=1)
    lease(fake, (PLUGIN, 1)).assert_passed("on fixed")


@pytest.mark.parametrize(
    "build",
    [
        lambda fake: nvidia.dra(fake, extended_resource=True),
        lambda fake: nvidia.both_modes(fake, by_plugin=[0, 1], by_dra=[0, 1]),
        lambda fake: nvidia.both_modes(fake, by_plugin=[0], by_dra=[1], labelled=False),
    ],
    ids=["backed by DRA", "both modes", "both modes, perhaps apart"],
)
def test_one_gpu_is_not_leased_in_both_modes(fake, build):
    build(fake)
    lease(fake, (PLUGIN, 1), (DRA, 1)).assert_inconclusive("other scenarios of this run are using")


def test_modes_that_have_their_own_gpus_are_leased_side_by_side(fake):
    nvidia.both_modes(fake, by_plugin=[0], by_dra=[1])
    lease(fake, (PLUGIN, None), (DRA, None)).assert_passed(r"\(device plugin\)\n.*\(DRA\)")


def test_a_gpu_and_its_partitions_are_not_leased_side_by_side(fake):
    def scenario(accelerators):
        accelerators.acquire(InMode(DRA, None))
        accelerators.lease_all(lambda pool: pool.request == nvidia.MIG_CLASS)

    nvidia.dynamic_mig(fake)
    fake.configure(timeouts={"lease": 1})
    fake.judge(scenario).assert_inconclusive("other scenarios of this run are using")


@pytest.mark.parametrize(
    "lease",
    [
        lambda accelerators: node_pairs.lease_two(accelerators, all_of_second=True),
        lambda accelerators: accelerators.lease_all(bool),
    ],
    ids=["two nodes", "every node"],
)
def test_no_other_node_is_kept_while_waiting_for_the_autoscaled_pool(fake, lease):
    def wait_for_both(accelerators):
        (busy,) = [pool for pool in accelerators.every_pool() if pool.node == "gpu-2"]
        autoscaling = try_lease(fake.run.folder, [busy], None)
        try:
            lease(accelerators)
        finally:
            autoscaling.release()

    fake.configure(clusterAutoscaling={"label": POOL_LABEL, "pool": "gpus", "resource": "nvidia.com/gpu"})
    fake.add_node("gpu-1", gpus=1)
    fake.add_node("gpu-2", gpus=1, labels={POOL_LABEL: "gpus"})
    assert "on gpu-1" not in fake.judge(wait_for_both).assert_inconclusive("its turn").observed
