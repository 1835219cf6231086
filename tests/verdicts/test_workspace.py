"""Who is blamed for a missed deadline, and what a scenario leaves behind."""

import pytest

from aiconform.errors import ObservedViolation, Violation
from aiconform.framework.labels import RUN_LABEL
from aiconform.inventory.pools import AllocationMode
from aiconform.kube.objects import name_of
from aiconform.kube.wait import NotYet
from aiconform.runner.needs import InMode
from tests.fake_cluster import Denied, objects

QUEUES = "queues.example.com/v1"


def start_pods(accelerators, mode=AllocationMode.PLUGIN):
    pods = accelerators.acquire(InMode(mode, 3))
    for pod in [pods.start(name) for name in ("first", "second", "third")]:
        pods.require_working(pod)


def names(fake, kind):
    return [name_of(obj).rpartition("-")[2] for obj in fake.cluster.all(kind)]


def create_queue(workspace):
    return workspace.create(objects.new(QUEUES, "Queue", "queue"))


@pytest.fixture(autouse=True)
def _platform(fake):
    fake.add_node("gpu-1", gpus=3)
    fake.cluster.serve(QUEUES, "Queue", namespaced=False)


def test_a_scenario_labels_what_it_creates_and_ends_once_its_devices_are_free(fake):
    fake.add_node("gpu-2", dra_gpus=3)
    fake.cluster.termination_seconds = 8
    before = len(fake.cluster.created)
    verdict = fake.judge(lambda accelerators: start_pods(accelerators, AllocationMode.DRA)).assert_passed()
    made = [obj for obj in fake.cluster.created[before:] if obj["kind"] != "ServiceAccount"]
    assert {obj["metadata"]["labels"].get(RUN_LABEL) for obj in made} == {fake.run.id}
    assert (names(fake, "Pod"), names(fake, "ResourceClaim"), verdict.journal.entry.notices) == ([], [], [])


@pytest.mark.parametrize("status", [403, 500])
@pytest.mark.parametrize("kept", ["first", "third"])
def test_an_object_that_cannot_be_deleted_does_not_keep_the_others(fake, kept, status):
    def scenario(workspace, accelerators):
        create_queue(workspace)
        start_pods(accelerators)

    fake.cluster.fail("DELETE", f"-{kept}$", status, "a webhook protects it")
    verdict = fake.judge(scenario).assert_passed()
    assert (names(fake, "Pod"), names(fake, "Queue")) == ([kept], [])
    (notice,) = verdict.journal.entry.notices
    assert "Could not delete 1 object" in notice
    assert f"-{kept} failed: a webhook protects it" in notice


def test_a_kind_that_the_suite_may_not_touch_does_not_keep_its_pods(fake):
    def scenario(workspace, accelerators):
        start_pods(accelerators)
        workspace.create(objects.new("batch/v1", "Job", "job"))

    fake.cluster.fail("*", "/jobs", 403, "forbidden")
    verdict = fake.judge(scenario).assert_inconclusive(
        r"failed to create Job \S+: the API server rejected it: forbidden"
    )
    assert (names(fake, "Pod"), verdict.journal.entry.notices) == ([], [])


def test_a_pod_that_cannot_be_read_does_not_end_the_wait_for_the_others(fake):
    def scenario(accelerators):
        start_pods(accelerators)
        fake.cluster.fail("GET", "-third$", 403)

    fake.cluster.termination_seconds = 10
    fake.when(
        lambda: any("deletionTimestamp" in pod["metadata"] for pod in fake.cluster.all("Pod")),
        lambda: setattr(fake.cluster, "termination_seconds", 15),
    )
    fake.judge(scenario).assert_passed()
    assert names(fake, "Pod") == []


def test_a_pod_that_stays_terminating_does_not_keep_objects_outside_the_namespace(fake):
    def scenario(workspace, accelerators):
        create_queue(workspace)
        start_pods(accelerators)

    fake.cluster.termination_seconds = 1000
    verdict = fake.judge(scenario).assert_passed()
    assert names(fake, "Queue") == []
    assert "A deleted object still exists" in verdict.journal.entry.notices[0]


def test_an_object_whose_reply_was_lost_is_deleted(fake):
    def store_and_drop(obj):
        if obj["kind"] == "Queue":
            fake.cluster.admission.remove(store_and_drop)
            fake.cluster.add(obj)
            raise Denied("connection reset", 0)

    fake.cluster.admission.append(store_and_drop)
    fake.judge(create_queue).assert_passed()
    assert names(fake, "Queue") == []


def limit_pods(fake, seconds):
    def quota(obj):
        if obj["kind"] == "Pod" and fake.clock.elapsed < seconds:
            raise Denied("exceeded quota: q, requested: pods=1, used: pods=4, limited: pods=4")

    fake.cluster.admission.append(quota)


def test_a_quota_that_comes_free_is_waited_for(fake):
    limit_pods(fake, 10)
    fake.judge(start_pods).assert_passed()


def test_a_quota_that_stays_full_is_inconclusive(fake):
    limit_pods(fake, 1000)
    fake.judge(start_pods).assert_inconclusive("exceeded quota.*Raise the quota")


def test_a_provided_namespace_that_is_missing_is_not_created(fake):
    fake.configure(namespace="mine")
    fake.judge(start_pods).assert_inconclusive("the config names the namespace mine, but it does not exist")
    assert names(fake, "Namespace") == []


def test_a_state_that_never_comes_fails(fake):
    verdict = fake.judge(lambda workspace: workspace.expect("rain", lambda: "sun", lambda sky: sky, 10))
    verdict.assert_failed("timed out after 10 s waiting for rain; last state: sun")


def test_a_state_that_could_not_be_read_at_the_deadline_is_inconclusive(fake):
    def read():
        if fake.clock.elapsed > 5:
            raise NotYet("the probe does not answer")
        return "sun"

    verdict = fake.judge(lambda workspace: workspace.expect("rain", read, lambda sky: sky, 10))
    verdict.assert_inconclusive("last state: the probe does not answer")


def remove_node(fake):
    fake.cluster.remove(fake.cluster.one("Node", "gpu-1"))


def cordon(fake):
    fake.cluster.one("Node", "gpu-1")["spec"]["unschedulable"] = True


def silence_kubelet(fake):
    fake.cluster.fail("GET", "/log$", 500, "dial tcp: i/o timeout")


def restart_api_server(fake):
    fake.cluster.fail("*", "", 0, "connection refused", seconds=3)
    fake.cluster.get("/api/v1/nodes")


def fail_after(fake, disturb, error):
    def scenario(accelerators):
        start_pods(accelerators)
        disturb(fake)
        raise error

    return fake.judge(scenario)


@pytest.mark.parametrize(
    ("disturb", "cause"),
    [
        (remove_node, "node gpu-1 left the cluster"),
        (cordon, "node gpu-1 was cordoned"),
        (silence_kubelet, "node gpu-1 stopped answering"),
        (restart_api_server, "the API server was failing"),
    ],
)
def test_a_disruption_excuses_what_did_not_happen(fake, disturb, cause):
    fail_after(fake, disturb, Violation("it did not rain")).assert_inconclusive(
        f"{cause}.* may have caused this failure: it did not rain"
    )


def test_a_disruption_does_not_excuse_what_was_seen(fake):
    fail_after(fake, remove_node, ObservedViolation("it leaked")).assert_failed("^it leaked$")


def test_a_disruption_of_another_node_excuses_nothing(fake):
    def remove_other(fake):
        fake.cluster.remove(fake.cluster.one("Node", "cpu-1"))

    fail_after(fake, remove_other, Violation("it did not rain")).assert_failed("^it did not rain$")


def test_a_wait_for_a_condition_that_stays_false_does_not_pass(fake):
    verdict = fake.judge(lambda workspace: workspace.wait("the cache to be warm", lambda: False, 30))
    verdict.assert_inconclusive("waiting for the cache to be warm; last state: the check returned False")


@pytest.mark.parametrize("result", [True, None, 0, "", []])
def test_a_wait_ends_at_the_first_result_that_is_not_false(fake, result):
    results = iter([False, False, result])
    seen = []
    fake.judge(lambda workspace: seen.append(workspace.wait("a result", lambda: next(results), 30))).assert_passed()
    assert seen[0] is result


def test_false_is_a_value_like_any_other_to_expect(fake):
    seen = []

    def scenario(workspace):
        seen.append(workspace.expect("the flag to be off", lambda: False, lambda flag: "on" if flag else None, 30))

    fake.judge(scenario).assert_passed()
    assert seen == [False]
