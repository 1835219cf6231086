"""The query URL in the config. Unless the config says how it finds workloads, every way that is installed is used."""

from collections.abc import Sequence

from aiconform.documents import overlay
from aiconform.errors import Inconclusive
from aiconform.framework.workspace import Workspace
from aiconform.kube.objects import Json
from aiconform.providers.monitoring.annotations import Annotations
from aiconform.providers.monitoring.base import Monitoring


class Configured(Monitoring):
    KEY, NAME = "described", "the monitoring system"

    def __init__(self, workspace: Workspace, systems: Sequence[Monitoring]) -> None:
        super().__init__(workspace)
        only = workspace.config.use.monitoring
        if only and not systems and not self._is_described:
            raise Inconclusive(f"the config names {only} under use, and it is not installed")
        # Only the user can say that the URL belongs to a system that was found.
        self._systems, self.guesses = [*systems, *[Annotations(workspace)] * (not only)], not only

    def namespace_labels(self) -> dict[str, str]:
        """OpenShift's own Prometheus wants the very label that the one for users' workloads shuns."""
        wanted = (label for system in reversed(self._systems) for label in system.namespace_labels().items())
        return dict(
            label for label in wanted if not any(system.ignores_namespace_label(*label) for system in self._systems)
        )

    def request_scraping(self, selector: dict[str, str]) -> Json:
        pod_patch: Json = {}
        for system in self._systems:
            try:
                pod_patch = overlay(pod_patch, system.request_scraping(selector))
            except Inconclusive as error:  # another may be the one that matters
                self.workspace.observe(f"not announced to {system.name}: {error}")
                self.guesses = True
        return pod_patch

    def urls(self) -> list[str]:
        return [str(self.settings.url)]
