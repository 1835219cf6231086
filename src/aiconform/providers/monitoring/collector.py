"""What the Prometheus Operator and VictoriaMetrics' operator have in common.

Each has objects that describe a collector, and monitors that tell collectors what to scrape. A monitor is silently
ignored unless it matches a collector's selectors.
"""

import hashlib
import re
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from aiconform.config import Config
from aiconform.config.base import NAMESPACE_PATTERN
from aiconform.errors import Inconclusive
from aiconform.framework.labels import ROLE
from aiconform.framework.network_policies import Peer
from aiconform.kube import discovery
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json, name_of
from aiconform.probes.model_server import PORT
from aiconform.providers.monitoring import access, remote_write
from aiconform.providers.monitoring.base import Monitoring
from aiconform.suite import manifest

NAME_LABEL = "kubernetes.io/metadata.name"


@dataclass(frozen=True)
class Placement:
    """The kind, labels and namespace that a monitor needs for a Prometheus to select it."""

    kind: str  # "pod" or "service"
    labels: dict[str, str]
    namespace: str | None  # None for the test namespace, which then needs the labels below
    namespace_labels: dict[str, str]


def labels_for(selector: Json) -> dict[str, str]:
    """Return the fewest labels that match a label selector."""
    labels = dict(selector.get("matchLabels") or {})
    for term in selector.get("matchExpressions") or []:
        if term["operator"] in ("In", "Exists"):
            labels.setdefault(term["key"], (term.get("values") or ["true"])[0])
    return labels


def placement(prometheus: Json) -> Placement | None:
    """Return where to create a monitor for this Prometheus, or None if it selects no monitors.

    The test namespace is preferred. An omitted monitor selector matches nothing, and an omitted namespace selector
    matches only the Prometheus' own namespace.
    """
    options = []
    for kind in ("pod", "service"):
        selector = prometheus["spec"].get(f"{kind}MonitorSelector")
        if selector is None:
            continue
        namespace_selector = prometheus["spec"].get(f"{kind}MonitorNamespaceSelector")
        namespace_labels = labels_for(namespace_selector or {})
        if namespace_selector is None:
            namespace = prometheus["metadata"]["namespace"]
        else:
            namespace = namespace_labels.get(NAME_LABEL)
            # Nothing validates a selector's values, and this one goes into the paths of a POST and a DELETE.
            if namespace is not None and not re.fullmatch(NAMESPACE_PATTERN, namespace):
                continue
        options.append(Placement(kind, labels_for(selector), namespace, {} if namespace else namespace_labels))
    return min(options, key=lambda option: option.namespace is not None, default=None)


def excludes_label(prometheus: Json, key: str, value: str) -> bool:
    """Return whether this Prometheus' namespace selector excludes namespaces that have the label."""
    where = placement(prometheus)
    if not where:
        return False
    selector = prometheus["spec"].get(f"{where.kind}MonitorNamespaceSelector") or {}
    for term in selector.get("matchExpressions") or []:
        if term["key"] != key:
            continue
        if term["operator"] == "DoesNotExist" or (term["operator"] == "NotIn" and value in term["values"]):
            return True
    return False


def labels_for_each(prometheuses: Sequence[Json]) -> dict[str, str]:
    """Return the namespace labels that some Prometheus needs and none excludes."""
    labels = {}
    for where in filter(None, map(placement, prometheuses)):
        for key, value in where.namespace_labels.items():
            if not any(excludes_label(prometheus, key, value) for prometheus in prometheuses):
                labels[key] = value
    return labels


def list_kinds(cluster: Cluster, group: str, kinds: Sequence[str]) -> list[Json]:
    """Return the objects of those kinds that the cluster serves, each with its `kind`."""
    found = []
    for kind in kinds:
        if version := discovery.served(cluster, group, kind):
            listed = cluster.list(f"/apis/{version}/{discovery.resources(cluster, version)[kind]['name']}")
            found += [obj | {"kind": kind} for obj in listed]
    return found


class Collector(Monitoring):
    """One collector that an operator manages. `instance` has no `spec` if no collector could be listed."""

    KINDS: ClassVar[tuple[str, ...]]  # of the objects that describe a collector, in the group of `API`
    MONITORS: ClassVar[str]  # the kinds of its monitors, for messages
    HOW_TO_SELECT: ClassVar[str]  # advice for a collector that selects none

    @classmethod
    def instances(cls, cluster: Cluster, config: Config) -> dict[str, Json]:
        """Return each collector's object, by display name.

        If there is none, the only entry is empty. If listing them is Forbidden, it holds just the error.
        """
        if not cls.is_installed(cluster):
            return {}
        try:
            found = list_kinds(cluster, cls.API[0], cls.KINDS)
        except ApiError as error:
            if error.status != 403:
                raise
            return {cls.NAME: {"error": str(error)}}
        return cls._by_name(found) or {cls.NAME: {}}

    @classmethod
    @abstractmethod
    def _by_name(cls, found: Sequence[Json]) -> dict[str, Json]:
        """Return the listed objects that scrape, by display name, in the order in which to try them."""

    @abstractmethod
    def _as_prometheus(self) -> Json:
        """Return the collector's object, with its selectors in the fields and meaning of a Prometheus object."""

    @abstractmethod
    def _service_account(self) -> str | None:
        """Return the name of the ServiceAccount with which it discovers pods, or None if it has other credentials."""

    @abstractmethod
    def _pod_labels(self) -> dict[str, str]:
        """Return the labels of the collector's pods."""

    def _endpoint_resources(self) -> list[str]:
        """Return what it lists to find a Service's endpoints, if that is known."""
        return []

    @property
    def _title(self) -> str:
        return f"{self.instance['kind']} {name_of(self.instance)}" if "spec" in self.instance else self.name

    @property
    def _home(self) -> str:
        return str(self.instance["metadata"]["namespace"])

    @property
    def _placement(self) -> Placement | None:
        """Where to create the monitor. Without a collector object it is a plain one, which other agents may read."""
        return placement(self._as_prometheus()) if "spec" in self.instance else Placement("pod", {}, None, {})

    def namespace_labels(self) -> dict[str, str]:
        return self._placement.namespace_labels if self._placement else {}

    def ignores_namespace_label(self, key: str, value: str) -> bool:
        return "spec" in self.instance and excludes_label(self._as_prometheus(), key, value)

    def scrapers(self) -> list[Peer]:
        if "metadata" not in self.instance:
            return super().scrapers()
        return [Peer(self._title, self._home, self._pod_labels())]

    def _how_to_grant(self, account: access.ServiceAccount, resources: Sequence[str]) -> str:
        return access.how_to_grant(self.workspace, account, resources)

    def rbac_problem(self) -> str:
        where = self._placement
        name = self._service_account() if "metadata" in self.instance else None
        if not where or not name:
            return ""
        account = access.ServiceAccount(self._home, name)
        needed = ["pods"] if where.kind == "pod" else ["pods", "services", *self._endpoint_resources()]
        denied = access.cannot_list(self.workspace, account, needed)
        if not denied:
            return ""
        provided = self.workspace.config.namespace
        return (
            f"{self._title} cannot discover the test pods: its ServiceAccount {account} has no RBAC permission to list "
            f"{' or '.join(denied)} in {f'namespace {provided}' if provided else 'a new namespace'}. "
            f"{self._how_to_grant(account, needed)}"
        )

    def _usable_placement(self) -> Placement:
        where = self._placement
        if not where:
            raise Inconclusive(
                f"{self._title} selects no {self.MONITORS}, so it cannot be asked to scrape the test pods. "
                f"{self.HOW_TO_SELECT}"
            )
        is_elsewhere = where.namespace not in (None, self.workspace.namespace)
        if is_elsewhere and self.instance["spec"].get("ignoreNamespaceSelectors"):
            raise Inconclusive(
                f"{self._title} cannot scrape the test pods: it sets ignoreNamespaceSelectors, "
                f"so it scrapes only pods in namespace {where.namespace}"
            )
        return where

    def require_selectors(self) -> None:
        self._usable_placement()

    def _require_namespace_is_selected(self, where: Placement) -> None:
        """Raise Inconclusive if the collector would ignore the namespace that the user provides."""
        workspace = self.workspace
        if workspace.config.namespace and not where.namespace:
            workspace.run_namespace.require_labels(self._title, where.namespace_labels)
            for key, value in workspace.run_namespace.ensure()["metadata"].get("labels", {}).items():
                if self.ignores_namespace_label(key, value):
                    raise Inconclusive(
                        f"{self._title} ignores namespaces with the label {key}={value}, which "
                        f"the test namespace {workspace.run_namespace.name} has. Remove it, or use another namespace"
                    )

    def _create_monitor(self, noun: str, selector: dict[str, str]) -> Json:
        """Create the manifest `<kind>-<noun>`, such as pod-monitor, and a Service if it needs one."""
        workspace = self.workspace
        where = self._usable_placement()
        self._require_namespace_is_selected(where)
        if where.kind == "service":
            service = manifest("service", name="metrics", role=selector[ROLE], port=PORT)
            service["metadata"]["labels"] = dict(selector)
            workspace.create(service)
        # Collectors with the same selectors share one monitor. With one each, they would all scrape the pods twice.
        name = f"{noun}-{hashlib.sha256(str(where).encode()).hexdigest()[:4]}"
        values = {"labels": dict(where.labels), "home": where.namespace, "namespace": workspace.namespace}
        return workspace.create(manifest(f"monitoring/{where.kind}-{noun}", name=name, selector=selector, **values))

    def _remote_urls(self) -> list[str]:
        """Return the query URL of a store that this agent writes to."""
        destinations = self.instance["spec"].get("remoteWrite") or []
        url = remote_write.query_url(self.workspace.cluster, destinations, self._home)
        if not url:
            raise Inconclusive(
                f"{self._title} is an agent, and its remoteWrite does not show where its series can be queried. "
                "Set monitoring.url in the config to the query URL of the store that it writes to"
            )
        if len(destinations) > 1:  # each may get only some of the series
            self.guessed_url = url
        return [url]
