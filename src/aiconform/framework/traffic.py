"""The two ends of a connection as a network policy sees them, and selectors that can answer "unknown"."""

import ipaddress
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from aiconform.kube import node_selectors
from aiconform.kube.objects import Json

Maybe = bool | None  # None: what is known of the connection does not decide it
Direction = Literal["ingress", "egress"]


def all_of(answers: Iterable[Maybe]) -> Maybe:
    found = set(answers)
    if False in found:
        return False
    return None if None in found else True


def any_of(answers: Iterable[Maybe]) -> Maybe:
    found = set(answers)
    if True in found:
        return True
    return None if None in found else False


def negated(answer: Maybe) -> Maybe:
    return None if answer is None else not answer


@dataclass(frozen=True)
class Labels:
    """The labels that an object is known to have. Unless `is_complete`, it may have others."""

    known: Mapping[str, str] = field(default_factory=dict)
    is_complete: bool = False

    def meet(self, key: str, operator: str, values: Collection[str] = ()) -> Maybe:
        """Evaluate one of a label selector's matchExpressions."""
        if key not in self.known and not self.is_complete:
            return None
        return node_selectors.holds({"key": key, "operator": operator, "values": values}, self.known)

    def match(self, selector: Json | None) -> Maybe:
        """Evaluate a label selector. An empty one matches everything."""
        return all_of(self.meet(*term) for term in terms(selector))


def terms(selector: Json | None) -> list[tuple[str, str, list[str]]]:
    """Return the key, operator and values of each requirement of a label selector."""
    selector = selector or {}
    exact = [(key, "In", [value]) for key, value in (selector.get("matchLabels") or {}).items()]
    return exact + [(e["key"], e["operator"], e.get("values") or []) for e in selector.get("matchExpressions") or []]


@dataclass(frozen=True)
class Endpoint:
    """One end of a connection. With no namespace, it may be any pod, or outside the cluster."""

    namespace: str | None = None
    namespace_labels: Labels = Labels()
    labels: Labels = Labels()
    pod: Json | None = None

    @property
    def is_on_host_network(self) -> bool:
        return bool(self.pod and self.pod["spec"].get("hostNetwork"))

    @property
    def is_pod(self) -> Maybe:
        """Whether pod selectors apply to it. Network plugins differ on a pod in its node's network."""
        return True if self.namespace and not self.is_on_host_network else None

    def is_in(self, namespace: str) -> Maybe:
        return self.namespace == namespace if self.namespace else None

    def is_in_network(self, cidr: str) -> Maybe:
        """Return whether its address is in a CIDR block."""
        try:
            network = ipaddress.ip_network(cidr, strict=False)
        except ValueError:
            return None
        if address := (self.pod or {}).get("status", {}).get("podIP"):
            return ipaddress.ip_address(address) in network
        return True if network.prefixlen == 0 else None


@dataclass(frozen=True)
class Flow:
    """A connection as it leaves its client (egress) or reaches its server (ingress)."""

    direction: Direction
    client: Endpoint
    server: Endpoint
    port: int | None
    protocol: str = "TCP"

    @property
    def subject(self) -> Endpoint:
        """The end whose policies apply."""
        return self.server if self.direction == "ingress" else self.client

    @property
    def peer(self) -> Endpoint:
        """The end that those policies' rules must admit."""
        return self.client if self.direction == "ingress" else self.server

    @property
    def peers_key(self) -> str:
        """The field in which a rule lists its peers."""
        return "from" if self.direction == "ingress" else "to"

    def has_port(self, protocol: str | None, port: int | str | None, end: int | None = None) -> Maybe:
        """Return whether it goes to a port, a range or a named port. None stands for any protocol, or any port."""
        if protocol not in (None, self.protocol):
            return False
        if not port:
            return True
        if self.port is None:
            return None
        if isinstance(port, int):
            return port <= self.port <= (end or port)
        if not self.server.pod:
            return None
        declared = (entry for c in self.server.pod["spec"]["containers"] for entry in c.get("ports") or [])
        return any(entry.get("name") == port and entry["containerPort"] == self.port for entry in declared)
