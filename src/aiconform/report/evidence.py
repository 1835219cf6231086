"""Renders a requirement's evidence.md: each step, the objects it applied and what it observed."""

import html
from collections.abc import Iterator
from typing import Any

import yaml

from aiconform import yaml_output
from aiconform.report.markdown import block, inline
from aiconform.report.model import Report, Requirement, Scenario
from aiconform.report.text import one_line


class _Dumper(yaml.CSafeDumper):
    """A YAML dumper that writes no anchors or aliases."""

    def ignore_aliases(self, data: object) -> bool:
        """Return True, so that the page is identical when it is rebuilt from report.json."""
        return True


_Dumper.add_representer(str, yaml_output.represent_string)


def title_of(applied: dict[str, Any]) -> str:
    """Return the kind and name of an applied object."""
    metadata = applied.get("metadata")
    return f"{applied.get('kind')} {metadata.get('name') if isinstance(metadata, dict) else ''}"


def as_yaml(applied: dict[str, Any]) -> str:
    """Return an applied object as YAML, with its keys in their original order."""
    return yaml.dump(applied, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000)


def _scenario(scenario: Scenario, note: str = "") -> Iterator[str]:
    """Yield the Markdown paragraphs for one scenario. `note` is appended to its heading."""
    yield f"## {inline(scenario.name + note)}"
    kind = " (advisory)" if scenario.advisory else ""
    if scenario.baseline:
        kind = " (baseline)"
    ending = f": {inline(scenario.reason)}" if scenario.reason else "."
    yield f"**{scenario.outcome}**{kind} in {scenario.seconds:.1f} s{ending}"
    if scenario.remedy:
        yield f"**Remedy:** {inline(scenario.remedy)}"
    for step in scenario.steps:
        yield f"### {inline(step.text)}"
        yield f"{str(step.outcome).capitalize()}, {step.seconds:.1f} s."
        if step.observed:
            yield block("\n".join(step.observed))
        for applied in step.applied:
            # Text inside a tag is HTML, where Markdown's backslash escapes do not work.
            yield f"<details><summary>Applied {html.escape(one_line(title_of(applied)))}</summary>"
            yield block(as_yaml(applied), "yaml")
            yield "</details>"
    if scenario.diagnostics:
        yield "### State, events and logs"
        yield block("\n".join(scenario.diagnostics))


def render(report: Report, requirement: Requirement) -> str:
    """Return the requirement's evidence page as Markdown."""
    run = report.source_of(requirement)
    facts = {
        "Level": f"{requirement.level} in checklist {report.checklist}",
        "Cluster": f"context {report.cluster.context}, Kubernetes {report.cluster.version}",
        "Run": f"{run.run_id}, started {run.started:%Y-%m-%d %H:%M:%S} UTC, aiconform {report.suite_version}",
    }
    facts["Strictness"] = f"{report.strictness} ({requirement.verdicts})" if requirement.verdicts else report.strictness
    if requirement.accelerator_seconds:
        facts["Accelerator-seconds reserved"] = f"{requirement.accelerator_seconds:.0f}"
    if requirement.products:
        facts["Products tried"] = ", ".join(map(str, requirement.products))
    others: list[tuple[Scenario, str]] = []  # scenarios that the verdict is not based on, each with a note
    for product in requirement.products:
        others += [(scenario, f" ({product.name}, not used for the verdict)") for scenario in product.scenarios]
    for attempt in requirement.earlier:
        others += [(scenario, f" (in the {attempt.run_title})") for scenario in attempt.scenarios if scenario.reason]
    parts = [
        f"# {requirement.id}: {requirement.verdict}",
        *(f"> **{inline(caveat)}**" for caveat in report.caveats()),
        inline(requirement.reason),
        "\n".join(
            [f"- {name}: {inline(value)}" for name, value in facts.items()]
            + [f"- Finding: {inline(finding)}" for finding in requirement.findings]
            + [f"- Remedy: {inline(remedy)}" for remedy in requirement.remedies]
            + [f"- Another attempt: {inline(setback)}" for setback in requirement.setbacks]
        ),
        *(part for scenario in requirement.scenarios for part in _scenario(scenario)),
        *(part for other in others for part in _scenario(*other)),
    ]
    return "\n\n".join(parts) + "\n"


def files(report: Report, requirement: Requirement) -> dict[str, str]:
    """Return the text of evidence.md and of each file that it links to, by path within the requirement's folder."""
    return {"evidence.md": render(report, requirement)}
