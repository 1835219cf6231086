"""Reports of a nightly run, with known failures and extensions."""

from datetime import date

from aiconform.report.model import Extension, KnownFailure

GANG = "gang_scheduling"
OWN = "x-acme-fabric"
DIGEST = "sha256:" + "ab12" * 16
STALE = "the known failure is stale: it now passes"


def of(report, name=GANG):
    return next(requirement for requirement in report.requirements if requirement.id == name)


def with_known_failures(report, reason="ACME-12"):
    """Return a copy in which every failure is listed, and so is ai_inference, which does not fail."""
    report = report.model_copy(update={"exit_code": 0}, deep=True)
    for requirement in (attempt for last in report.requirements for attempt in (last, *last.earlier)):
        entry = KnownFailure(requirement=requirement.id, reason=reason, until=date(2026, 3, 1))
        for scenario in requirement.scenarios:
            if scenario.outcome == "failed":
                scenario.known_failure = entry
        if requirement.id == "ai_inference":
            requirement.known_failure_findings = [f"{STALE} in {requirement.run_id or 'this run'}"]
            requirement.findings += requirement.known_failure_findings
        if requirement.known_failures or requirement.known_failure_findings:
            report.known_failures.append(entry)
    return report


def with_extension(report, name="acme", provider="Acme Batch", digest=DIGEST):
    """Return a copy in which an extension's provider decided gang scheduling, and its own check failed."""
    report = report.model_copy(deep=True)
    report.extensions = [Extension(name=name, digest=digest, requirements=[OWN], providers=[provider])]
    own = of(report).model_copy(deep=True)
    own = own.model_validate(
        own.model_dump()
        | {"id": OWN, "category": "extensions", "level": "OPTIONAL", "deciding": False, "verdict": "failed"}
        | {"reason": "One: a link is down", "description": "Fabric. Every link is up.", "hasTestPlan": True}
        | {"verdicts": {"baseline": "passed", "full": "failed", "strict": "failed"}}
        | {"scenarios": [own.scenarios[0].model_dump() | {"outcome": "failed", "reason": "a link is down"}]}
    )
    report.requirements.append(own)
    of(report).scenarios[0].extension_providers = [provider]
    return report
