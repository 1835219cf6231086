"""Support for Google Cloud's managed Prometheus."""

import re

from aiconform.framework.network_policies import Peer
from aiconform.kube.objects import Json, host_port, is_true, name_of
from aiconform.kube.permissions import MANAGE, in_namespace
from aiconform.kube.wait import NotYet
from aiconform.providers.monitoring import openshift
from aiconform.providers.monitoring.base import Monitoring
from aiconform.providers.monitoring.query import NeedsToken
from aiconform.suite import manifest


class Google(Monitoring):
    """Google Cloud Managed Service for Prometheus, which scrapes the pods that a PodMonitoring selects."""

    KEY = "google"
    NAME = "Google's managed Prometheus"
    API = ("monitoring.googleapis.com", "PodMonitoring", ("v1",))
    PERMISSIONS = in_namespace("monitoring.googleapis.com", "podmonitorings", MANAGE)

    def request_scraping(self, selector: dict[str, str]) -> Json:
        """Create a PodMonitoring, and wait until the controller reports a status for it."""
        monitor = self.workspace.create(manifest("monitoring/google", selector=selector))

        def has_status() -> None:
            if not self.workspace.read(monitor).get("status", {}).get("conditions"):
                raise NotYet("the PodMonitoring has no status conditions")

        self.await_controller(f"the controller to set the status of PodMonitoring {name_of(monitor)}", has_status)
        return {}

    def scrapers(self) -> list[Peer]:
        return [Peer("Google's collectors", labels={"app": "managed-prometheus-collector"})]

    def _project(self) -> str:
        """Return the Google Cloud project that the nodes are in, or ""."""
        for node in self.workspace.cluster.each("/api/v1/nodes"):
            if found := re.match(r"gce://([a-z0-9.:-]+)/", node.get("spec", {}).get("providerID", "")):
                return found[1]
        return ""

    def urls(self) -> list[str]:
        """Return the URL of the optional frontend pod, which adds Google's credentials, or else Cloud Monitoring's."""
        for pod in self.workspace.cluster.list("/api/v1/pods", labelSelector="app=frontend"):
            if (
                is_true(pod["status"], "Ready")
                and "prometheus-engine/frontend" in pod["spec"]["containers"][0]["image"]
            ):
                return [f"http://{host_port(pod['status']['podIP'], 9090)}"]
        project = self._project()
        if not project or openshift.is_platform(self.workspace.cluster):  # there, the token is Thanos Querier's
            return super().urls()
        if not self.settings.token_env:
            raise NeedsToken(self.name, "gcloud auth print-access-token", "GCP_TOKEN", "roles/monitoring.viewer")
        # The collectors can be configured to write to another project.
        self.guessed_url = f"https://monitoring.googleapis.com/v1/projects/{project}/location/global/prometheus"
        return [self.guessed_url]
