"""Reads DRA pools whose devices consume shared counters, in the slice layouts of Kubernetes 1.34 and 1.35."""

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
    """A device that consumes shared counters, and how much of each."""

    device: dra.Device
    consumes: Amounts

    @property
    def sets(self) -> set[tuple[int | None, str]]:
        """The counter sets that it consumes from."""
        return {counter[:2] for counter in self.consumes}


@dataclass(frozen=True)
class CounterPool:
    """A DRA pool with shared counters: their capacity, and the partitions that consume them."""

    driver: str
    name: str
    slices: int  # how many ResourceSlices are published
    expected: int  # the pool's resourceSliceCount
    capacity: Amounts
    parts: list[Partition]

    def __str__(self) -> str:
        sets = len({counter[:2] for counter in self.capacity})
        return (
            f"DRA pool {self.name} of driver {self.driver}: {self.slices} ResourceSlice(s), {len(self.parts)} devices, "
            f"{sets} counter set(s), {len(self.capacity)} counters"
        )

    def problems(self) -> Iterator[str]:
        """Yield a message if slices are missing, and for each consumed counter that is not published."""
        if self.slices != self.expected:
            yield f"DRA pool {self.name} has {self.slices} of its {self.expected} ResourceSlices (resourceSliceCount)"
        for part in self.parts:
            for _, counter_set, name in part.consumes.keys() - self.capacity.keys():
                yield (
                    f"device {part.device.key} consumes the counter {name} of counter set {counter_set}, "
                    "but its pool does not publish that counter"
                )

    def overdrawn(self, parts: Iterable[Partition]) -> list[str]:
        """Describe each counter whose capacity these partitions would exceed together."""
        consumed: Amounts = defaultdict(Decimal)
        for part in parts:
            for counter, used in part.consumes.items():
                consumed[counter] += used
        exceeded = []
        for counter, used in consumed.items():
            _, counter_set, name = counter
            capacity = self.capacity.get(counter, 0)
            if used > capacity:
                exceeded.append(f"{name} of {counter_set} ({used:f} of {capacity:f})")
        return exceeded

    def share(self, part: Partition) -> Decimal:
        """Return a partition's size: the sum of the fractions that it consumes of each counter."""
        return sum((used / self.capacity[c] for c, used in part.consumes.items() if self.capacity.get(c)), Decimal())


@dataclass(frozen=True)
class _Slice:
    """The counters that one ResourceSlice publishes and consumes."""

    driver: str
    pool: str
    counter_sets: list[Json]
    has_devices: bool
    consumers: list[tuple[dra.Device, list[Json]]]  # each device that has consumesCounters, with that list


def _amounts(scope: int | None, counter_set: str, counters: Json) -> Amounts:
    return {(scope, counter_set, name): amount(entry["value"]) for name, entry in counters.items()}


def _parse(spec: Json) -> _Slice:
    entries = spec.get("devices") or []
    consumers = []
    for entry in entries:
        if consumption := entry.get("basic", entry).get("consumesCounters"):
            consumers.append((dra.device_of(spec, entry), consumption))
    return _Slice(spec["driver"], spec["pool"]["name"], spec.get("sharedCounters") or [], bool(entries), consumers)


def pools_in(slices: Iterable[Json]) -> Iterator[CounterPool]:
    """Yield each pool that publishes or consumes counters.

    Counters in a slice that also has devices (1.34) are local to that slice. The others (1.35) are the whole pool's.
    """
    for expected, parsed in dra.newest_slices(slices, _parse):
        capacity: Amounts = {}
        partitions = []
        for number, one in enumerate(parsed):
            scopes = {}
            for counter_set in one.counter_sets:
                name = counter_set["name"]
                scopes[name] = number if one.has_devices else None
                capacity |= _amounts(scopes[name], name, counter_set["counters"])
            for device, consumption in one.consumers:
                consumes: Amounts = {}
                for entry in consumption:
                    consumes |= _amounts(scopes.get(entry["counterSet"]), entry["counterSet"], entry["counters"])
                partitions.append(Partition(device, consumes))
        if partitions or capacity:
            yield CounterPool(parsed[0].driver, parsed[0].pool, len(parsed), expected, capacity, partitions)
