"""Renders JUnit XML, with one test suite per requirement and one test case per scenario."""

from xml.etree import ElementTree

from junit_xml import TestCase, TestSuite

from aiconform.report.model import Outcome, Report, Requirement, Scenario, Strictness, Verdict
from aiconform.report.text import clean, one_line


def _case(report: Report, requirement: Requirement, scenario: Scenario) -> TestCase:
    """Return a scenario's test case. It is a failure or an error only if the scenario counts towards the verdict."""
    steps = []
    for step in scenario.steps:
        steps.append(f"{step.text} [{step.outcome}]")
        steps += [f"    {line}" for line in step.observed]
    steps += [f"Finding: {finding}" for finding in scenario.findings]
    case = TestCase(
        f"{requirement.id}/{one_line(scenario.name)}", requirement.id, scenario.seconds, clean("\n".join(steps)) or None
    )
    # junit-xml drops a failure that has no message, which would read as a pass.
    message = one_line(scenario.reason) or str(scenario.outcome)
    remedy = [f"Remedy: {scenario.remedy}"] if scenario.remedy else []
    detail = clean("\n".join([scenario.reason, *remedy, *scenario.diagnostics]))
    if scenario.outcome is Outcome.PASSED:
        return case
    is_absent_in_part = scenario.absent and requirement.not_run and requirement.verdict is not Verdict.FAILED
    if scenario.outcome is Outcome.SKIPPED or requirement.verdict is Verdict.NOT_OFFERED or is_absent_in_part:
        case.add_skipped_info(message)
    elif not scenario.counts_at(report.strictness):
        case.add_skipped_info(f"finding: {message}", detail)
    elif scenario.outcome is Outcome.FAILED:
        case.add_failure_info(message, detail, "failed")
    elif requirement.deciding:
        case.add_error_info(message, detail, "inconclusive")
    else:
        case.add_skipped_info(f"inconclusive: {message}", detail)
    return case


def _suite(report: Report, requirement: Requirement) -> ElementTree.Element:
    """Return a requirement's <testsuite> element."""
    cases = [_case(report, requirement, scenario) for scenario in requirement.scenarios]
    if requirement.verdict is not Verdict.PASSED and not any(case.is_failure() or case.is_error() for case in cases):
        # Add a case for the verdict itself. Otherwise the suite could look like a pass.
        outcome = Outcome.INCONCLUSIVE if requirement.verdict is Verdict.INCONCLUSIVE else Outcome.SKIPPED
        reason = (
            requirement.reason if outcome is Outcome.INCONCLUSIVE else f"{requirement.verdict}: {requirement.reason}"
        )
        cases.append(
            _case(report, requirement, Scenario(name="verdict", outcome=outcome, reason=reason, baseline=True))
        )
    for number, setback in enumerate(requirement.setbacks, 1):
        earlier = Scenario(name=f"earlier attempt {number}", outcome=Outcome.SKIPPED, reason=setback)
        cases.append(_case(report, requirement, earlier))
    run = report.source_of(requirement)
    properties = {
        "level": one_line(requirement.level),
        "verdict": str(requirement.verdict),
        "strictness": str(report.strictness),
        "checklist": one_line(report.checklist),
        "kubernetes": one_line(report.cluster.version),
        "run": one_line(run.run_id),
        "simulated": str(requirement.simulated).lower(),
        "standIns": one_line(", ".join(requirement.stand_ins)),
    }
    if requirement.verdicts:
        properties |= {f"verdict.{level}": str(requirement.verdicts.at(level)) for level in Strictness}
    properties |= {f"finding.{number}": one_line(text) for number, text in enumerate(requirement.findings, 1)}
    if requirement.not_run:
        properties["scenariosNotRun"] = str(len(requirement.not_run))
    if requirement.products:
        properties["products"] = one_line(", ".join(map(str, requirement.products)))
    timestamp = run.started.strftime("%Y-%m-%dT%H:%M:%S")
    element: ElementTree.Element = TestSuite(
        requirement.id, cases, timestamp=timestamp, properties=properties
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
