"""Reports of a nightly run, with known failures and extensions."""

from datetime import date

from aiconform.report.model import Extension, KnownFailure
from aiconform.runner import known_failures

GANG = "gang_scheduling"
OWN = "x-acme-fabric"
DIGEST = "sha256:" + "ab12" * 16
STALE = "the known failure is stale: the requirement passes now"


def of(report, name=GANG):
    return next(requirement for requirement in report.requirements if requirement.id == name)


def with_known_failures(report, reason="ACME-12"):
    """Return a copy in which every failure is listed, and so is ai_inference, which does not fail."""
    failed = [r.id for r in report.requirements if any(s.outcome == "failed" for s in r.scenarios)]
    entries = [
        KnownFailure(requirement=name, reason=reason, until=date(2026, 3, 1)) for name in (*failed, "ai_inference")
    ]
    return known_failures.applied(report, entries)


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
