"""Reads the config file, or says in one line where and what is wrong with it."""

import functools
import os
from collections.abc import Callable, Sequence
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


def load(path: Path | None, defaults: Path | None = None) -> Config:
    """Read `path`, with the keys that it lacks taken from the file `defaults`."""
    return reader(path)(defaults)


def reader(path: Path | None) -> Callable[[Path | None], Config]:
    """Return a function that loads `path` over a given `defaults`. The file is read once, since it may be a pipe."""
    return functools.partial(_validate, path, _read(path))


def _read(path: Path | None) -> Document:
    return read(path, "config", MAX_BYTES) if path else Document({}, None)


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


def _parse(data: Any) -> Config:
    if isinstance(data, dict) and data.keys() & {"use", "products"}:
        from aiconform.providers import registry  # only here, since importing the providers takes half a second

        registry.config_model().model_validate(data)
    return Config.model_validate(data)


def _describe(error: ErrorDetails, path: Path | None, given: Document) -> str:
    """Return one line that names the file, the line, the key and the problem."""
    location = list(error["loc"])
    cause = error.get("ctx", {}).get("error")
    line = given.line_of([*location, cause.key] if isinstance(cause, UnknownKey) else location)
    parts = [f"config {path}, line {line}" if line else f"config {path}"]
    if location:
        parts.append(".".join(map(str, location)))
    problem = "expected keys and values" if error["type"] == "model_type" else error["msg"]
    return ": ".join([*parts, problem.removeprefix("Value error, ")])


def _validate(path: Path | None, given: Document, defaults: Path | None) -> Config:
    try:
        config = _parse(overlay(_read(defaults).data, given.data))
    except ValidationError as invalid:
        errors = invalid.errors(include_input=False)
        restored = [_restore_text(given, error["loc"]) for error in errors if error["type"] == "string_type"]
        if any(restored):
            return _validate(path, given, defaults)
        raise UsageError(_describe(errors[0], path, given)) from None
    if path and (ca_file := config.monitoring.ca_file):  # it is relative to the config, as in a kubeconfig
        expanded = os.path.expanduser(ca_file)  # noqa: PTH111 (Path's raises for an unknown user)
        monitoring = config.monitoring.model_copy(update={"ca_file": path.absolute().parent / expanded})
        return config.model_copy(update={"monitoring": monitoring})
    return config
