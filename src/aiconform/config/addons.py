"""The sections for the add-ons that the MUST requirements rest on."""

import functools
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import ConfigDict, Field, StringConstraints, model_validator

from aiconform.config.base import DATA, Name, Namespace, Patch, Product, Section, Template, Text
from aiconform.documents import overlay

RAY_IMAGE = "rayproject/ray:2.52.0"
SAID_OF_ANY_WAITING_POD = (
    *("", "Pending", "False", "PodScheduled", "Burstable", "Unschedulable", "SchedulingGated"),
    "Scheduling is blocked due to non-empty scheduling gates",
    "FailedScheduling: 0/3 nodes are available: 1 Insufficient nvidia.com/gpu.",
)

HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")]
TENANT_HEADERS = ("x-scope-orgid", "thanos-tenant", "accountid", "projectid")


class Gateway(Section):
    class_name: Name | None = None
    existing: Annotated[str, StringConstraints(pattern=r"^[a-z0-9-]+/[a-z0-9][a-z0-9.-]*$")] | None = None
    port: int | None = Field(default=None, ge=1, le=65535)
    address: Annotated[str, StringConstraints(pattern=r"^[\w.:\[\]-]+:\d+$")] | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.class_name and self.existing:
            raise ValueError("give className or existing, not both")
        if self.address and not 0 < int(self.address.rpartition(":")[2]) < 65536:
            raise ValueError("the port of address must be from 1 to 65535")
        return self


class Gang(Product):
    PLACEHOLDERS = ("gang", "size", "sizeText", "queue", "resource", "devices", "namespace")
    TEMPLATES = dict.fromkeys(("pod", "member", "group"), ("resource", "devices")) | {
        "queue": ("gang", "size", "sizeText")
    }
    pod: Patch = {}
    member: Patch = Field(min_length=1)
    group: Template | None = None
    queue: Template | Literal[False] = False
    no_room: re.Pattern[str]

    @model_validator(mode="after")
    def _needs_words(self) -> Self:
        if stock := [text for text in SAID_OF_ANY_WAITING_POD if self.no_room.search(text)]:
            raise ValueError(f"noRoom must match only the scheduler's own reason, and it matches {stock[0]!r}")
        if self.queue and "$devices" not in str(self.queue.get("spec")):
            raise ValueError("the spec of queue must use $devices")
        return self


class ClusterAutoscaling(Product):
    label: Text
    pool: Text
    resource: Text | None = None
    device_class: Name | None = None

    @model_validator(mode="after")
    def _one_request(self) -> Self:
        if bool(self.resource) == bool(self.device_class):
            raise ValueError("give either resource or deviceClass")
        return self


class PodAutoscaling(Product):
    api: Literal["custom", "external"] | None = None
    metric: Annotated[str, StringConstraints(pattern=r"^[\w:][\w.:|-]*$")] | None = None


class Monitoring(Product):
    PLACEHOLDERS = ("selector", "port", "portText")
    TEMPLATES = dict.fromkeys(("pod", "objects"), ())
    url: (
        Annotated[str, StringConstraints(pattern=r"^https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[\w./~%-]*)?$")]
        | None
    ) = None
    token_env: Text | None = None
    ca_file: Path | None = None
    headers: dict[HeaderName, Annotated[str, StringConstraints(pattern=r"^[ -~]*$")]] = {}
    pod: Patch = {}
    objects: list[Template] = []

    @property
    def is_in_cluster(self) -> bool:
        return bool(re.match(r"https?://[^/:]+\.svc\b", self.url or ""))

    @model_validator(mode="after")
    def _token_stays_here(self) -> Self:
        if self.token_env and self.is_in_cluster:
            raise ValueError("a token is never put in a pod, so tokenEnv needs a url that the runner reaches")
        if self.is_in_cluster and (secret := next((h for h in self.headers if h.lower() not in TENANT_HEADERS), None)):
            raise ValueError(f"a credential is never put in a pod, so {secret} needs a url that the runner reaches")
        if not self.url and (self.ca_file or self.headers):
            raise ValueError("caFile and headers need a url")
        return self


@functools.cache
def built_in_exporters() -> dict[str, dict[str, Any]]:
    entries = yaml.safe_load((DATA / "exporters.yaml").read_text())
    return {entry["name"]: entry for entry in entries}


def _required_unless_built_in(schema: dict[str, Any]) -> None:
    described = {"required": schema.pop("required"), "anyOf": [{"required": ["pod"]}, {"required": ["nodeLabels"]}]}
    built_in = {"required": ["name"], "properties": {"name": {"enum": list(built_in_exporters())}}}
    schema["anyOf"] = [described, built_in]


class Exporter(Product):
    model_config = ConfigDict(json_schema_extra=_required_unless_built_in)

    accelerator: Text | None = None
    pod: re.Pattern[str] | None = None
    pod_with_port: re.Pattern[str] | None = None
    node_labels: dict[Text, str] = {}
    port: int = Field(ge=1, le=65535)
    host_port: int | None = Field(default=None, ge=1, le=65535)
    path: Annotated[str, StringConstraints(pattern=r"^/\S*$")] = "/metrics"
    prefix: re.Pattern[str] = re.compile("")
    only_in_use: bool = False
    identity: list[Text] = Field(min_length=1)
    utilisation: dict[str, Literal["percent", "ratio", "ratioOrPercent"]] = Field(min_length=1)
    memory: dict[str, Literal["bytes", "MiB"]] = Field(min_length=1)
    temperature: list[Text] = []
    power: list[Text] = []
    interconnect: list[Text] = []

    @model_validator(mode="before")
    @classmethod
    def _over_built_in(cls, data: Any) -> Any:
        """Fill an entry that has a built-in exporter's name with the keys that it leaves out, unless it is complete."""
        if not isinstance(data, dict) or not isinstance(data.get("name"), str):
            return data
        given = {key: value for key, value in data.items() if value is not None}
        overruled = set()
        if given.keys() & {"pod", "nodeLabels"}:
            if given.keys() >= {"port", "identity", "utilisation", "memory"}:
                return data
            overruled = {"pod", "podWithPort", "nodeLabels", "hostPort"}
        elif "port" in given:
            overruled = {"hostPort"}
        built_in = built_in_exporters().get(data["name"], {})
        return data | {key: value for key, value in built_in.items() if key not in overruled} | given

    @model_validator(mode="after")
    def _can_be_found(self) -> Self:
        if not self.pod and not self.node_labels:
            raise ValueError("give pod, or nodeLabels for an exporter that is a service of the host")
        if self.host_port and not self.node_labels:
            raise ValueError("hostPort needs nodeLabels, which say on which nodes the exporter runs")
        return self


class Operator(Product):
    PLACEHOLDERS = ("podSpec", "image", "command")
    TEMPLATES = dict.fromkeys(("resource", "invalid"), ())
    namespace: Name
    pod_labels: dict[str, str] = Field(min_length=1)
    resource: Template
    invalid: Patch = Field(min_length=1)
    child_label: Text
    webhook_advice: Text = "Turn them on in its installation; KubeRay needs ENABLE_WEBHOOKS=true and cert-manager"

    @model_validator(mode="after")
    def _twins_differ(self) -> Self:
        if overlay(self.resource, self.invalid).get("spec") == self.resource.get("spec"):
            raise ValueError("invalid must change a value in the resource's spec")
        return self


class Use(Section):
    """For each area, the one built-in product to try. By default, all that are installed are tried."""

    gang: Literal["kueue", "volcano", "kai", "coscheduling", "yunikorn", "kubernetes"] | None = None
    operator: Literal["kuberay", "trainer", "trainingOperator", "katib"] | None = None
    pod_autoscaling: Literal["adapter", "keda"] | None = None
    monitoring: Literal["prometheusOperator", "google", "azure", "annotations"] | None = None
    training: Literal["trainingOperator", "trainer"] | None = None


class Queued(Section):
    queue: Name | None = None


class Named(Section):
    scheduler_name: Name | None = None


class QueuedAndNamed(Queued, Named):
    pass


class Located(Section):
    pod_labels: dict[Text, str] = {}


class KubeRay(Located):
    image: Text = RAY_IMAGE


class Products(Section):
    kueue: Queued = Queued()
    volcano: QueuedAndNamed = QueuedAndNamed()
    kai: QueuedAndNamed = QueuedAndNamed()
    coscheduling: Named = Named()
    yunikorn: QueuedAndNamed = QueuedAndNamed()
    kuberay: KubeRay = KubeRay()
    trainer: Located = Located()
    training_operator: Located = Located()
    katib: Located = Located()


class Kubeflow(Section):
    namespace: Namespace = "kf-conformance"
