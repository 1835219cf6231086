"""Support for a Prometheus that runs without the Prometheus Operator."""

from aiconform.config import Config
from aiconform.errors import Inconclusive
from aiconform.framework.labels import ROLE
from aiconform.framework.network_policies import Peer
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, name_of
from aiconform.probes.model_server import PORT
from aiconform.providers.monitoring import access, services
from aiconform.providers.monitoring.base import Monitoring
from aiconform.suite import manifest

ANNOTATIONS = {"prometheus.io/scrape": "true", "prometheus.io/port": str(PORT), "prometheus.io/path": "/metrics"}
SERVICES = (
    {"labelSelector": "app.kubernetes.io/name=prometheus,app.kubernetes.io/component=server"},  # the community chart
    {"fieldSelector": "metadata.name=prometheus"},
    {"fieldSelector": "metadata.name=prometheus-server"},
)


class Annotations(Monitoring):
    """A Prometheus that is assumed to scrape the pods or the Services that have prometheus.io annotations."""

    KEY = "annotations"
    NAME = "Prometheus"
    PERMISSIONS = access.PERMISSIONS
    guesses = True

    @classmethod
    def instances(cls, cluster: Cluster, config: Config) -> dict[str, Json]:
        """Return each Service that looks like a Prometheus server, by display name."""
        if config.monitoring.url:  # annotations need nothing installed
            return {cls.NAME: {}} if config.use.monitoring else {}
        found = {}
        for query in SERVICES:
            for service in cluster.list("/api/v1/services", **query):
                if service["spec"].get("ports"):
                    found[f"Prometheus at {service['metadata']['namespace']}/{name_of(service)}"] = service
        return found

    @property
    def is_guess(self) -> bool:
        return super().is_guess and not self.workspace.config.use.monitoring

    def scrapers(self) -> list[Peer]:
        if not self.instance.get("spec", {}).get("selector"):
            return super().scrapers()
        return [Peer.of(self.instance, f"Prometheus {name_of(self.instance)}")]

    def possible_rbac_problem(self) -> str:
        """Return the problem of its ServiceAccount, though it may use a kubeconfig or be fed by an agent."""
        pods = services.pods_of(self.workspace.cluster, self.instance) if self.instance else []
        if not pods:
            return ""
        name = pods[0]["spec"].get("serviceAccountName") or "default"
        account = access.ServiceAccount(pods[0]["metadata"]["namespace"], name)
        if not access.cannot_list(self.workspace, account, ["pods"]):
            return ""
        return (
            f"Prometheus' ServiceAccount {account} has no RBAC permission to list pods in the test namespace. "
            f"{access.how_to_grant(self.workspace, account, ['pods', 'services', 'endpoints'])}"
        )

    def request_scraping(self, selector: dict[str, str]) -> Json:
        """Annotate both the pods and a Service, since some scrape configs look at only one of the two."""
        service = manifest("service", name="annotated", role=selector[ROLE], port=PORT)
        service["metadata"]["annotations"] = dict(ANNOTATIONS)
        try:
            self.workspace.create(service)
        except Inconclusive as error:
            self.workspace.observe(f"only the pods have prometheus.io annotations: {error}")
        return {"metadata": {"annotations": dict(ANNOTATIONS)}}

    def urls(self) -> list[str]:
        """Return the Service's URL, at the port for Prometheus' default 9090 or else at its first port."""
        ports = self.instance["spec"]["ports"]
        port = next((each for each in ports if 9090 in (each["port"], each.get("targetPort"))), ports[0])["port"]
        return [services.url_of(self.instance, port)]
