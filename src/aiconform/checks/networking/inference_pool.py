"""InferencePools of model servers behind a Gateway."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from aiconform.checks.networking import picker_copy
from aiconform.checks.networking.gateway_under_test import Gateway, GatewayUnusable
from aiconform.checks.networking.httproute import HttpRoute, Sample, rule, tally
from aiconform.checks.networking.picker_search import GROUP as GROUP
from aiconform.checks.networking.picker_search import KIND as KIND
from aiconform.checks.networking.pickers import PICKER, Pickers
from aiconform.errors import CapabilityAbsent, Inconclusive, remedy_of
from aiconform.framework.labels import with_role
from aiconform.framework.namespace import AdmissionDenied
from aiconform.framework.network_policies import Connection, Peer, explained
from aiconform.framework.workspace import Workspace
from aiconform.kube import discovery
from aiconform.kube.objects import Json, describe_condition, host_port, name_of
from aiconform.probes.pods import Probes
from aiconform.suite import manifest

HEADER = "X-Gateway-Model-Name"  # the header that body-based routing sets from a request's model
PATH = "/v1/chat/completions"
PORT = 8000
NO_PICKER = (
    "The config describes no endpoint picker, and none was found to copy. Install an InferencePool with its picker, "
    "list the objects that run one under inferenceIngress.picker, "
    "or set inferenceIngress.builtInPicker if the gateway has its own"
)


def prepare(workspace: Workspace) -> None:
    """Require the InferencePool API, and switch the workspace to inferenceIngress.gateway if that is set."""
    if not discovery.served(workspace.cluster, GROUP, KIND, ["v1"]):
        raise CapabilityAbsent(f"the cluster does not serve {KIND} in {GROUP}/v1")
    if gateway := workspace.config.inference_ingress.gateway:
        workspace.config = workspace.config.model_copy(update={"gateway": gateway})


class InferencePoolRoute(HttpRoute):
    """An HTTPRoute that sends the requests for each model to an InferencePool of that model's servers."""

    pickers: Pickers

    def __init__(self, probes: Probes, servers: Mapping[str, Sequence[str]]) -> None:
        """`servers` maps each model to the names of its servers."""
        super().__init__(probes)
        self.settings = probes.workspace.config.inference_ingress
        self.models = servers
        self.pods: dict[str, Json] = {}
        self.unknown_models: dict[str, dict[str, int]] = {}  # the last replies for each model that has no route

    def start(self, gateway: Gateway | None = None) -> Self:
        """Get a Gateway, create a pool for each model and a route to them, and wait until the servers listen."""
        prepare(self.workspace)
        self.workspace.journal.record_product(self.settings.name, self.settings.stand_in)
        self.pickers = Pickers(self.probes)
        self.pickers.record()
        super().start(gateway)
        rules = [rule(PATH, [self._create_pool(model)], {HEADER: self._unique_model(model)}) for model in self.models]
        self.publish(rules)
        for pod in self.pods.values():
            self.probes.wait_for_result(pod)
        self.pickers.wait_until_ready()
        return self

    def _unique_model(self, name: str) -> str:
        """Return a model name that is unique to this run, so that no request for a real model matches the route."""
        return f"{self.workspace.nonce}-{name}"

    def _create_pool(self, model: str) -> Json:
        """Create a model's servers, InferencePool and endpoint picker, and return a backendRef to the pool."""
        workspace = self.workspace
        role = f"{workspace.prefix}-{model}"
        for name in self.models[model]:
            container = self.probes.container(
                "probe", "serve", {"name": name, "port": PORT, "model": self._unique_model(model)}
            )
            self.pods[name] = self.probes.start(name, [container], extra=with_role({}, role))
            self.backends.append((self.pods[name], PORT))
        annotations = self.pickers.copy and self.pickers.copy.pool_annotations
        wanted = manifest(
            "inference-pool",
            name=model,
            role=role,
            port=PORT,
            picker=self.pickers.reference(model),
            annotations=annotations or None,
        )
        try:
            pool = workspace.create(wanted)
        except AdmissionDenied as denial:
            if "endpointPickerRef" in denial.cluster_message:
                raise Inconclusive(f"{denial}. {self._no_picker()}") from None
            raise denial from None
        self.pickers.create(model, pool)
        return {"group": GROUP, "kind": KIND, "name": name_of(pool)}

    def _no_picker(self) -> str:
        return ". ".join([NO_PICKER, *(f"Note that {line}" for line in self.pickers.dead_ends[:1])])

    def _connections_from(self, proxy: Peer) -> list[Connection]:
        connections = super()._connections_from(proxy)
        for picker in self.pickers.peers:
            connections += [Connection(proxy, picker, self.pickers.port), *self._to_backends(picker)]
        return connections

    def _rejection(self, failed_condition: Json) -> Exception:
        if failed_condition.get("reason") == "InvalidKind":
            return self.gateway.lacks(
                f"the gateway controller {self.gateway.controller} does not support {KIND} backends: "
                f"{describe_condition(failed_condition)}"
            )
        return self._allow_for_picker(super()._rejection(failed_condition))

    def _traffic_error(self, message: str, replies: Iterable[str]) -> Exception:
        return self._allow_for_picker(super()._traffic_error(message, replies))

    def _allow_for_picker(self, error: Exception) -> Exception:
        """Return `error`, made inconclusive unless the endpoint picker is built into the gateway.

        Any other picker is the config's or a copy, so a pool that serves nothing may be a mistake in either.
        """
        if self.pickers.are_run:
            advice = f"Check that {self.pickers} is running"
            if self.pickers.copy:
                advice = f"The gateway may need more to reach {self.pickers}. {picker_copy.ADVICE}"
            return GatewayUnusable(f"{error}. {advice}", remedy=remedy_of(error))
        if self.settings.built_in_picker:
            return error
        return GatewayUnusable(f"{error}. {self._no_picker()}", remedy=remedy_of(error))

    def picker_failure(self, what: str) -> Exception:
        """Return the error to raise when traffic ignores load.

        It is inconclusive if there is no endpoint picker, if the one that ran may not show what the platform's does,
        or if a network policy may keep it from reading the load.
        """
        if doubt := next(self.pickers.doubts(), None):
            advice = picker_copy.ADVICE if self.pickers.copy else "Check its log and its resources"
            return Inconclusive(f"{what}. The cause may be {self.pickers}: {doubt}. {advice}")
        if self.pickers.copy:
            what += f". The pool had {self.pickers.copy}"
        scrapes = [each for picker in self.pickers.peers or [Peer(PICKER)] for each in self._to_backends(picker)]
        error = explained(self.workspace, self.gateway.failure(what), *scrapes)
        return error if self.pickers.are_run else self._allow_for_picker(error)

    def _infer(self, favoured: Mapping[str, Sequence[str]], args: Json) -> Json:
        """Run the client, which first waits until the `favoured` servers of each model mostly answer."""
        addresses = {name: self.workspace.read(pod)["status"]["podIP"] for name, pod in self.pods.items()}
        common = {
            "direct": {name: host_port(ip, PORT) for name, ip in addresses.items()},
            "path": PATH,
            "header": HEADER,
            "models": {self._unique_model(model): servers for model, servers in favoured.items()},
        }
        result = self.run_client("infer", common | args)
        self.probes.require_running(*self.pods.values())
        return result

    def converse(self, model: str, count: int) -> dict[str, dict[str, int]]:
        """Begin `count` conversations and continue each once. Count them by their first reply, then by their second."""
        result = self._infer({model: self.models[model]}, {"conversations": count})
        for first, seconds in result["conversations"].items():
            self.workspace.observe(
                f"second replies in the conversations whose first was from {first}: {tally(seconds)}"
            )
        return dict(result["conversations"])

    def _sample(
        self, favoured: Mapping[str, Sequence[str]], batches: list[Json], unknown: list[str]
    ) -> list[dict[str, int]]:
        """Send the batches, and return each one's replies by server. Also ask for the `unknown` models."""
        sent = [
            batch | {"model": self._unique_model(batch["model"]), "servers": self.models[batch["model"]]}
            for batch in batches
        ]
        result = self._infer(favoured, {"batches": sent, "unknown_models": unknown})
        self.note_interruption(result)
        samples = []
        for batch, counts, extra in zip(batches, result["counts"], result["extra"], strict=True):
            what = f" for model {batch['model']}{' sent after a pause' if batch.get('later') else ''}"
            samples.append(Sample(what, batch["count"], self.models[batch["model"]], counts, extra))
        self.unknown_models = result["unknown_models"]
        for model, replies in self.unknown_models.items():
            self.workspace.observe(f"replies to requests for model {model}, which has no route: {tally(replies)}")
        return self.answered(samples, list(self.pods))

    def send(self, count: int, favoured: Mapping[str, Sequence[str]]) -> dict[str, dict[str, int]]:
        """Send `count` requests for each model in `favoured`, and return the replies counted by model and server.

        `favoured` maps a model to the servers that should answer. The client first waits until they mostly do.
        """
        batches = [{"model": model, "count": count} for model in favoured]
        return dict(zip(favoured, self._sample(favoured, batches, []), strict=True))

    def send_for_each_model(self, count: int) -> dict[str, dict[str, int]]:
        """Like `send`, for every model, with half of the requests after a pause.

        It also asks for models whose names nearly match, and keeps those replies in `unknown_models`.
        """
        halves: list[Json] = [{"count": count // 2}, {"count": count - count // 2, "later": True}]
        batches: list[Json] = [half | {"model": model} for half in halves for model in self.models]
        names = list(map(self._unique_model, self.models))
        near = [other for name in names for other in (name[:-1], name[1:], f"{name}-2", f"x{name}")]
        by_model = {model: Counter[str]() for model in self.models}
        for batch, counts in zip(batches, self._sample(self.models, batches, near), strict=True):
            by_model[batch["model"]].update(counts)
        return {model: dict(counts) for model, counts in by_model.items()}
