"""--strictness: three verdicts from one run, and what each report says of them."""

import itertools
import json
import re
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
import yaml
from junitparser import JUnitXml
from typer.testing import CliRunner

from aiconform.checklist import CATEGORY_OF
from aiconform.cli import app, terminal
from aiconform.config import Config
from aiconform.errors import UsageError
from aiconform.framework.journal import Entry
from aiconform.incluster import sonobuoy
from aiconform.report import evidence, folder, junit, summary
from aiconform.report.diff import changes
from aiconform.report.model import Outcome, Report, Scenario, Strictness
from aiconform.report.overview import overview
from aiconform.runner import contract, features
from aiconform.runner.context import Run
from aiconform.runner.merge import merge
from aiconform.runner.selection import Selected
from aiconform.runner.verdicts import exit_code, judge, judge_products
from aiconform.submission import filling
from aiconform.submission.template import Template
from tests.products import answers, product, written
from tests.reporting import run, saved
from tests.support import ROOT

BASELINE, FULL, STRICT = Strictness
FEATURES = features.by_requirement()
ACCESS, GANG = "secure_accelerator_access", "gang_scheduling"
LEAK = "a pod with runtimeClassName: nvidia opened 4 devices"
REMEDY = "Set cdi.nriPluginEnabled=true"
CLAIM = "meets the CNCF's test plans"


def scenarios(requirement, broken="", outcome="failed", product=""):
    """The feature's own scenarios, passed but for those whose name matches `broken`."""
    records = []
    for spec in FEATURES[requirement].scenarios:
        ending = {"outcome": "passed"}
        if broken and re.search(broken, spec.name):
            ending = {"outcome": outcome, "reason": LEAK, "remedy": REMEDY}
        records.append(Scenario(**FEATURES[requirement].unstarted(spec.name, product).model_dump() | ending))
    return records


def three(requirement):
    return " ".join(requirement.verdicts.at(strictness) for strictness in Strictness)


def report_of(strictness, broken="runtime class", number=1, not_run=(), **others):
    """A run in which every MUST passed, but for `others` and the broken scenarios of accelerator access."""
    access = judge(Selected(ACCESS, "MUST", True), scenarios(ACCESS, broken), strictness, not_run)
    access.has_test_plan = True
    report = run(number, **others)
    requirements = [access if requirement.id == ACCESS else requirement for requirement in report.requirements]
    changed = {"strictness": strictness, "strict": strictness is STRICT, "exit_code": exit_code(requirements, False)}
    return report.model_copy(update={"requirements": requirements, **changed})


def printed(report, capsys):
    terminal.summary(terminal.console(), report, None)
    return capsys.readouterr().out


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


def test_runs_merge_only_at_one_strictness_and_keep_an_earlier_leak():
    with pytest.raises(UsageError, match=r"--strictness \(full and baseline\)"):
        merge([report_of(FULL), report_of(BASELINE, number=2)])
    merged = merge([report_of(BASELINE), report_of(BASELINE, "", number=2)])
    access = next(requirement for requirement in merged.requirements if requirement.id == ACCESS)
    assert (merged.strictness, merged.exit_code, three(access)) == (BASELINE, 0, "passed passed passed")
    assert LEAK in access.setbacks[0]


def test_diff_compares_at_one_strictness():
    def found(a, b):
        return [(change.text, change.is_regression) for change in changes(a, b) if change.subject == ACCESS]

    assert found(report_of(BASELINE), report_of(FULL)) == found(report_of(FULL), report_of(BASELINE)) == []
    assert "strictness: baseline -> full" in [change.text for change in changes(report_of(BASELINE), report_of(FULL))]
    text, is_regression = found(report_of(BASELINE, ""), report_of(FULL))[0]
    assert (text.startswith("at full: passed -> failed"), is_regression) == (True, True)
    new_leak = found(report_of(BASELINE, ""), report_of(BASELINE))
    assert ("at full: passed -> failed", False) in new_leak
    assert not any(is_regression for _, is_regression in new_leak)


@pytest.mark.parametrize(("strict", "strictness", "failures"), [(False, FULL, 0), (True, STRICT, 1)])
def test_a_report_from_before_strictness_opens_as_it_was_judged(tmp_path, strict, strictness, failures):
    stored = json.loads((ROOT / "tests/report-v1.json").read_text()) | {"strict": strict}
    stored["requirements"][0]["scenarios"] = [{"name": "One", "outcome": "failed", "reason": "why", "advisory": True}]
    (tmp_path / "report.json").write_text(json.dumps(stored))
    report = folder.read(tmp_path)
    assert (report.strictness, report.requirements[0].verdicts) == (strictness, None)
    assert report.model_dump(mode="json", exclude_unset=True) == stored
    folder.rebuild(report, tmp_path)
    assert JUnitXml.fromfile(str(tmp_path / "junit.xml")).failures == failures
    assert "test plan" not in (tmp_path / "report.html").read_text()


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
    monkeypatch.setattr("aiconform.cli.incluster.launch", lambda _, __, arguments, ___: launched.extend(arguments) or 0)
    assert CliRunner().invoke(app, ["run", "--in-cluster", "--scenario", "gang that", *given]).exit_code == 0
    assert launched == ["--scenario=gang that", "--jobs=8", *passed_on]


@pytest.mark.parametrize(("strictness", "failures"), [(BASELINE, 0), (FULL, 1), (STRICT, 2)])
def test_sonobuoys_progress_has_only_the_failures_that_count(monkeypatch, tmp_path, strictness, failures):
    monkeypatch.setenv("SONOBUOY_RESULTS_DIR", str(tmp_path))
    link = MagicMock()
    monkeypatch.setattr("http.client.HTTPConnection", lambda *_: link)
    plugin = sonobuoy.Plugin()
    plugin.strictness = strictness
    plugin.tell({(GANG, s.name): Entry(scenario=s, finished=True) for s in scenarios(GANG, "Two gangs|quota")})
    assert len(json.loads(link.request.call_args.args[2])["failures"]) == failures


def interrupted(report):
    return report.model_copy(update={"interrupted": True, "exit_code": 3})


def test_a_baseline_merge_is_interrupted_while_an_interrupted_run_counts():
    cut, gang = interrupted(report_of(BASELINE)), report_of(BASELINE, number=2, only=[GANG])
    more, whole = report_of(BASELINE, number=3, only=[ACCESS]), report_of(BASELINE, number=4)
    for merged in (merge([cut, gang]), merge([merge([gang, cut]), more])):
        assert (merged.interrupted, merged.exit_code) == (True, 3)
        (reason,) = filling.refusals(merged)
        assert re.search("interrupted.*ai_inference", reason)
        assert GANG not in reason
    assert merge([merge([cut, gang]), whole]) == merge([cut, gang, whole])
    assert filling.refusals(merge([merge([cut, gang]), whole])) == []


def test_at_full_a_rerun_completes_an_interrupted_run():
    merged = merge([interrupted(run(1, gang_scheduling="inconclusive")), run(2, only=[GANG])])
    assert (merged.interrupted, merged.exit_code, filling.refusals(merged)) == (False, 0, [])
    assert merge([run(1), interrupted(run(2, only=[GANG]))]).interrupted


def with_access(number, records, not_run=()):
    report = report_of(BASELINE, number=number, only=[ACCESS])
    report.requirements = [judge(Selected(ACCESS, "MUST", True), records, BASELINE, not_run)]
    return report


def leaking(first="passed"):
    records = scenarios(ACCESS, "runtime class")
    return [records[0].model_copy(update={"outcome": Outcome(first), "reason": "something else"}), *records[1:]]


@pytest.mark.parametrize(
    "earlier",
    [
        with_access(1, leaking("inconclusive")),
        with_access(1, leaking("failed")),
        with_access(1, leaking(), ["another"]),
        with_access(1, [*scenarios(ACCESS), Scenario(name="More", outcome="failed", reason=LEAK, advisory=True)]),
    ],
    ids=["inconclusive", "failed", "in part", "advisory"],
)
def test_a_merge_keeps_an_earlier_finding_whatever_the_verdict_was(earlier, capsys, tmp_path):
    merged = merge([earlier, report_of(BASELINE, "", number=2)])
    files = filling.fill(Template(written(product("1.37"), tmp_path, "1.37")), merged, None).files
    notes = answers(yaml.safe_load(files["PRODUCT.yaml"]))[ACCESS]["notes"]
    for text in (notes, files[f"{ACCESS}/junit.xml"].decode(), summary.markdown(merged), printed(merged, capsys)):
        assert "runtimeClassName" in text
    if earlier.requirements[0].verdicts.full == "failed":
        assert re.search(f"failed .*in an earlier attempt: {ACCESS}", " ".join(merged.caveats()))


@pytest.mark.parametrize(
    ("later", "is_at_the_top"),
    [
        (with_access(2, scenarios(ACCESS)[:1], ["another"]), True),
        (with_access(2, scenarios(ACCESS, "runtime class", "skipped")), True),
        (with_access(2, scenarios(ACCESS)), False),
    ],
)
def test_an_earlier_leak_stays_at_the_top_until_its_scenario_is_judged_again(later, is_at_the_top):
    merged = merge([report_of(BASELINE), later])
    top = "\n".join(overview(merged).lines())
    assert bool(re.search(f"(?s)earlier run run1.*{LEAK}.*{REMEDY}", top)) == is_at_the_top
    assert (summary.standing(merged).tone == "passed") != is_at_the_top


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


@pytest.mark.parametrize(("first", "second"), [(FULL, BASELINE), (BASELINE, FULL), (STRICT, BASELINE), (FULL, STRICT)])
def test_diff_compares_at_the_stricter_level_in_either_order(first, second):
    level = STRICT if STRICT in (first, second) else FULL
    (change,) = [c for c in changes(report_of(first, ""), report_of(second)) if c.is_regression]
    assert change.text.startswith(f"at {level}: passed -> failed")
    assert not any(change.is_regression for change in changes(report_of(first), report_of(second, "")))
    before = report_of(first, only=[GANG])
    assert [c.subject for c in changes(before, report_of(second)) if c.is_regression] == [ACCESS]


def test_diff_compares_a_report_with_one_verdict_at_its_own_strictness():
    old = report_of(FULL, "")
    for requirement in old.requirements:
        requirement.verdicts = None
    for strictness in (BASELINE, STRICT):
        (change,) = [change for change in changes(old, report_of(strictness)) if change.is_regression]
        assert change.text.startswith("at full: passed -> failed")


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


def before_strictness(report):
    """The report as the release before --strictness wrote it, which had the same version number."""
    stored = report.model_dump(mode="json", exclude={"strictness"})
    for requirement in stored["requirements"]:
        for key in ("verdicts", "hasTestPlan", "notRun"):
            del requirement[key]
    return Report.model_validate(stored)


def test_a_merge_names_the_results_that_are_of_an_earlier_release():
    old = before_strictness(run(1, only=[ACCESS, GANG]))
    merged = merge([old, run(2, only=[GANG])])
    (caveat,) = [caveat for caveat in merged.caveats() if "earlier release" in caveat]
    assert (ACCESS in caveat, GANG in caveat, merged.schema_version) == (True, False, 1)
    assert "earlier release" not in " ".join(merge([merged, run(3)]).caveats())


@pytest.mark.parametrize("failure", [report_of(FULL), report_of(FULL, not_run=["another"])])
def test_a_later_run_of_an_earlier_release_replaces_no_failure(failure):
    assert merge([failure, before_strictness(run(2))]).exit_code == 1
    assert merge([before_strictness(failure), before_strictness(run(2))]).exit_code == 0


@pytest.mark.parametrize(("strict", "strictness"), [(False, FULL), (True, STRICT)])
def test_a_run_that_is_given_only_strict_has_that_strictness(tmp_path, strict, strictness):
    given = Run(folder=tmp_path, id="r", config=Config(), kubeconfig=None, context=None, strict=strict)
    assert given.strictness is strictness
