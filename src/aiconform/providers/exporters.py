"""Finds the accelerator exporter on each node, and scrapes every instance of it."""

from collections.abc import Callable, Sequence
from pathlib import Path

import yaml

from aiconform.config import Config, Exporter
from aiconform.errors import Inconclusive, Violation
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, host_port, name_of
from aiconform.kube.wait import NotYet
from aiconform.providers import readings
from aiconform.providers.probes import Probes
from aiconform.providers.readings import Reading
from aiconform.providers.watcher import Watcher
from aiconform.suite import PACKAGE

ByNode = dict[str, list[Reading]]


def known(config: Config) -> list[Exporter]:
    return [
        *config.exporters,
        *map(Exporter.model_validate, yaml.safe_load(Path(PACKAGE, "exporters.yaml").read_text())),
    ]


def _url(exporter: Exporter, pod: Json) -> str:
    ports = [port for container in pod["spec"]["containers"] for port in container.get("ports", [])]
    named = [port["containerPort"] for port in ports if "metrics" in port.get("name", "")]
    port = exporter.port if exporter.port in named or not named else named[0]
    return f"http://{host_port(pod['status']['podIP'], port)}{exporter.path}"


def instances(cluster: Cluster, config: Config, nodes: Sequence[str]) -> dict[str, tuple[Exporter, Json]]:
    """By node, its exporter and that one's pod."""
    by_node, exporters = {}, known(config)
    for node in nodes:
        pods = cluster.list("/api/v1/pods", fieldSelector=f"spec.nodeName={node},status.phase=Running")
        found = (
            (e, pod)
            for e in exporters
            for pod in pods
            if e.pod.search(f"{pod['metadata']['namespace']}/{name_of(pod)}")
        )
        if instance := next(found, None):
            by_node[node] = instance
    if not by_node:
        raise Inconclusive(
            f"no known accelerator exporter runs on {', '.join(nodes)}. "
            "Install the vendor's, or describe yours under exporters in the config"
        )
    return by_node


class Exporters:
    def __init__(self, probes: Probes, nodes: Sequence[str]) -> None:
        self.workspace, self.nodes = probes.workspace, nodes
        self._instances = instances(self.workspace.cluster, self.workspace.config, nodes)
        for exporter, _ in self._instances.values():
            self.workspace.journal.uses(exporter.name, exporter.stand_in)
        urls = {node: _url(*instance) for node, instance in self._instances.items()}
        keep = "|".join(
            {readings.pattern(exporter).replace("?P<name>", "") for exporter, _ in self._instances.values()}
        )
        self._watcher = Watcher(probes, urls, keep)

    @property
    def only_in_use(self) -> bool:
        return any(exporter.only_in_use for exporter, _ in self._instances.values())

    def read(self) -> ByNode:
        """A node with no exporter has no readings."""
        by_node: ByNode = {node: [] for node in self.nodes}
        for node, reply in self._watcher.latest().items():
            exporter, pod = self._instances[node]
            said = f"{name_of(pod)} answered {reply['status'] or 'nothing'}: {reply['body'][:200]}"
            if reply["status"] != 200:
                advice = "Let the suite's namespace reach it, or set its port under exporters in the config"
                raise NotYet(said, Inconclusive(f"the exporter cannot be read: {said}. {advice}"))
            try:
                by_node[node] = readings.parse(exporter, reply["body"])
            except ValueError as error:
                raise Violation(f"the page of {name_of(pod)} is not in the Prometheus format: {error}") from error
        return by_node

    def expect(self, what: str, problem: Callable[[ByNode], str | None], seconds: float) -> ByNode:
        """Waits until `problem` finds none, since exporters refresh only now and then."""
        try:
            return self.workspace.expect(what, self.read, problem, seconds)
        except Violation as error:
            if gone := [node for node in self.nodes if not self.workspace.cluster.find(f"/api/v1/nodes/{node}")]:
                raise Inconclusive(f"{gone[0]} left the cluster during the run; run again") from error
            now = instances(self.workspace.cluster, self.workspace.config, self.nodes)
            if {pod["metadata"]["uid"] for _, pod in now.values()} - {
                pod["metadata"]["uid"] for _, pod in self._instances.values()
            }:
                raise Inconclusive(f"an exporter was started during the scenario; run again ({error})") from error
            raise
