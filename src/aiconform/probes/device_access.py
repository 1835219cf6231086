"""What a container found when it tried to open accelerators, and what that proves."""

from collections.abc import Iterable
from itertools import combinations
from typing import Self

from pydantic import BaseModel

from aiconform.config import Accelerator
from aiconform.errors import Inconclusive, Leak, ObservedViolation, require
from aiconform.inventory.pools import NodeDevices
from aiconform.inventory.profiles import with_resource
from aiconform.kube.objects import Json, quantity
from aiconform.probes import device_files
from aiconform.probes.device_files import DeviceFile, listed

__all__ = ["NOT_DELIVERED", "DeviceAccess", "DeviceFile"]
NOT_DELIVERED = (
    "Check the driver on that node, and that the container runtime supports the way in which the device plugin or "
    "DRA driver passes devices (CDI, or the vendor's runtime). Their logs name the cause."
)


class DeviceAccess(BaseModel):
    """The accelerator device files that one container can see."""

    who: str  # describes the pod or container in messages
    device_files: list[DeviceFile]
    unmatched: list[str] = []  # the container's device files that the profile does not name
    identity_error: str = ""
    accelerator: Accelerator | None = None
    has_node_numbers: bool = False  # whether each of its device numbers stands for one device of the node
    # What the container requests in the pod that the cluster stored, which admission may have changed.
    requested: int = 0  # of all the accelerator's extended resources together
    has_claim: bool = False

    @classmethod
    def of(cls, who: str, result: Json, pod: Json, pool: NodeDevices, container: str = "probe") -> Self:
        """Combine a container's result with its requests in the stored pod."""
        containers = [*pod["spec"]["containers"], *pod["spec"].get("initContainers", [])]
        resources: Json = next((one.get("resources", {}) for one in containers if one["name"] == container), {})
        requested = sum(
            quantity(str(value))
            for name, value in resources.get("limits", {}).items()
            if name == pool.request or with_resource([pool.accelerator], name)
        )
        return cls(
            who=who,
            requested=requested,
            has_claim=bool(resources.get("claims")),
            accelerator=pool.accelerator,
            # A sandbox has numbers of its own, and partitions may be opened through their parent's file.
            has_node_numbers=not pod["spec"].get("runtimeClassName") and set(pool.kinds) <= {"shared"},
            **result,
        )

    def __str__(self) -> str:
        return f"{self.who} sees {', '.join(map(str, self.device_files)) or 'no accelerator device file'}"

    def profile_mistake(self, what: str) -> Inconclusive:
        """Return the error for a result that the profile in the config may explain. `what` says which key to change."""
        name = self.accelerator.name if self.accelerator else ""
        return Inconclusive(
            f"the accelerator profile {name} does not fit: {self.who} sees "
            f"{listed(self.device_files) or 'no accelerator device file'}; {what}",
            remedy=f"Correct the profile {name} under accelerators in the config, and run again.",
        )

    @property
    def other_files(self) -> list[str]:
        """The device files that the profile does not name, without those that any container has."""
        return [path for path in self.unmatched if not device_files.is_ordinary(path)]

    @property
    def _own_paths(self) -> Accelerator | None:
        """The profile, if its patterns for device files come from the config."""
        return self.accelerator if self.accelerator and self.accelerator.has_own_paths else None

    def require_fitting_paths(self) -> None:
        """For a container that was allocated a device, raise Inconclusive if the profile names the wrong files."""
        if not (profile := self._own_paths):
            return
        mistake = (
            device_files.pattern_mistake(profile)
            or device_files.too_wide(profile, self.device_files)
            or device_files.wrong_files(profile, self.device_files, self.other_files)
        )
        if mistake:
            raise self.profile_mistake(f"{mistake}. Also, {self.identity_error}" if self.identity_error else mistake)

    def rule_out_unmatched_devices(self, allocated: int) -> None:
        """Raise Inconclusive if the files that the profile does not name may be more devices than were allocated.

        devicePaths may match only a side file of each device, such as one for monitoring, which did not leak.
        """
        profile = self._own_paths
        series = device_files.longest_series(self.other_files)
        if profile and len(series) > allocated:
            suspects = series if allocated else device_files.numbered(self.other_files)
            raise self.profile_mistake(device_files.not_matched(profile, suspects))

    def rule_out_extra_files(self, allocated: int) -> None:
        """If identityCommand gave no IDs, raise if the container opened a longer series of files than it should."""
        profile = self.accelerator
        if not (self.identity_error and profile and profile.identity_command) or profile.whole_nodes:
            return
        by_number = {file.number: file.path for file in self.openable if file.number}
        series = device_files.longest_series(by_number.values())
        if len(series) <= allocated:
            return
        seen = f"{self.who} was allocated {allocated} device(s), but can open {listed(series)}"
        if not profile.has_own_paths:  # these chips are known to have one such file each
            raise self.violation(seen, profile.remedies.unrequested)
        raise Inconclusive(
            f"{seen}. Either it can open a device that is not its own, or each device has several such files. "
            f"Only their IDs can tell which, and {self.identity_error}",
            remedy="Make identityCommand print the ID of $path. If a device has several files, make devicePaths "
            "match one of them, and list the others under controlDevices.",
        )

    @property
    def openable(self) -> list[DeviceFile]:
        """The device files that the container may open. A busy one counts: it is only in use by another process."""
        return [file for file in self.device_files if file.is_openable]

    @property
    def summary(self) -> str:
        """The first device file that the container can open, and a count of the rest. The evidence lists them all."""
        first, *others = self.openable
        return f"{first} and {len(others)} more" if others else str(first)

    def require_known_state(self) -> None:
        """Raise Inconclusive if the probe could not determine whether a device file can be opened."""
        profile = self._own_paths
        if profile and (mistake := device_files.too_narrow(profile, self.device_files, self.other_files)):
            raise self.profile_mistake(mistake)
        # File permissions stop the probe's user but not a root pod, so they prove neither access nor isolation.
        unknown = [file for file in self.device_files if file.state == "unknown"]
        if unknown:
            raise Inconclusive(
                f"{self.who} could not open {unknown[0]}, but another user, such as root, might be able to. "
                "Add the group that owns the device file to probe.supplementalGroups in the config"
            )
        if not (self.requested or self.has_claim):
            self.rule_out_unmatched_devices(0)

    @property
    def exceeds_request(self) -> bool:
        """Whether the container can open more devices than it requests of extended resources."""
        identities = {identity.lower() for file in self.openable for identity in file.identities}
        return bool(self.openable) and max(len(identities), 1) > self.requested

    def violation(self, message: str, remedy: str = "") -> ObservedViolation:
        """Return the error for wrong access. It is a Leak if the stored requests cannot account for the devices."""
        is_leak = self.exceeds_request and not self.has_claim
        return (Leak if is_leak else ObservedViolation)(message, remedy=remedy)

    def rule_out_added_request(self) -> None:
        """Raise Inconclusive if the container was sent with no request, and opens only what admission asked for."""
        if self.openable and not self.exceeds_request:
            raise Inconclusive(
                f"isolation was not tested: admission added a request for an accelerator, so {self}",
                remedy="Exempt the suite's namespaces from the LimitRange default or the webhook that adds it.",
            )

    def require_nothing(self, remedy: str = "") -> None:
        """Require that a container that was sent with no request can open no accelerator."""
        self.rule_out_added_request()
        if self.openable:
            opened = ", ".join(map(str, self.openable))
            raise self.violation(f"{self.who} was allocated no accelerator, but can open {opened}", remedy)
        self.require_known_state()

    def identities(self) -> set[str]:
        """Return the lower-case identities of the devices that the container opened. Fail if it opened none."""
        self.require_fitting_paths()
        self.require_known_state()
        hint = "" if self.device_files else ". If accelerator pods need a RuntimeClass here, set probe.runtimeClass"
        if self.other_files:
            hint = f". Its other device files are {listed(self.other_files)}{hint}"
        require(self.openable, f"an allocated accelerator cannot be opened: {self}{hint}", remedy=NOT_DELIVERED)
        if self.identity_error:
            raise Inconclusive(f"{self.who} opened a device, but cannot identify it: {self.identity_error}")
        for file in self.openable:
            if not file.identities and file.state == "open":
                self._rule_out_no_identity(file)
            if file.error:
                raise Inconclusive(f"{self.who} has access to {file}, but an error kept it from reading the ID")
            require(
                file.identities,
                f"{self.who} opened {file}, but it reports no identity. A working device reports one, such as a UUID",
            )
        self._rule_out_one_identity_for_all()
        return {identity.lower() for file in self.openable for identity in file.identities}

    def _rule_out_no_identity(self, file: DeviceFile) -> None:
        profile = self.accelerator
        if profile and (profile.has_own_identity or profile.has_own_paths):
            raise self.profile_mistake(
                f"{profile.identity_key} reads no ID from {file.path}. If that is an accelerator, choose another "
                "identity (pci, nvml or read) or set identityCommand. If not, list it under controlDevices"
            )

    def _no_unique_identity(self, seen: str) -> Inconclusive:
        key = self.accelerator.identity_key if self.accelerator else "identity"
        return self.profile_mistake(
            f"{seen}, so {key} does not tell devices apart. Set identity or identityCommand to read an ID that is "
            "fixed and is different for each device, such as a UUID"
        )

    @property
    def _reads_any_text(self) -> bool:
        """Whether an identity is whatever the device or a command printed, which may be no ID at all."""
        return bool(self.accelerator and self.accelerator.identity_method in ("read", "command"))

    def _rule_out_one_identity_for_all(self) -> None:
        """Raise Inconclusive if two devices have one identity, such as their model, and so would count as one."""
        if not self._reads_any_text:
            return
        for one, other in combinations(self.openable, 2):
            is_alike = device_files.family(one.path) == device_files.family(other.path)
            if is_alike and one.number != other.number and one.identities == other.identities:
                raise self._no_unique_identity(f"{one.path} and {other.path} are different devices with the same ID")

    def in_common(self, other: Self) -> set[str]:
        """Return the identities that two containers of one node both opened, unless the device numbers belie them."""
        both = self.identities() & other.identities()
        mine, theirs = ({file.number for file in access.openable} - {""} for access in (self, other))
        if not (self.accelerator and self.accelerator.has_own_identity and mine and theirs):
            return both
        if both and not mine & theirs:
            raise self._no_unique_identity(f"{other}, which is another device with the same ID")
        if mine & theirs and not both and self._reads_any_text and self.has_node_numbers and other.has_node_numbers:
            raise self._no_unique_identity(f"{other}, which is the same device with another ID")
        return both

    def display(self, identities: Iterable[str]) -> str:
        """Join identities for a message, in the driver's own case, so that a search of its output finds them."""
        as_read = {identity.lower(): identity for file in self.device_files for identity in file.identities}
        return ", ".join(as_read.get(identity, identity) for identity in sorted(identities))
