"""How each format shows a label, known failures and extensions."""

import html

import pytest
from markdown_it import MarkdownIt

from aiconform.cli import terminal
from aiconform.incluster import sonobuoy
from aiconform.report import evidence, junit, page, summary
from aiconform.report.diff import changes
from aiconform.report.model import Scenario, Strictness
from aiconform.report.overview import overview
from aiconform.runner.merge import merge
from tests.nightly import DIGEST, GANG, OWN, STALE, of, with_extension, with_known_failures
from tests.reporting import run, saved

MARKUP = "<img src=x>[a](b)|*a*[bold]"


@pytest.fixture
def formats(capsys):
    """Return the text that a reader sees in each format. Markup that is not escaped fails the test."""

    def rendered(report, name=GANG):
        terminal.summary(terminal.console(), report, None)
        markdown = MarkdownIt("commonmark").enable("table").render
        marked_up = {
            "page": page.render(report),
            "summary": markdown(summary.markdown(report)),
            "evidence": markdown(evidence.render(report, of(report, name))),
            "junit": junit.render(report, report.requirements).decode(),
        }
        assert not [kind for kind, text in marked_up.items() if "<img" in text or 'href="b"' in text]
        texts = {kind: html.unescape(text) for kind, text in marked_up.items()}
        texts |= {"terminal": capsys.readouterr().out, "sonobuoy": str(sonobuoy.summary(report))}
        return {kind: " ".join(text.split()) for kind, text in texts.items()}

    return rendered


def lacking(texts, *words):
    return [(kind, word) for kind, text in texts.items() for word in words if word not in text]


def test_a_plain_run_mentions_none_of_it(formats):
    for text in formats(run(gang_scheduling="failed")).values():
        assert not [word for word in ("Label", "known", "xtension", "own check") if word in text]


def test_the_label_is_in_every_format(formats, tmp_path):
    report = run(kubeflow_katib="passed").model_copy(update={"label": MARKUP})
    texts = formats(report)
    assert lacking(texts, MARKUP) == []
    assert f"<title>{MARKUP}: Conforms" in texts["page"]
    log = (saved(report, tmp_path) / "kubeflow_katib/katib-conformance.log").read_text()
    assert log == f"Test 1 - passed.\n\nLabel: {MARKUP}\n"
    assert f"label: none -> {MARKUP}" in [change.text for change in changes(run(), report)]
    assert not [change for change in changes(report, report) if "label" in change.text]


def test_a_known_failure_stays_in_view(formats):
    report = with_known_failures(run(gang_scheduling="failed"), MARKUP)
    texts = formats(report)
    assert lacking(texts, f"known failure until 2026-03-01 ({MARKUP})", "what run 1 saw") == []
    assert lacking(formats(report, "ai_inference"), STALE) == []
    assert "<h1>Does not conform: 1 MUST failed" in texts["page"]
    assert "exit status 0 (known failures do not count)" in texts["summary"]
    assert f"Exit status 0: the failures of {GANG} are known failures" in texts["terminal"]
    assert "passed" not in texts["terminal"].partition("Exit status")[2]
    assert "Apart from those, no deciding" in formats(report.model_copy(update={"exit_code": 3}))["terminal"]
    assert "do not count" not in str(formats(report.model_copy(update={"exit_code": 1})))


def test_a_new_failure_is_not_hidden_behind_a_known_one(formats):
    report = with_known_failures(run(gang_scheduling="failed"))
    of(report).scenarios.append(Scenario(name="Two", outcome="failed", reason="it broke last night"))
    texts = formats(report)
    assert lacking(texts, "it broke last night") == []
    assert "Two: not a known failure" in texts["page"].partition("</header>")[0]


@pytest.mark.parametrize(("other", "status"), [("passed", "skipped"), ("failed", "failed"), ("inconclusive", "failed")])
def test_sonobuoy_skips_a_requirement_with_only_known_failures(other, status):
    report = with_known_failures(run(only=[], gang_scheduling="failed"))
    of(report).scenarios.append(Scenario(name="Two", outcome=other))
    item = sonobuoy.summary(report)["items"][0]
    assert (item["name"], item["status"]) == (f"{GANG} (MUST): failed, with known failures", status)


@pytest.mark.parametrize("strictness", list(Strictness))
@pytest.mark.parametrize("verdict", ["passed", "failed"])
def test_the_headline_ignores_known_failures_and_the_vendors_own_checks(strictness, verdict):
    plain = run(gang_scheduling=verdict).model_copy(update={"strictness": strictness})
    for requirement in plain.requirements:
        requirement.scenarios[0].baseline = True
    for report in (with_known_failures(plain), with_extension(plain)):
        assert summary.standing(report).headline == summary.standing(plain).headline
        assert summary.standing(report).tone == verdict
        assert overview(report).plans == ""


def test_a_stale_entry_is_no_regression_and_no_problem_of_an_earlier_attempt():
    before = run(gang_scheduling="failed")
    found = list(changes(before, with_known_failures(before)))
    assert not any(change.is_regression for change in found)
    assert [change.text for change in found if change.subject != "run"] == [
        f"new finding: {STALE}. Remove the entry (its reason: ACME-12)",
        "now listed: One: known failure until 2026-03-01 (ACME-12)",
    ]
    assert any(change.is_regression for change in changes(run(), with_known_failures(before)))
    again = of(run(2), "ai_inference")
    again.earlier = [of(with_known_failures(before), "ai_inference")]
    assert again.setbacks == []


def test_extensions_and_their_providers_are_named_everywhere(formats):
    report = with_extension(run(), MARKUP, f"Batch {MARKUP}")
    assert lacking(formats(report), f"Batch {MARKUP}, from the extension {MARKUP} ({DIGEST})") == []
    of(report).scenarios[0].extension_providers = []
    texts = formats(report)
    assert lacking(texts, f"{MARKUP} ({DIGEST})") == []
    assert "Batch" not in str(texts)
    assert f"extensions: none -> {MARKUP} ({DIGEST})" in [change.text for change in changes(run(), report)]


def test_a_merged_report_has_the_extensions_of_each_run(formats):
    changed = "sha256:" + "c" * 64
    merged = merge(
        [
            with_extension(run(1)),
            with_extension(run(2, only=[GANG]), digest=changed),
            run(3, only=[], dra_support="passed"),
        ]
    )
    texts = formats(merged)
    summaries = {kind: texts[kind] for kind in ("page", "summary", "terminal", "sonobuoy")}
    assert lacking(summaries, f"acme ({DIGEST}) in run run1.", f"acme ({changed}) in run run2.") == []
    assert lacking(texts, f"Acme Batch, from the extension acme ({changed})") == []
    assert DIGEST not in texts["evidence"]
    assert "sha256" not in formats(merged, "dra_support")["evidence"]


def test_a_check_of_the_vendors_is_marked_as_theirs(formats):
    report = with_extension(run())
    of(report, OWN).description = MARKUP
    texts = formats(report, OWN)
    assert lacking(texts, OWN, "a link is down") == []
    assert lacking({kind: texts[kind] for kind in ("page", "evidence")}, f"{MARKUP} This is the vendor's own") == []
    assert "OPTIONAL" not in str(texts)
    assert "github.com" not in texts["evidence"]
