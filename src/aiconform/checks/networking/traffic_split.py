"""Model servers behind a Gateway, routes to them, and real requests through those routes."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Self

from aiconform.checks.networking.gateway_under_test import Gateway
from aiconform.checks.networking.httproute import HttpRoute, Sample, rule
from aiconform.framework.labels import with_role
from aiconform.framework.namespace import AdmissionDenied
from aiconform.kube import discovery
from aiconform.kube.objects import Json, host_port, name_of
from aiconform.probes.pods import Probes
from aiconform.suite import manifest

SERVERS = ("stable", "canary", "next")
PORT = 8080


@dataclass(frozen=True)
class Batch:
    """Requests of one kind, and the servers that are meant to answer them."""

    servers: Sequence[str]
    count: int
    headers: Mapping[str, str] = field(default_factory=dict)
    later: bool = False  # sent after a pause of `timeouts.quiet`, to show that the routing lasts
    one_connection: bool = False  # all such batches share one connection; otherwise each request has its own
    is_awaited: bool = True  # whether the client waits for it to take effect; not if other batches show that

    def __str__(self) -> str:
        """Describe the requests, in words that follow "requests"."""
        words = [f" with {name}: {value}" for name, value in self.headers.items()]
        if self.later:
            words.append(" sent after a pause")
        if self.one_connection:
            words.append(" on one connection")
        return "".join(words)


class WeightedRoute(HttpRoute):
    """An HTTPRoute to three model servers. Its URL path is unique, so no other route can answer in its place."""

    def __init__(self, probes: Probes) -> None:
        super().__init__(probes)
        self.base = f"/{self.workspace.nonce}"
        self.path = f"{self.base}/v1/chat/completions"
        self._servers: dict[str, tuple[str, Json]] = {}  # by name: the address of its Service, and its pod

    def start(self, gateway: Gateway | None = None) -> Self:
        """Get a Gateway, start the model servers, and wait until they listen."""
        super().start(gateway)
        self._servers = {server: self._start_server(server) for server in SERVERS}
        for _, pod in self._servers.values():
            self.probes.wait_for_result(pod)
        return self

    def _start_server(self, name: str) -> tuple[str, Json]:
        """Create a model server's pod and Service, and return the Service's address and the pod."""
        role = self.workspace.shared_name(name)
        server = {"name": name, "port": PORT}
        pod_patch = with_role({}, role)
        pod = self.probes.start(name, [self.probes.container("probe", "serve", server)], shared=True, extra=pod_patch)
        service = self.workspace.create(manifest("service", name=name, role=role, port=PORT), shared=True)
        self.backends.append((pod, PORT))
        self._prepare_backend(name, service)
        return host_port(service["spec"]["clusterIP"], PORT), pod

    def _prepare_backend(self, name: str, service: Json) -> None:
        """Create the object that some controllers need before they can send traffic to a Service."""
        if not (needed := self.gateway.traits.for_each_service):
            return
        wanted = manifest(needed.manifest, name=name, service=name_of(service))
        version = discovery.served(self.workspace.cluster, needed.group, wanted["kind"])
        problem = f"the cluster does not serve it in {needed.group}"
        if version:
            try:
                self.workspace.create(wanted | {"apiVersion": version}, shared=True)
                return
            except AdmissionDenied as denial:
                problem = denial.cluster_message
        # The controller's own defaults may do, so this matters only if the route is not served.
        self.setup_problem = f"Its controller may need a {wanted['kind']}, which could not be created: {problem}"

    def _backend(self, server: str, weight: int = 1) -> Json:
        return manifest("route-backend", name=self.workspace.shared_name(server), port=PORT, weight=weight)

    def _set_rules(self, *rules: Json) -> None:
        """Publish `rules`, plus a path of its own for each server.

        Those paths are the control: they show that a server which got no requests could have been reached.
        """
        controls = [rule(f"{self.base}/only/{server}", [self._backend(server)]) for server in SERVERS]
        self.publish([*rules, *controls])

    def weigh(self, weights: Mapping[str, int]) -> None:
        """Split requests between the servers by these weights."""
        self._set_rules(rule(self.path, [self._backend(server, weight) for server, weight in weights.items()]))

    def send_by_header(self, headers: Mapping[str, str], matching: str, others: str) -> None:
        """Route requests that have `headers` to the server `matching`, and the rest to the server `others`."""
        self._set_rules(rule(self.path, [self._backend(matching)], headers), rule(self.path, [self._backend(others)]))

    def _client_args(self, batches: Sequence[Batch]) -> Json:
        return {
            "direct": {server: address for server, (address, _) in self._servers.items()},
            "controls": {server: f"{self.base}/only/{server}" for server in SERVERS},
            "path": self.path,
            "batches": list(map(asdict, batches)),
            "changed": self.object["metadata"]["generation"] > 1,
        }

    def send(self, *batches: Batch) -> list[dict[str, int]]:
        """Send each batch once the route has taken effect, and return its replies counted by server."""
        result = self.run_client("traffic", self._client_args(batches))
        self.workspace.observe(
            f"each model server is reachable on a URL path of its own through {result['address']}, host {self.host}"
        )
        self.note_interruption(result)
        samples = [
            Sample(str(batch), batch.count, batch.servers, counts, extra)
            for batch, counts, extra in zip(batches, result["counts"], result["extra"], strict=True)
        ]
        return self.answered(samples, SERVERS)

    def run_payloads(self, args: Json) -> Json:
        """Run the probe's `payloads` once the route has taken effect, and return its result."""
        result = self.run_client("payloads", self._client_args([Batch(SERVERS, 0)]) | args)
        self.probes.require_running(*(pod for _, pod in self._servers.values()))
        return result
