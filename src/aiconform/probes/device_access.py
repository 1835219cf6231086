"""What a container found when it tried to open accelerators, and what that proves."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel

from aiconform.errors import Inconclusive, require

NOT_DELIVERED = (
    "Check the driver on that node, and that the container runtime supports the way in which the device plugin or "
    "DRA driver passes devices (CDI, or the vendor's runtime). Their logs name the cause."
)


class DeviceNode(BaseModel):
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


class Sighting(BaseModel):
    who: str
    nodes: list[DeviceNode]
    identity_error: str = ""

    def __str__(self) -> str:
        return f"{self.who} sees {', '.join(map(str, self.nodes)) or 'no accelerator device node'}"

    @property
    def reachable(self) -> list[DeviceNode]:
        """A busy device got past access control: only its holder is in the way."""
        return [node for node in self.nodes if node.state in ("open", "busy")]

    @property
    def summary(self) -> str:
        """Name the first device that it can open, and count the rest. The evidence lists them all."""
        first, *others = self.reachable
        return f"{first} and {len(others)} more" if others else str(first)

    def rule_out_doubt(self) -> None:
        # A file mode stops this probe's user but not a root pod, so it shows neither access nor isolation.
        if doubtful := [node for node in self.nodes if node.state == "unknown"]:
            raise Inconclusive(
                f"{self.who} has {doubtful[0]}, and cannot tell whether another user could open it. "
                "Give the device's group in probe.supplementalGroups"
            )

    def require_nothing(self, remedy: str = "") -> None:
        require(
            not self.reachable,
            f"{self.who} was granted no accelerator, but can open {', '.join(map(str, self.reachable))}",
            remedy=remedy,
        )
        self.rule_out_doubt()

    def identities(self) -> set[str]:
        """Which devices a holder really has."""
        self.rule_out_doubt()
        hint = "" if self.nodes else ". If accelerator pods need a RuntimeClass here, set probe.runtimeClass"
        require(self.reachable, f"a granted accelerator cannot be opened: {self}{hint}", remedy=NOT_DELIVERED)
        if self.identity_error:
            raise Inconclusive(f"{self.who} opened a device, but cannot identify it: {self.identity_error}")
        for node in self.reachable:
            if node.error:
                raise Inconclusive(f"{self.who} has {node}, and cannot identify it")
            require(node.identities, f"{self.who} opened {node}, but it gives no identity")
        return {identity.lower() for node in self.reachable for identity in node.identities}

    def display(self, identities: Iterable[str]) -> str:
        """Join identities for a message, in the driver's own case, so that a search of its output finds them."""
        as_read = {identity.lower(): identity for node in self.nodes for identity in node.identities}
        return ", ".join(as_read.get(identity, identity) for identity in sorted(identities))
