"""Finds the cluster settings that `aiconform doctor` expects to fail secure_accelerator_access."""

from collections.abc import Mapping

from aiconform.config import Config
from aiconform.inventory import survey
from aiconform.inventory.pools import AllocationMode, Inventory
from aiconform.kube.client import Cluster
from aiconform.providers import nvidia
from aiconform.providers.nvidia import LikelyLeak


def likely_leaks(cluster: Cluster, config: Config, inventories: Mapping[AllocationMode, Inventory]) -> list[LikelyLeak]:
    """Return the likely leaks that can be seen through the API without starting a pod, each with its remedy."""
    found = survey.take(cluster, config, inventories)
    leaks = []
    nvidia_hardware = [hardware for hardware in found.hardware if hardware.accelerator.name == nvidia.PROFILE]
    if nvidia_hardware:
        nodes = [hardware.node for hardware in nvidia_hardware[: config.probe.max_nodes]]
        leaks += nvidia.likely_leaks(cluster, nvidia_hardware[0].accelerator, nodes)
    overlapping = [hardware for hardware in found.hardware if not hardware.modes_are_separate]
    if overlapping:
        cause = (
            f"a device plugin and a DRA driver both advertise the accelerators of node {overlapping[0].node}, "
            "and nothing shows that they manage different devices. One device may be allocated to two pods"
        )
        leaks.append(LikelyLeak(cause, overlapping[0].accelerator.remedies.both_modes))
    return leaks
