"""`run --scenario`, and what a requirement that ran in part may come to."""

import re

import pytest
from junitparser import JUnitXml

from aiconform.config import Config
from aiconform.errors import UsageError
from aiconform.report import junit
from aiconform.report.diff import changes
from aiconform.report.model import Scenario
from aiconform.runner import features, scenario_filter
from aiconform.runner.merge import merge
from aiconform.runner.selection import Request, Selected
from aiconform.runner.verdicts import exit_code, judge, judge_products
from aiconform.submission import filling
from tests.reporting import run

GANG = "gang_scheduling"


def request(*texts, ids=(), skip=(), profile=None, everything=False):
    return Request(ids, skip, None, everything, profile, {}, texts, scenario_filter.product_names(Config()))


def taken(*texts, **options):
    return {entry.id: entry.deciding for entry in request(*texts, **options).select("1.37")}


def in_part(number, outcome):
    scenarios = [Scenario(name="One", outcome=outcome, reason="why")]
    requirement = judge(Selected(GANG, "MUST", True), scenarios, False, ["Two"])
    changes = {"requirements": [requirement], "exit_code": exit_code([requirement], False)}
    return run(number, only=[GANG]).model_copy(update=changes)


def test_alone_it_matches_any_known_id_and_those_decide():
    assert taken("DRA API is served", "gpu_sharing/") == {"dra_support": True, "gpu_sharing": True}


def test_it_narrows_the_other_options():
    assert taken("Requests are routed") == {"ai_inference": True, "advanced_inference_ingress": True}
    assert taken("Requests are routed", ids=["ai_inference", GANG]) == {"ai_inference": True}
    assert taken("Requests are routed", skip=["ai_inference"]) == {"advanced_inference_ingress": True}
    assert taken("A sandboxed pod", profile="security") == {"workload_sandboxing": True}
    assert taken("A sandboxed pod", everything=True) == {"workload_sandboxing": True}
    with pytest.raises(UsageError, match="matches no scenario"):
        request("A sandboxed pod", ids=[GANG])


def test_each_text_must_match_and_the_nearest_are_named():
    with pytest.raises(UsageError, match=r"'gang that has rom'.*\n  gang_scheduling/A gang that has room starts\n"):
        request("DRA API", "gang that has rom")
    with pytest.raises(UsageError, match="needs a part"):
        request("")


def test_a_text_can_name_a_row_of_an_outline():
    every = scenario_filter.cases("x", features.by_requirement()["driver_runtime_management"].scenarios, [""])
    assert [case.title for case in scenario_filter.chosen(["its driver version"], every)] == [
        "x/Every accelerator node advertises its driver version"
    ]


@pytest.mark.parametrize("text", ["room starts [Volcano]", "[Volcano]", "Volcano"])
def test_a_text_can_name_a_product_where_several_are_tried(text):
    specs = features.by_requirement()[GANG].scenarios
    assert GANG in taken(text)
    assert {
        c.product for c in scenario_filter.chosen([text], scenario_filter.cases(GANG, specs, ["Kueue", "Volcano"]))
    } == {"Volcano"}
    with pytest.raises(UsageError, match="matches no scenario"):
        scenario_filter.chosen([text], scenario_filter.cases(GANG, specs, ["Kueue", "KAI"]))


def test_the_job_is_given_the_texts():
    assert request("-devices mount", "gang that").arguments() == ["--scenario=-devices mount", "--scenario=gang that"]


@pytest.mark.parametrize("outcome", ["passed", "skipped", "inconclusive"])
def test_a_requirement_run_in_part_passes_nowhere(outcome):
    report = in_part(2, outcome)
    (gang,) = report.requirements
    assert (gang.verdict, report.exit_code) == ("inconclusive", 3)
    assert "ran in part" in gang.reason
    assert JUnitXml.fromstring(junit.render(report, [gang])).errors == 1
    merged = merge([run(1), report])
    assert (merged.exit_code, merged.partial) == (3, True)
    assert any("ran in part" in reason for reason in filling.refusals(merged))
    assert any("ran in part" in change.text for change in changes(run(1), merged))


def test_a_product_that_was_left_out_keeps_the_platform_from_failing():
    failed = [Scenario(name="One", outcome="failed", product="Kueue")]
    gang = judge_products(Selected(GANG, "MUST", True), {"Kueue": failed, "KAI": []}, (), False, ["One [KAI]"])
    assert gang.verdict == "inconclusive"


def test_only_a_whole_run_replaces_a_failure():
    for failure in (run(1, gang_scheduling="failed"), in_part(1, "failed")):
        merged = merge([failure, in_part(2, "passed")])
        assert merged.exit_code == 1
        assert merge([merged, run(3)]).exit_code == 0
        assert merge([merged, run(3)]) == merge([failure, run(3), in_part(2, "passed")])


def test_a_requirement_run_in_part_is_never_not_offered():
    name, absent = "gpu_sharing", Scenario(name="One", outcome="failed", reason="no shared device", absent=True)
    part = judge(Selected(name, "SHOULD", True), [absent], False, ["Two"])
    assert (part.verdict, part.verdicts.full, part.verdicts.strict) == ("inconclusive",) * 3
    assert re.search("ran in part.*no shared device", part.reason)
    report = run(2, only=[name]).model_copy(update={"requirements": [part]})
    cases = JUnitXml.fromstring(junit.render(report, [part]))
    assert (cases.failures, cases.errors) == (0, 1)
    assert name not in [r.id for r in filling.judged(merge([run(1, gpu_sharing="passed"), report]))]
    assert judge(Selected(name, "MUST", True), [absent], False, ["Two"]).verdict == "failed"
