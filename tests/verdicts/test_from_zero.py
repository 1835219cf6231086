"""A cluster with no accelerator node until the run has one added, and a cluster whose only pool is autoscaled."""

import contextlib

import pytest

from aiconform.checks.preflight import Readiness
from aiconform.doctor import checkup
from aiconform.runner.lease_locks import FileLockBroker
from aiconform.runner.selection import Selected
from tests.fake_cluster import POOL_LABEL
from tests.fake_cluster.add_ons import NodeAutoscaler


class WithOthers(FileLockBroker):
    """Runs the other scenarios where the parent would: while cluster_autoscaling waits for them, or is idle."""

    runs_others_meanwhile = True

    def __init__(self, fake, others):
        super().__init__(fake.run.folder, 1)
        self.others = [others]
        fake.run.use_broker(self)

    def run_others(self):
        while self.others:
            self.others.pop()()

    def acquire(self, request, *, may_defer, meanwhile=None):
        if request.after_others:
            self.meanwhile = meanwhile
            self.run_others()
        return super().acquire(request, may_defer=may_defer)

    def idle(self):
        self.run_others()
        return contextlib.nullcontext()


def opens_a_device(fake):
    return fake.scenario("dra_support", "opens the very device")


def test_the_others_run_on_the_node_whose_arrival_is_judged_and_the_pool_ends_empty(fake):
    autoscaler = NodeAutoscaler(fake, dra=True)

    def others():
        fake.clock.sleep(10 * autoscaler.idle_seconds)
        opens_a_device(fake).assert_passed("on new-1")

    broker = WithOthers(fake, others)
    fake.scenario("cluster_autoscaling").assert_passed("(?s)new node new-1.*other scenarios have ended.*back to 0")
    assert not broker.others
    assert autoscaler.members() == []


def test_the_others_wait_while_the_new_node_has_the_not_ready_taint_again(fake):
    NodeAutoscaler(fake, dra=True)

    def others():
        spec = fake.cluster.one("Node", "new-1")["spec"]
        spec["taints"] = [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]
        later = fake.clock.now + 5
        fake.when(lambda: fake.clock.now > later, lambda: spec.update(taints=[]))
        opens_a_device(fake).assert_passed("on new-1")

    broker = WithOthers(fake, others)
    fake.scenario("cluster_autoscaling").assert_passed()
    assert not broker.others


def test_a_pool_that_never_returns_to_zero_fails(fake):
    NodeAutoscaler(fake, dra=True).shrinks = False
    WithOthers(fake, lambda: opens_a_device(fake).assert_passed())
    fake.scenario("cluster_autoscaling").assert_failed("did not shrink")


def test_a_node_that_is_lost_under_the_other_scenarios_is_not_taken_for_a_scale_down(fake):
    NodeAutoscaler(fake, dra=True).shrinks = False
    WithOthers(fake, lambda: fake.cluster.remove(fake.cluster.one("Node", "new-1")))
    fake.scenario("cluster_autoscaling").assert_inconclusive("new-1 has left the pool while the suite's other")


def test_needless_nodes_that_come_and_go_while_the_others_run_are_seen(fake):
    autoscaler = NodeAutoscaler(fake, dra=True)

    def others():
        extra = [autoscaler.add("extra") for _ in range(2)]
        broker.meanwhile()
        for name in extra:
            fake.cluster.remove(fake.cluster.one("Node", name))

    broker = WithOthers(fake, others)
    fake.scenario("cluster_autoscaling").assert_failed("also added extra-2, extra-3, which ran nothing")


def test_the_others_keep_off_a_second_new_node_that_nothing_keeps(fake):
    autoscaler = NodeAutoscaler(fake, dra=True)
    autoscaler.idle_seconds = 12
    fake.before_step("that pod is deleted", lambda: autoscaler.add("another"))
    seen = []
    WithOthers(fake, lambda: seen.append(opens_a_device(fake).assert_passed("on new-1").observed))
    fake.scenario("cluster_autoscaling").assert_passed()
    assert "another" not in seen[0]


def test_with_no_node_outside_the_pool_other_pods_keep_off_the_new_one(fake):
    autoscaler = NodeAutoscaler(fake, nodes=1)
    for node in fake.cluster.all("Node"):
        node["metadata"]["labels"][POOL_LABEL] = autoscaler.POOL
    before = [node["metadata"]["name"] for node in fake.cluster.all("Node")]
    pods = []
    WithOthers(fake, lambda: fake.judge(lambda probes: pods.append(probes.plain_pod("any", ["true"]))))
    fake.scenario("cluster_autoscaling").assert_passed()
    (term,) = pods[0]["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"].values()
    assert term == [{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": before}]}]


def test_the_others_wait_for_the_daemon_sets_of_the_new_node(fake):
    def add_exporter(name):
        exporter = fake.add_tenant(name, name="exporter")
        exporter["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "uid": "agent"}]
        fake.cluster.controllers.append(lambda: exporter["status"].update(conditions=conditions))
        fake.clock.after(15, lambda: conditions.append({"type": "Ready", "status": "True"}))

    def others():
        seen.extend(conditions)
        fake.cluster.remove(fake.cluster.one("Pod", "exporter"))

    conditions = []
    seen = []
    NodeAutoscaler(fake, dra=True).on_growth = add_exporter
    WithOthers(fake, others)
    fake.scenario("cluster_autoscaling").assert_passed()
    assert seen


def test_without_cluster_autoscaling_the_first_scenario_has_the_node_added_and_kept(fake):
    autoscaler = NodeAutoscaler(fake, dra=True)
    first = opens_a_device(fake).assert_passed("on new-1")
    assert "Adding one to pool gpus" in first.journal.entry.notices[0]
    fake.clock.sleep(10 * autoscaler.idle_seconds)
    assert not opens_a_device(fake).assert_passed("on new-1").journal.entry.notices


@pytest.mark.parametrize("is_judged", [True, False])
def test_a_node_that_never_comes_is_waited_for_once_and_fails_only_the_autoscaler(fake, is_judged):
    NodeAutoscaler(fake, dra=True).grows = False
    if is_judged:
        fake.scenario("cluster_autoscaling").assert_failed("did not grow")
    else:
        opens_a_device(fake).assert_inconclusive("none could be added")
    fake.cluster.admission.append(lambda obj: pytest.fail(f"a {obj['kind']} was created"))
    opens_a_device(fake).assert_inconclusive("has no accelerator node, and none could be added: .* did not grow")


def test_no_node_is_added_unless_the_config_names_a_pool(fake):
    verdict = fake.scenario("secure_accelerator_access", "granted (device plugin)")
    verdict.assert_inconclusive("no known accelerator.* name its pool under clusterAutoscaling")
    assert not fake.cluster.all("Pod")


def test_no_node_is_added_for_a_taint_that_a_new_one_would_have_too(fake):
    autoscaler = NodeAutoscaler(fake)
    tainted = fake.add_node("old", gpus=1, labels={POOL_LABEL: autoscaler.POOL})
    tainted["spec"]["taints"] = [{"key": "team", "effect": "NoSchedule"}]
    fake.scenario("secure_accelerator_access", "granted (device plugin)").assert_inconclusive("probe.tolerations")
    assert autoscaler.members() == ["old"]


def test_the_others_use_the_old_node_during_the_wait_for_scale_down(fake):
    autoscaler = NodeAutoscaler(fake, nodes=1, dra=True)

    def others():
        assert len(autoscaler.members()) == 2
        opens_a_device(fake).assert_passed("on old-1")

    broker = WithOthers(fake, others)
    fake.scenario("cluster_autoscaling").assert_passed()
    assert not broker.others
    assert autoscaler.members() == ["old-1"]


@pytest.mark.parametrize("forbidden", ["resourceslices", "resourceclaims"])
def test_no_node_is_added_if_the_accelerators_cannot_be_counted(fake, forbidden):
    NodeAutoscaler(fake, nodes=1, dra=True)
    fake.cluster.fail("GET", f"^/apis/resource.k8s.io/v1/{forbidden}", 403, "forbidden")
    assert not opens_a_device(fake).assert_inconclusive("forbidden").journal.entry.notices
    assert not fake.cluster.all("Pod")


@pytest.fixture
def doctor(fake, tmp_path, monkeypatch):
    monkeypatch.setattr(checkup, "missing", lambda *_: [])  # the fake cluster has no RBAC

    def take(*names, **changes):
        selected = [Selected(name, "MUST", True, None) for name in names]
        return checkup.take(fake.cluster, fake.run.config.model_copy(update=changes), selected, tmp_path)

    return take


def test_doctor_finds_what_would_keep_the_node_from_being_added(fake, doctor):
    NodeAutoscaler(fake)
    mistyped = fake.run.config.cluster_autoscaling.model_copy(update={"resource": "nvidia.com/gpus"})
    (result,) = doctor("secure_accelerator_access", cluster_autoscaling=mistyped).requirements.values()
    assert "nvidia.com/gpus, which is not a known accelerator" in result.problems[0]


def test_doctor_suggests_naming_the_pool_if_the_only_accelerator_node_is_cordoned(fake, doctor):
    fake.add_node("gpu-1", gpus=1)["spec"]["unschedulable"] = True
    (result,) = doctor("secure_accelerator_access").requirements.values()
    assert "name its pool under clusterAutoscaling" in result.problems[0]


@pytest.mark.parametrize("attach", [True, False])
def test_doctor_announces_a_node_that_only_the_config_makes_a_requirement_need(fake, doctor, monkeypatch, attach):
    monkeypatch.setattr(checkup, "readiness", lambda *_: Readiness(found=["an operator"]))
    NodeAutoscaler(fake)
    found = doctor("composable_devices", composable=fake.run.config.composable.model_copy(update={"attach": attach}))
    assert any("You pay" in cost for cost in found.costs) is attach


@pytest.mark.parametrize(("nodes", "is_announced"), [(0, True), (1, False)])
def test_doctor_finds_an_empty_pool_ready_and_says_what_the_node_will_cost(fake, doctor, nodes, is_announced):
    NodeAutoscaler(fake, nodes=nodes, dra=True)
    found = doctor("dra_support", "secure_accelerator_access")
    assert [result.problems for result in found.requirements.values()] == [[], []]
    assert any("add one node" in cost and "You pay" in cost for cost in found.costs) is is_announced
