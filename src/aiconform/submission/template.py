"""Edits a copy of the vendor's PRODUCT.yaml, keeping its comments, order and quoting."""

import codecs
import io
import itertools
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import yaml
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString as Quoted
from ruamel.yaml.scalarstring import LiteralScalarString

from aiconform.checklist import CATEGORY_OF
from aiconform.errors import UsageError
from aiconform.submission import metadata, product
from aiconform.submission.rules import minor_of


def _comments(text: str) -> list[str]:
    """Return the comments in a YAML text, by looking in the gaps between its tokens."""
    tokens = yaml.scan(text, yaml.CSafeLoader)
    marks = ((a.end_mark, b.start_mark) for a, b in itertools.pairwise(tokens))
    gaps = (text[end.index : start.index] for end, start in marks if end and start)
    return [comment.rstrip() for gap in gaps for comment in re.findall("#.*", gap)]


class Template:
    """A vendor's PRODUCT.yaml, or the CNCF's blank template, loaded for editing. The file is never changed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.home = path.resolve().parent  # the folder of the files that its links name
        self.read = product.read(path)  # raises if the file is too large, or has the wrong structure
        if self.read.spec is None:
            raise UsageError(f"{path} is not a PRODUCT.yaml: it has no spec. Start from the CNCF's template")
        data = path.read_bytes()
        text = data.decode("utf-16" if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
        self._newline = "\r\n" if "\r\n" in text else "\n"
        text = text.replace("\r\n", "\n")
        head = re.match(r"(?:[ \t]*(?:#.*)?\n)*---.*\n", text)  # ruamel drops "---" and the comments before it
        self._head = head[0] if head else ""
        self._yaml = YAML()
        self._yaml.preserve_quotes = True
        self._yaml.width = 10**6
        # Keep the file's own indentation of keys and of list items.
        key = re.search(r"(?m)^spec:.*\n(?:\s*#.*\n|\s*\n)*( +)", text)
        dash = re.search(r"(?m)^( +)- +id:", text)
        step = len(key[1]) if key else 2
        offset = max(len(dash[1]) - step, 0) if dash else 2
        self._yaml.indent(mapping=step, sequence=offset + 2, offset=offset)
        try:
            with warnings.catch_warnings(action="ignore"):
                self._comments = _comments(text)
                self._data, *rest = self._yaml.load_all(text.removeprefix(self._head))
        except (YAMLError, yaml.YAMLError, ValueError) as error:
            mark = getattr(error, "problem_mark", None)
            line = f", line {mark.line + 1}" if mark else ""
            raise UsageError(f"cannot edit {path}{line}: {getattr(error, 'problem', error)}") from error
        if any(rest):
            raise UsageError(f"{path} holds several YAML documents, but a PRODUCT.yaml must hold only one")
        if self._data.get("metadata") is None:
            self._data.insert(0, "metadata", CommentedMap())
        self._unshare_entries()

    def _unshare_entries(self) -> None:
        """Copy values that entries share through a YAML alias or merge key, so that editing one changes no other."""
        for entry in list(self.entries()):
            own = dict(entry.non_merged_items())
            for field in ("status", "notes", "level", "description", "evidence"):
                value = entry.get(field)
                if isinstance(value, CommentedSeq) and (value.anchor.value or field not in own):
                    entry[field] = CommentedSeq(list(value))
                elif entry.merge and field not in own:
                    entry[field] = value or ("" if field != "evidence" else CommentedSeq())

    def given(self, field: str) -> product.Value | None:
        """Return a metadata field as it was in the file, or None."""
        return (self.read.metadata or {}).get(metadata.key_for(field, self.read.metadata or {}))

    def is_for(self, release: str) -> bool:
        """Return whether neither its kubernetesVersion nor its folder names another Kubernetes release."""
        folder = re.fullmatch(r"v(\d+\.\d+)", self.home.parent.name)
        named = {minor_of((self.given("kubernetesVersion") or product.Value()).text), folder[1] if folder else ""}
        return named <= {release, ""}

    def set(self, field: str, text: str) -> None:
        """Set a metadata field."""
        self._data["metadata"][metadata.key_for(field, self._data["metadata"])] = Quoted(text)

    def entries(self) -> Iterator[Any]:
        """Return an iterator over the entries of all requirements."""
        return (entry for entries in self._data["spec"].values() for entry in entries or [] if entry)

    def entry(self, name: str) -> Any:
        """Return the requirement's entry that the validator reads, or None."""
        listed = self._data["spec"].get(CATEGORY_OF[name]) or []
        return next((entry for entry in reversed(listed) if entry and entry.get("id") == name), None)

    def add(self, name: str) -> Any:
        """Add a blank entry for a requirement, and return it."""
        spec = self._data["spec"]
        entry = CommentedMap(id=name, description=Quoted(""), level="", status=Quoted(""))
        entry.update(evidence=[], notes=Quoted(""))
        spec[CATEGORY_OF[name]] = spec.get(CATEGORY_OF[name]) or CommentedSeq()
        spec[CATEGORY_OF[name]].append(entry)
        return entry

    def put_first(self, entry: Any, links: list[str]) -> None:
        """Add evidence links at the start of the list. At the end, they would follow any trailing comment."""
        listed = entry.get("evidence") or CommentedSeq()
        for link in reversed([link for link in links if link not in listed]):
            listed.insert(0, link)
        entry["evidence"] = listed

    def remove_links(self, entry: Any, is_unwanted: Callable[[object], bool]) -> list[str]:
        """Remove some of an entry's evidence links, and return them."""
        listed = entry.get("evidence") or []
        removed = [link for link in listed if is_unwanted(link)]
        for link in removed:
            listed.remove(link)
        if removed and not listed:
            entry["evidence"] = []
        return removed

    def set_notes(self, entry: Any, text: str) -> None:
        """Replace an entry's notes, keeping any comment on them."""
        before = entry.get("notes")
        entry["notes"] = LiteralScalarString(f"{text}\n") if "\n" in text else Quoted(text)
        if comment := getattr(before, "comment", None):  # a comment after the | of a block scalar
            self._comments.append(comment.strip())

    def text(self) -> bytes:
        """Return the edited file. A comment that an edit displaced is moved to the end."""
        stream = io.StringIO()
        self._yaml.dump(self._data, stream)
        text = self._head + stream.getvalue()
        displaced = [comment for comment in dict.fromkeys(self._comments) if comment not in text]
        return (text + "".join(f"{comment}\n" for comment in displaced)).replace("\n", self._newline).encode()
