"""Writes the note that ends each answer: what the answer rests on, at which strictness, and what was found."""

import re
from collections.abc import Iterator

from aiconform.report import extensions
from aiconform.report.model import Report, Requirement, Strictness, Verdict
from aiconform.report.text import one_line
from aiconform.submission import advice, failures

# It recognises what an earlier `submit` wrote, so it must keep matching the notes of every release.
OUR_NOTE = re.compile(
    r" ?\[aiconform \S+(?:, which is not the CNCF's suite, found: |: This answer |: No answer )[^]]*\]"
)
# Only the note of an answer whose status is the vendor's has these words.
NOT_JUDGED = "aiconform, which is not the CNCF's suite, did not judge it"
# A later `submit` reads these back, so that leaving a requirement out of a run does not clear its failure.
EARLIER_FAILURE = "An earlier submission for this release recorded a failure, which this run does not clear"
_FAILED_SCENARIOS = "Failed scenarios that count at full strictness: "
_FAILURE_MARKS = ("Verdict: failed", "its verdict is failed at full strictness", _FAILED_SCENARIOS, EARLIER_FAILURE)
_ATTESTATION = "the vendor's attestation"


def _quoted_failures(result: Requirement) -> list[str]:
    names = (one_line(name).translate(str.maketrans('"[]', "'()")) for name in failures.names_at_full(result))
    return [f'"{name}"' for name in names]


def records_failure(note: str) -> bool:
    """Return whether a note says that its requirement failed, in that run or at full strictness."""
    return any(mark in note for mark in _FAILURE_MARKS)


def has_same_failures(note: str, result: Requirement | None) -> bool:
    """Return whether a note names its failed scenarios, and each of them failed in this result too."""
    listed = re.search(rf'{_FAILED_SCENARIOS}((?:"[^"]*"(?:, )?)+)', note)
    if not listed or not result or EARLIER_FAILURE in note:
        return False
    return set(re.findall(r'"[^"]*"', listed[1])) <= set(_quoted_failures(result))


def _remarks(report: Report, result: Requirement) -> Iterator[str]:
    """Yield what a reviewer must know beside the verdict."""
    yield from map(one_line, extensions.disclosures(report, result))
    if loaded := ", ".join(map(str, report.source_of(result).extensions)):
        yield one_line(
            f"The run loaded the vendor's extensions, which are Python code in the suite's process: {loaded}"
        )
    yield from (f"Another attempt: {advice.removed_from(setback)}" for setback in result.setbacks)
    if report.strictness is Strictness.BASELINE:
        at_full = f"; its verdict is {result.verdicts.full} at full strictness" if result.verdicts else ""
        yield f"Only the baseline scenarios counted{at_full}"
    if result.verdicts and result.verdicts.strict not in (result.verdict, result.verdicts.full):
        yield f"With the advisory scenarios, at strict, its verdict is {result.verdicts.strict}"
    if names := _quoted_failures(result):
        yield f"{_FAILED_SCENARIOS}{', '.join(names)}"
    yield from (f"Finding: {advice.removed_from(finding)}" for finding in result.findings)


def _unmentioned_failures(result: Requirement) -> Iterator[str]:
    """Yield the failed scenarios that no reason or finding describes, such as those of a second product."""
    said = " ".join([result.reason, *result.setbacks, *result.findings])
    for scenario, sentence in failures.scenarios(result):
        if scenario.reason not in said:
            yield f"Finding: {advice.removed_from(sentence)}"


def _note(report: Report, sentences: list[str]) -> str:
    text = ". ".join(dict.fromkeys(sentences)).translate(str.maketrans("[]", "()"))
    return f"[aiconform {report.suite_version}: {text}]"


def _basis(basis: str, upstream_test: str, *, is_implemented: bool) -> str:
    """Return what an answer rests on. The CNCF's test that passed supports no status but Implemented."""
    passed = f"the CNCF's upstream suite, in which {upstream_test} passed"
    if not upstream_test:
        return f"This answer rests on {basis}"
    return f"This answer rests on {basis}, and {'on' if is_implemented else 'not on'} {passed}"


def of_judged(report: Report, result: Requirement, upstream_test: str) -> str:
    """Return the note of an answer that the run decided. `upstream_test` is the CNCF's test, if it passed."""
    if result.verdict is Verdict.NOT_APPLICABLE:
        basis = f"{_ATTESTATION}, so no test counted at {report.strictness} strictness"
        found = f"The vendor's reason: {one_line(result.reason).removesuffix('.')}"
    else:
        basis = f"the tests of aiconform, which is not the CNCF's suite, at {report.strictness} strictness"
        found = f"Verdict: {result.verdict}. Reason: {advice.removed_from(result.reason)}"
    opening = _basis(basis, upstream_test, is_implemented=result.verdict is Verdict.PASSED)
    others = _unmentioned_failures(result) if result.verdict is Verdict.INCONCLUSIVE else ()
    return _note(report, [opening, found, *_remarks(report, result), *others])


def of_unjudged(
    report: Report,
    result: Requirement | None,
    upstream_test: str,
    status: str,
    *,
    lacks_evidence: bool = False,
    failed_before: bool = False,
) -> str:
    """Return the note of a requirement that was inconclusive, or was not run and so has no `result`."""
    opening = "No answer is given"
    if lacks_evidence:
        opening = "This answer is the vendor's own, and links to no evidence of theirs"
    elif status:
        opening = _basis(_ATTESTATION, upstream_test, is_implemented=status == "Implemented")
    before = [EARLIER_FAILURE] if failed_before else []
    if not result:
        why = f"{NOT_JUDGED}: the run, at {report.strictness} strictness, left it out"
        return _note(report, [opening, why, *before])
    why = f"{NOT_JUDGED}: it was {result.verdict} at {report.strictness} strictness"
    reason = f"Reason: {advice.removed_from(result.reason)}"
    return _note(report, [opening, why, reason, *_remarks(report, result), *_unmentioned_failures(result), *before])
