"""--strictness: one run gives three verdicts, and the option reaches the runner."""

import itertools
import json
import re
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from junitparser import JUnitXml
from typer.testing import CliRunner

from aiconform.checklist import CATEGORY_OF
from aiconform.cli import app
from aiconform.config import Config
from aiconform.framework.journal import Entry
from aiconform.incluster import sonobuoy
from aiconform.report import junit
from aiconform.report.model import Report, Scenario, Strictness
from aiconform.runner import contract, features
from aiconform.runner.context import Run
from aiconform.runner.selection import Selected
from aiconform.runner.verdicts import judge, judge_products
from tests.reporting import run
from tests.strictness import (
    ACCESS,
    BASELINE,
    FEATURES,
    FULL,
    GANG,
    LEAK,
    STRICT,
    report_of,
    scenarios,
    three,
)
from tests.support import ROOT


@pytest.mark.parametrize(
    ("requirement", "broken", "outcome", "expected"),
    [
        (ACCESS, "runtime class", "failed", "passed failed failed"),
        (ACCESS, "asked for nothing", "failed", "failed failed failed"),
        (ACCESS, r"\(DRA\)", "skipped", "passed passed passed"),
        (ACCESS, r"per container.*\(DRA\)", "failed", "failed failed failed"),
        (ACCESS, r"holder opens.*\(DRA\)", "inconclusive", "inconclusive inconclusive inconclusive"),
        (ACCESS, ".", "skipped", "inconclusive inconclusive inconclusive"),
        (GANG, "Two gangs|waits whole until", "failed", "passed failed failed"),
        (GANG, "No worker is scheduled", "failed", "failed failed failed"),
        (GANG, "quota exceeds", "failed", "passed passed failed"),
        ("dra_support", "^A ", "inconclusive", "passed inconclusive inconclusive"),
        ("dra_support", "API is served", "skipped", "inconclusive passed passed"),
        ("kubeflow_training", "", "failed", "passed passed passed"),  # it has no test plan
        ("kubeflow_training", "PyTorch", "failed", "failed failed failed"),
    ],
)
def test_one_run_gives_three_verdicts(requirement, broken, outcome, expected):
    for strictness in Strictness:
        judged = judge(Selected(requirement, "MUST", True), scenarios(requirement, broken, outcome), strictness)
        assert three(judged) == expected
        assert judged.verdict is judged.verdicts.at(strictness)


def test_no_failure_is_hidden_or_passed_at_any_strictness():
    kinds = [{"baseline": True}, {}, {"advisory": True}]
    for outcomes in itertools.product(["passed", "failed", "inconclusive", "skipped"], repeat=3):
        some = [Scenario(name=f"S{n}", outcome=outcomes[n], reason=f"why {n}", **kinds[n]) for n in range(3)]
        for last, strictness in enumerate(Strictness):
            judged = judge(Selected(GANG, "MUST", True), some, strictness)
            counted = set(outcomes[: last + 1])
            assert (judged.verdict == "failed") == ("failed" in counted)
            assert (judged.verdict == "passed") == (counted - {"skipped"} == {"passed"})
            for n in range(last + 1, 3):
                assert outcomes[n] != "failed" or f"S{n}: why {n}" in judged.findings
            report = run(only=[GANG]).model_copy(update={"strictness": strictness})
            cases = JUnitXml.fromstring(junit.render(report, [judged]))
            assert bool(cases.failures) == (judged.verdict == "failed")
            assert bool(cases.failures or cases.errors) == (judged.verdict != "passed")


def test_a_requirement_run_in_part_passes_at_no_strictness():
    ran = [scenario for scenario in scenarios(ACCESS) if scenario.baseline]
    judged = judge(Selected(ACCESS, "MUST", True), ran, BASELINE, ["another"])
    assert three(judged) == "inconclusive inconclusive inconclusive"


def test_one_cause_that_stops_every_scenario_gives_no_findings():
    judged = judge(Selected(ACCESS, "MUST", True), scenarios(ACCESS, ".", "inconclusive"), BASELINE)
    assert judged.findings == []


@pytest.mark.parametrize(
    ("first", "second", "expected", "decider"),
    [
        ("Two gangs", "", "passed passed passed", "B"),
        ("has room", "Two gangs", "passed failed failed", "B"),
        ("Two gangs", "quota exceeds", "passed passed failed", "B"),
        ("has room", "No worker", "failed failed failed", "A"),  # halves of two products make no whole
    ],
)
def test_one_product_must_pass_whole_at_each_strictness(first, second, expected, decider):
    tried = {"A": scenarios(GANG, first, product="A"), "B": scenarios(GANG, second, product="B")}
    for strictness in Strictness:
        judged = judge_products(Selected(GANG, "MUST", True), tried, (), strictness)
        assert three(judged) == expected
        assert judged.verdict is judged.verdicts.at(strictness)
        assert [attempt.name for attempt in judged.products if attempt.decided] == [decider]
        assert any("did not decide" in finding and LEAK in finding for finding in judged.findings)


def test_the_docs_give_the_source_of_every_baseline_scenario():
    sources = (ROOT / "docs/reference/strictness.md").read_text()
    rows = re.findall(r"(?m)^\| `(\w+)` \| ([^|]+) \| \[KAR-\d{4}\][^|]+\|", sources)
    tagged = {
        (name, title)
        for name, feature in FEATURES.items()
        for title in re.findall(r"@baseline.*\n\s*Scenario(?: Outline)?: (.*)", feature.path.read_text())
    }
    assert {(name, title.strip("`")) for name, title in rows} == tagged
    assert {name for name, _ in tagged} == {name for name, feature in FEATURES.items() if feature.has_test_plan}
    without = re.findall(r"`(\w+)`", sources.partition("## Requirements with no test plan")[2])
    assert set(without) & set(CATEGORY_OF) == {name for name, feature in FEATURES.items() if not feature.has_test_plan}


def test_a_scenario_cannot_be_both_baseline_and_advisory(tmp_path):
    (tmp_path / "x.feature").write_text("Feature: X\n  @baseline @advisory\n  Scenario: One\n    Then it works\n")
    found = contract.problems(features.features(tmp_path), [], [])
    assert any("both @baseline and @advisory" in problem for problem in found)


def test_contradictions_are_refused():
    with pytest.raises(ValueError, match="strict is True, but strictness is baseline"):
        Report.model_validate(report_of(BASELINE).model_dump() | {"strict": True})
    assert "conflicts with" in str(CliRunner().invoke(app, ["run", "--strict", "--strictness=full"]).exception)
    assert CliRunner().invoke(app, ["run", "--strictness=lax"]).exit_code == 2


@pytest.mark.parametrize(
    ("given", "passed_on"),
    [([], []), (["--strictness", "baseline"], ["--strictness=baseline"]), (["--strictness=strict"], ["--strict"])],
)
def test_the_job_is_given_the_strictness(monkeypatch, given, passed_on):
    launched = []
    monkeypatch.setattr("aiconform.cli.target.connect", lambda *_: SimpleNamespace(version=lambda: "v1.37.0"))
    monkeypatch.setattr(
        "aiconform.cli.incluster.launch", lambda _, __, arguments, *___: launched.extend(arguments) or 0
    )
    assert CliRunner().invoke(app, ["run", "--in-cluster", "--scenario", "gang that", *given]).exit_code == 0
    assert launched == ["--scenario=gang that", "--jobs=8", *passed_on]


@pytest.mark.parametrize(("strictness", "failures"), [(BASELINE, 0), (FULL, 1), (STRICT, 2)])
def test_sonobuoys_progress_has_only_the_failures_that_count(monkeypatch, tmp_path, strictness, failures):
    monkeypatch.setenv("SONOBUOY_RESULTS_DIR", str(tmp_path))
    link = MagicMock()
    monkeypatch.setattr("http.client.HTTPConnection", lambda *_: link)
    plugin = sonobuoy.Plugin()
    plugin.strictness = strictness
    plugin.tell({(GANG, s.name): Entry(scenario=s, finished=True) for s in scenarios(GANG, "Two gangs|exceeds")})
    assert len(json.loads(link.request.call_args.args[2])["failures"]) == failures


@pytest.mark.parametrize(("strict", "strictness"), [(False, FULL), (True, STRICT)])
def test_a_run_that_is_given_only_strict_has_that_strictness(tmp_path, strict, strictness):
    given = Run(folder=tmp_path, id="r", config=Config(), kubeconfig=None, context=None, strict=strict)
    assert given.strictness is strictness
