"""One scenario's HTTPRoute on a Gateway. Its host is its own, where the listener allows that."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from aiconform.checks.networking import gateways
from aiconform.errors import Inconclusive
from aiconform.kube.objects import Json, condition, describe_condition, name_of
from aiconform.kube.wait import NotYet, Timeout
from aiconform.probes.pods import Probes
from aiconform.suite import manifest

TOLERATED_ERRORS = 0.01
SITE_POLICY = re.compile(r"HTTP (3\d\d|401|403|429)")


def rule(path: str, backends: list[Json], headers: Mapping[str, str] | None = None) -> Json:
    matches = [{"type": "Exact", "name": name, "value": value} for name, value in (headers or {}).items()]
    return manifest("route-rule", path=path, headers=matches, backends=backends)


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} from {source}" for source, count in Counter(counts).most_common())


class HttpRoute:
    gateway: gateways.Gateway
    host: str

    def __init__(self, probes: Probes) -> None:
        self.probes, self.workspace = probes, probes.workspace
        self.object: Json = {}
        self._clients = 0

    def start(self) -> Self:
        """Find or create the Gateway, and wait until it is accepted."""
        self.gateway = gateways.obtain(self.workspace)
        self.host = self.gateway.host(self.workspace.nonce)
        return self

    def publish(self, rules: list[Json]) -> None:
        if self.object:
            self.object = self.workspace.patch_spec(self.object, {"rules": rules})
            return
        parent = {
            "namespace": self.gateway.namespace,
            "gateway": self.gateway.name,
            "listener": self.gateway.listener["name"],
        }
        self.object = self.workspace.create(manifest("route", host=self.host, rules=rules, **parent))
        self.await_status()

    def await_status(self) -> None:
        """Requires that the controller accepts the route as it now is."""
        generation = self.object["metadata"]["generation"]

        def accepted() -> None:
            parents = self.workspace.read(self.object).get("status", {}).get("parents") or []
            status: Json = next((p for p in parents if p["parentRef"]["name"] == self.gateway.name), {})
            for kind in ("Accepted", "ResolvedRefs"):
                found = condition(status, kind, generation)
                if found and found["status"] == "False":
                    raise NotYet(describe_condition(found), self._rejection(found))
                if kind == "Accepted" and (not found or found["status"] != "True"):
                    raise NotYet(f"its status does not accept generation {generation}")

        try:
            self.workspace.wait("the route to be accepted", accepted, self.workspace.timeouts.route)
        except Timeout as error:
            raise self.gateway.failure(f"the gateway controller did not report on the route: {error}") from error
        self.workspace.observe(f"generation {generation} of route {name_of(self.object)} is accepted")

    def _rejection(self, found: Json) -> Exception:
        if not self.gateway.ours and found.get("reason") == "NotAllowedByListeners":
            return Inconclusive(f"the Gateway admits no route from the suite's namespace: {describe_condition(found)}")
        return self.gateway.failure(f"the gateway rejected a valid route: {describe_condition(found)}")

    def run_client(self, verb: str, args: Json) -> Json:
        """Runs a client. It raises unless requests reach the servers, both directly and through the gateway."""
        timeouts = self.workspace.timeouts
        common = {"addresses": gateways.addresses(self.workspace, self.gateway), "host": self.host}
        limits = {"settle_seconds": timeouts.route, "sample_seconds": timeouts.traffic}
        self._clients += 1
        pod = self.probes.start(
            f"client-{self._clients}", [self.probes.container("probe", verb, args | common | limits)]
        )
        extra = 3 * timeouts.route + timeouts.traffic
        answer = self.probes.wait_for_result(pod, what="requests to pass through the gateway", extra_seconds=extra)
        if problem := answer.get("direct"):
            raise Inconclusive(f"pods cannot reach the model servers even without the gateway: {problem}")
        if problem := answer.get("unreachable"):
            raise Inconclusive(f"the gateway cannot be reached from a pod: {problem}. Set gateway.address")
        if problem := answer.get("unrouted"):
            said = f"the route is accepted, but requests do not reach its servers: {problem}"
            if self.workspace.config.gateway.address:
                raise Inconclusive(f"{said}. Check that gateway.address is this Gateway's")
            raise self._blame_unless_policy(said, answer["replies"])
        return answer

    def _blame_unless_policy(self, what: str, replies: Iterable[str]) -> Exception:
        """`replies` are the client's: a server's name, or an error such as "HTTP 403"."""
        if any(map(SITE_POLICY.fullmatch, replies)):
            return Inconclusive(f"{what}. That is a redirect, a login or a rate limit; use a listener without one")
        return self.gateway.failure(what)

    def served(self, what: str, count: int, counts: dict[str, int], servers: Sequence[str]) -> dict[str, int]:
        """How many of a whole sample each server answered."""
        self.workspace.observe(f"{count} requests{what}: {tally(counts)}")
        if sum(counts.values()) < count:
            raise Inconclusive(
                f"only {sum(counts.values())} of {count} requests were made in time; raise timeouts.traffic"
            )
        served = {server: counts.get(server, 0) for server in servers}
        if count - sum(served.values()) > TOLERATED_ERRORS * count:
            raise self._blame_unless_policy(
                f"more than {TOLERATED_ERRORS:.0%} of requests reached no model server: {tally(counts)}", counts
            )
        return served
