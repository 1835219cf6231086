"""Parses a scrape of an accelerator exporter into one reading per device."""

import itertools
import re
from collections import defaultdict
from dataclasses import dataclass, field

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from aiconform.config import Exporter

RATIO_OR_PERCENT = "ratioOrPercent"
FULL = {"percent": 100, "ratio": 1}  # the value of a fully busy device, by unit
BYTES = {"bytes": 1, "MiB": 2**20}
MOST_MEMORY = 4 * 2**40  # bytes; a larger value is taken to be in the wrong unit
OVERSHOOT = 1.02  # utilisation is a ratio of two clocks, so it can read a little over 100%


@dataclass
class Reading:
    """The metrics that one exporter reports for one device or partition."""

    exporter: Exporter
    identity: str  # the values of the exporter's identity labels, joined by slashes
    label_values: set[str] = field(default_factory=set)  # of every label of its series, normalised
    values: dict[str, list[float]] = field(default_factory=dict)  # by metric name
    repeated: list[str] = field(default_factory=list)  # the metrics that have one series twice, with different values

    def metric(self, kind: str) -> str | None:
        """Return the name of this device's metric of a kind, such as utilisation or power, or None if it has none."""
        return next((name for name in getattr(self.exporter, kind) if name in self.values), None)

    @property
    def is_partition(self) -> bool:
        """Whether more than one label identifies it, or it has a MIG device's own UUID."""
        return "/" in self.identity or self.identity.startswith("MIG-")

    def is_device(self, identity: str) -> bool:
        """Return whether any label of this device's series has the given device ID as its value."""
        return _normalise(identity) in self.label_values

    def unit(self, name: str) -> str:
        """Return the unit of a utilisation or memory metric.

        A metric that may be either a ratio or a percentage is read as a ratio, unless its value is too large for one.
        """
        unit = self.exporter.utilisation.get(name) or self.exporter.memory[name]
        if unit == RATIO_OR_PERCENT:
            return "percent" if max(self.values[name]) > OVERSHOOT else "ratio"
        return unit

    def busy_percent(self) -> float | None:
        """Return the device's utilisation in percent, or None if it has no utilisation metric."""
        name = self.metric("utilisation")
        return max(self.values[name]) * 100 / FULL[self.unit(name)] if name else None

    def used_mib(self) -> float | None:
        """Return the device's memory in use, in MiB, or None if it has no memory metric."""
        name = self.metric("memory")
        return max(self.values[name]) * BYTES[self.unit(name)] / BYTES["MiB"] if name else None

    def out_of_range(self) -> list[str]:
        """Describe each utilisation and memory value that is impossible in its unit, or that another contradicts."""
        problems = []
        for name in filter(None, map(self.metric, ("utilisation", "memory"))):
            if name in self.repeated:
                problems.append(
                    f"metric {name} of device {self.identity} has the same series more than once, "
                    f"with different values: {self.values[name]}"
                )
            unit = self.unit(name)
            limit = FULL[unit] * OVERSHOOT if unit in FULL else MOST_MEMORY / BYTES[unit]
            for value in self.values[name]:
                if not 0 <= value <= limit:
                    problems.append(
                        f"metric {name} of device {self.identity} is {value:g}, "
                        f"which is outside the possible range for its unit ({unit})"
                    )
        return problems


def _normalise(identity: str) -> str:
    """Return a device ID in lower case, with an eight-digit PCI domain shortened to four digits."""
    return re.sub(r"^0000(?=[0-9a-f]{4}:)", "", identity.lower())


def metric_names(exporter: Exporter) -> list[str]:
    """List the exporter's metrics that the suite reads."""
    return [*exporter.utilisation, *exporter.memory, *exporter.temperature, *exporter.power, *exporter.interconnect]


def pattern(exporter: Exporter) -> str:
    """Return a regex for the metric names that the suite reads. Its group `name` is the name without any prefix."""
    return rf"{exporter.prefix.pattern}(?P<name>{'|'.join(map(re.escape, metric_names(exporter)))})\b"


def samples(page: str) -> list[Sample]:
    """Parse a scrape in the Prometheus text format, or raise ValueError."""
    # Drop comments: given a TYPE line, the parser may rename a counter.
    lines = "\n".join(line for line in page.split("\n") if not line.startswith("#"))
    try:
        return [sample for family in text_string_to_metric_families(lines) for sample in family.samples]
    except IndexError as error:  # the parser raises this for some truncated lines
        raise ValueError("a line is incomplete") from error


def _without_breakdowns(series: list[Sample]) -> list[Sample]:
    """Drop each series that only adds labels to another.

    For a shared GPU, dcgm-exporter reports a series for each pod as well as the GPU's own. A pod's series is a sum
    over processes, and can exceed 100%.
    """
    return [one for one in series if not any(other.labels.items() < one.labels.items() for other in series)]


def _has_conflict(series: list[Sample]) -> bool:
    """Return whether two samples have the same name, labels and time, but different values."""
    pairs = itertools.combinations(series, 2)
    return any(one.value != other.value and one._replace(value=0) == other._replace(value=0) for one, other in pairs)


def _without_parents(readings: list[Reading]) -> list[Reading]:
    """Drop each device whose partitions are reported, so that it cannot make up for a missing partition.

    The partitions inherit its temperature, power and interconnect metrics, which they all share.
    """
    devices = []
    for reading in readings:
        partitions = [other for other in readings if other.identity.startswith(f"{reading.identity}/")]
        if not partitions:
            devices.append(reading)
        not_inherited = {*reading.exporter.utilisation, *reading.exporter.memory}
        shared = {name: values for name, values in reading.values.items() if name not in not_inherited}
        for partition in partitions:
            partition.values = shared | partition.values
    return devices


def parse(exporter: Exporter, page: str) -> list[Reading]:
    """Return one reading for each device in a scrape. Raise ValueError if it is not in the Prometheus text format."""
    known_name = re.compile(pattern(exporter))
    grouped: dict[tuple[str, str], list[Sample]] = defaultdict(list)
    for sample in samples(page):
        identity = "/".join(filter(None, map(sample.labels.get, exporter.identity)))
        match = known_name.fullmatch(sample.name)
        if identity and match:
            grouped[identity, match["name"]].append(sample)
    readings: dict[str, Reading] = {}
    for (identity, name), series in grouped.items():
        reading = readings.setdefault(identity, Reading(exporter, identity))
        reading.label_values |= {_normalise(value) for sample in series for value in sample.labels.values()}
        reading.values[name] = [sample.value for sample in _without_breakdowns(series)]
        if _has_conflict(_without_breakdowns(series)):
            reading.repeated.append(name)
    return _without_parents(list(readings.values()))
