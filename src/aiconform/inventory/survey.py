"""Combines the pools of both allocation modes, node by node, to find which of them are the same hardware."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from aiconform.config import Config
from aiconform.inventory import detection
from aiconform.inventory.hardware import NodeHardware
from aiconform.inventory.pools import AllocationMode, Inventory, NodeDevices
from aiconform.kube import list_cache
from aiconform.kube.client import Cluster


class Survey(BaseModel):
    """The hardware and all the pools of each sampled accelerator node."""

    hardware: list[NodeHardware] = []
    pools: list[NodeDevices] = []  # without those that profiles list only as fractions
    overlaps: dict[str, list[str]] = {}  # by pool, the other pools that may allocate the same hardware

    def offered_in_both_modes(self) -> list[list[NodeDevices]]:
        """Return the pools of each node on which a device plugin and a DRA driver advertise the same accelerator."""
        groups = _by_node_and_profile([pool for pool in self.pools if pool.total and not pool.backed_by_dra]).values()
        return [self.with_overlaps(group) for group in groups if {pool.mode for pool in group} == set(AllocationMode)]

    def with_overlaps(self, found: Sequence[NodeDevices]) -> list[NodeDevices]:
        """Return copies of the pools with their `overlaps` filled in."""
        return [pool.model_copy(update={"overlaps": self.overlaps.get(str(pool), [])}) for pool in found]


def _by_node_and_profile(found: Sequence[NodeDevices]) -> dict[tuple[str, str], list[NodeDevices]]:
    groups = defaultdict(list)
    for pool in found:
        groups[pool.node, pool.accelerator.name].append(pool)
    return groups


def combine(main: Sequence[NodeDevices], fractions: Sequence[NodeDevices] = ()) -> Survey:
    """Build the model of each node's hardware from its pools."""
    survey = Survey(pools=list(main))
    main_groups = _by_node_and_profile(main)
    for key, group in _by_node_and_profile([*main, *fractions]).items():
        # Pools that a profile lists only under fractions are left out, unless the node has no others.
        # On-demand partitions that were moved to `fractions` are kept: they are on the node's main devices.
        included = [pool for pool in group if pool in main_groups.get(key, group) or pool.offer in pool.accelerator.dra]
        hardware = NodeHardware(
            node=group[0].node,
            accelerator=group[0].accelerator,
            node_labels=group[0].node_labels,
            offers=[pool.hardware for pool in included if pool.hardware],
        )
        if key in main_groups:
            survey.hardware.append(hardware)
        offers = {str(pool): pool.hardware for pool in group if pool.hardware}
        for name, offer in offers.items():
            survey.overlaps[name] = [
                other for other in offers if other != name and hardware.may_overlap(offer, offers[other])
            ]
    return survey


def take(
    cluster: Cluster, config: Config, inventories: Mapping[AllocationMode, Inventory], counted: str = ""
) -> Survey:
    """Combine the inventories, reading a node again if probe.maxNodes left out some of its pools."""
    most = config.probe.max_nodes
    inventories = {mode: found.with_few_full_pools(most) for mode, found in inventories.items()}
    sampled = dict.fromkeys(pool.node for found in inventories.values() for pool in found.with_fractions)
    if len(inventories) > 1:  # a node with both modes may allocate a device twice, and may be in neither sample
        in_both = set.intersection(*(found.uncounted for found in inventories.values()))
        full = in_both & {node for found in inventories.values() for node in found.full}
        sampled |= dict.fromkeys(sorted(in_both - full)[:most] + sorted(full)[:most])
    main: list[NodeDevices] = []
    fractions: list[NodeDevices] = []
    with list_cache.used_by(cluster):
        for mode, found in inventories.items():
            left_out = found.uncounted | (found.fractions.uncounted if found.fractions else set())
            reread = detection.on_nodes(cluster, config, mode, [node for node in sampled if node in left_out], counted)
            main += [pool for pool in found.pools if pool.node not in left_out] + reread.pools
            fractions += [pool for pool in found.with_fractions[len(found.pools) :] if pool.node not in left_out]
            fractions += reread.with_fractions[len(reread.pools) :]
    return combine(main, fractions)
