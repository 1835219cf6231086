"""The stand-in composer does what CoHDI's operator 0.2.1 does."""

import copy

import pytest

from aiconform.lab.layout import Lab
from aiconform.lab.standins import composer
from aiconform.suite import manifest
from tests.fake_cluster.api import merge_patch


def request(name, size=1, policy="samenode", node=None, model="sim-large"):
    obj = manifest("composability-request", name=name, size=size, policy=policy, node=node, type="gpu", model=model)
    obj["metadata"] |= {"uid": name, "generation": 1}
    return obj


class World:
    """Stands in for the API server."""

    def __init__(self, folder, monkeypatch):
        self.lab = Lab(folder, "test")
        self.lab.fabric.mkdir(parents=True)
        self.requests = {}
        monkeypatch.setattr(composer.Cluster, "connect", lambda *_, **__: self)
        self.composer = composer.Composer(self.lab)

    def add(self, obj):
        return self.requests.setdefault(obj["metadata"]["name"], obj)

    def list(self, _):
        return copy.deepcopy(list(self.requests.values()))

    def patch(self, path, changes):
        merge_patch(self.requests[path.removesuffix("/status").rpartition("/")[2]], copy.deepcopy(changes))

    def turn(self, obj):
        """Return the request's state, its devices' states, and the number of attached devices."""
        self.composer.turn()
        states = [device["state"] for device in obj["status"]["resources"].values()]
        return obj["status"]["state"], states, len(list(self.lab.fabric.iterdir()))

    def admits(self, obj):
        return self.composer.admit({"request": {"uid": "1", "object": obj}}, None)["response"]["allowed"]


@pytest.fixture
def world(tmp_path, monkeypatch):
    return World(tmp_path, monkeypatch)


def test_a_request_is_updating_while_it_grows_but_not_while_it_shrinks(world):
    obj = world.add(request("a", node="node-2"))
    assert world.turn(obj) == ("Updating", ["Attaching"], 1)
    assert world.turn(obj) == ("Running", ["Online"], 1)
    obj["spec"]["resource"]["size"] = 2
    assert world.turn(obj) == ("Updating", ["Online", "Attaching"], 2)
    assert world.turn(obj) == ("Running", ["Online", "Online"], 2)
    obj["spec"]["resource"]["size"] = 1
    assert world.turn(obj) == ("Running", ["Online"], 1)
    assert obj["status"]["scalarResource"]["size"] == 1


def test_a_deleted_request_stays_until_its_devices_are_detached(world):
    obj = world.add(request("a"))
    obj["metadata"]["finalizers"] = ["example.com/theirs"]
    world.turn(obj)
    obj["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    assert world.turn(obj) == ("Cleaning", [], 0)
    assert obj["metadata"]["finalizers"] == ["example.com/theirs", composer.FINALIZER]
    world.turn(obj)
    assert obj["metadata"]["finalizers"] == ["example.com/theirs"]


def test_an_impossible_request_stays_in_allocation_with_an_error(world):
    obj = world.add(request("a", 3, "differentnode"))
    assert world.turn(obj) == ("NodeAllocating", [], 0)
    assert obj["status"]["error"]


@pytest.mark.parametrize(
    ("first", "second", "is_admitted"),
    [
        ({"node": "node-2"}, {"node": "node-2"}, False),
        ({"node": "node-2"}, {"node": "node-1"}, True),
        ({"node": "node-2"}, {"node": "node-2", "model": "other"}, True),
        ({"node": "node-2"}, {"policy": "differentnode"}, True),
        ({"node": "node-2"}, {"policy": "differentnode", "node": "node-1"}, False),
        ({"policy": "differentnode"}, {"policy": "differentnode"}, False),
        # A request that names no node counts as being for the node of its first device, if it has one.
        ({}, {"node": "node-1"}, False),
        ({}, {}, True),
        ({"size": 0}, {}, False),
    ],
)
def test_the_webhook(world, first, second, is_admitted):
    obj = world.add(request("first", **first))
    world.turn(obj)
    assert world.admits(request("second", **second)) == is_admitted
    assert world.admits(obj), "an update conflicts with the request itself"
