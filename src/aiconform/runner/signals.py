"""Ctrl-C and SIGTERM. The first ends the scenarios, and leaves time to report and sweep. A second ends the command."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import TypeVar

from aiconform.errors import Inconclusive

T = TypeVar("T")


def in_background(work: Callable[[], T]) -> "Future[T]":
    """Unlike an executor's, its thread does not keep the command from ending."""
    future: Future[T] = Future()

    def do() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=do, daemon=True).start()
    return future


class Stop:
    """True once a signal has come."""

    def __init__(self) -> None:
        self._at: float | None = None

    def __bool__(self) -> bool:
        return self._at is not None

    def _handle(self, *_: object) -> None:
        if self:
            raise KeyboardInterrupt
        self._at = time.monotonic()

    @contextlib.contextmanager
    def on_signal(self) -> Iterator[None]:
        hang_up = [signal.SIGHUP] * (signal.getsignal(signal.SIGHUP) != signal.SIG_IGN)  # unless under nohup
        before = {number: signal.signal(number, self._handle) for number in (signal.SIGINT, signal.SIGTERM, *hang_up)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def bounded(self, work: Callable[[], T], seconds: float = 0) -> T:
        """Gives up on `work` this long after a signal, since a server that does not answer can take minutes."""
        future = in_background(work)
        while not wait([future], 0.05).done:
            if self._at is not None and time.monotonic() > self._at + seconds:
                raise Inconclusive("the run was interrupted, and the cluster did not finish in time")
        return future.result()
