"""Chooses and prepares the folder for a run's reports, and writes them there."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from aiconform.checklist import CATEGORY_OF
from aiconform.errors import UsageError
from aiconform.report import evidence, replay
from aiconform.report import folder as report_folder
from aiconform.report.kubeflow import FILES
from aiconform.report.model import EXTENSION_PREFIX, Report

REPORTS = Path("reports")
RUN_OPTIONS = "run-options.json"
ROOM = 8 * 2**20  # bytes of free space to check for: several times what a full run writes


def prepare(chosen: Path | None, run_id: str) -> Path:
    """Create the report folder, check that it has enough free space, and return it.

    Call it before the run, so that an unwritable folder wastes no accelerator time.
    """
    folder = chosen or REPORTS / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{run_id}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.write(os.urandom(ROOM))  # random, because a compressing file system stores zeros in no space
        _set_aside_earlier_run(folder, run_id)
    except OSError as error:
        raise UsageError(f"cannot write reports to {folder}: {error.strerror}") from error
    return folder


def _report_files(folder: Path) -> Iterator[str]:
    """Yield the paths within a folder of the files that a report may have left there."""
    yield from ("report.json", "junit.xml", "report.html", RUN_OPTIONS)
    for name in {*CATEGORY_OF, *(path.name for path in folder.glob(f"{EXTENSION_PREFIX}*"))}:
        for path in [*(folder / name).glob("*"), *(folder / name / replay.FOLDER).glob("*")]:
            inner = path.relative_to(folder / name).as_posix()
            if inner in ("junit.xml", *FILES.values()) or evidence.is_written_here(inner):
                yield f"{name}/{inner}"


def _set_aside_earlier_run(folder: Path, run_id: str) -> None:
    """Move an earlier run's report to a sibling folder, so that it is neither lost nor mistaken for this run's."""
    found = [name for name in _report_files(folder) if (folder / name).is_file()]
    if found:
        aside = folder.resolve().with_name(f"{folder.resolve().name}.before-{run_id}")
        for name in found:
            (aside / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(folder / name, aside / name)
            for parent in Path(name).parents[:-1]:
                if not any((folder / parent).iterdir()):
                    (folder / parent).rmdir()
        print(f"Moved the earlier report in {folder} to {aside}")


def write(report: Report, folder: Path) -> Path:
    """Write the report and return its folder, which is a temporary one if writing to `folder` fails."""
    try:
        report_folder.write(report, folder)
    except OSError as error:
        print(f"Writing the reports to {folder} failed: {error.strerror}")
        folder = Path(tempfile.mkdtemp(prefix=f"aiconform-report-{report.run_id}-"))
        report_folder.write(report, folder)
    return folder


def point_latest_at(folder: Path) -> None:
    """Point the symbolic link reports/latest at the folder."""
    link = REPORTS / f".latest-{folder.name}"
    with contextlib.suppress(OSError):  # the link is optional, and some file systems have no symbolic links
        link.symlink_to(folder.name)
        link.replace(REPORTS / "latest")
