"""The profile of an accelerator."""

import functools
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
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
    """Devices that a DRA driver publishes, and the DeviceClass that selects them."""

    driver: Name
    """The DRA driver's name."""
    device_class: Name | None = None
    """The DeviceClass to request. Default: the driver's name."""
    match: dict[str, str] = {}
    """Attribute values that a device must have to be used."""
    identity_attribute: Text | None = None
    """The attribute whose value equals the identity that a container reads from the device."""
    parent_attribute: Text | None = None
    """For partitions, the attribute that has the identity of the physical device."""


class Fraction(Section):
    """Partitions, shares or virtual devices. Those that are listed only here serve no other requirement."""

    kind: Literal["partition", "shared", "virtual"]
    """What kind of fraction this is."""
    resources: list[Text] = []
    """Patterns for the device plugin's resource names."""
    dra: list[DraOffer] = []
    """The DRA devices of this kind."""
    when: dict[str, re.Pattern[str]] = {}
    """Node labels or device attributes, each with a regular expression. One of them must match."""
    seen: re.Pattern[str] | None = None
    """Must match the identity that a container reads from such a device."""


BYPASS_KINDS = ("variable", "mount", "annotation")
PLACEHOLDERS = ("identity", "path", "container", "claimUid", "device")


class Bypass(Section):
    """A way to ask for a device that was not allocated: variables, a mount or pod annotations."""

    env: dict[Text, str] = {}
    """Environment variables to set in the container."""
    mount: Annotated[str, StringConstraints(pattern="^/")] | None = None
    """A path at which to mount a volume."""
    annotations: dict[Text, str] = {}
    """Annotations to put on the pod."""
    remedy: Text | None = None
    """The fix to suggest if this bypass works. Default: the entry for its kind under `remedies`."""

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
            raise ValueError("a bypass must set exactly one of the keys env, mount and annotations")
        if unknown := sorted(self.placeholders - set(PLACEHOLDERS)):
            raise ValueError(
                f"${unknown[0]} is none of the placeholders ${', $'.join(PLACEHOLDERS)}. Write $$ for a dollar sign"
            )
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
    """The advice to give for each way in which a pod can open a device that was not allocated to it."""

    variable: Text = (
        "Make the vendor's container runtime ignore the variable in unprivileged containers, "
        "and have the driver pass devices by CDI."
    )
    """The fix when an environment variable gives access to a device."""
    mount: Text = "Make the vendor's container runtime ignore mounts that a pod chooses, and pass devices by CDI."
    """The fix when a mount gives access to a device."""
    annotation: Text = (
        "Stop the runtime from obeying that pod annotation, or refuse it with a ValidatingAdmissionPolicy."
    )
    """The fix when a pod annotation gives access to a device."""
    unrequested: Text = (
        "Find what adds devices that a container did not request (the runtime's base spec or hooks, an NRI plugin, "
        "a mutating webhook, the driver), and limit it to what Kubernetes allocated to that container."
    )
    """The fix when a container gets a device without trying any bypass."""
    both_modes: Text = "Run either the device plugin or the DRA driver on a node, or give each its own devices."
    """The fix when the device plugin and the DRA driver allocate the same device."""


class Hami(Section):
    """How HAMi shares this accelerator."""

    annotation: Text
    """The node annotation in which HAMi registers devices. It is also read under the older prefix `4pd.io/`."""
    share_limits: dict[str, Text] = {}
    """Resource limits for the small share that pods request where HAMi schedules them. Without them, a pod gets all
    the memory."""


class VersionSource(Section):
    """Where a node advertises one version, and where a container reads the real one."""

    attributes: list[Text] = []
    """DRA device attributes that advertise the version."""
    labels: list[Text] = []
    """Node labels that advertise the version."""
    annotations: list[Text] = []
    """Node annotations that advertise the version."""
    seen: Annotated[str, StringConstraints(pattern=r"^(nvml|/.+)$")]
    """Where a container reads the real version: `nvml`, or the path of a file."""


class Versions(Section):
    """Where the driver's and the runtime's versions are found."""

    driver: VersionSource | None = None
    """Where to find the driver's version."""
    runtime: VersionSource | None = None
    """Where to find the runtime's version."""


def _overlap(one: str, other: str) -> bool:
    """Return whether two path patterns have a file in common, as /dev/npu* and /dev/npu[1-3] do."""

    def matches_first_of(pattern: str, source: str) -> bool:
        first = re.sub(r"\[(.)[^]]*]\*?|[*?]", lambda found: found[1] or "0", source)
        return fnmatchcase(first, pattern)

    # As in the probe, a relative pattern is matched from the right.
    pairs = zip(one.split("/")[::-1], other.split("/")[::-1], strict=False)
    return all(matches_first_of(mine, theirs) or matches_first_of(theirs, mine) for mine, theirs in pairs)


def _paths_unless_built_in(schema: dict[str, Any]) -> None:
    schema["required"] = ["name"]
    schema["anyOf"] = [{"required": ["devicePaths"]}, {"properties": {"name": {"enum": list(built_in_accelerators())}}}]


Command = Annotated[list[Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]], Field(min_length=1)]


class Accelerator(Section):
    """The profile of one kind of accelerator: how it is requested, recognised and put under load."""

    model_config = ConfigDict(json_schema_extra=_paths_unless_built_in)

    name: Text
    """The profile's name. With a built-in name, every other key is optional and overrides the built-in value."""
    resources: list[Text] = []
    """Patterns for the device plugin's resource names."""
    dra: list[DraOffer] = []
    """The DRA drivers that offer this accelerator."""
    device_paths: list[Annotated[str, StringConstraints(pattern="^/")]] = Field(min_length=1)
    """Patterns for the device files in a container."""
    control_devices: list[Text] = []
    """Device files that give access to no one device, whether or not they match `devicePaths`."""
    image: Annotated[str, StringConstraints(pattern=r"^\w[\w.:/@\[\]-]*$")] | None = None
    """The image of the containers that are allocated this accelerator. It needs `python3`, 3.10 or later, and the
    programs that the commands run. Default: `probe.image`."""
    identity: Literal["nvml", "pci", "read"] = "pci"
    """How a container learns which device it opened. `pci`: the PCI address in sysfs, or else the device number.
    `nvml`: the UUID from NVIDIA's library. `read`: the first word read from the device."""
    identity_command: Command | None = None
    """A program and its arguments, used in place of `identity`. It prints the ID of the device file `$path`. Without
    `$path`, it prints one line for each device in the container."""
    library_paths: list[Text] = []
    """More folders to search for NVIDIA's libraries. They become the probe's `LD_LIBRARY_PATH`, because the driver
    loads its PTX compiler by name."""
    load: Literal["cuda", "read", "none"] = "none"
    """How the probe keeps a device busy: with a CUDA kernel, by reading from it, or not at all."""
    load_command: Command | None = None
    """A program and its arguments, used in place of `load`. It keeps the container's one device, `$path`, busy. It
    is started again whenever it exits with 0."""
    count_label: Text | None = None
    """The node label that gives the number of physical devices. Without it, aiconform cannot tell shares from
    devices."""
    all_devices_env: dict[str, str] = {}
    """The environment variables with which the vendor's runtime lets a container ask for all devices."""
    all_devices_mount: Text | None = None
    """The mount path with which the vendor's runtime lets a container ask for all devices."""
    bypasses: list[Bypass] = []
    """More bypasses to try, in addition to the built-in ones."""
    remedies: Remedies = Remedies()
    """The fixes that a report suggests for each kind of leak."""
    runtime_class: Name | None = None
    """A RuntimeClass for pods with this accelerator. It is used only if it exists and they get no working device
    without it."""
    taints: list[Text] = []
    """The keys of the taints that mark this accelerator's nodes."""
    whole_nodes: bool = False
    """The device plugin allocates only all of a node's devices at once, as for TPUs. They then count as one
    accelerator."""
    selector_labels: list[Text] = []
    """Node labels that pods on these nodes must repeat in their `nodeSelector`."""
    refusal: re.Pattern[str] | None = None
    """Matches the message with which the device plugin rejects pods that it is not set up to serve. Such a
    rejection gives `inconclusive`."""
    shared_when: dict[str, re.Pattern[str]] = {}
    """Node labels, each with a regular expression. On a node where one matches, pods may share a device."""
    replicas_labels: list[Text] = []
    """Node labels that give the number of shares of each shared device."""
    hami: Hami | None = None
    """Settings for sharing through HAMi."""
    shared: bool = False
    """Pods may share a device on every node."""
    fractions: list[Fraction] = []
    """The resources and DRA devices that are partitions, shares or virtual devices."""
    versions: Versions = Versions()
    """Where nodes advertise their driver and runtime versions."""
    simulated: bool = False
    """Makes the reports say that the devices are not real."""

    def is_built_in(self, *fields: str) -> bool:
        """Return whether these fields are as in a built-in profile. Otherwise they may hold a user's mistake."""
        original = _built_in_profile(self.name)
        return bool(original) and all(getattr(self, field) == getattr(original, field) for field in fields)

    def has_built_in(self, offer: DraOffer) -> bool:
        """Return whether a DRA entry is one of the built-in profile's."""
        original = _built_in_profile(self.name)
        if not original:
            return False
        return offer in original.dra or any(offer in fraction.dra for fraction in original.fractions)

    @property
    def every_resource(self) -> list[str]:
        """The patterns of `resources`, followed by those under `fractions`."""
        return [*self.resources, *(pattern for fraction in self.fractions for pattern in fraction.resources)]

    @property
    def has_own_paths(self) -> bool:
        """Whether the config decides which files are accelerators: by devicePaths, or by leaving some of them out."""
        if not self.is_built_in("device_paths"):
            return True
        return not self.is_built_in("control_devices") and any(
            _overlap(control, pattern) for control in self.control_devices for pattern in self.device_paths
        )

    @property
    def has_own_identity(self) -> bool:
        return not self.is_built_in("identity", "identity_command")

    @property
    def identity_method(self) -> str:
        """How a container reads an identity: "command", or the value of `identity`."""
        return "command" if self.identity_command else self.identity

    @property
    def identity_key(self) -> str:
        """The setting by which a container reads an identity, for messages."""
        return "identityCommand" if self.identity_command else f"identity: {self.identity}"

    @property
    def load_method(self) -> str:
        """How a container puts load on a device: "command", or the value of `load`."""
        return "command" if self.load_command else self.load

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
        """Merge the entry over the built-in profile of its name, so that changing one key switches no check off."""
        if isinstance(data, dict) and isinstance(data.get("name"), str):
            return overlay(built_in_accelerators().get(data["name"], {}), data)
        return data


@functools.cache
def _built_in_profile(name: str) -> Accelerator | None:
    return Accelerator.model_validate({"name": name}) if name in built_in_accelerators() else None
