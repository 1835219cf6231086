"""The part of the config that a snapshot stores. The doctor's answer depends on it."""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel

from aiconform import yaml_output
from aiconform.config import Config, headers, loader
from aiconform.doctor.snapshot import fields
from aiconform.errors import UsageError
from aiconform.inventory import hami
from aiconform.inventory.profiles import profiles
from aiconform.kube.objects import Json
from aiconform.providers import gateway_controllers
from aiconform.providers.monitoring import amazon
from aiconform.report.model import EXTENSION_PREFIX
from aiconform.submission import privacy

# The other keys of `monitoring` hold credentials or their paths.
MONITORING_KEYS = ("name", "standIn", "url", "pod", "objects", "tokenEnv", "awsRegion")
FREE_FORM_KEYS = ("env", "allDevicesEnv", "annotations")  # besides the templates of objects
COMMAND_KEYS = ("identityCommand", "loadCommand")  # an argument may be a credential
STRUCTURAL_KEYS = ("apiVersion", "kind", "namespace")
PROTOCOLS = ("HTTP", "HTTPS")  # an overlay of a Gateway is valid only with these


def named_annotations(config: Config) -> set[str]:
    """Return the annotations that accelerator profiles read from nodes, and that gateway controllers need."""
    keys = {key for controller in gateway_controllers.known() for key in controller.annotations}
    for profile in profiles(config):
        keys.update(key for _, source in profile.versions if source for key in source.annotations)
        if profile.hami:
            keys.update(hami.annotation_keys(profile.hami.annotation))
    return keys


def _scrubbed(value: Any, key: str = "") -> Any:
    """Return a setting that is no template, without anything in it that looks like a credential."""
    if isinstance(value, list):
        return list(map(_scrubbed, value))
    if isinstance(value, dict):
        return {inner: _scrubbed(item, inner) for inner, item in value.items()}
    if not isinstance(value, str):
        return value
    return "removed" if privacy.SECRET_NAME.search(key) else fields.scrub(value)  # a label cannot have brackets


def _without_path(url: str) -> str:
    """Return a query API's URL without its path, which may hold a key or name a tenant."""
    if workspace := amazon.workspace_url(url):
        return f"{workspace.rpartition('/')[0]}/removed"
    parts = urlsplit(url)
    return parts._replace(path="/removed").geturl() if parts.path.strip("/") else url


class _Redactor:
    """Copies a config without the values in its templates. Values that differ stay different, as validation needs."""

    def __init__(self) -> None:
        self._numbers: dict[object, int] = {}

    def section(self, value: Any, dumped: Any) -> Any:
        """Return `dumped`, which is `value` as JSON, with the free-form fields of each section redacted."""
        if isinstance(value, list):
            return list(map(self.section, value, dumped))
        if not isinstance(value, BaseModel):
            return _scrubbed(dumped)
        copy = dumped | {key: _scrubbed(dumped[key]) for key in value.model_extra or {}}
        for name, field in type(value).model_fields.items():
            key = field.alias or name
            inner = getattr(value, name)
            if key not in dumped or key == "url":  # its type allows no login, and db-pass:9090 is no password
                continue
            if key in COMMAND_KEYS and inner:
                copy[key] = ["removed"]
            elif "JsonValue" in str(field.annotation) or (key in FREE_FORM_KEYS and isinstance(inner, dict)):
                copy[key] = self._template(dumped[key], getattr(value, "PLACEHOLDERS", ()), STRUCTURAL_KEYS)
            else:
                copy[key] = self.section(inner, dumped[key])
        return copy

    def _template(self, value: Any, placeholders: tuple[str, ...], structural: tuple[str, ...]) -> Any:
        if isinstance(value, list):
            return [self._template(item, placeholders, structural) for item in value]
        if isinstance(value, dict):
            return {
                key: item
                if key in structural and isinstance(item, str)
                else self._template(item, placeholders, structural if key == "metadata" else ())
                for key, item in value.items()
            }
        if isinstance(value, bool) or value in [None, "", *PROTOCOLS, *(f"${name}" for name in placeholders)]:
            return value
        return f"removed-{self._numbers.setdefault(value, len(self._numbers) + 1)}"


def _without_extensions(data: Json) -> Json:
    """Return a config that is valid without its extensions. Whoever replays a snapshot does not have their code."""
    left = {key: value for key, value in data.items() if key != "extensions"}
    for section in left.keys() & {"products", "notApplicable"}:
        left[section] = {key: value for key, value in left[section].items() if not key.startswith(EXTENSION_PREFIX)}
    if "use" in left:
        left["use"] = {area: key for area, key in left["use"].items() if not str(key).startswith(EXTENSION_PREFIX)}
    return left


def stored(config: Config) -> Json:
    """Return the keys that the user set, with no header, path or value from inside a template."""
    data: Json = _Redactor().section(config, config.model_dump(mode="json", by_alias=True, exclude_unset=True))
    data = _without_extensions(data)
    serving = data.get("disaggregatedInference") or {}
    if headers.literal(serving.pop("headers", {})):  # only that a run needs a Secret for them matters
        serving["headers"] = {"removed": "removed"}
    monitoring = data.pop("monitoring", {})
    if monitoring.get("tokenEnv"):  # only that it is set matters, and it may be a token by mistake
        monitoring["tokenEnv"] = "TOKEN"
    if monitoring.get("url"):
        monitoring["url"] = _without_path(monitoring["url"])
    if kept := {key: value for key, value in monitoring.items() if key in MONITORING_KEYS}:
        data["monitoring"] = kept
    return data


def without_values(warning: str) -> str:
    """Return a warning about a template, without a `$word` that is like no placeholder. It may be half a password."""
    return re.sub(r"(?<=: \$)\w+(?= is sent as it is$)", privacy.REMOVED, warning)


def without_locals(problem: str, config: Config) -> str:
    """Return a problem with the runner's credentials, without the path or AWS profile that it may quote."""
    quoted = [str(config.monitoring.ca_file or ""), *(value for name, value in os.environ.items() if "AWS_" in name)]
    return fields.scrub(privacy.replacer(dict.fromkeys(quoted, privacy.REMOVED))(problem))


def as_file(data: Json, scratch: Path) -> Path:
    """Check a snapshot's config, and write it to a file that a user's config can be merged into."""
    if "extensions" in data:  # a file from someone else must not choose what code runs
        raise UsageError("config: extensions: a snapshot may not have this key")
    if isinstance(monitoring := data.get("monitoring"), dict):
        for key in monitoring.keys() - MONITORING_KEYS:
            raise UsageError(f"config: monitoring.{key}: a snapshot may not have this key")
    path = scratch / "config"
    path.write_text(yaml_output.dump(data, sort_keys=False))
    try:
        loader.load(path)
    except UsageError as error:
        raise UsageError(re.sub(rf" {re.escape(str(path))}(, line \d+)?", "", str(error), count=1)) from error
    return path
