"""Support for VictoriaMetrics' operator."""

from collections.abc import Sequence
from urllib.parse import quote

from aiconform.config import Config
from aiconform.errors import Inconclusive, NoController
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, label_selector, name_of
from aiconform.kube.permissions import LIST, MANAGE, cluster_wide
from aiconform.providers.monitoring import access, services
from aiconform.providers.monitoring.collector import Collector, labels_for_each

GROUP = "operator.victoriametrics.com"


def _scrapes(obj: Json) -> bool:
    """Return whether a VMAgent or VMSingle scrapes. By default an agent does, and a VMSingle does not."""
    return not obj["spec"].get("ingestOnlyMode", obj["kind"] == "VMSingle")


def _with_prometheus_selectors(obj: Json) -> Json:
    """Return a collector's selectors as a Prometheus object would have them.

    Here an omitted selector matches everything, unless both of a pair are omitted and selectAllByDefault is off.
    """
    spec = obj["spec"]
    selectors = {}
    for kind in ("pod",) if spec.get("daemonSetMode") else ("pod", "service"):
        selector = spec.get(f"{kind}ScrapeSelector")
        namespace_selector = spec.get(f"{kind}ScrapeNamespaceSelector")
        if selector is None and namespace_selector is None:
            if not spec.get("selectAllByDefault"):
                continue
            namespace_selector = {}
        selectors[f"{kind}MonitorSelector"] = selector or {}
        selectors[f"{kind}MonitorNamespaceSelector"] = namespace_selector
    return {"metadata": obj["metadata"], "spec": selectors}


class VictoriaMetrics(Collector):
    """One VMAgent, or one VMSingle that scrapes by itself."""

    KEY = "victoriaMetrics"
    NAME = "VictoriaMetrics"
    API = (GROUP, "VMPodScrape", ("v1beta1",))
    PERMISSIONS = (
        *cluster_wide(GROUP, "vmagents vmsingles", LIST),
        *cluster_wide(GROUP, "vmpodscrapes vmservicescrapes", MANAGE),  # an agent may read only its own namespace
        *access.PERMISSIONS,
    )
    # The operator also copies each PodMonitor and ServiceMonitor, with its labels, and never deletes the copy.
    CLUSTER_KINDS = ((GROUP, "VMPodScrape"), (GROUP, "VMServiceScrape"))
    KINDS = ("VMAgent", "VMSingle")
    MONITORS = "VMPodScrape or VMServiceScrape"
    HOW_TO_SELECT = "Set its spec.selectAllByDefault to true, or give it a spec.podScrapeSelector"
    QUERY_PARAMETERS = {"latency_offset": "1ms"}  # by default, a query does not see the last 30 s

    _scrape: Json | None = None

    @classmethod
    def setup_labels(cls, cluster: Cluster, settings: Config) -> dict[str, str]:
        found = cls.instances(cluster, settings).values()
        return labels_for_each([_with_prometheus_selectors(obj) for obj in found if "spec" in obj])

    @classmethod
    def _by_name(cls, found: Sequence[Json]) -> dict[str, Json]:
        return {
            f"{cls.NAME} ({obj['kind']} {obj['metadata']['namespace']}/{name_of(obj)})": obj
            for obj in found
            if "spec" in obj and _scrapes(obj)
        }

    def _as_prometheus(self) -> Json:
        return _with_prometheus_selectors(self.instance)

    def _service_account(self) -> str | None:
        spec = self.instance["spec"]
        if spec.get("apiServerConfig") or spec.get("aPIServerConfig"):  # the second is its name in older releases
            return None
        prefix = "" if spec.get("useLegacyNaming") else f"{self.instance['kind'].lower()}-"
        return spec.get("serviceAccountName") or f"{prefix}{name_of(self.instance)}"

    def _pod_labels(self) -> dict[str, str]:
        name = self.instance["kind"].lower()
        return {"app.kubernetes.io/name": name, "app.kubernetes.io/instance": name_of(self.instance)}

    def request_scraping(self, selector: dict[str, str]) -> Json:
        """Create a VMPodScrape, or a Service and a VMServiceScrape, that this collector selects."""
        self._scrape = self._create_monitor("scrape", selector)
        return {}

    def require_controller(self) -> None:
        """Raise Inconclusive unless the operator has added the scrape object to a collector's configuration."""
        if not self._scrape:
            return
        title = f"{self._scrape['kind']} {name_of(self._scrape)}"
        status = self.workspace.read(self._scrape).get("status")
        if not status:
            raise NoController(
                self.name, f"{title} has no status. Check that the operator runs, and that it watches all namespaces"
            )
        if status.get("updateStatus") == "failed":
            raise Inconclusive(f"VictoriaMetrics' operator rejected {title}: {status.get('reason')}")

    def urls(self) -> list[str]:
        """Return the URL of the VMSingle or the VMCluster that has this collector's series."""
        if "error" in self.instance:
            raise Inconclusive(
                f"VMAgent and VMSingle objects cannot be listed: {self.instance['error']}. "
                "Grant the RBAC permission to list them, or set monitoring.url in the config"
            )
        if not self.instance:
            raise NoController(self.name, "there is no VMAgent that scrapes. Create one")
        cluster = self.workspace.cluster
        selector = label_selector(self._pod_labels())
        if not cluster.list(f"/api/v1/namespaces/{self._home}/pods", labelSelector=selector):
            raise NoController(self.name, f"{self._title} has no pods")
        if self.instance["kind"] == "VMAgent":
            return self._remote_urls()
        flags = self.instance["spec"].get("extraArgs") or {}
        prefix = quote(f"/{flags.get('http.pathPrefix', '').strip('/')}").rstrip("/")
        for service in cluster.list(f"/api/v1/namespaces/{self._home}/services", labelSelector=selector):
            for port in service["spec"].get("ports") or []:
                if port.get("name") == "http" and flags.get("tls") != "true":
                    return [services.url_of(service, port["port"]) + prefix]
        return super().urls()
