"""The config's sections for gang scheduling, node autoscaling and the choice of products."""

import re
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from aiconform.config.base import Name, Namespace, Patch, Product, Section, Template, Text
from aiconform.config.probe import Quantity

# Texts that any pending pod has, so they do not show that a gang scheduler has looked at it.
SAID_OF_ANY_WAITING_POD = (
    *("", "Pending", "False", "PodScheduled", "Burstable", "Unschedulable", "SchedulingGated"),
    "Scheduling is blocked due to non-empty scheduling gates",
    "FailedScheduling: 0/3 nodes are available: 1 Insufficient nvidia.com/gpu.",
)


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
    quota_only: bool = False
    """With `queue`: the scheduler admits by quota alone, as Kueue does. A gang that is within its quota and starts
    in part for lack of devices is then a finding, and not a failure."""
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
    """A node label that selects the pool's nodes, and that a new node of the pool gets too."""
    pool: Text
    """That label's value on the pool's nodes. It can differ from the autoscaler's own name for the node group."""
    resource: Text | None = None
    """The device plugin resource that the pool's nodes offer. Give either this or `deviceClass`."""
    device_class: Name | None = None
    """The DeviceClass that the pool's nodes offer by DRA."""

    @model_validator(mode="after")
    def _one_request(self) -> Self:
        if bool(self.resource) == bool(self.device_class):
            raise ValueError("set exactly one of resource (for a device plugin) and deviceClass (for DRA)")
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
    quota: dict[Text, Quantity] = Field(default={"cpu": "4", "memory": "4Gi", "requests.storage": "5Gi"}, min_length=1)
    """The quota of the Profile that aiconform creates, as under `hard` in a ResourceQuota. It replaces the whole
    default, which is that of Kubeflow's conformance design."""
