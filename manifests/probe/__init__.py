"""The program that aiconform's pods run: `python3 -m probe VERB ARGS`, where ARGS is a JSON object.

It runs in a stock Python image, so it uses only the standard library. That image has no bytecode, so each pod compiles
every module that it imports. The probe therefore does without the large `typing`, `dataclasses` and `logging`.
"""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

TYPE_CHECKING = False  # a type checker takes this as true
if TYPE_CHECKING:
    from typing import Any as Any
else:
    Any = object

Json = dict[str, Any]
Answer = Callable[[Json], None]  # prints a result to the pod's log, where aiconform reads it


def signal() -> str:
    """Return the pod's signal annotation, with which aiconform controls a running probe without `kubectl exec`."""
    return Path(__file__).with_name("signal").read_text()


def signals() -> Iterator[str]:
    """Yield the pod's signal annotation now, and again whenever it changes."""
    last = None
    while True:
        current = signal()
        if current != last:
            last = current
            yield current
        time.sleep(0.1)


def until(deadline: float, problem: Callable[[], str]) -> str:
    """Call `problem` until it returns "" or the deadline passes, and return its last result."""
    while (last := problem()) and time.monotonic() < deadline:
        time.sleep(0.2)
    return last
