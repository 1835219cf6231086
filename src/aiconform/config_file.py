"""Reads the config file, or says in one line what is wrong with it."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from aiconform.config import Config
from aiconform.documents import overlay
from aiconform.errors import UsageError

MAX_BYTES = 1_000_000


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:  # the second would silently replace the first
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} is there twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def _parse(path: Path) -> Any:
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UsageError(f"config {path}: it is larger than 1 MB")
        documents = [document for document in yaml.load_all(data, _Loader) if document is not None]
    except OSError as error:
        raise UsageError(f"cannot read the config {path}: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"config {path}{line}: {error.problem}") from error
    except yaml.YAMLError as error:
        raise UsageError(f"config {path}: it is not UTF-8 or UTF-16 text ({str(error).splitlines()[0]})") from error
    except (ValueError, AttributeError, KeyError, TypeError, RecursionError) as error:  # from a value with a bad tag
        raise UsageError(f"config {path}: a value cannot be read ({error})") from error
    if len(documents) > 1:
        raise UsageError(f"config {path}: it holds {len(documents)} YAML documents, and must hold one")
    return documents[0] if documents else {}


def load(path: Path | None, defaults: Path | None = None) -> Config:
    """Reads `path`, with the keys that it lacks taken from the file `defaults`."""
    return reader(path)(defaults)


def reader(path: Path | None) -> Callable[[Path | None], Config]:
    """For loading one file over several `defaults`. It is read once, since it may be a pipe."""
    return functools.partial(_validate, path, _parse(path) if path else {})


def _validate(path: Path | None, given: Any, defaults: Path | None) -> Config:
    try:
        config = Config.model_validate(overlay(_parse(defaults) if defaults else {}, given))
    except ValidationError as invalid:
        error = invalid.errors(include_input=False)[0]
        problem = "expected keys and values" if error["type"] == "model_type" else error["msg"]
        where = [".".join(map(str, error["loc"]))] if error["loc"] else []
        raise UsageError(": ".join([f"config {path}", *where, problem.removeprefix("Value error, ")])) from None
    if path and (ca_file := config.monitoring.ca_file):  # it is relative to the config, as in a kubeconfig
        monitoring = config.monitoring.model_copy(update={"ca_file": path.absolute().parent / ca_file.expanduser()})
        return config.model_copy(update={"monitoring": monitoring})
    return config
