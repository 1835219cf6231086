"""Shares accelerators among concurrent scenarios. A lease is a set of file locks, so it dies with its worker."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from aiconform.inventory.pools import NodeDevices
from aiconform.kube.wait import NotYet


@dataclass(frozen=True)
class Lease:
    pool: NodeDevices
    locks: list[FileLock]

    def release(self) -> None:
        for lock in self.locks:
            lock.release()


def _stem(name: str) -> str:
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
    lease = Lease(pool, [])
    for slot in range(pool.free):
        if lock := _try_lock(folder / f"{_stem(str(pool))}-{slot}.slot"):
            lease.locks.append(lock)
            if len(lease.locks) == count:
                return lease
    lease.release()
    return None


def try_turn(folder: Path, name: str) -> FileLock:
    """For anything else that only one scenario at a time can use."""
    if lock := _try_lock(folder / f"{_stem(name)}.turn"):
        return lock
    raise NotYet("another scenario has it")


def try_lease(folder: Path, pools: Sequence[NodeDevices], count: int | None) -> Lease:
    """Takes `count` devices on one node, or with None all of a node's. All or nothing, so leases cannot deadlock.

    Which device a pod gets is not ours to choose, so a lease on a pool keeps others off every pool that overlaps it.
    """
    with FileLock(folder / "leases.lock"):
        # Small leases fill nodes from the front and whole-node leases from the back, so they seldom meet.
        for pool in pools if count else reversed(pools):
            if not _any_is_leased(folder, pool.overlaps) and (lease := _take(folder, pool, count or pool.free)):
                return lease
    raise NotYet("other scenarios hold them")


def try_lease_together(folder: Path, pools: Sequence[NodeDevices]) -> list[Lease]:
    """Takes all that is free in each of the pools, which may overlap each other, or nothing."""
    with FileLock(folder / "leases.lock"):
        if not _any_is_leased(folder, {name for pool in pools for name in pool.overlaps}):
            leases = [lease for pool in pools if (lease := _take(folder, pool, pool.free))]
            if len(leases) == len(pools):
                return leases
            for lease in leases:
                lease.release()
    raise NotYet("other scenarios hold them")
