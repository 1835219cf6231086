"""Decides whether a requirement that the run did not judge may stand on the vendor's own evidence."""

import difflib
import re
from collections.abc import Collection, Iterator
from typing import Any

from aiconform.checklist import CATEGORY_OF, LEVELS, WAIVABLE
from aiconform.errors import UsageError
from aiconform.report.model import Report, Requirement, Verdict
from aiconform.submission import earlier, failures, links, notes, upstream, vendor_files
from aiconform.submission.template import Template

_PUBLIC_URL = re.compile(r"https?://(?!127\.)(?:[\w-]+\.)+[\w-]+(?::\d+)?(?:[/?#]\S*)?")
# docs.vendor.com is the example in the CNCF's template.
_PLACEHOLDER = re.compile(r"[<>{}]|/\[|\.\.\.$|\b(?:TODO|TBD|FIXME|CHANGEME)\b|/(?:todo|tbd)/?$|//docs\.vendor\.com\b")
_EXAMPLE_URL = re.compile(r"https?://(?:[\w-]+\.)*example\.(?:com|net|org)(?:[:/]|$)")
_OUR_URL = re.compile(rf"/(?:{'|'.join(CATEGORY_OF)})/(?:evidence(?:-full)?\.md|junit\.xml)(?:[?#]|$)")


def check_ids(names: Collection[str], release: str) -> None:
    """Raise UsageError unless each id is on the checklist."""
    for name in names:
        if name not in LEVELS[release]:
            nearest = difflib.get_close_matches(name, LEVELS[release], 1, 0.8) or LEVELS[release]
            raise UsageError(f"--attest {name}: checklist {release} has no such requirement; try {', '.join(nearest)}")


def unjudged(report: Report, names: Collection[str]) -> list[str]:
    """Return those of the ids that the run left out or found inconclusive, in the checklist's order."""
    judged = {requirement.id for requirement in report.requirements if requirement.verdict is not Verdict.INCONCLUSIVE}
    return [name for name in LEVELS[report.checklist] if name in names and name not in judged]


def obstacle(report: Report, result: Requirement | None) -> str:
    """Return why the report rules out attesting a requirement, or an empty string if it does not."""
    if not result:
        return ""
    if result.verdict is Verdict.NOT_OFFERED:
        return f"the run found that the platform does not offer it: {result.reason}"
    return next(failures.counted(result, report.strictness), "")


def _flaw(template: Template, name: str, link: object) -> str:
    """Return why a link is not the vendor's own evidence for a requirement, or an empty string if it is."""
    text = str(link or "")
    if links.is_url(text):
        if not _PUBLIC_URL.fullmatch(text) or _PLACEHOLDER.search(text):
            return "is a placeholder, or not a public URL"
        return "is aiconform's output" if _OUR_URL.search(text) else ""
    paths = vendor_files.named_by(template, link)
    if not paths:
        return "is neither a URL nor a file of yours beside the template"
    paths = [path for path in paths if not earlier.is_our_file(template.home, path)]
    if not paths:
        return "is aiconform's output"
    paths = [path for path in paths if vendor_files.has_content(path)]
    if not paths:
        return "is empty, or cannot be published"
    results = [upstream.linked(path) for path in paths]
    if all(found and found.is_upstreams and not found.passes(name) for found in results):
        return "has no passed test of this requirement"
    return ""


def lacks_evidence(template: Template, name: str) -> bool:
    """Return whether none of a requirement's links is evidence of the vendor's own."""
    return any(_missing_evidence(template, name, template.entry(name) or {}))


def has_uncleared_failure(template: Template, report: Report, name: str) -> bool:
    """Return whether the template is a submission for this release with a failure that the report does not show."""
    entry = template.entry(name) or {}
    if not template.is_for(report.checklist) or not earlier.records_failure(template, entry):
        return False
    result = next((requirement for requirement in report.requirements if requirement.id == name), None)
    return not notes.has_same_failures(earlier.our_note(entry), result)


def _missing_evidence(template: Template, name: str, entry: Any) -> Iterator[str]:
    """Yield why an entry has no evidence of the vendor's own, unless it has some."""
    listed = [link for link in entry.get("evidence") or [] if link and not earlier.is_our_link(template, entry, link)]
    flaws = {str(link): _flaw(template, name, link) for link in listed}
    if all(flaws.values()):
        details = "".join(f" {link!r} {flaw}." for link, flaw in flaws.items())
        yield f"it has no evidence of your own.{details} Add a URL or a file under its evidence in {template.path}."


def _contradictions(template: Template, name: str, entry: Any) -> Iterator[str]:
    """Yield what an entry says against attesting its requirement."""
    status = entry.get("status")
    if status and status != "Implemented" and not earlier.has_our_status(template, entry):
        fix = "Change that, or drop --attest"
        if status == "N/A" and name in WAIVABLE:
            fix = f"For N/A, give the reason under notApplicable.{name} in the config, and run it"
        yield f"{template.path} gives it the status {status}. {fix}."


def _earlier_failure(template: Template) -> str:
    return (
        f"{template.path} records that it failed, and this report lacks that result. "
        "Run it until it passes, or merge this report with the earlier one."
    )


def refusals(template: Template, report: Report, name: str, *, has_upstream_pass: bool) -> Iterator[str]:
    """Yield the reasons why the template does not back the attestation of a requirement."""
    entry = template.entry(name) or {}
    reasons = list(_contradictions(template, name, entry))
    if has_uncleared_failure(template, report, name):
        reasons.append(_earlier_failure(template))
    if not has_upstream_pass:
        reasons += _missing_evidence(template, name, entry)
    return (f"{name} cannot be attested: {reason}" for reason in reasons)


def refusals_to_keep(template: Template, report: Report, name: str) -> Iterator[str]:
    """Yield why the vendor's own Implemented cannot stay, for a requirement that is neither judged nor attested."""
    entry = template.entry(name) or {}
    is_claimed = entry.get("status") == "Implemented" and not earlier.has_our_status(template, entry)
    if is_claimed and has_uncleared_failure(template, report, name):
        yield f"{name} cannot stay Implemented: {_earlier_failure(template)} Or change its status."


def doubtful_links(entry: Any) -> list[str]:
    """Return an entry's links to example.com and its like. They can be fetched, so no link check reports them."""
    return [link for link in entry.get("evidence") or [] if _EXAMPLE_URL.match(str(link))]
