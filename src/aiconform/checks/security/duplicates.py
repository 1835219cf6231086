"""Detects a device that was allocated to two pods at once, and tells that apart from undeclared sharing."""

from collections.abc import Sequence
from itertools import combinations

from aiconform.errors import Inconclusive, ObservedViolation
from aiconform.inventory.pools import NodeDevices
from aiconform.probes.device_access import DeviceAccess

DECLARE_SHARING = (
    "If the devices are meant to be shared, declare it: on NVIDIA run GPU Feature Discovery with the plugin's config, "
    "or else set shared for the accelerator in the suite's config."
)


def rule_out_sharing(pool: NodeDevices, seen: str) -> None:
    """Raise Inconclusive if undeclared sharing, such as time-slicing, could explain what was `seen`."""
    if pool.hardware and pool.hardware.devices.at_least < pool.hardware.slots:
        label = pool.accelerator.count_label
        if not label:
            advice = "set countLabel for the accelerator in the config to a node label that holds the number of devices"
        elif label in pool.node_labels:
            advice = f"correct the node's label {label}={pool.node_labels[label]}, which reports fewer devices"
        else:
            advice = f"put the node's number of devices in its label {label}"
        raise Inconclusive(
            f"{seen}. The node advertises {pool.hardware.slots} of {pool.request}, but nothing confirms that it has "
            "that many physical devices, so this may be time-slicing",
            remedy=f"{DECLARE_SHARING} If not, {advice}.",
        )


def any_in_common(accesses: Sequence[DeviceAccess]) -> bool:
    """Return whether any two of these pods opened the same device."""
    return any(one.in_common(other) for one, other in combinations(accesses, 2))


def require_distinct(pool: NodeDevices, accesses: Sequence[DeviceAccess]) -> None:
    """Require that no two pods, which ran at the same time, opened the same device."""
    for one, other in combinations(accesses, 2):
        if both := one.in_common(other):
            message = (
                f"{one.who} and {other.who} both opened the device {one.display(both)}, and no sharing is declared"
            )
            rule_out_sharing(pool, message)
            raise ObservedViolation(
                message, remedy=f"Make the driver give each request a separate device. {DECLARE_SHARING}"
            )
