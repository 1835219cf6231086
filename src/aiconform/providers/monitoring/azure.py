"""Azure Monitor's managed Prometheus. It has the Prometheus Operator's monitors, in a group of its own."""

from aiconform.kube.objects import Json
from aiconform.providers.monitoring.base import Monitoring
from aiconform.suite import manifest


class Azure(Monitoring):
    KEY, NAME, API = "azure", "Azure's managed Prometheus", ("azmonitoring.coreos.com", "PodMonitor", ("v1",))

    def announce(self, selector: dict[str, str]) -> Json:
        self.workspace.create(manifest("monitoring/azure", selector=selector))
        return {}
