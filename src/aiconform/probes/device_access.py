"""What a container found when it tried to open accelerators, and what that proves."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel

from aiconform.errors import Inconclusive, require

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

    def require_nothing(self, remedy: str = "") -> None:
        """Require that the container can open no accelerator."""
        require(
            not self.openable,
            f"{self.who} was allocated no accelerator, but can open {', '.join(map(str, self.openable))}",
            remedy=remedy,
        )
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
