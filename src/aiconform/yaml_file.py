"""Reads a YAML file that a person wrote, keeping the line of each value for messages."""

import contextlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from aiconform import user_files
from aiconform.errors import UsageError

MAX_VALUES = 100_000


class _Loader(yaml.composer.Composer, yaml.CSafeLoader):
    """Parses with libyaml, which accepts tabs as Go's tools do, and composes in Python.

    libyaml's own composer would overflow the stack on a deeply nested file.
    """

    def __init__(self, stream: bytes) -> None:
        yaml.CSafeLoader.__init__(self, stream)
        yaml.composer.Composer.__init__(self)


@dataclass(frozen=True)
class Document:
    """A parsed YAML document, with the nodes that give each value's line."""

    data: Any
    root: yaml.Node | None

    def _trail(self, location: Sequence[object]) -> list[tuple[yaml.Node, yaml.Node]]:
        """Return the key node and value node for each part of a location, for as many parts as the file has."""
        trail = []
        node = self.root
        for part in location:
            children: dict[str, tuple[yaml.Node, yaml.Node]] = {}
            if isinstance(node, yaml.MappingNode):
                children = {str(key.value): (key, value) for key, value in node.value}  # merges are flattened by now
            elif isinstance(node, yaml.SequenceNode):
                children = {str(index): (item, item) for index, item in enumerate(node.value)}
            if str(part) not in children:
                break
            trail.append(children[str(part)])
            node = trail[-1][1]
        return trail

    def node_at(self, location: Sequence[object]) -> yaml.Node | None:
        """Return the node at a location such as ("probe", "image"), or None if the file lacks it."""
        trail = self._trail(location)
        return trail[-1][1] if trail and len(trail) == len(location) else None

    def line_of(self, location: Sequence[object]) -> int | None:
        """Return the line of a location, or of its nearest parent that the file has."""
        trail = self._trail(location)
        return trail[-1][0].start_mark.line + 1 if trail else None


def _reject_duplicate_keys(mapping: yaml.MappingNode) -> None:
    """Raise an error for a duplicate key, which would otherwise silently replace the first."""
    seen = set()
    for key, _ in mapping.value:
        if not isinstance(key, yaml.ScalarNode):
            continue
        if key.value in seen:
            raise yaml.MarkedYAMLError(None, None, f"the key {key.value!r} is there twice", key.start_mark)
        seen.add(key.value)


def _size(node: yaml.Node, sizes: dict[int, int]) -> int:
    """Count values as if aliases were expanded, without expanding them. Reject too many, and duplicate keys."""
    if id(node) not in sizes:
        sizes[id(node)] = MAX_VALUES  # until it is known, so that an alias inside its own anchor is rejected
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            _reject_duplicate_keys(node)
            children = [part for pair in node.value for part in pair]
        own = 1
        if isinstance(node, yaml.ScalarNode):
            own += len(node.value) // 100
        sizes[id(node)] = own + sum(_size(child, sizes) for child in children)
    if sizes[id(node)] >= MAX_VALUES:
        problem = f"with its aliases written out, it has over {MAX_VALUES:,} values"
        raise yaml.MarkedYAMLError(None, None, problem, node.start_mark)
    return sizes[id(node)]


class Unreadable(UsageError):
    """The file exists, but is not usable YAML."""

    def __init__(self, what: str, path: Path, problem: str, line: int | None = None) -> None:
        where = f"{path}, line {line}" if line else str(path)
        super().__init__(f"{what} {where}: {problem}")
        self.problem = problem
        self.line = line


@contextlib.contextmanager
def _as_usage_error(path: Path, what: str) -> Iterator[None]:
    """Turn an error from reading or parsing a file into a one-line UsageError."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot read the {what} {path}: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        problem = " ".join(filter(None, (error.problem, error.context)))
        if "cannot start any token" in problem:  # libyaml does not say which
            problem = "it has a tab as indentation, or an unquoted value that starts with `, @ or %"
        raise Unreadable(what, path, problem, line) from error
    except yaml.YAMLError as error:
        raise Unreadable(what, path, f"it is not UTF-8 or UTF-16 text ({str(error).splitlines()[0]})") from error
    except json.JSONDecodeError as error:
        raise Unreadable(what, path, f"its JSON is cut short or damaged ({error.msg})", error.lineno) from error
    except (ValueError, AttributeError, KeyError, TypeError, RecursionError) as error:  # from a value with a bad tag
        raise Unreadable(what, path, f"a value cannot be read ({error})") from error


def _bytes_of(path: Path, what: str, max_bytes: int) -> bytes:
    with _as_usage_error(path, what):
        try:
            return user_files.read(path, max_bytes)
        except user_files.TooLarge as error:
            raise Unreadable(what, path, str(error.strerror)) from None


def load(data: bytes) -> Any:
    """Parse another tool's file as leniently as that tool does. Deep nesting raises RecursionError."""
    return yaml.load(data, _Loader)


def _roots(data: bytes, path: Path, what: str) -> list[yaml.Node]:
    with _as_usage_error(path, what):
        roots = list(yaml.compose_all(data, _Loader))
        for root in roots:
            _size(root, {})
        return roots


def _only_document(all_roots: list[yaml.Node], path: Path, what: str) -> Document:
    roots = [root for root in all_roots if not root.tag.endswith(":null")]
    if len(roots) > 1:
        raise Unreadable(what, path, f"it holds {len(roots)} YAML documents, and must hold one")
    with _as_usage_error(path, what):
        if not roots:
            return Document({}, None)
        return Document(yaml.SafeLoader("").construct_document(roots[0]), roots[0])


def compose(path: Path, what: str, max_bytes: int) -> list[yaml.Node]:
    """Return the root node of each document in a file. `what` names the file in errors, as in "config"."""
    return _roots(_bytes_of(path, what, max_bytes), path, what)


def parse(data: bytes, path: Path, what: str) -> Document:
    """Parse at most one YAML document. `path` and `what` only name it in errors."""
    return _only_document(_roots(data, path, what), path, what)


def read(path: Path, what: str, max_bytes: int) -> Document:
    """Read a file that has at most one YAML document. `what` names the file in errors, as in "config"."""
    return parse(_bytes_of(path, what, max_bytes), path, what)


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is there twice")
    return found


def read_json_or_yaml(path: Path, what: str, max_json_bytes: int, max_yaml_bytes: int) -> Document:
    """Read a file as JSON if it starts with a brace, and otherwise as YAML, which is many times slower to parse."""
    data = _bytes_of(path, what, max_json_bytes)
    if data[:1000].decode(json.detect_encoding(data), errors="ignore").lstrip().startswith("{"):
        with _as_usage_error(path, what):
            return Document(json.loads(data, object_pairs_hook=_json_object), None)
    if len(data) > max_yaml_bytes:
        raise Unreadable(what, path, f"it is not JSON, and is larger than {max_yaml_bytes // 10**6} MB")
    return parse(data, path, what)
