"""Scenarios that run at the same time share the ordinary pods that hold devices, and each still judges them itself."""

import pytest

from aiconform.runner.lease_locks import FileLockBroker
from tests.fake_cluster import nvidia
from tests.fake_cluster.scheduler import extended_resources
from tests.fake_cluster.toolkit import Runtime, Toolkit
from tests.verdicts.test_isolation import (
    ACCESS,
    BY_ANNOTATION,
    BY_MOUNT,
    DISTINCT,
    EXTRA_DEVICE,
    NOTHING,
    OPENS,
    TOO_MANY,
    on_pods,
)

LAST_STEP = "none of those pods can open"


class SharingBroker(FileLockBroker):
    """Lets a scenario join a lease of its group, as the parent of the workers does."""

    def __init__(self, folder):
        super().__init__(folder, 20)
        self.users = {}  # by group: the grant, its option, and how many scenarios use it

    def acquire(self, request, *, may_defer, meanwhile=None):
        if request.group not in self.users:
            grant = super().acquire(request, may_defer=may_defer)
            if not request.group:
                return grant
            self.users[request.group] = [grant, request.options[grant.option], 0]
        lease = self.users[request.group]
        assert request.options[lease[0].option] == lease[1]
        lease[2] += 1
        return lease[0]

    def leave(self, key):
        group = next(group for group, lease in self.users.items() if lease[0].key == key)
        self.users[group][2] -= 1
        if self.users[group][2]:
            return None
        del self.users[group]
        return super().leave(key)


def together(fake, first, step, second, requirement=ACCESS):
    """Runs the whole of the second scenario just before a step of the first. Returns both verdicts."""
    fake.run.use_broker(SharingBroker(fake.run.folder))
    inner = []
    fake.before_step(step, lambda: inner.append(fake.scenario(requirement, second)))
    return fake.scenario(ACCESS, first), inner[0]


def is_holder(obj):
    return obj["kind"] == "Pod" and bool(extended_resources(obj) or obj["spec"].get("resourceClaims"))


def holders(fake):
    return [obj["metadata"]["name"] for obj in fake.cluster.created if is_holder(obj)]


def applied(verdict):
    return [obj for step in verdict.journal.scenario.steps for obj in step.applied]


@pytest.mark.parametrize(
    ("build", "first", "second", "requirement"),
    [
        (nvidia.whole, NOTHING, BY_MOUNT, ACCESS),
        (nvidia.whole, NOTHING, OPENS, ACCESS),
        (nvidia.dra, "nothing gets nothing (DRA)", "mount grants nothing (DRA)", ACCESS),
        (nvidia.dra, "nothing gets nothing (DRA)", "the very device", "dra_support"),
    ],
)
def test_one_pod_on_the_only_device_serves_both_scenarios_and_is_in_the_evidence_of_each(
    fake, build, first, second, requirement
):
    build(fake, gpus=1)
    verdicts = together(fake, first, LAST_STEP, second, requirement)
    (name,) = holders(fake)
    for verdict in verdicts:
        verdict.assert_passed(rf"pod {name} on gpu-1 sees /dev/nvidia0 \(open")
        assert [obj["metadata"]["name"] for obj in applied(verdict) if is_holder(obj)] == [name]
    assert fake.cluster.all("Pod") == fake.cluster.all("ResourceClaim") == []


def test_a_control_that_admission_altered_passes_neither_scenario(fake):
    def pin(pod, container):
        if is_holder(pod):
            pod["spec"]["nodeName"] = "gpu-1"

    nvidia.whole(fake)
    on_pods(fake, pin)
    for verdict in together(fake, NOTHING, LAST_STEP, BY_MOUNT):
        verdict.assert_inconclusive("proves nothing: the cluster changed Pod .*with-device.*nodeName")
    assert len(holders(fake)) == 1


def test_a_control_that_opens_nothing_passes_neither_scenario(fake):
    nvidia.whole(fake)
    fake.kubelet.visible = lambda container: []
    for verdict in together(fake, NOTHING, "a control pod", BY_MOUNT):
        verdict.assert_inconclusive("the control pod could not open")
    assert len(holders(fake)) == 1


def test_a_control_that_is_gone_before_the_result_is_not_passed(fake):
    def evict():
        fake.cluster.delete(f"/api/v1/namespaces/{pod()['namespace']}/pods/{pod()['name']}")

    def pod():
        return next(obj["metadata"] for obj in fake.cluster.created if is_holder(obj))

    nvidia.whole(fake)
    fake.before_step(LAST_STEP, evict)
    fake.scenario(ACCESS, NOTHING).assert_inconclusive("with-device.* stopped or was deleted")


def test_one_fill_of_the_node_serves_both_scenarios(fake):
    nvidia.whole(fake, gpus=3)
    too_many, distinct = together(fake, TOO_MANY, "one of the running pods is deleted", DISTINCT)
    too_many.assert_passed("one-too-many on gpu-1 sees")
    distinct.assert_passed("(?s)nvidia0.*nvidia1.*nvidia2")
    assert len(holders(fake)) == 3 + 1
    assert fake.cluster.all("Pod") == []


def test_a_pod_of_the_fill_is_not_deleted_while_another_scenario_reads_it(fake):
    nvidia.whole(fake)
    distinct, too_many = together(fake, DISTINCT, "no two of those pods", TOO_MANY)
    too_many.assert_inconclusive("another scenario of this run is reading")  # here the other cannot go on meanwhile
    distinct.assert_passed()


def test_no_scenario_joins_a_fill_that_has_lost_a_pod(fake):
    nvidia.whole(fake)
    too_many, distinct = together(fake, TOO_MANY, "the waiting pod starts", DISTINCT)
    distinct.assert_inconclusive("its turn to use all")  # here the other cannot end meanwhile
    too_many.assert_passed()


def test_the_ids_that_other_control_pods_have_read_cost_no_pod_and_are_asked_for(fake):
    for node in ("gpu-1", "gpu-2", "gpu-3"):
        nvidia.whole(fake, node)
    toolkit = Toolkit(fake)
    fake.scenario(ACCESS, EXTRA_DEVICE).assert_passed()
    before = len(holders(fake))
    toolkit.by_node["gpu-2"] = Runtime(honours={"mount"}, default="nvidia", names={"uuid"})
    fake.scenario(ACCESS, BY_MOUNT).assert_failed("a pod on gpu-2 that mounts .*/GPU-gpu-2-0 was allocated no")
    assert len(holders(fake)) == before + 1


@pytest.mark.parametrize("is_leaking", [False, True])
def test_a_node_with_room_for_two_pods_is_enough_to_try_every_form(fake, is_leaking):
    def why_not(pod, node):
        """Beside the control there is room for one pod, and the newest gets it."""
        running = [other for other in fake.cluster.all("Pod") if other["spec"].get("nodeName")]
        is_full = len(running) >= 2 or pod is not fake.scheduler.pending()[-1]
        return otherwise(pod, node) or ("Too many pods" if is_full else None)

    nvidia.whole(fake)
    otherwise = fake.scheduler.why_not
    fake.scheduler.why_not = why_not
    Toolkit(fake, honours={"gke-annotation"} if is_leaking else set())
    verdict = fake.scenario(ACCESS, BY_ANNOTATION)
    if is_leaking:
        verdict.assert_failed("devices.gke.io")
    else:
        verdict.assert_passed("devices.gke.io.* sees no accelerator")


@pytest.mark.parametrize(("gpus", "pods"), [(1, 1), (2, 2)])
def test_a_second_selector_is_tried_only_if_there_is_a_second_device(fake, gpus, pods):
    nvidia.dra(fake, gpus=gpus)
    fake.scenario("dra_support", "A selector picks").assert_passed()
    assert len(holders(fake)) == pods
