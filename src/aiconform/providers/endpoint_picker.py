"""Adapts the container and the config of a platform's endpoint picker, so that a copy can serve the suite's pools."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, Field, ValidationError

from aiconform import yaml_file, yaml_output
from aiconform.config.base import DATA, Section
from aiconform.errors import Inconclusive, UsageError
from aiconform.kube.objects import Json


class NotCopyable(Inconclusive):
    """A copy of the picker would not do for the suite's model servers what it does for the platform's."""


class Known(Section):
    """The contents of data/endpoint-picker.yaml."""

    copied_flags: list[str]
    dropped_flags: dict[str, str]
    """Each with the reason."""
    metrics: list[str]
    """Those that the probe's model servers print."""
    unneeded_variables: str
    load_scorers: list[str]
    """The plugins that score by the load that a server reports."""
    other_scorers: list[str]
    """Those that choose by something else."""
    other_plugins: list[str]
    spreading_plugins: list[str]
    """Those of the above that can outweigh a load scorer, even for prompts that no server has seen."""
    feature_gates: list[str]


@functools.cache
def known() -> Known:
    return Known.model_validate(yaml.safe_load((DATA / "endpoint-picker.yaml").read_text("utf-8")))


class _Plugin(BaseModel):
    """A plugin that the config declares. Its name defaults to its type."""

    type: str
    name: str | None = None
    parameters: dict[str, Any] | None = None


class _Extractor(BaseModel):
    """The parameters of core-metrics-extractor that say which metrics it reads."""

    engine: str | None = Field(default=None, alias="defaultEngine")
    engines: list[dict[str, Any]] | None = Field(default=None, alias="engineConfigs")


class _Profile(BaseModel):
    """A scheduling profile, which refers to plugins by name."""

    plugins: list[dict[str, Any]] = []


class _PickerConfig(BaseModel):
    """The fields of an EndpointPickerConfig that decide whether it can be copied."""

    plugins: list[_Plugin]
    profiles: list[_Profile] | None = Field(default=None, alias="schedulingProfiles")
    gates: list[str] | None = Field(default=None, alias="featureGates")

    def scheduling_plugins(self) -> list[str]:
        """Return the types of the plugins in use. A profile that names no picker gets the declared one."""
        used = [entry.get("pluginRef") for profile in self.profiles or [] for entry in profile.plugins]
        types = [plugin.type for plugin in self.plugins if not self.profiles or (plugin.name or plugin.type) in used]
        if any(each.endswith("-picker") for each in types):
            return types
        return types + [plugin.type for plugin in self.plugins if plugin.type.endswith("-picker")]


@dataclass
class Adapted:
    """A picker's container, with `$pool` and `$namespace` in its arguments."""

    container: Json = field(default_factory=dict)
    plugins: list[str] | None = None  # None for the picker's defaults, which score the load
    changes: list[str] = field(default_factory=list)  # those that cannot affect which server is picked
    doubts: list[str] = field(default_factory=list)  # why the copy might ignore load, on a platform that is right

    @property
    def scores_load(self) -> bool:
        if self.plugins is None:
            return True
        return "random-picker" not in self.plugins and not set(self.plugins).isdisjoint(known().load_scorers)


def _flags(words: Sequence[str]) -> Iterator[tuple[str, str, list[str]]]:
    """Yield each flag's name and value, and the words that it was written in."""
    groups: list[list[str]] = []
    for word in filter(None, words):  # KServe renders a flag that is off as ""
        if re.match(r"--?[a-zA-Z]", word):
            groups.append([word])
        elif groups and len(groups[-1]) == 1 and "=" not in groups[-1][0]:
            groups[-1].append(word)
        else:
            raise NotCopyable("its command line has an argument that belongs to no flag")
    for group in groups:
        name, _, value = group[0].lstrip("-").partition("=")
        yield name, value or "".join(group[1:]), group


def is_picker(container: Json) -> bool:
    """Return whether a container is told to serve an InferencePool, as the pickers that aiconform knows are."""
    words = [*container.get("command", []), *container.get("args", [])]
    return any(re.fullmatch(r"--?pool-name(=.*)?", word) for word in words)


def _require_our_metric(name: object) -> None:
    if name and name not in known().metrics:
        raise NotCopyable(f"it reads the metric {name}, and the suite's model servers print only vLLM's")


def _require_vllm(extractor: _Extractor) -> None:
    """Check the metrics that the extractor reads from a server that has no label for its engine."""
    if (engine := extractor.engine or "vllm") != "vllm":
        raise NotCopyable(f"it reads the metrics of {engine}, and the suite's model servers print only vLLM's")
    for entry in extractor.engines or []:
        if entry.get("name") == engine:
            for key in entry:
                if key.endswith("Spec"):
                    _require_our_metric(entry[key])


def _adapt_config(text: str, result: Adapted) -> str:
    try:
        document = yaml_file.parse(text.encode(), Path(), "config").data
        config = _PickerConfig.model_validate(document)
        extractors = [
            _Extractor.model_validate(plugin.parameters or {})
            for plugin in config.plugins
            if plugin.type == "core-metrics-extractor"
        ]
    except (UsageError, ValidationError):
        raise NotCopyable("its config is not an EndpointPickerConfig with a list of plugins") from None
    facts = known()
    result.plugins = config.scheduling_plugins()
    declared = {plugin.type for plugin in config.plugins}
    if len(config.profiles or []) > 1:
        raise NotCopyable(
            "it has several scheduling profiles, as for prefill and decode, and the suite's pools have one"
        )
    if unknown := declared - {*facts.load_scorers, *facts.other_scorers, *facts.other_plugins}:
        raise NotCopyable(
            f"it uses the plugin {min(unknown)}, which may need a tokenizer, labels or events of real model servers"
        )
    if unknown := set(config.gates or []) - set(facts.feature_gates):
        raise NotCopyable(f"it has the feature gate {min(unknown)}, which may hold requests back from a busy pool")
    for extractor in extractors:
        _require_vllm(extractor)
    for plugin, written in zip(config.plugins, document["plugins"], strict=True):
        parameters = plugin.parameters or {}
        if parameters.get("mode") == "cache_tracking":
            raise NotCopyable(f"its {plugin.type} needs the KV cache events of real model servers")
        if plugin.type == "metrics-data-source" and parameters.get("scheme", "http") != "http":
            written["parameters"] = {"scheme": "http"}
            result.changes.append("it reads the model servers' metrics by HTTP")
    others = [name for name in result.plugins if name in facts.other_scorers]
    if others and not result.scores_load and "random-picker" not in result.plugins:
        result.doubts.append(f"it chooses only by {' and '.join(others)}, which the reported load does not affect")
    if result.scores_load and (spreading := [name for name in result.plugins if name in facts.spreading_plugins]):
        result.doubts.append(f"its {spreading[0]} spreads requests on purpose, which may outweigh the reported load")
    return yaml_output.dump(document, sort_keys=False)


def _adapt_flags(words: Sequence[str], read_file: Callable[[str], str], result: Adapted) -> list[str]:
    # These come first, since older pickers stop reading flags at a word such as the `false` in `--flag false`.
    own = ["--pool-name", "$pool", "--pool-namespace", "$namespace"]
    copied = []
    for name, value, written in _flags(words):
        reason = next((why for flags, why in known().dropped_flags.items() if re.fullmatch(flags, name)), "")
        if name in ("config-file", "config-text"):
            own += ["--config-text", _adapt_config(read_file(value) if name == "config-file" else value, result)]
        elif name == "tracing":
            own.append("--tracing=false")
        elif name.endswith("-metric"):
            _require_our_metric(value.strip('"'))
            copied.append(f"--{name}={value}")
        elif reason:
            result.changes.append(f"--{name} is left out: {reason}")
        elif re.fullmatch("|".join(known().copied_flags), name):
            copied += written
        elif name not in ("pool-name", "pool-namespace", "pool-group"):
            raise NotCopyable(f"aiconform does not know its flag --{name}")
    return own + copied


def adapt(container: Json, read_file: Callable[[str], str]) -> Adapted:
    """Return the container for a copy, or raise NotCopyable. `read_file` returns a file that it mounts, by path.

    No value of a variable or of a probe's header is copied, since it could be a credential.
    """
    result = Adapted()
    command = container.get("command", [])
    args = _adapt_flags([*command[1:], *container.get("args", [])], read_file, result)
    variables = container.get("env", [])
    of_pod = [each for each in variables if "fieldRef" in each.get("valueFrom", {})]
    for name in (each["name"] for each in variables if each not in of_pod):
        if not re.fullmatch(known().unneeded_variables, name):
            result.doubts.append(f"its variable {name} is left out")
    if container.get("envFrom"):
        result.doubts.append("its envFrom is left out")
    readiness = container.get("readinessProbe")
    if readiness and "httpGet" in readiness:
        request = {key: value for key, value in readiness["httpGet"].items() if key != "httpHeaders"}
        readiness = readiness | {"httpGet": request}
    result.container = {
        "image": container["image"],
        "pull_policy": container.get("imagePullPolicy"),
        "command": command[:1],
        "args": args,
        "env": of_pod,
        "ports": [{key: port.get(key) for key in ("name", "containerPort")} for port in container.get("ports", [])],
        "readiness": readiness and readiness | {"initialDelaySeconds": 0, "periodSeconds": 2},
    }
    return result
