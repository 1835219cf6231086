"""Support for Azure Monitor's managed Prometheus."""

from aiconform.kube.objects import Json
from aiconform.kube.permissions import MANAGE, in_namespace
from aiconform.providers.monitoring.base import Monitoring
from aiconform.providers.monitoring.query import NeedsUrl
from aiconform.suite import manifest

TOKEN_COMMAND = "az account get-access-token --resource https://prometheus.monitor.azure.com"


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
        raise NeedsUrl(
            f"{self.name} is queried outside the cluster. In the config, set monitoring.url to the workspace's query "
            "endpoint, https://<name>.<region>.prometheus.monitor.azure.com, and monitoring.tokenEnv to an environment "
            f"variable that holds a token from `{TOKEN_COMMAND}`",
            why="The query endpoint of your Azure Monitor workspace. For the token: "
            f"export AZURE_TOKEN=$({TOKEN_COMMAND} --query accessToken --output tsv)",
            settings={"url": "https://NAME.REGION.prometheus.monitor.azure.com", "tokenEnv": "AZURE_TOKEN"},
        )
