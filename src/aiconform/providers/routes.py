"""Model servers behind a Gateway, routes to them, and real requests through those routes."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from aiconform.errors import Inconclusive
from aiconform.kube.objects import Json, condition, explain, name_of
from aiconform.kube.wait import NotYet, Timeout
from aiconform.providers import gateways
from aiconform.providers.probes import Probes
from aiconform.suite import manifest

SERVERS = ("stable", "canary", "next")
PORT = 8080
TOLERATED_ERRORS = 0.01
SITE_POLICY = re.compile(r"HTTP (3\d\d|401|403|429)")


@dataclass(frozen=True)
class Batch:
    """Requests of one kind, and the servers that are meant to answer them."""

    servers: Sequence[str]
    count: int
    headers: Mapping[str, str] = field(default_factory=dict)


def _rule(path: str, backends: list[Json], headers: Mapping[str, str] | None = None) -> Json:
    matches = [{"type": "Exact", "name": name, "value": value} for name, value in (headers or {}).items()]
    return manifest("route-rule", path=path, headers=matches, backends=backends)


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} from {source}" for source, count in Counter(counts).most_common())


class Route:
    """One scenario's route. Its host and path are its own, so no other route can answer for it."""

    def __init__(self, probes: Probes) -> None:
        self.probes, self.workspace = probes, probes.workspace
        self.gateway = gateways.obtain(self.workspace)
        label = self.workspace.nonce
        self.host, self.base = self.gateway.host(label), f"/{label}"
        self.path = f"{self.base}/v1/chat/completions"
        self.object: Json = {}
        self._clients = 0
        self._direct = {server: self._start_server(server) for server in SERVERS}
        for _, pod in self._direct.values():
            probes.answer(pod)

    def _start_server(self, name: str) -> tuple[str, Json]:
        role, server = self.workspace.shared_name(name), {"name": name, "port": PORT}
        marks = {"metadata": {"labels": {"aiconform.io/role": role}}}
        pod = self.probes.start(name, [self.probes.container("probe", "serve", server)], shared=True, extra=marks)
        service = self.workspace.create(manifest("service", name=name, role=role, port=PORT), shared=True)
        return gateways.host_port(service["spec"]["clusterIP"], PORT), pod

    def _backend(self, server: str, weight: int = 1) -> Json:
        return manifest("route-backend", name=self.workspace.shared_name(server), port=PORT, weight=weight)

    def _set(self, *rules: Json) -> None:
        # Each server also has a path of its own: the control for "this server got nothing".
        every = [*rules, *(_rule(f"{self.base}/only/{server}", [self._backend(server)]) for server in SERVERS)]
        if self.object:
            self.object = self.workspace.change(self.object, {"rules": every})
            return
        parent = {
            "namespace": self.gateway.namespace,
            "gateway": self.gateway.name,
            "listener": self.gateway.listener["name"],
        }
        self.object = self.workspace.create(manifest("route", host=self.host, rules=every, **parent))
        self.await_status()

    def weigh(self, weights: Mapping[str, int]) -> None:
        self._set(_rule(self.path, [self._backend(server, weight) for server, weight in weights.items()]))

    def send_by_header(self, headers: Mapping[str, str], matching: str, others: str) -> None:
        self._set(_rule(self.path, [self._backend(matching)], headers), _rule(self.path, [self._backend(others)]))

    def await_status(self) -> None:
        """Requires that the controller accepts the route as it now is."""
        generation = self.object["metadata"]["generation"]

        def accepted() -> None:
            parents = self.workspace.read(self.object).get("status", {}).get("parents") or []
            status: Json = next((p for p in parents if p["parentRef"]["name"] == self.gateway.name), {})
            for kind in ("Accepted", "ResolvedRefs"):
                found = condition(status, kind, generation)
                if found and found["status"] == "False":
                    raise NotYet(explain(found), self._rejection(found))
                if kind == "Accepted" and (not found or found["status"] != "True"):
                    raise NotYet(f"its status does not accept generation {generation}")

        try:
            self.workspace.wait("the route to be accepted", accepted, self.workspace.timeouts.route)
        except Timeout as error:
            raise self.gateway.blame(f"the gateway controller did not report on the route: {error}") from error
        self.workspace.observe(f"generation {generation} of route {name_of(self.object)} is accepted")

    def _rejection(self, found: Json) -> Exception:
        if not self.gateway.ours and found.get("reason") == "NotAllowedByListeners":
            return Inconclusive(f"the Gateway admits no route from the suite's namespace: {explain(found)}")
        return self.gateway.blame(f"the gateway rejected a valid route: {explain(found)}")

    def send(self, *batches: Batch) -> list[dict[str, int]]:
        """For each batch, how many replies came from each server. The client first lets the route settle."""
        timeouts, addresses = self.workspace.timeouts, gateways.addresses(self.workspace, self.gateway)
        orders = {
            "direct": {server: address for server, (address, _) in self._direct.items()},
            "addresses": addresses,
            "host": self.host,
            "controls": {server: f"{self.base}/only/{server}" for server in SERVERS},
            "path": self.path,
            "batches": [{"servers": b.servers, "count": b.count, "headers": b.headers} for b in batches],
            "changed": self.object["metadata"]["generation"] > 1,
            "tolerated_errors": TOLERATED_ERRORS,
            "settle_seconds": timeouts.route,
            "sample_seconds": timeouts.traffic,
        }
        self._clients += 1
        pod = self.probes.start(f"client-{self._clients}", [self.probes.container("probe", "traffic", orders)])
        extra = 3 * timeouts.route + timeouts.traffic
        answer = self.probes.answer(pod, what="requests to pass through the gateway", extra_seconds=extra)
        if problem := answer.get("direct"):
            raise Inconclusive(f"pods cannot reach the model servers even without the gateway: {problem}")
        if problem := answer.get("unreachable"):
            raise Inconclusive(f"the gateway cannot be reached from a pod: {problem}. Set gateway.address")
        if problem := answer.get("unrouted"):
            said = f"the route is accepted, but requests do not reach its servers: {problem}"
            if self.workspace.config.gateway.address:
                raise Inconclusive(f"{said}. Check that gateway.address is this Gateway's")
            raise self._blame_unless_policy(said)
        self.workspace.observe(f"each server answers on its own path through {answer['address']}, host {self.host}")
        return [self._served(batch, counts) for batch, counts in zip(batches, answer["counts"], strict=True)]

    def _blame_unless_policy(self, what: str) -> Exception:
        if SITE_POLICY.search(what):
            return Inconclusive(f"{what}. That is a redirect, a login or a rate limit; use a listener without one")
        return self.gateway.blame(what)

    def _served(self, batch: Batch, counts: dict[str, int]) -> dict[str, int]:
        headers = "".join(f" with {name}: {value}" for name, value in batch.headers.items())
        self.workspace.observe(f"{batch.count} requests{headers}: {tally(counts)}")
        if sum(counts.values()) < batch.count:
            raise Inconclusive(
                f"only {sum(counts.values())} of {batch.count} requests were made in time; raise timeouts.traffic"
            )
        served = {server: counts.get(server, 0) for server in SERVERS}
        if batch.count - sum(served.values()) > TOLERATED_ERRORS * batch.count:
            raise self._blame_unless_policy(
                f"more than {TOLERATED_ERRORS:.0%} of requests reached no model server: {tally(counts)}"
            )
        return served
