"""Renders JUnit XML, with one test suite per requirement and one test case per scenario.

The cases are the same whatever the outcome, because a dashboard keeps a history for each name.
"""

from dataclasses import dataclass
from typing import Literal
from xml.etree import ElementTree

from junit_xml import TestCase, TestSuite

from aiconform.report import extensions
from aiconform.report.model import Outcome, Report, Requirement, Scenario, Strictness, Verdict
from aiconform.report.text import clean, one_line


@dataclass(frozen=True)
class _Result:
    """How a test case ended."""

    kind: Literal["pass", "failure", "error", "skipped"]
    message: str = ""


def _titles(requirement: Requirement) -> list[str]:
    """Return the titles of all its scenarios. For an older report, they are gathered from what it mentions."""
    if requirement.scenario_titles:
        return requirement.scenario_titles
    titles = [scenario.name for scenario in requirement.all_scenarios]
    for label in requirement.not_run:
        suffixes = (f" [{product.name}]" for product in requirement.products)
        titles.append(label.removesuffix(next(filter(label.endswith, suffixes), "")))
    titles = titles or [title for attempt in requirement.earlier for title in _titles(attempt)]
    return list(dict.fromkeys(titles))


def _inconclusive(requirement: Requirement, reason: str) -> _Result:
    return _Result("error", reason) if requirement.deciding else _Result("skipped", f"inconclusive: {reason}")


def _own_result(requirement: Requirement, scenario: Scenario, strictness: Strictness) -> _Result:
    """Return a scenario's result. It is a failure or an error only if the scenario counts towards the verdict."""
    reason = one_line(scenario.reason) or str(scenario.outcome)
    if scenario.outcome is Outcome.PASSED:
        return _Result("pass")
    if scenario.outcome is Outcome.FAILED and scenario.known_failure:
        return _Result("skipped", f"{scenario.known_failure}: {reason}")
    if requirement.verdict is Verdict.NOT_OFFERED:
        return _Result("skipped", f"{requirement.verdict}: {reason}")
    is_absent_in_part = scenario.absent and requirement.not_run and requirement.verdict is not Verdict.FAILED
    if scenario.outcome is Outcome.SKIPPED or is_absent_in_part:
        return _Result("skipped", reason)
    if not scenario.counts_at(strictness):
        return _Result("skipped", f"finding: {reason}")
    if scenario.outcome is Outcome.FAILED:
        return _Result("failure", reason)
    return _inconclusive(requirement, reason)


def _verdict_result(requirement: Requirement) -> _Result:
    """Return the result of a case that stands for the whole requirement."""
    reason = one_line(requirement.reason) or str(requirement.verdict)
    if requirement.verdict is Verdict.PASSED:
        return _Result("pass")
    if requirement.verdict is Verdict.FAILED:
        return _Result("failure", reason)
    if requirement.verdict is Verdict.INCONCLUSIVE:
        return _inconclusive(requirement, reason)
    return _Result("skipped", f"{requirement.verdict}: {reason}")


def _results(requirement: Requirement, strictness: Strictness) -> list[tuple[Scenario, _Result]]:
    """Return each of a requirement's scenarios with its result, in the order of the feature file."""
    titles = _titles(requirement)
    ran = requirement.scenarios
    missing = [Scenario(name=title) for title in titles if all(scenario.name != title for scenario in ran)]
    if not ran:
        return [(scenario, _verdict_result(requirement)) for scenario in missing or [Scenario(name="verdict")]]

    results = [(scenario, _own_result(requirement, scenario, strictness)) for scenario in ran]
    counted = [scenario for scenario in ran if scenario.counts_at(strictness)]
    is_explained = any(scenario.outcome is Outcome.INCONCLUSIVE for scenario in counted)
    is_explained |= any(result.kind == "failure" for _, result in results)
    # Unless a case already says why the requirement has not passed, the suite would look like a pass.
    left_out = "--scenario left out this scenario"
    if is_explained:
        results += [(scenario, _Result("skipped", left_out)) for scenario in missing]
    elif missing:
        reason = requirement.reason if requirement.verdict is Verdict.INCONCLUSIVE else left_out
        results += [(scenario, _inconclusive(requirement, reason)) for scenario in missing]
    elif requirement.verdict is Verdict.INCONCLUSIVE:
        verdict = _verdict_result(requirement)
        results = [(scenario, verdict if scenario in (counted or ran) else own) for scenario, own in results]
    return sorted(results, key=lambda pair: [*titles, pair[0].name].index(pair[0].name))


def _case(prefix: list[str], requirement: Requirement, scenario: Scenario, result: _Result) -> TestCase:
    """Return a scenario's test case. `prefix` has the label, if there is one, and the requirement's id."""
    # Few dashboards show a suite's properties, but they do show the start of a case's output.
    notes = [f"Finding: {finding}" for finding in requirement.known_failure_findings]
    output = [*notes, *(f"Another attempt: {setback}" for setback in requirement.setbacks)]
    for step in scenario.steps:
        output.append(f"{step.text} [{step.outcome}]")
        output += [f"    {line}" for line in step.observed]
    output += [f"Finding: {finding}" for finding in scenario.findings]
    name = "/".join([*prefix, one_line(scenario.name)])
    case = TestCase(name, ".".join(prefix), scenario.seconds, clean("\n".join(output)) or None)
    # junit-xml drops a failure that has no message, which would read as a pass.
    message = one_line(result.message) or result.kind
    remedy = [f"Remedy: {scenario.remedy}"] if scenario.remedy else []
    detail = clean("\n".join([scenario.reason, *notes, *remedy, *scenario.diagnostics])).strip()
    if result.kind == "failure":
        case.add_failure_info(message, detail, "failed")
    elif result.kind == "error":
        case.add_error_info(message, detail, "inconclusive")
    elif result.kind == "skipped":
        case.add_skipped_info(message, None if detail == message else detail)
    return case


def _properties(report: Report, requirement: Requirement) -> dict[str, str]:
    run = report.source_of(requirement)
    properties = {
        "level": requirement.shown_level,
        "verdict": str(requirement.verdict),
        "strictness": str(report.strictness),
        "checklist": report.checklist,
        "kubernetes": report.cluster.version,
        "run": run.run_id,
        "simulated": str(requirement.simulated).lower(),
        "standIns": ", ".join(requirement.stand_ins),
    }
    if requirement.verdicts:
        properties |= {f"verdict.{level}": str(requirement.verdicts.at(level)) for level in Strictness}
    for name, texts in (
        ("finding", requirement.findings),
        ("earlierAttempt", requirement.setbacks),
        ("extension", list(map(str, run.extensions))),
    ):
        properties |= {f"{name}.{number}": text for number, text in enumerate(texts, 1)}
    optional = {
        "label": report.label,
        "reason": "" if requirement.verdict is Verdict.PASSED else requirement.reason,
        "scenariosNotRun": str(len(requirement.not_run) or ""),
        "products": ", ".join(map(str, requirement.products)),
        "extensionProviders": "; ".join(extensions.deciding_providers(report, requirement)),
    }
    properties |= {name: text for name, text in optional.items() if text}
    return {name: one_line(text) for name, text in properties.items()}


def _suite(report: Report, requirement: Requirement) -> ElementTree.Element:
    """Return a requirement's <testsuite> element."""
    prefix = [one_line(report.label), requirement.id] if report.label else [requirement.id]
    cases = [_case(prefix, requirement, *each) for each in _results(requirement, report.strictness)]
    timestamp = report.source_of(requirement).started.strftime("%Y-%m-%dT%H:%M:%S")
    element: ElementTree.Element = TestSuite(
        "/".join(prefix), cases, timestamp=timestamp, properties=_properties(report, requirement)
    ).build_xml_doc()
    # Jenkins' schema allows neither this attribute nor more than three decimals.
    del element.attrib["disabled"]
    for timed in (element, *element.iter("testcase")):
        timed.set("time", f"{float(timed.get('time', 0)):.3f}")
    return element


def render(report: Report, requirements: list[Requirement]) -> bytes:
    """Return the JUnit XML document for the requirements."""
    root = ElementTree.Element("testsuites", name="aiconform")
    root.extend([_suite(report, requirement) for requirement in requirements])
    for count in ("tests", "failures", "errors"):
        root.set(count, str(sum(int(suite.attrib[count]) for suite in root)))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"
