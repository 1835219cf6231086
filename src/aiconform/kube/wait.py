"""Polls the cluster until a check passes. Every wait in aiconform goes through here."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from aiconform.errors import Inconclusive, Violation
from aiconform.kube.client import ApiError, Cluster

T = TypeVar("T")
MOST_DEADLINES = 3  # outages may extend a wait to this many times its timeout


class NotYet(Exception):
    """Raised by a check that has not passed yet, with the state that it saw.

    Pass `then` for a bad state that may still recover: if the state lasts for the grace period, `then` is raised.
    `reason` is Kubernetes' own name for the state, such as ContainerCreating, for code that decides by it.
    """

    def __init__(self, state: str, then: Exception | None = None, *, reason: str = "") -> None:
        super().__init__(state)
        self.reason = reason
        self.then = then


class Timeout(Inconclusive):
    """A wait reached its deadline. This is inconclusive, unless the caller turns it into a Violation.

    `reason` is that of the last NotYet.
    """

    def __init__(self, *message: object, reason: str = "", remedy: str = "") -> None:
        super().__init__(*message, remedy=remedy)
        self.reason = reason


def _bad_state(then: Exception | None) -> object:
    """Return a value that identifies a bad state. Each new bad state gets its own grace period.

    For an inconclusive state only the type counts, because its text changes while its cause stays, as from
    ErrImagePull to ImagePullBackOff. A Violation must keep the same text for the whole grace period.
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
    """Call `check` until it stops raising NotYet, and return its result.

    `what` completes the sentence "timed out after 600 s waiting for ...".
    Any other error ends the wait, so an API error is never mistaken for "nothing happened".
    The timeout restarts once `cluster` has recovered from an outage, during which no controller could act.
    A failure that appears shortly before the deadline still gets its grace period, so the wait can be that much longer.
    """
    retried = (NotYet, ApiError) if tolerate_api_errors else (NotYet,)
    began = time.monotonic()
    timer_start = began
    grace = min(grace, seconds)
    state = _bad_state(None)
    state_since = began
    while True:
        try:
            return check()
        except retried as error:
            last = error
            now = time.monotonic()
        if cluster and (outage := cluster.outages.last()).settled > timer_start:
            timer_start = outage.settled
            if outage.ended - began > MOST_DEADLINES * seconds + cluster.retry_seconds:
                raise Inconclusive(
                    f"the API server kept failing while aiconform was waiting for {what}: {outage.what}. "
                    "Run again when it is healthy"
                )
        then = getattr(last, "then", None)
        if _bad_state(then) != state:
            state = _bad_state(then)
            state_since = now
        deadline = timer_start + seconds
        if isinstance(then, Violation):
            deadline += grace
        grace_ends = max(state_since, timer_start) + grace
        if then and now >= min(grace_ends, deadline):
            raise then
        if now >= deadline:
            message = f"timed out after {seconds:g} s waiting for {what}; last state: {last}"
            raise Timeout(message, reason=getattr(last, "reason", "")) from None
        # Poll quickly at first, when an answer is likely, and then more slowly to spare the API server.
        pause(min(0.4 + (now - began) / 15, 3, deadline - now))


def quiet_window(cluster: Cluster, seconds: float) -> Callable[[], bool]:
    """Return a function that reports whether `seconds` have passed. An API server outage restarts the count."""
    opened = time.monotonic()
    return lambda: time.monotonic() >= max(opened, cluster.outages.last().settled) + seconds


@contextlib.contextmanager
def or_fail(what: str) -> Iterator[None]:
    """Turn a Timeout into a Violation. Use it only where the preconditions of the wait are known to be met."""
    try:
        yield
    except Timeout as error:
        raise Violation(f"{what}: {error}") from error
