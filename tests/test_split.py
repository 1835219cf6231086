"""Checks the false pass and false failure rates that features/ai_inference.feature states."""

import re

import pytest

from aiconform.checks.networking import binomial
from aiconform.checks.networking.traffic_split import TOLERATED_ERRORS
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
