"""Turns a report and the vendor's template into the files of a submission."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml.scalarstring import DoubleQuotedScalarString as Quoted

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
OUR_NOTE = re.compile(r" ?\[aiconform \S+, which is not the CNCF's suite, found: [^]]*\]")
OUR_FILE = re.compile(rb'<testsuites name="aiconform"|\n- Run: .*, aiconform ')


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
    if not report.is_for_its_release:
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
            if fails_only_beyond_plan(result):
                reasons.append(
                    f"{name} passes the CNCF's test plan. A run with --strictness baseline counts only that, "
                    "and its submission gives this failure in the notes."
                )
    if report.interrupted and report.strictness is Strictness.BASELINE:
        again = ", ".join(report.from_interrupted_runs() if report.runs else []) or "it"
        reasons.append(f"The run was interrupted, so findings may be missing. Run {again} again.")
    return reasons


def judged(report: Report) -> list[Requirement]:
    """A failure stands until a later attempt decides otherwise."""
    listed = (requirement for requirement in report.requirements if requirement.id in LEVELS[report.checklist])
    return [r for r in listed if r.verdict in STATUS or any(a.verdict is Verdict.FAILED for a in r.earlier)]


def _only_noted(report: Report) -> list[Requirement]:
    """One that could not be judged keeps the vendor's answer, but what broke in it goes into the notes."""

    def broke(requirement: Requirement) -> bool:
        scenarios = (scenario for attempt in (*requirement.earlier, requirement) for scenario in attempt.scenarios)
        return any(scenario.outcome is Outcome.FAILED and not scenario.absent for scenario in scenarios)

    unanswered = LEVELS[report.checklist].keys() - {requirement.id for requirement in judged(report)}
    return [requirement for requirement in report.requirements if requirement.id in unanswered and broke(requirement)]


def evidence_files(report: Report) -> dict[str, bytes]:
    files = {}
    for requirement in judged(report):
        files[f"{requirement.id}/junit.xml"] = junit.render(report, [requirement])
        files[f"{requirement.id}/evidence.md"] = evidence.render(report, requirement).encode()
    return files


def published_text(report: Report) -> str:
    """Return all that a submission takes from the report, in which to look for names to mask."""
    notes = [text for r in _only_noted(report) for text in (r.reason, *r.setbacks, *r.findings)]
    return "\n".join([*(data.decode() for data in evidence_files(report).values()), *notes])


@dataclass
class Submission:
    files: dict[str, bytes]
    notices: list[str] = field(default_factory=list)


def _our_links(name: str) -> list[str]:
    return [f"file://{name}/junit.xml#{name}", f"file://{name}/evidence.md"]


def _withdraw(template: Template, entry: Any) -> bool:
    """Takes out what an earlier `submit` wrote, which says nothing of this run. Returns whether there was any."""
    home, listed, notes = template.path.resolve().parent, entry.get("evidence") or [], str(entry.get("notes") or "")
    paths = {
        link: home / link.removeprefix("file://").partition("#")[0]
        for link in _our_links(entry.get("id"))
        if link in listed
    }
    ours = [link for link, path in paths.items() if not path.is_file() or OUR_FILE.search(path.read_bytes())]
    for link in ours:
        listed.remove(link)
    if ours and not listed:
        entry["evidence"] = []
    if has_note := bool(OUR_NOTE.search(notes)):
        template.set_notes(entry, OUR_NOTE.sub("", notes).strip())
    if ours or has_note:
        entry["status"] = Quoted("")
    return bool(ours) or has_note


def _answer(template: Template, entry: Any, report: Report, result: Requirement) -> None:
    entry["status"] = Quoted(STATUS.get(result.verdict, STATUS[Verdict.FAILED]))
    # The validator rejects a whole submission for one failure or error in a linked result file.
    template.put_first(entry, _our_links(result.id)[result.verdict in (Verdict.FAILED, Verdict.INCONCLUSIVE) :])
    _note(template, entry, report, result)


def _note(template: Template, entry: Any, report: Report, result: Requirement) -> None:
    theirs = str(entry.get("notes") or "").rstrip()
    remarks = [f"It was {setback}" for setback in result.setbacks]
    if report.strictness is Strictness.BASELINE:
        at_full = f", and it is {result.verdicts.full} at full strictness" if result.verdicts else ""
        remarks.append(f"Only its baseline scenarios counted{at_full}")
    remarks += [f"Finding: {finding}" for finding in result.findings]
    if not theirs or result.verdict is not Verdict.PASSED or remarks:
        sentences = [one_line(text).rstrip(".") for text in (result.reason, *remarks)]
        found = ". ".join(sentences).translate(str.maketrans("[]", "()"))
        ours = f"[aiconform {report.suite_version}, which is not the CNCF's suite, found: {found}]"
        template.set_notes(entry, f"{theirs} {ours}".lstrip())


def _carry_over(template: Template, submission: Submission) -> None:
    """Copies the files that the vendor's own links name, so that the links still hold."""
    home, ours = template.path.resolve().parent, set(submission.files)
    for listed in (entry.get("evidence") or [] for entry in template.entries()):
        for number, link in ((n, link) for n, link in enumerate(listed) if isinstance(link, str) and link):
            try:
                source = home / (local := links.resolve(home, link)).name
                paths = [] if links.is_url(link) else sorted(source.rglob("*")) if source.is_dir() else [source]
                paths = [path for path in paths if path.is_file() and path.resolve().is_relative_to(home)]
            except (links.BadLink, OSError):  # the check of the result names it
                continue
            prefix = "own/" * any(path.relative_to(home).as_posix() in ours for path in paths)  # ours have that name
            if paths and (prefix or f"{home.parent.name}/{home.name}/" in link):
                listed[number] = f"{prefix}{local.name}{'#' * bool(local.fragment)}{local.fragment}"
            for path in (path for path in paths if path != home / "PRODUCT.yaml"):
                name = path.relative_to(home).as_posix()
                if path.name.lower() in UPSTREAMS_FILES:
                    said = f"{name} is another suite's, and was not copied. Add it, or remove its link."
                elif privacy.holds_credential((data := path.read_bytes()).decode("latin-1")):
                    said = f"{name} seems to hold a credential, and was not copied. Check it, and add it yourself."
                else:
                    submission.files[prefix + name] = data
                    said = f"Copied your {name}{f' to {prefix}{name}' * bool(prefix)}"
                submission.notices.append(said)


def fill(template: Template, report: Report, blank: Template | None) -> Submission:
    """`blank` is the CNCF's template for the report's release, which has the descriptions."""
    submission, results, own_word = Submission(evidence_files(report)), {r.id: r for r in judged(report)}, []
    withdrawn = [entry.get("id") for entry in template.entries() if _withdraw(template, entry)]
    if lapsed := [str(name) for name in withdrawn if name not in results]:
        submission.notices.append(
            f"An earlier run answered these and this one did not, so they are blank: {', '.join(lapsed)}."
        )
    claimed = (r for r in results.values() if (template.entry(r.id) or {}).get("status") == STATUS[Verdict.PASSED])
    if lowered := [f"{r.id} ({r.verdict})" for r in claimed if r.verdict is not Verdict.PASSED]:
        submission.notices.append(f"You had these as Implemented, and the run says otherwise: {', '.join(lowered)}.")
    unjudged = {r.id: r for r in _only_noted(report)}
    if with_findings := [r.id for r in (results | unjudged).values() if r.findings]:
        submission.notices.append(f"These have findings, which are in their notes: {', '.join(with_findings)}.")
    _carry_over(template, submission)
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
        if name in unjudged:
            _note(template, entry, report, unjudged[name])
    if own_word:
        submission.notices.append(f"The run did not judge these, so they stay on your word: {', '.join(own_word)}.")
    submission.files["PRODUCT.yaml"] = text = template.text()
    if privacy.UNMISTAKABLE.search(text.decode()):
        raise UsageError(f"{template.path} seems to hold a token or a private key; remove it")
    return submission


def write(submission: Submission, folder: Path) -> None:
    for name, data in submission.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
