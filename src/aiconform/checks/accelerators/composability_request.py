"""Builds ComposabilityRequests, and reads the status that the composable resource operator gives them."""

from collections import Counter
from typing import Self

from aiconform.errors import CapabilityAbsent, Inconclusive, NoController, Violation
from aiconform.framework.workspace import Workspace
from aiconform.inventory import nodes
from aiconform.kube import discovery, webhooks
from aiconform.kube.client import ApiError
from aiconform.kube.objects import Json, flow_yaml, name_of
from aiconform.kube.wait import NotYet, Timeout
from aiconform.suite import manifest

GROUP = "cro.hpsys.ibm.ie.com"
KIND = "ComposabilityRequest"
# The allocation policies: all devices on one node, or each on a different node.
SAME = "samenode"
DIFFERENT = "differentnode"
DEVICES = "composableresources"  # the operator makes one for each device of a request
RESIZE_RACE = (
    "Report it to the operator's maintainers. CoHDI's operator 0.2.1 miscounts when a request's size changes again "
    "before it has acted on the previous change, and has no setting that avoids this."
)


def errors_of(status: Json) -> str:
    """Return the distinct errors in a request's status, joined into one line. It is empty if there are none."""
    devices = (status.get("resources") or {}).values()
    errors = [status.get("error"), *(device.get("error") for device in devices)]
    return "; ".join(dict.fromkeys(filter(None, errors)))


def progress_of(status: Json) -> str:
    """Describe a request's status: its state, the state and node of each device, and any errors."""
    devices = [
        f"{device['state'] or 'not started'} on {device.get('node_name') or 'no node'}"
        for device in (status.get("resources") or {}).values()
    ]
    return f"it is {status['state']}, with these devices: {', '.join(devices) or 'none'}. {errors_of(status)}".strip()


class ComposabilityOperator:
    """The operator that attaches devices to nodes, as seen through its ComposabilityRequest API."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.settings = workspace.config.composable
        self.type = self.settings.devices[0].type if self.settings.devices else "gpu"

    def start(self) -> Self:
        """Require that the cluster serves ComposabilityRequests."""
        if not discovery.served(self.workspace.cluster, GROUP, KIND, ["v1alpha1"]):
            raise CapabilityAbsent(
                f"the cluster does not serve {KIND} in {GROUP}/v1alpha1, so no composable resource operator was found"
            )
        self.workspace.journal.record_product(self.settings.name, self.settings.stand_in)
        return self

    def require_opt_in(self) -> None:
        """Raise Inconclusive unless the config allows attaching devices."""
        if not self.settings.attach:
            raise Inconclusive(
                "a ComposabilityRequest can attach real hardware to nodes, so this test is opt-in: "
                "set composable.attach and composable.devices in the config"
            )

    def nodes(self) -> list[str]:
        """Return the schedulable nodes, with the test's target node first.

        The default target is the last node, which the operator is least likely to pick by chance.
        """
        config = self.workspace.config
        target = self.settings.node
        taints = [key for device in self.settings.devices for key in device.accelerator.taints]
        usable = nodes.usable(self.workspace.cluster, taints, config)
        if not usable or target not in (None, *usable):
            where = f"node {target}" if target else "any node"
            raise Inconclusive(
                f"test pods cannot be scheduled to {where}. "
                "Set composable.node to a node that is Ready, is not cordoned, and has no untolerated taint"
            )
        target_last = sorted(usable, key=lambda name: name == target)
        return target_last[::-1]

    def request(self, name: str, size: int, policy: str = SAME, node: str | None = None, **fields: str) -> Json:
        """Return a ComposabilityRequest manifest.

        Unless `fields` names a model, it asks for a made-up one, so that no real device can be attached.
        """
        values = {"type": self.type, "model": self.workspace.nonce} | fields
        return manifest("composability-request", name=name, size=size, policy=policy, node=node, **values)

    def dry_run_denial(self, request: Json) -> str | None:
        """Create the request in a dry run. Return the admission denial, or None if it is accepted."""
        request["metadata"]["name"] = self.workspace.name_for(request, name_of(request))
        denial = self.workspace.dry_run_denial(request)
        outcome = f"rejected: {denial}" if denial else "accepted"
        self.workspace.observe(f"in a dry run, a {KIND} for {flow_yaml(request['spec']['resource'])} is {outcome}")
        return denial

    def require_accepted(self, twin: Json) -> None:
        """Require that a valid request is accepted, as the control for an invalid one that is otherwise the same."""
        if denial := self.dry_run_denial(twin):
            raise Inconclusive(
                f"a valid {KIND} was rejected in a dry run, so rejecting an invalid one would prove nothing: {denial}"
            )

    def require_webhook_denial(self, request: Json, what: str) -> None:
        """Require that the operator's own webhook rejects the request, which `what` describes.

        It retries, because the webhook reads from a cache that may not have an earlier request yet.
        """

        def denied() -> str:
            if denial := self.workspace.dry_run_denial(request, record=False):
                return denial
            violation = Violation(f"the composable resource operator accepts {what}, which its webhook should reject")
            raise NotYet("the request is accepted", violation)

        denial = self.dry_run_denial(request)
        if not denial:
            denial = self.workspace.wait(f"a webhook to reject {what}", denied, self.workspace.timeouts.controller)
        if webhooks.denying_webhook(denial) != self.settings.webhook:
            raise Inconclusive(
                f"{what} was rejected, but not by the operator's webhook, {self.settings.webhook}. "
                f"If that webhook has another name, set composable.webhook. The denial was: {denial}"
            )

    def status(self, request: Json) -> Json:
        """Wait until the operator has written the request's status, and return it."""

        def written() -> Json:
            status = self.workspace.read(request).get("status")
            if not status:
                raise NotYet("it has no status")
            return dict(status)

        what = f"the operator to write the status of {KIND} {name_of(request)}"
        try:
            return self.workspace.wait(what, written, self.workspace.timeouts.controller)
        except Timeout as error:
            raise NoController(KIND, str(error)) from error

    def detach_errors(self, request: Json) -> str:
        """Return the errors of the request's devices that are being detached, if they can be read, in one line.

        A request that has shrunk is Running, and no longer lists these devices or their errors in its status.
        """
        selector = f"app.kubernetes.io/managed-by={name_of(request)}"
        try:
            devices = self.workspace.cluster.list(f"/apis/{GROUP}/v1alpha1/{DEVICES}", labelSelector=selector)
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            return ""
        statuses = {name_of(device): device.get("status", {}) for device in devices}
        return errors_of({"resources": {name: s for name, s in statuses.items() if s.get("state") == "Detaching"}})

    def wait_until_met(self, request: Json) -> Counter[str]:
        """Wait until the request is Running at its current size. Return the number of online devices on each node."""
        stored = self.workspace.read(request)
        size = stored["spec"]["resource"]["size"]
        status = self.status(request)
        title = f"{KIND} {name_of(request)}"

        def running() -> Counter[str]:
            nonlocal status
            status = self.status(request)
            devices = (status.get("resources") or {}).values()
            online = [device.get("node_name", "") for device in devices if device["state"] == "Online"]
            is_done = status["state"] == "Running" and status.get("scalarResource", {}).get("size") == size
            if is_done and len(online) == size:
                return Counter(online)
            miscount = None
            # The operator never recounts a Running request, so this need not wait for the attach timeout.
            if is_done and len(online) == len(devices) and not errors_of(status):
                miscount = Violation(
                    f"{title} has size {size}, but is Running with {len(online)} device(s) online",
                    remedy=RESIZE_RACE if stored["metadata"]["generation"] > 2 else "",
                )
            raise NotYet(progress_of(status), miscount)

        what = f"{title} to be Running with {size} device(s) online"
        try:
            by_node = self.workspace.wait(what, running, self.workspace.timeouts.attach)
        except Timeout as error:
            if errors_of(status):  # for example, the fabric has no spare device of this model
                raise Inconclusive(f"the operator reports an error while attaching devices: {error}") from error
            raise Violation(f"{title} was not fulfilled, and reports no error: {error}") from error
        self.workspace.observe(f"{title} reports these online devices per node: {flow_yaml(dict(by_node))}")
        return by_node
