"""Parses a PRODUCT.yaml as the CNCF's validator does (by Go's YAML rules), keeping line numbers."""

import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from aiconform import yaml_file
from aiconform.yaml_file import Unreadable

MAX_BYTES = 2_000_000
_NOT_TEXT = re.compile(
    r"true|True|TRUE|false|False|FALSE|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)"
    r"|[-+]?(0[xX][\da-fA-F_]+|0[oO][0-7_]+|0[bB][01_]+|(\.\d[\d_]*|\d[\d_]*(\.[\d_]*)?)([eE][-+]?\d+)?)"
    r"|\d{4}-(0?[1-9]|1[0-2])-(0?[1-9]|[12]\d|3[01])([Tt][\d:.]+(Z|[-+][\d:]+)| [\d:.]+)?"
)


@dataclass(frozen=True)
class Value:
    """A YAML value and its line number."""

    text: str = ""
    line: int = 1
    is_text: bool = True  # False for a number, a boolean, a date, a list or a mapping
    is_null: bool = False


@dataclass(frozen=True)
class Answer:
    """The vendor's entry for one requirement."""

    line: int
    id: Value
    description: Value
    level: Value
    status: Value
    notes: Value
    evidence: list[Value]


@dataclass(frozen=True)
class Product:
    """A parsed PRODUCT.yaml. A section that is missing is None."""

    metadata: dict[str, Value] | None
    spec: dict[str, list[Answer]] | None
    lines: dict[str, int]  # of `metadata`, `spec` and each category


def _is_null(node: yaml.Node | None) -> bool:
    return node is None or node.tag.endswith(":null")


def _value(node: yaml.Node) -> Value:
    """Convert a node into a Value, deciding as Go's YAML parser does whether it is a string."""
    line = node.start_mark.line + 1
    if not isinstance(node, yaml.ScalarNode):
        return Value("", line, is_text=False)
    is_tagged = node.end_mark.column - node.start_mark.column > len(node.value) and node.tag.endswith(":str")
    is_text = bool(node.style or is_tagged or not _NOT_TEXT.fullmatch(node.value))
    return Value("" if _is_null(node) else node.value, line, is_text, _is_null(node))


class _Reader:
    """Converts YAML nodes, checks their types, and records the first line on which each key was found."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[str, int] = {}

    def _require(self, node: yaml.Node, kind: type[yaml.Node], problem: str) -> None:
        if not isinstance(node, kind):
            raise Unreadable("file", self.path, problem, node.start_mark.line + 1)

    def mapping(self, node: yaml.Node | None, what: str) -> dict[str, yaml.Node] | None:
        if node is None or _is_null(node):
            return None
        self._require(node, yaml.MappingNode, f"{what} must be a mapping of keys to values")
        assert isinstance(node, yaml.MappingNode)
        try:
            yaml.SafeLoader("").flatten_mapping(node)
        except yaml.YAMLError:
            raise Unreadable("file", self.path, "the merge key << needs a mapping", node.start_mark.line + 1) from None
        self.lines = {str(key.value): key.start_mark.line + 1 for key, _ in node.value} | self.lines
        return {str(key.value): value for key, value in node.value}

    def items(self, node: yaml.Node | None, what: str) -> list[yaml.Node]:
        if node is None or _is_null(node):
            return []
        self._require(node, yaml.SequenceNode, f"{what} must be a list, with a - before each entry")
        return [item for item in node.value if not _is_null(item)]

    def text(self, node: yaml.Node, what: str) -> Value:
        self._require(node, yaml.ScalarNode, f"{what} must be text; put it in quotes")
        return _value(node)

    def answer(self, node: yaml.Node) -> Answer:
        fields = self.mapping(node, "a requirement") or {}
        line = node.start_mark.line + 1
        keys = ("id", "description", "level", "status", "notes")
        texts = {key: self.text(fields[key], key) if key in fields else Value(line=line) for key in keys}
        links = [self.text(item, "an entry of evidence") for item in self.items(fields.get("evidence"), "evidence")]
        return Answer(line=line, evidence=links, **texts)


def read(path: Path) -> Product:
    """Parse a PRODUCT.yaml. Like the validator, read only its first YAML document."""
    reader = _Reader(path)
    top = reader.mapping(next(iter(yaml_file.compose(path, "file", MAX_BYTES)), None), "the file") or {}
    spec_nodes = reader.mapping(top.get("spec"), "spec")
    metadata_nodes = reader.mapping(top.get("metadata"), "metadata")
    metadata = None
    if metadata_nodes is not None:
        metadata = {key: _value(node) for key, node in metadata_nodes.items()}
    spec = None
    if spec_nodes is not None:
        spec = {key: list(map(reader.answer, reader.items(node, key))) for key, node in spec_nodes.items()}
    return Product(metadata, spec, reader.lines)
