"""Finds the accelerator exporters on each node, and scrapes every one of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

from aiconform.checks.observability import device_metrics
from aiconform.checks.observability.device_metrics import Reading
from aiconform.config import Config, Exporter, built_in_accelerators
from aiconform.config.addons import built_in_exporters
from aiconform.errors import Inconclusive, Violation
from aiconform.inventory import pools, survey
from aiconform.inventory.hardware import NodeHardware
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, host_port, name_of
from aiconform.kube.wait import NotYet
from aiconform.probes.pods import Probes
from aiconform.probes.url_poller import UrlPoller

T = TypeVar("T")
ByNode = dict[str, list[Reading]]
INSTALL = "Install the vendor's, or describe yours under exporters in the config"
NODE_ADDRESS_TYPES = ("InternalIP", "ExternalIP", "InternalDNS", "Hostname")


@dataclass(frozen=True)
class Endpoint:
    """A port at which an exporter may serve a node's metrics."""

    exporter: Exporter = field(compare=False)
    owner: Json = field(compare=False)  # the pod, or the node for a service of the host
    node: str
    source: str  # the owner, for messages
    url: str
    key: str  # unique among a scenario's endpoints
    fallback_for: str = ""  # the key of the configured port, which wins if it reports any device

    def serves(self, accelerator: str) -> bool:
        """Return whether it can report this profile's devices. A profile of the user's may be for any vendor."""
        return self.exporter.accelerator in (None, accelerator) or (
            accelerator not in built_in_accelerators() and self.exporter.accelerator in built_in_accelerators()
        )


@dataclass(frozen=True)
class Page:
    """An endpoint's latest reply."""

    endpoint: Endpoint
    status: int  # 0 for no reply
    body: str  # the lines that the suite reads, or the error
    readings: list[Reading] = field(default_factory=list)
    names: list[str] = field(default_factory=list)  # of all its metrics
    other_text: str = ""  # its first line that is no metric
    syntax_error: str = ""

    @property
    def syntax_problem(self) -> str:
        return f"the page of {self.endpoint.source} is not in the Prometheus format: {self.syntax_error}"

    @property
    def answer(self) -> str:
        return f"{self.endpoint.source} at {self.endpoint.url} answered {self.status or 'nothing'}: {self.body[:200]}"


def known(config: Config) -> list[Exporter]:
    return [*config.exporters, *map(Exporter.model_validate, built_in_exporters().values())]


def _declared_ports(pod: Json) -> list[Json]:
    return [port for container in pod["spec"]["containers"] for port in container.get("ports", [])]


def _runs_in(exporter: Exporter, pod: Json, name: str) -> bool:
    has_port = any(port["containerPort"] == exporter.port for port in _declared_ports(pod))
    patterns = [exporter.pod, exporter.pod_with_port if has_port else None]
    return any(pattern.search(name) for pattern in patterns if pattern)


def _likely_ports(exporter: Exporter, pod: Json) -> list[int]:
    """List where an exporter may listen: its installer can move it, and a sidecar has metrics too."""
    named = [port["containerPort"] for port in _declared_ports(pod) if "metrics" in port.get("name", "")]
    return [exporter.port] if exporter.port in named else [*named, exporter.port]


def _endpoint(exporter: Exporter, owner: Json, node: str, source: str, address: str, port: int) -> Endpoint:
    url = f"http://{host_port(address, port)}{exporter.path}"
    return Endpoint(exporter, owner, node, source, url, key=f"{node} {exporter.name} {url}")


def _in_pod(pod: Json, node: str, config: Config, built_in: list[Exporter]) -> Iterator[Endpoint]:
    """What the config says of a pod replaces what is built in, so that its port wins."""
    name = f"{pod['metadata']['namespace']}/{name_of(pod)}"
    if not (address := pod["status"].get("podIP")):
        return
    configured = [exporter for exporter in config.exporters if _runs_in(exporter, pod, name)]
    for exporter in configured or [exporter for exporter in built_in if _runs_in(exporter, pod, name)]:
        ports = _likely_ports(exporter, pod)
        at = {port: _endpoint(exporter, pod, node, f"pod {name}", address, port) for port in ports}
        if configured:
            yield (own := at.pop(exporter.port))
            yield from (replace(other, fallback_for=own.key) for other in at.values())
        else:
            yield from at.values()


def _on_host(node: Json, config: Config, built_in: list[Exporter]) -> Iterator[Endpoint]:
    labels = node["metadata"].get("labels", {})

    def selected(exporters: list[Exporter]) -> list[Exporter]:
        return [each for each in exporters if each.node_labels and each.node_labels.items() <= labels.items()]

    addresses = node.get("status", {}).get("addresses", [])
    preferred = (entry["address"] for kind in NODE_ADDRESS_TYPES for entry in addresses if entry["type"] == kind)
    name = name_of(node)
    address = next(preferred, name)
    for exporter in selected(config.exporters) or selected(built_in):
        port = exporter.host_port or exporter.port
        yield _endpoint(exporter, node, name, f"the host service of {name}", address, port)


def endpoints(cluster: Cluster, config: Config, nodes: Sequence[str]) -> list[Endpoint]:
    """Find every exporter on these nodes, in a pod or on the host. It raises if there is none at all."""
    built_in = known(config)[len(config.exporters) :]
    found: list[Endpoint] = []
    for name in nodes:
        for pod in cluster.list("/api/v1/pods", fieldSelector=f"spec.nodeName={name},status.phase=Running"):
            found += _in_pod(pod, name, config, built_in)
        if node := cluster.find(f"/api/v1/nodes/{name}"):
            found += _on_host(node, config, built_in)
    if not found:
        raise Inconclusive(f"no known accelerator exporter runs on {', '.join(nodes)}. {INSTALL}")
    return found


def require_one_for(accelerator: str, nodes: Sequence[str], found: Sequence[Endpoint]) -> None:
    """Raise unless one of the nodes has an exporter for this profile's devices."""
    if not any(endpoint.node in nodes and endpoint.serves(accelerator) for endpoint in found):
        raise Inconclusive(f"no known exporter for {accelerator} devices runs on {', '.join(nodes)}. {INSTALL}")


def instances(cluster: Cluster, config: Config, nodes: Sequence[str]) -> dict[str, tuple[Exporter, Json]]:
    """By node, the first of its `endpoints`: the exporter, and its pod or else the node."""
    by_node: dict[str, tuple[Exporter, Json]] = {}
    for endpoint in endpoints(cluster, config, nodes):
        by_node.setdefault(endpoint.node, (endpoint.exporter, endpoint.owner))
    return by_node


def page_of(endpoint: Endpoint, reply: Json) -> Page:
    """Parse one of the poller's replies."""
    status, body = reply["status"], reply["body"]
    if status != 200:
        return Page(endpoint, status, body.strip())
    try:
        found = device_metrics.parse(endpoint.exporter, body)
    except ValueError as error:
        return Page(endpoint, status, body, syntax_error=str(error) or "a line cannot be parsed")
    return Page(endpoint, status, body, found, reply.get("names", []), reply.get("other_text", ""))


def _with_fallbacks_settled(pages: list[Page]) -> list[Page]:
    """Let a named port replace the configured one only if it reports devices and that one reports none."""
    with_devices = {page.endpoint.key for page in pages if page.readings}
    fallbacks = [page for page in pages if page.endpoint.fallback_for]
    used = [page for page in fallbacks if page.readings and page.endpoint.fallback_for not in with_devices]
    replaced = {page.endpoint.fallback_for for page in used}
    return [page for page in pages if not page.endpoint.fallback_for and page.endpoint.key not in replaced] + used


class Exporters:
    endpoints: list[Endpoint]
    _poller: UrlPoller

    def __init__(self, probes: Probes, nodes: Sequence[str], hardware: Sequence[NodeHardware] | None = None) -> None:
        """`hardware` saves reading the nodes' devices again, if the caller has them."""
        self.workspace, self.nodes = probes.workspace, nodes
        self._hardware = hardware
        self._probes = probes
        self._unverified: set[str] = set()

    def start(self) -> Self:
        """Find the exporters, and start the pod that scrapes them."""
        self.endpoints = endpoints(self.workspace.cluster, self.workspace.config, self.nodes)
        for endpoint in self.endpoints:
            self.workspace.journal.record_product(endpoint.exporter.name, endpoint.exporter.stand_in)
        urls = {endpoint.key: endpoint.url for endpoint in self.endpoints}
        patterns = {device_metrics.pattern(endpoint.exporter).replace("?P<name>", "") for endpoint in self.endpoints}
        self._poller = UrlPoller(self._probes, urls, "|".join(sorted(patterns)), detect_tls=True).start()
        return self

    @property
    def hardware(self) -> list[NodeHardware]:
        """The devices of these nodes."""
        if self._hardware is None:
            cluster, config = self.workspace.cluster, self.workspace.config
            inventories = {mode: pools.detect(cluster, config, mode) for mode in pools.AllocationMode}
            self._hardware = survey.take(cluster, config, inventories).hardware
        return [each for each in self._hardware if each.node in self.nodes]

    @property
    def only_in_use(self) -> bool:
        return any(endpoint.exporter.only_in_use for endpoint in self.endpoints)

    def pages(self) -> list[Page]:
        """Return every endpoint's latest reply, also where that is an error."""
        replies = self._poller.latest()
        for endpoint in self.endpoints:
            url = replies[endpoint.key].get("url", "")
            if url.startswith("https://") and url not in self._unverified:
                self._unverified.add(url)
                self.workspace.observe(f"{endpoint.source} was read at {url}; its certificate was not verified")
        return _with_fallbacks_settled([page_of(endpoint, replies[endpoint.key]) for endpoint in self.endpoints])

    def read(self) -> ByNode:
        """By node, the readings of its exporter that reports the most devices. A node with no exporter has none."""
        pages = self.pages()
        by_node: ByNode = {}
        for node in self.nodes:
            own = [page for page in pages if page.endpoint.node == node]
            if own and all(page.status != 200 for page in own):
                raise NotYet(own[0].answer, Inconclusive(f"the exporter cannot be read: {own[0].answer}"))
            by_node[node] = max((page.readings for page in own), key=len, default=[])
            if not by_node[node] and (malformed := next((page for page in own if page.syntax_error), None)):
                raise Violation(malformed.syntax_problem)
        return by_node

    def expect(self, what: str, problem: Callable[[ByNode], str | None], seconds: float) -> ByNode:
        """Waits until `problem` finds none in what `read` gives."""
        return self._expect(what, self.read, problem, seconds)

    def expect_pages(self, what: str, problem: Callable[[list[Page]], str | None]) -> list[Page]:
        """Wait until `problem` finds none, since exporters refresh only now and then."""
        return self._expect(what, self.pages, problem, self.workspace.timeouts.metric)

    def _expect(self, what: str, read: Callable[[], T], problem: Callable[[T], str | None], seconds: float) -> T:
        cluster = self.workspace.cluster
        try:
            return self.workspace.expect(what, read, problem, seconds)
        except Violation as error:
            if gone := [node for node in self.nodes if not cluster.find(f"/api/v1/nodes/{node}")]:
                raise Inconclusive(f"{gone[0]} left the cluster during the run; run again") from error
            before = {endpoint.owner["metadata"]["uid"] for endpoint in self.endpoints}
            now = endpoints(cluster, self.workspace.config, self.nodes)
            if any(endpoint.owner["metadata"]["uid"] not in before for endpoint in now):
                raise Inconclusive(f"an exporter was started during the scenario; run again ({error})") from error
            raise
