"""A clock that moves only when the code under test sleeps."""

import heapq
import itertools
import threading
import time

from aiconform.kube.wait import wait_for

LONGEST_TEST = 100_000  # seconds on this clock


class Clock:
    def __init__(self):
        self.began = self.now = 10_000.0
        self.on_tick = []
        self._timers = []
        self._order = itertools.count()

    @property
    def elapsed(self):
        return self.now - self.began

    def install(self, monkeypatch):
        """Replaces `time.monotonic` and `time.sleep` for the calling thread. Other threads keep the real ones."""
        owner = threading.get_ident()
        real_monotonic = time.monotonic
        real_sleep = time.sleep

        def monotonic():
            return self.now if threading.get_ident() == owner else real_monotonic()

        def sleep(seconds):
            return self.sleep(seconds) if threading.get_ident() == owner else real_sleep(seconds)

        monkeypatch.setattr(time, "monotonic", monotonic)
        monkeypatch.setattr(time, "sleep", sleep)
        monkeypatch.setitem(wait_for.__kwdefaults__, "pause", sleep)  # bound when the function was defined

    def after(self, seconds, action):
        """Calls `action` once, this many seconds from now."""
        heapq.heappush(self._timers, (self.now + seconds, next(self._order), action))

    def sleep(self, seconds):
        # Like a real sleep it takes some time, so that a loop which waits for a deadline passes it.
        self.now += max(seconds, 0.001)
        if self.elapsed > LONGEST_TEST:
            raise SystemExit("the code under test waits without end")
        while self._timers and self._timers[0][0] <= self.now:
            heapq.heappop(self._timers)[2]()
        for listener in self.on_tick:
            listener()
