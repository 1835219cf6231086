"""The config's `probe` section: how the suite's own pods are built and scheduled."""

import functools
import re
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self

import yaml
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from aiconform.config.base import DATA, Name, Section, Text

DEFAULT_IMAGE = "python:3.12-slim"
_NAME = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_KEY = re.compile(rf"([a-z0-9]([a-z0-9.-]{{0,251}}[a-z0-9])?/)?{_NAME}")
_NAME_RULE = "up to 63 letters, digits, dots, dashes and underscores, with a letter or digit at each end"


@functools.cache
def _reserved_keys() -> dict[str, list[str]]:
    return dict(yaml.safe_load((DATA / "reserved_keys.yaml").read_text()))


def _valid_keys(entries: dict[str, str]) -> dict[str, str]:
    for key in entries:
        if not _KEY.fullmatch(key):
            raise ValueError(f"{key!r} is not a valid key: after an optional domain and slash, it has {_NAME_RULE}")
        for reason, patterns in _reserved_keys().items():
            if any(fnmatchcase(key, pattern) for pattern in patterns):
                raise ValueError(f"{key} cannot be set, because {reason}")
    return entries


def _valid_labels(labels: dict[str, str]) -> dict[str, str]:
    for key, value in _valid_keys(labels).items():
        if value and not re.fullmatch(_NAME, value):
            raise ValueError(f"the value of {key}, {value!r}, is not valid: a label's value has {_NAME_RULE}")
    return labels


def _amount(text: str) -> Decimal:
    from aiconform.kube.objects import amount  # only here, since importing the Kubernetes client is slow

    return amount(text)


def _positive_quantity(value: str | float) -> str:
    text = str(value)
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+)([KMGTPE]i|[mkMGTPE]|[eE]\d\d?)?", text, re.ASCII) or not _amount(text):
        raise ValueError(f"{text!r} is not a quantity above zero, such as 500m, 2 or 1Gi")
    return text


Quantity = Annotated[str, BeforeValidator(_positive_quantity, json_schema_input_type=str | float)]


def _at_least_a_mebibyte(text: str) -> str:
    if _amount(text) < 2**20:  # 512 is bytes, and 512m is half a byte
        raise ValueError(f"{text!r} is less than 1Mi. Give it a unit of bytes, such as 512Mi")
    return text


Size = Annotated[Quantity, AfterValidator(_at_least_a_mebibyte)]


class Toleration(Section):
    """A toleration, as in a pod spec."""

    key: str | None = None
    """The taint's key."""
    operator: Literal["Exists", "Equal"] = "Equal"
    """As in a pod's toleration."""
    value: str | None = None
    """The taint's value."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """The taint's effect."""


class Amounts(Section):
    """Quantities of the resources that a policy can require. The accelerator request is not configurable."""

    cpu: Quantity | None = None
    """CPU, such as `250m`."""
    memory: Size | None = None
    """Memory, such as `512Mi`."""
    ephemeral_storage: Size | None = Field(default=None, alias="ephemeral-storage")
    """Local storage, such as `1Gi`."""

    def by_name(self) -> dict[str, str]:
        """Return those that are set, as a container has them."""
        return self.model_dump(by_alias=True, exclude_none=True)


class Resources(Section):
    """A container's requests and limits, as in a pod spec."""

    requests: Amounts = Amounts()
    """The requests. Default: 10m of CPU and 32Mi of memory."""
    limits: Amounts = Amounts()
    """The limits. Default: 256Mi of memory."""

    @model_validator(mode="after")
    def _requests_fit(self) -> Self:
        limits = self.limits.by_name()
        for name, request in self.requests.by_name().items():
            if name in limits and _amount(request) > _amount(limits[name]):
                raise ValueError(f"the request for {name}, {request}, is above its limit, {limits[name]}")
        return self


class Probe(Section):
    """The settings of the pods that the suite starts."""

    image: Text = DEFAULT_IMAGE
    """The image of aiconform's pods: any Python 3.11 or later with glibc."""
    tolerations: list[Toleration] = []
    """Tolerations for the taints of your accelerator nodes. All of aiconform's pods get them."""
    node_selector: dict[str, str] = {}
    """A node selector for pods with no accelerator."""
    labels: Annotated[dict[str, str], AfterValidator(_valid_labels)] = {}
    """Labels that a policy requires. All of aiconform's pods and other objects get them, except its namespaces."""
    annotations: Annotated[dict[str, str], AfterValidator(_valid_keys)] = {}
    """Annotations that a policy requires. All of aiconform's pods get them, and so do the objects that make pods."""
    resources: Resources = Resources()
    """Requests and limits that a policy requires. A container that needs more, such as Ray's, keeps its own."""
    runtime_class: Name | None = None
    """The RuntimeClass for pods with accelerators."""
    default_runtime_class: Name | None = None
    """The RuntimeClass for all pods, on a cluster that rejects pods without one."""
    priority_class: Name | None = None
    """An existing PriorityClass with `preemptionPolicy: Never`, for all pods. Default: one that the run creates."""
    run_as_user: int | None = Field(default=None, ge=1)
    """The pods' UID. Default: the first of the namespace's UID range, or 65532."""
    unusable_runtime_classes: dict[str, Text] = {}
    """RuntimeClasses that cannot run the probe, each with the reason. They are still tried; only a pod that cannot
    start is excused."""
    supplemental_groups: list[int] = []
    """Group ids for the pods, needed if device files belong to a group."""
    max_nodes: int = Field(default=8, ge=1)
    """The most accelerator nodes to check for leaks, versions and metrics."""
