"""The config's sections for the add-ons that the MUST requirements need."""

import functools
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import ConfigDict, Field, StringConstraints, model_validator

from aiconform.config.base import DATA, Name, Namespace, Patch, Product, Section, Template, Text
from aiconform.documents import overlay

# Texts that any pending pod has, so they do not show that a gang scheduler has looked at it.
SAID_OF_ANY_WAITING_POD = (
    *("", "Pending", "False", "PodScheduled", "Burstable", "Unschedulable", "SchedulingGated"),
    "Scheduling is blocked due to non-empty scheduling gates",
    "FailedScheduling: 0/3 nodes are available: 1 Insufficient nvidia.com/gpu.",
)

HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")]
TENANT_HEADERS = ("x-scope-orgid", "thanos-tenant", "accountid", "projectid")


class Gateway(Section):
    """Which Gateway the tests use, or how they create one."""

    class_name: Name | None = None
    """The GatewayClass of the Gateway that aiconform creates. Default: an accepted class, preferably one that is in
    use."""
    existing: Annotated[str, StringConstraints(pattern=r"^[a-z0-9-]+/[a-z0-9][a-z0-9.-]*$")] | None = None
    """A Gateway to use instead of creating one, as `namespace/name`. It must accept routes from other
    namespaces."""
    port: int | None = Field(default=None, ge=1, le=65535)
    """The HTTP listener's port. Default: the port in use for the class, 8000 for Traefik, or 80."""
    address: Annotated[str, StringConstraints(pattern=r"^[\w.:\[\]-]+:\d+$")] | None = None
    """The `host:port` at which a pod reaches the Gateway. Default: its Service, or its published address."""

    @model_validator(mode="after")
    def _class_or_existing(self) -> Self:
        if self.class_name and self.existing:
            raise ValueError("set className (to create a Gateway) or existing (to use one of yours), not both")
        if self.address and not 0 < int(self.address.rpartition(":")[2]) < 65536:
            raise ValueError("the port of address must be from 1 to 65535")
        return self


class Gang(Product):
    """A gang scheduler that is not built in, described by templates."""

    PLACEHOLDERS = ("gang", "size", "sizeText", "queue", "resource", "devices", "namespace")
    TEMPLATES = dict.fromkeys(("pod", "member", "group"), ("resource", "devices")) | {
        "queue": ("gang", "size", "sizeText")
    }
    pod: Patch = {}
    """Merged into every worker, including the control's workers, which are not a gang. Use it for a
    `schedulerName`."""
    member: Patch = Field(min_length=1)
    """Merged into a pod to make it a member of a gang."""
    group: Template | None = None
    """An object to create for each gang."""
    queue: Template | Literal[False] = False
    """An object that sets a quota of `$devices`. With it, the test limits the gang by quota. Without it, the test
    fills a node's devices."""
    no_room: re.Pattern[str]
    """Matches the scheduler's own reason for keeping a gang pending, in the status or events of the group or its
    pods. It must not match what Kubernetes says about any pending pod."""

    @model_validator(mode="after")
    def _is_specific(self) -> Self:
        if stock := [text for text in SAID_OF_ANY_WAITING_POD if self.no_room.search(text)]:
            raise ValueError(
                f"noRoom must match only the gang scheduler's own reason for waiting, "
                f"but it also matches this message of kube-scheduler: {stock[0]!r}"
            )
        if self.queue and "$devices" not in str(self.queue.get("spec")):
            raise ValueError("queue.spec must use $devices, which is replaced by the queue's accelerator quota")
        return self


class ClusterAutoscaling(Product):
    """The node pool that a run may grow by one node."""

    label: Text
    """The node label that has a pool's name."""
    pool: Text
    """The pool's name."""
    resource: Text | None = None
    """The device plugin resource that the pool's nodes offer. Give either this or `deviceClass`."""
    device_class: Name | None = None
    """The DeviceClass that the pool's nodes offer by DRA."""

    @model_validator(mode="after")
    def _one_request(self) -> Self:
        if bool(self.resource) == bool(self.device_class):
            raise ValueError("set exactly one of resource (for a device plugin) and deviceClass (for DRA)")
        return self


class PodAutoscaling(Product):
    """The metrics adapter that feeds the HorizontalPodAutoscaler."""

    api: Literal["custom", "external"] | None = None
    """The metrics API to use. Default: whichever one gets the metric."""
    metric: Annotated[str, StringConstraints(pattern=r"^[\w:][\w.:|-]*$")] | None = None
    """The name under which the adapter exposes `aiconform_queue_depth`."""


class Monitoring(Product):
    """Where the monitoring system is queried, and how it discovers pods."""

    PLACEHOLDERS = ("selector", "port", "portText")
    TEMPLATES = dict.fromkeys(("pod", "objects"), ())
    url: (
        Annotated[str, StringConstraints(pattern=r"^https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[\w./~%-]*)?$")]
        | None
    ) = None
    """The base URL of a Prometheus query API, with any path prefix. A host with `.svc` is queried from a pod, and
    any other from the runner."""
    token_env: Text | None = None
    """The environment variable that has a bearer token. It is not allowed with a `.svc` host, because no token is
    put in a probe pod."""
    ca_file: Path | None = None
    """A PEM file of the certificate authorities to trust, relative to the config file."""
    headers: dict[HeaderName, Annotated[str, StringConstraints(pattern=r"^[ -~]*$")]] = {}
    """More request headers. With a `.svc` host they appear in a pod and in the evidence, so only `X-Scope-OrgID`,
    `THANOS-TENANT`, `AccountID` and `ProjectID` are allowed."""
    pod: Patch = {}
    """Merged into the workload's pods, for discovery by annotation or label."""
    objects: list[Template] = []
    """Objects to create for discovery, such as a PodMonitor. The pods' port is named `http`."""

    @property
    def is_in_cluster(self) -> bool:
        return bool(re.match(r"https?://[^/:]+\.svc\b", self.url or ""))

    @model_validator(mode="after")
    def _keeps_credentials_out_of_pods(self) -> Self:
        if self.token_env and self.is_in_cluster:
            raise ValueError("a token is never put in a pod, so tokenEnv needs a url that is reachable from the runner")
        credentials = [header for header in self.headers if header.lower() not in TENANT_HEADERS]
        if self.is_in_cluster and credentials:
            raise ValueError(
                f"a credential is never put in a pod, so {credentials[0]} needs a url that is reachable from the runner"
            )
        if not self.url and (self.ca_file or self.headers):
            raise ValueError("the keys caFile and headers need a url; set url, or remove them")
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
    """An exporter of accelerator metrics: where it runs, and the names of its metrics."""

    model_config = ConfigDict(json_schema_extra=_required_unless_built_in)

    accelerator: Text | None = None
    """The profile whose devices it reports. Default: any. An exporter for a built-in profile is also tried for the
    profiles that you add."""
    pod: re.Pattern[str] | None = None
    """Searched for in the `namespace/name` of each pod on an accelerator node. Give this or `nodeLabels`."""
    pod_with_port: re.Pattern[str] | None = None
    """Like `pod`, but a matching pod counts only if it declares `port`."""
    node_labels: dict[Text, str] = {}
    """For an exporter that runs on the host: a node with all these labels is scraped at its own address,
    `InternalIP` first."""
    port: int = Field(ge=1, le=65535)
    """The port to scrape, which wins if it reports any device. Unless the pod gives it a name that contains
    `metrics`, each container port with such a name is tried too."""
    host_port: int | None = Field(default=None, ge=1, le=65535)
    """The port of an exporter on the host. Default: `port`, also when that overrides a built-in exporter's."""
    path: Annotated[str, StringConstraints(pattern=r"^/\S*$")] = "/metrics"
    """The path to scrape."""
    prefix: re.Pattern[str] = re.compile("")
    """Matches what may come before the metric names."""
    only_in_use: bool = False
    """The exporter reports only devices that are in use, so a missing device is `inconclusive`."""
    identity: list[Text] = Field(min_length=1)
    """The labels that together identify a device."""
    utilisation: dict[str, Literal["percent", "ratio", "ratioOrPercent"]] = Field(min_length=1)
    """Metric names, each with its unit: `percent`, `ratio` or `ratioOrPercent`. The first that a device has is
    used."""
    memory: dict[str, Literal["bytes", "MiB"]] = Field(min_length=1)
    """Metric names, each with its unit: `bytes` or `MiB`. The first that a device has is used."""
    temperature: list[Text] = []
    """Names of temperature metrics."""
    power: list[Text] = []
    """Names of power metrics."""
    interconnect: list[Text] = []
    """Names of interconnect metrics."""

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
    """An operator that is not built in, described by templates."""

    PLACEHOLDERS = ("podSpec", "image", "command")
    TEMPLATES = dict.fromkeys(("resource", "invalid"), ())
    namespace: Name
    """The namespace of the operator's own pods."""
    pod_labels: dict[str, str] = Field(min_length=1)
    """The labels of the operator's own pods."""
    resource: Template
    """A resource that runs `$podSpec`, or that runs `$command` in `$image` as its pod's first container."""
    invalid: Patch = Field(min_length=1)
    """Merged into `resource` to make one that fits the schema and that the operator's webhook rejects."""
    child_label: Text
    """The label that has the resource's name on its pods."""
    webhook_advice: Text = "Turn them on in its installation; KubeRay needs ENABLE_WEBHOOKS=true and cert-manager"
    """What the report suggests if the operator has no webhook."""

    @model_validator(mode="after")
    def _invalid_differs(self) -> Self:
        if overlay(self.resource, self.invalid).get("spec") == self.resource.get("spec"):
            raise ValueError("the key invalid must change a value in the resource's spec, for the webhook to reject")
        return self


class Use(Section):
    """For each area, the one built-in product to try. By default, all that are installed are tried."""

    gang: Text | None = None
    """The gang scheduler."""
    operator: Text | None = None
    """The operator for `robust_controller`."""
    pod_autoscaling: Text | None = None
    """The source of custom metrics."""
    monitoring: Text | None = None
    """The monitoring system."""
    training: Text | None = None
    """The operator for `kubeflow_training`."""


class Products(Section):
    """Each built-in product's own settings, under its key. Its provider declares them, and the loader checks them."""

    model_config = ConfigDict(extra="allow")

    def of(self, key: str) -> Any:
        """Return what the config has under a product's key."""
        return (self.model_extra or {}).get(key) or {}


class Kubeflow(Section):
    """The settings of the Kubeflow tests."""

    namespace: Namespace = "kf-conformance"
    """The namespace of the Kubeflow tests. If only the top-level `namespace` is set, they use that."""
