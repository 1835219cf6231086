"""Decides which scenarios run and which get a lease. It has no I/O and no clock: `workers.py` carries it out.

The longest scenario goes first. One that cannot have its lease yet reserves it, and a later one may use those devices
only if it is expected to end before they would be free anyway. So a request for a whole node cannot starve.
A scenario whose objects are kept never releases its leases, so nothing may wait for them. It either gives way,
or the scenario that needs them is refused.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

from aiconform.checks.requirement import Start
from aiconform.runner import lease_table
from aiconform.runner.lease_requests import Grant, Keep, LastUse, LeaseRequest, Option, Refusal
from aiconform.runner.lease_table import ActiveLease

MOST_DEFERRALS = 3  # after that a scenario waits in its process, in case it asks for something else each time
MOST_PAUSED = 2  # of one requirement; its other scenarios would probably pause too, and each keeps a process


class State(Enum):
    """Where a scenario is. Only RUNNING and DEFERRING count towards the limit on parallel scenarios."""

    QUEUED = auto()  # it has no process
    RUNNING = auto()
    DEFERRING = auto()  # its worker is dropping it, and it will be QUEUED again
    PAUSED = auto()  # it has created objects, so it waits for its lease in its process
    IDLE = auto()  # it is in a wait of many minutes
    DONE = auto()


class Order(Enum):
    """What the scheduler tells a scenario, besides a Grant or a Refusal."""

    START = auto()
    DEFER = auto()
    TIME_OUT = auto()


Answer = Grant | Refusal | Order


@dataclass(eq=False)
class Job:
    """One scenario, for one product."""

    number: int
    requirement: str = ""
    seconds: float = 0  # how long it is expected to take
    start: Start = Start.NORMAL
    state: State = State.QUEUED
    request: LeaseRequest | None = None  # the one that it waits for
    asked_at: float | None = None
    may_defer: bool = False
    deferrals: int = 0
    answered: tuple[LeaseRequest, Answer] | None = None  # kept until a deferred scenario asks again
    keep: Keep | None = None  # set if its leases outlast it
    title: str = ""
    is_repeat: bool = False  # it has its result, and runs again only to leave its objects

    @property
    def rank(self) -> tuple[Start, float, int]:
        """Its place in the queue."""
        return self.start, -self.seconds, self.number


@dataclass
class _Round:
    """What one pass through the queue has set aside for earlier scenarios."""

    now: float
    promised: list[Option] = field(default_factory=list)  # free now, for a scenario that lacks only a worker
    reserved: list[tuple[Option, float]] = field(default_factory=list)  # each with when it should be free


class Scheduler:
    """The queue of one run's scenarios."""

    def __init__(self, jobs: Iterable[Job], limit: int, timeout: float) -> None:
        """At most `limit` scenarios run at a time. A request times out if no lease ends for `timeout` seconds."""
        self.jobs = sorted(jobs, key=lambda job: job.rank)
        self.leases: dict[str, ActiveLease] = {}
        self._limit = limit
        self._timeout = timeout
        self._released_at = 0.0
        self._orders: list[tuple[Job, Answer]] = []
        self._abandoned: list[ActiveLease] = []
        self._giving_way: list[tuple[Job, Keep, Job]] = []
        self._to_repeat: list[Job] = []

    def _count(self, *states: State) -> int:
        return sum(job.state in states for job in self.jobs)

    @property
    def is_done(self) -> bool:
        return self._has_settled() and not self._to_repeat

    def _has_settled(self) -> bool:
        """Return whether every scenario has ended, and only kept ones have leases."""
        kept = {job.number for job in self._kept_jobs()}
        are_all_kept = all(lease.users and lease.users <= kept for lease in self.leases.values())
        return self._count(State.DONE) == len(self.jobs) and are_all_kept

    def _kept_jobs(self) -> list[Job]:
        return [job for job in self.jobs if job.keep and job.state is State.DONE]

    def _has_free_worker(self) -> bool:
        return self._count(State.RUNNING, State.DEFERRING) < self._limit

    def _leases_of(self, job: Job) -> list[ActiveLease]:
        return [lease for lease in self.leases.values() if job.number in lease.users]

    def ask(self, job: Job, request: LeaseRequest, may_defer: bool, now: float) -> None:
        """Queue a running scenario's request. The answer comes from `decide`."""
        if job.answered:
            earlier, answer = job.answered
            job.answered = None
            if earlier == request:
                self._orders.append((job, answer))
                return
            self._drop_leases(job, now)
        job.request = request
        job.asked_at = now
        job.may_defer = may_defer and job.deferrals < MOST_DEFERRALS and not self._leases_of(job)

    def leave(self, job: Job, key: str, now: float) -> LastUse | None:
        """Take a scenario off a shared lease, unless it is the last user: that one must clean up and release it."""
        lease = self.leases[key]
        if len(lease.users) > 1 or any(lease.is_open_to(other.request) for other in self.jobs):
            lease.users.remove(job.number)
            return None
        lease.is_ending = True
        return LastUse(tuple(lease.paths), now - lease.since)

    def release(self, key: str, now: float) -> None:
        del self.leases[key]
        self._released_at = now

    def _drop_leases(self, job: Job, now: float) -> None:
        for lease in self._leases_of(job):
            lease.users.remove(job.number)
            if lease.is_ending:
                self._abandoned.append(lease)
        self._end_unused_leases(now)

    def _end_unused_leases(self, now: float) -> None:
        for lease in list(self.leases.values()):
            if lease.users or lease.is_ending or any(lease.is_open_to(job.request) for job in self.jobs):
                continue
            if lease.paths:
                lease.is_ending = True
                self._abandoned.append(lease)
            else:
                self.release(lease.key, now)

    def take_abandoned(self) -> list[ActiveLease]:
        """Return the shared leases whose last user did not delete their objects. The caller must, and release them."""
        abandoned = self._abandoned
        self._abandoned = []
        return abandoned

    def take_giving_way(self) -> list[tuple[Job, Keep, Job]]:
        """Return the kept scenarios that must give way, and to which. The caller deletes their objects.

        It then calls `finish` again for each, which ends its leases.
        """
        giving_way = self._giving_way
        self._giving_way = []
        return giving_way

    def finish(self, job: Job, now: float) -> None:
        """Record that a scenario's worker is done with it. A deferred one goes back into the queue."""
        if job.state is State.DEFERRING:
            job.state = State.QUEUED
            return
        job.state = State.DONE
        job.request = None
        if not job.keep:
            self._drop_leases(job, now)

    def decide(self, now: float) -> list[tuple[Job, Answer]]:
        """Return what to tell which scenario."""
        if self._to_repeat and self._has_settled():
            for job in self._to_repeat:
                self.jobs[self.jobs.index(job)] = Job(
                    job.number, job.requirement, job.seconds, title=job.title, is_repeat=True
                )
            self._to_repeat = []
        before = None
        while before != (states := [(job.state, job.request is None) for job in self.jobs]):
            before = states  # a scenario that pauses frees a worker for one earlier in the queue
            self._pass_through_queue(_Round(now))
        orders = self._orders
        self._orders = []
        return orders

    def _pass_through_queue(self, this_round: _Round) -> None:
        first = [job for job in self.jobs if job.start is Start.FIRST and job.state is State.RUNNING]
        is_first_yet_to_ask = any(job.asked_at is None for job in first)
        # Devices that are leased already should not stand idle.
        for job in sorted(self.jobs, key=lambda job: not (self._leases_of(job) or self._lease_to_join(job))):
            if job.state is State.QUEUED and self._has_too_many_paused(job) and not self._lease_to_join(job):
                continue
            if job.request and (job.start is Start.FIRST or not is_first_yet_to_ask):
                self._consider(job, job.request, this_round)
            elif not job.request and job.state is State.QUEUED and self._may_start(job):
                job.state = State.RUNNING
                self._orders.append((job, Order.START))

    def _may_start(self, job: Job) -> bool:
        if not self._has_free_worker():
            return False
        states = [other.state for other in self.jobs if other.requirement == job.requirement]
        return job.start is not Start.FIRST or all(state in (State.QUEUED, State.DONE) for state in states)

    def _has_too_many_paused(self, job: Job) -> bool:
        paused = [other for other in self.jobs if other.state is State.PAUSED and other.requirement == job.requirement]
        return len(paused) >= MOST_PAUSED

    def _lease_to_join(self, job: Job) -> ActiveLease | None:
        return next((lease for lease in self.leases.values() if lease.is_open_to(job.request)), None)

    def _free_option(self, job: Job, request: LeaseRequest, this_round: _Round) -> Option | None:
        """Return the first option that is free, and that would not delay a scenario earlier in the queue."""
        if request.after_others:
            others = [other for other in self.jobs if other.requirement != job.requirement]
            if any(other.state is not State.DONE for other in others):
                return None
        taken = [*(lease.option for lease in self.leases.values()), *this_round.promised]
        # A scenario that holds a lease ignores reservations, which may be waiting for that very lease.
        reserved = [] if self._leases_of(job) else this_round.reserved
        would_delay = [option for option, free_at in reserved if this_round.now + job.seconds > free_at]
        for option in request.options:
            if lease_table.fits(option, taken) and not any(lease_table.compete(option, one) for one in would_delay):
                return option
        return None

    def _consider(self, job: Job, request: LeaseRequest, this_round: _Round) -> None:
        """Answer a request, or else set aside what it waits for and free its worker."""
        now = this_round.now
        has_worker = job.state is State.RUNNING or (job.state is not State.DEFERRING and self._has_free_worker())
        joined = self._lease_to_join(job)
        option = joined.option if joined else self._free_option(job, request, this_round)
        if option is not None and has_worker:
            lease = joined or ActiveLease(option, request.group, now, now)
            lease.users.add(job.number)
            lease.expected_end = max(lease.expected_end, now + job.seconds)
            self.leases[lease.key] = lease
            self._answer(job, request, Grant(lease.key, request.options.index(option)))
        elif option is not None:
            this_round.promised.append(() if joined else option)
        elif not (possible := self._possible_options(job, request)):
            if has_worker:
                self._answer(job, request, self._refusal(request))
        elif has_worker and self._is_overdue(job, request, now):
            self._answer(job, request, Order.TIME_OUT)
        else:
            self._reserve(possible, this_round)
            if job.state is State.RUNNING:
                self._set_aside(job)

    def _options_beside(self, kept: Iterable[Job], job: Job, request: LeaseRequest) -> list[Option]:
        """Return the options that fit beside the leases of these kept scenarios, and the asking scenario's own."""
        leases = {lease for other in kept for lease in self._leases_of(other)}
        taken = [lease.option for lease in leases.union(self._leases_of(job))]
        return [
            option
            for option in request.options
            if lease_table.fits(option, taken) or not any(lease_table.compete(option, one.option) for one in leases)
        ]

    def _competes(self, job: Job, option: Option) -> bool:
        return any(lease_table.compete(option, lease.option) for lease in self._leases_of(job))

    def _possible_options(self, job: Job, request: LeaseRequest) -> list[Option]:
        """Return the options that can become free. If none can, have kept scenarios give way until one can."""
        kept = self._kept_jobs()
        if possible := self._options_beside(kept, job, request):
            return possible
        # First those that would not have to run again. One failure's objects never give way to another's.
        for with_repeats in [False] if job.is_repeat else [False, True]:
            movable = {
                other: other.keep
                for other in reversed(kept)
                if other.keep and other.keep.gives_way and (with_repeats or not other.keep.repeats)
            }
            for option in self._options_beside([one for one in kept if one not in movable], job, request)[:1]:
                for other, keep in movable.items():
                    if self._competes(other, option):
                        self._give_way(other, keep, job)
                        if possible := self._options_beside(self._kept_jobs(), job, request):
                            return possible
        return []

    def _give_way(self, job: Job, keep: Keep, to: Job) -> None:
        job.keep = None
        self._giving_way.append((job, keep, to))
        if keep.repeats:
            self._to_repeat.append(job)

    def _refusal(self, request: LeaseRequest) -> Refusal:
        in_the_way = [job for job in self._kept_jobs() if any(self._competes(job, one) for one in request.options)]
        keeps = [job.keep for job in in_the_way if job.keep]
        return Refusal(tuple(keep.title for keep in [keep for keep in keeps if not keep.gives_way] or keeps))

    def _is_overdue(self, job: Job, request: LeaseRequest, now: float) -> bool:
        return not request.after_others and now > max(job.asked_at or 0, self._released_at) + self._timeout

    def _reserve(self, options: Iterable[Option], this_round: _Round) -> None:
        """Reserve the option that should be free soonest, and if possible one that nobody has reserved."""

        def is_reserved(option: Option) -> bool:
            return any(lease_table.compete(option, other) for other, _ in this_round.reserved)

        times = [(option, lease_table.expected_free(option, self.leases.values())) for option in options]
        option, free_at = min(times, key=lambda each: (is_reserved(each[0]), each[1]))
        # It cannot have them before the earlier reservations, so it leaves those their time for short scenarios.
        earlier = [at for other, at in this_round.reserved if lease_table.compete(option, other)]
        this_round.reserved.append((option, max([free_at, *earlier])))

    def _set_aside(self, job: Job) -> None:
        if job.may_defer:
            job.state = State.DEFERRING
            job.deferrals += 1
            self._orders.append((job, Order.DEFER))
        else:
            job.state = State.PAUSED

    def _answer(self, job: Job, request: LeaseRequest, answer: Answer) -> None:
        if job.state is State.QUEUED:
            job.answered = (request, answer)
            answer = Order.START
        job.state = State.RUNNING
        job.request = None
        self._orders.append((job, answer))
