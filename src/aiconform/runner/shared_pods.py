"""Starts accelerator pods once for all the scenarios that need the same ones at the same time.

Each scenario still reads the pods' results itself, has them in its evidence, and allows for what admission changed.
"""

from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from aiconform.inventory.pools import AllocationMode
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet
from aiconform.probes.accelerator_pods import INSPECT, AcceleratorPod, AcceleratorPods
from aiconform.runner.leases import Accelerators, SharedLease
from aiconform.runner.needs import Need


class _SharedPods(AcceleratorPods):
    """The pods of a shared lease. The last scenario to leave the lease deletes them."""

    def __init__(self, lease: SharedLease) -> None:
        leased = lease.accelerator_pods
        super().__init__(leased.probes, leased.pool, leased.leased)
        self._lease = lease

    def _create_once(self, obj: Json) -> Json:
        obj["metadata"]["name"] = self.workspace.shared_name(f"{self._lease.key}-{name_of(obj)}")
        self._lease.delete_at_end(self.workspace.path(obj))
        return self.workspace.create(obj, shared=True, exact_name=True)

    def _start_once(self, name: str, count: int) -> AcceleratorPod:
        """Create an ordinary pod that requests `count` devices, unless another scenario has."""
        claim = self._create_once(self._claim(name, count)) if self.pool.mode is AllocationMode.DRA else None
        source = {"resourceClaimName": name_of(claim)} if claim else None
        return AcceleratorPod(self._create_once(self._pod(name, count, source, INSPECT, (), None)), count, claim)


class SharedHolder(_SharedPods):
    """One leased device, and the one ordinary pod that holds it."""

    @classmethod
    def acquire(cls, accelerators: Accelerators, need: Need) -> Self:
        """Lease one device, or join the scenarios that have leased one for such a pod."""
        return cls(accelerators.acquire_shared(need, "one holder"))

    def start(self, name: str, count: int = 1, **options: Any) -> AcceleratorPod:
        """Return the shared pod, which is created if need be. Its name is the same for every scenario."""
        if count != 1 or options:
            raise ValueError(f"pod {name} differs from the shared pod, so it needs a lease of its own")
        return self._start_once("with-claim" if self.pool.mode is AllocationMode.DRA else "with-device", 1)


class SharedFill(_SharedPods):
    """All of a node's free devices, and the pods that fill them.

    A scenario may delete one of the pods. It first waits for the others to leave, and none joins after that.
    """

    def __init__(self, lease: SharedLease, folder: Path) -> None:
        super().__init__(lease)
        self._folder = folder
        self._closed = folder / f"{lease.key}.closed"
        self._in_use = FileLock(folder / f"{lease.key}.{self.workspace.prefix}.lock")

    @classmethod
    def acquire(cls, accelerators: Accelerators, need: Need, mode: AllocationMode) -> Self:
        """Lease a node's devices, or join the scenarios that are filling one."""
        folder = accelerators.run.folder / f"fills-{mode.name}"
        folder.mkdir(exist_ok=True)
        while True:
            group = f"fill {len(list(folder.glob('*.closed')))} by {mode}"
            if accelerators.run.keep:  # a kept scenario's pending pod would take the device that another one frees
                group = f"fill for {accelerators.probes.workspace.prefix}"
            fill = cls(accelerators.acquire_shared(need, group), folder)
            # The lock is taken before the file is looked for, and `delete_pod` does the reverse, so one sees the other.
            accelerators.afterwards.enter_context(fill._in_use)
            if not fill._closed.exists():
                return fill
            accelerators.release()

    def fill(self, name: str = "with-device") -> list[AcceleratorPod]:
        return [self._start_once(f"{name}-{index}", count) for index, count in enumerate(self.fill_counts())]

    def start(self, name: str, count: int = 1, **options: Any) -> AcceleratorPod:
        """Create a pod of the scenario's own. It may get a device, so it too must be gone before the lease ends."""
        started = super().start(name, count, **options)
        self._lease.delete_at_end(self.workspace.path(started.pod))
        return started

    def delete_pod(self, accelerator_pod: AcceleratorPod) -> None:
        def others_have_left() -> None:
            for path in self._folder.glob(f"{self._lease.key}.*.lock"):
                try:
                    FileLock(path).acquire(blocking=False).lock.release()
                except Timeout:
                    raise NotYet("another scenario of this run is reading their results") from None

        self._closed.touch()
        self._in_use.release()
        self.workspace.wait("its turn to delete one of the pods", others_have_left, self.workspace.timeouts.lease)
        super().delete_pod(accelerator_pod)
