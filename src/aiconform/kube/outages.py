"""When the API server last came back from failing. Controllers will have met that failure too."""

import contextlib
import json
import math
import os
import threading
import time
from pathlib import Path
from typing import NamedTuple

RECOVERY_SECONDS = 60  # the longest that a controller backs off before it lists again
BACK_OFF = 4  # it doubles its pauses, with jitter, so the last is at most this many times the outage
OUTAGE_SECONDS = 2  # anything shorter may have befallen one request alone


class Outage(NamedTuple):
    """The times are monotonic, which all processes of a machine share."""

    settled: float = -math.inf  # when controllers are acting again
    ended: float = -math.inf
    what: str = ""


class Outages:
    """With a folder, a run's workers hear of an outage even if they sent no request during it."""

    def __init__(self, folder: Path | None = None) -> None:
        self._own, self._file = Outage(), folder and folder / "outage"

    def last(self) -> Outage:
        with contextlib.suppress(FileNotFoundError):
            if self._file:
                return max(self._own, Outage(*json.loads(self._file.read_bytes())))
        return self._own

    def record(self, what: str, began: float, *, is_general: bool) -> None:
        now = time.monotonic()
        settled = max(now + min(BACK_OFF * (now - began), RECOVERY_SECONDS), self.last().settled)
        self._own = Outage(settled, now, what)
        if self._file and is_general and now - began >= OUTAGE_SECONDS:
            draft = self._file.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
            draft.write_text(json.dumps(self._own))
            draft.replace(self._file)
