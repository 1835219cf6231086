"""Runs the collected scenarios in parallel, in worker processes.

On Linux a worker is a fork, which starts at once and shares memory. macOS's system libraries can crash in a fork,
when it resolves a name or asks for a proxy. There each worker is a new pytest, which takes a second to collect.
"""

import contextlib
import gc
import os
import shutil
import signal
import sys
import time
import traceback
from typing import NoReturn

import pytest

from aiconform.errors import Inconclusive, UsageError
from aiconform.framework.journal import Entry
from aiconform.runner.context import Run

WIDTH = 2  # the bytes of a scenario's number in the queue


def _clear_up_after(run: Run, worker: int, status: int) -> None:
    """Finish a dead worker's journal, and delete its objects.

    Its lease ended when it died, so its pods would keep devices that other scenarios now expect to be free.
    """
    ending = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
    for path in run.folder.glob("*.journal"):
        entry = Entry.model_validate_json(path.read_bytes())
        if entry.worker == worker and (entry.holding or not entry.finished):
            if not entry.finished:
                entry.scenario = entry.as_of_now(f"the process that ran this scenario {ending}; run it again")
            entry.finished = True
            entry.holding = 0
            entry.save(path)
            with contextlib.suppress(Inconclusive, UsageError):
                cluster = run.connect()
                for made in reversed(entry.made):
                    with contextlib.suppress(Inconclusive):  # one failed delete must not stop the rest
                        cluster.delete(made)


def work(session: pytest.Session, run: Run, queue: int, *dead: int) -> NoReturn:
    """Run scenarios from the queue until it is empty, and exit.

    `dead` is the pid and exit status of the worker that this one replaces, which it first cleans up after.
    """
    try:
        if dead:
            _clear_up_after(run, *dead)
        while number := os.read(queue, WIDTH):
            item = session.items[int.from_bytes(number)]
            # With its parent as the next item, only the scenario's own fixtures are torn down.
            item.ihook.pytest_runtest_protocol(item=item, nextitem=item.parent)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def _start(session: pytest.Session, run: Run, queue: int, *dead: int) -> int:
    """Start a worker, and return its pid."""
    if not session.config.getoption("--aiconform-spawn"):
        return os.fork() or work(session, run, queue, *dead)
    os.set_inheritable(queue, True)
    option = f"--aiconform-worker={','.join(map(str, (queue, *dead)))}"
    argv = [sys.executable, "-m", "pytest", *session.config.invocation_params.args, option]
    return os.posix_spawn(sys.executable, argv, os.environ)


def run_all(session: pytest.Session, run: Run, jobs: int) -> None:
    """Run every scenario, `jobs` at a time. A worker that dies is replaced, and loses only its current scenario."""
    queue, write_end = os.pipe()
    os.write(write_end, b"".join(number.to_bytes(WIDTH) for number in range(len(session.items))))
    os.close(write_end)
    gc.freeze()  # or the garbage collector would touch, and so copy, every shared page
    alive = {_start(session, run, queue) for _ in range(min(jobs, len(session.items)))}
    replacements_left = len(session.items)
    while alive:
        pid, status = os.waitpid(-1, os.WNOHANG)
        alive.discard(pid)
        if pid and status and replacements_left > 0:
            replacements_left -= 1
            alive.add(_start(session, run, queue, pid, os.waitstatus_to_exitcode(status)))
        if os.getppid() != run.owner:  # the command was killed, and its folder may hold a token
            for pid in alive:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
            shutil.rmtree(run.folder, ignore_errors=True)
            return
        time.sleep(0 if pid else 0.05)
