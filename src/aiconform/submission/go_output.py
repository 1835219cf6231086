"""Finds the results of Go tests in a file that the CNCF's validator cannot parse, or parses only in part.

Such a file may be a CI log with timestamps and colours, a page that quotes a run, or output that was cut short.
Only the forms that `go test` and gotestsum write count, so a sentence about a failure is not a result.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from aiconform.submission import artifacts

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_TEST = r"Test\w+(?:/\S+)?"
_SECONDS = r"\d+\.\d+s"
_RESULT_LINE = re.compile(
    rf"--- (PASS|FAIL|SKIP): ({_TEST})\r?$|(PASS|FAIL|SKIP):? (?:[\w./-]{{0,200}}[ .])?({_TEST}) \({_SECONDS}\)",
    re.MULTILINE,
)
_START_LINE = re.compile(r"(?m)=== RUN +(Test\w+)[ \t\r]*$")
_EVENT = re.compile(r"\{[^{}]*\}")
_EVENT_FIELD = re.compile(r'"(Action|Package|Test)":\s*"([^"]*)"')
_CASE = re.compile(r"""<testcase\b[^<>]*?\sname=["'](Test[^"']+)["'][^<>]*?(?:/>|>\s*<(failure|error|skipped|/))""")
# After a panic or a timeout, `go test -v` prints no "--- FAIL" line, which is all that the CNCF's validator looks for.
_RUN_FAILED = re.compile(
    rf"(?m)^(?:FAIL(?:\t.*)?|panic: .*)\r?$|panic: test timed out after \d.*"
    rf"|FAIL[ \t]+\S{{1,200}}[ \t]+(?:{_SECONDS}|\[(?:build|setup) failed\])"
)


@dataclass(frozen=True)
class Output:
    """What a file shows of a run: the outcomes, the tests that started, and a line that says that the run failed."""

    results: artifacts.Results
    started: list[str]
    failure: str


def _outcomes(text: str) -> Iterator[tuple[str, str]]:
    """Yield each test's name with pass, fail or skip, or with run where it starts."""
    yield from ((test, "run") for test in _START_LINE.findall(text))
    for line in _RESULT_LINE.finditer(text):
        outcome, test = filter(None, line.groups())
        yield test, outcome.lower()
    for event in _EVENT.finditer(text):
        fields = dict(_EVENT_FIELD.findall(event[0]))
        action = fields.get("Action")
        if "Test" in fields and action in ("run", "pass", "fail", "skip"):
            yield fields["Test"], action
        elif "Package" in fields and action == "fail":
            yield f"package {fields['Package']}", action
    for test, child in _CASE.findall(text):
        yield test, {"failure": "fail", "error": "fail", "skipped": "skip"}.get(child, "pass")


def text_of(data: bytes) -> str:
    """Return a file's text without colours. Dropping NUL also reads the UTF-16 that PowerShell writes."""
    return _COLOUR.sub("", data.replace(b"\0", b"").decode(errors="replace"))


def search(text: str) -> Output:
    """Return what the text shows of a run of Go tests."""
    found = list(_outcomes(text))
    failure = _RUN_FAILED.search(text)
    return Output(
        artifacts.combined((test, outcome) for test, outcome in found if outcome != "run"),
        [test for test, outcome in found if outcome == "run" and "/" not in test],
        failure[0].strip() if failure else "",
    )
