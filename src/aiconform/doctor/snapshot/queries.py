"""Parses a read from the API server: its path, and its label and field selectors."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from aiconform.kube.objects import Json

_PATH = re.compile(
    r"/(?:api|apis/(?P<group>[^/]+))/(?P<version>[^/]+)(?:/namespaces/(?P<namespace>[^/]+)(?=/))?"
    r"/(?P<plural>[^/]+)(?:/(?P<name>[^/]+))?"
)
_SET = re.compile(r"([^\s!=]+) +(in|notin) *\((.*)\)")
_EQUALITY = re.compile(r"([^\s!=]+) *(!=|==?) *(.*)")


class Term(NamedTuple):
    """One requirement of a selector."""

    is_field: bool
    key: str
    values: frozenset[str] | None  # None asks only whether the label exists
    is_negated: bool = False

    def holds(self, obj: Json) -> bool:
        value = field_of(obj, self.key) if self.is_field else (obj["metadata"].get("labels") or {}).get(self.key)
        is_matched = value is not None if self.values is None else value in self.values
        return is_matched != self.is_negated

    def implies(self, other: "Term") -> bool:
        """Return whether every object that meets this term also meets the other."""
        if self == other:
            return True
        if self[:2] != other[:2] or self.is_negated or self.values is None:
            return False
        if other.values is None:
            return not other.is_negated
        return self.values.isdisjoint(other.values) if other.is_negated else self.values <= other.values


def field_of(obj: Json, path: str) -> str:
    """Return a field as a field selector compares it: as text, which is empty if the field is not set."""
    value: Any = obj
    for part in path.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def _term(text: str, *, is_field: bool) -> Term:
    if found := _SET.fullmatch(text):
        return Term(is_field, found[1], frozenset(map(str.strip, found[3].split(","))), found[2] == "notin")
    if found := _EQUALITY.fullmatch(text):
        return Term(is_field, found[1], frozenset([found[3]]), found[2] == "!=")
    return Term(is_field, text.removeprefix("!"), None, text.startswith("!"))


def _terms(selector: str, *, is_field: bool) -> list[Term]:
    parts = map(str.strip, re.findall(r"(?:[^,(]+|\([^)]*\)?)+", selector))
    return [_term(part, is_field=is_field) for part in parts if part]


@dataclass(frozen=True)
class Query:
    """A get or a list of one resource. Its namespace and name are among the terms."""

    resource: str  # the apiVersion and the plural, such as v1/pods or ray.io/v1/rayclusters
    name: str  # empty for a list
    terms: tuple[Term, ...]

    @classmethod
    def parse(cls, path: str, label_selector: str = "", field_selector: str = "") -> Self | None:
        """Return the query, or None if the path is not that of an object or a list."""
        found = _PATH.fullmatch(path)
        if not found:
            return None
        terms = [Term(True, f"metadata.{key}", frozenset([found[key]])) for key in ("name", "namespace") if found[key]]
        terms += _terms(field_selector, is_field=True) + _terms(label_selector, is_field=False)
        resource = "/".join(filter(None, found.group("group", "version", "plural")))
        return cls(resource, found["name"] or "", tuple(terms))

    def selects(self, obj: Json) -> bool:
        return all(term.holds(obj) for term in self.terms)

    def covers(self, other: "Query") -> bool:
        """Return whether this query's answer includes the whole answer to another query of the same resource."""
        return all(any(theirs.implies(term) for theirs in other.terms) for term in self.terms)
