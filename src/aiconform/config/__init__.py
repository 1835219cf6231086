"""The model of the config file. A config only overrides what is detected, and supplies what cannot be."""

import os
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, StringConstraints, model_validator

from aiconform.config.accelerators import Accelerator, DraOffer, built_in_accelerators
from aiconform.config.addons import ClusterAutoscaling, Gang, Kubeflow, Products, Use
from aiconform.config.base import Namespace, Product, Seconds, Section, Text, UnknownKey
from aiconform.config.capabilities import Composable, DisaggregatedInference, InferenceIngress, Networking, Sandbox
from aiconform.config.exporters import Exporter
from aiconform.config.gateway import Gateway
from aiconform.config.monitoring import Monitoring, PodAutoscaling
from aiconform.config.operator import Operator
from aiconform.config.probe import DEFAULT_IMAGE, Probe, Toleration
from aiconform.documents import overlay

__all__ = [
    "DEFAULT_IMAGE",
    "Accelerator",
    "ClusterAutoscaling",
    "Config",
    "DraOffer",
    "Exporter",
    "Gang",
    "InCluster",
    "Monitoring",
    "Operator",
    "Probe",
    "Product",
    "Timeouts",
    "Toleration",
    "UnknownKey",
    "built_in_accelerators",
]


class Timeouts(Section):
    """Every deadline, in seconds. The defaults suit stock clouds."""

    api: Seconds = 60
    """Retrying a request while the API server is down or busy."""
    pod_start: Seconds = 600
    """Scheduling a pod, pulling its image and starting it."""
    command: Seconds = 30
    """One run of an accelerator profile's `identityCommand`."""
    release: Seconds = 180
    """A pod terminating, and its device or quota becoming free."""
    lease: Seconds = 3600
    """Waiting for an accelerator while no other scenario of the run releases any."""
    controller: Seconds = 60
    """A product's controller first acting on an object."""
    gateway: Seconds = 600
    """A Gateway being accepted, and then getting an address."""
    route: Seconds = 600
    """A route being accepted, and then carrying traffic."""
    traffic: Seconds = 300
    """Sending one sample of requests."""
    gang: Seconds = 300
    """A gang scheduler acting or saying why it cannot, and the workers reaching each other."""
    quiet: Seconds = 15
    """The minimum time to watch a gang or a pod that must stay pending."""
    scale_up: Seconds = 1200
    """A new node arriving and running a pending pod."""
    scale_down: Seconds = 1800
    """The new node being removed."""
    discovery: Seconds = 900
    """Monitoring or a metrics API first showing a new workload."""
    metric: Seconds = 300
    """A known series, or the pod autoscaler, following a change."""
    reconcile: Seconds = 300
    """An operator acting on its resource."""
    attach: Seconds = 900
    """A composable device being attached or detached."""
    grace: Seconds = 45
    """How long a bad state, such as ImagePullBackOff, may last before a wait ends early."""
    sweep: Seconds = 120
    """The run's objects being deleted during cleanup."""


class Images(Section):
    """Where images are pulled from."""

    registry: Annotated[str, StringConstraints(pattern=r"^[\w.\[\]:-]+(/[\w.-]+)*/?$")] | None = None
    """A mirror, which is put before each default image's name."""
    pull_through_cache: bool = False
    """Whether `registry` is a cache of Docker Hub, which has the official images under `library/`."""
    pull_secrets: list[Annotated[str, StringConstraints(pattern=r"^([a-z0-9-]+/)?[a-z0-9][a-z0-9.-]*$")]] = []
    """Pull secrets. One given as `namespace/name` is copied to the run's namespace; a bare name must already be
    there."""

    @model_validator(mode="after")
    def _cache_is_named(self) -> Self:
        if self.pull_through_cache and not self.registry:
            raise ValueError("pullThroughCache needs registry, the address of the cache")
        return self


class InCluster(Section):
    """The settings of the Job that runs the suite in the cluster."""

    image: Text | None = None
    """The image of the Job."""


def _folder(path: Path) -> Path:
    if path == Path() or not str(path).isprintable():
        raise ValueError("expected the path of a folder")
    return Path(os.path.normpath(path))  # so that its last part is its name


class Config(Section):
    """The whole config file."""

    namespace: Namespace | None = None
    """An existing namespace to run in. By default, each run creates its own."""
    images: Images = Images()
    """A registry mirror and pull secrets."""
    in_cluster: InCluster = InCluster()
    """Settings for `run --in-cluster`."""
    not_applicable: dict[str, Text] = {}
    """Requirement ids, each with the reason why it does not apply. Among MUSTs, only `cluster_autoscaling` is
    allowed."""
    accelerators: list[Accelerator] = []
    """Profiles of your own accelerators, and changes to the built-in ones."""
    probe: Probe = Probe()
    """How aiconform's own pods are built and scheduled."""
    gateway: Gateway = Gateway()
    """The gateway that `ai_inference` tests."""
    gang: Gang | None = None
    """A gang scheduler that is not built in."""
    cluster_autoscaling: ClusterAutoscaling | None = None
    """The node pool that aiconform may grow. Writing this section opts in to adding a node, which costs money."""
    pod_autoscaling: PodAutoscaling = PodAutoscaling()
    """How a metrics adapter exposes the test's metric. It is rarely needed."""
    monitoring: Monitoring = Monitoring()
    """Where to query the monitoring system, and how it discovers a workload."""
    exporters: list[Exporter] = []
    """Your own accelerator exporters, and changes to the built-in ones."""
    operator: Operator | None = None
    """An AI operator that is not built in."""
    sandbox: Sandbox = Sandbox()
    """The sandbox that `workload_sandboxing` tests."""
    networking: Networking = Networking()
    """The network devices that `high_performance_networking` tests."""
    inference_ingress: InferenceIngress = InferenceIngress()
    """The gateway and endpoint picker that `advanced_inference_ingress` tests."""
    disaggregated_inference: DisaggregatedInference | None = None
    """Your deployment with separate prefill and decode instances."""
    composable: Composable = Composable()
    """The devices that `composable_devices` may attach."""
    use: Use = Use()
    """The one product to test in each area."""
    products: Products = Products()
    """Settings for built-in products."""
    kubeflow: Kubeflow = Kubeflow()
    """Settings for `--profile kubeflow`."""
    extensions: list[Annotated[Path, AfterValidator(_folder)]] = []
    """Folders with your own checks and providers, relative to the config file. aiconform runs the Python in them."""
    timeouts: Timeouts = Timeouts()
    """How long aiconform waits for each kind of event."""

    @model_validator(mode="before")
    @classmethod
    def _one_namespace(cls, data: Any) -> Any:
        """Run the Kubeflow tests in a user-provided namespace too: the user may have RBAC permissions in no other."""
        if isinstance(data, dict) and data.get("namespace"):
            return data | {"kubeflow": overlay({"namespace": data["namespace"]}, data.get("kubeflow"))}
        return data

    @model_validator(mode="after")
    def _no_bypass_on_every_pod(self) -> Self:
        for accelerator in self.accelerators:
            for bypass in accelerator.bypasses:
                patterns = bypass.filled(dict.fromkeys(bypass.placeholders, "*")).annotations
                for key in self.probe.annotations:
                    if any(fnmatchcase(key, pattern) for pattern in patterns):
                        raise ValueError(
                            f"probe.annotations: {key} cannot be set, because it is a bypass of the accelerator "
                            f"{accelerator.name}, which the isolation tests must control"
                        )
        return self
