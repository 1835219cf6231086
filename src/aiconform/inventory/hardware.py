"""Works out a node's physical accelerators of one kind from its extended resources and its DRA devices."""

from dataclasses import dataclass, field
from functools import cached_property

from pydantic import BaseModel

from aiconform.config import Accelerator
from aiconform.inventory import mig
from aiconform.inventory.extended_resources import number_in
from aiconform.inventory.offers import DeviceCount, Form, Offer, Route


@dataclass
class _PhysicalDevice:
    """The DRA devices that are on one piece of hardware."""

    names: set[str]  # the `located_on` values of its DRA devices
    identities: set[str] = field(default_factory=set)
    fixed_partitions: int = 0
    is_whole_or_on_demand: bool = False  # it is advertised as something other than fixed partitions

    @property
    def existing(self) -> int:
        """The number of devices that exist on it now. On-demand partitions do not yet, so their parent counts once."""
        return 1 if self.is_whole_or_on_demand else self.fixed_partitions


def _physical_devices(offers: list[Offer]) -> list[_PhysicalDevice]:
    """Group DRA devices by hardware, merging those that have a name or a counter set in common."""
    found: list[_PhysicalDevice] = []
    for offer in offers:
        for published in offer.published:
            device = _PhysicalDevice(set(published.located_on), set(filter(None, [published.physical_identity])))
            if Form.FIXED_PARTITION in offer.forms:
                device.fixed_partitions = 1
            else:
                device.is_whole_or_on_demand = True
            for same in [other for other in found if other.names & device.names]:
                found.remove(same)
                device.names |= same.names
                device.identities |= same.identities
                device.fixed_partitions += same.fixed_partitions
                device.is_whole_or_on_demand |= same.is_whole_or_on_demand
            found.append(device)
    return found


def _locations(offer: Offer) -> set[str]:
    return {name for device in offer.published for name in device.located_on}


def _between(at_least: int, at_most: int) -> DeviceCount:
    return DeviceCount(at_least=at_least, expected=at_least, at_most=at_most)


class NodeHardware(BaseModel):
    """The accelerators of one profile on one node.

    A device plugin's resources never share a device with each other. A DRA device's counter sets and parent attribute
    show which hardware it is on. Nothing shows whether a device plugin and a DRA driver advertise the same devices,
    so they are assumed to, unless the node's count label is large enough for both.
    """

    node: str
    accelerator: Accelerator
    offers: list[Offer]
    node_labels: dict[str, str] = {}

    def _offers_by(self, route: Route) -> list[Offer]:
        return [offer for offer in self.offers if offer.route is route]

    @cached_property
    def _dra_devices(self) -> list[_PhysicalDevice]:
        return _physical_devices(self._offers_by(Route.DRA))

    def _physical_by_plugin(self) -> DeviceCount:
        offers = self._offers_by(Route.PLUGIN)
        counts = [offer.devices for offer in offers if not offer.is_partition]
        if partitions := sum(offer.devices.at_most for offer in offers if offer.is_partition):
            counts.append(_between(1, partitions))
        return DeviceCount.total(counts)

    def _physical_by_dra(self) -> DeviceCount:
        # Fixed partitions that do not name their parent may all be on one physical device, or each on its own.
        devices = self._dra_devices
        parent_unknown = sum(not device.identities and not device.is_whole_or_on_demand for device in devices)
        return _between(len(devices) - max(parent_unknown - 1, 0), len(devices))

    @property
    def stated_count(self) -> int | None:
        """The number of physical devices in the node's count label. None if it is absent, or counts partitions."""
        label = self.accelerator.count_label
        for offer in self.offers:
            if offer.is_partition and label == f"{offer.request.removesuffix('.shared')}.count":
                return None
        return number_in(self.node_labels, label)

    @property
    def modes_are_separate(self) -> bool:
        """Whether the device plugin and DRA are known to have no device in common."""
        by_plugin = self._physical_by_plugin().at_most
        by_dra = self._physical_by_dra().at_most
        return not by_plugin or not by_dra or by_plugin + by_dra <= (self.stated_count or 0)

    def _in_both_modes(self, by_plugin: DeviceCount, by_dra: DeviceCount) -> DeviceCount:
        """Combine the two modes' counts, allowing for devices that both may advertise."""
        if self.modes_are_separate:
            return DeviceCount.total([by_plugin, by_dra])
        return DeviceCount(
            at_least=max(by_plugin.at_least, by_dra.at_least),
            expected=max(by_plugin.expected, by_dra.expected),
            at_most=by_plugin.at_most + by_dra.at_most,
        )

    @property
    def physical_offered(self) -> DeviceCount:
        """The number of physical devices that are advertised, whole or in part."""
        return self._in_both_modes(self._physical_by_plugin(), self._physical_by_dra())

    def _whole_by_mode(self) -> tuple[DeviceCount, DeviceCount]:
        by_plugin = DeviceCount.total(
            offer.devices for offer in self._offers_by(Route.PLUGIN) if not offer.is_partition
        )
        return by_plugin, DeviceCount.exactly(sum(device.is_whole_or_on_demand for device in self._dra_devices))

    def _partitions_by_mode(self) -> tuple[DeviceCount, DeviceCount]:
        by_plugin = [offer for offer in self._offers_by(Route.PLUGIN) if offer.is_partition]
        by_dra = sum(device.existing for device in self._dra_devices if not device.is_whole_or_on_demand)
        return mig.gpu_instances(by_plugin, self.node_labels), DeviceCount.exactly(by_dra)

    @property
    def partitions(self) -> DeviceCount:
        """The number of fixed partitions that are advertised."""
        return self._in_both_modes(*self._partitions_by_mode())

    @property
    def existing(self) -> DeviceCount:
        """The number of advertised whole devices and fixed partitions, which a metrics exporter should report."""
        by_mode = zip(self._whole_by_mode(), self._partitions_by_mode(), strict=True)
        found = self._in_both_modes(*map(DeviceCount.total, by_mode))
        whole = self._in_both_modes(*self._whole_by_mode()).expected
        if self.stated_count and self.stated_count <= whole:  # no device is left over to hold the partitions
            return found
        # A device that one mode advertises whole is seldom advertised as partitions by the other.
        return found.model_copy(update={"expected": max(found.expected, whole + self.partitions.expected)})

    @property
    def count(self) -> int | None:
        """The number of physical devices, or None if it cannot be known."""
        offered = self.physical_offered
        if self.stated_count and self.stated_count >= offered.expected:
            return self.stated_count
        return offered.at_least if offered.at_least == offered.at_most else None

    @property
    def at_least(self) -> int:
        """The lower bound on the number of physical devices."""
        return self.count or self.physical_offered.at_least

    @property
    def at_most(self) -> int:
        """The upper bound on the number of physical devices."""
        return self.count or self.physical_offered.at_most

    @property
    def identities(self) -> list[str]:
        """The identities, such as UUIDs, that the node publishes for its physical devices."""
        # A driver that does not mark its partitions gives one piece of hardware many identities. Leave those out.
        by_dra = [name for device in self._dra_devices if len(device.identities) == 1 for name in device.identities]
        return sorted({*by_dra, *(name for offer in self.offers for name in offer.identities)})

    @property
    def names_every_device(self) -> bool:
        """Whether everything that is advertised is on a physical device that is listed in `identities`."""
        by_plugin = all(offer.identities for offer in self._offers_by(Route.PLUGIN))
        return bool(self.identities) and by_plugin and all(len(device.identities) == 1 for device in self._dra_devices)

    @property
    def is_declared_shared(self) -> bool:
        return any(offer.is_shared for offer in self.offers)

    @property
    def has_partitions(self) -> bool:
        """Whether any partition exists whether or not a pod asks for it."""
        return any(Form.FIXED_PARTITION in offer.forms for offer in self.offers)

    def may_overlap(self, one: Offer, other: Offer) -> bool:
        """Return whether two different offers on this node may allocate the same hardware."""
        by_plugin = [offer.route is Route.PLUGIN for offer in (one, other)]
        if all(by_plugin):
            return False
        if any(by_plugin):
            return not self.modes_are_separate
        return not _locations(one).isdisjoint(_locations(other))

    def __str__(self) -> str:
        count = self.count or f"{self.at_least} to {self.at_most}"
        offers = "; ".join(map(str, self.offers))
        return f"{self.node} has {count} {self.accelerator.name} device(s), advertised as {offers}"
