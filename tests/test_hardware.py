"""The model of a node's hardware: nothing is counted or leased twice, and what cannot be known is not guessed."""

import random

import pytest

from aiconform.checks.observability import coverage, exporters
from aiconform.checks.observability.device_metrics import Reading
from aiconform.config import Config
from aiconform.inventory import device_taints
from aiconform.inventory.offers import Form
from aiconform.inventory.pools import AllocationMode
from aiconform.kube import dra
from aiconform.kube.client import ApiError
from aiconform.kube.wait import NotYet
from aiconform.runner.lease_locks import try_lease, try_options
from aiconform.runner.lease_requests import Slots
from tests.generated_nodes import DRIVER, GPU, HAMI, MIG_CLASS, Node, device, generate

DCGM = next(exporter for exporter in exporters.known(Config()) if exporter.name == "dcgm")


def readings(*series):
    return [Reading(DCGM, identity, {identity.partition("/")[0].lower()}) for identity in series]


@pytest.fixture(scope="module")
def generated():
    nodes = [generate(random.Random(seed)) for seed in range(250)]
    return [(node, node.survey()) for node in nodes]


def test_the_generated_nodes_have_every_form(generated):
    forms = {form for _, found in generated for offer in found.hardware[0].offers for form in offer.forms}
    assert forms == set(Form) - {Form.VGPU}


def test_no_device_is_counted_twice(generated):
    for node, found in generated:
        (hardware,) = found.hardware
        assert hardware.at_least <= node.gpus <= hardware.at_most, (node, str(hardware))
        assert hardware.existing.at_least <= len(node.series) <= hardware.existing.at_most, (node, str(hardware))


def test_a_complete_exporter_is_never_failed_and_passes_where_the_node_has_labels(generated):
    for node, found in generated:
        gap = coverage.compare(found.hardware[0], readings(*node.series))
        assert not (gap and (gap.is_certain or f"{GPU}.count" in node.labels)), (node, gap)


def test_a_missing_device_never_passes_in_silence(generated):
    for node, found in generated:
        for left_out in node.series:
            gap = coverage.compare(found.hardware[0], readings(*(s for s in node.series if s != left_out)))
            assert gap or coverage.caveat(found.hardware[0]), (node, left_out)


def test_no_device_is_leased_through_two_pools_at_once(generated, tmp_path):
    refusals = 0
    for number, (node, found) in enumerate(generated[:100]):
        (folder := tmp_path / str(number)).mkdir()
        every = [pool for inventory in node.inventories().values() for pool in inventory.with_fractions]
        every = [pool.model_copy(update={"overlaps": found.overlaps[str(pool)]}) for pool in every]
        random.Random(number).shuffle(every)
        leases = []
        for pool in every:
            try:
                lease = try_lease(folder, [pool], 1)
            except NotYet:
                refusals += 1
                continue
            for other in (held.pool for held in leases):
                # A plugin's resources are different partitions, even where these are cut from one GPU.
                is_one_plugin = {pool.mode, other.mode} == {AllocationMode.PLUGIN} and not (
                    pool.dra_version or other.dra_version
                )
                assert is_one_plugin or not node.gpus_behind[pool.request] & node.gpus_behind[other.request], node
            leases.append(lease)
        for lease in leases:
            lease.release()
        _, locks = try_options(folder, [tuple(Slots.of(pool, None) for pool in every)])
        assert len(locks) == sum(pool.free for pool in every)
    assert refusals


def test_a_plugin_and_a_driver_with_gpus_of_their_own_are_leased_side_by_side():
    node = Node({f"{GPU}.count": "2"}, resources={GPU: 1}, devices=[device("a", type="gpu", uuid="GPU-a")])
    assert not any(node.survey().overlaps.values())


@pytest.mark.parametrize(
    ("labels", "slots", "reported", "gap"),
    [
        ({"count": "2", "replicas": "1"}, 2, 1, "certain"),
        ({"count": "2", "replicas": "4"}, 8, 2, None),
        ({"count": "2", "replicas": "4"}, 8, 1, "certain"),
        ({"count": "2", "replicas": "4"}, 5, 2, None),  # only one of them is time-sliced
        ({"count": "1", "replicas": "1"}, 2, 1, "doubt"),  # two models, or sharing that the labels do not know of
        ({}, 10, 1, "doubt"),
        ({}, 10, 0, "certain"),
        ({}, 2, 2, None),
    ],
)
def test_slots_are_not_taken_for_devices(labels, slots, reported, gap):
    node = Node({f"{GPU}.{key}": value for key, value in labels.items()}, resources={GPU: slots})
    found = coverage.compare(node.hardware(), readings(*(f"GPU-{index}" for index in range(reported))))
    assert (found and ("certain" if found.is_certain else "doubt")) == gap


def test_gke_says_how_many_pods_share_a_gpu():
    labels = {"gke-gpu-sharing-strategy": "time-sharing", "gke-max-shared-clients-per-gpu": "3"}
    hardware = Node({f"cloud.google.com/{key}": value for key, value in labels.items()}, resources={GPU: 6}).hardware()
    assert (hardware.count, hardware.offers[0].forms) == (2, [Form.WHOLE, Form.TIME_SLICED])


@pytest.mark.parametrize("annotation", ["GPU-a,10,24000,100,A10,0,true:", "GPU-a,ten:", "[{]", ""])
def test_a_stale_or_damaged_hami_annotation_declares_nothing(annotation):
    assert not Node(annotations={HAMI: annotation}, resources={GPU: 2}).hardware().is_declared_shared


@pytest.mark.parametrize("key", [HAMI, "4pd.io/node-nvidia-register"])
@pytest.mark.parametrize("rest", ["24000,A10,{}", "24000,100,A10,{}", "24000,100,A10,0,{}", "24000,100,A10,0,{},0,mig"])
def test_hamis_annotation_is_read_under_each_key_and_in_each_layout(key, rest):
    annotation = f"GPU-a,5,{rest.format('true')}:GPU-b,5,{rest.format('false')}:"
    hardware = Node(annotations={key: annotation}, resources={GPU: 10}).hardware()
    assert (hardware.identities, hardware.offers[0].forms) == (["GPU-a"], [Form.WHOLE, Form.HAMI])


def test_a_vgpu_is_a_form_of_its_own():
    node = Node({"nvidia.com/vgpu.present": "true"}, resources={GPU: 1})
    assert node.hardware().offers[0].forms == [Form.VGPU]


def test_on_demand_partitions_give_way_to_the_whole_device():
    half = device("half", "card", type="mig", parentUUID="GPU-a")
    found = Node(devices=[device("whole", "card", type="gpu", uuid="GPU-a"), half]).inventories()[AllocationMode.DRA]
    assert [pool.request for pool in found.pools] == [DRIVER]
    assert [pool.request for pool in found.fractions.pools] == [MIG_CLASS]
    assert [pool.request for pool in Node(devices=[half]).inventories()[AllocationMode.DRA].pools] == [MIG_CLASS]


@pytest.mark.parametrize(("resources", "is_backed"), [({}, True), ({GPU: 0}, True), ({GPU: 1}, False)])
def test_an_extended_resource_comes_from_dra_only_where_no_plugin_offers_it(resources, is_backed):
    node = Node(resources=resources, devices=[device("a", type="gpu", uuid="GPU-a")], extended_resource=GPU)
    (pool,) = node.inventories()[AllocationMode.PLUGIN].pools
    assert (pool.request, pool.free, pool.backed_by_dra) == (GPU, 1, is_backed)


@pytest.mark.parametrize(
    ("selector", "effect", "free"),
    [
        ({"driver": DRIVER, "device": "a"}, "NoSchedule", 1),
        ({}, "NoExecute", 0),
        (None, "NoSchedule", 2),
        ({"pool": "another"}, "NoSchedule", 2),
        ({}, "None", 2),
        ({}, "NotInventedYet", 2),
    ],
)
def test_a_device_taint_rule_takes_devices_away(selector, effect, free):
    rule = {"spec": {"deviceSelector": selector, "taint": {"key": "example.com/repair", "effect": effect}}}
    devices = [device(name, type="gpu", uuid=name) for name in "ab"]
    pools = Node(devices=devices, objects={"devicetaintrules": [rule]}).inventories()[AllocationMode.DRA].pools
    assert sum(pool.free for pool in pools) == free


@pytest.mark.parametrize(("served", "expected"), [([{"name": "devicetaintrules"}], None), ([], [])])
def test_rules_that_rbac_hides_are_not_taken_for_none(served, expected):
    def forbidden(path):
        raise ApiError(f"GET {path}", 403, "forbidden")

    cluster = Node().cluster()
    cluster.each = forbidden
    cluster.find = lambda _: {"resources": served}
    assert device_taints.selectors(cluster) == expected


@pytest.mark.parametrize(("consumed", "free"), [("40Gi", 1), ("80Gi", 0)])
def test_a_shareable_device_is_free_while_it_has_capacity(consumed, free):
    memory = {"value": "80Gi", "requestPolicy": {"default": "80Gi", "validRange": {"min": "1Mi"}}}
    shareable = device("a", type="gpu", uuid="a") | {"allowMultipleAllocations": True, "capacity": {"memory": memory}}
    result = {"driver": DRIVER, "pool": "n", "device": "a", "shareID": "1", "consumedCapacity": {"memory": consumed}}
    claim = {"status": {"allocation": {"devices": {"results": [result]}}}}
    (pool,) = Node(devices=[shareable], objects={"resourceclaims": [claim]}).inventories()[AllocationMode.DRA].pools
    assert pool.free == free
    (request,) = dra.claim("v1", "small", DRIVER, amounts=pool.small_share)["spec"]["devices"]["requests"]
    assert request["exactly"]["capacity"] == {"requests": {"memory": str(2**20)}}
