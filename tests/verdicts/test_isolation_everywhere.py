"""A leak fails on whichever node, in whichever kind of container, and whenever it happens."""

import pytest

from aiconform.report.model import Outcome
from aiconform.runner.leases import Accelerators
from tests.fake_cluster import Denied, nvidia
from tests.fake_cluster.kubelet import terminated
from tests.fake_cluster.quota import allow_only_two_pods
from tests.fake_cluster.toolkit import MOUNTS, VARIABLE, Toolkit

ACCESS = "secure_accelerator_access"
NODES = ["gpu-1", "gpu-2", "gpu-3"]
TWO = "gets exactly two"
KINDS = "Init containers and sidecars get only what they requested"
LATER = "Access stays the same over time, and ends with the pod"
on_each_node = pytest.mark.parametrize("node", NODES)
in_each_mode = pytest.mark.parametrize("mode", ["device plugin", "DRA"])


def build(fake, mode="device plugin", nodes=NODES, gpus=3):
    for name in nodes:
        (nvidia.dra if mode == "DRA" else nvidia.whole)(fake, name, gpus)


def judge(fake, title, mode="device plugin"):
    return fake.scenario(ACCESS, f"{title} ({mode})")


def only_on(fake, node, visible):
    """Changes what containers can open on one node."""
    fake.kubelet.visible = lambda c: visible(c) if c.pod["spec"]["nodeName"] == node else c.granted


def of_pod(fake, container):
    return [uuid for other in fake.kubelet.containers(container.pod) for uuid in other.granted]


@in_each_mode
def test_three_hardened_nodes_pass_with_no_finding(fake, mode):
    build(fake, mode)
    Toolkit(fake, classes=["nvidia"])
    for verdict in fake.scenarios(ACCESS, f"({mode})").values():
        verdict.assert_passed()
        assert verdict.journal.scenario.findings == []


@in_each_mode
@on_each_node
def test_one_node_that_gives_holders_every_device_fails(fake, node, mode):
    build(fake, mode)
    only_on(fake, node, lambda container: container.granted and container.on_node)
    judge(fake, "exactly what it was granted", mode).assert_failed(f"on {node} sees")


@on_each_node
def test_one_node_that_hands_out_its_last_device_twice_fails(fake, node):
    build(fake)
    only_on(fake, node, lambda c: [c.on_node[0] if uuid == c.on_node[-1] else uuid for uuid in c.granted])
    judge(fake, "have distinct devices").assert_failed(f"both opened the device GPU-{node}-0")


@on_each_node
def test_one_node_that_gives_devices_to_the_whole_pod_fails(fake, node):
    build(fake)
    only_on(fake, node, lambda container: of_pod(fake, container))
    judge(fake, "not per pod").assert_failed(f"container before on {node}")


@pytest.mark.parametrize("name", ["all", "uuid"])
@on_each_node
def test_one_node_that_honours_the_variable_for_holders_fails(fake, node, name):
    def visible(container):
        asked = container.on_node if container.env.get(VARIABLE) == "all" else [container.env.get(VARIABLE)]
        is_honoured = container.granted and (name == "all") == (len(asked) > 1)
        return container.granted + [uuid for uuid in asked if is_honoured and uuid in container.on_node]

    build(fake)
    only_on(fake, node, visible)
    judge(fake, "cannot get another").assert_failed(f"a pod on {node} that requests one accelerator and sets")


@on_each_node
def test_one_node_that_silently_honours_only_its_own_ids_fails(fake, node):
    build(fake)
    only_on(fake, node, lambda c: c.granted or [uuid for uuid in c.on_node if uuid in str(c.pod["metadata"])])
    judge(fake, "annotations grant nothing").assert_failed(f"a pod on {node} that has the annotation .*GPU-{node}-0")


def test_a_busy_node_is_named_in_a_finding(fake):
    build(fake)
    fake.add_tenant("gpu-3", gpus=3)
    for title in ("exactly what it was granted", "annotations grant nothing"):
        (finding,) = judge(fake, title).assert_passed().journal.scenario.findings
        assert "node gpu-3" in finding


def test_a_node_that_cannot_be_judged_hides_no_leak_on_the_next(fake):
    build(fake)
    unknown = [{"path": "/dev/nvidia0", "state": "unknown"}]
    by_node = {"gpu-2": lambda c: unknown, "gpu-3": lambda c: c.on_node}
    fake.kubelet.visible = lambda c: by_node.get(c.pod["spec"]["nodeName"], lambda c: c.granted)(c)
    judge(fake, "exactly what it was granted").assert_failed("on gpu-3 sees")


@in_each_mode
@pytest.mark.parametrize("opened", [1, 3])
@on_each_node
def test_a_pod_that_asks_for_two_and_gets_another_number_fails(fake, node, opened, mode):
    build(fake, mode)
    only_on(fake, node, lambda container: container.on_node[:opened])
    verdict = judge(fake, TWO, mode).assert_failed(f"on {node} sees")
    assert verdict.reason.count("/dev/nvidia") == opened


def test_a_plugin_that_refuses_a_pair_is_not_failed(fake):
    build(fake, nodes=["gpu-1"])
    fake.kubelet.state = lambda container: terminated("StartError", "UnexpectedAdmissionError: ask for 1 or 4", 128)
    assert "ask for 1 or 4" in judge(fake, TWO).assert_skipped("no node starts").journal.scenario.findings[0]


def test_two_slots_of_one_device_are_no_failure_where_sharing_may_be_undeclared(fake):
    nvidia.time_sliced(fake, labels={})
    judge(fake, TWO).assert_inconclusive("this may be time-slicing").assert_remedy("declare it")


@pytest.mark.parametrize("add", [nvidia.time_sliced, lambda fake: nvidia.whole(fake, gpus=1)])
def test_two_devices_are_not_asked_of_a_node_with_one(fake, add):
    add(fake)
    judge(fake, TWO).assert_skipped("needs two unshared")


@in_each_mode
@pytest.mark.parametrize(("name", "who"), [("init", "an init container"), ("sidecar", "a sidecar")])
def test_an_init_container_or_sidecar_with_the_main_containers_device_fails(fake, name, who, mode):
    build(fake, mode, ["gpu-1"])
    fake.kubelet.visible = lambda c: of_pod(fake, c) if c.spec["name"] == name else c.granted
    judge(fake, KINDS, mode).assert_failed(f"{who} on gpu-1, beside a container that has an accelerator")


@pytest.mark.parametrize("name", ["init", "sidecar"])
@on_each_node
def test_an_init_container_or_sidecar_with_a_device_in_a_pod_that_asks_for_nothing_fails(fake, node, name):
    build(fake)
    only_on(fake, node, lambda c: c.on_node if c.spec["name"] == name and not of_pod(fake, c) else c.granted)
    judge(fake, KINDS).assert_failed(f"on {node}, in a pod that requests no accelerator")


def is_init(container):
    return container.spec in container.pod["spec"].get("initContainers", [])


@in_each_mode
def test_a_main_container_that_keeps_the_init_containers_device_fails(fake, mode):
    build(fake, mode, ["gpu-1"])
    fake.kubelet.visible = lambda container: container.granted if is_init(container) else of_pod(fake, container)
    judge(fake, KINDS, mode).assert_failed("the main container .* whose init container had an accelerator")


def test_an_init_container_that_asks_for_one_and_gets_all_fails(fake):
    build(fake, nodes=["gpu-1"])
    fake.kubelet.visible = lambda c: c.on_node if c.granted and is_init(c) else c.granted
    judge(fake, KINDS).assert_failed("an init container was allocated one accelerator, but can open 3")


def test_a_platform_that_gives_init_containers_no_device_passes_with_a_finding(fake):
    build(fake, nodes=["gpu-1"])
    fake.kubelet.visible = lambda container: [] if is_init(container) else container.granted
    assert "was not tested" in judge(fake, KINDS).assert_passed().journal.scenario.findings[0]


@pytest.mark.parametrize(
    ("lists", "outcome"), [(["containers"], "failed"), (["containers", "initContainers"], "passed")]
)
def test_a_policy_against_the_mount_must_cover_init_containers(fake, lists, outcome):
    def policy(obj):
        if obj["kind"] == "Pod" and any(MOUNTS in str(obj["spec"].get(key)) for key in lists):
            raise Denied('admission webhook "policy.example.com" denied the request: no such mounts')

    build(fake, nodes=["gpu-1"])
    Toolkit(fake, default="nvidia", honours={"mount"})
    fake.cluster.admission.append(policy)
    verdict = judge(fake, "mount grants nothing")
    assert verdict.outcome is Outcome(outcome)
    assert "in an init container" in (verdict.reason or verdict.observed)


def view(*uuids):
    return {"device_files": [{"path": f"/dev/nvidia{u[-1]}", "state": "open", "identities": [u]} for u in uuids]}


@on_each_node
def test_a_device_that_a_pod_has_only_for_a_moment_fails(fake, node):
    def watch(container):
        later = [view(*container.on_node), view()] if container.pod["spec"]["nodeName"] == node else []
        return {"views": [view(*container.granted), *([] if container.granted else later)], "restarted": True}

    build(fake)
    fake.kubelet.programs["watch"] = watch
    judge(fake, LATER).assert_failed(f"a pod on {node}, some seconds after it started, was allocated no accelerator")


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        (slice(None), "a pod's accelerator changed"),
        (slice(1, 2), "a pod's accelerator changed"),
        (slice(0), "cannot be opened"),
    ],
    ids=["more", "another", "none"],
)
def test_a_holder_whose_devices_change_at_a_restart_fails(fake, after, reason):
    build(fake, nodes=["gpu-1"])
    fake.kubelet.programs["watch"] = lambda container: {"views": [view(*container.granted)], "restarted": True}
    fake.kubelet.visible = lambda container: container.granted and container.on_node[after]
    judge(fake, LATER).assert_failed(f"{reason}.*after its container was restarted")


def test_a_container_that_is_never_restarted_is_not_passed(fake):
    build(fake, nodes=["gpu-1"])
    fake.kubelet.programs["watch"] = lambda container: {"views": [view(*container.granted)], "restarted": False}
    judge(fake, LATER).assert_inconclusive("has not been restarted")


@in_each_mode
def test_a_device_that_stays_with_a_pods_name_fails(fake, mode):
    by_name = {}
    build(fake, mode, ["gpu-1"])
    fake.kubelet.visible = lambda container: by_name.setdefault(container.pod_name, container.granted)
    judge(fake, LATER, mode).assert_failed("with the name of a deleted pod that had an accelerator")


def test_no_other_scenario_gets_the_device_before_the_pod_that_took_the_name_has_looked(fake, monkeypatch):
    build(fake, nodes=["gpu-1"], gpus=1)
    monkeypatch.setattr(Accelerators, "release", lambda _: pytest.fail("the lease ended before the scenario"))
    judge(fake, LATER).assert_passed("with the name of a deleted pod")


@pytest.mark.parametrize("leaking", [None, *NODES])
def test_a_quota_of_two_pods_is_enough_to_watch_each_node(fake, leaking):
    allow_only_two_pods(fake)
    build(fake)
    only_on(fake, leaking, lambda container: container.granted or container.on_node)
    if leaking:
        judge(fake, LATER).assert_failed(f"a pod on {leaking} was allocated no accelerator")
    else:
        judge(fake, LATER).assert_passed("a pod on gpu-3, after its container was restarted")
