import itertools

import pytest

from aiconform.errors import Inconclusive, Skip, Violation
from aiconform.kube.client import ApiError
from aiconform.kube.wait import Timeout
from aiconform.report.model import Scenario
from aiconform.runner.plugin import outcome_of
from aiconform.runner.selection import Selected
from aiconform.runner.verdicts import exit_code, judge


def requirement(*outcomes, level="MUST", deciding=True, waiver=None, strict=False, advisory=(), absent=False):
    scenarios = [Scenario(name="s", outcome=outcome, reason="why", absent=absent) for outcome in outcomes]
    scenarios += [Scenario(name="a", outcome=outcome, reason="why", advisory=True) for outcome in advisory]
    return judge(Selected("dra_support", level, deciding, waiver), scenarios, strict)


def test_every_mix_of_up_to_three_outcomes():
    for size in range(4):
        for mix in itertools.product(["passed", "failed", "inconclusive", "skipped"], repeat=size):
            verdict = requirement(*mix).verdict
            assert (verdict == "failed") == ("failed" in mix)
            assert (verdict == "passed") == (set(mix) - {"skipped"} == {"passed"})
            assert verdict in ("passed", "failed", "inconclusive")


def test_an_advisory_failure_is_a_finding_unless_strict():
    lenient = requirement("passed", advisory=["failed"])
    assert (lenient.verdict, lenient.findings) == ("passed", ["a: why"])
    assert requirement("passed", advisory=["failed"], strict=True).verdict == "failed"
    assert requirement("skipped", advisory=["passed"]).verdict == "inconclusive"


@pytest.mark.parametrize(("level", "verdict"), [("MUST", "failed"), ("SHOULD", "not-offered")])
def test_a_missing_capability_fails_only_a_must(level, verdict):
    assert requirement("failed", "inconclusive", level=level, absent=True).verdict == verdict


@pytest.mark.parametrize(
    ("requirements", "code"),
    [
        ([requirement("passed"), requirement(waiver="no autoscaler")], 0),
        ([requirement("passed"), requirement("failed", deciding=False)], 0),
        ([requirement("failed"), requirement("inconclusive")], 1),
        ([requirement("passed"), requirement()], 3),
        ([requirement("passed"), requirement("failed", level="SHOULD", absent=True)], 3),
        ([requirement(waiver="no autoscaler")], 3),
        ([requirement("passed", deciding=False)], 3),
        ([], 3),
    ],
)
def test_exit_status(requirements, code):
    assert exit_code(requirements, interrupted=False) == code


def test_an_interrupted_run_never_exits_0():
    assert exit_code([requirement("passed")], interrupted=True) == 3


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        (Violation("x"), "failed"),
        (Skip("x"), "skipped"),
        (Inconclusive("x"), "inconclusive"),
        (Timeout("x"), "inconclusive"),
        (ApiError("GET /", 500, "x"), "inconclusive"),
        (AssertionError(), "inconclusive"),
        (KeyError("x"), "inconclusive"),
    ],
)
def test_only_an_observed_violation_fails_a_platform(error, outcome):
    assert outcome_of(error)[0] == outcome
