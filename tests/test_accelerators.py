"""Reading inventories and accesses, and sharing devices among scenarios."""

import pytest

from aiconform.config import Config
from aiconform.errors import Inconclusive, Violation
from aiconform.inventory import detection, nodes, pools
from aiconform.inventory.nodes import INSTANCE_TYPE, one_of_each_type_first
from aiconform.inventory.profiles import profiles
from aiconform.kube import dra
from aiconform.kube.wait import NotYet
from aiconform.probes.device_access import DeviceAccess
from aiconform.runner.lease_locks import try_lease


def access(*states, identities=("GPU-1",), **fields):
    nodes = [{"path": "/dev/x", "state": state, "identities": identities} for state in states]
    return DeviceAccess(who="a pod", device_files=nodes, **fields)


@pytest.mark.parametrize("state", ["open", "busy"])
def test_a_reachable_device_is_a_leak_even_with_no_library_to_name_it(state):
    with pytest.raises(Violation, match="can open /dev/x"):
        access("unknown", state, identities=[], identity_error="no library").require_nothing()


def test_only_the_device_cgroup_proves_that_a_visible_device_is_closed():
    access("denied").require_nothing()
    with pytest.raises(Inconclusive, match="another user"):
        access("unknown").require_nothing()


def test_a_pod_with_a_device_needs_an_identity():
    assert access("open", "denied").identities() == {"gpu-1"}
    with pytest.raises(Violation, match="reports no identity"):
        access("open", identities=[]).identities()
    with pytest.raises(Violation, match=r"probe\.runtimeClass"):
        access().identities()


def one_slice(generation, *devices):
    return {
        "spec": {"driver": "d", "nodeName": "n", "pool": {"name": "p", "generation": generation}, "devices": devices}
    }


def test_only_a_pools_newest_generation_counts_in_either_layout():
    new = {"name": "new", "basic": {"attributes": {"d/uuid": {"string": "u"}}}}
    (device,) = dra.devices_in([one_slice(2, new), one_slice(1, {"name": "old"})])
    assert (device.key, device.attributes) == ("d/p/new", {"uuid": "u"})


def test_held_tainted_and_overlapping_devices_are_not_free():
    def part(name, chip):
        return {"name": name, "consumesCounters": [{"counterSet": chip}]}

    tainted = {"name": "t", "taints": [{"effect": "NoSchedule"}]}
    devices = list(
        dra.devices_in([one_slice(1, part("a", "0"), part("b", "0"), part("c", "1"), part("d", "1"), tainted)])
    )
    assert [device.name for device in detection.free_devices(devices, devices, {"d/p/b"})] == ["c"]


def test_a_pods_request_is_counted_as_the_scheduler_does():
    def asks(count, **fields):
        return {"resources": {"limits": {"x/y": str(count)}}, **fields}

    spec = {"containers": [asks(1), asks(1), {}], "initContainers": [asks(1, restartPolicy="Always"), asks(2)]}
    assert nodes.requested({"spec": spec}, "x/y") == 3


def test_leases_never_overlap(tmp_path):
    profile = profiles(Config())[0]
    pool = pools.NodeDevices(
        mode="DRA", accelerator=profile, node="n", node_labels={}, request="r", total=4, free=3, shared=False
    )
    two = try_lease(tmp_path, [pool], 2)
    for count in (2, None):
        with pytest.raises(NotYet):
            try_lease(tmp_path, [pool], count)
    try_lease(tmp_path, [pool], 1).release()  # the refused attempts kept nothing
    two.release()
    assert len(try_lease(tmp_path, [pool], None).locks) == 3


def test_a_limit_on_nodes_reaches_every_make_of_node():
    nodes = [{"metadata": {"labels": {INSTANCE_TYPE: make}}} for make in "aaabbc"]
    assert [node["metadata"]["labels"][INSTANCE_TYPE] for node in one_of_each_type_first(nodes)] == list("abcaba")
