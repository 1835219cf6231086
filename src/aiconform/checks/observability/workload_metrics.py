"""A model server that has metrics, and what the platform's monitoring has collected from it."""

from collections.abc import Callable
from typing import Self

from aiconform.errors import Inconclusive, Violation
from aiconform.framework.labels import with_role
from aiconform.kube.objects import Json, host_port, name_of
from aiconform.probes.model_server import PORT, REQUESTS, TOKENS, serving
from aiconform.probes.pods import Probes
from aiconform.providers import monitoring
from aiconform.providers.monitoring import Monitoring, Series


class MonitoredServer:
    monitoring: Monitoring
    _latest: Callable[[], list[Series]]
    _pod_patch: Json

    def __init__(self, probes: Probes) -> None:
        self.probes, self.workspace = probes, probes.workspace
        self.replicas: list[Json] = []

    def start(self) -> Self:
        """Find the monitoring system, begin to query it, and ask it to scrape the replicas that will be added."""
        self.monitoring = monitoring.find(self.probes)
        names = [REQUESTS, *(f"{TOKENS}_{part}" for part in ("bucket", "sum", "count"))]
        self._latest = self.monitoring.watch(names, self.workspace.nonce)
        role = f"{self.workspace.prefix}-model"
        self._pod_patch = with_role(self.monitoring.expose(role), role)
        return self

    def add_replica(self) -> None:
        container = self.probes.container("probe", *serving(self.workspace))
        pod = self.probes.start(f"model-{len(self.replicas) + 1}", [container], extra=self._pod_patch)
        self.probes.wait_for_result(pod)
        self.replicas.append(self.workspace.read(pod))

    def send(self, requests: list[Json]) -> None:
        ip, seconds = self.replicas[-1]["status"]["podIP"], self.workspace.timeouts.grace
        args = {"ip": ip, "port": PORT, "host": host_port(ip, PORT), "requests": requests, "seconds": seconds}
        client = self.probes.start("client", [self.probes.container("probe", "send", args)])
        replies = self.probes.wait_for_result(client, what="the requests to be answered", extra_seconds=seconds)[
            "replies"
        ]
        if misses := [reply for reply in replies if reply != "model"]:
            raise Inconclusive(f"{len(misses)} of {len(requests)} requests to the model server got {misses[0]}")
        self.workspace.observe(f"the server answered all {len(requests)} requests")

    def expect(self, what: str, problem: Callable[[list[Series]], str | None], seconds: float) -> None:
        """Waits until `problem` finds none in the replicas' series."""
        servers = list(map(name_of, self.replicas))

        def read() -> list[Series]:
            return [entry for entry in self._latest() if entry.labels.get("server") in servers]

        try:
            series = self.workspace.expect(what, read, problem, seconds)
        except Violation:
            self.probes.require_running(*self.replicas)
            raise
        for server in servers:
            own = (s for s in series if s.labels["server"] == server)
            shown = sorted({f"{s.name}[{s.labels.get('model') or s.labels.get('le', '')}]={s.value:g}" for s in own})
            self.workspace.observe(f"{server}: {', '.join(shown)}")

    def await_discovery(self) -> None:
        def undiscovered(series: list[Series]) -> str | None:
            found = {entry.labels["server"] for entry in series if entry.name == REQUESTS}
            missing = [name for name in map(name_of, self.replicas) if name not in found]
            return f"it has no counter of pod {missing[0]}" if missing else None

        try:
            self.expect("monitoring to discover the server", undiscovered, self.workspace.timeouts.discovery)
        except Violation as error:
            self.monitoring.require_controller()
            if self.monitoring.is_guess and len(self.replicas) == 1:
                advice = "The suite had to guess how it finds workloads: set use.monitoring, monitoring.objects or .pod"
                raise Inconclusive(f"{error}. {advice}") from error
            raise
