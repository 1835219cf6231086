"""Chooses, readies and fills the folder for a run's reports."""

import contextlib
import os
import shutil
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from aiconform.checklist import CATEGORY_OF
from aiconform.errors import UsageError
from aiconform.report import folder as report_folder
from aiconform.report.kubeflow import FILES
from aiconform.report.model import Report

REPORTS = Path("reports")
ROOM = 8 * 2**20  # several times what a whole run writes


def prepare(chosen: Path | None, run_id: str) -> Path:
    """Called before the run, so that a folder that cannot be written costs no accelerator time."""
    folder = chosen or REPORTS / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{run_id}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.write(os.urandom(ROOM))  # zeros would take no room where files are compressed
        _set_aside_earlier_run(folder, run_id)
    except OSError as error:
        raise UsageError(f"cannot write reports to {folder}: {error.strerror}") from error
    return folder


def _set_aside_earlier_run(folder: Path, run_id: str) -> None:
    """An earlier run's pass must not sit among this run's results, and must not be lost either."""
    ours = (f"{name}/{file}" for name in CATEGORY_OF for file in ("junit.xml", "evidence.md", *FILES.values()))
    if found := [name for name in ("report.json", "junit.xml", "report.html", *ours) if (folder / name).is_file()]:
        aside = folder.resolve().with_name(f"{folder.resolve().name}.before-{run_id}")
        for name in found:
            (aside / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(folder / name, aside / name)
            if "/" in name and not any((folder / name).parent.iterdir()):
                (folder / name).parent.rmdir()
        print(f"Moved the earlier report in {folder} to {aside}")


def write(report: Report, folder: Path) -> Path:
    """Returns where it went: a folder that filled up during the run must not lose the run."""
    try:
        report_folder.write(report, folder)
    except OSError as error:
        print(f"Writing to {folder} failed: {error.strerror}")
        folder = Path(tempfile.mkdtemp(prefix=f"aiconform-report-{report.run_id}-"))
        report_folder.write(report, folder)
    return folder


def point_latest_at(folder: Path) -> None:
    link = REPORTS / f".latest-{folder.name}"
    with contextlib.suppress(OSError):  # a convenience, on file systems that have links
        link.symlink_to(folder.name)
        link.replace(REPORTS / "latest")
