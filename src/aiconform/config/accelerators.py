"""The profile of an accelerator."""

import functools
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import ConfigDict, Field, StringConstraints, model_validator

from aiconform.config.base import Name, Section, Text
from aiconform.documents import overlay


@functools.cache
def built_in_accelerators() -> dict[str, Any]:
    files = sorted(Path(__file__).parent.with_name("accelerators").glob("*.yaml"))
    return {path.stem: yaml.safe_load(path.read_text()) for path in files}


class DraOffer(Section):
    driver: Name
    device_class: Name | None = None
    match: dict[str, str] = {}
    identity_attribute: Text | None = None
    parent_attribute: Text | None = None  # of a partition: the identity of the device that it is cut from


class Fraction(Section):
    """Offers that are less than a device. Those listed only here are not used for the other requirements."""

    kind: Literal["partition", "shared", "virtual"]
    resources: list[Text] = []
    dra: list[DraOffer] = []
    when: dict[str, re.Pattern[str]] = {}  # node labels or device attributes, of which one must match
    seen: re.Pattern[str] | None = None  # in what a container reads of such a device, since a label proves nothing


class Hami(Section):
    """How HAMi shares this accelerator."""

    annotation: Text  # of the node: its devices, and the slots of each
    share_limits: dict[str, Text] = {}  # a small share; a container that names none is given all of the memory


class VersionSource(Section):
    attributes: list[Text] = []
    labels: list[Text] = []
    annotations: list[Text] = []
    seen: Annotated[str, StringConstraints(pattern=r"^(nvml|/.+)$")]


class Versions(Section):
    driver: VersionSource | None = None
    runtime: VersionSource | None = None


def _paths_unless_built_in(schema: dict[str, Any]) -> None:
    schema["required"] = ["name"]
    schema["anyOf"] = [{"required": ["devicePaths"]}, {"properties": {"name": {"enum": list(built_in_accelerators())}}}]


class Accelerator(Section):
    model_config = ConfigDict(json_schema_extra=_paths_unless_built_in)

    name: Text
    resources: list[Text] = []
    dra: list[DraOffer] = []
    device_paths: list[Annotated[str, StringConstraints(pattern="^/")]] = Field(min_length=1)
    control_devices: list[Text] = []
    identity: Literal["nvml", "pci", "read"] = "pci"
    library_paths: list[Text] = []
    load: Literal["cuda", "read", "none"] = "none"
    count_label: Text | None = None
    all_devices_env: dict[str, str] = {}
    all_devices_mount: Text | None = None
    runtime_class: Name | None = None
    taints: list[Text] = []
    whole_nodes: bool = False
    selector_labels: list[Text] = []
    refusal: re.Pattern[str] | None = None
    shared_when: dict[str, re.Pattern[str]] = {}
    replicas_labels: list[Text] = []
    hami: Hami | None = None
    shared: bool = False
    fractions: list[Fraction] = []
    versions: Versions = Versions()
    simulated: bool = False

    @model_validator(mode="before")
    @classmethod
    def _over_built_in(cls, data: Any) -> Any:
        """Changing one key of a built-in profile must not switch off the checks that its other keys drive."""
        if isinstance(data, dict) and isinstance(data.get("name"), str):
            return overlay(built_in_accelerators().get(data["name"], {}), data)
        return data
