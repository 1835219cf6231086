"""ComposabilityRequests, and what their operator says of them."""

from collections import Counter
from typing import Self

from aiconform.errors import CapabilityAbsent, Inconclusive, NoController, Violation
from aiconform.framework.workspace import Workspace
from aiconform.inventory import nodes
from aiconform.kube import discovery, webhooks
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet, Timeout
from aiconform.suite import manifest

GROUP, KIND = "cro.hpsys.ibm.ie.com", "ComposabilityRequest"
SAME, DIFFERENT = "samenode", "differentnode"


def errors_of(status: Json) -> str:
    said = [status.get("error"), *(entry.get("error") for entry in (status.get("resources") or {}).values())]
    return "; ".join(dict.fromkeys(filter(None, said)))


class ComposabilityOperator:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.settings = workspace.config.composable
        self.type = self.settings.devices[0].type if self.settings.devices else "gpu"

    def start(self) -> Self:
        """Require that the cluster serves ComposabilityRequests."""
        if not discovery.served(self.workspace.cluster, GROUP, KIND, ["v1alpha1"]):
            raise CapabilityAbsent(f"the cluster does not serve {KIND} in {GROUP}/v1alpha1")
        self.workspace.journal.record_product(self.settings.name, self.settings.stand_in)
        return self

    def require_opt_in(self) -> None:
        if not self.settings.attach:
            raise Inconclusive(
                "attaching moves hardware, so it is opt-in: set composable.attach and composable.devices"
            )

    def nodes(self) -> list[str]:
        """Those that pods can use, the one that requests name first: the last, which an operator would not choose."""
        config = self.workspace.config
        taints = [key for device in self.settings.devices for key in device.accelerator.taints]
        usable = nodes.usable(self.workspace.cluster, taints, config)
        if not usable or self.settings.node not in (None, *usable):
            raise Inconclusive(
                f"{self.settings.node or 'no node'} is not one that the suite can use. Set composable.node"
            )
        return sorted(usable, key=lambda name: name == self.settings.node)[::-1]

    def request(self, name: str, size: int, policy: str = SAME, node: str | None = None, **fields: str) -> Json:
        """Unless told otherwise it is for a model of this scenario's own, which no fabric has."""
        values = {"type": self.type, "model": self.workspace.nonce} | fields
        return manifest("composability-request", name=name, size=size, policy=policy, node=node, **values)

    def dry_run_denial(self, request: Json) -> str | None:
        request["metadata"]["name"] = self.workspace.name_for(request, name_of(request))
        said = self.workspace.dry_run_denial(request)
        self.workspace.observe(
            f"in a dry run, {request['spec']['resource']} is {f'refused: {said}' if said else 'accepted'}"
        )
        return said

    def require_accepted(self, twin: Json) -> None:
        if said := self.dry_run_denial(twin):
            raise Inconclusive(f"a sound request is refused too, so a refusal shows nothing: {said}")

    def require_webhook_denial(self, request: Json, what: str) -> None:
        """Its webhook reads from a cache, which may not hold a new request yet."""

        def refused() -> str:
            if said := self.workspace.dry_run_denial(request, record=False):
                return said
            raise NotYet("it is accepted", Violation(f"the operator accepts {what}"))

        said = self.dry_run_denial(request) or self.workspace.wait(
            f"a refusal of {what}", refused, self.workspace.timeouts.controller
        )
        if webhooks.denying_webhook(said) != self.settings.webhook:
            raise Inconclusive(f"{what} is refused, but not by {self.settings.webhook} (composable.webhook): {said}")

    def status(self, request: Json) -> Json:
        """Once the operator has written one."""

        def written() -> Json:
            if not (status := self.workspace.read(request).get("status")):
                raise NotYet("it has no status")
            return dict(status)

        try:
            return self.workspace.wait("the operator to see the request", written, self.workspace.timeouts.controller)
        except Timeout as error:
            raise NoController(KIND, str(error)) from error

    def wait_until_met(self, request: Json) -> Counter[str]:
        """How many devices its status has on each node, once the operator calls its present size met."""
        size, status = self.workspace.read(request)["spec"]["resource"]["size"], self.status(request)

        def met() -> Counter[str]:
            nonlocal status
            status = self.status(request)
            online = [
                e.get("node_name", "") for e in (status.get("resources") or {}).values() if e["state"] == "Online"
            ]
            if (status["state"], status.get("scalarResource", {}).get("size"), len(online)) != ("Running", size, size):
                raise NotYet(
                    f"it is {status['state']}, with {len(online)} device(s) online. {errors_of(status)}".strip()
                )
            return Counter(online)

        try:
            places = self.workspace.wait(f"a request for {size} to be met", met, self.workspace.timeouts.attach)
        except Timeout as error:
            if errors_of(status):  # as when the fabric has no such device to spare
                raise Inconclusive(f"the operator could not meet the request: {error}") from error
            raise Violation(f"a request is neither met nor said to be in trouble: {error}") from error
        self.workspace.observe(f"the status of {name_of(request)} has {dict(places)}")
        return places
