import json
import random
from datetime import UTC, datetime

import jsonschema
import pytest
from junitparser import JUnitXml
from markdown_it import MarkdownIt

from aiconform.report import evidence, folder, junit, summary
from aiconform.report.model import Cluster, Report, Scenario, Step
from aiconform.runner.merge import merge
from tests.reporting import run
from tests.support import ROOT, aiconform
from tests.test_verdicts import requirement


def report(*requirements, strict=False):
    return Report(
        suite_version="0",
        run_id="r",
        started=datetime(2026, 1, 1, tzinfo=UTC),
        seconds=1,
        cluster=Cluster(context="c", server="s", version="v1.34.0"),
        checklist="1.34",
        strict=strict,
        simulated=False,
        interrupted=False,
        partial=False,
        left_out=[],
        exit_code=0,
        requirements=requirements,
    )


def cases(one, **options):
    (suite,) = JUnitXml.fromstring(junit.render(report(one, **options), [one]))
    return list(suite)


@pytest.mark.parametrize(
    ("one", "expected"),
    [
        (requirement("passed", "skipped"), ["", "Skipped"]),
        (requirement("failed", "inconclusive"), ["Failure", "Error"]),
        (requirement("skipped"), ["Error"]),
        (requirement(), ["Error"]),
        (requirement(deciding=False), ["Skipped"]),
        (requirement("passed", "inconclusive", deciding=False), ["", "Skipped"]),
        (requirement("failed", deciding=False), ["Failure"]),
        (requirement(waiver="fixed size"), ["Skipped"]),
        (requirement("failed", "inconclusive", level="SHOULD", absent=True), ["Skipped"] * 2),
        (requirement("passed", advisory=["failed", "inconclusive"]), ["", "Skipped", "Skipped"]),
    ],
)
def test_verdicts_in_junit(one, expected):
    assert ["".join(type(result).__name__ for result in case.result) for case in cases(one)] == expected


def test_a_finding_is_a_failure_under_strict():
    assert cases(requirement("passed", advisory=["failed"], strict=True), strict=True)[1].is_failure


def test_a_failure_with_no_message_is_still_a_failure():
    one = requirement("failed")
    one.scenarios[0].reason = ""
    assert cases(one)[0].is_failure


def test_any_text_from_a_cluster_gives_valid_xml():
    rng = random.Random(1)
    pieces = ["\x00", "\x1b[31m", "\ud800", "\ufffe", "]]>", "<a>", "&", '"', "\n", "\r", "é", "🙂", "x"]
    for _ in range(100):
        text = "start" + "".join(rng.choices(pieces, k=12))
        one = requirement("failed")
        one.scenarios[0].reason, one.scenarios[0].diagnostics = text, [text]
        (failure,) = cases(one)[0].result
        assert failure.message.startswith("start")
        assert "[31m" not in failure.message


def test_cluster_text_stays_text_in_markdown():
    one = requirement("failed")
    one.reason = "<script>[link](x)\n# heading"
    one.scenarios = [Scenario(name="s", steps=[Step(text="Then x", observed=["```\n<b>"])])]
    page = evidence.render(report(one), one)
    assert r"\<script\>\[link\](x) \# heading" in page
    assert "````text\nThen x [inconclusive, 0.0 s]\n  ```\n  <b>\n````" in page


def test_a_written_report_opens_whole(tmp_path):
    written = report(requirement("passed", advisory=["failed"]))
    folder.write(written, tmp_path)
    assert Report.model_validate_json((tmp_path / "report.json").read_bytes()) == written


def test_rendered_markdown_has_none_of_a_clusters_markup():
    rng, render = random.Random(2), MarkdownIt("commonmark").enable("table").render
    pieces = [
        "<img src=x>",
        "[a](b)",
        "![a](b)",
        "\n",
        "\n\n",
        "```",
        "`",
        "|",
        "# ",
        "- ",
        "1. ",
        "*a*",
        "\\",
        "</summary>",
    ]
    for _ in range(100):
        text, one = "".join(rng.choices(pieces, k=5)), requirement("failed")
        applied = [{"kind": text, "metadata": {"name": text}}]
        one.reason, one.findings = text, [text]
        one.scenarios = [Scenario(name=text, reason=text, steps=[Step(text=text, observed=[text], applied=applied)])]
        pages = render(evidence.render(report(one), one)), render(summary.markdown(report(one)))
        assert not any(tag in page for page in pages for tag in ("<img", '<a href="b"', "<em>", "<ol>", "</summary>"))
        assert [pages[0].count(tag) for tag in ("<h1>", "<ul>", "<a ", "<td>")] == [1, 1, 1, 5]
        assert pages[1].count("<td>") == 4


def of_every_kind():
    kinds = {"gang_scheduling": "failed", "ai_inference": "inconclusive", "cluster_autoscaling": "not-applicable"}
    return merge([run(1, robust_controller="failed"), run(2, gpu_sharing="not-offered", **kinds)])


def test_junit_passes_the_jenkins_schema(jenkins_schema):
    merged = of_every_kind()
    jenkins_schema.validate(text := junit.render(merged, merged.requirements).decode())
    assert not jenkins_schema.is_valid(text.replace("<testsuite ", '<testsuite disabled="0" '))


def test_the_published_schema_is_current_and_takes_old_and_new_reports():
    published = (ROOT / "docs/report.schema.json").read_text()
    assert published == aiconform("schema", "report", check=True).stdout, "run `make docs`"
    validator = jsonschema.Draft202012Validator(json.loads(published))
    for text in ((ROOT / "tests/report-v1.json").read_text(), of_every_kind().model_dump_json()):
        validator.validate(json.loads(text))
        assert not validator.is_valid(json.loads(text.replace('"passed"', '"fine"')))
