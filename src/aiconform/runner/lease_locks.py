"""Shares accelerators among concurrent scenarios. A lease is a set of file locks, so it ends if its process does."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from aiconform.inventory.pools import NodeDevices
from aiconform.kube.wait import NotYet


@dataclass(frozen=True)
class Lease:
    """A reservation of devices in one pool, with one file lock for each device."""

    pool: NodeDevices
    locks: list[FileLock]

    def release(self) -> None:
        for lock in self.locks:
            lock.release()


def _stem(name: str) -> str:
    """Return a short, file-safe form of a name."""
    return hashlib.sha256(name.encode()).hexdigest()[:12]


def _try_lock(path: Path) -> FileLock | None:
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return None
    return lock


def _any_is_leased(folder: Path, pool_names: Iterable[str]) -> bool:
    for name in pool_names:
        for path in folder.glob(f"{_stem(name)}-*.slot"):
            if not (lock := _try_lock(path)):
                return True
            lock.release()
    return False


def _take(folder: Path, pool: NodeDevices, count: int) -> Lease | None:
    """Lock `count` of the pool's free slots, or return None and keep no lock."""
    lease = Lease(pool, [])
    for slot in range(pool.free):
        if lock := _try_lock(folder / f"{_stem(str(pool))}-{slot}.slot"):
            lease.locks.append(lock)
            if len(lease.locks) == count:
                return lease
    lease.release()
    return None


def try_turn(folder: Path, name: str) -> FileLock:
    """Lock something that only one scenario at a time can use, or raise NotYet."""
    if lock := _try_lock(folder / f"{_stem(name)}.turn"):
        return lock
    raise NotYet("another scenario of this run is using it")


def try_lease(folder: Path, pools: Sequence[NodeDevices], count: int | None) -> Lease:
    """Lease `count` devices in one of the pools, or with None all of one pool's. Raise NotYet if they are taken.

    It takes all or nothing, so leases cannot deadlock. Kubernetes chooses which device a pod gets, so a lease on a pool
    keeps other scenarios off every pool that overlaps it.
    """
    with FileLock(folder / "leases.lock"):
        # Small leases fill nodes from the front and whole-node leases from the back, so they seldom meet.
        for pool in pools if count else reversed(pools):
            if _any_is_leased(folder, pool.overlaps):
                continue
            if lease := _take(folder, pool, count or pool.free):
                return lease
    raise NotYet("other scenarios of this run are using the accelerators")


def try_lease_together(folder: Path, pools: Sequence[NodeDevices]) -> list[Lease]:
    """Lease all the free devices of all the pools, which may overlap each other. Otherwise raise NotYet."""
    with FileLock(folder / "leases.lock"):
        if not _any_is_leased(folder, {name for pool in pools for name in pool.overlaps}):
            leases = [lease for pool in pools if (lease := _take(folder, pool, pool.free))]
            if len(leases) == len(pools):
                return leases
            for lease in leases:
                lease.release()
    raise NotYet("other scenarios of this run are using the accelerators")
