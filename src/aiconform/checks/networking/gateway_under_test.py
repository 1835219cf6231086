"""The Gateway under test, and the rules for whether its misbehaviour fails the platform."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from aiconform.checks.networking.gateway_classes import API
from aiconform.errors import CapabilityAbsent, Inconclusive, Violation
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json, condition, describe_condition
from aiconform.providers import gateway_controllers
from aiconform.providers.gateway_controllers import GatewayController


class GatewayUnusable(Inconclusive):
    """This Gateway could not be tested, and one of another class might be."""


class ControllerSilent(GatewayUnusable):
    """No controller acts on the Gateways of a class."""


def routes_from(listener: Json) -> str | None:
    return dict(listener.get("allowedRoutes", {}).get("namespaces", {})).get("from")


def takes_http_routes(listener: Json) -> bool:
    kinds = [entry["kind"] for entry in listener.get("allowedRoutes", {}).get("kinds") or []]
    return listener["protocol"] in ("HTTP", "HTTPS") and (not kinds or "HTTPRoute" in kinds)


@dataclass(frozen=True)
class PassedOver:
    """A GatewayClass that was tried before the one under test, and did not work.

    `broken`: it violated the Gateway API. `absent`: it has no controller, or lacks the capability.
    `unknown`: it might pass once something else is repaired.
    """

    class_name: str
    cause: Literal["broken", "absent", "unknown"]
    reason: str

    def __str__(self) -> str:
        return f"GatewayClass {self.class_name} was passed over: {self.reason}"


@dataclass(frozen=True)
class Gateway:
    """The Gateway under test, and the listener that routes attach to."""

    namespace: str
    name: str
    controller: str
    listener: Json
    ours: bool  # whether this run created it
    untried_classes: list[str]  # the other GatewayClasses that could have been chosen
    class_name: str = ""
    passed_over: Sequence[PassedOver] = ()
    on_trial: bool = False  # another class is tried if this one does not work, so waits may end sooner
    cluster: Cluster | None = field(default=None, repr=False, compare=False)  # to read its conditions
    doubts: Sequence[str] = ()  # how it differs from the platform's Gateway that it imitates, so that it cannot fail

    @property
    def reference(self) -> str:
        """The Gateway's `namespace/name`."""
        return f"{self.namespace}/{self.name}"

    @property
    def path(self) -> str:
        return f"{API}/namespaces/{self.namespace}/gateways/{self.name}"

    @property
    def traits(self) -> GatewayController:
        return gateway_controllers.lookup(self.controller, self.class_name)

    @property
    def is_https(self) -> bool:
        return bool(self.listener.get("protocol") == "HTTPS")

    @property
    def admits_own_namespace(self) -> bool:
        """Whether the listener is known to take HTTPRoutes from the Gateway's namespace."""
        return takes_http_routes(self.listener) and routes_from(self.listener) in (None, "Same", "All")

    def host(self, label: str) -> str:
        """Return a host name that the listener accepts, with `label` in place of its wildcard if it has one."""
        return str(self.listener.get("hostname", "*.aiconform.example")).replace("*", label)

    def listener_problems(self, current: Json) -> list[Json]:
        """Return the conditions by which the controller says that the listener is not usable."""
        listeners = current.get("status", {}).get("listeners") or []
        status: Json = next((entry for entry in listeners if entry.get("name") == self.listener["name"]), {})
        bad = {"Accepted": "False", "ResolvedRefs": "False", "Conflicted": "True"}
        found = filter(None, (condition(status, kind, current["metadata"]["generation"]) for kind in bad))
        return [entry for entry in found if entry["status"] == bad[entry["type"]] and entry.get("reason") != "Pending"]

    def is_invalid(self, current: Json) -> bool:
        """Return whether the controller has given up on the Gateway before it got an address."""
        status = current.get("status", {})
        found = (condition(status, kind, current["metadata"]["generation"]) for kind in ("Accepted", "Programmed"))
        is_refused = any((entry["status"], entry.get("reason")) == ("False", "Invalid") for entry in found if entry)
        return is_refused and not status.get("addresses")

    def _read_conditions(self) -> tuple[str, bool]:
        """Return a sentence that quotes the Gateway's conditions now, and whether they say that it is not ready."""
        try:
            current = self.cluster.get(self.path) if self.cluster else {}
        except ApiError as error:
            return f". The Gateway's conditions could not be read: {error}", True
        if not current.get("status"):
            return "", False
        accepted = condition(current["status"], "Accepted")
        programmed = condition(current["status"], "Programmed")
        refusals = [accepted] if accepted and accepted["status"] == "False" else []
        problems = self.listener_problems(current)
        quoted = [describe_condition(entry) for entry in (*refusals, programmed) if entry]
        quoted += [f"on its listener {describe_condition(entry)}" for entry in problems]
        if not programmed or programmed["status"] == "True":
            is_pending = False
        elif self.traits.cloud:
            is_pending = True
        else:  # a proxy in the cluster works without the load balancer that would give it an address
            is_pending = programmed["status"] == "False" and programmed.get("reason") != "AddressNotAssigned"
        sentence = f". The Gateway reports {' and '.join(quoted)}" if quoted else ""
        return sentence, bool(refusals or problems or is_pending)

    def _with_other_classes(self, message: str) -> str:
        sentences = [message, *map(str, self.passed_over), *self.doubts]
        if self.untried_classes:
            others = ", ".join(self.untried_classes)
            sentences.append(f"Other GatewayClasses were not tested ({others}). To test one, set gateway.className")
        return ". ".join(sentences)

    def _judge(self, message: str, violation: type[Violation]) -> Exception:
        """Fail the platform only if no other class might work, since the requirement asks for one that does."""
        causes = {entry.cause for entry in self.passed_over}
        if self.untried_classes or self.doubts or "unknown" in causes:
            return Inconclusive(self._with_other_classes(message))
        return (Violation if "broken" in causes else violation)(self._with_other_classes(message))

    def failure(self, what: str) -> Exception:
        """Return the error to raise when this Gateway misbehaves."""
        return self._judge(what + self._read_conditions()[0], Violation)

    def failure_if_ready(self, what: str, timeout_key: str = "route") -> Exception:
        """Return the error to raise when a wait for this Gateway has run out. It may not have been provisioned."""
        conditions, is_not_ready = self._read_conditions()
        if is_not_ready:
            advice = f"It is not ready, so fix what it reports or, if it is only slow, raise timeouts.{timeout_key}"
            return GatewayUnusable(self._with_other_classes(f"{what}{conditions}. {advice}"))
        return self._judge(what + conditions, Violation)

    def lacks(self, what: str) -> Exception:
        """Return the error to raise when this Gateway's controller says that it does not have a capability."""
        return self._judge(what, CapabilityAbsent)

    def unusable(self, what: str, advice: str, *, remedy: str = "") -> GatewayUnusable:
        """Return the error to raise when this Gateway cannot be tested."""
        return GatewayUnusable(self._with_other_classes(f"{what}{self._read_conditions()[0]}. {advice}"), remedy=remedy)
