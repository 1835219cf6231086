"""Leases as file locks, for plain pytest, where no parent process grants them. A lock ends if its process does."""

import contextlib
import hashlib
import secrets
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from aiconform.inventory.pools import NodeDevices
from aiconform.kube.wait import NotYet, wait_for
from aiconform.runner.lease_requests import BUSY, Grant, Keep, LastUse, LeaseRequest, Meanwhile, Option, Slots


@dataclass(frozen=True)
class Lease:
    """A reservation of devices in one pool, with one file lock for each device."""

    pool: NodeDevices
    locks: list[FileLock]

    def release(self) -> None:
        _release(self.locks)


def _release(locks: Iterable[FileLock]) -> None:
    for lock in locks:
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


def _take(folder: Path, option: Option) -> list[FileLock] | None:
    """Lock all the slots of an option, or return None and keep no lock."""
    if _any_is_leased(folder, {name for slots in option for name in slots.overlaps}):
        return None
    locks: list[FileLock] = []
    for slots in option:
        wanted = len(locks) + slots.count
        for number in range(slots.capacity):
            if len(locks) < wanted and (lock := _try_lock(folder / f"{_stem(slots.name)}-{number}.slot")):
                locks.append(lock)
        if len(locks) < wanted:
            _release(locks)
            return None
    return locks


def try_options(folder: Path, options: Sequence[Option]) -> tuple[int, list[FileLock]]:
    """Lock the first option that is free, and return its index and locks. Raise NotYet if none is."""
    with FileLock(folder / "leases.lock"):
        for index, option in enumerate(options):
            if (locks := _take(folder, option)) is not None:
                return index, locks
    raise NotYet(BUSY)


def try_lease(folder: Path, pools: Sequence[NodeDevices], count: int | None) -> Lease:
    """Lease `count` devices in one of the pools, or with None all of one pool's. Raise NotYet if they are taken."""
    free = [pool for pool in (pools if count else reversed(pools)) if pool.free]
    index, locks = try_options(folder, [(Slots.of(pool, count),) for pool in free])
    return Lease(free[index], locks)


@dataclass
class _Held:
    """One lease of this process."""

    locks: list[FileLock]
    since: float
    paths: list[str] = field(default_factory=list)


class FileLockBroker:
    """Grants leases by polling file locks. It has no queue, and shares no lease."""

    runs_others_meanwhile = False

    def __init__(self, folder: Path, timeout: float) -> None:
        self._folder = folder
        self._timeout = timeout
        self._held: dict[str, _Held] = {}

    def acquire(self, request: LeaseRequest, *, may_defer: bool, meanwhile: Meanwhile = None) -> Grant:
        index, locks = wait_for(
            request.what,
            lambda: try_options(self._folder, request.options),
            self._timeout,
            pause=lambda _: time.sleep(0.1),  # it makes no API request, so it is polled often
        )
        key = f"l{secrets.token_hex(4)}"
        self._held[key] = _Held(locks, time.monotonic())
        return Grant(key, index)

    def delete_at_end(self, key: str, path: str) -> None:
        self._held[key].paths.append(path)

    def leave(self, key: str) -> LastUse:
        return LastUse(tuple(self._held[key].paths), time.monotonic() - self._held[key].since)

    def release(self, key: str) -> None:
        _release(self._held.pop(key).locks)

    def keep(self, keep: Keep) -> None:
        """Do nothing: a lock that is not released stays."""

    def idle(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()
