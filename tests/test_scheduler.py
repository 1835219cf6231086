"""The order in which scenarios start and get their leases. Time is simulated, and no process is started."""

import random
from collections import Counter
from dataclasses import dataclass

import pytest

from aiconform.checks.requirement import Start
from aiconform.runner.lease_requests import Grant, LeaseRequest, Slots
from aiconform.runner.scheduler import Job, Order, Scheduler, State


def devices(count, nodes=("a",), capacity=4, group=""):
    return LeaseRequest("devices", tuple((Slots(node, count, capacity),) for node in nodes), group)


@dataclass
class Scenario:
    """It asks for its lease as it starts, and ends `takes` seconds after it gets it."""

    expected: float
    request: LeaseRequest | None = None
    may_defer: bool = True
    takes: float | None = None
    start: Start = Start.NORMAL
    requirement: str = ""
    began: float | None = None
    grant: Grant | None = None
    timed_out: bool = False
    cleaned_up: bool = False


def simulate(scenarios, limit=8, timeout=3600):
    """Run the scenarios, checking the limits at each step. Returns when the last one ended."""
    jobs = [Job(n, each.requirement or str(n), each.expected, each.start) for n, each in enumerate(scenarios)]
    scheduler = Scheduler(jobs, limit, timeout)
    ends = {}
    now = 0
    while True:
        while orders := scheduler.decide(now):
            assert sum(job.state in (State.RUNNING, State.DEFERRING) for job in jobs) <= limit
            for job, order in orders:
                scenario = scenarios[job.number]
                if order is Order.START and scenario.request:
                    scheduler.ask(job, scenario.request, scenario.may_defer, now)
                elif order in (Order.DEFER, Order.TIME_OUT):
                    scenario.timed_out = order is Order.TIME_OUT
                    scheduler.finish(job, now)
                else:
                    scenario.began = now
                    scenario.grant = order if scenario.request else None
                    ends[job] = now + (scenario.takes or scenario.expected)
        check_leases(scenarios[job.number] for job in ends)
        if scheduler.is_done:
            return now
        assert ends, "nothing runs, and the run is not done"
        now = min(*ends.values(), now + timeout + 1)
        for job in [job for job, end in ends.items() if end <= now]:
            del ends[job]
            scenario = scenarios[job.number]
            if scenario.grant and (not scenario.request.group or scheduler.leave(job, scenario.grant.key, now)):
                scenario.cleaned_up = True
                scheduler.release(scenario.grant.key, now)
            scheduler.finish(job, now)


def check_leases(running):
    options = {each.grant.key: each.request.options[each.grant.option] for each in running if each.grant}
    used = Counter()
    for option in options.values():
        used.update({slots.name: slots.count for slots in option})
    for option in options.values():
        own = {slots.name for slots in option}
        for slots in option:
            assert used[slots.name] <= slots.capacity
            assert not any(used[name] for name in slots.overlaps - own)


def test_the_longest_goes_first():
    scenarios = [Scenario(10), Scenario(300), Scenario(60), Scenario(900, start=Start.LAST)]
    simulate(scenarios, limit=1)
    assert [each.began for each in scenarios] == [360, 0, 300, 370]


@pytest.mark.parametrize("may_defer", [True, False])
def test_scenarios_that_wait_for_the_device_leave_their_workers_to_others(may_defer):
    waiters = [Scenario(100, devices(1, capacity=1), may_defer) for _ in range(12)]
    needs_none = Scenario(10)
    assert simulate([*waiters, needs_none], limit=2) == 1200
    assert needs_none.began == 0


def test_a_request_for_a_whole_node_is_not_overtaken():
    small = [Scenario(30, devices(1), takes=seconds) for seconds in range(20, 40)]
    whole = Scenario(60, devices(4))
    simulate([Scenario(61, devices(1)), whole, *small])
    assert whole.began <= 61


def test_short_scenarios_use_the_devices_that_a_reservation_would_leave_idle():
    whole = Scenario(100, devices(4))
    fits_before = Scenario(50, devices(1))
    would_delay = Scenario(90, devices(3))
    simulate([Scenario(120, devices(1)), whole, Scenario(95, devices(3)), would_delay, fits_before])
    assert (fits_before.began, whole.began, would_delay.began) == (220, 120, 220)
    whole = Scenario(100, devices(4))
    fits_before = Scenario(50, devices(1))
    simulate([Scenario(120, devices(1)), whole, fits_before])
    assert (fits_before.began, whole.began) == (0, 120)


def test_two_needs_of_one_request_are_added_up_if_they_fall_on_one_pool():
    a, b = Slots("a", 2, 3), Slots("b", 2, 3)
    both = Scenario(10, LeaseRequest("devices", ((a, a), (a, b))))
    simulate([both])
    assert both.grant.option == 1


def test_a_reservation_leaves_the_other_node_free():
    small = Scenario(90, devices(1, "ab"))
    holders = [Scenario(150, devices(1, "b")), Scenario(120, devices(1, "a"))]
    blocker = Scenario(200, takes=50)  # it keeps `small` from starting while there is time to use node a
    simulate([blocker, *holders, Scenario(100, devices(4, "ab")), Scenario(95, takes=200), small], limit=4)
    assert (small.began, small.grant.option) == (50, 1)


def test_the_first_scenario_gets_its_lease_although_it_asks_later():
    first = Job(0, "autoscaling", 900, Start.FIRST)
    quick = Job(1, "other", 10)
    scheduler = Scheduler([quick, first], 8, 3600)
    assert scheduler.decide(0) == [(first, Order.START), (quick, Order.START)]
    scheduler.ask(quick, devices(1), True, 0)
    assert scheduler.decide(1) == []
    scheduler.ask(first, devices(4), True, 2)
    (granted, grant), deferred = scheduler.decide(2)
    assert (granted, type(grant), deferred) == (first, Grant, (quick, Order.DEFER))


def test_a_scenario_in_a_long_wait_does_not_count():
    first = Job(0, "autoscaling", 900, Start.FIRST)
    other = Job(1, "other", 10)
    scheduler = Scheduler([first, other], 1, 3600)
    assert scheduler.decide(0) == [(first, Order.START)]
    first.state = State.IDLE
    assert scheduler.decide(1) == [(other, Order.START)]


def test_waiting_for_the_others_works_with_one_worker_and_has_no_deadline():
    last = Scenario(900, LeaseRequest("the others", ((),), after_others=True), False, start=Start.FIRST)
    simulate([last, Scenario(100), Scenario(50, devices(1))], limit=1, timeout=10)
    assert last.began == 150


def test_one_device_serves_a_whole_group_at_once_and_one_of_them_cleans_up():
    group = [Scenario(20, devices(1, capacity=1, group="control"), takes=20 + n) for n in range(5)]
    assert simulate([Scenario(60, devices(1, capacity=1)), *group], limit=8) == 84
    assert len({each.grant.key for each in group}) == 1
    assert [each.cleaned_up for each in group] == [False] * 4 + [True]


def test_a_shared_lease_is_kept_for_a_scenario_that_waits_for_a_worker():
    group = [Scenario(20, devices(1, capacity=1, group="control")) for _ in range(3)]
    simulate([Scenario(60, devices(1, capacity=1)), *group], limit=2)
    assert len({each.grant.key for each in group}) == 1


@pytest.mark.parametrize("was_leaving", [False, True])
def test_the_objects_of_a_shared_lease_are_deleted_if_its_last_user_dies(was_leaving):
    user = Job(0, "a", 20)
    waiter = Job(1, "b", 10)
    scheduler = Scheduler([user, waiter], 2, 3600)
    scheduler.decide(0)
    scheduler.ask(user, devices(4, group="control"), True, 0)
    scheduler.ask(waiter, devices(1), False, 0)
    ((_, grant),) = scheduler.decide(0)
    scheduler.leases[grant.key].paths.append("/pod")
    if was_leaving:
        scheduler.leave(user, grant.key, 1)
    scheduler.finish(user, 1)
    assert scheduler.decide(1) == []
    assert [lease.paths for lease in scheduler.take_abandoned()] == [["/pod"]]
    scheduler.release(grant.key, 2)
    assert [job for job, _ in scheduler.decide(2)] == [waiter]


def test_a_deferred_scenario_that_asks_for_something_else_gives_up_what_was_kept_for_it():
    holder = Job(0, "a", 20)
    fickle = Job(1, "b", 10)
    scheduler = Scheduler([holder, fickle], 2, 3600)
    scheduler.decide(0)
    for job in (holder, fickle):
        scheduler.ask(job, devices(4), True, 0)
    scheduler.decide(0)
    for job in (fickle, holder):
        scheduler.finish(job, 1)
    assert scheduler.decide(1) == [(fickle, Order.START)]
    scheduler.ask(fickle, devices(1), True, 2)
    ((_, grant),) = scheduler.decide(2)
    assert list(scheduler.leases) == [grant.key]


@pytest.mark.parametrize("may_defer", [True, False])
def test_a_request_times_out_only_if_the_queue_stands_still(may_defer):
    moving = [Scenario(80, devices(4), may_defer) for _ in range(10)]
    simulate(moving, timeout=100)
    assert not any(each.timed_out for each in moving)
    stuck = Scenario(10, devices(1), may_defer)
    simulate([Scenario(500, devices(4)), stuck], timeout=100)
    assert stuck.timed_out


def test_few_scenarios_of_a_requirement_wait_in_a_process_each():
    jobs = [Job(number, "gang", 60) for number in range(10)]
    scheduler = Scheduler(jobs, 1, 3600)
    scheduler.decide(0)
    scheduler.ask(jobs[0], devices(4), False, 0)
    scheduler.decide(0)
    jobs[0].state = State.IDLE
    while orders := scheduler.decide(0):
        scheduler.ask(orders[0][0], devices(1), False, 0)
    assert Counter(job.state for job in jobs) == {State.IDLE: 1, State.PAUSED: 2, State.QUEUED: 7}


@pytest.mark.parametrize("seed", range(40))
def test_any_mix_ends_with_every_scenario_run_and_no_device_leased_twice(seed):
    pick = random.Random(seed)
    capacity = pick.choice([1, 2, 8])
    overlaps = {"a": frozenset(["a-mig"]), "a-mig": frozenset(["a"]), "b": frozenset()}

    def slots(name):
        return Slots(name, pick.choice([1, capacity]), capacity, overlaps[name])

    def request():
        if pick.random() < 0.2:
            return LeaseRequest("two nodes", ((slots("a"), slots("b")),))
        names = pick.sample(sorted(overlaps), pick.randint(1, 2))
        return LeaseRequest("one node", tuple((slots(name),) for name in names), pick.choice(["", "", "x", "y"]))

    scenarios = [
        Scenario(
            pick.randint(1, 300),
            request() if pick.random() < 0.8 else None,
            pick.random() < 0.7,
            takes=pick.randint(1, 300),
            requirement=pick.choice("pqr"),
        )
        for _ in range(25)
    ]
    simulate(scenarios, limit=pick.choice([1, 2, 8]))
    assert all(each.began is not None for each in scenarios)
