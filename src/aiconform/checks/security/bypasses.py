"""Starts the control pod, and fills in an accelerator profile's bypasses with the names of its device."""

import itertools
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NoReturn, Self

from aiconform.config.accelerators import BYPASS_KINDS, Bypass
from aiconform.errors import Inconclusive
from aiconform.framework.workspace import Workspace
from aiconform.inventory.pools import NodeDevices
from aiconform.probes.accelerator_pods import CONTAINER, AcceleratorPod, AcceleratorPods
from aiconform.probes.device_access import DeviceAccess

PLAIN_NAME = re.compile(r"[\w:./-]+")  # safe to put in a variable, a path or YAML without quoting
MOST_LIKELIEST = 2  # the most groups that `ControlPod.likeliest` returns


class _NotRead(Exception):
    """No pod of the run has read the names of a device."""


def remember_names(workspace: Workspace, pool: NodeDevices, names: Mapping[str, str]) -> None:
    """Keep the identity and the path of one of a pool's devices for the rest of the run. The first call counts."""
    kept = {key: names[key] for key in ("identity", "path") if key in names and "identity" in names}
    workspace.share(f"a device of {pool}", lambda: kept)


def remembered_names(workspace: Workspace, pool: NodeDevices) -> dict[str, str] | None:
    """Return what `remember_names` has kept, which is empty if no identity could be read, or None."""

    def not_read() -> NoReturn:
        raise _NotRead

    try:
        return dict(workspace.share(f"a device of {pool}", not_read))
    except _NotRead:
        return None


@dataclass(frozen=True)
class ControlPod:
    """A pod that was allocated a device and can open it. The bypasses of other pods ask for that device by name."""

    accelerator_pods: AcceleratorPods
    accelerator_pod: AcceleratorPod
    access: DeviceAccess
    names: dict[str, str]  # values for the placeholders in a profile's bypasses, such as $identity
    elsewhere: Mapping[str, dict[str, str]] = field(default_factory=dict)  # by pool, the same for one of its devices

    @classmethod
    def start(cls, accelerator_pods: AcceleratorPods, name: str = "control") -> Self:
        """Start the control pod. Raise Inconclusive if it cannot open its device."""
        pod = accelerator_pods.start(name)
        access = accelerator_pods.require_working(pod)
        device = access.openable[0]
        names = {"path": device.path, "identity": next(iter(device.identities), "")}
        if pod.claim:
            names |= {"claimUid": pod.claim["metadata"]["uid"], "device": accelerator_pods.allocated_name(pod)}
        plain = {key: value for key, value in names.items() if PLAIN_NAME.fullmatch(value)}
        workspace = accelerator_pods.workspace
        is_on_its_node = workspace.nodes.get(workspace.path(pod.pod)) == accelerator_pods.pool.node
        if "identity" in plain and is_on_its_node:
            remember_names(workspace, accelerator_pods.pool, plain)
        return cls(accelerator_pods, pod, access, plain)

    @property
    def device_numbers(self) -> list[str]:
        """The numbers of the pod's devices, by which another pod knows them under any path."""
        return [file.number for file in self.access.openable if file.number]

    def _names_for(self, pool: NodeDevices) -> dict[str, str]:
        """Return the names of a device to ask for on the pool's node.

        If no identity is known there, these are the names of the control pod's device. A runtime that obeys the
        bypass then fails to find that device, which is inconclusive, or ignores it.
        """
        own = self.accelerator_pods.pool
        if pool.node != own.node and str(pool) in self.elsewhere:
            return self.elsewhere[str(pool)]
        if pool.accelerator.name != own.accelerator.name:
            return {}
        published = [name for name in pool.identities if PLAIN_NAME.fullmatch(name)]
        if published and pool.node != own.node:
            return self.names | {"identity": published[0]}
        return self.names

    def bypasses(self, pool: NodeDevices, kind: str) -> list[Bypass]:
        """Return the profile's bypasses of one kind for a pool."""
        names = {"container": CONTAINER} | self._names_for(pool)
        listed = [bypass for bypass in pool.accelerator.every_bypass if bypass.kind == kind]
        return [bypass.filled(names) for bypass in listed if bypass.placeholders <= names.keys()]

    def combined(self, pool: NodeDevices) -> list[tuple[Bypass, ...]]:
        """Group a pool's bypasses so that each pod tries at most one of each kind.

        If there are no bypasses, return one empty group.
        """
        rows = itertools.zip_longest(*(self.bypasses(pool, kind) for kind in BYPASS_KINDS))
        return [tuple(filter(None, row)) for row in rows] or [()]

    def likeliest(self, pool: NodeDevices) -> list[tuple[Bypass, ...]]:
        """Return the first group of `combined`, and the first that has a variable with the device's identity."""
        first, *others = self.combined(pool)
        identity = self._names_for(pool).get("identity")
        by_identity = [row for row in others if any(identity in bypass.env.values() for bypass in row)]
        return [first, *by_identity][:MOST_LIKELIEST]

    def require_identity(self, kinds: Collection[str]) -> None:
        """Raise Inconclusive if a bypass of these kinds was left out because the device's identity is unknown."""
        listed = self.accelerator_pods.pool.accelerator.every_bypass
        is_needed = any(bypass.kind in kinds and "identity" in bypass.placeholders for bypass in listed)
        if is_needed and "identity" not in self.names:
            cause = self.access.identity_error or str(self.access)
            raise Inconclusive(
                "isolation was not fully tested: no pod could try to get the control pod's accelerator by its ID "
                f"(such as a UUID), because that ID could not be read: {cause}"
            )
