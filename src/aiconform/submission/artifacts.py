"""Parses the three kinds of test result file that the CNCF's validator reads: junit.xml, results.json and e2e.log."""

import contextlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from xml.parsers import expat

MAX_BYTES = 20_000_000
MAX_DEPTH = 1000
Results = dict[str, str]  # by test: pass, fail or skip


class BadArtifact(Exception):
    """A test result file that the validator cannot parse."""

    pass


class _RootEnded(Exception):
    """Stops parsing at the end of the root element, as the validator does."""


def _junit(data: bytes) -> Iterator[tuple[str, str]]:
    """Yield the name and outcome of each test case in JUnit XML."""
    cases: list[tuple[str, set[str]]] = []
    kinds: list[str] = []  # of the open elements: suite, case or other

    def start(name: str, attributes: dict[str, str]) -> None:
        name = name.rpartition(":")[2]
        parent = kinds[-1] if kinds else None
        if len(kinds) > MAX_DEPTH:
            raise BadArtifact("its XML is nested too deeply")
        if parent == "case":
            cases[-1][1].add(name)
        if not parent:
            kinds.append("suite")  # the root element, whatever its name
        elif parent == "suite":
            kinds.append({"testsuite": "suite", "testcase": "case"}.get(name, "other"))
        else:
            kinds.append("other")
        if kinds[-1] == "case":
            cases.append((attributes.get("name", ""), set()))

    def end(_: str) -> None:
        kinds.pop()
        if not kinds:
            raise _RootEnded

    def check_encoding(_version: str, encoding: str | None, _standalone: int) -> None:
        if encoding and encoding.lower() != "utf-8":
            raise BadArtifact(f"it declares the encoding {encoding}, but must be UTF-8")

    def reject_entity(*_: object) -> None:
        raise BadArtifact("it declares XML entities")

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.EndElementHandler = end
    parser.XmlDeclHandler = check_encoding
    parser.EntityDeclHandler = reject_entity
    parser.SkippedEntityHandler = reject_entity
    try:
        with contextlib.suppress(_RootEnded):
            data.decode()
            parser.Parse(data.lstrip(), True)
    except (expat.ExpatError, UnicodeDecodeError) as error:
        raise BadArtifact(f"it is not XML in UTF-8 ({error})") from error
    for name, children in cases:
        if children & {"failure", "error"}:
            yield name, "fail"
        elif "skipped" in children:
            yield name, "skip"
        else:
            yield name, "pass"


def _go_json(data: bytes) -> Iterator[tuple[str, str]]:
    """Yield the name and outcome of each test in the output of `go test -json`."""
    for number, line in enumerate(data.decode(errors="replace").split("\n"), 1):
        try:
            event = json.loads(line.strip() or "null")
            fields = {} if event is None else {key.lower(): value for key, value in event.items()}
            # Adding to "" raises TypeError for a value that is not a string.
            action, package, test = ("" + (fields.get(key) or "") for key in ("action", "package", "test"))
        except (ValueError, AttributeError, TypeError, RecursionError):
            raise BadArtifact(f"line {number} is not an event of `go test -json`") from None
        if action == "fail" or (test and action in ("pass", "skip")):
            yield test or f"package {package}", action


def _go_log(data: bytes) -> Iterator[tuple[str, str]]:
    """Yield the name and outcome of each test in the output of `go test -v`."""
    for outcome, name in re.findall(rb"(?m)^[ \t\r\f]*--- (PASS|FAIL|SKIP): (\S+)", data):
        yield name.decode(errors="replace"), outcome.decode().lower()


READERS: dict[str, Callable[[bytes], Iterator[tuple[str, str]]]] = {
    "junit.xml": _junit,
    "results.json": _go_json,
    "e2e.log": _go_log,
}


def read(path: Path) -> Results:
    """Return each test's outcome, with the parser for the file's name. A test that ever failed counts as failed."""
    if not path.is_file():
        raise BadArtifact("it is not a file")
    if path.stat().st_size > MAX_BYTES:
        raise BadArtifact(f"it is larger than {MAX_BYTES // 10**6} MB")
    return parse(path.read_bytes(), path.name.lower())


def combined(outcomes: Iterable[tuple[str, str]]) -> Results:
    """Return each test's last outcome, or fail if it ever failed."""
    results: Results = {}
    for name, outcome in outcomes:
        results[name] = "fail" if results.get(name) == "fail" else outcome
    return results


def parse(data: bytes, kind: str) -> Results:
    """Return each test's outcome in the content of a file. `kind` is a key of READERS."""
    results = combined(READERS[kind](data))
    if not results:
        raise BadArtifact("it holds no test results in the format that its file name implies")
    return results


def outcome_of(results: Results, name: str) -> str | None:
    """Return the outcome of the named test or, if there is none, the combined outcome of its subtests."""
    found = {results[name]} if name in results else {results[test] for test in results if test.startswith(f"{name}/")}
    return next((outcome for outcome in ("fail", "pass", "skip") if outcome in found), None)
