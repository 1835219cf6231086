"""Each bad state of a wait gets the whole grace period in which to heal."""

import pytest

from aiconform.errors import Inconclusive, Violation
from aiconform.kube.wait import NotYet, Timeout, wait_for

GRACE = 45


def timeline(clock, *phases):
    """Returns a check that goes through phases, each a time until which it lasts and its error, and then succeeds."""

    def check():
        for until, error in phases:
            if clock.elapsed < until:
                raise NotYet("not yet", error)
        return "healed"

    return check


@pytest.mark.parametrize("deadline", [GRACE, 600])
@pytest.mark.parametrize("before", [Inconclusive("restarting"), Violation("red is split"), None], ids=repr)
def test_a_failure_that_follows_another_state_may_still_heal(clock, before, deadline):
    check = timeline(clock, (40, before), (80, Violation("blue is split")))
    assert wait_for("x", check, deadline, grace=GRACE) == "healed"


@pytest.mark.parametrize("deadline", [GRACE, 600])
def test_a_failure_is_raised_once_it_has_lasted_for_the_grace_period(clock, deadline):
    check = timeline(clock, (40, Inconclusive("restarting")), (1000, Violation("split")))
    with pytest.raises(Violation, match="split"):
        wait_for("x", check, deadline, grace=GRACE)
    assert 40 + GRACE <= clock.elapsed <= 40 + GRACE + 6


def test_an_excuse_whose_words_change_still_ends_the_wait_early(clock):
    phases = [(second, Inconclusive(f"back-off {second}")) for second in range(1000)]
    with pytest.raises(Inconclusive, match="back-off"):
        wait_for("x", timeline(clock, *phases), 600, grace=GRACE)
    assert clock.elapsed <= GRACE + 3


def test_a_failure_whose_words_change_ends_soon_after_the_deadline(clock):
    phases = [(second, Violation(f"split {second}")) for second in range(1000)]
    with pytest.raises(Violation, match="split"):
        wait_for("x", timeline(clock, *phases), 100, grace=GRACE)
    assert clock.elapsed <= 100 + GRACE + 1


def test_a_brief_failure_at_the_deadline_is_only_a_timeout(clock):
    check = timeline(clock, (95, None), (110, Violation("split")), (1000, None))
    with pytest.raises(Timeout):
        wait_for("x", check, 100, grace=GRACE)


def test_an_excuse_at_the_deadline_is_given_at_once(clock):
    check = timeline(clock, (95, None), (1000, Inconclusive("out of stock")))
    with pytest.raises(Inconclusive, match="out of stock"):
        wait_for("x", check, 100, grace=GRACE)
    assert clock.elapsed < 101
