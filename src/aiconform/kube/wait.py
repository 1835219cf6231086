"""The one way to wait for a cluster."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from aiconform.errors import Inconclusive, Violation
from aiconform.kube.client import ApiError, Cluster

T = TypeVar("T")
MOST_DEADLINES = 3


class NotYet(Exception):
    """Raised by a check, with the state that it saw.

    With `then`, the state is a bad one that may yet heal: if it lasts for the grace period, `then` is raised.
    `reason` is Kubernetes' own name for the state, such as ContainerCreating, for code that decides by it.
    """

    def __init__(self, state: str, then: Exception | None = None, *, reason: str = "") -> None:
        super().__init__(state)
        self.reason = reason
        self.then = then


class Timeout(Inconclusive):
    """A missed deadline judges nothing by itself. A caller whose preconditions held may turn it into a Violation."""


def _bad_state(then: Exception | None) -> object:
    """Returns what tells one bad state from another, each of which gets a grace period of its own.

    The text of an excuse changes while its cause stays, as from ErrImagePull to ImagePullBackOff, so only its type
    counts. A failure must have lasted as it is worded.
    """
    return str(then) if isinstance(then, Violation) else type(then)


def wait_for(
    what: str,
    check: Callable[[], T],
    seconds: float,
    *,
    grace: float = 0,
    tolerate_api_errors: bool = False,
    cluster: Cluster | None = None,
    pause: Callable[[float], object] = time.sleep,
) -> T:
    """Repeats `check` until it returns. Any error but NotYet ends it, so an API error is never taken for quiet.

    The clock starts again once `cluster` has settled after outage, in which no controller could act.
    A failure that appears shortly before the deadline still gets its grace period, so the wait can be that much longer.
    """
    passing = (NotYet, ApiError) if tolerate_api_errors else (NotYet,)
    began = since = time.monotonic()
    grace = min(grace, seconds)
    state = _bad_state(None)
    state_since = began
    while True:
        try:
            return check()
        except passing as error:
            last, now = error, time.monotonic()
        if cluster and (outage := cluster.outages.last()).settled > since:
            since = outage.settled
            if outage.ended - began > MOST_DEADLINES * seconds + cluster.retry_seconds:
                raise Inconclusive(f"the API server kept failing while the suite waited for {what}: {outage.what}")
        then = getattr(last, "then", None)
        if _bad_state(then) != state:
            state = _bad_state(then)
            state_since = now
        deadline = since + seconds
        if isinstance(then, Violation):
            deadline += grace
        if then and now >= min(max(state_since, since) + grace, deadline):
            raise then
        if now >= deadline:
            raise Timeout(f"timed out after {seconds:g} s waiting for {what}; last state: {last}") from None
        # Quick while an answer is likely soon, then gentle on the API server.
        pause(min(0.4 + (now - began) / 15, 3, deadline - now))


def quiet_window(cluster: Cluster, seconds: float) -> Callable[[], bool]:
    """Returns a function that says whether it is over. It opens anew once the API server has settled after outage."""
    opened = time.monotonic()
    return lambda: time.monotonic() >= max(opened, cluster.outages.last().settled) + seconds


@contextlib.contextmanager
def or_fail(what: str) -> Iterator[None]:
    """For a wait whose preconditions held, so that missing its deadline is the platform's failure."""
    try:
        yield
    except Timeout as error:
        raise Violation(f"{what}: {error}") from error
