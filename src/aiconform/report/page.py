"""Renders report.html, a single file with no scripts and no external resources."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from aiconform.report import extensions, installed, replay, requirement_text, sent, summary
from aiconform.report.model import Outcome, Report, Requirement, Scenario, Step, Strictness, Verdict
from aiconform.report.overview import overview
from aiconform.report.templating import environment


@dataclass(frozen=True)
class Span:
    """A scenario's bar on its run's timeline. `left` and `width` are percentages of the run's duration."""

    requirement: Requirement
    number: int
    scenario: Scenario
    left: float
    width: float


def _timelines(report: Report) -> dict[str, tuple[float, list[Span]]]:
    """Return each run's duration and bars, by run id. Old reports have no scenario start times, and so no bars."""
    timelines: dict[str, tuple[float, list[Span]]] = {}
    for requirement in report.requirements:
        run = report.source_of(requirement)
        for number, scenario in enumerate(requirement.scenarios):
            if scenario.started and run.seconds > 0:
                offset = scenario.started.timestamp() - run.started.timestamp()
                left = min(max(100 * offset / run.seconds, 0), 100)
                width = min(100 * scenario.seconds / run.seconds, 100 - left)
                _, spans = timelines.setdefault(run.run_id, (run.seconds, []))
                spans.append(Span(requirement, number, scenario, left, width))
    return timelines


def _stairs(points: Sequence[tuple[float, float]], seconds: float, top: float) -> str:
    """Return the SVG path of a step plot, scaled to a box of 100 by 100."""
    moves = [f"H{100 * at / seconds:.2f}V{100 - 100 * value / top:.2f}" for at, value in points]
    return f"M{100 * points[0][0] / seconds:.2f},{100 - 100 * points[0][1] / top:.2f}{''.join(moves[1:])}H100"


def _is_open(requirement: Requirement) -> bool:
    """Return whether the page shows a requirement first, and unfolded."""
    is_unjudged = requirement.verdict is Verdict.INCONCLUSIVE and requirement.deciding
    return requirement.verdict is Verdict.FAILED or is_unjudged


def _anchor(requirement: Requirement, number: int) -> str:
    """Return a scenario's id in the page. With a hyphen, that of x-a's scenario 1 could be another check's."""
    return f"{requirement.id}{'.' if requirement.is_from_extension else '-'}{number}"


def _problems_first(scenarios: Sequence[Scenario], strictness: Strictness) -> list[tuple[int, Scenario]]:
    """Return scenarios with their numbers: those that count before the findings, and failed before inconclusive."""

    def rank(numbered: tuple[int, Scenario]) -> tuple[bool, ...]:
        scenario = numbered[1]
        if scenario.outcome in (Outcome.PASSED, Outcome.SKIPPED):
            return (True,)
        return False, not scenario.counts_at(strictness), scenario.outcome is not Outcome.FAILED

    return sorted(enumerate(scenarios), key=rank)


def _requests(step: Step) -> dict[str, list[sent.Sent]]:
    """Return a step's requests, grouped by what became of them."""
    groups: dict[str, list[sent.Sent]] = {}
    for each in sent.in_step(step):
        groups.setdefault(each.label, []).append(each)
    return groups


def render(report: Report) -> str:
    """Return the HTML page for a report."""
    templates = environment()
    templates.filters |= {
        "yaml": sent.as_yaml,
        "requests": _requests,
        "asks": requirement_text.asks,
        "is_open": _is_open,
        "anchor": _anchor,
        "disclosures": functools.partial(extensions.disclosures, report),
        "problems_first": functools.partial(_problems_first, strictness=report.strictness),
        "manifests": lambda requirement: replay.manifests(report.source_of(requirement), requirement).paths,
        "stairs": _stairs,
    }
    page = templates.get_template("report.html")
    return page.render(
        report=report,
        requirements=sorted(report.requirements, key=lambda r: (not _is_open(r), r.verdict is not Verdict.FAILED)),
        standing=summary.standing(report),
        title=summary.title(report),
        exit_status=summary.exit_status(report),
        extensions=extensions.lines(report),
        top=overview(report),
        platform=installed.tables(report.platform) if report.platform else [],
        timelines=_timelines(report),
    )
