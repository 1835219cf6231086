"""The decisions of the stand-in autoscaler in the lab's shapes --one-pool and --from-zero."""

from types import SimpleNamespace

import pytest
import yaml

from aiconform.lab.layout import GROUP_LABEL, POOL, Lab, Node
from aiconform.lab.sim.devices import DRIVER, RESOURCE
from aiconform.lab.standins import autoscaler, pool_autoscaler
from aiconform.lab.standins.pool_autoscaler import CLAIMS, DO_NOT_DISRUPT, SAFE_TO_EVICT, TAINT
from aiconform.suite import manifest
from tests.support import aiconform

IN_POOL = {"nodeSelector": {GROUP_LABEL: POOL}}


class World:
    """Stands in for the API server, the clock and the machines. A node joins as soon as it is wanted."""

    def __init__(self, folder, monkeypatch, options):
        self.lab = Lab(folder, "test")
        for path in (self.lab.spare_nodes, self.lab.faults):
            path.mkdir(parents=True)
        for option in options:
            (self.lab.state / option).touch()
        if self.lab.smallest_pool:
            self.lab.want_node(Node(2, POOL))
        self.now, self.pods, self.claims, self.taints, self.removed = 0, [], [], {}, []
        self.on_taint = lambda: None
        clock = SimpleNamespace(monotonic=lambda: self.now, time=lambda: self.now, sleep=lambda _: None)
        for module in (autoscaler, pool_autoscaler):
            monkeypatch.setattr(module, "time", clock)
        monkeypatch.setattr(autoscaler.Cluster, "connect", lambda *_, **__: self)
        self.autoscaler = pool_autoscaler.PoolAutoscaler(self.lab)

    def _node(self, node):
        labels = {GROUP_LABEL: node.group, "kubernetes.io/hostname": node.name}
        return {
            "metadata": {"name": node.name, "labels": labels},
            "spec": {"taints": self.taints.get(node.name, [])},
            "status": {"capacity": {RESOURCE: "3"}, "conditions": [{"type": "Ready", "status": "True"}]},
        }

    def list(self, path, **query):
        if "fieldSelector" in query:
            return [pod for pod in self.pods if f"spec.nodeName={pod['spec']['nodeName']}" == query["fieldSelector"]]
        nodes = [self._node(node) for node in self.lab.wanted_nodes()]
        return {"/api/v1/nodes": nodes, "/api/v1/pods": self.pods, CLAIMS: self.claims}[path]

    def find(self, path):
        return next(self._node(node) for node in self.lab.wanted_nodes() if path.endswith(node.name))

    get = find

    def patch(self, path, changes):
        self.taints[path.rpartition("/")[2]] = changes["spec"]["taints"]
        self.on_taint()

    def delete(self, path, **_):
        if path.startswith("/api/v1/nodes/"):
            name = path.rpartition("/")[2]
            assert [taint["key"] for taint in self.taints.pop(name)] == [TAINT]
            self.removed.append(name)

    def pod(self, node=None, devices=0, owner=None, notes=None, phase="Running", **spec):
        name = f"pod-{len(self.pods)}-{self.now}"
        metadata = {"name": name, "uid": name, "namespace": "n", "annotations": notes or {}}
        metadata["ownerReferences"] = [{"kind": owner, "controller": True}] if owner else []
        container = {"resources": {"limits": {RESOURCE: str(devices)} if devices else {}}}
        waiting = [] if node else [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]
        spec |= {"nodeName": node, "containers": [container]}
        self.pods.append({"metadata": metadata, "spec": spec, "status": {"phase": phase, "conditions": waiting}})
        return self.pods[-1]

    def after(self, seconds):
        """Let the time pass, and return the pool's nodes."""
        for _ in range(seconds):
            self.now += 1
            self.autoscaler.turn()
        return [node.name for node in self.lab.pool_nodes]


@pytest.fixture
def world(tmp_path, monkeypatch):
    return lambda *options: World(tmp_path, monkeypatch, options)


def two_busy_nodes(world, *options):
    lab = world("one-pool", *options)
    lab.pod("node-2", devices=3)
    pending = lab.pod(devices=1, **IN_POOL)
    assert lab.after(30) == ["node-2", "node-3"]
    pending["spec"]["nodeName"], pending["status"]["conditions"] = "node-3", []
    return lab


def test_the_first_node_goes_although_the_new_one_was_idle_a_moment_longer(world):
    lab = two_busy_nodes(world)
    lab.pods.pop()
    lab.after(2)
    lab.pods.pop()
    assert lab.after(60) == ["node-3"]


@pytest.mark.parametrize(("idle", "stays"), [(0, "node-3"), (1, "node-2")])
def test_in_stock_timing_each_node_goes_after_five_idle_minutes_of_its_own(world, idle, stays):
    lab = two_busy_nodes(world, "stock-timing")
    lab.pods.pop(idle)
    assert len(lab.after(300)) == 2
    assert lab.after(1) == [stays]


def test_from_zero_grows_after_its_first_look_and_returns_to_zero(world):
    lab = world("from-zero", "stock-timing")
    lab.pod(devices=1)
    assert lab.after(25) == []
    assert lab.after(400) == ["node-3"]
    lab.pods.clear()
    assert lab.after(301) == []
    lab.pod(devices=1)
    assert lab.after(26) == ["node-4"]


@pytest.mark.parametrize(
    ("pod", "is_kept"),
    [
        ({}, True),
        ({"phase": "Succeeded"}, False),
        ({"notes": {SAFE_TO_EVICT: "true"}}, False),
        ({"owner": "DaemonSet"}, False),
        ({"owner": "ReplicaSet"}, False),
        ({"owner": "ReplicaSet", "notes": {SAFE_TO_EVICT: "false"}}, True),
        ({"owner": "ReplicaSet", "notes": {DO_NOT_DISRUPT: "true"}}, True),
        ({"owner": "ReplicaSet", "devices": 1}, True),
        ({"owner": "ReplicaSet", **IN_POOL}, True),
    ],
)
def test_which_pods_keep_a_node(world, pod, is_kept):
    lab = two_busy_nodes(world)
    lab.pods.pop(0)
    lab.pod("node-2", **pod)
    assert ("node-2" in lab.after(60)) is is_kept


@pytest.mark.parametrize(
    "pod",
    [
        {"devices": 1, "affinity": manifest("pin-to-node", node="node-2"), **IN_POOL},
        {"devices": 1, "affinity": manifest("pin-to-node", node="node-3")},
        {"devices": 1, "nodeSelector": {"kubernetes.io/hostname": "node-2"}},
        {"devices": 1, "nodeSelector": {GROUP_LABEL: "absent"}},
        {"devices": 4, **IN_POOL},
        {},
    ],
)
def test_no_node_is_added_for_a_pod_that_it_would_not_help(world, pod):
    lab = world("one-pool")
    lab.pod("node-2", devices=3)
    lab.pod(**pod)
    assert lab.after(60) == ["node-2"]
    assert not lab.removed


@pytest.mark.parametrize(("pods", "nodes"), [(3, 1), (4, 2), (20, 3)])
def test_pending_pods_share_new_nodes(world, pods, nodes):
    lab = world("from-zero")
    for _ in range(pods):
        lab.pod(devices=1)
    assert len(lab.after(60)) == nodes
    assert not lab.removed


@pytest.mark.parametrize(("device_class", "nodes"), [(DRIVER, ["node-3"]), ("absent.example", [])])
def test_a_claim_brings_a_node_only_if_the_pool_has_its_class(world, device_class, nodes):
    lab = world("from-zero")
    requests = [{"exactly": {"deviceClassName": device_class, "count": 2}}]
    lab.claims.append({"metadata": {"namespace": "n", "name": "claim"}, "spec": {"devices": {"requests": requests}}})
    lab.pod(resourceClaims=[{"name": "c", "resourceClaimName": "claim"}])
    assert lab.after(3) == nodes


def test_a_pod_that_arrives_as_the_node_is_tainted_saves_it(world):
    lab = two_busy_nodes(world)
    lab.pods.pop(0)
    lab.on_taint = lambda: lab.pod("node-2")
    assert lab.after(60) == ["node-2", "node-3"]
    assert lab.taints == {"node-2": []}


@pytest.mark.parametrize(("fault", "nodes"), [("autoscaler-never-grows", []), ("autoscaler-never-shrinks", ["node-3"])])
def test_the_faults_apply(world, fault, nodes):
    lab = world("from-zero")
    (lab.lab.faults / fault).touch()
    lab.pod(devices=1)
    lab.after(2)
    lab.pods.clear()
    assert lab.after(60) == nodes
    assert not lab.removed


def test_the_config_names_the_pool_and_only_what_its_nodes_have(world):
    lab = world("from-zero").lab
    lab.write_config()
    settings = yaml.safe_load(lab.config.read_text())
    assert settings["clusterAutoscaling"]["pool"] == POOL
    assert not {"networking", "composable", "fractions"} & {*settings, *settings["accelerators"][0]}


@pytest.mark.parametrize("other", ["--from-zero", "--one-accelerator", "--bare"])
def test_two_shapes_are_refused(other):
    done = aiconform("lab", "up", "--one-pool", other, check=False)
    assert done.returncode == 2
    assert f"--one-pool and {other} are different shapes" in done.stderr
