"""Reads the config file, or says in one line where and what is wrong with it."""

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from aiconform.config import Config
from aiconform.documents import overlay
from aiconform.errors import UsageError
from aiconform.yaml_file import Document, read

MAX_BYTES = 1_000_000


def load(path: Path | None, defaults: Path | None = None) -> Config:
    """Reads `path`, with the keys that it lacks taken from the file `defaults`."""
    return reader(path)(defaults)


def reader(path: Path | None) -> Callable[[Path | None], Config]:
    """For loading one file over several `defaults`. It is read once, since it may be a pipe."""
    return functools.partial(_validate, path, _read(path))


def _read(path: Path | None) -> Document:
    return read(path, "config", MAX_BYTES) if path else Document({}, None)


def _as_written(given: Document, location: Sequence[int | str]) -> bool:
    """Where text is wanted, an unquoted 1.40 or `no` is the text that was written, not what YAML makes of it."""
    node, holder = given.node_at(location), given.data
    if not isinstance(node, yaml.ScalarNode) or node.tag.endswith(":null"):
        return False
    try:
        for part in location[:-1]:
            holder = holder[part]
        before, holder[location[-1]] = holder[location[-1]], node.value
    except KeyError:  # the key is no text either
        return False
    return not isinstance(before, str)


def _parse(data: Any) -> Config:
    if isinstance(data, dict) and data.keys() & {"use", "products"}:
        from aiconform.providers import registry  # only here, since importing the providers takes half a second

        registry.config_model().model_validate(data)
    return Config.model_validate(data)


def _validate(path: Path | None, given: Document, defaults: Path | None) -> Config:
    try:
        config = _parse(overlay(_read(defaults).data, given.data))
    except ValidationError as invalid:
        errors = invalid.errors(include_input=False)
        if sum(_as_written(given, error["loc"]) for error in errors if error["type"] == "string_type"):
            return _validate(path, given, defaults)
        error = errors[0]
        problem = "expected keys and values" if error["type"] == "model_type" else error["msg"]
        where = [".".join(map(str, error["loc"]))] if error["loc"] else []
        cause = error.get("ctx", {}).get("error")
        line = given.line_of([*error["loc"], *([cause.key] if cause and hasattr(cause, "key") else [])])
        place = f"config {path}{f', line {line}' if line else ''}"
        raise UsageError(": ".join([place, *where, problem.removeprefix("Value error, ")])) from None
    if path and (ca_file := config.monitoring.ca_file):  # it is relative to the config, as in a kubeconfig
        expanded = os.path.expanduser(ca_file)  # noqa: PTH111 (Path's raises for an unknown user)
        monitoring = config.monitoring.model_copy(update={"ca_file": path.absolute().parent / expanded})
        return config.model_copy(update={"monitoring": monitoring})
    return config
