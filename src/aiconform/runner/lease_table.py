"""The parent process's record of which slots are leased, and to which scenarios."""

import secrets
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from aiconform.runner.lease_requests import LeaseRequest, Option


@dataclass(eq=False)
class ActiveLease:
    """A lease that has been granted and not yet released."""

    option: Option
    group: str
    since: float
    expected_end: float
    key: str = field(default_factory=lambda: f"l{secrets.token_hex(4)}")
    users: set[int] = field(default_factory=set)  # the numbers of the scenarios
    paths: list[str] = field(default_factory=list)  # objects to delete before it is released
    is_ending: bool = False  # its objects are being deleted, so no scenario may join

    def is_open_to(self, request: LeaseRequest | None) -> bool:
        """Return whether a request can be met by joining this lease."""
        if not request or not self.group or self.is_ending:
            return False
        return request.group == self.group and self.option in request.options


def fits(option: Option, taken: Iterable[Option]) -> bool:
    """Return whether all of an option's slots are free beside those that are taken."""
    used: Counter[str] = Counter()
    for other in taken:
        for slots in other:
            used[slots.name] += slots.count
    if any(used[name] for slots in option for name in slots.overlaps):
        return False
    for slots in option:  # two of them may be of one pool
        used[slots.name] += slots.count
    return all(used[slots.name] <= slots.capacity for slots in option)


def compete(option: Option, other: Option) -> bool:
    """Return whether two options use the same pool, or pools that may be the same hardware."""
    names = {name for slots in option for name in (slots.name, *slots.overlaps)}
    return any(slots.name in names and slots.count for slots in other)


def expected_free(option: Option, leases: Iterable[ActiveLease]) -> float:
    """Return when an option should fit, if the leases end when they are expected to and no other is granted."""
    remaining = sorted((lease for lease in leases if compete(option, lease.option)), key=lambda one: one.expected_end)
    at = 0.0
    while remaining and not fits(option, (lease.option for lease in remaining)):
        at = remaining.pop(0).expected_end
    return at
