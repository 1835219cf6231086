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
    path: str
    state: Literal["open", "busy", "denied", "dummy", "dead", "unknown"]
    identities: list[str] = []
    error: str = ""
    kind: str = ""

    def __str__(self) -> str:
        return self.as_read

    @property
    def as_read(self) -> str:
        """All that the container read of it. A profile's `seen` pattern searches this, so its layout is fixed."""
        return f"{self.path} ({', '.join(filter(None, [self.state, self.error, self.kind, *self.identities]))})"


class DeviceAccess(BaseModel):
    who: str
    device_files: list[DeviceFile]
    identity_error: str = ""

    def __str__(self) -> str:
        return f"{self.who} sees {', '.join(map(str, self.device_files)) or 'no accelerator device node'}"

    @property
    def openable(self) -> list[DeviceFile]:
        """A busy device got past access control: only its holder is in the way."""
        return [node for node in self.device_files if node.state in ("open", "busy")]

    @property
    def summary(self) -> str:
        """Name the first device that it can open, and count the rest. The evidence lists them all."""
        first, *others = self.openable
        return f"{first} and {len(others)} more" if others else str(first)

    def require_known_state(self) -> None:
        # A file mode stops this probe's user but not a root pod, so it shows neither access nor isolation.
        if doubtful := [node for node in self.device_files if node.state == "unknown"]:
            raise Inconclusive(
                f"{self.who} has {doubtful[0]}, and cannot tell whether another user could open it. "
                "Give the device's group in probe.supplementalGroups"
            )

    def require_nothing(self, remedy: str = "") -> None:
        require(
            not self.openable,
            f"{self.who} was granted no accelerator, but can open {', '.join(map(str, self.openable))}",
            remedy=remedy,
        )
        self.require_known_state()

    def identities(self) -> set[str]:
        """Which devices a holder really has."""
        self.require_known_state()
        hint = "" if self.device_files else ". If accelerator pods need a RuntimeClass here, set probe.runtimeClass"
        require(self.openable, f"a granted accelerator cannot be opened: {self}{hint}", remedy=NOT_DELIVERED)
        if self.identity_error:
            raise Inconclusive(f"{self.who} opened a device, but cannot identify it: {self.identity_error}")
        for node in self.openable:
            if node.error:
                raise Inconclusive(f"{self.who} has {node}, and cannot identify it")
            require(node.identities, f"{self.who} opened {node}, but it gives no identity")
        return {identity.lower() for node in self.openable for identity in node.identities}

    def display(self, identities: Iterable[str]) -> str:
        """Join identities for a message, in the driver's own case, so that a search of its output finds them."""
        as_read = {identity.lower(): identity for node in self.device_files for identity in node.identities}
        return ", ".join(as_read.get(identity, identity) for identity in sorted(identities))
