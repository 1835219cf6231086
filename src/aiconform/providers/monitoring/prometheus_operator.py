"""The Prometheus Operator. A monitor is silently ignored unless it meets a Prometheus object's selectors."""

import hashlib
from dataclasses import dataclass

from aiconform.config import Config
from aiconform.errors import Inconclusive, NoController
from aiconform.framework.labels import ROLE
from aiconform.kube import discovery
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json, host_port, is_true, name_of
from aiconform.kube.permissions import (
    LIST,
    MANAGE,
    cluster_wide,
)
from aiconform.probes.model_server import PORT
from aiconform.providers.monitoring.base import Monitoring
from aiconform.suite import manifest

GROUP, NAME_LABEL = "monitoring.coreos.com", "kubernetes.io/metadata.name"
OPERATOR_PODS = "app.kubernetes.io/name in (prometheus-operator,kube-prometheus-stack-prometheus-operator)"


@dataclass(frozen=True)
class Placement:
    kind: str
    labels: dict[str, str]
    namespace: str | None  # None for the suite's own, which then needs the labels below
    namespace_labels: dict[str, str]


def labels_for(selector: Json) -> dict[str, str]:
    """The fewest labels that meet a selector."""
    labels = dict(selector.get("matchLabels") or {})
    for term in selector.get("matchExpressions") or []:
        if term["operator"] in ("In", "Exists"):
            labels.setdefault(term["key"], (term.get("values") or ["true"])[0])
    return labels


def placement(prometheus: Json) -> Placement | None:
    """A selector that is left out matches no monitor, and a namespace selector only the Prometheus' own namespace."""
    options = []
    for kind in ("pod", "service"):
        selector, namespaces = (prometheus["spec"].get(f"{kind}Monitor{part}Selector") for part in ("", "Namespace"))
        if selector is not None:
            needed = labels_for(namespaces or {})
            home = prometheus["metadata"]["namespace"] if namespaces is None else needed.get(NAME_LABEL)
            options.append(Placement(kind, labels_for(selector), home, {} if home else needed))
    return min(options, key=lambda option: option.namespace is not None, default=None)


def _shuns(prometheus: Json, key: str, value: str) -> bool:
    where = placement(prometheus)
    selector = (prometheus["spec"].get(f"{where.kind}MonitorNamespaceSelector") if where else None) or {}
    terms = (term for term in selector.get("matchExpressions") or [] if term["key"] == key)
    return any(t["operator"] == "DoesNotExist" or (t["operator"] == "NotIn" and value in t["values"]) for t in terms)


def labels_for_all(cluster: Cluster, config: Config) -> dict[str, str]:
    """For one namespace that every Prometheus is to read: the labels that one wants and none shuns."""
    found = [obj for obj in PrometheusOperator.instances(cluster, config).values() if "spec" in obj]
    wanted = (label for where in filter(None, map(placement, found)) for label in where.namespace_labels.items())
    return dict(label for label in wanted if not any(_shuns(prometheus, *label) for prometheus in found))


class PrometheusOperator(Monitoring):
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
        return {f"{cls.NAME} ({p['metadata']['namespace']}/{name_of(p)})": p for p in found} or {cls.NAME: {}}

    @property
    def _placement(self) -> Placement | None:
        """Other collectors, such as VictoriaMetrics' and Alloy, read monitors too."""
        return placement(self.instance) if "spec" in self.instance else Placement("pod", {}, None, {})

    def namespace_labels(self) -> dict[str, str]:
        return self._placement.namespace_labels if self._placement else {}

    def ignores_namespace_label(self, key: str, value: str) -> bool:
        return "spec" in self.instance and _shuns(self.instance, key, value)

    def require_controller(self) -> None:
        """A Prometheus outlives its operator, and then never hears of a new monitor."""
        if not self.workspace.cluster.list("/api/v1/pods", labelSelector=OPERATOR_PODS):
            raise NoController(self.name, "a new monitor had no effect, and no pod of the operator is to be seen")

    def request_scraping(self, selector: dict[str, str]) -> Json:
        workspace, spec = self.workspace, self.instance.get("spec", {})
        if not (where := self._placement):
            raise Inconclusive(f"Prometheus {name_of(self.instance)} selects no monitor; give it a podMonitorSelector")
        if where.namespace and spec.get("ignoreNamespaceSelectors"):
            raise Inconclusive(f"Prometheus {name_of(self.instance)} scrapes only pods in namespace {where.namespace}")
        if workspace.config.namespace and not where.namespace:
            workspace.run_namespace.require_labels(
                f"Prometheus {name_of(self.instance)}" if spec else self.name, where.namespace_labels
            )
            for key, value in workspace.run_namespace.ensure()["metadata"].get("labels", {}).items():
                if self.ignores_namespace_label(key, value):
                    raise Inconclusive(f"Prometheus {name_of(self.instance)} ignores a namespace with {key}={value}")
        if where.kind == "service":
            service = manifest("service", name="metrics", role=selector[ROLE], port=PORT)
            service["metadata"]["labels"] = dict(selector)
            workspace.create(service)
        # Prometheuses with the same selectors share a monitor, or each would scrape the pods twice.
        name = f"monitor-{hashlib.sha256(str(where).encode()).hexdigest()[:4]}"
        values = {"labels": dict(where.labels), "home": where.namespace, "namespace": workspace.namespace}
        workspace.create(manifest(f"monitoring/{where.kind}-monitor", name=name, selector=selector, **values))
        return {}

    def urls(self) -> list[str]:
        prometheus = self.instance
        if "error" in prometheus:
            raise Inconclusive(f"{prometheus['error']}. Allow that, or set monitoring.url")
        if not prometheus:
            raise NoController(self.name, "there is no Prometheus object. For another collector, set monitoring.url")
        spec, namespace = prometheus["spec"], prometheus["metadata"]["namespace"]
        if prometheus["kind"] != "Prometheus" or spec.get("listenLocal") or spec.get("web", {}).get("tlsConfig"):
            raise Inconclusive(f"{name_of(prometheus)} takes no plain queries from pods; set monitoring.url")
        selector = f"app.kubernetes.io/name=prometheus,operator.prometheus.io/name={name_of(prometheus)}"
        if not (pods := self.workspace.cluster.list(f"/api/v1/namespaces/{namespace}/pods", labelSelector=selector)):
            raise NoController(self.name, f"Prometheus {name_of(prometheus)} has no pods")
        # By pod, since the operator's Service is shared by every Prometheus and shard of the namespace.
        ready = {
            p["metadata"]["labels"].get("operator.prometheus.io/shard"): p
            for p in pods
            if is_true(p["status"], "Ready")
        }
        if len(ready) < spec.get("shards", 1):
            raise Inconclusive(f"Prometheus {name_of(prometheus)} is not ready; run again when it is")
        return [
            f"http://{host_port(pod['status']['podIP'], 9090)}{spec.get('routePrefix', '')}" for pod in ready.values()
        ]
