"""What a config can say. It only overrides, and supplies what cannot be detected."""

import difflib
import functools
import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    StringConstraints,
    model_validator,
)
from pydantic.alias_generators import to_camel

from aiconform.documents import overlay

DEFAULT_IMAGE, RAY_IMAGE = "python:3.12-slim", "rayproject/ray:2.52.0"
SAID_OF_ANY_WAITING_POD = (
    *("", "Pending", "False", "PodScheduled", "Burstable", "Unschedulable", "SchedulingGated"),
    "Scheduling is blocked due to non-empty scheduling gates",
    "FailedScheduling: 0/3 nodes are available: 1 Insufficient nvidia.com/gpu.",
)

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
# These go into request paths.
Name = Annotated[str, StringConstraints(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$")]
Namespace = Annotated[str, StringConstraints(pattern=r"^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$")]
HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")]
TENANT_HEADERS = ("x-scope-orgid", "thanos-tenant", "accountid", "projectid")
Seconds = Annotated[float, Field(gt=0, le=86400, strict=True)]


class UnknownKey(ValueError):
    def __init__(self, key: object, known: list[str]) -> None:
        nearest = difflib.get_close_matches(str(key), known, 1)
        hint = f"did you mean {nearest[0]!r}?" if nearest else f"the keys here are {', '.join(known)}"
        super().__init__(f"unknown key {key!r}; {hint}")
        self.key = key


class Section(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = [to_camel(name) for name in cls.model_fields]
        for key in data:
            if key not in known:
                raise UnknownKey(key, known)
        # A section whose lines are all commented out reads as null.
        return {key: value for key, value in data.items() if value is not None}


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
    grace: Seconds = 45
    sweep: Seconds = 120


@functools.cache
def built_in_accelerators() -> dict[str, Any]:
    files = sorted(Path(__file__).with_name("accelerators").glob("*.yaml"))
    return {path.stem: yaml.safe_load(path.read_text()) for path in files}


class DraOffer(Section):
    driver: Name
    device_class: Name | None = None
    match: dict[str, str] = {}
    identity_attribute: Text | None = None


def _paths_unless_built_in(schema: dict[str, Any]) -> None:
    schema["required"] = ["name"]
    schema["anyOf"] = [{"required": ["devicePaths"]}, {"properties": {"name": {"enum": list(built_in_accelerators())}}}]


class Accelerator(Section):
    model_config = ConfigDict(json_schema_extra=_paths_unless_built_in)

    name: Text
    resources: list[Text] = []
    dra: list[DraOffer] = []
    device_paths: list[Annotated[str, StringConstraints(pattern="^/")]] = Field(min_length=1)
    control_devices: list[Text] = []
    identity: Literal["nvml", "pci", "read"] = "pci"
    library_paths: list[Text] = []
    load: Literal["cuda", "read", "none"] = "none"
    count_label: Text | None = None
    all_devices_env: dict[str, str] = {}
    all_devices_mount: Text | None = None
    runtime_class: Name | None = None
    taints: list[Text] = []
    whole_nodes: bool = False
    selector_labels: list[Text] = []
    refusal: re.Pattern[str] | None = None
    shared_when: dict[str, re.Pattern[str]] = {}
    shared: bool = False
    simulated: bool = False

    @model_validator(mode="before")
    @classmethod
    def _over_built_in(cls, data: Any) -> Any:
        """Changing one key of a built-in profile must not switch off the checks that its other keys drive."""
        if isinstance(data, dict) and isinstance(data.get("name"), str):
            return overlay(built_in_accelerators().get(data["name"], {}), data)
        return data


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


def _is_object(template: dict[str, Any]) -> dict[str, Any]:
    if not all(re.fullmatch(r"[\w./-]+", str(template.get(key, ""))) for key in ("apiVersion", "kind")):
        raise ValueError("an object needs an apiVersion and a kind")
    return template


Patch = dict[str, JsonValue]
Template = Annotated[Patch, AfterValidator(_is_object)]


class Product(Section):
    name: Text = "unnamed"
    stand_in: bool = False
    PLACEHOLDERS: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="after")
    def _known_placeholders(self) -> Self:
        # Upper case is left for the shell variables of a command.
        for name in re.findall(r'"\$([a-z]\w*)"', self.model_dump_json()):
            if name not in self.PLACEHOLDERS:
                raise ValueError(f"unknown placeholder ${name}; here there are: {', '.join(self.PLACEHOLDERS)}")
        return self


class Gang(Product):
    PLACEHOLDERS = ("gang", "size", "sizeText", "queue", "resource", "devices", "namespace")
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


class Exporter(Product):
    pod: re.Pattern[str]
    port: int = Field(ge=1, le=65535)
    path: Annotated[str, StringConstraints(pattern=r"^/\S*$")] = "/metrics"
    prefix: re.Pattern[str] = re.compile("")
    only_in_use: bool = False
    identity: list[Text] = Field(min_length=1)
    utilisation: dict[str, Literal["percent", "ratio"]] = Field(min_length=1)
    memory: dict[str, Literal["bytes", "MiB"]] = Field(min_length=1)
    temperature: list[Text] = []
    power: list[Text] = []
    interconnect: list[Text] = []


class Operator(Product):
    PLACEHOLDERS = ("podSpec", "image", "command")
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
