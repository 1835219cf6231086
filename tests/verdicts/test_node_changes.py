"""Nodes that are labelled late, replaced, switched off or drained, each beside the fault that looks like it."""

import pytest

from aiconform.checks.scheduling import pool_nodes
from aiconform.errors import Violation
from aiconform.framework.labels import RUN_LABEL
from aiconform.inventory.pools import AllocationMode
from aiconform.runner.needs import InMode
from tests.fake_cluster import POOL_LABEL, objects
from tests.fake_cluster.add_ons import NodeAutoscaler
from tests.fake_cluster.node_changes import DISRUPTED, TO_BE_DELETED, crash, switch_off, switch_on, taint

CANDIDATE = "DeletionCandidateOfClusterAutoscaler"
TERMINATING = "cloud.google.com/impending-node-termination"
OTHER = {POOL_LABEL: "other"}
GREW = "another accelerator pool added nodes that had nothing to run: other-new"


def judge(fake):
    return fake.scenario("cluster_autoscaling")


def node(fake, name):
    return fake.cluster.stored("Node", name)


def label_late(fake, seconds):
    def on_growth(name):
        labels = node(fake, name)["metadata"]["labels"]
        pool = labels.pop(POOL_LABEL)
        fake.clock.after(seconds, lambda: labels.update({POOL_LABEL: pool}))

    return on_growth


@pytest.mark.parametrize("dra", [False, True])
def test_a_new_node_may_get_its_pool_label_late(fake, dra):
    NodeAutoscaler(fake, dra=dra).on_growth = label_late(fake, 8)
    judge(fake).assert_passed("on the new node new-1")


def test_a_refusal_of_a_second_node_does_not_end_the_wait_for_the_label(fake):
    def on_growth(name):
        label_late(fake, 12)(name)
        fake.cluster.event(fake.cluster.one("Pod"), "NotTriggerScaleUp", "1 max node group size reached")

    NodeAutoscaler(fake).on_growth = on_growth
    judge(fake).assert_passed()


def test_a_new_node_that_never_gets_the_label_fails(fake):
    NodeAutoscaler(fake).on_growth = label_late(fake, 1000)
    judge(fake).assert_failed("did not grow")


def test_an_existing_node_that_is_given_the_label_is_not_growth(fake):
    NodeAutoscaler(fake).grows = False
    spare = fake.add_node("spare", gpus=1)
    fake.before_step("a new node", lambda: spare["metadata"]["labels"].update({POOL_LABEL: "gpus"}))
    judge(fake).assert_inconclusive("the existing node spare")


def test_a_pod_that_lands_on_a_new_node_of_another_pool_does_not_pass(fake):
    NodeAutoscaler(fake).grows = False
    fake.cluster.admission.append(lambda obj: obj.get("spec", {}).pop("nodeSelector", None))
    fake.before_step("a new node", lambda: fake.add_node("other-new", gpus=1, labels=OTHER))
    judge(fake).assert_inconclusive("scheduled on other-new, which is not in node pool gpus")


@pytest.mark.parametrize("is_large", [False, True])
def test_a_node_that_only_loses_the_label_is_not_removed(fake, monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr(pool_nodes, "FEW_NODES", 0)
        list_nodes = pool_nodes.nodes.list_nodes
        monkeypatch.setattr(
            pool_nodes.nodes, "list_nodes", lambda *args, **by: fake.clock.sleep(0.5) or list_nodes(*args, **by)
        )
    NodeAutoscaler(fake).remove = lambda idle: idle["metadata"]["labels"].pop(POOL_LABEL)
    judge(fake).assert_failed("did not shrink")


def test_a_new_node_with_a_taint_that_the_config_lacks_is_inconclusive(fake):
    autoscaler = NodeAutoscaler(fake)
    autoscaler.shrinks = False
    autoscaler.on_growth = lambda name: taint(node(fake, name), "team")
    judge(fake).assert_inconclusive("the new node new-1 has the taint team; add it to probe.tolerations")


def test_a_new_node_that_never_finishes_starting_fails(fake):
    autoscaler = NodeAutoscaler(fake)
    autoscaler.shrinks = False
    autoscaler.on_growth = lambda name: taint(node(fake, name), "karpenter.sh/unregistered", "NoExecute")
    judge(fake).assert_failed("did not grow .* new nodes: new-1")


def change_other_pool(fake, *, old_leaves_after, new_labels=OTHER, old=None, added=("other-new",), dra=False):
    """Another pool gains idle nodes while the pod is pending, and loses its old one."""
    offer = {"dra_gpus" if dra else "gpus": 1}
    old_node = fake.add_node("other-old", labels=OTHER, **(offer if old is None else old))

    def on_growth(_):
        for name in added:
            fake.add_node(name, labels=new_labels, **offer)
        fake.clock.after(old_leaves_after, lambda: fake.cluster.remove(old_node))

    autoscaler = NodeAutoscaler(fake, dra=dra)
    autoscaler.on_growth = on_growth
    autoscaler.idle_seconds = 15
    return old_node


@pytest.mark.parametrize(("overlap", "dra"), [(0, False), (3, False), (0, True)])
def test_an_idle_node_of_another_pool_may_be_replaced(fake, overlap, dra):
    change_other_pool(fake, old_leaves_after=overlap, dra=dra)
    judge(fake).assert_passed("in another node pool, other-new replaced other-old")


def test_a_replacement_may_have_the_old_nodes_name(fake):
    def replace(_):
        fake.cluster.remove(node(fake, "other-1"))
        fake.add_node("other-1", gpus=1, labels=OTHER)

    fake.add_node("other-1", gpus=1, labels=OTHER)
    NodeAutoscaler(fake).on_growth = replace
    judge(fake).assert_passed("other-1 replaced other-1")


def test_a_replaced_node_may_drain_for_long(fake):
    taint(change_other_pool(fake, old_leaves_after=12), DISRUPTED)
    judge(fake).assert_passed("other-new replaced other-old")


def test_a_pool_that_grew_and_lost_its_old_node_much_later_does_not_pass(fake):
    change_other_pool(fake, old_leaves_after=12)
    judge(fake).assert_inconclusive(f"{GREW}. They may be replacements for other-old")


@pytest.mark.parametrize(
    "change",
    [
        {"old_leaves_after": 1000},
        {"old_leaves_after": 0, "new_labels": {POOL_LABEL: "third"}},
        {"old_leaves_after": 0, "old": {}},  # it had no accelerator
        {"old_leaves_after": 0, "old": {}, "dra": True},
        {"old_leaves_after": 0, "added": ("other-first", "other-new")},
    ],
)
def test_another_pool_that_really_grew_fails(fake, change):
    change_other_pool(fake, **change)
    judge(fake).assert_failed(f"{GREW}$")


def test_a_stopped_node_of_another_pool_that_is_started_for_nothing_fails(fake):
    stopped = fake.add_node("other-new", gpus=1, labels=OTHER)
    switch_off(stopped)
    NodeAutoscaler(fake).on_growth = lambda _: switch_on(stopped)
    judge(fake).assert_failed(GREW)


def cordon(idle):
    idle["spec"]["unschedulable"] = True


def drain_and_stop(fake, mark):
    def remove(idle):
        mark(idle)
        fake.clock.after(3, lambda: crash(idle))

    return remove


@pytest.mark.parametrize(
    "mark",
    [
        switch_off,
        lambda idle: taint(idle, TO_BE_DELETED),
        lambda idle: taint(idle, DISRUPTED),
        cordon,
        lambda idle: objects.set_condition(idle, "Suspended", "True"),
    ],
)
def test_a_node_that_is_switched_off_counts_as_removed(fake, mark):
    NodeAutoscaler(fake).remove = drain_and_stop(fake, mark)
    judge(fake).assert_passed("new-1 was switched off, and its Node object remains NotReady")


def test_a_stopped_node_that_is_started_for_the_pod_is_growth(fake):
    autoscaler = NodeAutoscaler(fake, nodes=1)
    autoscaler.grows = autoscaler.shrinks = False
    switch_off(node(fake, "old-1"))
    fake.before_step("a new node", lambda: switch_on(node(fake, "old-1")))
    fake.before_step("the pool shrinks", lambda: switch_off(node(fake, "old-1")))
    judge(fake).assert_passed("(?s)has 0 node.*on the new node old-1")


def test_a_crashed_node_that_recovers_is_not_growth(fake):
    NodeAutoscaler(fake, nodes=1).grows = False
    crash(node(fake, "old-1"))
    fake.before_step("a new node", lambda: switch_on(node(fake, "old-1")))
    judge(fake).assert_inconclusive("the existing node old-1")


@pytest.mark.parametrize(
    "then",
    [lambda idle: None, cordon, lambda idle: taint(idle, CANDIDATE)],
)
def test_a_node_that_only_crashed_does_not_pass(fake, then):
    NodeAutoscaler(fake).remove = lambda idle: crash(idle) or then(idle)
    judge(fake).assert_inconclusive("new-1 stopped being Ready without being drained.* may have crashed")


def test_a_node_that_only_restarts_is_not_removed(fake):
    NodeAutoscaler(fake).shrinks = False
    fake.before_step("the pool shrinks", lambda: switch_off(node(fake, "new-1")))
    fake.before_step("the pool shrinks", lambda: fake.clock.after(3, lambda: switch_on(node(fake, "new-1"))))
    judge(fake).assert_failed("did not shrink")


def test_a_node_that_is_cordoned_for_a_slow_reboot_is_not_removed(fake):
    def reboot():
        new = node(fake, "new-1")
        cordon(new)
        fake.clock.after(2, lambda: crash(new))
        fake.clock.after(16, lambda: new["spec"].update(unschedulable=False) or switch_on(new))

    NodeAutoscaler(fake).shrinks = False
    fake.before_step("the pool shrinks", reboot)
    judge(fake).assert_failed("did not shrink")


def test_a_node_that_is_switched_off_just_before_the_deadline_counts_as_removed(fake):
    NodeAutoscaler(fake).shrinks = False
    fake.before_step("the pool shrinks", lambda: fake.clock.after(18, lambda: switch_off(node(fake, "new-1"))))
    judge(fake).assert_passed("new-1 was switched off")


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_node_that_the_cloud_takes_back_is_not_scale_down(fake, is_deleted):
    def preempt():
        new = node(fake, "new-1")
        taint(new, TERMINATING)
        fake.clock.after(3, lambda: fake.cluster.remove(new) if is_deleted else switch_off(new))

    NodeAutoscaler(fake).shrinks = False
    fake.before_step("the pool shrinks", preempt)
    judge(fake).assert_inconclusive("the cloud took back node new-1")


def test_a_node_that_shuts_down_for_the_autoscaler_may_get_the_clouds_taint_too(fake):
    def mark(idle):
        taint(idle, TO_BE_DELETED)
        taint(idle, TERMINATING)

    NodeAutoscaler(fake).remove = drain_and_stop(fake, mark)
    judge(fake).assert_passed()


def test_a_node_that_is_tainted_and_keeps_running_is_not_removed(fake):
    NodeAutoscaler(fake).remove = lambda idle: taint(idle, TO_BE_DELETED)
    judge(fake).assert_failed("did not shrink")


def test_the_new_node_goes_although_no_pod_of_the_suite_may_be_evicted(fake):
    autoscaler = NodeAutoscaler(fake, nodes=1, dra=True)
    autoscaler.minimum = 0
    autoscaler.evicts = autoscaler.obeys_annotations = True
    judge(fake).assert_passed()
    assert autoscaler.members() == ["old-1"]


def put_other_scenario_on_new_node(fake, seconds):
    def add():
        pod = fake.add_tenant("new-1", labels={RUN_LABEL: fake.run.id}, name="s2-server")
        fake.clock.after(seconds, lambda: fake.cluster.remove(pod))

    fake.before_step("the pool shrinks", add)


def test_the_time_to_shrink_counts_from_when_the_suites_other_pods_left(fake):
    NodeAutoscaler(fake).idle_seconds = 12
    put_other_scenario_on_new_node(fake, 12)
    judge(fake).assert_passed()


def test_a_pod_of_the_suite_that_left_long_ago_is_no_excuse(fake):
    NodeAutoscaler(fake).shrinks = False
    put_other_scenario_on_new_node(fake, 12)
    judge(fake).assert_failed("did not shrink")


def test_a_pod_of_the_suite_that_stays_on_the_new_node_is_inconclusive(fake):
    NodeAutoscaler(fake)
    put_other_scenario_on_new_node(fake, 1000)
    judge(fake).assert_inconclusive("the suite's pod s2-server ran on the new node")


def fail_after(fake, disturb):
    def scenario(accelerators):
        pods = accelerators.acquire(InMode(AllocationMode.PLUGIN, 1))
        pods.require_working(pods.start("control"))
        disturb(node(fake, "gpu-1"), fake.cluster.one("Pod"))
        raise Violation("it did not rain")

    fake.add_node("gpu-1", gpus=1)
    return fake.judge(scenario)


@pytest.mark.parametrize("key", [TO_BE_DELETED, DISRUPTED])
def test_a_node_that_an_autoscaler_drains_excuses_a_failure(fake, key):
    fail_after(fake, lambda used, _: taint(used, key)).assert_inconclusive(f"node gpu-1 is cordoned .* taint {key}")


def test_a_node_that_is_being_deleted_excuses_a_failure(fake):
    verdict = fail_after(fake, lambda used, _: used["metadata"].update(deletionTimestamp="2026-01-01T00:00:00Z"))
    verdict.assert_inconclusive("node gpu-1 is being deleted")


def test_a_node_that_is_only_a_candidate_for_removal_excuses_nothing(fake):
    fail_after(fake, lambda used, _: taint(used, CANDIDATE, "PreferNoSchedule")).assert_failed("^it did not rain$")


@pytest.mark.parametrize("reason", ["Evicted", "ScaleDown", "Preempted", "TaintManagerEviction"])
def test_a_pod_that_was_evicted_and_is_gone_excuses_a_failure(fake, reason):
    def evict(_, pod):
        fake.cluster.event(pod, reason, "it had to go", "Normal")
        fake.cluster.remove(pod)

    fail_after(fake, evict).assert_inconclusive(rf"pod s1-control was evicted \({reason}: it had to go\)")


def test_a_pod_that_is_being_evicted_excuses_a_failure(fake):
    def evict(_, pod):
        objects.set_condition(pod, "DisruptionTarget", "True", "EvictionByEvictionAPI")
        fake.cluster.terminate(pod)

    fail_after(fake, evict).assert_inconclusive(r"was evicted \(EvictionByEvictionAPI\)")


def test_an_eviction_that_was_cancelled_excuses_nothing(fake):
    verdict = fail_after(fake, lambda _, pod: fake.cluster.event(pod, "TaintManagerEviction", "Cancelling deletion"))
    verdict.assert_failed("^it did not rain$")
