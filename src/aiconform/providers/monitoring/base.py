"""The interface that every monitoring provider implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

from aiconform.config import Config
from aiconform.documents import fill, overlay
from aiconform.errors import Inconclusive
from aiconform.framework.labels import ROLE
from aiconform.framework.network_policies import Peer
from aiconform.framework.workspace import Workspace
from aiconform.kube import pod_lookup
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, label_selector
from aiconform.kube.wait import NotYet
from aiconform.probes.model_server import PORT
from aiconform.probes.pods import Probes
from aiconform.providers.base import Provider
from aiconform.providers.monitoring import query
from aiconform.providers.monitoring.query import Series


class Monitoring(Provider, ABC):
    """A monitoring system that can be asked to scrape pods, and queried for the result."""

    guesses = False  # whether the suite has to guess how this system discovers pods
    guessed_url = ""  # set by `urls` if the API that it found may not have all of this system's series
    QUERY_PARAMETERS: ClassVar[Mapping[str, str]] = {}

    def __init__(self, workspace: Workspace, instance: Json | None = None) -> None:
        super().__init__(workspace)
        self.settings = workspace.config.monitoring
        self.instance = instance or {}

    @classmethod
    def instances(cls, cluster: Cluster, config: Config) -> dict[str, Json]:
        """Return each installation's display name, with the Kubernetes object by which it was found."""
        return {cls.NAME: {}} if cls.is_installed(cluster) else {}

    @property
    def _is_described(self) -> bool:
        """Whether the config says how to get pods scraped."""
        return bool(self.settings.pod or self.settings.objects)

    @property
    def is_guess(self) -> bool:
        """Whether the way to get pods scraped is a guess. If so, an undiscovered pod does not fail the platform."""
        return self.guesses and not self._is_described

    def namespace_labels(self) -> dict[str, str]:
        """Return the labels that a namespace needs for this system to scrape its pods."""
        return {}

    def ignores_namespace_label(self, key: str, value: str) -> bool:
        """Return whether this system ignores a namespace that has this label."""
        return False

    def require_controller(self) -> None:
        """Raise NoController if this system's controller is not running. Called when a pod is not discovered."""

    def scrapers(self) -> list[Peer]:
        """Return the pods that scrape for this system, as far as they are known."""
        return [Peer(self.name)]

    def own_pods(self) -> list[Json]:
        cluster = self.workspace.cluster
        selectors = [(label_selector(dict(peer.labels)), peer.namespace or "") for peer in self.scrapers()]
        return [pod for selector, namespace in selectors for pod in pod_lookup.matching(cluster, [selector], namespace)]

    def is_only_source_of(self, url: str) -> bool:
        """Return whether the query API at this URL is known to depend on this system's scraping."""
        return False

    def require_selectors(self) -> None:
        """Raise Inconclusive if this system's settings leave no way to ask it to scrape pods. It only reads."""

    def rbac_problem(self) -> str:
        """Return why RBAC keeps this system from discovering the test pods, and what to do, or else ""."""
        return ""

    def possible_rbac_problem(self) -> str:
        """Return an RBAC problem that may explain why the test pods were not discovered, or else ""."""
        return self.rbac_problem()

    def require_rbac(self) -> None:
        """Raise Inconclusive if RBAC keeps this system from discovering the test pods."""
        workspace = self.workspace
        workspace.run_namespace.ensure()

        def is_allowed() -> None:
            if problem := self.rbac_problem():
                raise NotYet(problem, Inconclusive(problem))

        # Some platforms add a RoleBinding to each namespace soon after it is created.
        seconds = workspace.timeouts.quiet if workspace.run_namespace.is_owned() else 0
        workspace.wait(f"{self.name} to be allowed to discover pods in the test namespace", is_allowed, seconds)

    @abstractmethod
    def request_scraping(self, selector: dict[str, str]) -> Json:
        """Ask this system, in its own way, to scrape the selected pods. Return the patch that those pods need."""

    def urls(self) -> list[str]:
        """Return the URLs at which a pod can query this system. Together they cover all of its series."""
        raise Inconclusive(
            f"no query API for {self.name} was found inside the cluster. In the config, set monitoring.url to its "
            "query URL, and monitoring.tokenEnv to the environment variable that holds a bearer token"
        )

    def expose(self, role: str) -> Json:
        """Get the pods of this role scraped, as the config says or else in this system's way. Return their patch."""
        selector = {ROLE: role}
        if not self._is_described:
            return self.request_scraping(selector)
        values = {"selector": selector, "port": PORT, "portText": str(PORT)}
        for number, template in enumerate(self.settings.objects):
            self.workspace.create(overlay(fill(template, values), {"metadata": {"name": f"monitor-{number}"}}))
        return dict(fill(self.settings.pod, values))

    def watch(self, names: Sequence[str], nonce: str) -> Callable[[], list[Series]]:
        """Return a function that queries the current series of these metrics that are labelled with the nonce."""
        return query.watch(Probes(self.workspace), self.urls(), names, nonce, self.QUERY_PARAMETERS)
