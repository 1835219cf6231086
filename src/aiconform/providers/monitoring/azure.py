"""Support for Azure Monitor's managed Prometheus."""

from aiconform.errors import Inconclusive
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

    def urls(self) -> list[str]:
        raise Inconclusive(
            f"{self.name} is queried outside the cluster. In the config, set monitoring.url to the workspace's query "
            "endpoint, https://<name>.<region>.prometheus.monitor.azure.com, and monitoring.tokenEnv to an environment "
            "variable that holds a token from `az account get-access-token "
            "--resource https://prometheus.monitor.azure.com`"
        )
