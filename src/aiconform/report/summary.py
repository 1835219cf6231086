"""Summarises a report: whether the platform conforms, and which requirements block it."""

from dataclasses import dataclass

from aiconform.report import extensions
from aiconform.report.markdown import inline
from aiconform.report.model import Report, Requirement, Strictness, Verdict
from aiconform.report.overview import findings_of, overview

MET = (Verdict.PASSED, Verdict.NOT_APPLICABLE)


@dataclass(frozen=True)
class Standing:
    """A report's headline, the verdict that gives it its colour, and the MUSTs that block conformance."""

    tone: Verdict
    headline: str
    blockers: list[Requirement]


def is_rehearsal(report: Report) -> bool:
    """Return whether the run used simulated accelerators or stand-ins."""
    return bool(report.simulated or report.stand_ins or any(r.simulated or r.stand_ins for r in report.requirements))


def standing(report: Report) -> Standing:
    """Return the report's headline. Only a complete run on a real platform is said to conform.

    It rests on the MUSTs' verdicts, so neither --known-failures nor an extension's check can change it.
    """
    musts = [requirement for requirement in report.requirements if requirement.level == "MUST"]
    blockers = [requirement for requirement in musts if requirement.verdict not in MET]
    blockers.sort(key=lambda requirement: requirement.verdict is not Verdict.FAILED)  # failures first
    failed = sum(requirement.verdict is Verdict.FAILED for requirement in blockers)
    if failed:
        noun = "MUSTs" if failed > 1 else "MUST"
        return Standing(Verdict.FAILED, f"Does not conform: {failed} {noun} failed", blockers)
    unproven = len(blockers) + len(report.left_out)
    if unproven:
        subject = "MUSTs were" if unproven > 1 else "MUST was"
        headline = f"Conformance is not shown: {unproven} {subject} inconclusive or not tested"
        return Standing(Verdict.INCONCLUSIVE, headline, blockers)
    if report.interrupted or report.partial or not musts:
        return Standing(Verdict.INCONCLUSIVE, "Conformance is not shown: the run was partial or interrupted", [])
    if not report.is_for_its_release:
        headline = "Conformance is not shown: the checklist is for another Kubernetes version"
        return Standing(Verdict.INCONCLUSIVE, headline, [])
    is_baseline = report.strictness is Strictness.BASELINE
    if is_rehearsal(report) and is_baseline:
        return Standing(Verdict.INCONCLUSIVE, "Every MUST's test plan is met, but not by a real platform", [])
    if is_rehearsal(report):
        return Standing(Verdict.INCONCLUSIVE, "Every MUST is met, but not by a real platform", [])
    if is_baseline:
        headline = f"Meets the CNCF's test plans for every MUST of checklist {report.checklist}"
        if any(findings_of(report, requirement) for requirement in musts):
            return Standing(Verdict.INCONCLUSIVE, f"{headline}, with findings", [])
        return Standing(Verdict.PASSED, headline, [])
    return Standing(Verdict.PASSED, f"Conforms: every MUST of checklist {report.checklist} is met", [])


def title(report: Report) -> str:
    """Return the headline, after the label if there is one."""
    headline = standing(report).headline
    return f"{report.label}: {headline}" if report.label else headline


def exit_status(report: Report) -> str:
    """Return the exit status, and say so if known failures would otherwise have made it 1."""
    return f"{report.exit_code} (known failures do not count)" if report.excused() else str(report.exit_code)


def markdown(report: Report) -> str:
    """Return a Markdown summary of the report, for a CI job's page."""
    rows = ["| Requirement | Level | Verdict | Reason |", "|---|---|---|---|"]
    notes = []
    for r in report.requirements:
        verdict = str(r.verdict) if r.verdict in MET else f"**{r.verdict}**"
        if r.known_failures:
            verdict += ", with known failures"
        rows.append(f"| `{r.id}` | {inline(r.shown_level)} | {verdict} | {inline(r.reason[:500])} |")
        notes += [f"- `{r.id}`/{inline(line[:1000])}" for line in r.failures_beside_known(report.strictness)]
        notes += [f"- `{r.id}`/{inline(line)}" for line in r.known_failures]
        notes += [f"- `{r.id}`, another attempt: {inline(setback[:500])}" for setback in r.setbacks]
        notes += [f"- `{r.id}` has a finding: {inline(finding[:500])}" for finding in r.findings]
        notes += [f"- `{r.id}` has a remedy: {inline(remedy)}" for remedy in r.remedies]
    about = f"Kubernetes {report.cluster.version}, checklist {report.checklist}, run {report.run_id}"
    about += f", strictness {report.strictness}"
    parts = [
        f"## {inline(title(report))}",
        *(f"> **{inline(caveat)}**" for caveat in report.caveats()),
        *(inline(line[:1000]) for line in overview(report).lines()),
        "\n".join(rows),
        "\n".join(notes),
        *map(inline, extensions.lines(report)),
        inline(f"{about}, exit status {exit_status(report)}."),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
