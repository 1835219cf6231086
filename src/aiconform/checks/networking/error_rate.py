"""Decides whether too many requests fail, by Wald's sequential probability ratio test.

A few thousand requests cannot tell 0.8% of errors from 1.2%. So a sample that has errors grows until it can.
The probe computes the same score from `TEST`, in order to know when to stop.
"""

import math

GOOD = 0.008
BAD = 0.012
WRONG_VERDICT_RATE = 1e-4  # the most that a steady rate of GOOD fails, and that a steady rate of BAD passes
MOST_EXTRA_REQUESTS = 60_000  # a rate between the two may never be decided

_BOUND = -math.log(WRONG_VERDICT_RATE)
TEST = {
    "per_error": math.log(BAD / GOOD) / _BOUND,
    "per_reply": math.log((1 - BAD) / (1 - GOOD)) / _BOUND,
    "most": MOST_EXTRA_REQUESTS,
}


def score(errors: int, sent: int) -> float:
    """Return 1 or more if the error rate is too high, and -1 or less if it is not. In between, it is undecided."""
    if not errors:
        return -1
    return errors * TEST["per_error"] + (sent - errors) * TEST["per_reply"]
