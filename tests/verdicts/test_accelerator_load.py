"""The verdict on whether a device's reported utilisation follows a load."""

from functools import partial

import pytest

from aiconform.report.model import Outcome
from tests.fake_cluster import nvidia
from tests.verdicts.exporters import BLOCKED, MEMORY, NEW, OLD, RATIO, UTIL, devices, load, page, series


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
        (RATIO, 0, 0, r"50% or more; last \w+: the exporter reports 0%"),
        (RATIO, 1, 1, r"50% or more; last \w+: the exporter reports 1%"),
        (RATIO, 0.9, 0.9, r"20% or less; last \w+: the exporter reports 90%"),
        (RATIO, 90, 90, r"20% or less; last \w+: the exporter reports 90%"),
        (RATIO, 0, 0.3, r"50% or more; last \w+: the exporter reports 30%"),
        (RATIO, 0, 30, r"50% or more; last \w+: the exporter reports 30%"),
        (RATIO, 4, 1, r"50% or more; last \w+: the exporter reports 1%"),
        (UTIL, 0, 1, r"50% or more; last \w+: the exporter reports 1%"),
        (UTIL, 0, 2**63, r"50% or more; last \w+: the exporter reports 9.2"),
    ],
)
def test_a_series_that_does_not_follow_the_load_fails(fake, network, node, name, idle, busy, reason):
    network.add_pod(network.following(idle, busy, name))
    load(fake).assert_failed(reason)


def test_a_frozen_exporter_does_not_hide_a_slow_one_that_still_shows_earlier_work(fake, network, node):
    slow = network.following(0, 100, lag=1.5)
    began = fake.clock.now
    network.add_pods(page(), lambda: page(OLD | {UTIL: 100}) if fake.clock.now < began + 4.5 else slow())
    load(fake).assert_passed("100% busy, according to pod b/dcgm-exporter-b")


def test_an_exporter_that_stops_answering_under_load_is_inconclusive(fake, network, node):
    network.add_pod(lambda: BLOCKED if network.is_loaded() else page())
    load(fake).assert_inconclusive("cannot be scraped")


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
    load(fake).assert_skipped("other workloads share the accelerator")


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
    load(fake).assert_skipped("other workloads share the accelerator")


@pytest.mark.parametrize(("shape", "outcome"), [(nvidia.hami, Outcome.SKIPPED), (nvidia.time_sliced, Outcome.FAILED)])
def test_a_small_rise_is_excused_only_where_a_share_can_be_capped(fake, network, shape, outcome):
    shape(fake)
    network.add_pod(network.following(0, 25, gpus=[0]))
    assert load(fake).outcome is outcome


def test_a_share_that_is_too_small_for_the_load_is_skipped(fake, network):
    nvidia.hami(fake)
    fake.kubelet.programs["load"] = lambda _: {"cannot": "CUDA error 2"}
    network.add_pod(page(gpus=[0]))
    load(fake).assert_skipped("could not put load on its accelerator")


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
