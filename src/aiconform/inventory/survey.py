"""Puts the pools of both allocation modes together, node by node, to tell which are the same hardware."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from aiconform.config import Config
from aiconform.inventory import pools
from aiconform.inventory.hardware import NodeHardware
from aiconform.inventory.pools import AllocationMode, Inventory, NodeDevices
from aiconform.kube.client import Cluster


class Survey(BaseModel):
    """Every pool of each node that the inventories have a pool on."""

    hardware: list[NodeHardware] = []
    pools: list[NodeDevices] = []  # without those that profiles list only as fractions
    overlaps: dict[str, list[str]] = {}  # by pool, the other pools that may hand out the same hardware

    def offered_in_both_modes(self) -> list[list[NodeDevices]]:
        """Return the pools of each node on which a device plugin and a DRA driver offer the same kind of device."""
        groups = _by_node_and_profile([pool for pool in self.pools if pool.total and not pool.backed_by_dra]).values()
        return [self.with_overlaps(group) for group in groups if {pool.mode for pool in group} == set(AllocationMode)]

    def with_overlaps(self, found: Sequence[NodeDevices]) -> list[NodeDevices]:
        """Return copies of the pools that know which other pools they overlap."""
        return [pool.model_copy(update={"overlaps": self.overlaps.get(str(pool), [])}) for pool in found]


def _by_node_and_profile(found: Sequence[NodeDevices]) -> dict[tuple[str, str], list[NodeDevices]]:
    groups = defaultdict(list)
    for pool in found:
        groups[pool.node, pool.accelerator.name].append(pool)
    return groups


def combine(main: Sequence[NodeDevices], fractions: Sequence[NodeDevices] = ()) -> Survey:
    """Build the model of each node's hardware from its pools."""
    survey = Survey(pools=list(main))
    mains = _by_node_and_profile(main)
    for place, group in _by_node_and_profile([*main, *fractions]).items():
        # On-demand partitions that were set aside are still a way of offering the node's own devices.
        own = [pool for pool in group if pool in mains.get(place, group) or pool.offer in pool.accelerator.dra]
        hardware = NodeHardware(
            node=group[0].node,
            accelerator=group[0].accelerator,
            node_labels=group[0].node_labels,
            offers=[pool.hardware for pool in own if pool.hardware],
        )
        if place in mains:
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
    """Combine the inventories, reading again any node of which probe.maxNodes left out a part."""
    sampled = dict.fromkeys(pool.node for found in inventories.values() for pool in found.with_fractions)
    if len(inventories) > 1:  # a node with both modes may hand out a device twice, and may be in neither sample
        in_both = set.intersection(*(found.uncounted for found in inventories.values()))
        sampled |= dict.fromkeys(sorted(in_both)[: config.probe.max_nodes])
    main: list[NodeDevices] = []
    fractions: list[NodeDevices] = []
    for mode, found in inventories.items():
        left_out = found.uncounted | (found.fractions.uncounted if found.fractions else set())
        incomplete = [node for node in sampled if node in left_out]
        main += [pool for pool in found.pools if pool.node not in incomplete]
        fractions += [pool for pool in found.with_fractions[len(found.pools) :] if pool.node not in incomplete]
        for node in incomplete:
            whole = pools.detect(cluster, config, mode, node, counted)
            main += whole.pools
            fractions += whole.with_fractions[len(whole.pools) :]
    return combine(main, fractions)
