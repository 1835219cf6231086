"""What a scenario asks for when it leases, and the interface of whatever grants it."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

from aiconform.errors import Inconclusive
from aiconform.inventory.pools import NodeDevices

BUSY = "other scenarios of this run are using them"


@dataclass(frozen=True)
class Slots:
    """Some of the slots of one pool of devices, or the only slot of a named lock."""

    name: str
    count: int = 1
    capacity: int = 1
    # Kubernetes chooses which device a pod gets, so nothing may be leased from a pool that could be the same hardware.
    overlaps: frozenset[str] = frozenset()

    @classmethod
    def of(cls, pool: NodeDevices, count: int | None) -> Self:
        """Return `count` of a pool's free devices, or with None all of them."""
        return cls(str(pool), count or pool.free, pool.free, frozenset(pool.overlaps))


Option = tuple[Slots, ...]  # it is granted whole or not at all
Meanwhile = Callable[[], object] | None  # it is called every few seconds during a wait


@dataclass(frozen=True)
class LeaseRequest:
    """A request for any one of several options, in order of preference."""

    what: str  # completes "waiting for"
    options: tuple[Option, ...]
    group: str = ""  # scenarios that name the same group may share one lease
    is_deferrable: bool = True  # False if the scenario might not ask for it again when it starts again
    after_others: bool = False  # it is granted only when every other requirement's scenarios have ended


@dataclass(frozen=True)
class Grant:
    """The answer to a request."""

    key: str  # names the lease, and is the same for all that share it
    option: int  # the index of the option that was granted


@dataclass(frozen=True)
class LastUse:
    """What the last scenario to leave a shared lease must do before it releases the lease."""

    paths: tuple[str, ...]  # the objects to delete
    seconds: float  # how long the lease has lasted, for it to report


@dataclass(frozen=True)
class Keep:
    """What a scenario says when --keep leaves its objects, so that its leases outlast it."""

    prefix: str  # of its objects' names
    title: str
    gives_way: bool  # its objects may be deleted for a scenario that cannot run beside them
    repeats: bool = False  # if they are, it runs again after all the others, to create them anew


@dataclass(frozen=True)
class Refusal:
    """The answer to a request that can never be granted beside the objects of these kept scenarios."""

    titles: tuple[str, ...]


class NotRun(Inconclusive):
    """Objects that --keep left have something that the scenario needs."""

    @classmethod
    def beside(cls, titles: Sequence[str], what: str) -> Self:
        """Return the error for a scenario that waits for `what`."""
        more = f" and {len(titles) - 1} more" if len(titles) > 1 else ""
        return cls(f'not run: it would wait forever for {what}, because --keep left the objects of "{titles[0]}"{more}')


class Deferred(Exception):
    """The lease is not free, and the scenario has created nothing. It will be run again once the lease is free."""


class Broker(Protocol):
    """Grants the leases of one run."""

    runs_others_meanwhile: bool
    """Whether other scenarios start while this one waits. Under plain pytest they may not."""

    def acquire(self, request: LeaseRequest, *, may_defer: bool, meanwhile: Meanwhile = None) -> Grant:
        """Wait until the request is granted. With `may_defer`, it may raise Deferred instead."""

    def delete_at_end(self, key: str, path: str) -> None:
        """Record an object that the last user of a shared lease must delete."""

    def leave(self, key: str) -> LastUse | None:
        """Stop using a shared lease. The last to leave gets a LastUse, and must then call `release`."""

    def release(self, key: str) -> None:
        """End a lease."""

    def keep(self, keep: Keep) -> None:
        """Say that the scenario will not release its leases."""

    def idle(self) -> contextlib.AbstractContextManager[None]:
        """Return a block that does not count towards the limit on parallel scenarios, for a wait of many minutes."""
