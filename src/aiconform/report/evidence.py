"""A requirement's evidence page: each step, what was applied and what was observed."""

import re
from collections.abc import Iterator

import yaml

from aiconform.report.model import Report, Requirement, Scenario
from aiconform.report.text import clean, one_line


def _inline(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>&|~#$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))


def _block(text: str, language: str = "text") -> str:
    text = clean(text).rstrip()
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def _scenario(scenario: Scenario, note: str = "") -> Iterator[str]:
    yield f"## {_inline(scenario.name + note)}"
    kind = " (advisory)" if scenario.advisory else ""
    yield f"**{scenario.outcome}**{kind} in {scenario.seconds:.1f} s" + (
        f": {_inline(scenario.reason)}" if scenario.reason else "."
    )
    for step in scenario.steps:
        yield f"### {_inline(step.text)}"
        yield f"{str(step.outcome).capitalize()}, {step.seconds:.1f} s."
        if step.observed:
            yield _block("\n".join(step.observed))
        for applied in step.applied:
            title = f"{applied['kind']} {applied['metadata']['name']}"
            yield f"<details><summary>Applied {_inline(title)}</summary>"
            yield _block(yaml.safe_dump(applied, sort_keys=False, allow_unicode=True, width=1000), "yaml")
            yield "</details>"
    if scenario.diagnostics:
        yield "### State, events and logs"
        yield _block("\n".join(scenario.diagnostics))


def render(report: Report, requirement: Requirement) -> str:
    facts = {
        "Level": f"{requirement.level} in checklist {report.checklist}",
        "Cluster": f"context {report.cluster.context}, Kubernetes {report.cluster.version}",
        "Run": f"{report.run_id}, started {report.started:%Y-%m-%d %H:%M:%S} UTC, aiconform {report.suite_version}",
    }
    if requirement.products:
        facts["Products tried"] = ", ".join(map(str, requirement.products))
    others = [
        (scenario, f" ({p.name}, which did not decide)") for p in requirement.products for scenario in p.scenarios
    ]
    parts = [
        f"# {requirement.id}: {requirement.verdict}",
        *(f"> **{_inline(caveat)}**" for caveat in report.caveats()),
        _inline(requirement.reason),
        "\n".join(
            [f"- {name}: {_inline(value)}" for name, value in facts.items()]
            + [f"- Finding: {_inline(finding)}" for finding in requirement.findings]
        ),
        *(part for scenario in requirement.scenarios for part in _scenario(scenario)),
        *(part for other in others for part in _scenario(*other)),
    ]
    return "\n\n".join(parts) + "\n"
