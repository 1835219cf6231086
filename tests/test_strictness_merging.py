"""--strictness: merging runs, comparing them, and reading the reports of an earlier release."""

import json
import re

import pytest
import yaml
from junitparser import JUnitXml

from aiconform.errors import UsageError
from aiconform.report import folder, summary
from aiconform.report.diff import changes
from aiconform.report.model import Outcome, Report, Scenario
from aiconform.report.overview import overview
from aiconform.runner.merge import merge
from aiconform.runner.selection import Selected
from aiconform.runner.verdicts import judge
from aiconform.submission import filling
from aiconform.submission.template import Template
from tests.products import answers, product, written
from tests.reporting import run
from tests.strictness import ACCESS, BASELINE, FULL, GANG, LEAK, REMEDY, STRICT, printed, report_of, scenarios, three
from tests.support import ROOT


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
