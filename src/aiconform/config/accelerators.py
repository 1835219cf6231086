"""The profile of an accelerator."""

import functools
import re
from collections.abc import Mapping
from string import Template
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import ConfigDict, Field, StringConstraints, model_validator

from aiconform.config.base import DATA, Name, Section, Text
from aiconform.documents import overlay


@functools.cache
def built_in_accelerators() -> dict[str, Any]:
    files = sorted((DATA / "accelerators").glob("*.yaml"))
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


BYPASS_KINDS = ("variable", "mount", "annotation")
PLACEHOLDERS = ("identity", "path", "container", "claimUid", "device")


class Bypass(Section):
    """A way to ask for a device without a grant: variables, a mount or pod annotations."""

    env: dict[Text, str] = {}
    mount: Annotated[str, StringConstraints(pattern="^/")] | None = None
    annotations: dict[Text, str] = {}
    remedy: Text | None = None  # in place of the profile's for this kind

    @property
    def kind(self) -> str:
        return "variable" if self.env else "mount" if self.mount else "annotation"

    def _templates(self) -> list[Template]:
        return list(
            map(Template, [*self.env.values(), self.mount or "", *self.annotations, *self.annotations.values()])
        )

    @property
    def placeholders(self) -> set[str]:
        return {name for template in self._templates() for name in template.get_identifiers()}

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if sum(map(bool, (self.env, self.mount, self.annotations))) != 1:
            raise ValueError("give one of env, mount and annotations")
        if unknown := sorted(self.placeholders - set(PLACEHOLDERS)):
            raise ValueError(f"${unknown[0]} is none of ${', $'.join(PLACEHOLDERS)}. Write $$ for a dollar sign")
        return self

    def filled(self, names: Mapping[str, str]) -> Self:
        """Return a copy with values in place of the placeholders."""

        def fill(text: str) -> str:
            return Template(text).safe_substitute(names)

        env = {key: fill(value) for key, value in self.env.items()}
        annotations = {fill(key): fill(value) for key, value in self.annotations.items()}
        return self.model_copy(
            update={"env": env, "mount": self.mount and fill(self.mount), "annotations": annotations}
        )

    def __str__(self) -> str:
        if self.mount:
            return f"mounts {self.mount}"
        pairs = " and ".join(f"{key}={value}" for key, value in (self.env or self.annotations).items())
        return f"sets {pairs}" if self.env else f"has the annotation {pairs}"


class Remedies(Section):
    """What closes each kind of leak."""

    variable: Text = (
        "Make the vendor's container runtime ignore the variable in unprivileged containers, "
        "and have the driver pass devices by CDI."
    )
    mount: Text = "Make the vendor's container runtime ignore mounts that a pod chooses, and pass devices by CDI."
    annotation: Text = (
        "Stop the runtime from obeying that pod annotation, or refuse it with a ValidatingAdmissionPolicy."
    )
    unrequested: Text = (
        "Find what adds devices that a container did not request (the runtime's base spec or hooks, an NRI plugin, "
        "a mutating webhook, the driver), and limit it to what Kubernetes allocated to that container."
    )
    both_modes: Text = "Run either the device plugin or the DRA driver on a node, or give each its own devices."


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
    bypasses: list[Bypass] = []
    remedies: Remedies = Remedies()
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

    @property
    def all_devices_bypasses(self) -> list[Bypass]:
        """Return allDevicesEnv and allDevicesMount as bypasses. They are plain text, with no placeholders."""
        found = []
        if self.all_devices_env:
            env = {key: value.replace("$", "$$") for key, value in self.all_devices_env.items()}
            found.append(Bypass.model_construct(env=env))
        if self.all_devices_mount:
            found.append(Bypass.model_construct(mount=self.all_devices_mount.replace("$", "$$")))
        return found

    @property
    def every_bypass(self) -> list[Bypass]:
        """Return all that pods try. A config's entries add to the built-in ones, so that none is lost by accident."""
        built_in = list(map(Bypass.model_validate, built_in_accelerators().get(self.name, {}).get("bypasses", [])))
        known = [bypass.model_dump() for bypass in built_in]
        added = [bypass for bypass in self.bypasses if bypass.model_dump() not in known]
        return [*self.all_devices_bypasses, *built_in, *added]

    @model_validator(mode="before")
    @classmethod
    def _over_built_in(cls, data: Any) -> Any:
        """Changing one key of a built-in profile must not switch off the checks that its other keys drive."""
        if isinstance(data, dict) and isinstance(data.get("name"), str):
            return overlay(built_in_accelerators().get(data["name"], {}), data)
        return data
