"""Creates a scenario's HTTPRoute on a Gateway, and sends requests through it from a client pod."""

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

TOLERATED_ERRORS = 0.01  # the share of requests that may reach no model server
# A redirect, a login or a rate limit is a choice of the cluster's owner, and not a defect of the gateway.
SITE_POLICY = re.compile(r"HTTP (3\d\d|401|403|429)")


def rule(path: str, backends: list[Json], headers: Mapping[str, str] | None = None) -> Json:
    """Return an HTTPRoute rule that sends requests with this path and exactly these headers to `backends`."""
    matches = [{"type": "Exact", "name": name, "value": value} for name, value in (headers or {}).items()]
    return manifest("route-rule", path=path, headers=matches, backends=backends)


def tally(counts: Mapping[str, int]) -> str:
    """Return the counts as text, largest first, such as "70 from stable, 30 from canary"."""
    return ", ".join(f"{count} from {source}" for source, count in Counter(counts).most_common())


class HttpRoute:
    """One scenario's HTTPRoute. It has a host name of its own, if the Gateway's listener allows that."""

    gateway: gateways.Gateway
    host: str

    def __init__(self, probes: Probes) -> None:
        self.probes = probes
        self.workspace = probes.workspace
        self.object: Json = {}
        self._client_count = 0

    def start(self) -> Self:
        """Find or create the Gateway, and wait until it is accepted."""
        self.gateway = gateways.obtain(self.workspace)
        self.host = self.gateway.host(self.workspace.nonce)
        return self

    def publish(self, rules: list[Json]) -> None:
        """Create the route and wait until it is accepted. If it exists, replace its rules and do not wait."""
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
        """Wait until the gateway controller has accepted the route's current generation."""
        generation = self.object["metadata"]["generation"]
        name = name_of(self.object)

        def check_accepted() -> None:
            parents = self.workspace.read(self.object).get("status", {}).get("parents") or []
            status: Json = next((entry for entry in parents if entry["parentRef"]["name"] == self.gateway.name), {})
            for kind in ("Accepted", "ResolvedRefs"):
                found = condition(status, kind, generation)
                if found and found["status"] == "False":
                    raise NotYet(describe_condition(found), self._rejection(found))
                if kind == "Accepted" and (not found or found["status"] != "True"):
                    raise NotYet(f"its status has no condition Accepted=True for generation {generation}")

        try:
            self.workspace.wait(f"HTTPRoute {name} to be accepted", check_accepted, self.workspace.timeouts.route)
        except Timeout as error:
            raise self.gateway.failure(f"the gateway controller did not update the route's status: {error}") from error
        self.workspace.observe(f"generation {generation} of HTTPRoute {name} is accepted")

    def _rejection(self, failed_condition: Json) -> Exception:
        """Return the error to raise for a route whose Accepted or ResolvedRefs condition is False."""
        reason = describe_condition(failed_condition)
        if not self.gateway.ours and failed_condition.get("reason") == "NotAllowedByListeners":
            return Inconclusive(
                f"Gateway {self.gateway.reference} does not allow routes from namespace {self.workspace.namespace}: "
                f"{reason}. Allow them in its listener's allowedRoutes, or name another Gateway in gateway.existing"
            )
        return self.gateway.failure(f"Gateway {self.gateway.reference} rejected a valid HTTPRoute: {reason}")

    def run_client(self, verb: str, args: Json) -> Json:
        """Run the probe's `verb` in a client pod, and return its result.

        Raise unless requests reach the model servers, both directly and through the Gateway.
        """
        timeouts = self.workspace.timeouts
        gateway = f"Gateway {self.gateway.reference}"
        common = {"addresses": gateways.addresses(self.workspace, self.gateway), "host": self.host}
        limits = {"settle_seconds": timeouts.route, "sample_seconds": timeouts.traffic}
        self._client_count += 1
        container = self.probes.container("probe", verb, args | common | limits)
        pod = self.probes.start(f"client-{self._client_count}", [container])
        result = self.probes.wait_for_result(
            pod,
            what=f"pod {name_of(pod)} to finish sending requests through {gateway}",
            extra_seconds=3 * timeouts.route + timeouts.traffic,
        )
        if problem := result.get("direct"):
            raise Inconclusive(
                f"the client pod cannot reach the model servers directly, so the Gateway was not tested: {problem}. "
                "Check whether a NetworkPolicy blocks traffic between pods"
            )
        if problem := result.get("unreachable"):
            raise Inconclusive(
                f"{gateway} cannot be reached from a pod: {problem}. "
                "Set gateway.address to an address that pods can reach"
            )
        if problem := result.get("unrouted"):
            message = f"{gateway} accepted the HTTPRoute, but requests do not reach its backends: {problem}"
            if self.workspace.config.gateway.address:
                raise Inconclusive(f"{message}. Check that gateway.address is the address of this Gateway")
            raise self._traffic_error(message, result["replies"])
        return result

    def _traffic_error(self, message: str, replies: Iterable[str]) -> Exception:
        """Return the error to raise when requests do not reach the model servers.

        Each of `replies` is a server's name, or an error such as "HTTP 403".
        """
        if any(map(SITE_POLICY.fullmatch, replies)):
            return Inconclusive(
                f"{message}. The Gateway redirects, requires authentication or limits the request rate. "
                "Use a listener that does not, with gateway.existing and gateway.port"
            )
        return self.gateway.failure(message)

    def served(self, what: str, count: int, counts: dict[str, int], servers: Sequence[str]) -> dict[str, int]:
        """Return how many of `count` requests each server answered. Raise if some were not sent, or too many failed.

        `what` follows the word "requests" in the evidence, as in " for model small".
        """
        self.workspace.observe(f"replies to {count} requests{what}: {tally(counts)}")
        sent = sum(counts.values())
        if sent < count:
            raise Inconclusive(
                f"only {sent} of {count} requests could be sent through the Gateway in time. Raise timeouts.traffic"
            )
        served = {server: counts.get(server, 0) for server in servers}
        if count - sum(served.values()) > TOLERATED_ERRORS * count:
            raise self._traffic_error(
                f"more than {TOLERATED_ERRORS:.0%} of the requests through Gateway {self.gateway.reference} "
                f"reached no model server. The replies were {tally(counts)}",
                counts,
            )
        return served
