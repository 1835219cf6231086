"""report.html: one file with no script, and nothing to fetch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from aiconform.report import evidence, summary
from aiconform.report.model import Report, Requirement, Scenario
from aiconform.report.overview import overview
from aiconform.report.text import clean


@dataclass(frozen=True)
class Span:
    """A scenario on its run's timeline, in percent of the run."""

    requirement: Requirement
    number: int
    scenario: Scenario
    left: float
    width: float


def _timelines(report: Report) -> dict[str, tuple[float, list[Span]]]:
    """By run: its length and its scenarios. A report from before scenarios had a start has none."""
    lines: dict[str, tuple[float, list[Span]]] = {}
    for requirement in report.requirements:
        run = report.source_of(requirement)
        for number, scenario in enumerate(requirement.scenarios):
            if scenario.started and run.seconds > 0:
                left = min(max(100 * (scenario.started.timestamp() - run.started.timestamp()) / run.seconds, 0), 100)
                span = Span(requirement, number, scenario, left, min(100 * scenario.seconds / run.seconds, 100 - left))
                lines.setdefault(run.run_id, (run.seconds, []))[1].append(span)
    return lines


def _stairs(points: Sequence[tuple[float, float]], seconds: float, top: float) -> str:
    """An SVG path in a box of 100 by 100. A value holds until the next one."""
    moves = [f"H{100 * at / seconds:.2f}V{100 - 100 * value / top:.2f}" for at, value in points]
    return f"M{100 * points[0][0] / seconds:.2f},{100 - 100 * points[0][1] / top:.2f}{''.join(moves[1:])}H100"


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if not seconds >= 120 else f"{seconds // 60:.0f} min {seconds % 60:.0f} s"


def render(report: Report) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: clean(value) if type(value) is str else value,  # not markup, which is ours
    )
    templates.filters |= {
        "duration": _duration,
        "yaml": evidence.as_yaml,
        "object": evidence.title_of,
        "stairs": _stairs,
    }
    page = templates.get_template("report.html")
    return page.render(
        report=report, standing=summary.standing(report), top=overview(report), timelines=_timelines(report)
    )
