"""Writes a run's report folder."""

from pathlib import Path

from aiconform.report import evidence, junit, kubeflow
from aiconform.report.model import Report


def write(report: Report, folder: Path) -> None:
    for requirement in report.requirements:
        (folder / requirement.id).mkdir(parents=True, exist_ok=True)
        (folder / requirement.id / "junit.xml").write_bytes(junit.render(report, [requirement]))
        (folder / requirement.id / "evidence.md").write_text(evidence.render(report, requirement), "utf-8")
        if name := kubeflow.FILES.get(requirement.id):
            (folder / requirement.id / name).write_text(kubeflow.render(requirement), "utf-8")
    (folder / "junit.xml").write_bytes(junit.render(report, report.requirements))
    (folder / "report.json").write_text(report.model_dump_json(indent=2) + "\n", "utf-8")
