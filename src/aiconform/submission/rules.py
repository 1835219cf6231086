"""Checks a PRODUCT.yaml. An error is what the CNCF's validator rejects; a warning is what a reviewer may question."""

import difflib
import os
import re
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from aiconform.checklist import CATEGORY_OF, LEVELS, PROVISIONAL, WAIVABLE
from aiconform.submission import artifacts, links, metadata, online, product
from aiconform.submission.product import Answer, Product, Value
from aiconform.yaml_file import Unreadable

STATUSES = ("Implemented", "Not Implemented", "Partially Implemented", "N/A")
# What the validator looks for in a result file that is linked with no fragment.
UPSTREAM_TESTS = {
    "secure_accelerator_access": "TestSecureAcceleratorAccess",
    "gang_scheduling": "TestGangScheduling",
    "cluster_autoscaling": "TestAcceleratorClusterAutoscaling",
}


@dataclass(frozen=True, order=True)
class Problem:
    """An error or a warning about one line of a PRODUCT.yaml, and how to fix it."""

    line: int
    text: str
    fix: str
    is_error: bool = True


def _warning(line: int, text: str, fix: str) -> Problem:
    return Problem(line, text, fix, is_error=False)


def minor_of(version: str) -> str:
    """Return the "1.37" of a version such as "v1.37.2", or "" if there is none."""
    found = re.match(r"v?(\d+\.\d+)", version.strip())
    return found[1] if found else ""


def _metadata(document: Product, release: str, members: Collection[str] | None) -> Iterator[Problem]:
    """Yield the problems in the metadata section."""
    given = document.metadata or {}
    top = document.lines.get("metadata", 1)
    values = {field: given.get(metadata.key_for(field, given)) for field in metadata.FIELDS}
    for field, value in values.items():
        if flaw := metadata.flaw(field, value):
            fix = f"Set it to {metadata.FIELDS[field]}"
            if field in metadata.OPTIONAL:
                fix += ", or remove it"
            yield Problem(value.line if value else top, f"metadata.{metadata.key_for(field, given)} {flaw}", fix)
    version = values["kubernetesVersion"]
    if version and version.text and minor_of(version.text) != release:
        yield _warning(
            version.line,
            f"kubernetesVersion is {version.text}, but the file is in the folder for {release}",
            f"Set it to v{release}",
        )
    url = values["k8sConformanceUrl"] or Value()
    found = metadata.CONFORMANCE_URL.fullmatch(url.text)
    if found and found[1] != release:
        yield _warning(
            url.line, f"k8sConformanceUrl is for {found[1]}", f"Link the Kubernetes conformance results for {release}"
        )
    vendor = values["vendorName"] or Value()
    name = vendor.text.strip()
    if members is not None and name and name not in members:
        nearest = "".join(f", perhaps {one!r}" for one in difflib.get_close_matches(name, members, 1))
        yield Problem(
            vendor.line, f"vendorName {name!r} is not a CNCF member", f"Spell it as in the CNCF landscape{nearest}"
        )


class _Evidence:
    """Checks the evidence links to files in a submission's folder. Each result file is parsed once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._results: dict[str, artifacts.Results | None] = {}  # None for a file that cannot be parsed

    def _read_once(self, name: str, line: int) -> Iterator[Problem]:
        """Parse a result file unless that was already done, and yield its problems."""
        if name not in self._results:
            self._results[name] = None
            try:
                self._results[name] = results = artifacts.read(self.folder / name)
            except (artifacts.BadArtifact, OSError) as error:
                yield Problem(
                    line,
                    f"the test result file {name} cannot be parsed: {error}",
                    "Correct it, or rename it so that the CNCF's validator does not parse it",
                )
                return
            if failed := sorted(test for test, outcome in results.items() if outcome == "fail"):
                yield Problem(
                    line, f"{name} has failed tests: {', '.join(failed[:5])}", "Link a run in which none failed"
                )

    def check(self, answer: Answer, link: Value) -> Iterator[Problem]:
        """Yield the problems with one link: a missing file, or a missing, skipped or failed test."""
        try:
            local = links.resolve(self.folder, link.text)
            (self.folder / local.name).stat()
        except links.BadLink as error:
            yield Problem(link.line, f"the evidence {link.text!r} {error}", "Put the file beside PRODUCT.yaml")
            return
        except OSError as error:  # the validator rejects only a missing file; a name that is too long is a warning
            fix = "Add the file, or give a URL. Free text belongs in notes"
            yield Problem(
                link.line,
                f"the evidence {link.text[:200]!r} is not in the submission's folder",
                fix,
                isinstance(error, FileNotFoundError),
            )
            return
        if Path(local.name).name.lower() not in artifacts.READERS:
            if (self.folder / local.name).is_file() and not (self.folder / local.name).stat().st_size:
                yield _warning(
                    link.line, f"the evidence file {local.name} is empty", "Add its content, or remove the link"
                )
            return
        yield from self._read_once(local.name, link.line)
        test = local.fragment or UPSTREAM_TESTS.get(answer.id.text)
        results = self._results[local.name]
        if results and test:
            outcome = artifacts.outcome_of(results, test)
            if not outcome:
                yield Problem(
                    link.line,
                    f"{local.name} has no test {test}",
                    "End the evidence link with #<name of a test in that file>",
                )
            elif outcome == "skip" and answer.status.text == "Implemented":
                yield Problem(link.line, f"{test} was skipped in {local.name}", "Link a run in which it passed")


def _status(answer: Answer, level: str) -> Iterator[Problem]:
    """Yield the problems with an answer's status."""
    name = answer.id.text
    status = answer.status.text
    line = answer.status.line
    may_waive = name in WAIVABLE
    if level == "MUST" and status != "Implemented" and not (may_waive and status == "N/A"):
        fix = "It must be Implemented"
        if may_waive:
            fix += ", or N/A with the reason in notes"
        yield Problem(line, f"{name} is a MUST, but its status is {status!r}", fix)
    elif status not in STATUSES:
        yield Problem(
            line, f"{name} has the status {status!r}, which is not valid", f"Use one of: {', '.join(STATUSES)}"
        )
    if status == "N/A" and not answer.notes.text.strip():
        yield Problem(answer.notes.line, f"{name} is N/A with no notes", "Give the reason in notes")
    elif status == "N/A" and level == "MUST" and may_waive:
        yield _warning(
            line, f"{name} is a MUST with the status N/A", "Justify this fully in notes, for the CNCF's reviewer"
        )
    if status == "Implemented" and not any(link.text for link in answer.evidence):
        yield _warning(answer.line, f"{name} is Implemented with no evidence", "Add a URL or a file under evidence")


def _answer(answer: Answer, release: str, evidence: _Evidence) -> Iterator[Problem]:
    """Yield the problems with the answer for one requirement."""
    name = answer.id.text
    level = LEVELS[release][name]
    if answer.level.text != level:
        yield _warning(answer.level.line, f"{name} has the level {answer.level.text!r}", f"In {release} it is {level}")
    if not answer.description.text:
        yield _warning(answer.line, f"{name} has no description", f"Copy it from the CNCF's template for {release}")
    if level == "SHOULD" and not answer.status.text and not answer.evidence:
        return
    yield from _status(answer, level)
    files = [link for link in answer.evidence if link.text and not links.is_url(link.text)]
    for link in files:
        yield from evidence.check(answer, link)
    has_results = any(Path(link.text.partition("#")[0].strip()).name.lower() in artifacts.READERS for link in files)
    is_expected = name in UPSTREAM_TESTS and tuple(map(int, release.split("."))) >= (1, 37)
    if is_expected and answer.status.text == "Implemented" and not has_results:
        yield _warning(
            answer.line, f"{name} links no test results", "Since checklist 1.37 the CNCF recommends a junit.xml"
        )


def _counted(document: Product, release: str) -> dict[str, Answer]:
    """Return the answers that the validator reads, by id: the last one of each that is under the right category."""
    counted = {}
    for category, answers in (document.spec or {}).items():
        for answer in answers:
            if answer.id.text in LEVELS[release] and CATEGORY_OF[answer.id.text] == category:
                counted[answer.id.text] = answer
    return counted


def _spec(document: Product, release: str, folder: Path) -> Iterator[Problem]:
    """Yield the problems in the spec section, including missing answers and ones that the validator ignores."""
    counted = _counted(document, release)
    evidence = _Evidence(folder)
    for name in LEVELS[release]:
        if name in counted:
            yield from _answer(counted[name], release, evidence)
        else:
            line = document.lines.get(CATEGORY_OF[name]) or document.lines.get("spec", 1)
            yield Problem(
                line,
                f"the requirement {name} is missing",
                f"Add it under spec.{CATEGORY_OF[name]}, from the template for {release}",
            )
    for answers in (document.spec or {}).values():
        for answer in answers:
            if counted.get(answer.id.text) is not answer:
                text = (
                    f"the entry {answer.id.text!r} is ignored: it is not in checklist {release}, "
                    "is under the wrong category, or is repeated further down"
                )
                yield _warning(answer.line, text, "Remove it or move it")


def _unreachable(document: Product, release: str) -> Iterator[Problem]:
    """Yield a problem for each URL that cannot be fetched."""
    given = document.metadata or {}
    values = [given.get(metadata.key_for(field, given)) for field in metadata.FIELDS]
    urls = [value for value in values if value and value.text.startswith("http")]
    urls += [
        link for answer in _counted(document, release).values() for link in answer.evidence if links.is_url(link.text)
    ]
    with ThreadPoolExecutor(8) as pool:
        distinct = list({url.text for url in urls})
        reasons = dict(zip(distinct, pool.map(online.why_unreachable, distinct), strict=True))
    for url in (url for url in urls if reasons[url.text]):
        yield Problem(url.line, f"{url.text} cannot be fetched: {reasons[url.text]}", "Correct it, or make it public")


def check(path: Path, *, check_links: bool = False, members: Collection[str] | None = None) -> list[Problem]:
    """Return a PRODUCT.yaml's problems in line order. With `members`, also check that the vendor is among them."""
    try:
        document = product.read(path)
    except Unreadable as error:
        return [Problem(error.line or 1, f"the file cannot be read: {error.problem}", "Correct the YAML")]
    folder = Path(os.path.abspath(path)).parent  # noqa: PTH100 (resolve() would follow symbolic links)
    problems = []
    release = next((part[1:] for part in reversed(folder.parts) if re.fullmatch(r"v\d+\.\d+", part)), "")
    if not release:
        given = document.metadata or {}
        release = minor_of(given.get(metadata.key_for("kubernetesVersion", given), Value()).text)
        fix = f"Move it to v{release or 'X.Y'}/<your product>/PRODUCT.yaml"
        problems.append(Problem(1, "the file's path does not include its Kubernetes version", fix))
    if release not in LEVELS:
        return problems or [
            Problem(1, f"there is no checklist {release}", f"The known checklists are {', '.join(LEVELS)}")
        ]
    if release in PROVISIONAL:
        problems.append(_warning(1, f"checklist {release} is provisional", "Check that the CNCF has published it"))
    problems += [*_metadata(document, release, members), *_spec(document, release, folder)]
    if check_links:
        problems += _unreachable(document, release)
    return sorted(problems)
