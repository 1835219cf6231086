"""What `aiconform history` concludes from runs, and its page."""

import html
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from aiconform.report.history import changes, runs, slim
from aiconform.report.history import page as history_page
from aiconform.report.history.fleet import Fleet
from aiconform.report.model import Attempt, Extension, KnownFailure, Scenario, Strictness, Verdict
from aiconform.report.platform import Product
from aiconform.runner.merge import merge
from tests.reporting import platform, run, saved
from tests.test_history_reading import as_released, history
from tests.test_page import HOSTILE

GANG = "gang_scheduling"
NOW = datetime(2026, 1, 2, tzinfo=UTC)
VERDICTS = {"p": "passed", "f": "failed", "i": "inconclusive", "n": "not-applicable", "o": "not-offered"}


def nights(letters):
    """One report for each letter, which is the verdict of gang_scheduling. A dash leaves it out."""
    return [
        run(number, only=["ai_inference"]) if letter == "-" else run(number, **{GANG: VERDICTS[letter]})
        for number, letter in enumerate(letters)
    ]


def gang(report):
    return next(requirement for requirement in report.requirements if requirement.id == GANG)


def fleet_of(reports, now=NOW, problems=()):
    texts = [report if isinstance(report, str) else report.model_dump_json() for report in reports]
    found = [each for text in texts for each in runs.in_report(slim.parse(text.encode(), ""), Path(), None)]
    return Fleet(found, problems, now)


def text_of(fleet, section):
    markup = re.search(rf'(?s)<section id="{section}">(.*?)</section>', "".join(history_page.render(fleet, Path())))[1]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def spans(fleet):
    """For each failure, the numbers of the run before it, its first run, and the run that ended it."""
    failures = fleet.cells[GANG, fleet.flavours[0]].failures
    return [tuple(point and int(point.run.id[3:]) for point in (f.before, f.failed[0], f.end)) for f in failures]


@pytest.mark.parametrize(
    ("letters", "expected"),
    [
        ("ppff", [(1, 2, None)]),
        ("ff", [(None, 0, None)]),
        ("pi-f", [(0, 3, None)]),
        ("pfi-f", [(0, 1, None)]),
        ("pfi", [(0, 1, None)]),
        ("pf-", [(0, 1, None)]),
        ("pfpf", [(0, 1, 2), (2, 3, None)]),
        ("pfn", [(0, 1, 2)]),
        ("pip", []),
        ("pfo", [(0, 1, None)]),
        ("pfofp", [(0, 1, 4)]),
    ],
)
def test_only_a_run_that_judges_a_requirement_starts_or_ends_its_failure(letters, expected):
    assert spans(fleet_of(nights(letters))) == expected


@pytest.mark.parametrize(
    ("letters", "section", "words"),
    [
        ("pi-f", "failing", "2 runs in between did not judge it"),
        ("pfi", "failing", "The last run was inconclusive"),
        ("pf-", "failing", "The last run left it out"),
        ("f", "failing", "In none of these reports"),
        ("pf", "failing", "Neither run recorded the platform or the config"),
        ("pf-", "grid", "not run last failed 2026-01-01 failing since 2026-01-01"),
        ("p-", "grid", f"{GANG} MUST not run last passed"),
        ("-", "grid", f"{GANG} MUST never run"),
        ("pfn", "ended", "and not-applicable on 2026-01-01"),
        ("pfo", "failing", "In the last run it was not offered"),
        ("o", "not-offered", "what run 0 saw In none of these reports"),
        ("pi", "inconclusive", "what run 1 saw"),
    ],
)
def test_the_page_says_what_is_not_known(letters, section, words):
    assert words in text_of(fleet_of(nights(letters)), section)


def test_a_pass_that_tests_less_does_not_move_the_first_failure():
    reports = nights("pfpf")
    older = [*reports[:2], as_released(reports[2])]
    assert spans(fleet_of(older)) == [(0, 1, None)]
    assert "used an earlier release" in text_of(fleet_of(older), "failing")
    reports[2].strictness, gang(reports[2]).verdicts.full = Strictness.BASELINE, Verdict.FAILED
    assert spans(fleet_of(reports)) == [(0, 1, None)]
    lenient = fleet_of(reports[:3])
    assert lenient.tone == "inconclusive"
    assert "passed flaky fails at strictness full" in text_of(lenient, "grid")
    assert "but only at strictness baseline" in text_of(lenient, "ended")


def test_a_rerun_leaves_the_other_results_current_and_the_failure_in_view():
    fleet = fleet_of([merge([run(1, **{GANG: "failed"}), run(2, only=[GANG])])])
    assert not any(cell.is_left_out for cell in fleet.cells.values())
    assert "passed only on a rerun" in text_of(fleet, "grid")
    assert "what run 1 saw" in text_of(fleet, "ended")


def test_the_headline_is_green_only_without_any_doubt():
    assert fleet_of(nights("fp")).tone == "passed"
    doubts = [{"simulated": True}, {"stand_ins": ["a"]}, {"interrupted": True}, {"started": NOW + timedelta(days=1)}]
    fleets = [fleet_of([run().model_copy(update=doubt)]) for doubt in doubts]
    fleets += [fleet_of(nights("pi")), fleet_of(nights("p-")), fleet_of(nights("p"), problems=["damaged"])]
    fleets += [fleet_of([run(gpu_sharing="passed"), run(2)]), fleet_of(nights("p"), NOW + timedelta(days=8))]
    assert {fleet.tone for fleet in fleets} == {"inconclusive"}
    assert "passed 9 days ago" in text_of(fleets[-1], "grid")


def test_a_known_failure_is_still_failed_and_does_not_cover_a_new_one():
    reports = nights("pff")
    for report in reports[1:]:
        gang(report).scenarios[0].known_failure = KnownFailure(requirement=GANG, reason="BUG-1", until="2026-01-02")
        gang(report).scenarios.append(Scenario(name="Advice", outcome="failed", advisory=True))
    assert fleet_of(reports).headline == "1 failure (1 known) on 1 of 1 flavour"
    assert "failed since 2026-01-01 known until 2026-01-02" in text_of(fleet_of(reports), "grid")
    expired = fleet_of(reports, NOW + timedelta(days=1))
    assert expired.headline == "1 failure on 1 of 1 flavour" and "expired" in text_of(expired, "grid")
    gang(reports[2]).scenarios.append(Scenario(name="Two", outcome="failed", reason="it is new"))
    reports[2].cluster.version = "v1.37.3"
    assert fleet_of(reports).headline == "1 failure on 1 of 1 flavour"
    said = text_of(fleet_of(reports), "failing")
    assert "only partly known Why Two: it is new Failed scenarios One (known) Two Known failure BUG-1" in said
    assert (
        "Two, since 2026-01-01 02:00 . Changed between 2026-01-01 01:00 and then: Kubernetes: from v1.37.2 to v1.37.3"
        in said
    )


@pytest.mark.parametrize(("letters", "since"), [("fif", None), ("fpf", "run2"), ("pffif", "run1"), ("pfp", None)])
def test_a_second_scenario_fails_since_its_first_failure_after_a_pass(letters, since):
    reports = nights("f" * len(letters))
    for report, letter in zip(reports, letters, strict=True):
        gang(report).scenarios.append(Scenario(name="Two", outcome=VERDICTS[letter]))
    [(_, failure)] = fleet_of(reports).failing
    newest = failure.newest_causes([])
    assert (newest and newest[1].id) == since


def test_everything_that_can_explain_a_failure_is_a_change():
    before, after = reports = nights("pf")
    before.platform, before.config = platform(), {"timeouts": {"api": 1, "gang": 2}}
    after.platform, after.config = platform(nodes=9), {"timeouts": {"gang": 2, "api": 1}}
    assert "Changed in between Nothing that was recorded changed." in text_of(fleet_of(reports), "failing")
    after.platform, after.config = platform(kernel="6.9"), {"timeouts": {"gang": 3}}
    after.platform.products, after.platform.unread = [], ["pods: no RBAC permission"]
    before.extensions, after.extensions = ([Extension(name="acme", digest=digest)] for digest in "ab")
    after.suite_version, after.checklist, after.strictness = "0.2.0", "1.38", Strictness.BASELINE
    found = changes.between(*fleet_of(reports).runs)
    assert found.lines == [
        "aiconform: from 0.1.0 to 0.2.0",
        "strictness: from full to baseline",
        "checklist: from 1.37 to 1.38",
        "extension acme: from a to b",
        "kernel: from 6.8.0 to 6.9",
        "Kueue: from registry.k8s.io/kueue/kueue:v0.14.1 to not found",
        "config timeouts.api: from 1 to the default",
        "config timeouts.gang: from 2 to 3",
    ]
    assert found.unknown == ["Could not read pods: no RBAC permission"]


@pytest.mark.parametrize(
    ("letters", "unread", "changed", "unknown"),
    [
        ("pf", [], ["Kueue", "plugin", "Volcano"], None),
        ("pf", ["the device plugins and DRA drivers: HTTP 500"], ["Kueue", "Volcano"], "plugin"),
        ("pf", [f"the products of {GANG}: HTTP 500"], ["Volcano"], "Kueue, plugin"),
        ("p-", [], ["plugin", "Volcano"], "Kueue"),
        ("pi", [], ["plugin", "Volcano"], "Kueue"),
    ],
)
def test_an_add_on_that_came_or_went_is_a_change_if_both_runs_looked(letters, unread, changed, unknown):
    before, after = reports = nights(letters)
    before.platform, after.platform = platform(), platform()
    before.platform.products.append(Product(name="plugin"))
    after.platform.products, after.platform.unread = [Product(name="Volcano", requirements=[GANG])], unread
    fleet = fleet_of(reports)
    found = changes.between(*fleet.runs)
    assert [line.partition(":")[0] for line in found.lines] == changed
    assert found.lines[-1] == "Volcano: from not found to found"
    hints = [line for line in found.unknown if line.startswith("Only")]
    assert hints == ([f"Only the earlier run recorded: {unknown}"] if unknown else [])
    assert text_of(fleet, "flavours").count("▲") == 2  # one is in the legend


def test_a_capability_that_is_gone_or_was_asked_for_is_never_green():
    assert fleet_of([run(gpu_sharing="not-offered")]).tone == "passed"
    lost = [run(gpu_sharing="passed"), run(2, gpu_sharing="not-offered")]
    lost[1].cluster.version = "v1.37.3"
    for fleet in map(fleet_of, (lost, nights("o"))):
        assert (fleet.tone, fleet.headline) == ("inconclusive", "No failures, but 1 requirement not offered")
    assert "2026-01-01 01:00 Kubernetes: from v1.37.2 to v1.37.3" in text_of(fleet_of(lost), "not-offered")
    assert fleet_of([run(gpu_sharing="failed"), lost[1]]).tone == "failed"


def test_a_status_that_no_failure_explains_is_a_caveat_that_names_the_flavours():
    reports = [run(n).model_copy(update={"label": label, "exit_code": 3}) for n, label in enumerate("ab")]
    assert fleet_of(reports).tone == "inconclusive"
    assert fleet_of(reports).caveats()[0].startswith("On flavours a, b, the last run exited with status 3")
    old = fleet_of(nights("f"), NOW + timedelta(days=8))
    assert old.caveats() == ["On flavour prod, the last run is more than 2 days old."]


def test_a_known_failure_does_not_hide_an_inconclusive_scenario():
    [report] = nights("f")
    gang(report).scenarios[0].known_failure = KnownFailure(requirement=GANG, reason="BUG-1", until="2026-01-02")
    gang(report).scenarios.append(Scenario(name="Two", outcome="inconclusive", reason="no room"))
    assert fleet_of([report]).headline == "1 failure (1 known) on 1 of 1 flavour, and 1 inconclusive result"
    assert "Two: no room" in text_of(fleet_of([report]), "inconclusive")


def test_a_pass_that_would_have_failed_at_the_failures_strictness_is_not_the_last_pass():
    reports = nights("ppf")
    reports[1].strictness, gang(reports[1]).verdicts.full = Strictness.BASELINE, Verdict.FAILED
    assert spans(fleet_of(reports)) == [(0, 2, None)]


def test_a_scenario_that_failed_later_is_compared_with_its_own_last_pass():
    reports = nights("pfff")
    for report, letter, kernel in zip(reports, "ppif", "1199", strict=True):
        gang(report).scenarios.append(Scenario(name="Two", outcome=VERDICTS[letter]))
        report.platform = platform(kernel=kernel)
    assert "between 2026-01-01 01:00 and then: kernel: from 1 to 9" in text_of(fleet_of(reports), "failing")


@pytest.mark.parametrize(("status", "tone"), [(0, "passed"), (3, "inconclusive")])
def test_a_rerun_of_an_earlier_night_leaves_the_last_night_current(status, tone):
    fleet = fleet_of([merge([run(1, **{GANG: "failed"}), run(3, only=[GANG])]), run(2)])
    first, rerun, last_night = fleet.runs
    last_night.exit_code = status
    fleet = Fleet([first, last_night, rerun], [], NOW)
    assert not any(cell.is_left_out for cell in fleet.cells.values())
    assert fleet.tone == tone


def test_durations_are_in_hours_when_long_and_absent_where_nothing_applies():
    [report] = nights("n")
    report.seconds = 7500
    said = text_of(fleet_of([report]), "flavours")
    assert "took 2 h 5 min" in said and f"{GANG} not-applicable" in said and "never passed" not in said
    assert f"{GANG} 10.0 s never passed" in text_of(fleet_of(nights("f")), "flavours")


def test_a_new_release_with_a_new_scenario_is_named_as_a_change():
    before, after = nights("pf")
    gang(after).scenarios[0].name = "New"
    said = text_of(fleet_of([as_released(before), after]), "failing")
    assert "aiconform: from 0.1.0 (a release from before --strictness) to 0.1.0" in said
    assert "The earlier run did not judge this scenario: New" in said


@pytest.mark.parametrize(
    ("letters", "flips"),
    [("ppfff", None), ("pffpp", None), ("pipip", None), ("fif-f", None), ("pfp", 2), ("fpif", 2), ("pffppff", 3)],
)
def test_a_scenario_is_flaky_if_it_goes_back_and_forth(letters, flips):
    assert [len(series.flips) for _, series in fleet_of(nights(letters)).flaky] == ([flips] if flips else [])


def test_a_product_flips_also_while_another_decides():
    reports = nights("ppp")
    other = [Scenario(name="One", product="Kueue", outcome="failed")]
    gang(reports[1]).products = [Attempt(name="Kueue", verdict="failed", reason="", decided=False, scenarios=other)]
    for report, product in zip(reports, ("Kueue", "Volcano", "Kueue"), strict=True):
        gang(report).scenarios[0].product = product
    assert [series.product for _, series in fleet_of(reports).flaky] == ["Kueue"]


@pytest.mark.parametrize(
    ("letters", "seconds", "expected"),
    [
        ("p" * 9, [20, 22, 19, 21, 20, 60, 58, 61, 59], [(21, 59, "run4", "run5")]),
        ("p" * 6, [20, 20, 20, 20, 20, 90], []),
        ("p" * 6, [2, 2, 2, 9, 9, 9], []),
        ("p" * 6, [100, 100, 100, 140, 140, 140], []),
        ("pppfff", [20, 20, 20, 90, 90, 90], []),
    ],
)
def test_a_scenario_is_slower_if_its_passes_stay_slow(letters, seconds, expected):
    reports = nights(letters)
    for report, took in zip(reports, seconds, strict=True):
        gang(report).scenarios[0].seconds = took
    found = [(int(s.usual + 0.5), s.now, s.before.id, s.since.id) for _, s in fleet_of(reports).slower]
    assert found == expected


def test_a_flavour_is_the_label_or_else_the_context():
    reports = nights("fpppp")
    reports[1].label = "prod"
    for report, uid in zip(reports[2:], "aab", strict=True):
        report.cluster.context, report.cluster.uid = "in-cluster", uid * 20
    fleet = fleet_of(reports)
    assert [(each.name, each.has_label, len(each.runs)) for each in fleet.flavours] == [
        ("in-cluster aaaaaaaa", False, 2),
        ("in-cluster bbbbbbbb", False, 1),
        ("prod", False, 1),
        ("prod", True, 1),
    ]
    assert len(fleet.failing) == 1 and "grouped by their kubeconfig context" in text_of(fleet, "grid")


def test_among_many_flavours_those_that_fail_come_first():
    reports = [report.model_copy(update={"label": f"f{n}"}) for n, report in enumerate(nights("pppppppf"))]
    assert re.findall(r"\bf(\d)\b", text_of(fleet_of(reports), "grid")) == list("70123456")


def test_a_list_that_is_cut_says_so(monkeypatch):
    monkeypatch.setitem(history_page.LIMITS, "failing", 1)
    fleet = fleet_of([run(**{GANG: "failed", "ai_inference": "failed"})])
    assert "Only the first 1 of 2 are listed" in text_of(fleet, "failing")
    assert text_of(fleet, "grid").count("failed since 2026-01-01") == 2


def test_the_page_leads_from_a_red_cell_to_its_cause_and_its_report(page, tmp_path):
    for number, report in enumerate(nights("fppff")):
        report.label, report.platform = HOSTILE, platform(kernel=HOSTILE if number > 2 else "6.8")
        gang(report).reason = gang(report).scenarios[0].name = HOSTILE
        gang(report).id = "x-my-check"
        saved(report, tmp_path / "a #1?%é:")
    history(tmp_path, "-o", tmp_path / "site/history.html")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto((tmp_path / "site/history.html").as_uri())
    assert page.inner_text("h1") == "1 failure on 1 of 1 flavour"
    assert len(requests) == 1 and not page.locator("img, script").count()
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    signs = "marks => marks.map(mark => getComputedStyle(mark, '::before').content != 'none')"
    assert page.locator(".red i").evaluate_all(signs) == [True, False, False, True, True]
    page.click(".red small a")
    assert f"kernel: from 6.8 to {HOSTILE}" in page.inner_text(":target")
    page.click(":target dt:text('First failed') + dd a")
    page.wait_for_url("**/run3/report.html#x-my-check")
    assert "run3" in page.inner_text("header")
