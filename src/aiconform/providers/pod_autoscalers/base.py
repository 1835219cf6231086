"""What the suite needs of whatever feeds the HorizontalPodAutoscaler."""

from abc import ABC, abstractmethod

from aiconform.kube.objects import Json
from aiconform.providers.base import Provider


class Scaler(Provider, ABC):
    needs_monitoring = True  # whether the metric comes by way of the platform's monitoring

    @abstractmethod
    def attach(self, deployment: Json, target: int, most: int) -> Json:
        """Has the deployment scaled to `target` of the metric per pod. Returns the HorizontalPodAutoscaler."""
