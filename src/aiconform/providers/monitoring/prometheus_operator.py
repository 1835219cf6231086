"""Support for the Prometheus Operator."""

from collections.abc import Sequence

from aiconform.config import Config
from aiconform.errors import Inconclusive, NoController
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, host_port, is_true, label_selector, name_of
from aiconform.kube.permissions import LIST, MANAGE, cluster_wide
from aiconform.providers.monitoring import access, openshift, services
from aiconform.providers.monitoring.collector import (
    NAME_LABEL,
    Collector,
    Placement,
    labels_for,
    labels_for_each,
    placement,
)

__all__ = ["NAME_LABEL", "Placement", "PrometheusOperator", "labels_for", "labels_for_all", "placement"]
GROUP = "monitoring.coreos.com"
OPERATOR_PODS = "app.kubernetes.io/name in (prometheus-operator,kube-prometheus-stack-prometheus-operator)"


def labels_for_all(cluster: Cluster, config: Config) -> dict[str, str]:
    """Return the namespace labels that some Prometheus needs and none excludes, for a namespace that all scrape."""
    return labels_for_each([obj for obj in PrometheusOperator.instances(cluster, config).values() if "spec" in obj])


class PrometheusOperator(Collector):
    """One Prometheus or PrometheusAgent that the Prometheus Operator manages."""

    KEY = "prometheusOperator"
    NAME = "Prometheus Operator"
    API = (GROUP, "PodMonitor", ("v1",))
    PERMISSIONS = (
        *cluster_wide(GROUP, "prometheuses prometheusagents", LIST),
        *cluster_wide(GROUP, "podmonitors servicemonitors", MANAGE),  # a Prometheus may read only its own namespace
        *access.PERMISSIONS,
        *openshift.PERMISSIONS,
    )
    CLUSTER_KINDS = ((GROUP, "PodMonitor"), (GROUP, "ServiceMonitor"))
    KINDS = ("Prometheus", "PrometheusAgent")
    MONITORS = "PodMonitor or ServiceMonitor"
    HOW_TO_SELECT = "Set its spec.podMonitorSelector"

    @classmethod
    def setup_labels(cls, cluster: Cluster, settings: Config) -> dict[str, str]:
        return labels_for_all(cluster, settings)

    @classmethod
    def _by_name(cls, found: Sequence[Json]) -> dict[str, Json]:
        # OpenShift's platform Prometheus goes last, since it rarely scrapes workloads.
        ordered = sorted(found, key=lambda obj: obj["metadata"]["namespace"] == openshift.PLATFORM)
        return {f"{cls.NAME} ({obj['metadata']['namespace']}/{name_of(obj)})": obj for obj in ordered}

    def _as_prometheus(self) -> Json:
        return self.instance

    def _service_account(self) -> str | None:
        spec = self.instance["spec"]
        return None if spec.get("apiserverConfig") else spec.get("serviceAccountName") or "default"

    def _pod_labels(self) -> dict[str, str]:
        name = "prometheus" if self.instance["kind"] == "Prometheus" else "prometheus-agent"
        return {"app.kubernetes.io/name": name, "operator.prometheus.io/name": name_of(self.instance)}

    def _endpoint_resources(self) -> list[str]:
        uses_slices = self.instance["spec"].get("serviceDiscoveryRole") == "EndpointSlice"
        return ["endpointslices.discovery.k8s.io" if uses_slices else "endpoints"]

    def _how_to_grant(self, account: access.ServiceAccount, resources: Sequence[str]) -> str:
        if self._home == openshift.PLATFORM:
            return openshift.advice(self.instances(self.workspace.cluster, self.workspace.config).values())
        return super()._how_to_grant(account, resources)

    def is_only_source_of(self, url: str) -> bool:
        if "metadata" not in self.instance:
            return False
        if self._home in openshift.NAMESPACES:
            return openshift.is_thanos_querier(url)
        if self.instance["spec"].get("enableRemoteWriteReceiver") or self.instance["spec"].get("enableOTLPReceiver"):
            return False
        service = services.at(self.workspace.cluster, url, self._home)
        if not service or service["metadata"]["namespace"] != self._home:
            return False
        labels = self._pod_labels().items()
        pods = services.pods_of(self.workspace.cluster, service)
        return any(labels <= pod["metadata"].get("labels", {}).items() for pod in pods)

    def require_controller(self) -> None:
        """Raise NoController if the operator has no pod. Prometheus runs on without it, but misses new monitors."""
        if not self.workspace.cluster.list("/api/v1/pods", labelSelector=OPERATOR_PODS):
            raise NoController(
                self.name, "a new PodMonitor or ServiceMonitor had no effect, and no operator pod was found"
            )

    def request_scraping(self, selector: dict[str, str]) -> Json:
        """Create a PodMonitor, or a Service and a ServiceMonitor, that this Prometheus selects."""
        self._create_monitor("monitor", selector)
        return {}

    def urls(self) -> list[str]:
        """Return the URL of one ready pod of each of this Prometheus' shards, or of the API that fronts it."""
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
        if prometheus["kind"] != "Prometheus":
            return self._remote_urls()
        if self._home in openshift.NAMESPACES and openshift.is_platform(self.workspace.cluster):
            return [openshift.query_url(self.workspace)]
        if spec.get("listenLocal") or spec.get("web", {}).get("tlsConfig"):
            raise Inconclusive(
                f"{self._title} cannot be queried from a pod over plain HTTP, because it listens only on localhost "
                "or uses TLS. Set monitoring.url in the config to a query URL"
            )
        selector = label_selector(self._pod_labels())
        pods = self.workspace.cluster.list(f"/api/v1/namespaces/{self._home}/pods", labelSelector=selector)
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
