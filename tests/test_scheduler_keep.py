"""What the scheduler does with the leases of scenarios whose objects --keep leaves."""

from aiconform.runner.lease_requests import Grant, Keep, LeaseRequest, Refusal, Slots
from aiconform.runner.scheduler import Job, Order, Scheduler
from tests.test_scheduler import devices


class Queue:
    def __init__(self, count):
        self.jobs = [Job(number, str(number)) for number in range(count)]
        self.scheduler = Scheduler(self.jobs, 8, 3600)
        self.jobs = self.scheduler.jobs
        self.scheduler.decide(0)

    def answers(self):
        return {job.number: answer for job, answer in self.scheduler.decide(0)}

    def ask(self, number, request, may_defer=False):
        self.scheduler.ask(self.jobs[number], request, may_defer, 0)
        return self.answers().get(number)

    def end(self, number, *, gives_way=None, repeats=False):
        """With `gives_way` True or False, it is kept."""
        if gives_way is not None:
            self.jobs[number].keep = Keep(f"s{number}", f"title {number}", gives_way, repeats)
        self.scheduler.finish(self.jobs[number], 0)

    def giving_way(self):
        return [(job.number, to.number) for job, _, to in self.scheduler.take_giving_way()]


def test_those_that_need_the_only_device_are_refused_at_once_and_the_run_ends():
    queue = Queue(4)
    only = devices(1, capacity=1)
    queue.ask(0, only)
    assert queue.ask(1, only) is None
    assert queue.ask(2, only, may_defer=True) is Order.DEFER
    queue.end(2)
    queue.end(0, gives_way=False)
    refusal = Refusal(("title 0",))
    assert queue.answers() == {1: refusal, 2: Order.START}
    assert [queue.ask(2, only), queue.ask(3, only)] == [refusal, refusal]
    for number in (1, 2, 3):
        assert not queue.scheduler.is_done
        queue.end(number)
    assert queue.scheduler.is_done


def test_others_get_the_devices_that_are_left_and_wait_for_another_node():
    queue = Queue(4)
    queue.ask(0, devices(1, "a"))
    queue.end(0, gives_way=False)
    queue.ask(1, devices(1, "b"))
    assert queue.ask(2, devices(4, "ab")) is None
    assert isinstance(queue.ask(3, devices(3, "a")), Grant)
    queue.end(1)
    assert queue.answers()[2].option == 1


def test_the_same_hardware_in_another_pool_is_refused():
    queue = Queue(2)
    queue.ask(0, devices(1, "a"))
    queue.end(0, gives_way=False)
    partition = LeaseRequest("a partition", ((Slots("parts", 1, 7, frozenset("a")),),))
    assert queue.ask(1, partition) == Refusal(("title 0",))


def test_a_scenario_does_not_wait_for_its_own_lease():
    queue = Queue(2)
    queue.ask(0, devices(1, capacity=2))
    queue.end(0, gives_way=False)
    queue.ask(1, devices(1, capacity=2))
    assert queue.ask(1, devices(1, capacity=2)) == Refusal(("title 0",))


def test_only_as_many_give_way_as_must_and_their_devices_are_leased_once_their_objects_are_gone():
    queue = Queue(4)
    for number, node in enumerate("aab"):
        queue.ask(number, devices(2, node))
        queue.end(number, gives_way=True)
    assert queue.ask(3, devices(2, "a")) is None
    assert (queue.answers(), queue.giving_way()) == ({}, [(1, 3)])
    queue.end(1)
    assert isinstance(queue.answers()[3], Grant)


def test_a_failure_that_gave_way_runs_again_last_and_displaces_no_other_failure():
    queue = Queue(3)
    queue.ask(0, devices(1))
    queue.end(0, gives_way=True, repeats=True)
    queue.ask(1, devices(4))
    assert queue.giving_way() == [(0, 1)]
    queue.end(0)
    assert list(queue.answers()) == [1]
    queue.end(1, gives_way=True, repeats=True)
    assert queue.answers() == {}
    queue.end(2)
    assert not queue.scheduler.is_done
    assert (queue.answers(), queue.jobs[0].is_repeat) == ({0: Order.START}, True)
    assert (queue.ask(0, devices(1)), queue.giving_way()) == (Refusal(("title 1",)), [])
    queue.end(0)
    assert queue.scheduler.is_done


def test_an_inconclusive_scenario_gives_way_before_a_failure_does():
    queue = Queue(3)
    for number, node in enumerate("ab"):
        queue.ask(number, devices(1, node))
        queue.end(number, gives_way=True, repeats=node == "a")
    queue.ask(2, devices(4, "ab"))
    assert queue.giving_way() == [(1, 2)]


def test_none_gives_way_in_vain():
    queue = Queue(3)
    for number in (0, 1):
        queue.ask(number, devices(1))
        queue.end(number, gives_way=bool(number))
    assert (queue.ask(2, devices(4)), queue.giving_way()) == (Refusal(("title 0",)), [])


def test_a_kept_shared_pod_serves_later_scenarios_and_none_of_them_deletes_it():
    queue = Queue(2)
    shared = devices(1, capacity=1, group="one holder")
    grant = queue.ask(0, shared)
    queue.scheduler.leases[grant.key].paths.append("/pod")
    queue.end(0, gives_way=False)
    assert queue.ask(1, shared) == grant
    assert queue.scheduler.leave(queue.jobs[1], grant.key, 0) is None
    queue.end(1)
    assert (queue.scheduler.take_abandoned(), queue.scheduler.is_done) == ([], True)


def test_a_shared_pod_that_gives_way_is_deleted_before_its_device_is_leased():
    queue = Queue(2)
    grant = queue.ask(0, devices(1, capacity=1, group="one holder"))
    queue.scheduler.leases[grant.key].paths.append("/pod")
    queue.end(0, gives_way=True)
    queue.ask(1, devices(1, capacity=1))
    assert queue.giving_way() == [(0, 1)]
    queue.end(0)
    assert ([lease.paths for lease in queue.scheduler.take_abandoned()], queue.answers()) == ([["/pod"]], {})
