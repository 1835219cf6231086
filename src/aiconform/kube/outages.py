"""Records the API server's last outage. Controllers were affected by it too, so waits allow them time to recover."""

import contextlib
import json
import math
import os
import threading
import time
from pathlib import Path
from typing import NamedTuple

RECOVERY_SECONDS = 60  # the longest that a controller backs off before it lists again
BACK_OFF = 4  # a controller doubles its delay, with jitter, so the last is at most this many times the outage
OUTAGE_SECONDS = 2  # a shorter failure may have affected only one request


class Outage(NamedTuple):
    """One outage of the API server. The times are monotonic, a clock that all processes of a machine share."""

    settled: float = -math.inf  # when controllers are acting again
    ended: float = -math.inf
    what: str = ""  # the first error


class Outages:
    """The last outage. Given a folder, a run's workers learn of one even if they sent no request during it."""

    def __init__(self, folder: Path | None = None) -> None:
        self._own = Outage()
        self._file = folder / "outage" if folder else None

    def last(self) -> Outage:
        """Return the latest outage that this process saw, or that another worker recorded."""
        with contextlib.suppress(FileNotFoundError):
            if self._file:
                return max(self._own, Outage(*json.loads(self._file.read_bytes())))
        return self._own

    def record(self, what: str, began: float, *, is_general: bool) -> None:
        """Record an outage that has just ended. Other workers learn of it only if it affected the whole server."""
        now = time.monotonic()
        settled = max(now + min(BACK_OFF * (now - began), RECOVERY_SECONDS), self.last().settled)
        self._own = Outage(settled, now, what)
        if self._file and is_general and now - began >= OUTAGE_SECONDS:
            draft = self._file.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
            draft.write_text(json.dumps(self._own))
            draft.replace(self._file)
