"""Support for a Prometheus that runs without the Prometheus Operator."""

from aiconform.config import Config
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, name_of
from aiconform.probes.model_server import PORT
from aiconform.providers.monitoring.base import Monitoring

ANNOTATIONS = {"prometheus.io/scrape": "true", "prometheus.io/port": str(PORT), "prometheus.io/path": "/metrics"}
SERVICES = (
    {"labelSelector": "app.kubernetes.io/name=prometheus,app.kubernetes.io/component=server"},  # the community chart
    {"fieldSelector": "metadata.name=prometheus"},
    {"fieldSelector": "metadata.name=prometheus-server"},
)


class Annotations(Monitoring):
    """A Prometheus that is assumed to follow the convention of scraping pods with prometheus.io annotations."""

    KEY = "annotations"
    NAME = "Prometheus"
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

    def request_scraping(self, selector: dict[str, str]) -> Json:
        return {"metadata": {"annotations": dict(ANNOTATIONS)}}

    def urls(self) -> list[str]:
        """Return the Service's URL, at the port for Prometheus' default 9090 or else at its first port."""
        ports = self.instance["spec"]["ports"]
        port = next((each for each in ports if 9090 in (each["port"], each.get("targetPort"))), ports[0])["port"]
        return [f"http://{name_of(self.instance)}.{self.instance['metadata']['namespace']}.svc:{port}"]
