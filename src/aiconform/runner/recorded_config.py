"""The config as a report records it: enough to repeat the run, with its secrets removed. It is still a valid config."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

from pydantic import ValidationError

from aiconform.config import Config, headers
from aiconform.config.as_written import as_written
from aiconform.kube.objects import Json
from aiconform.report.model import Requirement
from aiconform.submission import privacy

REMOVED = "removed"  # with no brackets, so that it is also a valid label, name or header
SHORTEST_SECRET = 6  # a shorter text would also be found inside other words
_PLACEHOLDER = re.compile(r"\$[a-z]\w*")
_QUERY = re.compile(r"(://[^\s?\"']*\?)[^\s\"']+")
_PLAIN_SEGMENT = re.compile(r"[a-z]{0,12}|v?\d{1,4}")  # as in /select/0/prometheus


def _removed(value: Any) -> Any:
    """Replace every text and number in a value, except the placeholders."""
    if isinstance(value, dict):
        return {key: _removed(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_removed, value))
    return value if isinstance(value, bool) or not value or _PLACEHOLDER.fullmatch(str(value)) else REMOVED


def _holds_secret(parent: Json, key: str) -> bool:
    if parent.get("kind") == "Secret" and key in ("data", "stringData"):
        return True
    if key == "value" and "name" in parent:  # a variable or a header in a template, whose name need not say so
        return True
    return bool(privacy.SECRET_NAME.search(key)) and not isinstance(parent[key], dict)


def _is_secret_flag(item: Any) -> bool:
    return str(item).startswith("--") and bool(privacy.SECRET_NAME.search(str(item)))


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: _removed(item) if _holds_secret(value, key) else _without_secrets(item) for key, item in value.items()
        }
    if isinstance(value, list):
        pairs = itertools.pairwise(["", *value])
        return [_removed(item) if _is_secret_flag(before) else _without_secrets(item) for before, item in pairs]
    if not isinstance(value, str):
        return value
    text = _QUERY.sub(rf"\1{REMOVED}", privacy.URL_LOGIN.sub(REMOVED, privacy.scrub(value)))
    return text.replace(privacy.REMOVED, REMOVED)


def _without_keys(url: str) -> str:
    """Return a URL without the parts of its path that may be a key or the id of an account."""
    parts = urlsplit(url)
    segments = (segment if _PLAIN_SEGMENT.fullmatch(segment) else REMOVED for segment in parts.path.split("/"))
    return parts._replace(path="/".join(segments)).geturl()


def recorded(config: Config) -> Json:
    """Return the settings that differ from the defaults, without secrets or paths on the runner's machine."""
    written = as_written(config)
    data: Json = _without_secrets(written)
    for section in ("monitoring", "disaggregatedInference"):
        if url := written.get(section, {}).get("url"):  # its type allows no login, and db-pass:9090 is no password
            data[section]["url"] = _without_keys(url)
        if given := written.get(section, {}).get("headers"):  # a password may well look like a placeholder
            data[section]["headers"] = given | dict.fromkeys(headers.literal(given), REMOVED)
    monitoring = data.get("monitoring", {})
    # tokenEnv may be a token by mistake.
    replacements = {"tokenEnv": "TOKEN", "caFile": "ca.pem"}
    monitoring |= {key: value for key, value in replacements.items() if key in monitoring}
    if config.extensions:
        data["extensions"] = [folder.name for folder in config.extensions]
    for key in list(data):
        try:
            Config.model_validate({key: data[key]})
        except ValidationError:  # a removed value broke one of the section's rules
            del data[key]
    return data


def _named_secrets(value: Any) -> Iterator[Any]:
    """Yield the values whose key, variable or flag has the name of a credential."""
    if isinstance(value, dict):
        for key, item in value.items():
            name = str(value.get("name")) if key == "value" else key
            yield from [item] if privacy.SECRET_NAME.search(name) else _named_secrets(item)
    elif isinstance(value, list):
        for before, item in itertools.pairwise(["", *value]):
            yield from [item] if _is_secret_flag(before) else _named_secrets(item)
    elif isinstance(value, str) and _is_secret_flag(value.partition("=")[0]):
        yield value.partition("=")[2]


def _replaced(value: Any, texts: Sequence[str]) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(item, texts) for key, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, texts) for item in value]
    for text in texts if isinstance(value, str) else ():
        value = value.replace(text, REMOVED)
    return value


def remove_secrets_from_objects(config: Config, requirements: Sequence[Requirement]) -> None:
    """Remove the config's credentials from the objects that were made with them, and from their logs and states."""
    found = (text for text in _named_secrets(as_written(config)) if isinstance(text, str))
    secrets = [text for text in found if len(text) >= SHORTEST_SECRET and not _PLACEHOLDER.fullmatch(text)]
    if not secrets:
        return
    # The probe's arguments are JSON inside a string.
    texts = sorted({*secrets, *(json.dumps(text)[1:-1] for text in secrets)}, key=len, reverse=True)
    for requirement in requirements:
        for scenario in [*requirement.scenarios, *(one for tried in requirement.products for one in tried.scenarios)]:
            scenario.diagnostics = _replaced(scenario.diagnostics, texts)
            for step in scenario.steps:
                step.applied = _replaced(step.applied, texts)
