"""report.html, in a real browser."""

import re

import pytest

from aiconform.report import summary
from aiconform.report.model import Attempt, Request, Share
from aiconform.report.templating import environment
from tests.nightly import OWN, STALE, with_extension, with_known_failures
from tests.reporting import platform, run, saved

HOSTILE = '</pre></summary><img src=x onerror="document.title=1"><script>document.title=1</script>{{7*7}}&amp;'


@pytest.fixture
def show(page, tmp_path):
    def shown(report):
        page.goto((saved(report, tmp_path) / "report.html").as_uri())
        return page

    return shown


@pytest.mark.parametrize(
    ("report", "headline"),
    [
        (run(gpu_sharing="failed", cluster_autoscaling="not-applicable"), "Conforms"),
        (run(gang_scheduling="failed", ai_inference="inconclusive"), "Does not conform: 1 MUST failed"),
        (run(ai_inference="inconclusive"), "Conformance is not shown: 1 MUST was"),
        (run(only=["ai_inference"]), "Conformance is not shown: 7 MUSTs"),
        (run().model_copy(update={"interrupted": True}), "Conformance is not shown"),
        (run(release="1.36").model_copy(update={"checklist": "1.35"}), "Conformance is not shown: the checklist"),
        (run().model_copy(update={"simulated": True}), "Every MUST is met, but not by a real platform"),
        (run().model_copy(update={"stand_ins": ["x"]}), "Every MUST is met, but not by a real platform"),
    ],
)
def test_only_a_whole_run_on_a_real_platform_is_said_to_conform(report, headline):
    assert summary.standing(report).headline.startswith(headline)


def test_the_first_screen_has_the_answer_the_blockers_and_the_caveats(show):
    report = run(only=["ai_inference"], gang_scheduling="failed")
    page = show(report.model_copy(update={"simulated": True, "stand_ins": ["a toy"]}))
    said = page.inner_text("header")
    for words in ("Does not conform", "gang_scheduling: what run 1 saw", "were simulated", "a toy", "is partial"):
        assert words in said
    assert page.locator("header").bounding_box()["height"] < page.viewport_size["height"]


def test_it_works_by_keyboard(show):
    page = show(run(gang_scheduling="failed"))
    for key in ("Tab", "Tab", "Enter"):  # past the blocker's link, to fold the requirement that failed
        page.keyboard.press(key)
    assert not page.locator("#gang_scheduling ol").is_visible()
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    assert "Then it holds (1.0 s)" in page.inner_text("#ai_inference ol")
    assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
    for key in ("Shift+Tab", "Shift+Tab", "Enter"):
        page.keyboard.press(key)
    page.locator("#gang_scheduling ol").wait_for()


def test_it_opens_at_the_step_that_failed(show):
    report = run(robust_controller="failed", ai_inference="inconclusive", gpu_sharing="inconclusive")
    failed = next(requirement for requirement in report.requirements if requirement.verdict == "failed")
    failed.scenarios[:0] = run().requirements[0].scenarios * 9
    page = show(report)
    assert page.locator(".requirement[open] .name").all_inner_texts() == ["robust_controller", "ai_inference"]
    first, second = page.locator("ol > li:visible").all()
    assert (first.get_attribute("class"), second.get_attribute("class")) == ("failed", "inconclusive")
    assert first.bounding_box()["y"] < page.viewport_size["height"]


def test_it_shows_the_platform_and_what_became_of_each_request(show):
    report = run(gang_scheduling="failed")
    report.platform = platform()
    step = report.requirements[1].scenarios[0].steps[0]
    step.applied = [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}} for name in "ab"]
    step.requests = [Request(verb="create", index=n, dry_run=bool(n), answer="accepted") for n in (0, 1)]
    page = show(report)
    assert page.locator(".applied summary").all_inner_texts() == ["Created: Pod a", "Dry run, accepted: Pod b"]
    for words in ("Ubuntu 24.04", "6.8.0", "containerd://2.0.4", "H100", "580.95.05", "kueue:v0.14.1"):
        assert words in page.inner_text("#platform")


def test_plots_and_the_timeline_are_drawn_to_scale(show):
    scenario = (report := run()).requirements[0].scenarios[0]
    scenario.traces = {"Replicas": [(0, 1), (5, 2)]}
    scenario.steps[0].shares = [
        Share(name="a", count=50, low=90, high=100),
        Share(name="b", count=100, low=90, high=100),
    ]
    page = show(report)
    page.click("summary")
    half, whole = (bar.bounding_box()["width"] for bar in page.locator(".share .bar").all())
    assert half == pytest.approx(whole / 2, abs=1)
    assert "50, outside 90 to 100" in page.inner_text("#ai_inference")
    assert page.get_attribute("svg path", "d") == "M0.00,50.00H50.00V0.00H100"
    bar, track = (page.locator(f".timeline {part}").first.bounding_box()["width"] for part in (".bar", ".track"))
    assert bar == pytest.approx(track / 2, abs=1)


def luminance(colour):
    channels = [int(value) / 255 for value in re.findall(r"\d+", colour)[:3]]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize(
    ("media", "scheme", "is_dark"), [("screen", "light", 0), ("screen", "dark", 1), ("print", "dark", 0)]
)
def test_all_text_has_contrast(show, media, scheme, is_dark):
    page = show(run(gang_scheduling="failed", ai_inference="inconclusive", cluster_autoscaling="not-applicable"))
    page.emulate_media(media=media, color_scheme=scheme)
    inks = page.evaluate("[...document.body.querySelectorAll('*')].map(e => getComputedStyle(e).color)")
    for surface in ("body", "header"):
        ground = luminance(page.eval_on_selector(surface, "e => getComputedStyle(e).backgroundColor"))
        assert (ground < 0.5) == is_dark
        assert all((max(ground, ink) + 0.05) / (min(ground, ink) + 0.05) >= 4.5 for ink in map(luminance, set(inks)))


def test_print_opens_every_requirement(show):
    page, visible = show(run()), "[...document.querySelectorAll('ol')].filter(e => e.checkVisibility()).length"
    assert page.evaluate(visible) == 0
    page.emulate_media(media="print")
    assert page.evaluate(visible) == 8


def test_cluster_text_stays_text_and_nothing_is_fetched(page, show):
    report = run(gang_scheduling="failed")
    report.cluster.context = report.cluster.version = HOSTILE
    report.stand_ins = [HOSTILE]
    report.platform = platform(kernel=HOSTILE, kueue=HOSTILE)
    scenario = (one := report.requirements[1]).scenarios[0]
    one.reason = scenario.name = scenario.reason = scenario.steps[0].text = HOSTILE
    one.findings = scenario.diagnostics = scenario.steps[0].observed = [HOSTILE]
    one.products = [Attempt(name=HOSTILE, verdict="failed", reason=HOSTILE, decided=False, scenarios=[scenario])] * 2
    scenario.traces, scenario.steps[0].applied = {HOSTILE: [(0, 1)]}, [{"kind": HOSTILE, "metadata": {"name": HOSTILE}}]
    scenario.steps[0].shares = [Share(name=HOSTILE, count=1, low=0, high=1)]
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    show(report)
    assert (len(requests), page.locator("img, script, [onerror]").count()) == (1, 0)
    assert page.text_content("body").count(HOSTILE) > 20
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_a_nightly_run_has_its_label_and_known_failures_at_the_top_and_its_own_checks_apart(show):
    report = with_known_failures(with_extension(run(gang_scheduling="failed")), HOSTILE)
    report.requirements.append(report.requirements[-1].model_copy(update={"id": f"{OWN}-0"}))
    page = show(report.model_copy(update={"label": HOSTILE}))
    assert (page.title(), page.inner_text("#label")) == (
        f"{HOSTILE}: Does not conform: 1 MUST failed · aiconform",
        HOSTILE,
    )
    for words in (f"gang_scheduling/One: known failure until 2026-03-01 ({HOSTILE})", STALE):
        assert words in page.inner_text("header #known-failures")
    assert "gang_scheduling was tested with a provider from an extension" in page.inner_text("header")
    assert OWN in page.inner_text("header #own-checks")
    assert OWN not in page.inner_text("#blockers")
    assert page.locator("h2:text('own checks') ~ .requirement .name").all_inner_texts() == [OWN, f"{OWN}-0"]
    ids = page.evaluate("[...document.querySelectorAll('[id]')].map(e => e.id)")
    assert len(ids) == len(set(ids))
    assert set(page.evaluate("[...document.links].map(a => a.hash.slice(1))")) <= set(ids)
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


@pytest.mark.parametrize(("seconds", "shown"), [(5.04, "5.0 s"), (179.6, "3 min 0 s"), (3599.7, "1 h 0 min")])
def test_a_duration_is_rounded_before_it_is_split(seconds, shown):
    assert environment().filters["duration"](seconds) == shown
