"""Recognises a cluster that has no accelerator node until an autoscaler adds one."""

from collections.abc import Iterable

from aiconform.config import Config
from aiconform.inventory.nodes import Cause
from aiconform.inventory.pools import Inventory

# A node that is switched off or being removed. For any other cause, a new node would be just as unusable.
OUT_OF_SERVICE = (Cause.NOT_READY, Cause.CORDONED)
ADVICE = "If a node autoscaler adds accelerator nodes on demand, name its pool under clusterAutoscaling in the config"


def starts_from_zero(config: Config, inventories: Iterable[Inventory]) -> bool:
    """Return whether a run must add a node before it can use an accelerator, and the config allows that."""
    if not config.cluster_autoscaling:
        return False
    for found in inventories:
        if found.with_fractions or any(unusable.cause not in OUT_OF_SERVICE for unusable in found.unusable_nodes):
            return False
    return True
