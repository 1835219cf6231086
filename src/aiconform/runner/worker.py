"""A worker process. It runs the scenarios that its parent sends it, and asks the parent for their leases."""

import contextlib
import os
import re
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import NoReturn

import pytest

from aiconform.errors import Inconclusive, UsageError
from aiconform.framework.journal import Entry
from aiconform.kube.wait import NotYet, Timeout, wait_for
from aiconform.runner import kept
from aiconform.runner.context import Run
from aiconform.runner.lease_requests import (
    BUSY,
    Deferred,
    Grant,
    Keep,
    LastUse,
    LeaseRequest,
    Meanwhile,
    NotRun,
    Refusal,
)
from aiconform.runner.scheduler import Answer, Order

MEANWHILE_SECONDS = 3
IS_REPEAT = pytest.StashKey[bool]()


@dataclass(frozen=True)
class RunScenario:
    """The parent's order to run one of the collected scenarios."""

    number: int
    is_repeat: bool = False  # it has its result, and runs again only for --keep


@dataclass(frozen=True)
class DeleteObjects:
    """The parent's order to delete the objects of a shared lease."""

    paths: tuple[str, ...]


@dataclass(frozen=True)
class CleanUpAfter:
    """The parent's order to finish a dead worker's journal, and to delete its objects."""

    pid: int
    status: int


@dataclass(frozen=True)
class GiveWay:
    """The parent's order to delete a kept scenario's objects, because another scenario cannot run beside them."""

    prefix: str


Task = RunScenario | DeleteObjects | CleanUpAfter | GiveWay


class ParentBroker:
    """Asks the parent for leases. Each message is the name of one of its `on_` methods, and the arguments."""

    runs_others_meanwhile = True

    def __init__(self, parent: Connection, timeout: float) -> None:
        self._parent = parent
        self._timeout = timeout

    def acquire(self, request: LeaseRequest, *, may_defer: bool, meanwhile: Meanwhile = None) -> Grant:
        self._parent.send(("ask", request, may_defer))
        try:
            while meanwhile and not self._parent.poll(MEANWHILE_SECONDS):
                meanwhile()
        finally:  # an answer that is left unread would be taken for the next task
            answer: Answer = self._parent.recv()
        if isinstance(answer, Grant):
            return answer
        if isinstance(answer, Refusal):
            raise NotRun.beside(answer.titles, request.what)
        if answer is Order.DEFER:
            raise Deferred(request.what)
        raise Timeout(
            f"timed out waiting for {request.what}: {BUSY}, and none has released any for {self._timeout:g} s. "
            "If they are only slow, raise timeouts.lease in the config"
        )

    def delete_at_end(self, key: str, path: str) -> None:
        self._parent.send(("delete_at_end", key, path))

    def leave(self, key: str) -> LastUse | None:
        self._parent.send(("leave", key))
        last_use: LastUse | None = self._parent.recv()
        return last_use

    def release(self, key: str) -> None:
        self._parent.send(("release", key))

    def keep(self, keep: Keep) -> None:
        self._parent.send(("keep", keep))

    @contextlib.contextmanager
    def idle(self) -> Iterator[None]:
        self._parent.send(("idle", True))
        try:
            yield
        finally:
            self._parent.send(("idle", False))


def _delete(run: Run, paths: list[str]) -> None:
    """Delete objects, and wait until the pods and claims among them are gone, which frees their devices."""

    def gone() -> None:
        for path in paths:
            if re.search("/(pods|resourceclaims)/", path) and cluster.find(path):
                raise NotYet(f"{path} still exists")

    with contextlib.suppress(Inconclusive, UsageError):
        cluster = run.connect()
        for path in reversed(paths):
            with contextlib.suppress(Inconclusive):  # one failed delete must not stop the rest
                cluster.delete(path)
        wait_for("the deleted pods to be gone", gone, run.config.timeouts.release)


def _clean_up_after(run: Run, dead: CleanUpAfter) -> None:
    """Its pods would otherwise keep the devices that the next scenarios are about to lease."""
    ending = f"was killed by signal {-dead.status}" if dead.status < 0 else f"ended with status {dead.status}"
    for path in run.folder.glob("*.journal"):
        entry = Entry.model_validate_json(path.read_bytes())
        if entry.worker == dead.pid and (entry.holding or not entry.finished):
            if not entry.finished:
                entry.scenario = entry.as_of_now(f"the process that ran this scenario {ending}; run it again")
            entry.finished = True
            entry.holding = 0
            entry.save(path)
            _delete(run, entry.made)


def work(session: pytest.Session, run: Run, parent: Connection) -> NoReturn:
    """Carry out the parent's orders until it sends None, and exit."""
    try:
        run.use_broker(ParentBroker(parent, run.config.timeouts.lease))
        while task := parent.recv():
            if isinstance(task, RunScenario):
                item = session.items[task.number]
                item.stash[IS_REPEAT] = task.is_repeat
                # With the session as the next item, its fixtures stay, and the next scenario may be in any module.
                item.ihook.pytest_runtest_protocol(item=item, nextitem=session)
            elif isinstance(task, DeleteObjects):
                _delete(run, list(task.paths))
            elif isinstance(task, GiveWay):
                kept.give_way(run, task.prefix)
            else:
                _clean_up_after(run, task)
            parent.send(("done",))
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
