"""The probe: `python3 -m probe VERB ORDERS`, run in a stock Python image. It uses the standard library alone."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Answer = Callable[[Json], None]


def signal() -> str:
    """The pod's signal annotation. It is how the suite steers a running probe, with no exec."""
    return Path(__file__).with_name("signal").read_text()


def signals() -> Iterator[str]:
    last = None
    while True:
        if (now := signal()) != last:
            yield (last := now)
        time.sleep(0.1)


def until(deadline: float, problem: Callable[[], str]) -> str:
    """Repeats until there is no problem or no time. Returns the last problem."""
    while (last := problem()) and time.monotonic() < deadline:
        time.sleep(0.2)
    return last
