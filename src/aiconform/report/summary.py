"""What a report comes to: whether the platform conforms, and what blocks it."""

from dataclasses import dataclass

from aiconform.report.markdown import inline
from aiconform.report.model import Report, Requirement, Strictness, Verdict
from aiconform.report.overview import findings_of, overview

MET = (Verdict.PASSED, Verdict.NOT_APPLICABLE)


@dataclass(frozen=True)
class Standing:
    tone: Verdict
    headline: str
    blockers: list[Requirement]


def is_rehearsal(report: Report) -> bool:
    """Whether it rests on simulated devices or stand-ins."""
    return bool(report.simulated or report.stand_ins or any(r.simulated or r.stand_ins for r in report.requirements))


def standing(report: Report) -> Standing:
    musts = [requirement for requirement in report.requirements if requirement.level == "MUST"]
    blockers = sorted((r for r in musts if r.verdict not in MET), key=lambda r: r.verdict is not Verdict.FAILED)
    if failed := sum(requirement.verdict is Verdict.FAILED for requirement in blockers):
        return Standing(Verdict.FAILED, f"Does not conform: {failed} MUST{'s' * (failed > 1)} failed", blockers)
    if unshown := len(blockers) + len(report.left_out):
        said = f"Conformance is not shown: {unshown} MUST{'s were' if unshown > 1 else ' was'} not judged"
        return Standing(Verdict.INCONCLUSIVE, said, blockers)
    if report.interrupted or report.partial or not musts:
        return Standing(Verdict.INCONCLUSIVE, "Conformance is not shown: the run is not whole", [])
    if not report.is_for_its_release:
        return Standing(Verdict.INCONCLUSIVE, "Conformance is not shown: the checklist is another release's", [])
    is_baseline = report.strictness is Strictness.BASELINE
    if is_rehearsal(report) and is_baseline:
        return Standing(Verdict.INCONCLUSIVE, "Every MUST's test plan is met, but not by a real platform", [])
    if is_rehearsal(report):
        return Standing(Verdict.INCONCLUSIVE, "Every MUST is met, but not by a real platform", [])
    if is_baseline:
        said = f"Meets the CNCF's test plans for every MUST of checklist {report.checklist}"
        if any(findings_of(report, requirement) for requirement in musts):
            return Standing(Verdict.INCONCLUSIVE, f"{said}, with findings", [])
        return Standing(Verdict.PASSED, said, [])
    return Standing(Verdict.PASSED, f"Conforms: every MUST of checklist {report.checklist} is met", [])


def markdown(report: Report) -> str:
    """For a CI job's page."""
    rows = ["| Requirement | Level | Verdict | Reason |", "|---|---|---|---|"]
    notes = []
    for r in report.requirements:
        verdict = str(r.verdict) if r.verdict in MET else f"**{r.verdict}**"
        rows.append(f"| `{r.id}` | {inline(r.level)} | {verdict} | {inline(r.reason[:500])} |")
        notes += [f"- `{r.id}` was {inline(setback[:500])}" for setback in r.setbacks]
        notes += [f"- `{r.id}` has a finding: {inline(finding[:500])}" for finding in r.findings]
        notes += [f"- `{r.id}` has a remedy: {inline(remedy)}" for remedy in r.remedies]
    about = f"Kubernetes {report.cluster.version}, checklist {report.checklist}, run {report.run_id}"
    about += f", strictness {report.strictness}"
    parts = [
        f"## {inline(standing(report).headline)}",
        *(f"> **{inline(caveat)}**" for caveat in report.caveats()),
        *(inline(line[:1000]) for line in overview(report).lines()),
        "\n".join(rows),
        "\n".join(notes),
        inline(f"{about}, exit status {report.exit_code}."),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
