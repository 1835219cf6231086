"""Reads and merges the config files, or says in one line where and what is wrong with it."""

import copy
import itertools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from aiconform.config import Config, UnknownKey
from aiconform.documents import overlay
from aiconform.errors import UsageError
from aiconform.yaml_file import Document, read

MAX_BYTES = 1_000_000


@dataclass(frozen=True)
class _File:
    """One config file, parsed."""

    path: Path
    document: Document

    def data(self) -> dict[str, Any]:
        """Return its settings. A relative path in them starts at the file's folder, as in a kubeconfig."""
        data: dict[str, Any] = copy.deepcopy(self.document.data)
        if isinstance(monitoring := data.get("monitoring"), dict) and "caFile" in monitoring:
            monitoring["caFile"] = self._absolute(monitoring["caFile"])
        if isinstance(folders := data.get("extensions"), list):
            data["extensions"] = list(map(self._absolute, folders))
        return data

    def _absolute(self, value: Any) -> Any:
        if not isinstance(value, str) or not value:
            return value
        expanded = os.path.expanduser(value)  # noqa: PTH111 (Path's raises for an unknown user)
        return str(self.path.absolute().parent / expanded)


def load(path: Path | Sequence[Path] | None, defaults: Path | None = None) -> Config:
    """Read `path`, with the keys that it lacks taken from the file `defaults`. Of several, the later overrides.

    This also loads the extensions that they name.
    """
    return reader(path)(defaults)


def reader(path: Path | Sequence[Path] | None) -> Callable[[Path | None], Config]:
    """Return a function that loads `path` over a given `defaults`. Each file is read once, since it may be a pipe."""
    files = list(map(_read, [path] if isinstance(path, Path) else path or []))
    return lambda defaults: _validate([_read(defaults)] if defaults else [], files)


def _read(path: Path) -> _File:
    file = _File(path, read(path, "config", MAX_BYTES))
    if not isinstance(file.document.data, dict):  # a later file would hide the mistake
        raise UsageError(f"config {path}: expected keys and values")
    return file


def _restore_text(given: Document, location: Sequence[int | str]) -> bool:
    """Turn a value such as an unquoted 1.40 or `no` back into the text that was written. Return whether it changed."""
    node = given.node_at(location)
    parent = given.data
    if not isinstance(node, yaml.ScalarNode) or node.tag.endswith(":null"):
        return False
    try:
        for part in location[:-1]:
            parent = parent[part]
        before = parent[location[-1]]
        parent[location[-1]] = node.value
    except KeyError:  # the key is no text either
        return False
    return not isinstance(before, str)


def _parse(data: dict[str, Any]) -> Config:
    # The imports are here, since importing the providers takes half a second.
    if folders := data.get("extensions"):
        from aiconform.runner.extensions import loading

        loading.load(Config.model_validate({"extensions": folders}).extensions)  # their providers add keys
    if data.keys() & {"use", "products"}:
        from aiconform.providers import registry

        registry.config_model().model_validate(data)
    return Config.model_validate(data)


def _location(error: ErrorDetails) -> list[int | str]:
    cause = error.get("ctx", {}).get("error")
    return [*error["loc"], str(cause.key)] if isinstance(cause, UnknownKey) else list(error["loc"])


def _files_with(location: Sequence[int | str], files: Sequence[_File]) -> list[_File]:
    """Return the files that gave the value at a location, or else its nearest parent. Only a mapping has several."""
    # A list is replaced whole, so an earlier file's items do not matter.
    keys = list(itertools.takewhile(lambda part: isinstance(part, str), location))
    for length in range(len(keys), 0, -1):
        nodes = [(file, node) for file in files if (node := file.document.node_at(keys[:length]))]
        # A key with no value overrides nothing, but may itself be the mistake.
        if given := [(file, node) for file, node in nodes if not node.tag.endswith(":null")] or nodes:
            are_merged = all(isinstance(node, yaml.MappingNode) for _, node in given)
            return [file for file, _ in (given if are_merged else given[-1:])]
    return list(files)


def _describe(error: ErrorDetails, files: Sequence[_File]) -> str:
    """Return one line that names the file, the line, the key and the problem."""
    location = _location(error)
    places = []
    for file in _files_with(location, files):
        line = file.document.line_of(location)
        places.append(f"{file.path}, line {line}" if line else str(file.path))
    parts = [f"config {' merged with '.join(places)}"]
    if error["loc"]:
        parts.append(".".join(map(str, error["loc"])))
    problem = "expected keys and values" if error["type"] == "model_type" else error["msg"]
    return ": ".join([*parts, problem.removeprefix("Value error, ")])


def _remove_nulls(data: Any, node: yaml.Node | None) -> None:
    """Remove from `data` each key that the node sets to null. One with no value is a section that is commented out."""
    if not isinstance(data, dict) or not isinstance(node, yaml.MappingNode):
        return
    for key, value in node.value:
        if value.tag.endswith(":null") and value.value:
            data.pop(str(key.value), None)
        else:
            _remove_nulls(data.get(str(key.value)), value)


def _merged(files: Sequence[_File]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for number, file in enumerate(files):
        data = overlay(data, file.data())
        if number:
            _remove_nulls(data, file.document.root)
    return data


def _validate(defaults: Sequence[_File], given: Sequence[_File]) -> Config:
    files = [*defaults, *given]
    try:
        return _parse(overlay(_merged(defaults), _merged(given)))
    except ValidationError as invalid:
        errors = invalid.errors(include_input=False)
        restored = [
            _restore_text(_files_with(error["loc"], files)[-1].document, error["loc"])
            for error in errors
            if error["type"] == "string_type"
        ]
        if any(restored):
            return _validate(defaults, given)
        raise UsageError(_describe(errors[0], files)) from None
