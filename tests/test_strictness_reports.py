"""--strictness: what each report and a submission say about the test plans and the findings."""

import re

import pytest
import yaml
from junitparser import JUnitXml

from aiconform.incluster import sonobuoy
from aiconform.report import evidence, junit, summary
from aiconform.report.model import Scenario
from aiconform.report.overview import overview
from aiconform.runner.merge import merge
from aiconform.runner.selection import Selected
from aiconform.runner.verdicts import judge
from aiconform.submission import filling
from aiconform.submission.template import Template
from tests.products import answers, product, written
from tests.reporting import saved
from tests.strictness import ACCESS, BASELINE, CLAIM, FULL, LEAK, REMEDY, printed, report_of, scenarios


def test_a_stock_cluster_reads_the_plans_the_leak_the_remedy_and_the_option_first(capsys):
    report = report_of(FULL)
    assert report.exit_code == 1
    top = printed(report, capsys).partition("Requirement ")[0]
    assert re.search(f"(?s){CLAIM}.*{LEAK}.*{REMEDY}.*--strictness baseline", top)
    assert top.count(REMEDY) == 1  # though both modes have it
    assert re.search(f"(?s){CLAIM}.*{LEAK}.*{REMEDY}", summary.markdown(report).partition("| Requirement")[0])
    access = next(requirement for requirement in report.requirements if requirement.id == ACCESS)
    assert REMEDY in evidence.render(report, access).partition("\n## ")[0]
    assert f"Remedy: {REMEDY}" in junit.render(report, [access]).decode()


def test_the_page_has_them_on_its_first_screen(page, tmp_path):
    page.goto((saved(report_of(FULL), tmp_path) / "report.html").as_uri())
    said = page.inner_text("header")
    assert re.search(f"(?s)Does not conform.*{CLAIM}.*{LEAK}.*{REMEDY}.*--strictness baseline", said)
    assert page.locator("header").bounding_box()["height"] < page.viewport_size["height"]
    page.goto((saved(report_of(BASELINE, number=2), tmp_path) / "report.html").as_uri())
    assert re.search(f"(?s)with findings.*would fail.*{ACCESS}.*{LEAK}.*{REMEDY}", page.inner_text("header"))


@pytest.mark.parametrize(
    "report",
    [
        report_of(FULL, only=[ACCESS]),
        report_of(FULL, cluster_autoscaling="inconclusive"),
        report_of(FULL, gang_scheduling="failed"),
        report_of(FULL).model_copy(update={"interrupted": True}),
        report_of(FULL).model_copy(update={"checklist": "1.36"}),
    ],
)
def test_only_one_plan_is_claimed_unless_every_must_is_settled(report, capsys):
    said = printed(report, capsys)
    assert CLAIM not in said
    assert re.search(f"(?s)test plan passes for {ACCESS}.*{LEAK}.*{REMEDY}.*--strictness baseline", said)


@pytest.mark.parametrize("report", [report_of(FULL, "asked for nothing"), report_of(FULL, not_run=["another"])])
def test_no_plan_is_claimed_if_its_scenarios_failed_or_did_not_all_run(report, capsys):
    said = printed(report, capsys)
    assert "test plan" not in said
    assert f"Remedy for {ACCESS}: {REMEDY}" in said


def test_no_plan_is_claimed_where_there_is_none():
    report = report_of(FULL)
    for requirement in report.requirements:
        requirement.has_test_plan = False
    assert list(overview(report).lines()) == []


def test_at_baseline_the_leak_is_a_finding_everywhere(capsys, tmp_path):
    report = report_of(BASELINE)
    assert (report.exit_code, filling.refusals(report)) == (0, [])
    assert re.search(f"(?s)Findings.*{LEAK}.*{REMEDY}", printed(report, capsys).partition("Requirement ")[0])
    assert summary.standing(report).headline.endswith("with findings")
    results = sonobuoy.summary(report)
    item = next(item for item in results["items"] if item["name"].startswith(ACCESS))
    assert (results["status"], item["details"]["verdicts"]["full"]) == ("passed", "failed")
    assert LEAK in item["details"]["findings"][0]

    theirs = product("1.37")
    answers(theirs)[ACCESS]["notes"] = "Ours."
    files = filling.fill(Template(written(theirs, tmp_path, "1.37")), report, None).files
    answer = answers(yaml.safe_load(files["PRODUCT.yaml"]))[ACCESS]
    assert answer["status"] == "Implemented"
    assert re.match(f"Ours.*baseline.*failed at full.*runtime class.*{LEAK}", answer["notes"])
    assert JUnitXml.fromstring(files[f"{ACCESS}/junit.xml"]).failures == 0


def test_submit_refuses_the_leak_at_full_and_an_interrupted_baseline_run():
    assert "--strictness baseline" in filling.refusals(report_of(FULL))[-1]
    assert "interrupted" in filling.refusals(report_of(BASELINE).model_copy(update={"interrupted": True}))[0]


def test_a_submission_notes_a_leak_in_a_requirement_that_it_leaves_on_the_vendors_word(tmp_path):
    name = "gpu_sharing"
    records = [Scenario(name="Plan", reason="why", baseline=True), Scenario(name="More", outcome="failed", reason=LEAK)]
    first = report_of(BASELINE)
    first.requirements.append(judge(Selected(name, "SHOULD", False), records, BASELINE))
    theirs = product("1.37")
    answers(theirs)[name]["status"] = "Implemented"
    for report in (first, merge([first, report_of(BASELINE, number=2, gpu_sharing="inconclusive")])):
        files = filling.fill(Template(written(theirs, tmp_path / report.run_id, "1.37")), report, None).files
        answer = answers(yaml.safe_load(files["PRODUCT.yaml"]))[name]
        assert (answer["status"], LEAK in answer["notes"]) == ("Implemented", True)
        assert f"More: {LEAK}" in filling.published_text(report)  # so that its names can be masked


def without_a_dra_driver(release, **others):
    """A stock GPU Operator: the DRA API is served, and no device is offered by DRA."""
    report = report_of(FULL, release=release, **others)
    dra = judge(Selected("dra_support", "MUST", True), scenarios("dra_support", "^A ", "inconclusive"), FULL)
    dra.has_test_plan = True
    report.requirements = [dra if r.id == dra.id else r for r in report.requirements]
    return report


@pytest.mark.parametrize("release", ["1.34", "1.35"])
def test_a_must_that_is_inconclusive_only_beyond_its_plan_still_meets_the_plan(release, capsys):
    top = printed(without_a_dra_driver(release), capsys).partition("Requirement ")[0]
    assert re.search(f"(?s){CLAIM} for every MUST.*dra_support is inconclusive.*{LEAK}.*{REMEDY}.*ness baseline", top)


def test_the_plans_that_are_met_are_counted(capsys):
    report = without_a_dra_driver("1.35", cluster_autoscaling="inconclusive", gang_scheduling="failed")
    total = len(report.requirements)
    top = printed(report, capsys).partition("Requirement ")[0]
    assert CLAIM not in top
    assert f"{total - 2} of the {total} MUSTs" in top
    assert "gang_scheduling is failed, cluster_autoscaling is inconclusive" in top
    assert re.search(f"(?s){LEAK}.*{REMEDY}.*--strictness baseline", top)
    assert "1 of the 8 MUSTs" in printed(report_of(FULL, only=[ACCESS]), capsys)
