"""A requirement's evidence page: each step, what was applied and what was observed."""

import html
from collections.abc import Iterator
from typing import Any

import yaml

from aiconform.report.markdown import block, inline
from aiconform.report.model import Report, Requirement, Scenario
from aiconform.report.text import one_line


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        """So that the page is the same when it is rebuilt from report.json."""
        return True


def title_of(applied: dict[str, Any]) -> str:
    metadata = applied.get("metadata")
    return f"{applied.get('kind')} {metadata.get('name') if isinstance(metadata, dict) else ''}"


def as_yaml(applied: dict[str, Any]) -> str:
    return yaml.dump(applied, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000)


def _scenario(scenario: Scenario, note: str = "") -> Iterator[str]:
    yield f"## {inline(scenario.name + note)}"
    kind = " (advisory)" if scenario.advisory else ""
    if scenario.baseline:
        kind = " (baseline)"
    yield f"**{scenario.outcome}**{kind} in {scenario.seconds:.1f} s" + (
        f": {inline(scenario.reason)}" if scenario.reason else "."
    )
    if scenario.remedy:
        yield f"**Remedy:** {inline(scenario.remedy)}"
    for step in scenario.steps:
        yield f"### {inline(step.text)}"
        yield f"{str(step.outcome).capitalize()}, {step.seconds:.1f} s."
        if step.observed:
            yield block("\n".join(step.observed))
        for applied in step.applied:
            # Inside a tag it is HTML, where a backslash escapes nothing.
            yield f"<details><summary>Applied {html.escape(one_line(title_of(applied)))}</summary>"
            yield block(as_yaml(applied), "yaml")
            yield "</details>"
    if scenario.diagnostics:
        yield "### State, events and logs"
        yield block("\n".join(scenario.diagnostics))


def render(report: Report, requirement: Requirement) -> str:
    run = report.source_of(requirement)
    facts = {
        "Level": f"{requirement.level} in checklist {report.checklist}",
        "Cluster": f"context {report.cluster.context}, Kubernetes {report.cluster.version}",
        "Run": f"{run.run_id}, started {run.started:%Y-%m-%d %H:%M:%S} UTC, aiconform {report.suite_version}",
    }
    facts["Strictness"] = f"{report.strictness} ({requirement.verdicts})" if requirement.verdicts else report.strictness
    if requirement.accelerator_seconds:
        facts["Accelerator-seconds held"] = f"{requirement.accelerator_seconds:.0f}"
    if requirement.products:
        facts["Products tried"] = ", ".join(map(str, requirement.products))
    others = [
        (scenario, f" ({p.name}, which did not decide)") for p in requirement.products for scenario in p.scenarios
    ]
    others += [(s, f" (in the {a.run_title})") for a in requirement.earlier for s in a.scenarios if s.reason]
    parts = [
        f"# {requirement.id}: {requirement.verdict}",
        *(f"> **{inline(caveat)}**" for caveat in report.caveats()),
        inline(requirement.reason),
        "\n".join(
            [f"- {name}: {inline(value)}" for name, value in facts.items()]
            + [f"- Finding: {inline(finding)}" for finding in requirement.findings]
            + [f"- Remedy: {inline(remedy)}" for remedy in requirement.remedies]
            + [f"- It was {inline(setback)}" for setback in requirement.setbacks]
        ),
        *(part for scenario in requirement.scenarios for part in _scenario(scenario)),
        *(part for other in others for part in _scenario(*other)),
    ]
    return "\n\n".join(parts) + "\n"
