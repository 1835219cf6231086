"""The sections for capabilities that a platform need not have."""

from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from aiconform.config.accelerators import Accelerator
from aiconform.config.addons import Gateway
from aiconform.config.base import Name, Namespace, Patch, Product, Section, Template, Text

Port = Annotated[int, Field(ge=1, le=65535)]
Metric = Annotated[str, StringConstraints(pattern=r'^[A-Za-z_:][A-Za-z0-9_:]*(\{\w+="[\w-]*"\})?$')]


class Sandbox(Section):
    runtime_class: Name | None = None


class Networking(Section):
    driver: Name | None = None
    device_class: Name | None = None
    match: dict[str, str | bool | int] = {}
    pod: Patch = {}
    simulated: bool = False

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.pod and (self.driver or self.device_class or self.match):
            raise ValueError("give pod, or the keys for DRA (driver, deviceClass, match), not both")
        return self


class InferenceIngress(Product):
    PLACEHOLDERS = ("pool", "picker", "namespace", "selector")
    TEMPLATES = dict.fromkeys(("picker",), ())
    gateway: Gateway | None = None
    picker: list[Template] = []
    built_in_picker: bool = False
    picker_port: Port = 9002


class Scalable(Section):
    api_version: Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9.-]*/[a-z0-9]+$")] = "apps/v1"
    kind: Text = "Deployment"
    name: Name


class Phase(Section):
    pod_labels: dict[Text, str] = Field(min_length=1)
    port: Port = 8000
    workload: Scalable | None = None


class DisaggregatedInference(Product):
    namespace: Namespace
    url: Annotated[str, StringConstraints(pattern=r"^http://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[\w./~%-]*)?$")]
    model: Text
    prefill: Phase
    decode: Phase
    prompt_tokens: list[Metric] = ["vllm:prompt_tokens_total", "sglang:prompt_tokens_total"]
    generated_tokens: list[Metric] = ["vllm:generation_tokens_total", "sglang:generation_tokens_total"]
    transferred_tokens: list[Metric] = ['vllm:prompt_tokens_by_source_total{source="external_kv_transfer"}']
    may_scale: bool = False

    @model_validator(mode="after")
    def _what_to_scale(self) -> Self:
        if self.may_scale and not (self.prefill.workload and self.decode.workload):
            raise ValueError("mayScale needs a workload under both prefill and decode")
        return self


class ComposableDevice(Section):
    type: Text
    model: Text
    accelerator: Accelerator


class Composable(Product):
    NOT_FILLED = ("devices",)
    attach: bool = False
    devices: list[ComposableDevice] = []
    node: Name | None = None
    webhook: Text = "vcomposabilityrequest.kb.io"

    @model_validator(mode="after")
    def _what_to_attach(self) -> Self:
        if self.attach and not self.devices:
            raise ValueError("attach needs devices")
        return self
