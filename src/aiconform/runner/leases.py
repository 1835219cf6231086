"""Shares accelerators among concurrent scenarios. A lease is a set of file locks, so it dies with its worker."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from aiconform.kube.wait import NotYet
from aiconform.providers.pools import Pool


@dataclass(frozen=True)
class Lease:
    pool: Pool
    locks: list[FileLock]

    def release(self) -> None:
        for lock in self.locks:
            lock.release()


def _take(folder: Path, pool: Pool, count: int) -> Lease | None:
    lease = Lease(pool, [])
    for slot in range(pool.free):
        lock = FileLock(folder / f"{hashlib.sha256(str(pool).encode()).hexdigest()[:12]}-{slot}.slot")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            continue
        lease.locks.append(lock)
        if len(lease.locks) == count:
            return lease
    lease.release()
    return None


def try_turn(folder: Path, name: str) -> FileLock:
    """For anything else that only one scenario at a time can use."""
    lock = FileLock(folder / f"{hashlib.sha256(name.encode()).hexdigest()[:12]}.turn")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise NotYet("another scenario has it") from None
    return lock


def try_lease(folder: Path, pools: Sequence[Pool], count: int | None) -> Lease:
    """Takes `count` devices on one node, or with None all of a node's. All or nothing, so leases cannot deadlock."""
    with FileLock(folder / "leases.lock"):
        # Small leases fill nodes from the front and whole-node leases from the back, so they seldom meet.
        for pool in pools if count else reversed(pools):
            if lease := _take(folder, pool, count or pool.free):
                return lease
    raise NotYet("other scenarios hold them")
