"""Recognises what aiconform wrote into a template that is an earlier submission, and takes it out."""

import re
from pathlib import Path
from typing import Any

from ruamel.yaml.scalarstring import DoubleQuotedScalarString as Quoted

from aiconform.report import evidence
from aiconform.submission import links, notes
from aiconform.submission.template import Template

MAX_FILE_BYTES = 100_000_000  # GitHub refuses a file over 100 MiB
# It must keep matching the junit.xml, evidence.md, report.json and report.html of every release.
OUR_FILE = re.compile(
    rb'<testsuites name="aiconform"|\n- Run: .*, aiconform |"schemaVersion": ?1,\s*"suiteVersion"| aiconform</title>'
)


def _is_ours(path: Path) -> bool:
    return path.is_file() and path.stat().st_size <= MAX_FILE_BYTES and bool(OUR_FILE.search(path.read_bytes()))


def is_our_file(home: Path, path: Path) -> bool:
    """Return whether aiconform wrote a file in the folder `home`: a report's file, or one beside its evidence.md."""
    for folder in (folder for folder in path.parents if folder.is_relative_to(home)):
        if evidence.is_written_here(path.relative_to(folder).as_posix()) and _is_ours(folder / evidence.PAGE):
            return True
    return _is_ours(path)


def is_our_link(template: Template, entry: Any, link: object) -> bool:
    """Return whether a link is to the junit.xml or evidence.md that `submit` wrote for this entry."""
    local = links.local(template.home, link)
    if not local or local.name not in (f"{entry.get('id')}/junit.xml", f"{entry.get('id')}/evidence.md"):
        return False
    path = template.home / local.name
    return _is_ours(path) or (not path.is_file() and link in our_links(entry.get("id")))


def our_links(name: str) -> list[str]:
    """Return the links to a requirement's junit.xml and evidence.md."""
    return [f"file://{name}/junit.xml#{name}", f"file://{name}/evidence.md"]


def our_note(entry: Any) -> str:
    """Return the note that an earlier `submit` added to an entry, or an empty string."""
    return "".join(notes.OUR_NOTE.findall(str(entry.get("notes") or "")))


def has_our_status(template: Template, entry: Any) -> bool:
    """Return whether an entry's status is the verdict of an earlier run, and not the vendor's own answer."""
    if note := our_note(entry):
        return notes.NOT_JUDGED not in note
    return any(is_our_link(template, entry, link) for link in entry.get("evidence") or [])


def records_failure(template: Template, entry: Any) -> bool:
    """Return whether an earlier `submit` recorded in an entry that its requirement failed."""
    # The first release's note gives no verdict. It linked junit.xml for `not-offered`, but not for `failed`.
    has_junit = any(
        "junit.xml" in str(link) for link in entry.get("evidence") or [] if is_our_link(template, entry, link)
    )
    was_failed = entry.get("status") == "Not Implemented" and has_our_status(template, entry) and not has_junit
    note = our_note(entry)
    return notes.records_failure(note) or (was_failed and "Verdict: not-offered" not in note)


def withdraw(template: Template, entry: Any) -> bool:
    """Remove the links, note and status that an earlier `submit` wrote. Return whether there was a status."""
    had_our_status = has_our_status(template, entry)
    template.remove_links(entry, lambda link: is_our_link(template, entry, link))
    if our_note(entry):
        template.set_notes(entry, notes.OUR_NOTE.sub("", str(entry["notes"])).strip())
    if had_our_status:
        entry["status"] = Quoted("")
    return had_our_status
