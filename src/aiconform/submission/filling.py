"""Turns a report and the vendor's template into the files of a submission."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml.scalarstring import DoubleQuotedScalarString as Quoted

from aiconform.checklist import LEVELS, WAIVABLE
from aiconform.errors import UsageError
from aiconform.report import evidence, junit, summary
from aiconform.report.model import Report, Requirement, Strictness, Verdict
from aiconform.report.overview import fails_only_beyond_plan
from aiconform.submission import attestation, earlier, failures, notes, privacy, upstream, vendor_files
from aiconform.submission.template import Template

STATUS = {
    Verdict.PASSED: "Implemented",
    Verdict.NOT_APPLICABLE: "N/A",
    Verdict.FAILED: "Not Implemented",
    Verdict.NOT_OFFERED: "Not Implemented",
}
_CLAIMS = ("Implemented", "Partially Implemented")


@dataclass(frozen=True)
class VendorEvidence:
    """What the vendor adds to the report: the ids that they attest, and their upstream results by path."""

    attested: Collection[str] = ()
    results: dict[str, upstream.ResultFile] = field(default_factory=dict)


def _unmet(report: Report, name: str, attested: Collection[str]) -> Iterator[str]:
    """Yield the reasons why one requirement stops the submission."""
    result = next((requirement for requirement in report.requirements if requirement.id == name), None)
    is_must = LEVELS[report.checklist][name] == "MUST"
    is_waived = result and result.verdict is Verdict.NOT_APPLICABLE and (name in WAIVABLE or not is_must)
    if is_waived or (result and result.verdict is Verdict.PASSED) or not (is_must or name in attested):
        return
    obstacle = attestation.obstacle(report, result)
    can_attest = not obstacle and bool(attestation.unjudged(report, [name]))
    if name in attested and can_attest:
        return
    if not result:
        yield f"{name} is a MUST, but was not run. Run it, and merge the runs with `aiconform report`."
    elif name in attested and obstacle:
        yield f"{name} cannot be attested, because {obstacle}"
    else:
        yield f"{name} is a MUST, but its verdict is {result.verdict}: {result.reason}"
    if can_attest:
        yield f"To let it stand on your own evidence instead, link that in the template and pass --attest {name}."
    if result and fails_only_beyond_plan(result):
        yield (
            f"{name} passes the CNCF's test plan. A run with --strictness baseline counts only that plan, "
            "and can be submitted with this failure recorded in the notes."
        )


def refusals(report: Report, attested: Collection[str] = ()) -> list[str]:
    """Return the reasons why a report cannot be submitted. One that no rerun on that cluster can fix comes first."""
    if report.checklist not in LEVELS:
        raise UsageError(
            f"the report is for checklist {report.checklist}, which this version of aiconform does not know"
        )
    attestation.check_ids(attested, report.checklist)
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
    reasons += [reason for name in LEVELS[report.checklist] for reason in _unmet(report, name, attested)]
    if report.interrupted and report.strictness is Strictness.BASELINE:
        names = report.from_interrupted_runs() if report.runs else []
        reasons.append(f"The run was interrupted, so findings may be missing. Run {', '.join(names) or 'it'} again.")
    return reasons


def evidence_refusals(template: Template, report: Report, own: VendorEvidence) -> list[str]:
    """Return the reasons why the vendor's own evidence cannot be submitted: failed tests, or too little to attest."""
    template = Template(template.path)  # a copy, since links are removed from it
    vendor_files.drop_outdated_results(template, report.checklist, has_new_results=bool(own.results))
    linked = [found for entry in template.entries() for found in vendor_files.results(template, entry)]
    reasons = [reason for found in (*own.results.values(), *linked) for reason in found.refusals()]
    for name in attestation.unjudged(report, own.attested):
        has_pass = bool(upstream.links_for(name, own.results))
        reasons += attestation.refusals(template, report, name, has_upstream_pass=has_pass)
    for name in _unanswered(report):
        if name not in own.attested:
            reasons += attestation.refusals_to_keep(template, report, name)
    return list(dict.fromkeys(reasons))


def judged(report: Report) -> list[Requirement]:
    """Return the checklist's requirements that the report has an answer for.

    An inconclusive one is included if an earlier attempt failed: the failure stands until another verdict replaces it.
    """
    listed = (requirement for requirement in report.requirements if requirement.id in LEVELS[report.checklist])
    return [r for r in listed if r.verdict in STATUS or any(a.verdict is Verdict.FAILED for a in r.earlier)]


def _unanswered(report: Report) -> list[str]:
    """Return the ids on the checklist that the report has no answer for."""
    answered = {requirement.id for requirement in judged(report)}
    return [name for name in LEVELS[report.checklist] if name not in answered]


def _disclosed(report: Report, attested: Collection[str]) -> list[Requirement]:
    """Return the inconclusive requirements whose evidence is published: those attested, and those with a failure."""
    unanswered = _unanswered(report)
    return [r for r in report.requirements if r.id in unanswered and (r.id in attested or any(failures.scenarios(r)))]


def evidence_files(report: Report, attested: Collection[str] = ()) -> dict[str, bytes]:
    """Return, by path, the junit.xml of each answered requirement, and each published evidence.md with its files."""
    files = {f"{requirement.id}/junit.xml": junit.render(report, [requirement]) for requirement in judged(report)}
    for requirement in (*judged(report), *_disclosed(report, attested)):
        for name, text in evidence.files(report, requirement).items():
            files[f"{requirement.id}/{name}"] = text.encode()
    return files


def published_text(report: Report, attested: Collection[str] = ()) -> str:
    """Return all the text that a submission can take from the report, to search it for names to mask."""
    listed = [requirement for requirement in report.requirements if requirement.id in LEVELS[report.checklist]]
    remarks = [notes.of_unjudged(report, requirement, "", "") for requirement in listed]
    return "\n".join([*(data.decode() for data in evidence_files(report, attested).values()), *remarks])


@dataclass
class Submission:
    """The files of a submission by path, and the notices to print for the vendor."""

    files: dict[str, bytes]
    notices: list[str] = field(default_factory=list)

    def notify(self, heading: str, names: Collection[str]) -> None:
        """Add a notice that lists the names, if there are any."""
        if names:
            self.notices.append(f"{heading}: {', '.join(names)}.")


def _link_and_note(template: Template, entry: Any, links: list[str], note: str) -> None:
    """Put links before the vendor's own, and a note after theirs."""
    if links:
        template.put_first(entry, links)
    template.set_notes(entry, f"{str(entry.get('notes') or '').rstrip()} {note}".lstrip())


@dataclass(frozen=True)
class _Known:
    """What the template and the vendor's files show, by id. It is read before filling changes their links."""

    upstream_passes: dict[str, str]  # the CNCF's test
    failed_before: Collection[str]
    lacking_evidence: Collection[str]


def _decided(template: Template, report: Report) -> list[Requirement]:
    """Return the requirements whose status the run sets: the judged ones, and claims that a failure contradicts."""
    claimed = [name for name in _unanswered(report) if _status(template, name) == STATUS[Verdict.PASSED]]
    return [*judged(report), *(r for r in report.requirements if r.id in claimed and attestation.obstacle(report, r))]


def _status(template: Template, name: str) -> str:
    return str((template.entry(name) or {}).get("status") or "")


def _answer(template: Template, entry: Any, report: Report, own: VendorEvidence, known: _Known) -> None:
    """Set an entry's status, evidence and notes."""
    name = entry["id"]
    result = next((requirement for requirement in report.requirements if requirement.id == name), None)
    junit_link, evidence_link = earlier.our_links(name)
    upstream_links = upstream.links_for(name, own.results)
    upstream_test = known.upstream_passes.get(name, "")
    if result and result in _decided(template, report):
        entry["status"] = Quoted(STATUS.get(result.verdict, STATUS[Verdict.FAILED]))
        # The validator rejects a whole submission for one failure or error in a linked result file.
        links = [junit_link] if result.verdict not in (Verdict.FAILED, Verdict.INCONCLUSIVE) else []
        note = notes.of_judged(report, result, upstream_test)
        _link_and_note(template, entry, [*links, evidence_link, *upstream_links], note)
        return
    if name in own.attested and not entry.get("status"):
        entry["status"] = Quoted(STATUS[Verdict.PASSED])
    is_disclosed = result in _disclosed(report, own.attested)
    status = str(entry.get("status") or "")
    failed_before = name in known.failed_before
    note = notes.of_unjudged(
        report,
        result,
        upstream_test,
        status,
        lacks_evidence=name in known.lacking_evidence,
        failed_before=failed_before,
    )
    if status == "N/A" and not (is_disclosed or str(entry.get("notes") or "").strip()):
        return  # the validator asks for the vendor's reason, and would take our note for it
    if status:
        _link_and_note(template, entry, [evidence_link, *upstream_links] if is_disclosed else upstream_links, note)
    elif is_disclosed or failed_before:  # the validator rejects a link beside a blank status
        _link_and_note(template, entry, [], note)


def _upstream_passes(template: Template, release: str, own: VendorEvidence) -> dict[str, str]:
    """Return by id the CNCF's tests that passed, in the files of --upstream or in those that the entry links to."""
    passed = {}
    for name, test in upstream.TESTS.items():
        linked = vendor_files.results(template, template.entry(name) or {}) if template.is_for(release) else []
        if any(found.passes(name) for found in (*own.results.values(), *linked)):
            passed[name] = test
    return passed


def _lacking_evidence(template: Template, report: Report, upstream_passes: Collection[str]) -> list[str]:
    """Return the ids that the vendor claims, wholly or in part, with neither a verdict nor evidence of their own."""
    supported = {*upstream_passes, *(requirement.id for requirement in _decided(template, report))}
    claimed = (name for name in LEVELS[report.checklist] if _status(template, name) in _CLAIMS)
    return [name for name in claimed if name not in supported and attestation.lacks_evidence(template, name)]


def _outcome(report: Report, result: Requirement) -> str:
    """Return the verdict, with the failure that decides the status of an inconclusive requirement."""
    if result.verdict is Verdict.INCONCLUSIVE:
        return f"{result.verdict}, but {attestation.obstacle(report, result)}"
    return result.verdict


def _notify_of_changes(submission: Submission, template: Template, report: Report, withdrawn: list[str]) -> None:
    """Tell the vendor which of the template's answers the run changes."""
    results = {requirement.id: requirement for requirement in _decided(template, report)}
    submission.notify(
        "An earlier run answered these requirements and this run did not, so their status is now blank",
        [name for name in withdrawn if name not in results],
    )
    claimed = (r for r in results.values() if _status(template, r.id) == STATUS[Verdict.PASSED])
    submission.notify(
        "Your template had these requirements as Implemented, but the run found otherwise",
        [f"{r.id} ({_outcome(report, r)})" for r in claimed if r.verdict is not Verdict.PASSED],
    )


def _notify_of_answers(submission: Submission, template: Template, report: Report, own: VendorEvidence) -> None:
    """Tell the vendor which of the finished answers have findings, and which do not rest on the run."""
    noted = (*judged(report), *_disclosed(report, own.attested))
    submission.notify(
        "These requirements have findings, which were added to their notes", [r.id for r in noted if r.findings]
    )
    attested = attestation.unjudged(report, own.attested)
    submission.notify("These requirements rest on your attestation, and their notes say so", attested)
    submission.notify(
        "The run judged these requirements, so they rest on its verdict and --attest was not needed",
        [name for name in dict.fromkeys(own.attested) if name not in attested],
    )
    submission.notify(
        "These links of attested requirements look like placeholders",
        [link for name in attested for link in attestation.doubtful_links(template.entry(name))],
    )
    theirs = (name for name in _unanswered(report) if name not in attested)
    statuses = {
        name: _status(template, name) for name in theirs if not earlier.has_our_status(template, template.entry(name))
    }
    submission.notify(
        "The run has no result for these requirements, so they keep the status from your template",
        [f"{name} ({status})" for name, status in statuses.items() if status],
    )
    submission.notify(
        "The CNCF's suite passed these requirements, but they have no answer. To claim one, pass --attest",
        [name for name, status in statuses.items() if not status and upstream.links_for(name, own.results)],
    )


def fill(template: Template, report: Report, blank: Template | None, own: VendorEvidence | None = None) -> Submission:
    """Return the submission: the template with the report's answers, and the evidence files.

    `blank` is the CNCF's template for the report's Kubernetes version. The descriptions are copied from it.
    It does not check what `refusals` and `evidence_refusals` do.
    """
    own = own or VendorEvidence()
    submission = Submission(evidence_files(report, own.attested))
    submission.files |= {name: found.data for name, found in own.results.items()}
    submission.notices += vendor_files.drop_outdated_results(
        template, report.checklist, has_new_results=bool(own.results)
    )
    failed_before = [name for name in _unanswered(report) if attestation.has_uncleared_failure(template, report, name)]
    withdrawn = [str(entry.get("id")) for entry in template.entries() if earlier.withdraw(template, entry)]
    _notify_of_changes(submission, template, report, [name for name in withdrawn if name not in own.attested])
    upstream_passes = _upstream_passes(template, report.checklist, own)
    known = _Known(upstream_passes, failed_before, _lacking_evidence(template, report, upstream_passes))
    copied, notices = vendor_files.copy(template, submission.files)
    submission.files |= copied
    submission.notices += notices
    for name, level in LEVELS[report.checklist].items():
        entry = template.entry(name) or template.add(name)
        if entry.get("level") != level:
            entry["level"] = level
        description = (blank.entry(name) or {}).get("description") if blank else None
        if description and entry.get("description") != description:
            entry["description"] = Quoted(description)
        _answer(template, entry, report, own, known)
    _notify_of_answers(submission, template, report, own)
    submission.notify(
        "Your template claims these requirements with no evidence of your own, and their notes say so",
        known.lacking_evidence,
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
