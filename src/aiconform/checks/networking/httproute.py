"""Creates a scenario's HTTPRoute on a Gateway, and sends requests through it from a client pod."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from aiconform.checks.networking import error_rate, gateway_proxy, gateways
from aiconform.checks.networking.gateway_under_test import Gateway, GatewayUnusable
from aiconform.errors import Inconclusive, remedy_of
from aiconform.framework.network_policies import Connection, Peer, explained
from aiconform.kube.objects import Json, condition, describe_condition, flow_yaml, name_of
from aiconform.kube.wait import NotYet, Timeout
from aiconform.probes.pods import Probes
from aiconform.suite import manifest

TOLERATED_ERRORS = 0.01  # the share of requests that may reach no model server; error_rate.py tests it
# A redirect, a login or a rate limit is a choice of the cluster's owner, and not a defect of the gateway.
SITE_POLICY = re.compile(r"HTTP (3\d\d|401|403|429)")
NO_CONNECTION = "no connection"  # how the probe's reply begins when nothing answers
# What a client gets when a policy drops the proxy's connections. A 404 or another server's reply is not among them.
DROPPED = re.compile(rf"HTTP 5\d\d|{NO_CONNECTION}.*")
# The reasons that say what is wrong with the route itself. Others, such as BackendNotFound, pass as pods start.
DEFINITE_REFUSALS = (
    "InvalidKind",
    "UnsupportedValue",
    "UnsupportedProtocol",
    "IncompatibleFilters",
    "RefNotPermitted",
    "NotAllowedByListeners",
    "NoMatchingListenerHostname",
    "NoMatchingParent",
)


class _Refused(Inconclusive):
    """Ends the wait for a route whose definite refusal has lasted for the grace period."""


def rule(path: str, backends: list[Json], headers: Mapping[str, str] | None = None) -> Json:
    """Return an HTTPRoute rule that sends requests with this path and exactly these headers to `backends`."""
    matches = [{"type": "Exact", "name": name, "value": value} for name, value in (headers or {}).items()]
    return manifest("route-rule", path=path, headers=matches, backends=backends)


def tally(counts: Mapping[str, int]) -> str:
    """Return the counts as text, largest first, such as "70 from stable, 30 from canary"."""
    return ", ".join(f"{count} from {source}" for source, count in Counter(counts).most_common())


@dataclass(frozen=True)
class Sample:
    """The replies to one batch of requests, counted by server or error."""

    what: str  # follows the word "requests" in the evidence, as in " for model small"
    count: int  # how many requests were to be sent
    expected: Sequence[str]  # the servers that the route names for them
    counts: Mapping[str, int]
    extra: Mapping[str, int]  # the replies to further requests, which were sent because some failed


class HttpRoute:
    """One scenario's HTTPRoute. It has a host name of its own, if the Gateway's listener allows that."""

    gateway: Gateway
    host: str

    def __init__(self, probes: Probes) -> None:
        self.probes = probes
        self.workspace = probes.workspace
        self.object: Json = {}
        self.backends: list[tuple[Json, int]] = []  # each model server's pod and port
        self.setup_problem = ""  # something that the controller needs, and that could not be created
        self._client_count = 0

    def start(self, gateway: Gateway | None = None) -> Self:
        """Use this accepted Gateway, or else the config's or one of the first class."""
        self.gateway = gateway or gateways.obtain(self.workspace)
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

    def _status(self) -> Json:
        """Read what the Gateway's controller has written in the route's status."""
        for entry in self.workspace.read(self.object).get("status", {}).get("parents") or []:
            parent = entry["parentRef"]
            if f"{parent.get('namespace', self.gateway.namespace)}/{parent['name']}" == self.gateway.reference:
                return dict(entry)
        return {}

    def await_status(self) -> None:
        """Wait until the gateway controller has accepted the route's current generation."""
        generation = self.object["metadata"]["generation"]
        name = name_of(self.object)
        began = time.monotonic()
        refusal: Json | None = None  # as of the last check

        def check_accepted() -> None:
            nonlocal refusal
            status = self._status()
            accepted, resolved = (condition(status, kind, generation) or {} for kind in ("Accepted", "ResolvedRefs"))
            false = [entry for entry in (resolved, accepted) if entry.get("status") == "False"]
            definite = [entry for entry in false if entry.get("reason") in DEFINITE_REFUSALS]
            refusal = next(iter(definite or false), None)
            if definite:
                raise NotYet(describe_condition(definite[0]), _Refused())
            if not refusal and accepted.get("status") == "True":
                return
            if self.gateway.on_trial:
                current = self.workspace.cluster.get(self.gateway.path)
                gateways.check_not_invalid(self.workspace, self.gateway, current, began)
            if refusal:
                raise NotYet(describe_condition(refusal))
            raise NotYet(f"its status has no condition Accepted=True for generation {generation}")

        try:
            self.workspace.wait(f"HTTPRoute {name} to be accepted", check_accepted, self.workspace.timeouts.route)
        except (_Refused, Timeout) as error:
            if refusal:
                raise self._rejection(refusal) from error
            raise self._not_served(f"the gateway controller did not update the route's status: {error}") from error
        self.workspace.observe(f"generation {generation} of HTTPRoute {name} is accepted")

    def _not_served(self, what: str) -> Exception:
        """Return the error to raise when the Gateway does not serve the route, and nothing else is known of why."""
        if self.setup_problem:
            return self.gateway.unusable(what, self.setup_problem)
        return self.gateway.failure_if_ready(what)

    def _rejection(self, failed_condition: Json) -> Exception:
        """Return the error to raise for a route whose Accepted or ResolvedRefs condition is False."""
        reason = describe_condition(failed_condition)
        is_not_allowed = failed_condition.get("reason") == "NotAllowedByListeners"
        if is_not_allowed and not self.gateway.ours:
            return self.gateway.unusable(
                f"Gateway {self.gateway.reference} does not allow routes from namespace {self.workspace.namespace}: "
                f"{reason}",
                "Allow them in its listener's allowedRoutes, or name another Gateway in gateway.existing",
            )
        if is_not_allowed and not self.gateway.admits_own_namespace:
            allowed = self.gateway.listener.get("allowedRoutes")
            return self.gateway.unusable(
                f"Gateway {self.gateway.reference} did not take the HTTPRoute, and gateway.overlay or an admission "
                f"policy changed its listener's allowedRoutes to {flow_yaml(allowed)}: {reason}",
                "Allow HTTPRoutes from the Gateway's own namespace",
            )
        return self._not_served(f"Gateway {self.gateway.reference} rejected a valid HTTPRoute: {reason}")

    def run_client(self, verb: str, args: Json) -> Json:
        """Run the probe's `verb` in a client pod, and return its result.

        Raise unless requests reach the model servers, both directly and through the Gateway.
        """
        timeouts = self.workspace.timeouts
        gateway = f"Gateway {self.gateway.reference}"
        of_services, others = gateways.find_addresses(self.workspace, self.gateway)
        common = {"addresses": of_services + others, "host": self.host, "tls": self.gateway.is_https}
        limits = {"settle_seconds": timeouts.route, "sample_seconds": timeouts.traffic}
        limits |= {"pause_seconds": timeouts.quiet}
        self._client_count += 1
        container = self.probes.container("probe", verb, args | common | limits | {"error_test": error_rate.TEST})
        pod = self.probes.start(f"client-{self._client_count}", [container])
        result = self.probes.wait_for_result(
            pod,
            what=f"pod {name_of(pod)} to finish sending requests through {gateway}",
            extra_seconds=4 * timeouts.route + 2 * timeouts.traffic + timeouts.quiet,
        )
        if problem := result.get("direct"):
            error = Inconclusive(
                f"the client pod cannot reach the model servers directly, so the Gateway was not tested: {problem}. "
                "Check the pod network, and any service mesh that requires mutual TLS"
            )
            raise explained(self.workspace, error, *self._to_backends(Peer.of(pod, "the client pod")))
        # When the Gateway's Service does not answer, an error from another address may be another server's.
        is_service_silent = any(
            reply.startswith(NO_CONNECTION) for reply in result.get("replies", [])[: len(of_services)]
        )
        if "unreachable" in result or is_service_silent:
            problem = result.get("unreachable") or result["unrouted"]
            error = self.gateway.unusable(f"{gateway} cannot be reached from a pod: {problem}", self._how_to_reach())
            raise self._allow_for_policies(error, result["replies"], Peer.of(pod, "the client pod"))
        if problem := result.get("unrouted"):
            message = f"{gateway} accepted the HTTPRoute, but requests do not reach its backends: {problem}"
            if self.workspace.config.gateway.address:
                error = self.gateway.unusable(message, "Check that gateway.address is the address of this Gateway")
                raise self._allow_for_policies(error, result["replies"])
            raise self._allow_for_policies(self._traffic_error(message, result["replies"]), result["replies"])
        if self.gateway.is_https:
            self.workspace.observe(
                f"the requests used TLS with the server name {self.host}; the Gateway's certificate was not verified"
            )
        return result

    def _to_backends(self, client: Peer) -> list[Connection]:
        return [Connection(client, Peer.of(pod, "the model servers"), port) for pod, port in self.backends]

    def _connections_from(self, proxy: Peer) -> list[Connection]:
        """Return the connections that a request needs once it has reached the proxy."""
        return self._to_backends(proxy)

    def _allow_for_policies(self, error: Exception, replies: Iterable[str], client: Peer | None = None) -> Exception:
        """Return `error`, made inconclusive if a network policy may explain these replies.

        Give `client` if it got no reply at all. It may then have timed out while the proxy waited for a backend.
        """
        if not any(map(DROPPED.fullmatch, replies)):
            return error
        cluster = self.workspace.cluster
        gateway = self.gateway
        services = gateway_proxy.services(cluster, cluster.get(gateway.path), gateway.traits, gateway.listener["port"])
        proxies = [(service.peer, service.target_port) for service in services]
        connections = []
        for proxy, port in proxies or [(Peer(gateway_proxy.PROXY), gateway.listener["port"])]:
            if client:
                connections.append(Connection(client, proxy, port))
            connections += self._connections_from(proxy)
        found = explained(self.workspace, error, *connections)
        # The policy may admit the proxy of another class.
        return error if found is error else GatewayUnusable(str(found), remedy=remedy_of(found))

    def _how_to_reach(self) -> str:
        advice = "Set gateway.address to an address that pods can reach"
        if self.gateway.traits.cloud:
            advice = "Check that its load balancer is ready, and that its firewall rules admit the cluster's pods"
        if self.gateway.is_https:
            advice += f". The listener must offer a certificate for {self.host}, and ask the client for none"
        return advice

    def _traffic_error(self, message: str, replies: Iterable[str]) -> Exception:
        """Return the error to raise when requests do not reach the model servers.

        Each of `replies` is a server's name, or an error such as "HTTP 403".
        """
        if any(map(SITE_POLICY.fullmatch, replies)):
            return self.gateway.unusable(
                message,
                "The Gateway redirects, requires authentication or limits the request rate. "
                "Use a listener that does not, with gateway.existing and gateway.port",
            )
        return self._not_served(message)

    def served(self, what: str, count: int, counts: dict[str, int], servers: Sequence[str]) -> dict[str, int]:
        """Return how many of `count` requests each server answered. Raise if some were not sent, or too many failed.

        `what` follows the word "requests" in the evidence, as in " for model small".
        """
        return self.answered([Sample(what, count, servers, counts, {})], servers)[0]

    def note_interruption(self, result: Json) -> None:
        """Add a finding if the client left an interruption out of its samples."""
        if left_out := result.get("left_out"):
            self.workspace.journal.add_finding(
                f"Gateway {self.gateway.reference} gave errors or used an old route for a while, after the route had "
                f"begun to work. The requests until it had recovered were not counted: {tally(left_out)}"
            )

    def answered(self, samples: Sequence[Sample], servers: Sequence[str]) -> list[dict[str, int]]:
        """Return how many requests of each sample each server answered. Raise if the error rate is not acceptable.

        Of the extra requests, only those that went to a wrong server are included, so a sample keeps its stated size.
        """
        for sample in samples:
            self.workspace.observe(f"replies to {sample.count} requests{sample.what}: {tally(sample.counts)}")
            if sample.extra:
                self.workspace.observe(f"replies to further requests, to measure errors: {tally(sample.extra)}")
        doubts = [doubt for sample in samples if (doubt := self._check_errors(sample, servers))]
        if doubts:
            raise Inconclusive(doubts[0])
        answered = []
        for sample in samples:
            misrouted = {server: count for server, count in sample.extra.items() if server not in sample.expected}
            answered.append({server: sample.counts.get(server, 0) + misrouted.get(server, 0) for server in servers})
        return answered

    def _check_errors(self, sample: Sample, servers: Sequence[str]) -> str:
        """Raise if too many requests reached no model server. Return why that cannot be told, or ""."""
        sent = sum(sample.counts.values())
        if sent < sample.count:
            return (
                f"only {sent} of {sample.count} requests could be sent through the Gateway in time. "
                "Raise timeouts.traffic"
            )
        replies = Counter(sample.counts) + Counter(sample.extra)
        errors = sum(count for reply, count in replies.items() if reply not in servers)
        score = error_rate.score(errors, replies.total())
        if score <= -1:
            return ""
        seen = f"{errors} of {replies.total()} ({errors / replies.total():.2%}). The replies were {tally(replies)}"
        requests = f"of the requests through Gateway {self.gateway.reference} reached no model server"
        if score >= 1:
            error = self._traffic_error(f"more than {TOLERATED_ERRORS:.0%} {requests}: {seen}", replies)
            raise self._allow_for_policies(error, replies)
        return (
            f"it is not clear whether more than {TOLERATED_ERRORS:.0%} {requests}: {seen}. "
            "Find the cause of the errors in the gateway's logs. If few requests were sent, raise timeouts.traffic"
        )
