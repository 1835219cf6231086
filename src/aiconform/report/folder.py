"""Writes a run's report folder, and reads one."""

from pathlib import Path

from aiconform import user_files
from aiconform.errors import UsageError
from aiconform.report import evidence, junit, kubeflow, page, parsing
from aiconform.report.model import Report, Requirement


def write_requirement(report: Report, requirement: Requirement, folder: Path) -> None:
    """Write a requirement's own subfolder: JUnit, evidence, manifests and, for Kubeflow, its text report."""
    (folder / requirement.id).mkdir(parents=True, exist_ok=True)
    (folder / requirement.id / "junit.xml").write_bytes(junit.render(report, [requirement]))
    for path, text in evidence.files(report, requirement).items():
        (folder / requirement.id / path).parent.mkdir(exist_ok=True)
        (folder / requirement.id / path).write_text(text, "utf-8")
    if name := kubeflow.FILES.get(requirement.id):
        (folder / requirement.id / name).write_text(kubeflow.render(requirement, report.label), "utf-8")


def rebuild(report: Report, folder: Path) -> None:
    """Write every file that is derived from report.json."""
    for requirement in report.requirements:
        write_requirement(report, requirement, folder)
    (folder / "junit.xml").write_bytes(junit.render(report, report.requirements))
    (folder / "report.html").write_text(page.render(report), "utf-8")


def write(report: Report, folder: Path) -> None:
    """Write report.json, and then every other file. They can be rebuilt from it, so it goes first."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "report.json").write_text(report.model_dump_json(indent=2) + "\n", "utf-8")
    rebuild(report, folder)


def content_of(path: Path) -> bytes:
    """Return the bytes of a report.json, or raise UsageError if it is unreadable or too large."""
    try:
        return user_files.read(path, parsing.MAX_BYTES)
    except OSError as error:
        raise UsageError(f"cannot read the report {path}: {error.strerror}") from error


def json_path(given: Path) -> Path:
    """Return the path of report.json, given that or its folder."""
    return given / "report.json" if given.is_dir() else given


def read(given: Path) -> Report:
    """Load a report from its folder, or from the path of its report.json."""
    path = json_path(given)
    return parsing.parse(content_of(path), path)


def schema() -> dict[str, object]:
    """Return the JSON Schema of report.json."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Report.model_json_schema(mode="serialization")}
