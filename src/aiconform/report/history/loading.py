"""Finds the reports below some folders, and reads each run once. What cannot be read is named and left out."""

import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from pathlib import Path

from aiconform.errors import UsageError
from aiconform.report.history import slim
from aiconform.report.history.runs import Run, in_report
from aiconform.report.parsing import MAX_BYTES
from aiconform.user_files import TooLarge

Complain = Callable[[str], None]


def _start_of(path: Path) -> str:
    try:
        if not path.is_file():  # opening a FIFO would wait for ever
            return ""
        with path.open(encoding="utf-8", errors="replace") as stream:
            return stream.read(2000)
    except OSError:
        return ""


def _is_report_folder(folder: Path) -> bool:
    """Return whether a folder has our report.html or junit.xml, and is not one requirement's subfolder."""
    if "· aiconform</title>" in _start_of(folder / "report.html"):
        return True
    suite = re.search(
        r'<testsuites name="aiconform".*?<testsuite [^>]*name="([^"]*)"', _start_of(folder / "junit.xml"), re.S
    )
    return suite is not None and suite[1].rpartition("/")[2] != folder.resolve().name


def _below(top: Path, complain: Complain) -> Iterator[Path]:
    """Yield every report.json below a folder. It follows symbolic links, but none that leads back up."""
    seen = set()
    waiting = [top]
    while waiting:
        current = waiting.pop()
        try:
            status = current.stat()
            if (status.st_dev, status.st_ino) in seen:
                continue
            seen.add((status.st_dev, status.st_ino))
            with os.scandir(current) as listing:
                entries = sorted(listing, key=lambda entry: entry.name, reverse=True)
        except OSError as error:
            complain(f"cannot read the folder {current}: {error.strerror}")
            continue
        names = {entry.name for entry in entries}
        if "report.json" not in names and names & {"report.html", "junit.xml"} and _is_report_folder(current):
            complain(f"{current} has a report's junit.xml or report.html, but no report.json")
        for entry in entries:
            if entry.is_symlink():
                link = Path(entry)
                # Path.is_dir raises where the target may not be read, and os.path.isdir does not.
                is_folder = os.path.isdir(link) and not current.resolve().is_relative_to(link.resolve())  # noqa: PTH112
            else:
                is_folder = entry.is_dir()
            if is_folder:
                waiting.append(Path(entry))
            elif entry.name == "report.json":
                yield Path(entry)


def _paths(given: Sequence[Path], complain: Complain) -> list[Path]:
    """Return the paths of the reports, with each file once."""
    paths: dict[str, Path] = {}
    for top in given:
        found = list(_below(top, complain)) if top.is_dir() else [top]
        if not found:
            complain(f"there is no report.json in or below {top}")
        for path in found:
            paths.setdefault(os.path.realpath(path), path)
    return list(paths.values())


def _read(path: Path) -> list[Run]:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # opening a FIFO would wait for ever
            raise UsageError(f"cannot read the report {path}: it is not a regular file")
        if status.st_size > MAX_BYTES:
            raise TooLarge(MAX_BYTES, str(path))
        content = path.read_bytes()
        real = path.resolve()  # reports/latest will point elsewhere tomorrow
        page = real.with_name("report.html")
        has_page = real.name == "report.json" and page.is_file()
    except OSError as error:
        raise UsageError(f"cannot read the report {path}: {error.strerror}") from error
    return list(in_report(slim.parse(content, path), path, page if has_page else None))


def _outcomes(run: Run) -> object:
    return {name: (result.verdict, result.scenarios) for name, result in run.results.items()}


def _combined(one: Run, other: Run) -> Run:
    """Return one run from two copies of it. Its own report says more about it than a merged one."""
    best, rest = sorted((one, other), key=lambda run: (run.is_from_merge, run.page is None))
    best.label = best.label or rest.label
    best.page = best.page or rest.page
    is_whole_on_its_own = not (best.is_from_merge or best.is_partial)
    if rest.is_rerun and not best.is_rerun and not is_whole_on_its_own:
        best.exit_code = rest.exit_code
        best.first_id = rest.first_id
        best.is_partial = rest.is_partial  # the runs that it was merged with have what it left out
    return best


def load(given: Sequence[Path], complain: Complain) -> list[Run]:
    """Return the runs in the given folders and files, oldest first. `complain` is told of each one left out."""
    runs: dict[tuple[datetime, str], Run] = {}
    for path in _paths(given, complain):
        try:
            found = _read(path)
        except UsageError as error:
            complain(str(error))
            continue
        for run in found:
            key = (run.started, run.id)
            known = runs.get(key)
            if known is None:
                runs[key] = run
            elif _outcomes(known) == _outcomes(run):
                runs[key] = _combined(known, run)
            else:
                complain(f"{path} has other results for run {run.id} than {known.path}, which is the one shown")
    return [runs[key] for key in sorted(runs)]
