"""The one way to wait for a cluster."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

import tenacity

from aiconform.errors import Inconclusive, Violation
from aiconform.kube.client import ApiError

T = TypeVar("T")


class NotYet(Exception):
    """Raised by a check, with the state that it saw.

    With `then`, the state is a bad one that may yet heal: if it lasts for the grace period, `then` is raised.
    """

    def __init__(self, state: str, then: Exception | None = None) -> None:
        super().__init__(state)
        self.then = then


class Timeout(Inconclusive):
    """A missed deadline judges nothing by itself. A caller whose preconditions held may turn it into a Violation."""


def wait_for(
    what: str, check: Callable[[], T], seconds: float, *, grace: float = 0, tolerate_api_errors: bool = False
) -> T:
    """Repeats `check` until it returns. Any error but NotYet ends it, so an API error is never taken for quiet."""
    passing = (NotYet, ApiError) if tolerate_api_errors else (NotYet,)
    bad_since: float | None = None

    def fail_fast(attempt: tenacity.RetryCallState) -> None:
        nonlocal bad_since
        then = getattr(attempt.outcome and attempt.outcome.exception(), "then", None)
        bad_since = (bad_since or time.monotonic()) if then else None
        if (
            then
            and bad_since
            and time.monotonic() - bad_since >= min(grace, seconds - (attempt.seconds_since_start or 0))
        ):
            raise then

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(passing),
        stop=tenacity.stop_after_delay(seconds),
        # Quick while an answer is likely soon, then gentle on the API server.
        wait=lambda attempt: min(0.25 + (attempt.seconds_since_start or 0) / 20, 3),
        after=fail_fast,
        reraise=True,
    )
    try:
        return retrying(check)
    except passing as last:
        raise Timeout(f"waited {seconds:g} s for {what}; last seen: {last}") from None


@contextlib.contextmanager
def or_fail(what: str) -> Iterator[None]:
    """For a wait whose preconditions held, so that missing its deadline is the platform's failure."""
    try:
        yield
    except Timeout as error:
        raise Violation(f"{what}: {error}") from error
