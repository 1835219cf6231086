"""The config file. It only overrides, and supplies what cannot be detected."""

import difflib
import functools
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from aiconform.errors import UsageError

DEFAULT_IMAGE = "python:3.12-slim"
MAX_BYTES = 1_000_000

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
# These go into request paths.
Name = Annotated[str, StringConstraints(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$")]
Seconds = Annotated[float, Field(gt=0, le=86400, strict=True)]


class Section(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = [to_camel(name) for name in cls.model_fields]
        for key in data:
            if key not in known:
                nearest = difflib.get_close_matches(str(key), known, 1)
                hint = f"did you mean {nearest[0]!r}?" if nearest else f"the keys here are {', '.join(known)}"
                raise ValueError(f"unknown key {key!r}; {hint}")
        # A section whose lines are all commented out reads as null.
        return {key: value for key, value in data.items() if value is not None}


class Timeouts(Section):
    """Every deadline, in seconds. The defaults suit stock clouds."""

    api: Seconds = 60
    pod_start: Seconds = 600
    release: Seconds = 180
    lease: Seconds = 3600
    gateway: Seconds = 600
    route: Seconds = 600
    traffic: Seconds = 300
    grace: Seconds = 45
    sweep: Seconds = 120


@functools.cache
def built_in_accelerators() -> dict[str, Any]:
    files = sorted(Path(__file__).with_name("accelerators").glob("*.yaml"))
    return {path.stem: yaml.safe_load(path.read_text()) for path in files}


class DraOffer(Section):
    driver: Name
    device_class: Name | None = None
    match: dict[str, str] = {}
    identity_attribute: Text | None = None


class Accelerator(Section):
    name: Text
    resources: list[Text] = []
    dra: list[DraOffer] = []
    device_paths: list[Annotated[str, StringConstraints(pattern="^/")]] = Field(min_length=1)
    control_devices: list[Text] = []
    identity: Literal["nvml", "pci", "read"] = "pci"
    library_paths: list[Text] = []
    all_devices_env: dict[str, str] = {}
    all_devices_mount: Text | None = None
    runtime_class: Name | None = None
    taints: list[Text] = []
    shared_when: dict[str, re.Pattern[str]] = {}
    shared: bool = False
    simulated: bool = False

    @model_validator(mode="before")
    @classmethod
    def _over_built_in(cls, data: Any) -> Any:
        """Changing one key of a built-in profile must not switch off the checks that its other keys drive."""
        if isinstance(data, dict) and isinstance(data.get("name"), str):
            return _overlay(built_in_accelerators().get(data["name"], {}), data)
        return data


class Toleration(Section):
    key: str | None = None
    operator: Literal["Exists", "Equal"] = "Equal"
    value: str | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None


class Probe(Section):
    image: Text = DEFAULT_IMAGE
    tolerations: list[Toleration] = []
    runtime_class: Name | None = None
    unusable_runtime_classes: dict[str, Text] = {}
    supplemental_groups: list[int] = []
    max_nodes: int = Field(default=8, ge=1)


class Gateway(Section):
    class_name: Name | None = None
    existing: Annotated[str, StringConstraints(pattern=r"^[a-z0-9-]+/[a-z0-9][a-z0-9.-]*$")] | None = None
    port: int | None = Field(default=None, ge=1, le=65535)
    address: Annotated[str, StringConstraints(pattern=r"^[\w.:\[\]-]+:\d+$")] | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.class_name and self.existing:
            raise ValueError("give className or existing, not both")
        if self.address and not 0 < int(self.address.rpartition(":")[2]) < 65536:
            raise ValueError("the port of address must be from 1 to 65535")
        return self


class Config(Section):
    not_applicable: dict[str, Text] = {}
    accelerators: list[Accelerator] = []
    probe: Probe = Probe()
    gateway: Gateway = Gateway()
    timeouts: Timeouts = Timeouts()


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


def _overlay(base: Any, over: Any) -> Any:
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: _overlay(base.get(key), value) for key, value in over.items()}
    return base if over is None else over


def load(path: Path | None, defaults: Path | None = None) -> Config:
    """Reads `path`, with the keys that it lacks taken from the file `defaults`."""
    try:
        return Config.model_validate(_overlay(*(_parse(file) if file else {} for file in (defaults, path))))
    except ValidationError as invalid:
        error = invalid.errors(include_input=False)[0]
        problem = "expected keys and values" if error["type"] == "model_type" else error["msg"]
        where = [".".join(map(str, error["loc"]))] if error["loc"] else []
        raise UsageError(": ".join([f"config {path}", *where, problem.removeprefix("Value error, ")])) from None
