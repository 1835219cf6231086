"""Turns a report and the vendor's template into the files of a submission."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml.scalarstring import DoubleQuotedScalarString as Quoted

from aiconform.checklist import LEVELS, WAIVABLE
from aiconform.errors import UsageError
from aiconform.report import evidence, junit, summary
from aiconform.report.model import Report, Requirement, Verdict
from aiconform.report.text import one_line
from aiconform.submission import links, privacy
from aiconform.submission.rules import minor_of
from aiconform.submission.template import Template

STATUS = {
    Verdict.PASSED: "Implemented",
    Verdict.NOT_APPLICABLE: "N/A",
    Verdict.FAILED: "Not Implemented",
    Verdict.NOT_OFFERED: "Not Implemented",
}
UPSTREAMS_FILES = ("e2e.log", "results.json")
OUR_NOTE = re.compile(r"\s*aiconform \S+, which is not the CNCF's suite, found: .*", re.DOTALL)


def refusals(report: Report) -> list[str]:
    """Why a report cannot be submitted, the cause that no rerun on that cluster would cure first."""
    if report.checklist not in LEVELS:
        raise UsageError(f"this release does not know checklist {report.checklist}")
    reasons, verdicts = [], {requirement.id: requirement for requirement in report.requirements}
    if summary.is_rehearsal(report):
        simulated = report.simulated or any(requirement.simulated for requirement in report.requirements)
        stand_ins = sorted({*report.stand_ins, *(name for r in report.requirements for name in r.stand_ins)})
        used = ["simulated accelerators"] * simulated + [f"stand-ins ({', '.join(stand_ins)})"] * bool(stand_ins)
        reasons.append(f"The run used {' and '.join(used)}, so it shows nothing of a real platform. Run on real ones.")
    if minor_of(report.cluster.version) != report.checklist:
        reasons.append(
            f"The run took checklist {report.checklist} on Kubernetes {report.cluster.version}; they must match."
        )
    for name in (name for name, level in LEVELS[report.checklist].items() if level == "MUST"):
        if not (result := verdicts.get(name)):
            reasons.append(f"{name} is a MUST, and was not run. Run it, and merge the runs with `aiconform report`.")
        elif result.verdict is not Verdict.PASSED and not (
            result.verdict is Verdict.NOT_APPLICABLE and name in WAIVABLE
        ):
            reasons.append(f"{name} is a MUST, and is {result.verdict}: {result.reason}")
    return reasons


def judged(report: Report) -> list[Requirement]:
    return [r for r in report.requirements if r.id in LEVELS[report.checklist] and r.verdict in STATUS]


def evidence_files(report: Report) -> dict[str, bytes]:
    files = {}
    for requirement in judged(report):
        files[f"{requirement.id}/junit.xml"] = junit.render(report, [requirement])
        files[f"{requirement.id}/evidence.md"] = evidence.render(report, requirement).encode()
    return files


@dataclass
class Submission:
    files: dict[str, bytes]
    notices: list[str] = field(default_factory=list)


def _answer(template: Template, entry: Any, report: Report, result: Requirement) -> None:
    entry["status"] = Quoted(STATUS[result.verdict])
    results = f"file://{result.id}/junit.xml#{result.id}"
    if result.verdict is Verdict.FAILED and results in (entry.get("evidence") or []):
        entry["evidence"].remove(results)
    # The validator rejects a whole submission for one failure in a linked result file.
    template.put_first(entry, [*[results] * (result.verdict is not Verdict.FAILED), f"file://{result.id}/evidence.md"])
    written = str(entry.get("notes") or "")
    theirs = OUR_NOTE.sub("", written)
    if not theirs.strip() or result.verdict is not Verdict.PASSED or result.setbacks:
        found = "".join([result.reason.rstrip("."), *(f". It was {setback}" for setback in result.setbacks)])
        ours = f"aiconform {report.suite_version}, which is not the CNCF's suite, found: {one_line(found)}."
        entry["notes"] = Quoted(f"{theirs.rstrip()} {ours}".lstrip())
    elif theirs != written:
        entry["notes"] = Quoted(theirs)


def _carry_over(template: Template, submission: Submission) -> None:
    """Copies the files that the vendor's own links name, so that the links still hold."""
    home = template.path.resolve().parent
    for listed in (entry.get("evidence") or [] for entry in template.entries()):
        for number, link in ((n, link) for n, link in enumerate(listed) if isinstance(link, str) and link):
            try:
                source = home / links.resolve(home, link).name
                paths = [] if links.is_url(link) else sorted(source.rglob("*")) if source.is_dir() else [source]
                paths = [path for path in paths if path.is_file() and path.resolve().is_relative_to(home)]
            except (links.BadLink, OSError):  # the check of the result names it
                continue
            if paths and (own := f"{home.parent.name}/{home.name}/") in link and links.PRODUCT_FOLDER.fullmatch(own):
                listed[number] = link.replace(own, "", 1)
            for path in paths:
                if (name := path.relative_to(home).as_posix()) in submission.files or name == "PRODUCT.yaml":
                    continue
                if path.name.lower() in UPSTREAMS_FILES:
                    submission.notices.append(
                        f"{name} is another suite's, and was not copied. Add it, or remove its link."
                    )
                elif privacy.UNMISTAKABLE.search((data := path.read_bytes()).decode("latin-1")):
                    submission.notices.append(f"{name} seems to hold a credential, and was not copied.")
                else:
                    submission.files[name] = data


def fill(template: Template, report: Report, blank: Template | None) -> Submission:
    """`blank` is the CNCF's template for the report's release, which has the descriptions."""
    submission, results, own_word = Submission(evidence_files(report)), {r.id: r for r in judged(report)}, []
    for name, level in LEVELS[report.checklist].items():
        entry = template.entry(name) or template.add(name)
        if entry.get("level") != level:
            entry["level"] = level
        if blank and (wording := (blank.entry(name) or {}).get("description")) and entry.get("description") != wording:
            entry["description"] = Quoted(wording)
        if name in results:
            _answer(template, entry, report, results[name])
        elif entry.get("status"):
            own_word.append(f"{name} ({entry['status']})")
    if own_word:
        submission.notices.append(f"The run did not judge these, so they stay on your word: {', '.join(own_word)}.")
    _carry_over(template, submission)
    submission.files["PRODUCT.yaml"] = text = template.text()
    if privacy.UNMISTAKABLE.search(text.decode()):
        raise UsageError(f"{template.path} seems to hold a token or a private key; remove it")
    return submission


def write(submission: Submission, folder: Path) -> None:
    for name, data in submission.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
