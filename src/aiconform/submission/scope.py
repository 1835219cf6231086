"""Takes out of a report what is only for the vendor's own CI, and says how extensions bear on the rest."""

from collections.abc import Iterator

from aiconform.checklist import LEVELS
from aiconform.report import extensions
from aiconform.report.model import Report


def for_submission(report: Report) -> Report:
    """Return the report without its known failures, its label and the vendor's own checks.

    With a label in JUnit's names, the CNCF's validator would not find the tests that the evidence links name.
    """
    requirements = [requirement for requirement in report.requirements if not requirement.is_from_extension]
    return report.model_copy(update={"label": "", "requirements": requirements}).without_known_failures()


def notices(report: Report) -> Iterator[str]:
    """Yield what to tell the vendor about extensions. `report` is the whole one."""
    if own := [requirement.id for requirement in report.requirements if requirement.is_from_extension]:
        yield f"Your own checks are left out of the submission: {', '.join(own)}."
    listed = [requirement for requirement in report.requirements if requirement.id in LEVELS[report.checklist]]
    if loaded := dict.fromkeys(str(each) for r in listed for each in report.source_of(r).extensions):
        yield f"These extensions were loaded, and the notes and the evidence say so: {', '.join(loaded)}."
    yield from (f"{r.id}: {text}." for r in listed for text in extensions.disclosures(report, r))
