"""What a config can say. It only overrides, and supplies what cannot be detected."""

from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints, model_validator

from aiconform.config.accelerators import Accelerator, DraOffer, built_in_accelerators
from aiconform.config.addons import (
    RAY_IMAGE,
    ClusterAutoscaling,
    Exporter,
    Gang,
    Gateway,
    Kubeflow,
    Monitoring,
    Operator,
    PodAutoscaling,
    Products,
    Use,
)
from aiconform.config.base import Name, Namespace, Product, Seconds, Section, Text, UnknownKey
from aiconform.config.capabilities import Composable, DisaggregatedInference, InferenceIngress, Networking, Sandbox
from aiconform.documents import overlay

__all__ = [
    "DEFAULT_IMAGE",
    "RAY_IMAGE",
    "Accelerator",
    "ClusterAutoscaling",
    "Config",
    "DraOffer",
    "Exporter",
    "Gang",
    "InCluster",
    "Monitoring",
    "Operator",
    "Product",
    "Timeouts",
    "UnknownKey",
    "built_in_accelerators",
]
DEFAULT_IMAGE = "python:3.12-slim"


class Timeouts(Section):
    """Every deadline, in seconds. The defaults suit stock clouds."""

    api: Seconds = 60
    pod_start: Seconds = 600
    release: Seconds = 180
    lease: Seconds = 3600
    controller: Seconds = 60
    gateway: Seconds = 600
    route: Seconds = 600
    traffic: Seconds = 300
    gang: Seconds = 300
    quiet: Seconds = 15
    scale_up: Seconds = 1200
    scale_down: Seconds = 1800
    discovery: Seconds = 900
    metric: Seconds = 300
    reconcile: Seconds = 300
    attach: Seconds = 900
    grace: Seconds = 45
    sweep: Seconds = 120


class Toleration(Section):
    key: str | None = None
    operator: Literal["Exists", "Equal"] = "Equal"
    value: str | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None


class Probe(Section):
    image: Text = DEFAULT_IMAGE
    tolerations: list[Toleration] = []
    node_selector: dict[str, str] = {}
    runtime_class: Name | None = None
    default_runtime_class: Name | None = None
    run_as_user: int | None = Field(default=None, ge=1)
    unusable_runtime_classes: dict[str, Text] = {}
    supplemental_groups: list[int] = []
    max_nodes: int = Field(default=8, ge=1)


class Images(Section):
    registry: Annotated[str, StringConstraints(pattern=r"^[\w.\[\]:-]+(/[\w.-]+)*/?$")] | None = None
    pull_secrets: list[Annotated[str, StringConstraints(pattern=r"^([a-z0-9-]+/)?[a-z0-9][a-z0-9.-]*$")]] = []


class InCluster(Section):
    image: Text | None = None


class Config(Section):
    namespace: Namespace | None = None
    images: Images = Images()
    in_cluster: InCluster = InCluster()
    not_applicable: dict[str, Text] = {}
    accelerators: list[Accelerator] = []
    probe: Probe = Probe()
    gateway: Gateway = Gateway()
    gang: Gang | None = None
    cluster_autoscaling: ClusterAutoscaling | None = None
    pod_autoscaling: PodAutoscaling = PodAutoscaling()
    monitoring: Monitoring = Monitoring()
    exporters: list[Exporter] = []
    operator: Operator | None = None
    sandbox: Sandbox = Sandbox()
    networking: Networking = Networking()
    inference_ingress: InferenceIngress = InferenceIngress()
    disaggregated_inference: DisaggregatedInference | None = None
    composable: Composable = Composable()
    use: Use = Use()
    products: Products = Products()
    kubeflow: Kubeflow = Kubeflow()
    timeouts: Timeouts = Timeouts()

    @model_validator(mode="before")
    @classmethod
    def _one_namespace(cls, data: Any) -> Any:
        """Whoever provides a namespace may have rights in no other."""
        if isinstance(data, dict) and data.get("namespace"):
            return data | {"kubeflow": overlay({"namespace": data["namespace"]}, data.get("kubeflow"))}
        return data
