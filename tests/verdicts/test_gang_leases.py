"""How many devices the gang scenarios lease, and how many pods they start to occupy a node."""

import pytest

from aiconform.kube.objects import name_of
from aiconform.runner.leases import Accelerators
from tests.fake_cluster import Denied, objects
from tests.fake_cluster.add_ons import GangScheduler
from tests.fake_cluster.kubelet import waiting
from tests.fake_cluster.kueue import Kueue

GANG = "gang_scheduling"
STARTS = "A gang that has room starts"
WAITS = "A gang waits whole until there is room"
LACKS_DEVICES = "has quota but lacks devices"


def devices_of(pod):
    return int(pod["spec"]["containers"][0]["resources"]["limits"].get(objects.GPU, 0))


def blockers(fake):
    return [devices_of(obj) for obj in fake.cluster.created if obj["kind"] == "Pod" and "blocker" in name_of(obj)]


@pytest.fixture
def no_lease(monkeypatch):
    monkeypatch.setattr(Accelerators, "acquire_all", lambda *_: pytest.fail("it asked for a lease"))


@pytest.mark.parametrize("offers", [[{"gpus": 1}], [{"dra_gpus": 2}] * 2], ids=str)
def test_kueue_leases_nothing_where_its_workers_request_no_device(fake, no_lease, offers):
    for number, offer in enumerate(offers):
        fake.add_node(f"gpu-{number}", **offer)
    Kueue(fake)
    verdicts = fake.scenarios(GANG)
    assert sum(verdict.outcome == "passed" for verdict in verdicts.values()) == 4 + len(offers)
    assert {verdict.outcome for verdict in verdicts.values()} == {"passed", "skipped"}


def test_kueue_leases_the_devices_that_its_workers_request(fake):
    fake.add_node("gpu-1", gpus=8)
    Kueue(fake)
    fake.scenario(GANG, WAITS).assert_passed("reserved 2 of 8")
    fake.scenario(GANG, "A larger gang").assert_passed("reserved no accelerator")


@pytest.mark.parametrize(("offer", "leased"), [({"gpus": 8}, 2), ({"dra_gpus": 8}, 8)], ids=str)
def test_a_gang_that_has_room_needs_the_whole_node_only_with_dra(fake, offer, leased):
    fake.add_node("gpu-1", **offer)
    GangScheduler(fake, quota=False)
    fake.scenario(GANG, STARTS).assert_passed(f"reserved {leased} of 8")


def test_one_pod_occupies_all_but_the_device_that_is_freed_later(fake):
    fake.add_node("gpu-1", gpus=8)
    GangScheduler(fake, quota=False)
    fake.scenario(GANG, WAITS).assert_passed(r"(?s)1 device\(s\) .* left free.*blocker-1 is gone.*2 device\(s\)")
    assert blockers(fake) == [6, 1]


def denied(fake):
    def deny(obj):
        if obj["kind"] == "Pod" and devices_of(obj) > 1:
            raise Denied("at most one GPU for each pod")

    fake.cluster.admission.append(deny)


def rejected_by_kubelet(fake):
    def reject():
        for pod in fake.cluster.all("Pod"):
            if pod["spec"].get("nodeName") and devices_of(pod) > 1:
                fake.kubelet.reject(pod, "TopologyAffinityError", "Resources cannot be allocated")

    fake.cluster.controllers.insert(fake.cluster.controllers.index(fake.kubelet), reject)


def unschedulable(fake):
    why_not = fake.scheduler.why_not
    fake.scheduler.why_not = lambda pod, node: "no contiguous devices" if devices_of(pod) > 1 else why_not(pod, node)


@pytest.mark.parametrize("limit", [denied, rejected_by_kubelet, unschedulable])
def test_a_platform_that_limits_the_devices_of_one_pod_passes(fake, limit):
    fake.add_node("gpu-1", gpus=4)
    GangScheduler(fake, quota=False)
    limit(fake)
    fake.scenario(GANG, WAITS).assert_passed("one pod could not get 2 devices")
    assert blockers(fake)[-3:] == [1, 1, 1]


def test_a_blocker_that_gets_no_device_is_inconclusive(fake):
    fake.add_node("gpu-1", gpus=4)
    GangScheduler(fake, quota=False)
    fake.scheduler.why_not = lambda pod, node: "untolerated taint"
    fake.scenario(GANG, WAITS).assert_inconclusive(r"blocker-\d cannot be scheduled")


def test_gangs_that_had_a_dead_blockers_devices_did_not_compete(fake):
    fake.add_node("gpu-1", gpus=8)
    GangScheduler(fake, quota=False)
    failed = {"terminated": {"reason": "StartError", "message": "device error", "exitCode": 128}}
    state = fake.kubelet.state
    fake.kubelet.state = lambda container: failed if "blocker" in container.pod_name else state(container)
    fake.scenario(GANG, "Two gangs that compete").assert_inconclusive("blocker-0")


def test_a_blocker_that_is_still_starting_does_not_excuse_a_scheduler(fake):
    fake.add_node("gpu-1", gpus=4)
    GangScheduler(fake, quota=True)
    started_at = fake.clock.now + 10

    def state(container):
        return waiting("ContainerCreating") if "blocker" in container.pod_name and fake.clock.now < started_at else None

    submitted_at = []
    fake.kubelet.state = state
    fake.before_step("is submitted", lambda: submitted_at.append(fake.clock.now))
    fake.scenario(GANG, "its quota exceeds the real capacity").assert_failed("1 of 2 workers were scheduled")
    assert started_at - 8 <= submitted_at[0] < started_at  # after a moment for caches, and before it runs
