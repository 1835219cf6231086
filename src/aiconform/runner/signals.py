"""Handles Ctrl-C and SIGTERM. The first stops the scenarios, and still reports and cleans up. A second exits."""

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
    """Run `work` in a daemon thread. Unlike an executor's thread, it does not keep the command from exiting."""
    future: Future[T] = Future()

    def do() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=do, daemon=True).start()
    return future


class Stop:
    """A flag that is true once a signal has arrived."""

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
        """Handle SIGINT, SIGTERM and SIGHUP until the block ends."""
        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # it is ignored under nohup
            numbers.append(signal.SIGHUP)
        before = {number: signal.signal(number, self._handle) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def bounded(self, work: Callable[[], T], seconds: float = 0) -> T:
        """Run `work`, but give up `seconds` after a signal, since an unresponsive server can take minutes."""
        future = in_background(work)
        while not wait([future], 0.05).done:
            if self._at is not None and time.monotonic() > self._at + seconds:
                raise Inconclusive("the run was interrupted, so aiconform stopped waiting for the cluster")
        return future.result()
