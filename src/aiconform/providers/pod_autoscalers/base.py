"""The interface for products that serve a custom metric to a HorizontalPodAutoscaler."""

from abc import ABC, abstractmethod

from aiconform.kube.objects import Json
from aiconform.probes.pods import Probes
from aiconform.providers import monitoring
from aiconform.providers.base import Provider


class Scaler(Provider, ABC):
    """An adapter for one product that scales a Deployment on its queue depth metric."""

    needs_monitoring = True  # whether it gets the metric from the platform's monitoring system

    def rbac_problem(self) -> str:
        """Return why RBAC keeps the metric from reaching this product, and what to do, or else "". It only reads."""
        return ""

    def expose(self, probes: Probes, role: str) -> Json:
        """Get the pods of this role scraped, if this product needs that. Return the patch for those pods."""
        return monitoring.expose_to_all(probes, role) if self.needs_monitoring else {}

    def await_metric(self, pod: Json, nonce: str) -> None:
        """Wait until this product serves the metric of an exposed pod, whose series are labelled with `nonce`."""

    @abstractmethod
    def attach(self, deployment: Json, target: int, most: int) -> Json:
        """Autoscale the Deployment, and return its HorizontalPodAutoscaler.

        `target` is the metric's target value for each pod, and `most` is the maximum number of replicas.
        """
