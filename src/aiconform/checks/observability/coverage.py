"""Compares the devices that an exporter reports with those that its node offers."""

from collections.abc import Sequence
from dataclasses import dataclass

from aiconform.checks.observability.device_metrics import Reading
from aiconform.inventory.hardware import NodeHardware
from aiconform.inventory.offers import Route


@dataclass(frozen=True)
class Gap:
    """Devices that an exporter does not report. One that is not certain must not fail the platform."""

    text: str
    is_certain: bool


def _reports(count: int, noun: str) -> str:
    return f"the exporter reports {count} {noun}" + ("" if count == 1 else "s")


def _how_to_state_the_count(hardware: NodeHardware) -> list[str]:
    """Advise a label, unless the node has it."""
    label = hardware.accelerator.count_label
    if not label:
        return ["Label the node with its number of physical devices, and set the accelerator's countLabel to that key"]
    if label in hardware.node_labels:
        return []
    return [f"Set the node's label {label} to its number of physical devices (on NVIDIA, GPU Feature Discovery does)"]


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
    shortfall = f"{_reports(reported, 'partition')}, and the node has at least {offered}"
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
        shortfall = f"{_reports(reported, 'device')}, and the node has at least {existing.at_least}"
        reports_partitions = any(reading.is_partition for reading in readings)
        if hardware.has_partitions and not reports_partitions and reported >= hardware.at_least:
            return Gap(f"{shortfall}, counting partitions. It may report only their parents", is_certain=False)
        return Gap(shortfall, is_certain=True)
    if len(parents) < (physical := hardware.physical_offered.at_least):
        shortfall = f"{_reports(len(parents), 'physical device')}, and the node has at least {physical}"
        return Gap(shortfall, is_certain=True)
    if hardware.accelerator.identity != "pci":  # not every exporter gives PCI addresses
        for identity in hardware.identities:
            if not any(reading.is_device(identity) for reading in readings):
                return Gap(f"the exporter does not report {identity}", is_certain=True)
    if gap := _missing_partitions(hardware, readings):
        return gap
    if reported < existing.expected:
        offers = "; ".join(map(str, hardware.offers))
        doubt = f"{_reports(reported, 'device')}, and the physical count cannot be known from {offers}"
        advice = _how_to_state_the_count(hardware)
        if any(offer.route is Route.PLUGIN and not offer.is_shared for offer in hardware.offers):
            advice.append("If the node's plugin shares devices, set shared for the accelerator in the config")
        advice.append("Check whether the exporter misses a device")
        return Gap(". ".join([doubt, *advice]), is_certain=False)
    if len(parents) < min(hardware.count or 0, hardware.physical_offered.at_most):
        return Gap(f"{_reports(len(parents), 'physical device')}, and {hardware}", is_certain=False)
    return None


def caveat(hardware: NodeHardware) -> str:
    """Return a finding if an exporter could miss a device of this node unnoticed, and otherwise nothing."""
    if hardware.existing.expected == hardware.existing.at_most:
        return ""
    if hardware.count is None:
        doubt = f"the physical count cannot be known, so the exporter may have missed a device: {hardware}"
        return ". ".join([doubt, *_how_to_state_the_count(hardware)])
    if hardware.has_partitions:
        return f"the number of partitions cannot be known, so the exporter may have missed one: {hardware}"
    return ""
