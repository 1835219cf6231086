"""The interface that each AI operator's adapter implements."""

from abc import ABC, abstractmethod
from typing import ClassVar

from aiconform.config.base import Text
from aiconform.config.operator import Ready
from aiconform.framework import pod_settings
from aiconform.framework.network_policies import Connection
from aiconform.kube.objects import Json, label_selector, name_of
from aiconform.providers.base import Provider, ProviderSettings

# A service mesh's sidecar would keep a job's pod from ever ending.
NO_SIDECAR = {"sidecar.istio.io/inject": "false"}


class OperatorSettings(ProviderSettings):
    """The settings of a built-in operator."""

    pod_labels: dict[Text, str] = {}
    """The labels of the operator's own pods, if they are not the usual ones."""


class Operator(Provider, ABC):
    """An adapter for one operator: how to find its pods, and how to write a valid and an invalid custom resource."""

    Settings: ClassVar[type[OperatorSettings]] = OperatorSettings
    CHILD_LABEL: ClassVar[str]  # the label that has a custom resource's name on that resource's pods
    DENIAL_MESSAGE: ClassVar[str] = ""  # part of its webhook's message when it rejects the invalid resource
    running: tuple[Ready, ...] = ()  # its resource has one of these while the program runs; empty if unknown
    workers: int | None = None  # how many pods of its resource run the program; None if unknown
    webhook_advice = "Install its webhook configurations, which its own manifests include"

    def pods(self) -> list[Json]:
        """Return the operator's own pods, from all namespaces."""
        labels = self.Settings.read(self.workspace.config, self.KEY).pod_labels
        return self.workspace.cluster.list("/api/v1/pods", labelSelector=label_selector(labels) or self.POD_SELECTOR)

    def own_pods(self) -> list[Json]:
        return [pod for pod in self.pods() if pod.get("status", {}).get("phase") == "Running"]

    @property
    def labels_key(self) -> str:
        """The config key that sets the labels of the operator's own pods."""
        return f"products.{self.KEY}.podLabels"

    @property
    def hidden_pods_advice(self) -> str:
        """What to do if the operator acts, but its pods are not found."""
        return (
            f"If they have other labels, set {self.labels_key} in the config. If the platform hides "
            "them, install another operator too, such as Kubeflow Trainer: the test plan asks to see running pods"
        )

    def kind(self) -> Json:
        """Return the apiVersion and kind of its custom resource."""
        return {"apiVersion": self.api_version, "kind": self.API[1]}

    def pod_metadata(self) -> Json:
        """Return its pods' labels and annotations, for a resource that takes them elsewhere than in a pod template.

        The workspace adds them to each pod template.
        """
        probe = self.workspace.config.probe
        return {"labels": probe.labels | NO_SIDECAR, "annotations": pod_settings.annotations(probe)}

    def connections(self, resource: Json) -> list[Connection]:
        """Return the connections between pods that a custom resource needs, for finding a policy that blocks one."""
        return []

    def prepare(self, pod_spec: Json) -> None:
        """Create the objects that its custom resources refer to."""

    def is_cache_stale(self, denial: str) -> bool:
        """Return whether a webhook's denial means only that it has not yet seen what `prepare` created."""
        return False

    @property
    def other_webhook_advice(self) -> str:
        """What to do if something other than the operator's webhook rejects the invalid resource."""
        return f"Exempt namespace {self.workspace.namespace} from that check, or test another operator"

    @abstractmethod
    def resource(self, name: str, pod_spec: Json, *, valid: bool = True) -> Json:
        """Return a custom resource that runs the pod's command.

        With `valid=False`, it fits the CRD's schema, but the operator's webhook must reject it.
        """

    def short_job(self, name: str, pod_spec: Json) -> Json | None:
        """Return a custom resource whose work ends at once, if the status reports only the end of the work."""
        return None

    def children(self, resource: Json) -> str:
        """Return the label selector of a custom resource's pods."""
        return f"{self.CHILD_LABEL}={name_of(resource)}"

    def is_helper_pod(self, resource: Json, pod_name: str) -> bool:
        """Return whether a pod runs the operator's own code for a custom resource, and may be deleted by it."""
        return False


def template(pod_spec: Json, **container: object) -> Json:
    """Return a pod template, with these fields of its container replaced."""
    spec = pod_spec | {"containers": [pod_spec["containers"][0] | container]}
    return {"metadata": {"labels": NO_SIDECAR}, "spec": spec}
