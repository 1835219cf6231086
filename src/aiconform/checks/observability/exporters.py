"""Finds the accelerator exporters on each node, and scrapes every one of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar
from urllib.parse import urlsplit

from aiconform.checks.observability import device_metrics
from aiconform.checks.observability.device_metrics import Reading
from aiconform.config import Config, Exporter, built_in_accelerators
from aiconform.config.exporters import built_in_exporters
from aiconform.errors import Inconclusive, Violation
from aiconform.framework.network_policies import Connection, Peer, explained
from aiconform.inventory import detection, pools, survey
from aiconform.inventory.hardware import NodeHardware
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, host_port, name_of
from aiconform.kube.wait import NotYet
from aiconform.probes.pods import Probes
from aiconform.probes.url_poller import UrlPoller

T = TypeVar("T")
ByNode = dict[str, list[Reading]]
INSTALL = "Install the accelerator vendor's exporter, or describe yours under exporters in the config"
REVISION_LABELS = ("controller-revision-hash", "pod-template-generation", "pod-template-hash")
NODE_ADDRESS_TYPES = ("InternalIP", "ExternalIP", "InternalDNS", "Hostname")


@dataclass(frozen=True)
class Endpoint:
    """A port at which an exporter may serve a node's metrics."""

    exporter: Exporter = field(compare=False)
    owner: Json = field(compare=False)  # the exporter's pod, or the node if it runs on the host
    node: str
    source: str  # how messages name the owner
    url: str
    key: str  # unique among a scenario's endpoints
    fallback_for: str = ""  # the key of the configured port's endpoint, which is preferred if it reports any device

    @property
    def peer(self) -> Peer:
        """The exporter as network policies see it. A pod is selected by labels that its successors will have too."""
        metadata = self.owner["metadata"]
        if "namespace" not in metadata:
            return Peer(self.source)
        labels = {key: value for key, value in metadata.get("labels", {}).items() if key not in REVISION_LABELS}
        return Peer(self.source, metadata["namespace"], labels, None if labels else self.owner)

    def serves(self, accelerator: str) -> bool:
        """Return whether this exporter can report the devices of the named accelerator profile."""
        if self.exporter.accelerator in (None, accelerator):
            return True
        # A user-defined profile may be for any vendor, so the exporters of all built-in profiles are tried for it.
        return accelerator not in built_in_accelerators() and self.exporter.accelerator in built_in_accelerators()


@dataclass(frozen=True)
class Page:
    """The result of the latest scrape of one metrics endpoint."""

    endpoint: Endpoint
    status: int  # the HTTP status, or 0 if there was no response
    body: str  # the lines that the suite reads, or the error
    readings: list[Reading] = field(default_factory=list)
    names: list[str] = field(default_factory=list)  # of every metric in the response
    other_text: str = ""  # the first line of the response that is not a metric
    syntax_error: str = ""

    @property
    def syntax_problem(self) -> str:
        """The message for a response that cannot be parsed."""
        return f"the metrics output of {self.endpoint.source} is not in the Prometheus format: {self.syntax_error}"

    @property
    def answer(self) -> str:
        """The endpoint, its HTTP status and the start of its response, for messages."""
        outcome = f"returned HTTP {self.status}" if self.status else "did not respond"
        return f"{self.endpoint.source} at {self.endpoint.url} {outcome}: {self.body[:200]}"


def known(config: Config) -> list[Exporter]:
    """Return the exporters described in the config, followed by the built-in ones."""
    return [*config.exporters, *map(Exporter.model_validate, built_in_exporters().values())]


def _declared_ports(pod: Json) -> list[Json]:
    return [port for container in pod["spec"]["containers"] for port in container.get("ports", [])]


def _runs_in(exporter: Exporter, pod: Json, name: str) -> bool:
    """Return whether the pod runs this exporter, judging by `name`, which is its namespace/name."""
    has_port = any(port["containerPort"] == exporter.port for port in _declared_ports(pod))
    patterns = [exporter.pod, exporter.pod_with_port if has_port else None]
    return any(pattern.search(name) for pattern in patterns if pattern)


def _likely_ports(exporter: Exporter, pod: Json) -> list[int]:
    """Return the ports on which the exporter may listen.

    Its installer can change the port, and a port named "metrics" may belong to a sidecar instead.
    """
    named = [port["containerPort"] for port in _declared_ports(pod) if "metrics" in port.get("name", "")]
    return [exporter.port] if exporter.port in named else [*named, exporter.port]


def _endpoint(exporter: Exporter, owner: Json, node: str, source: str, address: str, port: int) -> Endpoint:
    url = f"http://{host_port(address, port)}{exporter.path}"
    return Endpoint(exporter, owner, node, source, url, key=f"{node} {exporter.name} {url}")


def _in_pod(pod: Json, node: str, config: Config, built_in: list[Exporter]) -> Iterator[Endpoint]:
    """Yield the metrics endpoints of a pod. An exporter in the config that matches it overrides the built-in ones."""
    name = f"{pod['metadata']['namespace']}/{name_of(pod)}"
    address = pod["status"].get("podIP")
    if not address:
        return
    configured = [exporter for exporter in config.exporters if _runs_in(exporter, pod, name)]
    for exporter in configured or [exporter for exporter in built_in if _runs_in(exporter, pod, name)]:
        ports = _likely_ports(exporter, pod)
        by_port = {port: _endpoint(exporter, pod, node, f"pod {name}", address, port) for port in ports}
        if configured:
            preferred = by_port.pop(exporter.port)
            yield preferred
            for other in by_port.values():
                yield replace(other, fallback_for=preferred.key)
        else:
            yield from by_port.values()


def _on_host(node: Json, config: Config, built_in: list[Exporter]) -> Iterator[Endpoint]:
    """Yield the metrics endpoints of exporters that run on the node itself, which are found by node labels."""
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


def _on_nodes(cluster: Cluster, config: Config, nodes: Sequence[str]) -> list[Endpoint]:
    built_in = known(config)[len(config.exporters) :]
    found: list[Endpoint] = []
    for name in nodes:
        for pod in cluster.list("/api/v1/pods", fieldSelector=f"spec.nodeName={name},status.phase=Running"):
            found += _in_pod(pod, name, config, built_in)
        if node := cluster.find(f"/api/v1/nodes/{name}"):
            found += _on_host(node, config, built_in)
    return found


def endpoints(cluster: Cluster, config: Config, nodes: Sequence[str]) -> list[Endpoint]:
    """Find every exporter on these nodes, in a pod or on the host. Raise Inconclusive if there is none."""
    if found := _on_nodes(cluster, config, nodes):
        return found
    raise Inconclusive(f"no known accelerator metrics exporter runs on {', '.join(nodes)}. {INSTALL}")


def require_one_for(accelerator: str, nodes: Sequence[str], found: Sequence[Endpoint]) -> None:
    """Raise Inconclusive unless at least one of the nodes has an exporter for this accelerator profile."""
    if not any(endpoint.node in nodes and endpoint.serves(accelerator) for endpoint in found):
        raise Inconclusive(f"no known metrics exporter for {accelerator} devices runs on {', '.join(nodes)}. {INSTALL}")


def instances(cluster: Cluster, config: Config, nodes: Sequence[str]) -> dict[str, tuple[Exporter, Json]]:
    """Return each node's first exporter, with its pod (or the node, if it runs on the host)."""
    by_node: dict[str, tuple[Exporter, Json]] = {}
    for endpoint in endpoints(cluster, config, nodes):
        by_node.setdefault(endpoint.node, (endpoint.exporter, endpoint.owner))
    return by_node


def page_of(endpoint: Endpoint, reply: Json) -> Page:
    """Parse the response that the scraping pod got from an endpoint."""
    status = reply["status"]
    body = reply["body"]
    if status != 200:
        return Page(endpoint, status, body.strip())
    try:
        readings = device_metrics.parse(endpoint.exporter, body)
    except ValueError as error:
        return Page(endpoint, status, body, syntax_error=str(error) or "a line cannot be parsed")
    return Page(endpoint, status, body, readings, reply.get("names", []), reply.get("other_text", ""))


def _resolve_fallbacks(pages: list[Page]) -> list[Page]:
    """Use a fallback port in place of the configured port only if it reports devices and that port does not."""
    with_devices = {page.endpoint.key for page in pages if page.readings}
    fallbacks = [page for page in pages if page.endpoint.fallback_for]
    used = [page for page in fallbacks if page.readings and page.endpoint.fallback_for not in with_devices]
    replaced = {page.endpoint.fallback_for for page in used}
    kept = [page for page in pages if not page.endpoint.fallback_for and page.endpoint.key not in replaced]
    return kept + used


class Exporters:
    """The accelerator exporters on a set of nodes, and a pod that scrapes them continually."""

    endpoints: list[Endpoint]
    _poller: UrlPoller

    def __init__(self, probes: Probes, nodes: Sequence[str], hardware: Sequence[NodeHardware] | None = None) -> None:
        """Prepare to scrape these nodes. Pass `hardware`, if it is known, to avoid reading their devices again."""
        self.workspace = probes.workspace
        self.nodes = nodes
        self._hardware = hardware
        self._probes = probes
        self._unverified_urls: set[str] = set()
        self._last_pages: list[Page] = []

    def start(self) -> Self:
        """Find the exporters, and wait until a pod scrapes them."""
        self.find()
        self._poller.wait_until_started()
        return self

    def find(self, sampled: Sequence[str] = ()) -> Self:
        """Find the exporters, and have a pod scrape them, without waiting for it.

        The pod also scrapes the `sampled` nodes, so that it serves the other scenarios too.
        """
        workspace = self.workspace
        self.endpoints = endpoints(workspace.cluster, workspace.config, self.nodes)
        for endpoint in self.endpoints:
            workspace.journal.record_product(endpoint.exporter.name, endpoint.exporter.stand_in)
        other_nodes = [node for node in sampled if node not in self.nodes]
        scraped = self.endpoints + _on_nodes(workspace.cluster, workspace.config, other_nodes)
        urls = {endpoint.key: endpoint.url for endpoint in scraped}
        patterns = {device_metrics.pattern(endpoint.exporter).replace("?P<name>", "") for endpoint in scraped}
        self._poller = UrlPoller(self._probes, urls, "|".join(sorted(patterns)), detect_tls=True).share("watcher")
        return self

    def wait_until_current(self) -> None:
        """Wait until no scrape is from before `find`, when another scenario may have had the same devices."""
        self._poller.wait_until_current()

    @property
    def hardware(self) -> list[NodeHardware]:
        """The devices of these nodes."""
        if self._hardware is None:
            cluster = self.workspace.cluster
            config = self.workspace.config
            inventories = {mode: detection.on_nodes(cluster, config, mode, self.nodes) for mode in pools.AllocationMode}
            self._hardware = survey.take(cluster, config, inventories).hardware
        return [each for each in self._hardware if each.node in self.nodes]

    @property
    def only_in_use(self) -> bool:
        """Whether any of the exporters reports only the devices that are in use."""
        return any(endpoint.exporter.only_in_use for endpoint in self.endpoints)

    def pages(self) -> list[Page]:
        """Return the latest scrape of every endpoint, including the scrapes that failed."""
        replies = self._poller.latest()
        for endpoint in self.endpoints:
            url = replies[endpoint.key].get("url", "")
            if url.startswith("https://") and url not in self._unverified_urls:
                self._unverified_urls.add(url)
                self.workspace.observe(f"{endpoint.source} was scraped at {url}; its certificate was not verified")
        self._last_pages = _resolve_fallbacks([page_of(each, replies[each.key]) for each in self.endpoints])
        return self._last_pages

    def read(self) -> ByNode:
        """Return each node's readings, from the exporter that reports the most devices there.

        A node with no exporter has an empty list.
        """
        pages = self.pages()
        by_node: ByNode = {}
        for node in self.nodes:
            node_pages = [page for page in pages if page.endpoint.node == node]
            if node_pages and all(page.status != 200 for page in node_pages):
                answer = node_pages[0].answer
                raise NotYet(answer, Inconclusive(f"the metrics exporter cannot be scraped: {answer}"))
            by_node[node] = max((page.readings for page in node_pages), key=len, default=[])
            malformed = [page for page in node_pages if page.syntax_error]
            if malformed and not by_node[node]:
                raise Violation(malformed[0].syntax_problem)
        return by_node

    def expect(self, what: str, problem: Callable[[ByNode], str | None], seconds: float) -> ByNode:
        """Wait until `problem` finds nothing wrong with the result of `read`, and return that result."""
        return self._expect(what, self.read, problem, seconds)

    def expect_pages(self, what: str, problem: Callable[[list[Page]], str | None]) -> list[Page]:
        """Wait until `problem` finds nothing wrong with the scrapes, and return them. Exporters refresh slowly."""
        return self._expect(what, self.pages, problem, self.workspace.timeouts.metric)

    def _expect(self, what: str, read: Callable[[], T], problem: Callable[[T], str | None], seconds: float) -> T:
        """Wait as `Workspace.expect` does, but make a failure inconclusive if a node or an exporter has changed."""
        cluster = self.workspace.cluster
        try:
            return self.workspace.expect(what, read, problem, seconds)
        except Inconclusive as error:
            self._excuse_if_blocked(error)
            raise
        except Violation as error:
            removed = [node for node in self.nodes if not cluster.find(f"/api/v1/nodes/{node}")]
            if removed:
                raise Inconclusive(
                    f"node {removed[0]} left the cluster while its accelerator metrics were being checked. Run again"
                ) from error
            original_uids = {endpoint.owner["metadata"]["uid"] for endpoint in self.endpoints}
            current = endpoints(cluster, self.workspace.config, self.nodes)
            if any(endpoint.owner["metadata"]["uid"] not in original_uids for endpoint in current):
                raise Inconclusive(
                    "a new metrics exporter started during the scenario and was not scraped, "
                    f"so this failure may be out of date. Run again. The failure was: {error}"
                ) from error
            self._excuse_if_blocked(error)
            raise

    def _excuse_if_blocked(self, error: Exception) -> None:
        """Raise Inconclusive if a network policy may hide an exporter that this error concerns.

        A refused connection counts too, since some network plugins reject what a policy denies.
        """
        answered = {page.endpoint.source for page in self._last_pages if page.readings}
        silent = [
            page.endpoint for page in self._last_pages if not page.status and page.endpoint.source not in answered
        ]
        if len(self.nodes) > 1 or not isinstance(error, Violation):
            silent = [endpoint for endpoint in silent if endpoint.url in str(error)]
        if not silent:
            return
        client = Peer.of(self._poller.pod, "aiconform's scraping pod")
        scrapes = [Connection(client, endpoint.peer, urlsplit(endpoint.url).port) for endpoint in silent]
        blocked = explained(self.workspace, error, *scrapes)
        if blocked is not error:
            raise blocked from error
