"""InferencePools of model servers behind a Gateway."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from aiconform.checks.networking.httproute import HttpRoute, rule
from aiconform.documents import fill, overlay
from aiconform.errors import CapabilityAbsent, Inconclusive
from aiconform.framework.labels import ROLE, with_role
from aiconform.framework.namespace import AdmissionDenied
from aiconform.framework.workspace import Workspace
from aiconform.kube import discovery
from aiconform.kube.objects import Json, describe_condition, host_port, name_of
from aiconform.probes.pods import Probes
from aiconform.suite import manifest

GROUP, KIND = "inference.networking.k8s.io", "InferencePool"
HEADER = "X-Gateway-Model-Name"  # what body-based routing sets
PATH, PORT = "/v1/chat/completions", 8000
NO_PICKER = "Give the objects that run an endpoint picker under inferenceIngress.picker, or set builtInPicker"


def prepare(workspace: Workspace) -> None:
    """Turns the workspace to the Gateway that the config names for pools, if it names one."""
    if not discovery.served(workspace.cluster, GROUP, KIND, ["v1"]):
        raise CapabilityAbsent(f"the cluster does not serve {KIND} in {GROUP}/v1")
    if gateway := workspace.config.inference_ingress.gateway:
        workspace.config = workspace.config.model_copy(update={"gateway": gateway})


class InferencePoolRoute(HttpRoute):
    def __init__(self, probes: Probes, servers: Mapping[str, Sequence[str]]) -> None:
        """`servers` names those of each model."""
        super().__init__(probes)
        self.settings = probes.workspace.config.inference_ingress
        self.models = servers
        self.pods: dict[str, Json] = {}

    def start(self) -> Self:
        """Get a Gateway, create a pool for each model and a route to them, and wait until the servers listen."""
        prepare(self.workspace)
        self.workspace.journal.record_product(self.settings.name, self.settings.stand_in)
        super().start()
        self.publish([rule(PATH, [self._pool(model)], {HEADER: self._model(model)}) for model in self.models])
        for pod in self.pods.values():
            self.probes.wait_for_result(pod)
        return self

    def _model(self, name: str) -> str:
        """The run's own, so that no request for a real model matches the route."""
        return f"{self.workspace.nonce}-{name}"

    def _pool(self, model: str) -> Json:
        """Starts its servers and its picker, and returns the reference to it."""
        workspace, role = self.workspace, f"{self.workspace.prefix}-{model}"
        for name in self.models[model]:
            container = self.probes.container(
                "probe", "serve", {"name": name, "port": PORT, "model": self._model(model)}
            )
            self.pods[name] = self.probes.start(name, [container], extra=with_role({}, role))
        picker = {"name": f"{role}-picker", "port": {"number": self.settings.picker_port}}
        wanted = manifest(
            "inference-pool", name=model, role=role, port=PORT, picker=picker if self.settings.picker else None
        )
        try:
            pool = workspace.create(wanted)
        except AdmissionDenied as refusal:
            raise (
                Inconclusive(f"{refusal}. {NO_PICKER}") if "endpointPickerRef" in refusal.cluster_message else refusal
            ) from None
        values = {"pool": name_of(pool), "picker": picker["name"], "namespace": workspace.namespace}
        for template in fill(self.settings.picker, values | {"selector": {ROLE: picker["name"]}}):
            workspace.create(overlay(template, {"metadata": {"name": f"{model}-picker"}}))
        return {"group": GROUP, "kind": KIND, "name": name_of(pool)}

    def _rejection(self, found: Json) -> Exception:
        if found.get("reason") == "InvalidKind" and not self.gateway.untried_classes:
            return CapabilityAbsent(
                f"the gateway of {self.gateway.controller} does not know {KIND}: {describe_condition(found)}"
            )
        return self._unless_picker(super()._rejection(found))

    def _blame_unless_policy(self, what: str, replies: Iterable[str]) -> Exception:
        return self._unless_picker(super()._blame_unless_policy(what, replies))

    def _unless_picker(self, blame: Exception) -> Exception:
        """The picker is the user's to describe, so a pool that serves nothing may be the config's fault."""
        if self.settings.picker:
            return Inconclusive(f"{blame}. Check that the picker in inferenceIngress.picker runs")
        return blame if self.settings.built_in_picker else Inconclusive(f"{blame}. {NO_PICKER}")

    def picker_failure(self, what: str) -> Exception:
        """With no picker, a gateway has nothing to choose by."""
        blame = self.gateway.failure(what)
        return blame if self.settings.picker else self._unless_picker(blame)

    def send(self, count: int, favoured: Mapping[str, Sequence[str]]) -> dict[str, dict[str, int]]:
        """For each model, how many replies came from each server. The client first waits for the favoured ones."""
        addresses = {name: self.workspace.read(pod)["status"]["podIP"] for name, pod in self.pods.items()}
        args = {
            "direct": {name: host_port(ip, PORT) for name, ip in addresses.items()},
            "path": PATH,
            "header": HEADER,
            "count": count,
            "models": {self._model(model): servers for model, servers in favoured.items()},
        }
        counts = self.run_client("infer", args)["counts"]
        self.probes.require_running(*self.pods.values())
        return {m: self.served(f" for model {m}", count, counts[self._model(m)], list(self.pods)) for m in favoured}
