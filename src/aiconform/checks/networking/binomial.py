"""The statistics of a weighted split: one sample, judged against exact binomial bounds."""

import math
from itertools import accumulate

FALSE_FAILURE_RATE = 1e-5  # per sample, so a whole run stays well under 1 in 10,000


def probabilities(n: int, share: float) -> list[float]:
    """Return the probability of each count from 0 to `n`, when each request has the probability `share`."""

    def log_choose(k: int) -> float:
        return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)

    return [math.exp(log_choose(k) + k * math.log(share) + (n - k) * math.log1p(-share)) for k in range(n + 1)]


def bounds(n: int, share: float) -> tuple[int, int]:
    """Return the fewest and the most of `n` requests that a correct random balancer sends to a backend.

    `share` is the backend's part of the total weight. A count falls outside the bounds at most at FALSE_FAILURE_RATE.
    """
    chances = probabilities(n, share)
    low = sum(tail <= FALSE_FAILURE_RATE / 2 for tail in accumulate(chances))
    high = n - sum(tail <= FALSE_FAILURE_RATE / 2 for tail in accumulate(reversed(chances)))
    return low, high
