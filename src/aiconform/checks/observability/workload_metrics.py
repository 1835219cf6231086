"""Runs a model server that exposes metrics, and reads them back from the platform's monitoring system."""

import zlib
from collections.abc import Callable
from typing import Self

from aiconform.errors import Inconclusive, Violation
from aiconform.framework.labels import with_role
from aiconform.framework.network_policies import Connection, Peer, explained
from aiconform.kube.objects import Json, host_port, name_of
from aiconform.probes.model_server import PORT, QUEUE_DEPTH, REQUESTS, TOKENS, serving
from aiconform.probes.pods import Probes
from aiconform.providers import monitoring
from aiconform.providers.monitoring import Monitoring, Series, query, services


def _describe(series: Series) -> str:
    """Format a series for the evidence, with its model or its histogram bucket in brackets."""
    qualifier = series.labels.get("model") or series.labels.get("le", "")
    return f"{series.name}[{qualifier}]={series.value:g}"


class MonitoredServer:
    """The replicas of a test model server, and the monitoring system that should scrape them."""

    monitoring: Monitoring
    _latest: Callable[[], list[Series]]
    _nonce: str
    _pod_patch: Json

    def __init__(self, probes: Probes) -> None:
        self.probes = probes
        self.workspace = probes.workspace
        self.replicas: list[Json] = []

    def start(self) -> Self:
        """Find the monitoring system, begin to query it, and ask it to scrape the replicas that will be added."""
        self.monitoring = monitoring.find(self.probes)
        self.monitoring.require_rbac()
        names = [REQUESTS, QUEUE_DEPTH, *(f"{TOKENS}_{part}" for part in ("bucket", "sum", "count"))]
        # The scenarios of one system ask the same queries, so one pod serves them all. `expect` picks their own series.
        self._nonce = self.workspace.shared_name(f"{zlib.crc32(self.monitoring.name.encode()):08x}")
        self._latest = self.monitoring.watch(names, self._nonce)
        role = f"{self.workspace.prefix}-model"
        self._pod_patch = with_role(self.monitoring.expose(role), role)
        return self

    def add_replica(self) -> None:
        """Start one more model server pod, and wait until it is serving."""
        container = self.probes.container("probe", *serving(self.workspace, self._nonce))
        pod = self.probes.start(f"model-{len(self.replicas) + 1}", [container], extra=self._pod_patch)
        self.probes.wait_for_result(pod)
        self.replicas.append(self.workspace.read(pod))

    def send(self, requests: list[Json]) -> None:
        """Send requests to the newest replica from a client pod. Raise Inconclusive unless it answers them all."""
        ip = self.replicas[-1]["status"]["podIP"]
        seconds = self.workspace.timeouts.grace
        args = {"ip": ip, "port": PORT, "host": host_port(ip, PORT), "requests": requests, "seconds": seconds}
        client = self.probes.start("client", [self.probes.container("probe", "send", args)])
        what = f"pod {name_of(client)} to finish sending requests to the test model server"
        replies = self.probes.wait_for_result(client, what=what, extra_seconds=seconds)["replies"]
        failures = [reply for reply in replies if reply != "model"]
        if failures:
            error = Inconclusive(
                f"{len(failures)} of {len(requests)} requests to the test model server failed, "
                f"so its metrics cannot be checked. The first failure was: {failures[0]}"
            )
            raise explained(self.workspace, error, Connection(Peer.of(client), Peer.of(self.replicas[-1]), PORT))
        self.workspace.observe(f"the model server answered all {len(requests)} requests")

    def expect(self, what: str, problem: Callable[[list[Series]], str | None], seconds: float) -> None:
        """Wait until `problem` finds nothing wrong with the replicas' series, and record them as evidence."""
        servers = list(map(name_of, self.replicas))

        def read() -> list[Series]:
            return [entry for entry in self._latest() if entry.labels.get("server") in servers]

        try:
            series = self.workspace.expect(what, read, problem, seconds)
        except query.Unreachable as error:
            client = Peer.of(error.pod, "aiconform's query pod")
            connection = services.connection(self.workspace.cluster, client, error.url, "the query API")
            raise explained(self.workspace, error, connection) from None
        except Violation:
            self.probes.require_running(*self.replicas)
            raise
        for server in servers:
            values = sorted({_describe(entry) for entry in series if entry.labels["server"] == server})
            self.workspace.observe(f"metrics collected from pod {server}: {', '.join(values)}")

    def await_discovery(self) -> None:
        """Wait until the monitoring system has the request counter of every replica."""

        def undiscovered(series: list[Series]) -> str | None:
            found = {entry.labels["server"] for entry in series if entry.name == REQUESTS}
            missing = [name for name in map(name_of, self.replicas) if name not in found]
            return f"the monitoring system has no request counter from pod {missing[0]}" if missing else None

        what = "the monitoring system to discover and scrape the test model server"
        try:
            self.expect(what, undiscovered, self.workspace.timeouts.discovery)
        except Violation as error:
            self._excuse_undiscovered(error)
            settings = self.workspace.config.monitoring
            if len(self.replicas) == 1 and (settings.pod or settings.objects) and not error.remedy:
                error.remedy = (
                    "First check that monitoring.pod and monitoring.objects in the config are what the system at "
                    "monitoring.url discovers pods by."
                )
            raise

    def _excuse_undiscovered(self, error: Violation) -> None:
        """Raise Inconclusive if something other than a faulty monitoring system may have hidden the newest replica."""
        system = self.monitoring
        is_first = len(self.replicas) == 1
        system.require_controller()
        if is_first and (problem := system.possible_rbac_problem()):
            raise Inconclusive(f"{error}. {problem}") from error
        server = Peer.of(self.replicas[-1])
        blocked = explained(self.workspace, error, *(Connection(peer, server, PORT) for peer in system.scrapers()))
        if blocked is not error:
            raise blocked from error
        if is_first and system.is_guess:
            advice = (
                "aiconform had to guess how this monitoring system discovers pods. "
                "Set use.monitoring, monitoring.objects or monitoring.pod in the config"
            )
            raise Inconclusive(f"{error}. {advice}") from error
        if is_first and system.guessed_url:
            advice = (
                f"aiconform had to guess that the series reach {system.guessed_url}. Set monitoring.url in the config"
            )
            raise Inconclusive(f"{error}. {advice}") from error
