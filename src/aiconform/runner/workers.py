"""Runs the collected scenarios side by side, in forks of the pytest process.

A fork starts at once and shares its memory, where an xdist worker imports and collects for a second of CPU.
"""

import contextlib
import gc
import os
import shutil
import signal
import time
import traceback

import pytest

from aiconform.errors import Inconclusive, UsageError
from aiconform.framework.journal import Entry
from aiconform.runner.context import Run

WIDTH = 2  # the bytes of a scenario's number in the queue


def _clear_up_after(run: Run, worker: int, status: int) -> None:
    """Its lease died with it, so its pods would hold devices that other scenarios now count on."""
    ending = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
    for path in run.folder.glob("*.journal"):
        entry = Entry.model_validate_json(path.read_bytes())
        if entry.worker == worker and (entry.holding or not entry.finished):
            if not entry.finished:
                entry.scenario = entry.as_of_now(f"the process that ran this scenario {ending}; run it again")
            entry.finished, entry.holding = True, 0
            entry.save(path)
            with contextlib.suppress(Inconclusive, UsageError):
                cluster = run.connect()
                for made in reversed(entry.made):
                    with contextlib.suppress(Inconclusive):  # one refusal must not leave the rest
                        cluster.delete(made)


def _fork(session: pytest.Session, run: Run, queue: int, dead: tuple[int, int] | None = None) -> int:
    if pid := os.fork():
        return pid
    try:
        if dead:
            _clear_up_after(run, *dead)
        while number := os.read(queue, WIDTH):
            item = session.items[int.from_bytes(number)]
            # With its parent as the next item, only the scenario's own fixtures end.
            item.ihook.pytest_runtest_protocol(item=item, nextitem=item.parent)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def run_all(session: pytest.Session, run: Run, jobs: int) -> None:
    """Each worker takes the next scenario when it is free. One that dies costs only the scenario that it had."""
    queue, inlet = os.pipe()
    os.write(inlet, b"".join(number.to_bytes(WIDTH) for number in range(len(session.items))))
    os.close(inlet)
    gc.freeze()  # or the collector would touch, and so copy, every shared page
    alive, spares = {_fork(session, run, queue) for _ in range(min(jobs, len(session.items)))}, len(session.items)
    while alive:
        pid, status = os.waitpid(-1, os.WNOHANG)
        alive.discard(pid)
        if pid and status and (spares := spares - 1) >= 0:
            alive.add(_fork(session, run, queue, (pid, os.waitstatus_to_exitcode(status))))
        if os.getppid() != run.owner:  # the command was killed, and its folder may hold a token
            for pid in alive:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
            shutil.rmtree(run.folder, ignore_errors=True)
            return
        time.sleep(0 if pid else 0.05)
