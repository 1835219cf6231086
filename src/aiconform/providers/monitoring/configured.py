"""Support for a monitoring system that the user describes in the config."""

from collections.abc import Sequence

from aiconform.documents import overlay
from aiconform.errors import Inconclusive
from aiconform.framework.network_policies import Peer
from aiconform.framework.workspace import Workspace
from aiconform.kube.objects import Json
from aiconform.providers.monitoring import amazon, services
from aiconform.providers.monitoring.annotations import Annotations
from aiconform.providers.monitoring.base import Monitoring
from aiconform.providers.monitoring.query import NeedsUrl


class Configured(Monitoring):
    """The monitoring system at `monitoring.url`, or the one that a metrics adapter reads.

    Unless the config says how it discovers pods, every installed product is asked to scrape them.
    """

    KEY = "described"
    NAME = "the monitoring system"

    def __init__(self, workspace: Workspace, systems: Sequence[Monitoring], url: str | None = None) -> None:
        """`url` is where the series are read, if not at `monitoring.url`. It is "" if that is unknown."""
        super().__init__(workspace)
        self._url = self.settings.url or "" if url is None else url
        self._detected = list(systems)
        chosen = workspace.config.use.monitoring
        if chosen and not systems and not self._is_described:
            raise Inconclusive(f"the config sets use.monitoring to {chosen}, but that product is not installed")
        self._systems = list(systems)
        if not chosen:
            self._systems.append(Annotations(workspace))
        # Only the user can confirm, with use.monitoring, that the URL belongs to a product that was detected.
        self.guesses = not chosen

    def namespace_labels(self) -> dict[str, str]:
        """Return the namespace labels that some system needs and that make no system ignore the namespace.

        On OpenShift, the platform's Prometheus needs a label that the Prometheus for user workloads excludes.
        A system that RBAC keeps out gives way to the others. It still gets its labels, since a RoleBinding may follow.
        """
        if self._is_described:
            return {}
        systems = [system for system in self._detected if not system.rbac_problem()] or self._detected
        kept_out = [system for system in self._detected if system not in systems]
        labels = {}
        for system in reversed([*systems, *kept_out]):  # so that the first system's value wins
            for key, value in system.namespace_labels().items():
                if not any(other.ignores_namespace_label(key, value) for other in systems):
                    labels[key] = value
        return labels

    def scrapers(self) -> list[Peer]:
        return [
            peer for system in self._sources() or self._detected for peer in system.scrapers()
        ] or super().scrapers()

    def own_pods(self) -> list[Json]:
        """Return the pods behind the URL. A system that was only detected need not be the one that answers there."""
        service = services.at(self.workspace.cluster, self._url)
        return services.pods_of(self.workspace.cluster, service) if service else []

    def _sources(self) -> list[Monitoring]:
        """Return the detected systems that are known to feed the query API, if any are."""
        return [system for system in self._detected if system.is_only_source_of(self._url)]

    def rbac_problem(self) -> str:
        """Return a problem only if it holds for every system that can be behind the query API."""
        is_chosen = self.workspace.config.use.monitoring and not self._is_described
        problems = [system.rbac_problem() for system in self._sources() or (self._detected if is_chosen else [])]
        return problems[0] if problems and all(problems) else ""

    def possible_rbac_problem(self) -> str:
        if self._sources():
            return self.rbac_problem()
        return next(filter(None, (system.rbac_problem() for system in self._detected)), "")

    def request_scraping(self, selector: dict[str, str]) -> Json:
        """Ask every system to scrape the selected pods, and return their combined pod patch."""
        pod_patch: Json = {}
        for system in self._systems:
            try:
                pod_patch = overlay(pod_patch, system.request_scraping(selector))
            except Inconclusive as error:  # the URL may belong to one of the other systems
                self.workspace.observe(f"{system.name} could not be asked to scrape the test pods: {error}")
                self.guesses = True
        return pod_patch

    def urls(self) -> list[str]:
        url = str(self.settings.url)
        base = amazon.workspace_url(url)
        if base and (path := url.removeprefix(base).rstrip("/")):
            raise NeedsUrl(
                f"monitoring.url in the config ends in {path}, but {amazon.NAME} is queried at the workspace's own "
                f"URL. Set it to {base}",
                why="The workspace's URL, to which aiconform adds /api/v1/query.",
                settings={"url": base},
            )
        return [url]
