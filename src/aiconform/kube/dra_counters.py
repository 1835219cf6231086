"""Pools of devices that draw on shared counters, in the layout of Kubernetes 1.34 and in the split one of 1.35."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal

from aiconform.kube import dra
from aiconform.kube.objects import Json, amount

Counter = tuple[int | None, str, str]  # the slice that it is local to, if any; its set; its name
Amounts = dict[Counter, Decimal]


@dataclass(frozen=True, eq=False)
class Partition:
    device: dra.Device
    consumes: Amounts

    @property
    def sets(self) -> set[tuple[int | None, str]]:
        return {counter[:2] for counter in self.consumes}


@dataclass(frozen=True)
class CounterPool:
    driver: str
    name: str
    slices: int
    expected: int
    capacity: Amounts
    parts: list[Partition]

    def __str__(self) -> str:
        sets = len({counter[:2] for counter in self.capacity})
        return (
            f"pool {self.name} of {self.driver}: {self.slices} slice(s), {len(self.parts)} devices, "
            f"{sets} counter set(s), {len(self.capacity)} counters"
        )

    def problems(self) -> Iterator[str]:
        if self.slices != self.expected:
            yield f"pool {self.name} has {self.slices} of its {self.expected} slices"
        for part in self.parts:
            for _, group, name in part.consumes.keys() - self.capacity.keys():
                yield f"{part.device.key} consumes the counter {name} of {group}, which does not exist"

    def overdrawn(self, parts: Iterable[Partition]) -> list[str]:
        drawn: Amounts = defaultdict(Decimal)
        for counter, used in (entry for part in parts for entry in part.consumes.items()):
            drawn[counter] += used
        over = (counter for counter in drawn if drawn[counter] > self.capacity.get(counter, 0))
        return [f"{c[2]} of {c[1]} ({drawn[c]:f} of {self.capacity.get(c, 0):f})" for c in over]

    def share(self, part: Partition) -> Decimal:
        """A measure of its size."""
        return sum((used / self.capacity[c] for c, used in part.consumes.items() if self.capacity.get(c)), Decimal())


def _amounts(scope: int | None, group: str, counters: Json) -> Amounts:
    return {(scope, group, name): amount(entry["value"]) for name, entry in counters.items()}


def _parse(spec: Json) -> tuple[str, str, list[Json], bool, list[tuple[dra.Device, list[Json]]]]:
    listed = [(entry, entry.get("basic", entry).get("consumesCounters")) for entry in spec.get("devices") or []]
    consumers = [(dra.device_of(spec, entry), draws) for entry, draws in listed if draws]
    return spec["driver"], spec["pool"]["name"], spec.get("sharedCounters") or [], bool(listed), consumers


def pools_in(slices: Iterable[Json]) -> Iterator[CounterPool]:
    """Counters that share a slice with devices are that slice's alone. The others are the whole pool's."""
    for expected, parsed in dra.newest_slices(slices, _parse):
        capacity: Amounts = {}
        parts = []
        for number, (_, _, groups, has_devices, consumers) in enumerate(parsed):
            scopes = {group["name"]: number if has_devices else None for group in groups}
            for group in groups:
                capacity |= _amounts(scopes[group["name"]], group["name"], group["counters"])
            for device, draws in consumers:
                each = (_amounts(scopes.get(d["counterSet"]), d["counterSet"], d["counters"]) for d in draws)
                parts.append(Partition(device, {counter: used for one in each for counter, used in one.items()}))
        if parts or capacity:
            yield CounterPool(*parsed[0][:2], len(parsed), expected, capacity, parts)
