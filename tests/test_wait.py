import time

import pytest

from aiconform.errors import Inconclusive
from aiconform.kube.client import ApiError
from aiconform.kube.wait import NotYet, Timeout, wait_for


def sequence(*states):
    remaining = list(states)

    def check():
        state = remaining.pop(0) if len(remaining) > 1 else remaining[0]
        if isinstance(state, Exception):
            raise state
        return state

    return check


def test_a_missed_deadline_gives_the_last_state():
    with pytest.raises(Timeout, match=r"waited 0\.3 s for rain; last seen: cloud"):
        wait_for("rain", sequence(NotYet("sun"), NotYet("cloud")), 0.3)


def test_an_api_error_voids_the_wait():
    with pytest.raises(ApiError):
        wait_for("x", sequence(NotYet("a"), ApiError("GET /", 500, "oops"), "done"), 5)


def test_a_bad_state_that_lasts_fails_fast():
    began = time.monotonic()
    with pytest.raises(Inconclusive, match="will not pull"):
        wait_for("x", sequence(NotYet("back-off", Inconclusive("will not pull"))), 60, grace=0.2)
    assert time.monotonic() - began < 5


def test_a_bad_state_may_heal_within_the_grace_period():
    assert wait_for("x", sequence(NotYet("back-off", Inconclusive("no")), "done"), 60, grace=30) == "done"
