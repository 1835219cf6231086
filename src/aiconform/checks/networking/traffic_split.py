"""Model servers behind a Gateway, routes to them, and real requests through those routes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from aiconform.checks.networking.httproute import TOLERATED_ERRORS, HttpRoute, rule
from aiconform.framework.labels import with_role
from aiconform.kube.objects import Json, host_port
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


class WeightedRoute(HttpRoute):
    """Its path is its own too, so no other route can answer for it."""

    def __init__(self, probes: Probes) -> None:
        super().__init__(probes)
        self.base = f"/{self.workspace.nonce}"
        self.path = f"{self.base}/v1/chat/completions"
        self._direct: dict[str, tuple[str, Json]] = {}  # each server's own address, and its pod

    def start(self) -> Self:
        """Get a Gateway, start the model servers, and wait until they listen."""
        super().start()
        self._direct = {server: self._start_server(server) for server in SERVERS}
        for _, pod in self._direct.values():
            self.probes.wait_for_result(pod)
        return self

    def _start_server(self, name: str) -> tuple[str, Json]:
        role, server = self.workspace.shared_name(name), {"name": name, "port": PORT}
        pod_patch = with_role({}, role)
        pod = self.probes.start(name, [self.probes.container("probe", "serve", server)], shared=True, extra=pod_patch)
        service = self.workspace.create(manifest("service", name=name, role=role, port=PORT), shared=True)
        return host_port(service["spec"]["clusterIP"], PORT), pod

    def _backend(self, server: str, weight: int = 1) -> Json:
        return manifest("route-backend", name=self.workspace.shared_name(server), port=PORT, weight=weight)

    def _set(self, *rules: Json) -> None:
        # Each server also has a path of its own: the control for "this server got nothing".
        self.publish([*rules, *(rule(f"{self.base}/only/{server}", [self._backend(server)]) for server in SERVERS)])

    def weigh(self, weights: Mapping[str, int]) -> None:
        self._set(rule(self.path, [self._backend(server, weight) for server, weight in weights.items()]))

    def send_by_header(self, headers: Mapping[str, str], matching: str, others: str) -> None:
        self._set(rule(self.path, [self._backend(matching)], headers), rule(self.path, [self._backend(others)]))

    def send(self, *batches: Batch) -> list[dict[str, int]]:
        """For each batch, how many replies came from each server. The client first lets the route settle."""
        args = {
            "direct": {server: address for server, (address, _) in self._direct.items()},
            "controls": {server: f"{self.base}/only/{server}" for server in SERVERS},
            "path": self.path,
            "batches": [{"servers": b.servers, "count": b.count, "headers": b.headers} for b in batches],
            "changed": self.object["metadata"]["generation"] > 1,
            "tolerated_errors": TOLERATED_ERRORS,
        }
        answer = self.run_client("traffic", args)
        self.workspace.observe(f"each server answers on its own path through {answer['address']}, host {self.host}")
        return [
            self.served("".join(f" with {k}: {v}" for k, v in batch.headers.items()), batch.count, counts, SERVERS)
            for batch, counts in zip(batches, answer["counts"], strict=True)
        ]
