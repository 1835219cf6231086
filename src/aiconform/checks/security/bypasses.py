"""Turns a profile's ways of asking for a device without a grant into what each pod tries."""

import itertools
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from aiconform.config.accelerators import BYPASS_KINDS, Bypass
from aiconform.errors import Inconclusive
from aiconform.inventory.pools import NodeDevices
from aiconform.probes.accelerator_pods import CONTAINER, AcceleratorPod, AcceleratorPods
from aiconform.probes.device_access import DeviceAccess

PLAIN_NAME = re.compile(r"[\w:./-]+")  # it goes into variables, paths and YAML, where it must stay one name


@dataclass(frozen=True)
class ControlPod:
    """A pod that was granted a device and can open it. Other pods ask for that device by its names."""

    holders: AcceleratorPods
    holder: AcceleratorPod
    access: DeviceAccess
    names: dict[str, str]

    @classmethod
    def start(cls, holders: AcceleratorPods) -> Self:
        holder = holders.start("holder")
        access = holders.require_working(holder)
        device = access.openable[0]
        names = {"path": device.path, "identity": next(iter(device.identities), "")}
        if holder.claim:
            names |= {"claimUid": holder.claim["metadata"]["uid"], "device": holders.allocated_name(holder)}
        return cls(holders, holder, access, {key: name for key, name in names.items() if PLAIN_NAME.fullmatch(name)})

    def _names_for(self, pool: NodeDevices) -> dict[str, str]:
        """Return the names of a device to ask for on the pool's node.

        A node that publishes no identity is asked for the control pod's device. A runtime that obeys the request
        then fails to find it, which does not pass.
        """
        own = self.holders.pool
        if pool.accelerator.name != own.accelerator.name:
            return {}
        published = [name for name in pool.identities if PLAIN_NAME.fullmatch(name)]
        return self.names | {"identity": published[0]} if published and pool.node != own.node else self.names

    def bypasses(self, pool: NodeDevices, kind: str) -> list[Bypass]:
        """Return the profile's bypasses of one kind for a pool."""
        names = {"container": CONTAINER} | self._names_for(pool)
        listed = [bypass for bypass in pool.accelerator.every_bypass if bypass.kind == kind]
        return [bypass.filled(names) for bypass in listed if bypass.placeholders <= names.keys()]

    def combined(self, pool: NodeDevices) -> list[tuple[Bypass, ...]]:
        """Return every bypass for a pool, one of each kind to a pod. With none, there is one pod that tries none."""
        rows = itertools.zip_longest(*(self.bypasses(pool, kind) for kind in BYPASS_KINDS))
        return [tuple(filter(None, row)) for row in rows] or [()]

    def require_identity(self, kinds: Collection[str]) -> None:
        """A scenario that could not ask for the device by its identity has not shown that this fails."""
        listed = self.holders.pool.accelerator.every_bypass
        is_needed = any(bypass.kind in kinds and "identity" in bypass.placeholders for bypass in listed)
        if is_needed and "identity" not in self.names:
            cause = self.access.identity_error or str(self.access)
            raise Inconclusive(f"no pod could ask for the control pod's device, whose identity is not known: {cause}")
