"""Warns of settings that are expected to fail secure_accelerator_access."""

from collections.abc import Mapping

from aiconform.config import Config
from aiconform.inventory import survey
from aiconform.inventory.pools import AllocationMode, Inventory
from aiconform.kube.client import Cluster
from aiconform.providers import nvidia
from aiconform.providers.nvidia import LikelyLeak


def likely_leaks(cluster: Cluster, config: Config, inventories: Mapping[AllocationMode, Inventory]) -> list[LikelyLeak]:
    """Return the causes that can be read from the API, each with its remedy."""
    found = survey.take(cluster, config, inventories)
    leaks = []
    if own := [hardware for hardware in found.hardware if hardware.accelerator.name == nvidia.PROFILE]:
        nodes = [hardware.node for hardware in own[: config.probe.max_nodes]]
        leaks += nvidia.likely_leaks(cluster, own[0].accelerator, nodes)
    if doubled := [hardware for hardware in found.hardware if not hardware.modes_are_separate]:
        cause = (
            f"a device plugin and a DRA driver both offer the accelerators of {doubled[0].node}, "
            "and nothing shows that each has its own. One device may go to two pods"
        )
        leaks.append(LikelyLeak(cause, doubled[0].accelerator.remedies.both_modes))
    return leaks
