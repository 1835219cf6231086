"""Compares the devices that an exporter reports with those that its node offers."""

from collections.abc import Sequence
from dataclasses import dataclass

from aiconform.inventory.hardware import NodeHardware
from aiconform.providers.readings import Reading

HOW_TO_STATE_THE_COUNT = (
    "Label the node with its number of physical devices, under the accelerator's countLabel "
    "(on NVIDIA, GPU Feature Discovery does). If its plugin shares devices, set shared for it in the config"
)


@dataclass(frozen=True)
class Gap:
    """Devices that an exporter does not report. One that is not certain must not fail the platform."""

    text: str
    is_certain: bool


def not_offered(hardware: NodeHardware, readings: Sequence[Reading]) -> list[Reading]:
    """List the readings of devices that no pod can get, such as a display adapter.

    That is known only if the node names every device that it offers, and the exporter uses those names.
    """
    names = hardware.identities
    if not hardware.names_every_device or not all(any(each.is_device(name) for each in readings) for name in names):
        return []
    return [reading for reading in readings if not any(map(reading.is_device, names))]


def _missing_partitions(hardware: NodeHardware, readings: Sequence[Reading]) -> Gap | None:
    """Count partitions apart, so that a whole device cannot stand in for one."""
    offered = hardware.partitions.at_least
    reported = sum(reading.is_partition for reading in readings)
    # With one label for identity, a page does not show which of its devices are partitions.
    if reported >= offered or not any(len(reading.exporter.identity) > 1 for reading in readings):
        return None
    shortfall = f"it reports {reported} partitions, and has at least {offered}"
    if not reported:
        return Gap(f"{shortfall}. It may report only their parents", is_certain=False)
    return Gap(shortfall, is_certain=True)


def compare(hardware: NodeHardware, readings: Sequence[Reading]) -> Gap | None:
    """Return what is missing from one exporter's readings of one node."""
    existing = hardware.existing
    reported = len(readings)
    # A partition's identity is its parent's, then a slash and its own number.
    parents = {reading.identity.partition("/")[0] for reading in readings}
    if reported < existing.at_least:
        shortfall = f"it reports {reported} devices, and has at least {existing.at_least}"
        reports_partitions = any(reading.is_partition for reading in readings)
        if hardware.has_partitions and not reports_partitions and reported >= hardware.at_least:
            return Gap(f"{shortfall}, counting partitions. It may report only their parents", is_certain=False)
        return Gap(shortfall, is_certain=True)
    if len(parents) < (physical := hardware.physical_offered.at_least):
        return Gap(f"it reports on {len(parents)} physical devices, and has at least {physical}", is_certain=True)
    if hardware.accelerator.identity != "pci":  # not every exporter gives PCI addresses
        for identity in hardware.identities:
            if not any(reading.is_device(identity) for reading in readings):
                return Gap(f"it does not report {identity}", is_certain=True)
    if gap := _missing_partitions(hardware, readings):
        return gap
    if reported < existing.expected:
        offers = "; ".join(map(str, hardware.offers))
        doubt = f"it reports {reported} devices, and the physical count cannot be known from {offers}"
        return Gap(f"{doubt}. {HOW_TO_STATE_THE_COUNT}", is_certain=False)
    if len(parents) < min(hardware.count or 0, hardware.physical_offered.at_most):
        return Gap(f"it reports on {len(parents)} physical devices, and {hardware}", is_certain=False)
    return None


def caveat(hardware: NodeHardware) -> str:
    """Return a finding if an exporter could miss a device of this node unnoticed, and otherwise nothing."""
    if hardware.existing.expected == hardware.existing.at_most:
        return ""
    if hardware.count is None:
        return (
            f"the physical count cannot be known, so the exporter may have missed a device: {hardware}. "
            "Label the node with its number of physical devices, under the accelerator's countLabel"
        )
    if hardware.has_partitions:
        return f"the number of partitions cannot be known, so the exporter may have missed one: {hardware}"
    return ""
