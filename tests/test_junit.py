"""JUnit as a dashboard reads it: the same cases every night, and none that hides a problem."""

import random
from collections import Counter
from datetime import date

from junitparser import JUnitXml

from aiconform.report import junit
from aiconform.report.model import KnownFailure, Scenario, Strictness
from aiconform.runner import scenario_filter
from aiconform.runner.merge import merge
from aiconform.runner.selection import Selected
from aiconform.runner.verdicts import judge, judge_products
from tests.reporting import run
from tests.strictness import FEATURES, GANG, scenarios

KNOWN = KnownFailure(requirement=GANG, reason="ACME-12", until=date(2026, 3, 1))
TITLES = [spec.name for spec in FEATURES[GANG].scenarios]
MUST = Selected(GANG, "MUST", True)


def suite_of(report):
    (suite,) = JUnitXml.fromstring(junit.render(report, report.requirements))
    return suite


def report_of(requirement, number=1, **fields):
    return run(number, only=[GANG]).model_copy(update={"requirements": [requirement], **fields})


def messages(suite):
    return [result.message for case in suite for result in case.result]


def properties(suite):
    return {each.name: each.value for each in suite.properties()}


def any_result(rng, strictness):
    """Judge the requirement as a run does, with any products, outcomes and --scenario."""
    selected = Selected(GANG, rng.choice(["MUST", "SHOULD"]), rng.random() < 0.7, "fixed" * (rng.random() < 0.1))
    products = rng.choice([[""], ["A"], ["A", "B [2]"]])
    every = [] if selected.waiver else scenario_filter.cases(GANG, FEATURES[GANG].scenarios, products)
    planned = rng.sample(every, rng.randint(1, len(every))) if every and rng.random() < 0.3 else every
    outcomes = rng.sample(["passed", "passed", "failed", "inconclusive", "skipped"], rng.randint(1, 3))
    is_absent, is_known = rng.random() < 0.3, rng.random() < 0.3
    tried = {product: [] for product in products}
    for case in planned:
        outcome = rng.choice(outcomes)
        ending = {"outcome": outcome, "reason": "why", "absent": is_absent and outcome == "failed"}
        ending["known_failure"] = KNOWN if is_known and outcome == "failed" and rng.random() < 0.9 else None
        unstarted = FEATURES[GANG].unstarted(case.spec.name, case.product or rng.choice(["", "", "A", "B"]))
        tried[case.product].append(Scenario(**unstarted.model_dump() | ending))
    requirement = judge_products(selected, tried, (), strictness, [c.label for c in every if c not in planned])
    if selected.waiver or rng.random() < 0.7:  # an older report has no titles
        requirement.scenario_titles = TITLES
    return requirement


def test_the_cases_are_the_scenarios_whatever_the_outcome():
    rng, seen = random.Random(18), Counter()
    for _ in range(500):
        strictness = rng.choice(list(Strictness))
        report = merge(
            [report_of(any_result(rng, strictness), n, strictness=strictness) for n in range(rng.randint(1, 2))]
        )
        (gang,), suite = report.requirements, suite_of(report)
        names, expected = [case.name for case in suite], [f"{GANG}/{title}" for title in TITLES]
        assert names == expected if gang.scenario_titles else sorted(names) == sorted(expected)

        unlisted = [
            s for s in gang.scenarios if s.outcome == "failed" and s.counts_at(strictness) and not s.known_failure
        ]
        assert suite.failures == (len(unlisted) if gang.verdict == "failed" else 0)
        if gang.verdict == "inconclusive" and gang.deciding:
            assert suite.errors
        elif gang.verdict != "failed" or not gang.deciding:
            assert not suite.errors
        if gang.verdict != "passed" and not (suite.failures or suite.errors):
            word = "known failure" if gang.verdict == "failed" else gang.verdict
            assert any(text.startswith((word, "known failure")) for text in messages(suite))
        assert properties(suite)["verdict"] == gang.verdict
        for setback in gang.setbacks:
            assert setback in properties(suite).values()
            assert all(setback in case.system_out for case in suite)
        seen[gang.verdict] += 1
    assert len(seen) == 5


def test_scenarios_that_found_different_products_are_errors():
    mixed = scenarios(GANG, product="A")
    mixed[0].product = "B"
    suite = suite_of(report_of(judge(MUST, mixed, False)))
    assert suite.errors == sum(not scenario.advisory for scenario in mixed)
    assert all("found different products" in text for text in messages(suite))


def test_a_requirement_that_does_not_apply_lists_its_scenarios_if_the_report_knows_them():
    waived = judge(Selected(GANG, "MUST", True, "fixed size"), [], False)
    assert [case.name for case in suite_of(report_of(waived))] == [f"{GANG}/verdict"]
    waived.scenario_titles = TITLES
    assert messages(suite_of(report_of(waived))) == ["not-applicable: fixed size"] * len(TITLES)


def test_a_label_is_in_every_name():
    report = run(only=[GANG])
    for label, in_name, in_class in (("", "", ""), ("eks <a&b>", "eks <a&b>/", "eks <a&b>.")):
        suite = suite_of(report.model_copy(update={"label": label}))
        assert (suite.name, properties(suite).get("label", "")) == (in_name + GANG, label)
        assert [(case.name, case.classname) for case in suite] == [(f"{in_name}{GANG}/One", in_class + GANG)]


def test_only_the_listed_failure_is_skipped(jenkins_schema):
    failed = [Scenario(name=name, outcome="failed", reason="half started") for name in ("One", "Two")]
    failed[0].known_failure = KNOWN
    gang = judge(MUST, failed, False)
    gang.findings = gang.known_failure_findings = ["the entry for Two has expired"]
    report = report_of(gang, label="eks")
    one, two = suite = suite_of(report)
    assert (one.is_skipped, two.is_failure, properties(suite)["verdict"]) == (True, True, "failed")
    assert messages(suite) == ["known failure until 2026-03-01 (ACME-12): half started", "half started"]
    assert "has expired" in two.result[0].text
    assert two.system_out.startswith("Finding: the entry for Two has expired")
    jenkins_schema.validate(junit.render(report, [gang]).decode())


def test_a_known_failure_does_not_excuse_scenarios_that_did_not_run():
    failed = Scenario(name="One", outcome="failed", known_failure=KNOWN)
    assert [case.is_error for case in suite_of(report_of(judge(MUST, [failed], False, ["Two"])))] == [False, True]
