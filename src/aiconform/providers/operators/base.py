"""What the suite needs of an operator."""

from abc import ABC, abstractmethod
from typing import ClassVar

from aiconform.config.base import Text
from aiconform.kube.objects import Json, label_selector, name_of
from aiconform.providers.base import Provider, ProviderSettings

# A mesh's sidecar would keep a job's pod from ever ending.
NO_SIDECAR = {"sidecar.istio.io/inject": "false"}


class OperatorSettings(ProviderSettings):
    pod_labels: dict[Text, str] = {}
    """The labels of the operator's own pods, if they are not the usual ones."""


class Operator(Provider, ABC):
    Settings: ClassVar[type[OperatorSettings]] = OperatorSettings
    POD_SELECTOR: ClassVar[str]  # matches its pods, as its manifests and its chart label them
    CHILD_LABEL: ClassVar[str]  # holds a resource's name on its pods
    DENIAL_MESSAGE: ClassVar[str] = ""  # part of what its webhook says of the invalid resource
    webhook_advice = "Install its webhook configurations, which its own manifests include"

    def pods(self) -> list[Json]:
        labels = self.Settings.read(self.workspace.config, self.KEY).pod_labels
        return self.workspace.cluster.list("/api/v1/pods", labelSelector=label_selector(labels) or self.POD_SELECTOR)

    @property
    def labels_key(self) -> str:
        """The config key that says where its pods are."""
        return f"products.{self.KEY}.podLabels"

    def kind(self) -> Json:
        """The apiVersion and kind of its resource."""
        return {"apiVersion": self.api_version, "kind": self.API[1]}

    def prepare(self, pod_spec: Json) -> None:
        """Creates what its resources refer to."""

    @abstractmethod
    def resource(self, name: str, pod_spec: Json, *, valid: bool = True) -> Json:
        """A resource that runs the pod's command. The invalid one passes the schema, and its webhook must refuse it."""

    def children(self, resource: Json) -> str:
        """The label selector of a resource's pods."""
        return f"{self.CHILD_LABEL}={name_of(resource)}"


def template(pod_spec: Json, **container: object) -> Json:
    """A pod template, with these fields of its container replaced."""
    spec = pod_spec | {"containers": [pod_spec["containers"][0] | container]}
    return {"metadata": {"labels": NO_SIDECAR}, "spec": spec}
