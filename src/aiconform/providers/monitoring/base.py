"""What the suite needs of a monitoring system."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from aiconform.config import Config
from aiconform.documents import fill, overlay
from aiconform.errors import Inconclusive
from aiconform.framework.labels import ROLE
from aiconform.framework.workspace import Workspace
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json
from aiconform.probes.model_server import PORT
from aiconform.probes.pods import Probes
from aiconform.providers.base import Provider
from aiconform.providers.monitoring import query
from aiconform.providers.monitoring.query import Series


class Monitoring(Provider, ABC):
    guesses = False  # whether the suite only assumes how it discovers workloads

    def __init__(self, workspace: Workspace, instance: Json | None = None) -> None:
        super().__init__(workspace)
        self.settings, self.instance = workspace.config.monitoring, instance or {}

    @classmethod
    def instances(cls, cluster: Cluster, config: Config) -> dict[str, Json]:
        """Each installation by its name, with the object that it was found by."""
        return {cls.NAME: {}} if cls.is_installed(cluster) else {}

    @property
    def _is_described(self) -> bool:
        return bool(self.settings.pod or self.settings.objects)

    @property
    def is_guess(self) -> bool:
        """If so, a workload that is not discovered is not the platform's failure."""
        return self.guesses and not self._is_described

    def namespace_labels(self) -> dict[str, str]:
        return {}

    def ignores_namespace_label(self, key: str, value: str) -> bool:
        """Whether it ignores a namespace that has this label."""
        return False

    def require_controller(self) -> None:
        """Asked when a workload is not discovered."""

    @abstractmethod
    def request_scraping(self, selector: dict[str, str]) -> Json:
        """Asks in this system's own way for these pods to be scraped, and returns what to merge into them."""

    def urls(self) -> list[str]:
        """Its query APIs, as a pod reaches them. Together they have all of its series."""
        raise Inconclusive(f"{self.name} is queried outside the cluster: set monitoring.url and monitoring.tokenEnv")

    def expose(self, role: str) -> Json:
        """Asks for pods of this role to be scraped, and returns what to merge into them."""
        selector = {ROLE: role}
        if not self._is_described:
            return self.request_scraping(selector)
        values = {"selector": selector, "port": PORT, "portText": str(PORT)}
        for number, template in enumerate(self.settings.objects):
            self.workspace.create(overlay(fill(template, values), {"metadata": {"name": f"monitor-{number}"}}))
        return dict(fill(self.settings.pod, values))

    def watch(self, names: Sequence[str], nonce: str) -> Callable[[], list[Series]]:
        """Returns a function that gives these metrics' present series under the nonce."""
        return query.watch(Probes(self.workspace), self.urls(), names, nonce)
