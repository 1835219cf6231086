"""Turns a report and the vendor's template into the files of a submission."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml.scalarstring import DoubleQuotedScalarString as Quoted

from aiconform import user_files
from aiconform.checklist import LEVELS, WAIVABLE
from aiconform.errors import UsageError
from aiconform.report import evidence, junit, summary
from aiconform.report.model import Outcome, Report, Requirement, Strictness, Verdict
from aiconform.report.overview import fails_only_beyond_plan
from aiconform.report.text import one_line
from aiconform.submission import links, privacy
from aiconform.submission.template import Template

STATUS = {
    Verdict.PASSED: "Implemented",
    Verdict.NOT_APPLICABLE: "N/A",
    Verdict.FAILED: "Not Implemented",
    Verdict.NOT_OFFERED: "Not Implemented",
}
UPSTREAMS_FILES = ("e2e.log", "results.json")
# These recognise what an earlier `submit` wrote, so they must keep matching the output of every release.
OUR_NOTE = re.compile(r" ?\[aiconform \S+, which is not the CNCF's suite, found: [^]]*\]")
MAX_FILE_BYTES = 100_000_000  # GitHub refuses a file over 100 MiB
OUR_FILE = re.compile(rb'<testsuites name="aiconform"|\n- Run: .*, aiconform ')


def refusals(report: Report) -> list[str]:
    """Return the reasons why a report cannot be submitted. One that no rerun on that cluster can fix comes first."""
    if report.checklist not in LEVELS:
        raise UsageError(
            f"the report is for checklist {report.checklist}, which this version of aiconform does not know"
        )
    reasons = []
    if summary.is_rehearsal(report):
        used = []
        if report.simulated or any(requirement.simulated for requirement in report.requirements):
            used.append("simulated accelerators")
        stand_ins = sorted({*report.stand_ins, *(name for r in report.requirements for name in r.stand_ins)})
        if stand_ins:
            used.append(f"stand-ins ({', '.join(stand_ins)})")
        reasons.append(
            f"The run used {' and '.join(used)}, so it proves nothing about a real platform. "
            "Run it on a cluster with real accelerators and products."
        )
    if not report.is_for_its_release:
        reasons.append(
            f"The run used checklist {report.checklist} on Kubernetes {report.cluster.version}; they must match."
        )
    results = {requirement.id: requirement for requirement in report.requirements}
    musts = [name for name, level in LEVELS[report.checklist].items() if level == "MUST"]
    for name in musts:
        result = results.get(name)
        if not result:
            reasons.append(f"{name} is a MUST, but was not run. Run it, and merge the runs with `aiconform report`.")
            continue
        is_waived = result.verdict is Verdict.NOT_APPLICABLE and name in WAIVABLE
        if result.verdict is not Verdict.PASSED and not is_waived:
            reasons.append(f"{name} is a MUST, but its verdict is {result.verdict}: {result.reason}")
            if fails_only_beyond_plan(result):
                reasons.append(
                    f"{name} passes the CNCF's test plan. A run with --strictness baseline counts only that plan, "
                    "and can be submitted with this failure recorded in the notes."
                )
    if report.interrupted and report.strictness is Strictness.BASELINE:
        names = report.from_interrupted_runs() if report.runs else []
        reasons.append(f"The run was interrupted, so findings may be missing. Run {', '.join(names) or 'it'} again.")
    return reasons


def judged(report: Report) -> list[Requirement]:
    """Return the checklist's requirements that the report has an answer for.

    An inconclusive one is included if an earlier attempt failed: the failure stands until another verdict replaces it.
    """
    listed = (requirement for requirement in report.requirements if requirement.id in LEVELS[report.checklist])
    return [r for r in listed if r.verdict in STATUS or any(a.verdict is Verdict.FAILED for a in r.earlier)]


def _only_noted(report: Report) -> list[Requirement]:
    """Return the requirements that are inconclusive but have a failed scenario.

    They keep the vendor's status, and the failure is added to their notes.
    """

    def has_failure(requirement: Requirement) -> bool:
        scenarios = (scenario for attempt in (*requirement.earlier, requirement) for scenario in attempt.scenarios)
        return any(scenario.outcome is Outcome.FAILED and not scenario.absent for scenario in scenarios)

    unanswered = LEVELS[report.checklist].keys() - {requirement.id for requirement in judged(report)}
    return [
        requirement for requirement in report.requirements if requirement.id in unanswered and has_failure(requirement)
    ]


def evidence_files(report: Report) -> dict[str, bytes]:
    """Return the contents of each answered requirement's junit.xml and evidence.md, by path."""
    files = {}
    for requirement in judged(report):
        files[f"{requirement.id}/junit.xml"] = junit.render(report, [requirement])
        files[f"{requirement.id}/evidence.md"] = evidence.render(report, requirement).encode()
    return files


def published_text(report: Report) -> str:
    """Return all the text that a submission takes from the report, to search it for names to mask."""
    notes = [text for r in _only_noted(report) for text in (r.reason, *r.setbacks, *r.findings)]
    return "\n".join([*(data.decode() for data in evidence_files(report).values()), *notes])


@dataclass
class Submission:
    """The files of a submission by path, and the notices to print for the vendor."""

    files: dict[str, bytes]
    notices: list[str] = field(default_factory=list)


def _our_links(name: str) -> list[str]:
    """Return the links to a requirement's junit.xml and evidence.md."""
    return [f"file://{name}/junit.xml#{name}", f"file://{name}/evidence.md"]


def _is_our_file(path: Path) -> bool:
    return path.stat().st_size <= MAX_FILE_BYTES and bool(OUR_FILE.search(path.read_bytes()))


def _withdraw(template: Template, entry: Any) -> bool:
    """Remove the links, note and status that an earlier `submit` wrote. Return whether there were any."""
    home = template.path.resolve().parent
    listed = entry.get("evidence") or []
    notes = str(entry.get("notes") or "")
    ours = []
    for link in _our_links(entry.get("id")):
        if link in listed:
            path = home / link.removeprefix("file://").partition("#")[0]
            if not path.is_file() or _is_our_file(path):
                ours.append(link)
    for link in ours:
        listed.remove(link)
    if ours and not listed:
        entry["evidence"] = []
    has_note = bool(OUR_NOTE.search(notes))
    if has_note:
        template.set_notes(entry, OUR_NOTE.sub("", notes).strip())
    if ours or has_note:
        entry["status"] = Quoted("")
    return bool(ours) or has_note


def _answer(template: Template, entry: Any, report: Report, result: Requirement) -> None:
    """Set an entry's status, evidence and notes from the requirement's result."""
    entry["status"] = Quoted(STATUS.get(result.verdict, STATUS[Verdict.FAILED]))
    junit_link, evidence_link = _our_links(result.id)
    if result.verdict in (Verdict.FAILED, Verdict.INCONCLUSIVE):
        # The validator rejects a whole submission for one failure or error in a linked result file.
        template.put_first(entry, [evidence_link])
    else:
        template.put_first(entry, [junit_link, evidence_link])
    _note(template, entry, report, result)


def _note(template: Template, entry: Any, report: Report, result: Requirement) -> None:
    """Append the run's result to an entry's notes, unless the vendor has notes and it is a pass with no remarks."""
    vendor_notes = str(entry.get("notes") or "").rstrip()
    remarks = [f"Another attempt: {setback}" for setback in result.setbacks]
    if report.strictness is Strictness.BASELINE:
        at_full = f"; its verdict is {result.verdicts.full} at full strictness" if result.verdicts else ""
        remarks.append(f"Only the baseline scenarios counted{at_full}")
    remarks += [f"Finding: {finding}" for finding in result.findings]
    if not vendor_notes or result.verdict is not Verdict.PASSED or remarks:
        sentences = [one_line(text).rstrip(".") for text in (result.reason, *remarks)]
        found = ". ".join(sentences).translate(str.maketrans("[]", "()"))
        ours = f"[aiconform {report.suite_version}, which is not the CNCF's suite, found: {found}]"
        template.set_notes(entry, f"{vendor_notes} {ours}".lstrip())


def _linked_files(home: Path, link: str, local: links.Local) -> list[Path]:
    """Return the files inside `home` that a link names: one file, all those of a folder, or none for a URL."""
    if links.is_url(link):
        return []
    source = home / local.name
    paths = sorted(source.rglob("*")) if source.is_dir() else [source]
    return [path for path in paths if path.is_file() and path.resolve().is_relative_to(home)]


def _copy_file(submission: Submission, path: Path, name: str, prefix: str) -> str:
    """Add one of the vendor's files to the submission, unless it must stay out. Return the notice to print."""
    if path.name.lower() in UPSTREAMS_FILES:
        return f"{name} is another test suite's result file, and was not copied. Add it yourself, or remove its link."
    try:
        data = user_files.read(path, MAX_FILE_BYTES)
    except user_files.TooLarge as error:
        return f"{name} was not copied: {error.strerror}. Link to it by its URL instead."
    if privacy.holds_credential(data.decode("latin-1")):
        return f"{name} seems to contain a credential, and was not copied. Check it, and add it yourself."
    submission.files[prefix + name] = data
    return f"Copied your {name} to {prefix}{name}" if prefix else f"Copied your {name}"


def _copy_vendor_evidence(template: Template, submission: Submission) -> None:
    """Copy the files that the vendor's own evidence links name, so that the links still work."""
    home = template.path.resolve().parent
    ours = set(submission.files)
    for entry in template.entries():
        listed = entry.get("evidence") or []
        for number, link in enumerate(listed):
            if not isinstance(link, str) or not link:
                continue
            try:
                local = links.resolve(home, link)
                paths = _linked_files(home, link, local)
            except (links.BadLink, OSError):  # validating the finished submission reports this link
                continue
            has_name_clash = any(path.relative_to(home).as_posix() in ours for path in paths)
            prefix = "own/" if has_name_clash else ""
            if paths and (prefix or f"{home.parent.name}/{home.name}/" in link):
                fragment = f"#{local.fragment}" if local.fragment else ""
                listed[number] = f"{prefix}{local.name}{fragment}"
            for path in paths:
                if path != home / "PRODUCT.yaml":
                    submission.notices.append(_copy_file(submission, path, path.relative_to(home).as_posix(), prefix))


def fill(template: Template, report: Report, blank: Template | None) -> Submission:
    """Return the submission: the template with the report's answers, and the evidence files.

    `blank` is the CNCF's template for the report's Kubernetes version. The descriptions are copied from it.
    """
    submission = Submission(evidence_files(report))
    results = {requirement.id: requirement for requirement in judged(report)}
    withdrawn = [entry.get("id") for entry in template.entries() if _withdraw(template, entry)]
    if names := [str(name) for name in withdrawn if name not in results]:
        submission.notices.append(
            "An earlier run answered these requirements and this run did not, "
            f"so their status is now blank: {', '.join(names)}."
        )
    claimed = (r for r in results.values() if (template.entry(r.id) or {}).get("status") == STATUS[Verdict.PASSED])
    if names := [f"{r.id} ({r.verdict})" for r in claimed if r.verdict is not Verdict.PASSED]:
        submission.notices.append(
            f"Your template had these requirements as Implemented, but the run found otherwise: {', '.join(names)}."
        )
    only_noted = {requirement.id: requirement for requirement in _only_noted(report)}
    if names := [r.id for r in (results | only_noted).values() if r.findings]:
        submission.notices.append(
            f"These requirements have findings, which were added to their notes: {', '.join(names)}."
        )
    _copy_vendor_evidence(template, submission)
    self_attested = []
    for name, level in LEVELS[report.checklist].items():
        entry = template.entry(name) or template.add(name)
        if entry.get("level") != level:
            entry["level"] = level
        description = (blank.entry(name) or {}).get("description") if blank else None
        if description and entry.get("description") != description:
            entry["description"] = Quoted(description)
        if name in results:
            _answer(template, entry, report, results[name])
        elif entry.get("status"):
            self_attested.append(f"{name} ({entry['status']})")
        if name in only_noted:
            _note(template, entry, report, only_noted[name])
    if self_attested:
        submission.notices.append(
            "The run has no result for these requirements, "
            f"so they keep the status from your template: {', '.join(self_attested)}."
        )
    text = template.text()
    submission.files["PRODUCT.yaml"] = text
    if privacy.UNMISTAKABLE.search(text.decode()):
        raise UsageError(f"{template.path} seems to contain a token or a private key; remove it before submitting")
    return submission


def write(submission: Submission, folder: Path) -> None:
    """Write the submission's files into the folder."""
    for name, data in submission.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
