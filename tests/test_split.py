"""Checks the false pass and false failure rates that features/ai_inference.feature states."""

import math
import re

import pytest

from aiconform.checks.networking import binomial, error_rate
from aiconform.checks.networking.httproute import TOLERATED_ERRORS
from tests.support import ROOT

(SAMPLE,) = set(map(int, re.findall(r"(\d+) inference requests", (ROOT / "features/ai_inference.feature").read_text())))


def chance_of_passing(n, wanted, real):
    low, high = binomial.bounds(n, wanted)
    return sum(binomial.probabilities(n, real)[low : high + 1])


@pytest.mark.parametrize("n", [SAMPLE, round(SAMPLE * (1 - TOLERATED_ERRORS))])
@pytest.mark.parametrize("share", [0.7, 0.3])
def test_error_rates(n, share):
    assert 1 - chance_of_passing(n, share, share) < 1e-5
    assert chance_of_passing(n, share, share - 0.08) < 1e-4
    assert chance_of_passing(n, share, share + 0.08) < 1e-4


def test_the_distribution_is_binomial():
    assert binomial.probabilities(3, 0.25) == pytest.approx([27 / 64, 27 / 64, 9 / 64, 1 / 64])


@pytest.mark.parametrize(("rate", "wrong_side"), [(0.012, -1), (0.008, 1)])
def test_the_score_of_errors_meets_walds_bound(rate, wrong_side):
    """Each request leaves the mean of 10,000 ** score unchanged, so it reaches 10,000 at most 1 time in 10,000."""
    test = error_rate.TEST
    odds = [10_000 ** (wrong_side * test[step]) for step in ("per_error", "per_reply")]
    assert math.isclose(rate * odds[0] + (1 - rate) * odds[1], 1, abs_tol=1e-12)


def test_a_sample_without_errors_is_large_enough_to_end_the_test():
    ingress = (ROOT / "features/advanced_inference_ingress.feature").read_text()
    for_two_models = 2 * int(re.search(r"(\d+) requests are sent for each model", ingress)[1])
    assert (1 - 0.012) ** min(SAMPLE, for_two_models) < 1e-4
