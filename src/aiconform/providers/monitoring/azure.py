"""Support for Azure Monitor's managed Prometheus."""

from aiconform.kube.objects import Json
from aiconform.kube.permissions import MANAGE, in_namespace
from aiconform.providers.monitoring.base import Monitoring
from aiconform.suite import manifest


class Azure(Monitoring):
    """Azure's managed Prometheus, which uses the Prometheus Operator's PodMonitor in an API group of its own."""

    KEY = "azure"
    NAME = "Azure's managed Prometheus"
    API = ("azmonitoring.coreos.com", "PodMonitor", ("v1",))
    PERMISSIONS = in_namespace("azmonitoring.coreos.com", "podmonitors", MANAGE)

    def request_scraping(self, selector: dict[str, str]) -> Json:
        self.workspace.create(manifest("monitoring/azure", selector=selector))
        return {}
