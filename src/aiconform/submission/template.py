"""Edits a copy of the vendor's PRODUCT.yaml, keeping its comments, order and quoting."""

import codecs
import io
import itertools
import re
import warnings
from collections.abc import Iterator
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


def _comments(text: str) -> list[str]:
    """They are what stands between the tokens. One whose place an edit takes away goes to the end of the file."""
    tokens = yaml.scan(text, yaml.CSafeLoader)
    gaps = (text[a.end_mark.index : b.start_mark.index] for a, b in itertools.pairwise(tokens))
    return [comment.rstrip() for gap in gaps for comment in re.findall("#.*", gap)]


class Template:
    def __init__(self, path: Path) -> None:
        self.path, self.read = path, product.read(path)  # it refuses what is too large, or of the wrong shape
        if self.read.spec is None:
            raise UsageError(f"{path} is not a PRODUCT.yaml: it has no spec. Start from the CNCF's template")
        data = path.read_bytes()
        text = data.decode("utf-16" if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
        self._newline = "\r\n" if "\r\n" in text else "\n"
        text = text.replace("\r\n", "\n")
        self._head = found[0] if (found := re.match(r"(?:[ \t]*(?:#.*)?\n)*---.*\n", text)) else ""  # ruamel drops it
        self._yaml = YAML()
        self._yaml.preserve_quotes, self._yaml.width = True, 10**6
        key, dash = (
            re.search(pattern, text) for pattern in (r"(?m)^spec:.*\n(?:\s*#.*\n|\s*\n)*( +)", r"(?m)^( +)- +id:")
        )
        step = len(key[1]) if key else 2
        offset = max(len(dash[1]) - step, 0) if dash else 2
        self._yaml.indent(mapping=step, sequence=offset + 2, offset=offset)
        try:
            with warnings.catch_warnings(action="ignore"):
                self._comments = _comments(text)
                self._data, *rest = self._yaml.load_all(text.removeprefix(self._head))
        except (YAMLError, yaml.YAMLError, ValueError) as error:
            line = f", line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
            raise UsageError(f"cannot edit {path}{line}: {getattr(error, 'problem', error)}") from error
        if any(rest):
            raise UsageError(f"{path} holds several YAML documents, and must hold one")
        if self._data.get("metadata") is None:
            self._data.insert(0, "metadata", CommentedMap())
        for entry in list(self.entries()):  # so that an answer to one never reaches another by an alias or a merge key
            own = dict(entry.non_merged_items())
            for field in ("status", "notes", "level", "description", "evidence"):
                value = entry.get(field)
                if isinstance(value, CommentedSeq) and (value.anchor.value or field not in own):
                    entry[field] = CommentedSeq(list(value))
                elif entry.merge and field not in own:
                    entry[field] = value or ("" if field != "evidence" else CommentedSeq())

    def given(self, field: str) -> product.Value | None:
        return (self.read.metadata or {}).get(metadata.key_for(field, self.read.metadata or {}))

    def set(self, field: str, text: str) -> None:
        self._data["metadata"][metadata.key_for(field, self._data["metadata"])] = Quoted(text)

    def entries(self) -> Iterator[Any]:
        return (entry for entries in self._data["spec"].values() for entry in entries or [] if entry)

    def entry(self, name: str) -> Any:
        """The one that the validator reads, or None."""
        listed = self._data["spec"].get(CATEGORY_OF[name]) or []
        return next((entry for entry in reversed(listed) if entry and entry.get("id") == name), None)

    def add(self, name: str) -> Any:
        spec, entry = self._data["spec"], CommentedMap(id=name, description=Quoted(""), level="", status=Quoted(""))
        entry.update(evidence=[], notes=Quoted(""))
        spec[CATEGORY_OF[name]] = spec.get(CATEGORY_OF[name]) or CommentedSeq()
        spec[CATEGORY_OF[name]].append(entry)
        return entry

    def put_first(self, entry: Any, links: list[str]) -> None:
        """Not last, where they would come after the blank line or the comment that follows the list."""
        listed = entry.get("evidence") or CommentedSeq()
        for link in reversed([link for link in links if link not in listed]):
            listed.insert(0, link)
        entry["evidence"] = listed

    def set_notes(self, entry: Any, text: str) -> None:
        before = entry.get("notes")
        entry["notes"] = LiteralScalarString(f"{text}\n") if "\n" in text else Quoted(text)
        if comment := getattr(before, "comment", None):  # after a block's | sign
            self._comments.append(comment.strip())

    def text(self) -> bytes:
        self._yaml.dump(self._data, stream := io.StringIO())
        text = self._head + stream.getvalue()
        displaced = [comment for comment in dict.fromkeys(self._comments) if comment not in text]
        return (text + "".join(f"{comment}\n" for comment in displaced)).replace("\n", self._newline).encode()
