"""What a container found when it tried to open accelerators, and what that proves."""

from collections.abc import Iterable
from typing import Literal, Self

from pydantic import BaseModel

from aiconform.errors import Inconclusive, Leak, ObservedViolation, require
from aiconform.inventory.pools import NodeDevices
from aiconform.inventory.profiles import with_resource
from aiconform.kube.objects import Json, quantity

NOT_DELIVERED = (
    "Check the driver on that node, and that the container runtime supports the way in which the device plugin or "
    "DRA driver passes devices (CDI, or the vendor's runtime). Their logs name the cause."
)


class DeviceFile(BaseModel):
    """A file under /dev, and what happened when a container tried to open it."""

    path: str
    state: Literal["open", "busy", "denied", "dummy", "dead", "unknown"]
    identities: list[str] = []
    error: str = ""
    kind: str = ""
    number: str = ""  # of an open device: its type, driver, and major and minor numbers

    def __str__(self) -> str:
        return self.as_read

    @property
    def as_read(self) -> str:
        """The path and all that the container read. Keep the format: a profile's `seen` pattern is matched to it."""
        details = [self.state, self.error, self.kind, *self.identities]
        return f"{self.path} ({', '.join(filter(None, details))})"


class DeviceAccess(BaseModel):
    """The accelerator device files that one container can see."""

    who: str  # describes the pod or container in messages
    device_files: list[DeviceFile]
    identity_error: str = ""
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
        return cls(who=who, requested=requested, has_claim=bool(resources.get("claims")), **result)

    def __str__(self) -> str:
        return f"{self.who} sees {', '.join(map(str, self.device_files)) or 'no accelerator device file'}"

    @property
    def openable(self) -> list[DeviceFile]:
        """The device files that the container may open. A busy one counts: it is only in use by another process."""
        return [file for file in self.device_files if file.state in ("open", "busy")]

    @property
    def summary(self) -> str:
        """The first device file that the container can open, and a count of the rest. The evidence lists them all."""
        first, *others = self.openable
        return f"{first} and {len(others)} more" if others else str(first)

    def require_known_state(self) -> None:
        """Raise Inconclusive if the probe could not determine whether a device file can be opened."""
        # File permissions stop the probe's user but not a root pod, so they prove neither access nor isolation.
        unknown = [file for file in self.device_files if file.state == "unknown"]
        if unknown:
            raise Inconclusive(
                f"{self.who} could not open {unknown[0]}, but another user, such as root, might be able to. "
                "Add the group that owns the device file to probe.supplementalGroups in the config"
            )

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
        self.require_known_state()
        hint = "" if self.device_files else ". If accelerator pods need a RuntimeClass here, set probe.runtimeClass"
        require(self.openable, f"an allocated accelerator cannot be opened: {self}{hint}", remedy=NOT_DELIVERED)
        if self.identity_error:
            raise Inconclusive(f"{self.who} opened a device, but cannot identify it: {self.identity_error}")
        for file in self.openable:
            if file.error:
                raise Inconclusive(f"{self.who} has access to {file}, but an error kept it from reading the ID")
            require(
                file.identities,
                f"{self.who} opened {file}, but it reports no identity. A working device reports one, such as a UUID",
            )
        return {identity.lower() for file in self.openable for identity in file.identities}

    def display(self, identities: Iterable[str]) -> str:
        """Join identities for a message, in the driver's own case, so that a search of its output finds them."""
        as_read = {identity.lower(): identity for file in self.device_files for identity in file.identities}
        return ", ".join(as_read.get(identity, identity) for identity in sorted(identities))
