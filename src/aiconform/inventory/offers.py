"""Describes one way in which a node advertises accelerators, and the devices behind it. That is called an offer."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import Protocol

from pydantic import BaseModel

from aiconform.config import DraOffer


class Route(StrEnum):
    """How a pod requests a device, and who allocates it."""

    PLUGIN = "device plugin"
    DRA = "DRA"
    DRA_EXTENDED_RESOURCE = "extended resource backed by DRA"


class Form(StrEnum):
    """What a pod gets. An offer can have several forms: a partition can also be time-sliced."""

    WHOLE = "whole"
    FIXED_PARTITION = "fixed partition"
    ON_DEMAND_PARTITION = "on-demand partition"
    VGPU = "vGPU"
    TIME_SLICED = "time-sliced"
    MPS = "MPS"
    HAMI = "HAMi"
    SHARED = "shared"  # in a way that the node does not name


SHARED_FORMS = {Form.TIME_SLICED, Form.MPS, Form.HAMI, Form.SHARED}
PARTITION_FORMS = {Form.FIXED_PARTITION, Form.ON_DEMAND_PARTITION}


class DeviceCount(BaseModel, frozen=True):
    """A number of devices that may be known only within limits."""

    at_least: int
    expected: int  # if fewer than this are observed, one may be missing
    at_most: int

    @classmethod
    def exactly(cls, number: int) -> "DeviceCount":
        return cls(at_least=number, expected=number, at_most=number)

    @classmethod
    def total(cls, counts: Iterable["DeviceCount"]) -> "DeviceCount":
        """Add up counts of devices that are known to be different ones."""
        parts = list(counts)
        return cls(
            at_least=sum(part.at_least for part in parts),
            expected=sum(part.expected for part in parts),
            at_most=sum(part.at_most for part in parts),
        )


class PublishedDevice(BaseModel, frozen=True):
    """A device in a ResourceSlice."""

    # Its own name or its parent's, and its counter sets. Devices that have one in common are on one physical device.
    located_on: frozenset[str]
    physical_identity: str | None  # its own identity, or for a partition its parent's


class Offer(BaseModel):
    """An extended resource of a node, or the node's devices in one DeviceClass."""

    route: Route
    request: str  # the name of the extended resource or the DeviceClass
    forms: list[Form]
    slots: int  # how many the scheduler can allocate
    devices: DeviceCount  # the whole devices or partitions behind the slots
    identities: list[str] = []  # device plugin only: the devices' identities, if the node publishes them
    published: list[PublishedDevice] = []  # DRA only

    @property
    def is_shared(self) -> bool:
        return not SHARED_FORMS.isdisjoint(self.forms)

    @property
    def is_partition(self) -> bool:
        return not PARTITION_FORMS.isdisjoint(self.forms)

    def __str__(self) -> str:
        return f"{self.slots} of {self.request} ({self.route}; {', '.join(self.forms)})"


class SliceDevice(Protocol):
    """The fields that this package needs from a device in a ResourceSlice."""

    driver: str
    pool: str
    name: str
    attributes: dict[str, str | int | bool]
    counter_sets: list[str]


def base_forms(kinds: Sequence[str], *, has_counters: bool = False) -> list[Form]:
    """Return the forms, other than sharing, for a profile's kinds of fraction."""
    forms = []
    if "partition" in kinds:
        forms.append(Form.ON_DEMAND_PARTITION if has_counters else Form.FIXED_PARTITION)
    if "virtual" in kinds:
        forms.append(Form.VGPU)
    return forms or [Form.WHOLE]


def _attribute(attributes: Mapping[str, object], name: str | None) -> str | None:
    return str(attributes[name]) if name and name in attributes else None


def from_slices(described: DraOffer, kinds: Sequence[str], devices: Sequence[SliceDevice]) -> Offer:
    """Describe a node's devices of one DeviceClass."""
    forms = base_forms(kinds, has_counters=any(device.counter_sets for device in devices))
    if "shared" in kinds:
        forms.append(Form.SHARED)
    identity_attribute = described.parent_attribute if "partition" in kinds else described.identity_attribute
    published = []
    for device in devices:
        pool = f"{device.driver}/{device.pool}"
        identity = _attribute(device.attributes, identity_attribute)
        counter_sets = {f"{pool} counters {name}" for name in device.counter_sets}
        located_on = frozenset({identity or f"{pool} device {device.name}", *counter_sets})
        published.append(PublishedDevice(located_on=located_on, physical_identity=identity))
    return Offer(
        route=Route.DRA,
        request=described.device_class or described.driver,
        forms=forms,
        slots=len(devices),
        devices=DeviceCount.exactly(len(devices)),
        published=published,
    )
