"""Google Cloud's managed Prometheus."""

from aiconform.kube.objects import Json, host_port, is_true
from aiconform.kube.permissions import (
    MANAGE,
    in_namespace,
)
from aiconform.kube.wait import NotYet
from aiconform.providers.monitoring.base import Monitoring
from aiconform.suite import manifest


class Google(Monitoring):
    KEY = "google"
    NAME = "Google's managed Prometheus"
    API = ("monitoring.googleapis.com", "PodMonitoring", ("v1",))
    PERMISSIONS = in_namespace("monitoring.googleapis.com", "podmonitorings", MANAGE)

    def request_scraping(self, selector: dict[str, str]) -> Json:
        monitor = self.workspace.create(manifest("monitoring/google", selector=selector))

        def noticed() -> None:
            if not self.workspace.read(monitor).get("status", {}).get("conditions"):
                raise NotYet("it has no status")

        self.await_controller("a PodMonitoring to be configured", noticed)
        return {}

    def urls(self) -> list[str]:
        """Its optional frontend adds Google's credentials to a query."""
        for pod in self.workspace.cluster.list("/api/v1/pods", labelSelector="app=frontend"):
            if (
                is_true(pod["status"], "Ready")
                and "prometheus-engine/frontend" in pod["spec"]["containers"][0]["image"]
            ):
                return [f"http://{host_port(pod['status']['podIP'], 9090)}"]
        return super().urls()
