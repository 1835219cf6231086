"""Compares the devices that an exporter reports with those that its node advertises."""

from collections.abc import Sequence
from dataclasses import dataclass

from aiconform.checks.observability.device_metrics import Reading
from aiconform.inventory.hardware import NodeHardware
from aiconform.inventory.offers import Route

_ONLY_PARENTS = "The exporter may be reporting only the physical devices, and not their partitions"


@dataclass(frozen=True)
class Gap:
    """A description of devices that an exporter does not report. An uncertain gap must not fail the platform."""

    text: str
    is_certain: bool


def _exporter_reports(count: int, noun: str) -> str:
    return f"the exporter reports {count} {noun}" + ("" if count == 1 else "s")


def _how_to_state_the_count(hardware: NodeHardware) -> list[str]:
    """Return advice to label the node with its device count, or nothing if it has that label."""
    label = hardware.accelerator.count_label
    if not label:
        return [
            "Label the node with its number of physical devices, "
            "and set countLabel under accelerators in the config to that label's key"
        ]
    if label in hardware.node_labels:
        return []
    return [f"Set the node's label {label} to its number of physical devices (NVIDIA's GPU Feature Discovery sets it)"]


def _is_reported(identity: str, readings: Sequence[Reading]) -> bool:
    return any(reading.is_device(identity) for reading in readings)


def not_offered(hardware: NodeHardware, readings: Sequence[Reading]) -> list[Reading]:
    """Return the readings of devices that the node does not advertise, such as a display adapter.

    That is known only if the node publishes an ID for every device that it advertises, and the exporter uses those IDs.
    """
    identities = hardware.identities
    if not hardware.names_every_device:
        return []
    if not all(_is_reported(identity, readings) for identity in identities):
        return []
    return [reading for reading in readings if not any(map(reading.is_device, identities))]


def _missing_partitions(hardware: NodeHardware, readings: Sequence[Reading]) -> Gap | None:
    """Return the gap in partitions alone, so that a whole device cannot make up for a missing partition."""
    advertised = hardware.partitions.at_least
    reported = sum(reading.is_partition for reading in readings)
    # An exporter that identifies devices by a single label does not show which of them are partitions.
    if reported >= advertised or not any(len(reading.exporter.identity) > 1 for reading in readings):
        return None
    shortfall = f"{_exporter_reports(reported, 'partition')}, but the node has at least {advertised}"
    if not reported:
        return Gap(f"{shortfall}. {_ONLY_PARENTS}", is_certain=False)
    return Gap(shortfall, is_certain=True)


def compare(hardware: NodeHardware, readings: Sequence[Reading]) -> Gap | None:
    """Return what is missing from one exporter's readings of one node, or None if nothing is."""
    existing = hardware.existing
    reported = len(readings)
    # A partition's identity is its parent's, then a slash and its own number.
    parents = {reading.identity.partition("/")[0] for reading in readings}
    if reported < existing.at_least:
        shortfall = f"{_exporter_reports(reported, 'device')}, but the node has at least {existing.at_least}"
        reports_partitions = any(reading.is_partition for reading in readings)
        if hardware.has_partitions and not reports_partitions and reported >= hardware.at_least:
            return Gap(f"{shortfall}, counting partitions. {_ONLY_PARENTS}", is_certain=False)
        return Gap(shortfall, is_certain=True)
    physical = hardware.physical_offered.at_least
    if len(parents) < physical:
        shortfall = f"{_exporter_reports(len(parents), 'physical device')}, but the node has at least {physical}"
        return Gap(shortfall, is_certain=True)
    profile = hardware.accelerator
    if profile.identity_method != "pci":  # not every exporter reports PCI addresses
        is_any_reported = any(_is_reported(identity, readings) for identity in hardware.identities)
        if hardware.identities and readings and not is_any_reported and not profile.is_built_in("dra"):
            problem = (
                f"the exporter has no label with any ID that the node advertises, such as {hardware.identities[0]}. "
                f"It calls a device {readings[0].identity}. In the profile {profile.name} in the config, set "
                "identityAttribute to an attribute that the exporter also reports"
            )
            return Gap(problem, is_certain=False)
        for identity in hardware.identities:
            if not _is_reported(identity, readings):
                return Gap(
                    f"the node advertises device {identity}, but the exporter does not report it", is_certain=True
                )
    if gap := _missing_partitions(hardware, readings):
        return gap
    if reported < existing.expected:
        offers = "; ".join(map(str, hardware.offers))
        problem = (
            f"{_exporter_reports(reported, 'device')}, which may be too few: the number of physical devices "
            f"cannot be determined from what the node advertises, which is {offers}"
        )
        advice = _how_to_state_the_count(hardware)
        if any(offer.route is Route.PLUGIN and not offer.is_shared for offer in hardware.offers):
            advice.append("If the device plugin shares devices, set shared: true under accelerators in the config")
        advice.append("Check whether the exporter leaves out a device")
        return Gap(". ".join([problem, *advice]), is_certain=False)
    if len(parents) < min(hardware.count or 0, hardware.physical_offered.at_most):
        return Gap(f"{_exporter_reports(len(parents), 'physical device')}, but {hardware}", is_certain=False)
    return None


def caveat(hardware: NodeHardware) -> str:
    """Return a finding if an exporter could leave out one of this node's devices unnoticed, or else an empty string."""
    if hardware.existing.expected == hardware.existing.at_most:
        return ""
    if hardware.count is None:
        finding = (
            "the node's number of physical devices cannot be determined, "
            f"so the metrics exporter may have left one out unnoticed: {hardware}"
        )
        return ". ".join([finding, *_how_to_state_the_count(hardware)])
    if hardware.has_partitions:
        return (
            "the node's number of device partitions cannot be determined, "
            f"so the metrics exporter may have left one out unnoticed: {hardware}"
        )
    return ""
