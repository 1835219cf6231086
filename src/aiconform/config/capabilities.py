"""The sections for capabilities that a platform need not have."""

from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from aiconform.config.accelerators import Accelerator
from aiconform.config.base import Name, Namespace, Patch, Product, Section, Template, Text
from aiconform.config.gateway import Gateway
from aiconform.config.headers import RequestHeaders

Port = Annotated[int, Field(ge=1, le=65535)]
Metric = Annotated[str, StringConstraints(pattern=r'^[A-Za-z_:][A-Za-z0-9_:]*(\{\w+="[\w-]*"\})?$')]


class Sandbox(Section):
    """The settings of workload_sandboxing."""

    runtime_class: Name | None = None
    """The RuntimeClass to test. By default, every class and the default runtime are tried."""
    allowed_mounts: list[Annotated[str, StringConstraints(pattern=r"^/[^/]")]] = []
    """Folders that the platform mounts into a sandboxed pod, and that expose nothing of the host or of other pods."""


class Networking(Section):
    """The settings of high_performance_networking."""

    driver: Name | None = None
    """The DRA driver. Default: `dra.net`, or `sriovnetwork.k8snetworkplumbingwg.io`."""
    device_class: Name | None = None
    """A DeviceClass that gives the interface an IP address. Default: the simplest class that names the driver."""
    match: dict[str, str | bool | int] = {}
    """Attribute values of the devices to use. Default: all devices, or with DRANET those that have RDMA."""
    pod: Patch = {}
    """Instead of DRA: merged into the pods to attach a network, such as Multus' annotation. Selecting by attribute
    is then not tested."""
    simulated: bool = False
    """Makes the reports say that the devices are not real."""

    @model_validator(mode="after")
    def _pod_or_dra(self) -> Self:
        if self.pod and (self.driver or self.device_class or self.match):
            raise ValueError("give pod, or the keys for DRA (driver, deviceClass, match), not both")
        return self


class InferenceIngress(Product):
    """The settings of advanced_inference_ingress."""

    PLACEHOLDERS = ("pool", "picker", "namespace", "selector")
    TEMPLATES = dict.fromkeys(("picker",), ())
    gateway: Gateway | None = None
    """The inference gateway. Default: the top-level `gateway` section. If neither names a class, a Gateway or an
    address, it is of the class that routes to the pool whose picker is copied."""
    picker: list[Template] = []
    """The objects that run an endpoint picker for one pool. The first of each kind gets the name `$picker`.
    An object can also refer to another by the `metadata.name` that it has here. Default: a copy of the picker of one
    of the platform's own InferencePools."""
    copy_picker_from: Annotated[str, StringConstraints(pattern=r"^[a-z0-9-]+/[a-z0-9][a-z0-9.-]*$")] | None = None
    """The InferencePool whose picker to copy, as `namespace/name`. Default: the first whose picker can be copied and
    scores the load."""
    built_in_picker: bool = False
    """The gateway needs no separate endpoint picker."""
    picker_port: Port = 9002
    """The port of the Service under `picker`."""

    @model_validator(mode="after")
    def _one_source_of_pickers(self) -> Self:
        if self.copy_picker_from and (self.picker or self.built_in_picker):
            raise ValueError("copyPickerFrom cannot be combined with picker or builtInPicker")
        return self


class Scalable(Section):
    """A workload that has a scale subresource, such as a Deployment."""

    api_version: Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9.-]*/[a-z0-9]+$")] = "apps/v1"
    """The workload's API version."""
    kind: Text = "Deployment"
    """Any kind that has a scale subresource."""
    name: Name
    """The workload's name."""


class Phase(Section):
    """The pods of one phase of inference: prefill or decode."""

    pod_labels: dict[Text, str] = Field(min_length=1)
    """The labels of this phase's pods."""
    port: Port = 8000
    """The port that serves `/metrics`."""
    workload: Scalable | None = None
    """The workload to scale. `mayScale` needs it."""


class DisaggregatedInference(Product):
    """The user's own deployment with separate prefill and decode instances."""

    NOT_FILLED = ("headers",)
    namespace: Namespace
    """The deployment's namespace."""
    url: Annotated[str, StringConstraints(pattern=r"^http://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[\w./~%-]*)?$")]
    """An OpenAI API that a pod can reach."""
    model: Text
    """The model to ask for."""
    headers: RequestHeaders = Field(default={}, repr=False)
    """More headers for the completion requests. The value `$prefill` becomes the IP address and `port` of a prefill
    pod. Any other value reaches the probe pod through a Secret, and is left out of reports."""
    prefill: Phase
    """The prefill instances."""
    decode: Phase
    """The decode instances."""
    prompt_tokens: list[Metric] = ["vllm:prompt_tokens_total", "sglang:prompt_tokens_total"]
    """Counters of prompt tokens."""
    generated_tokens: list[Metric] = ["vllm:generation_tokens_total", "sglang:generation_tokens_total"]
    """Counters of generated tokens."""
    transferred_tokens: list[Metric] = ['vllm:prompt_tokens_by_source_total{source="external_kv_transfer"}']
    """Counters of the prompt tokens that decode received from prefill."""
    may_scale: bool = False
    """Opts in to adding one replica to each phase for a while."""

    @model_validator(mode="after")
    def _has_workloads_to_scale(self) -> Self:
        if self.may_scale and not (self.prefill.workload and self.decode.workload):
            raise ValueError("mayScale needs a workload under both prefill and decode")
        return self


class ComposableDevice(Section):
    """One type and model of device that a ComposabilityRequest can attach."""

    type: Text
    """The device type in a ComposabilityRequest."""
    model: Text
    """The device model in a ComposabilityRequest."""
    accelerator: Accelerator
    """The profile that says how a pod requests and opens the device."""


class Composable(Product):
    """The settings of composable_devices."""

    NOT_FILLED = ("devices",)
    attach: bool = False
    """Opts in to attaching and detaching hardware."""
    devices: list[ComposableDevice] = []
    """The types of device that the fabric has. Every scenario uses the first."""
    node: Name | None = None
    """A node on the fabric whose devices are idle. Default: the last usable node."""
    webhook: Text = "vcomposabilityrequest.kb.io"
    """The name of the operator's own validating webhook."""

    @model_validator(mode="after")
    def _has_devices_to_attach(self) -> Self:
        if self.attach and not self.devices:
            raise ValueError("attach needs devices")
        return self
