"""Support for the Prometheus Operator.

A monitor (a PodMonitor or a ServiceMonitor) is silently ignored unless it matches a Prometheus object's selectors.
"""

import hashlib
from dataclasses import dataclass

from aiconform.config import Config
from aiconform.errors import Inconclusive, NoController
from aiconform.framework.labels import ROLE
from aiconform.kube import discovery
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json, host_port, is_true, name_of
from aiconform.kube.permissions import LIST, MANAGE, cluster_wide
from aiconform.probes.model_server import PORT
from aiconform.providers.monitoring.base import Monitoring
from aiconform.suite import manifest

GROUP = "monitoring.coreos.com"
NAME_LABEL = "kubernetes.io/metadata.name"
OPERATOR_PODS = "app.kubernetes.io/name in (prometheus-operator,kube-prometheus-stack-prometheus-operator)"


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
        options.append(Placement(kind, labels_for(selector), namespace, {} if namespace else namespace_labels))
    return min(options, key=lambda option: option.namespace is not None, default=None)


def _excludes_label(prometheus: Json, key: str, value: str) -> bool:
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


def labels_for_all(cluster: Cluster, config: Config) -> dict[str, str]:
    """Return the namespace labels that some Prometheus needs and none excludes, for a namespace that all scrape."""
    prometheuses = [obj for obj in PrometheusOperator.instances(cluster, config).values() if "spec" in obj]
    labels = {}
    for where in filter(None, map(placement, prometheuses)):
        for key, value in where.namespace_labels.items():
            if not any(_excludes_label(prometheus, key, value) for prometheus in prometheuses):
                labels[key] = value
    return labels


class PrometheusOperator(Monitoring):
    """One Prometheus or PrometheusAgent that the Prometheus Operator manages."""

    KEY = "prometheusOperator"
    NAME = "Prometheus Operator"
    API = (GROUP, "PodMonitor", ("v1",))
    PERMISSIONS = (
        *cluster_wide(GROUP, "prometheuses prometheusagents", LIST),
        *cluster_wide(GROUP, "podmonitors servicemonitors", MANAGE),  # a Prometheus may read only its own namespace
    )
    CLUSTER_KINDS = ((GROUP, "PodMonitor"), (GROUP, "ServiceMonitor"))

    @classmethod
    def setup_labels(cls, cluster: Cluster, settings: Config) -> dict[str, str]:
        return labels_for_all(cluster, settings)

    @classmethod
    def instances(cls, cluster: Cluster, config: Config) -> dict[str, Json]:
        """Return each Prometheus and PrometheusAgent object, by display name.

        If there is none, the only entry is empty. If listing them is Forbidden, it holds just the error.
        """
        if not cls.is_installed(cluster):
            return {}
        found: list[Json] = []
        try:
            for kind in ("Prometheus", "PrometheusAgent"):
                if version := discovery.served(cluster, GROUP, kind):
                    listed = cluster.list(f"/apis/{version}/{discovery.resources(cluster, version)[kind]['name']}")
                    found += [obj | {"kind": kind} for obj in listed]
        except ApiError as error:
            if error.status != 403:
                raise
            return {cls.NAME: {"error": str(error)}}
        if not found:
            return {cls.NAME: {}}
        return {f"{cls.NAME} ({obj['metadata']['namespace']}/{name_of(obj)})": obj for obj in found}

    @property
    def _placement(self) -> Placement | None:
        """Where to create the monitor.

        Without a Prometheus object it is a plain PodMonitor, which collectors such as VictoriaMetrics and Alloy read.
        """
        return placement(self.instance) if "spec" in self.instance else Placement("pod", {}, None, {})

    def namespace_labels(self) -> dict[str, str]:
        return self._placement.namespace_labels if self._placement else {}

    def ignores_namespace_label(self, key: str, value: str) -> bool:
        return "spec" in self.instance and _excludes_label(self.instance, key, value)

    def require_controller(self) -> None:
        """Raise NoController if the operator has no pod. Prometheus runs on without it, but misses new monitors."""
        if not self.workspace.cluster.list("/api/v1/pods", labelSelector=OPERATOR_PODS):
            raise NoController(
                self.name, "a new PodMonitor or ServiceMonitor had no effect, and no operator pod was found"
            )

    def request_scraping(self, selector: dict[str, str]) -> Json:
        """Create a PodMonitor, or a Service and a ServiceMonitor, that this Prometheus selects."""
        workspace = self.workspace
        spec = self.instance.get("spec", {})
        where = self._placement
        if not where:
            raise Inconclusive(
                f"Prometheus {name_of(self.instance)} selects no PodMonitor or ServiceMonitor, "
                "so it cannot be asked to scrape the test pods. Set its spec.podMonitorSelector"
            )
        if where.namespace and spec.get("ignoreNamespaceSelectors"):
            raise Inconclusive(
                f"Prometheus {name_of(self.instance)} cannot scrape the test pods: it sets ignoreNamespaceSelectors, "
                f"so it scrapes only pods in namespace {where.namespace}"
            )
        if workspace.config.namespace and not where.namespace:
            workspace.run_namespace.require_labels(
                f"Prometheus {name_of(self.instance)}" if spec else self.name, where.namespace_labels
            )
            for key, value in workspace.run_namespace.ensure()["metadata"].get("labels", {}).items():
                if self.ignores_namespace_label(key, value):
                    raise Inconclusive(
                        f"Prometheus {name_of(self.instance)} ignores namespaces with the label {key}={value}, which "
                        f"the test namespace {workspace.run_namespace.name} has. Remove it, or use another namespace"
                    )
        if where.kind == "service":
            service = manifest("service", name="metrics", role=selector[ROLE], port=PORT)
            service["metadata"]["labels"] = dict(selector)
            workspace.create(service)
        # Prometheuses with the same selectors share one monitor. With one each, they would all scrape the pods twice.
        name = f"monitor-{hashlib.sha256(str(where).encode()).hexdigest()[:4]}"
        values = {"labels": dict(where.labels), "home": where.namespace, "namespace": workspace.namespace}
        workspace.create(manifest(f"monitoring/{where.kind}-monitor", name=name, selector=selector, **values))
        return {}

    def urls(self) -> list[str]:
        """Return the URL of one ready pod of each of this Prometheus' shards."""
        prometheus = self.instance
        if "error" in prometheus:
            raise Inconclusive(
                f"Prometheus objects cannot be listed: {prometheus['error']}. "
                "Grant the RBAC permission to list them, or set monitoring.url in the config"
            )
        if not prometheus:
            raise NoController(
                self.name,
                "there is no Prometheus object. If you use another collector, set monitoring.url in the config",
            )
        spec = prometheus["spec"]
        namespace = prometheus["metadata"]["namespace"]
        if prometheus["kind"] != "Prometheus" or spec.get("listenLocal") or spec.get("web", {}).get("tlsConfig"):
            raise Inconclusive(
                f"{prometheus['kind']} {name_of(prometheus)} cannot be queried from a pod over plain HTTP, because it "
                "is an agent, listens only on localhost or uses TLS. Set monitoring.url in the config to a query URL"
            )
        selector = f"app.kubernetes.io/name=prometheus,operator.prometheus.io/name={name_of(prometheus)}"
        pods = self.workspace.cluster.list(f"/api/v1/namespaces/{namespace}/pods", labelSelector=selector)
        if not pods:
            raise NoController(self.name, f"Prometheus {name_of(prometheus)} has no pods")
        # Query the pods directly: the operator's Service is shared by every Prometheus and shard in the namespace.
        ready_by_shard = {
            pod["metadata"]["labels"].get("operator.prometheus.io/shard"): pod
            for pod in pods
            if is_true(pod["status"], "Ready")
        }
        if len(ready_by_shard) < spec.get("shards", 1):
            raise Inconclusive(
                f"Prometheus {name_of(prometheus)} does not have a Ready pod for every shard. Run again when it does"
            )
        prefix = spec.get("routePrefix", "")
        return [f"http://{host_port(pod['status']['podIP'], 9090)}{prefix}" for pod in ready_by_shard.values()]
