"""The parent of the worker processes. It starts them, and passes messages between them and the scheduler.

On Linux a worker is a fork, which starts at once and shares memory. macOS's system libraries can crash in a fork,
when it resolves a name or asks for a proxy. There each worker is a new pytest, which takes a second to collect.
"""

import contextlib
import functools
import gc
import math
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe, wait

import pytest

from aiconform.runner import worker
from aiconform.runner.context import Run
from aiconform.runner.lease_requests import Keep, LeaseRequest
from aiconform.runner.scheduler import Job, Order, Scheduler, State
from aiconform.runner.worker import CleanUpAfter, DeleteObjects, GiveWay, RunScenario, Task

SPARE_WORKERS = 1  # more than this many without a task exit, to give their memory back
# A fork comes to copy most of the pages that it shared, so it is replaced after this many scenarios.
SCENARIOS_PER_FORK = 2


@dataclass(eq=False)
class _Worker:
    """A worker process, and what it is doing."""

    pid: int
    connection: Connection
    job: Job | None = None
    scenarios_left: float = math.inf
    when_done: Callable[[float], None] | None = None  # it is given the time; None if the worker has no task

    def send(self, message: object) -> None:
        with contextlib.suppress(ConnectionError):  # its death is dealt with when its connection is next read
            self.connection.send(message)


class _Parent:
    """Runs scenarios in workers, as the scheduler says. A worker that dies loses only its current scenario."""

    def __init__(self, session: pytest.Session, run: Run, scheduler: Scheduler) -> None:
        self._session = session
        self._run = run
        self._scheduler = scheduler
        self._workers: list[_Worker] = []

    def _start_worker(self) -> _Worker:
        ours, theirs = Pipe()
        config = self._session.config
        is_spawned = config.getoption("--aiconform-spawn")
        if is_spawned:
            os.set_inheritable(theirs.fileno(), True)
            arguments = [*config.invocation_params.args, f"--aiconform-worker={theirs.fileno()}"]
            pid = os.posix_spawn(sys.executable, [sys.executable, "-m", "pytest", *arguments], os.environ)
        elif not (pid := os.fork()):
            for connection in (ours, *(other.connection for other in self._workers)):
                connection.close()
            worker.work(self._session, self._run, theirs)
        theirs.close()
        self._workers.append(_Worker(pid, ours, scenarios_left=math.inf if is_spawned else SCENARIOS_PER_FORK))
        return self._workers[-1]

    def _spare_workers(self) -> list[_Worker]:
        return [each for each in self._workers if not each.when_done]

    def _assign(self, task: Task, when_done: Callable[[float], None], job: Job | None = None) -> None:
        chosen = next(iter(self._spare_workers()), None) or self._start_worker()
        chosen.job = job
        chosen.when_done = when_done
        chosen.send(task)

    def _remove(self, gone: _Worker) -> int:
        """Wait for a worker's process to end, and return its exit status."""
        self._workers.remove(gone)
        gone.connection.close()
        return os.waitstatus_to_exitcode(os.waitpid(gone.pid, 0)[1])

    def _dismiss(self, spare: _Worker) -> None:
        spare.send(None)
        self._remove(spare)

    def _carry_out_decisions(self) -> None:
        scheduler = self._scheduler
        for job, answer in scheduler.decide(time.monotonic()):
            if answer is Order.START:
                self._assign(RunScenario(job.number, job.is_repeat), functools.partial(scheduler.finish, job), job)
            else:
                for asker in (each for each in self._workers if each.job is job):
                    asker.send(answer)
        for job, keep, _ in scheduler.take_giving_way():
            self._assign(GiveWay(keep.prefix), functools.partial(scheduler.finish, job))
        for lease in scheduler.take_abandoned():
            self._assign(DeleteObjects(tuple(lease.paths)), functools.partial(scheduler.release, lease.key))
        for spare in self._spare_workers()[SPARE_WORKERS:]:
            self._dismiss(spare)

    def on_ask(self, sender: _Worker, request: LeaseRequest, may_defer: bool) -> None:
        assert sender.job
        self._scheduler.ask(sender.job, request, may_defer, time.monotonic())

    def on_delete_at_end(self, sender: _Worker, key: str, path: str) -> None:
        if path not in (paths := self._scheduler.leases[key].paths):
            paths.append(path)

    def on_leave(self, sender: _Worker, key: str) -> None:
        assert sender.job
        sender.send(self._scheduler.leave(sender.job, key, time.monotonic()))

    def on_release(self, sender: _Worker, key: str) -> None:
        self._scheduler.release(key, time.monotonic())

    def on_keep(self, sender: _Worker, keep: Keep) -> None:
        assert sender.job
        sender.job.keep = keep

    def on_idle(self, sender: _Worker, is_idle: bool) -> None:
        assert sender.job
        sender.job.state = State.IDLE if is_idle else State.RUNNING

    def on_done(self, sender: _Worker) -> None:
        assert sender.when_done
        sender.when_done(time.monotonic())
        if sender.job and sender.job.state is State.DONE:
            sender.scenarios_left -= 1
        sender.job = None
        sender.when_done = None
        if not sender.scenarios_left:
            self._dismiss(sender)

    def _on_death(self, dead: _Worker) -> None:
        """Have another worker delete the dead one's objects. Its leases last until then."""
        status = self._remove(dead)
        if dead.job and dead.when_done:
            dead.job.state = State.RUNNING
            dead.job.request = None
            self._assign(CleanUpAfter(dead.pid, status), dead.when_done)
        elif dead.when_done:
            dead.when_done(time.monotonic())

    def _read(self, sender: _Worker) -> None:
        try:
            name, *arguments = sender.connection.recv()
        except (EOFError, OSError):
            self._on_death(sender)
        else:
            getattr(self, f"on_{name}")(sender, *arguments)

    def run(self) -> None:
        """Run until every scenario has ended, or the command that started this process has."""
        try:
            while not self._scheduler.is_done and os.getppid() == self._run.owner:
                self._carry_out_decisions()
                readable = wait([each.connection for each in self._workers], 0.25)
                for sender in [each for each in self._workers if each.connection in readable]:
                    self._read(sender)
        finally:
            for left in list(self._workers):
                os.kill(left.pid, signal.SIGKILL)
                self._remove(left)


def run_all(
    session: pytest.Session,
    run: Run,
    jobs: int,
    describe: Callable[[int, pytest.Item], Job] = lambda number, _: Job(number),
) -> None:
    """Run every scenario, `jobs` at a time. `describe` returns what the scheduler needs to know of one."""
    queue = [describe(number, item) for number, item in enumerate(session.items)]
    gc.freeze()  # or the garbage collector would touch, and so copy, every shared page
    _Parent(session, run, Scheduler(queue, jobs, run.config.timeouts.lease)).run()
    if os.getppid() != run.owner:  # the command was killed, and its folder may hold a token
        shutil.rmtree(run.folder, ignore_errors=True)
