"""A Prometheus with a config of its own, which by convention scrapes annotated pods."""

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
    KEY, NAME = "annotations", "Prometheus"
    guesses = True

    @classmethod
    def instances(cls, cluster: Cluster, config: Config) -> dict[str, Json]:
        if config.monitoring.url:  # annotations need nothing installed
            return {cls.NAME: {}} if config.use.monitoring else {}
        services = (
            s for query in SERVICES for s in cluster.list("/api/v1/services", **query) if s["spec"].get("ports")
        )
        return {f"Prometheus at {s['metadata']['namespace']}/{name_of(s)}": s for s in services}

    @property
    def is_guess(self) -> bool:
        return super().is_guess and not self.workspace.config.use.monitoring

    def request_scraping(self, selector: dict[str, str]) -> Json:
        return {"metadata": {"annotations": dict(ANNOTATIONS)}}

    def urls(self) -> list[str]:
        ports = self.instance["spec"]["ports"]
        port = next((p for p in ports if 9090 in (p["port"], p.get("targetPort"))), ports[0])["port"]
        return [f"http://{name_of(self.instance)}.{self.instance['metadata']['namespace']}.svc:{port}"]
