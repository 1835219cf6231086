"""Reads an accelerator exporter's page into one reading per device."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from aiconform.config import Exporter

RATIO_OR_PERCENT = "ratioOrPercent"
FULL = {"percent": 100, "ratio": 1}
BYTES = {"bytes": 1, "MiB": 2**20}
MOST_MEMORY = 4 * 2**40
OVERSHOOT = 1.02  # a ratio of two clocks can read a little over full


@dataclass
class Reading:
    exporter: Exporter
    identity: str
    label_values: set[str] = field(default_factory=set)
    values: dict[str, list[float]] = field(default_factory=dict)

    def metric(self, kind: str) -> str | None:
        """The name under which this device has utilisation, memory, temperature, power or interconnect."""
        return next((name for name in getattr(self.exporter, kind) if name in self.values), None)

    @property
    def is_partition(self) -> bool:
        """Whether more than one label identifies it, or it has a MIG device's own UUID."""
        return "/" in self.identity or self.identity.startswith("MIG-")

    def is_device(self, identity: str) -> bool:
        return _comparable(identity) in self.label_values

    def unit(self, name: str) -> str:
        """Return the unit of a utilisation or memory metric. One that may be either is a ratio if its value can be."""
        unit = self.exporter.utilisation.get(name) or self.exporter.memory[name]
        if unit == RATIO_OR_PERCENT:
            return "percent" if max(self.values[name]) > OVERSHOOT else "ratio"
        return unit

    def busy_percent(self) -> float | None:
        name = self.metric("utilisation")
        return max(self.values[name]) * 100 / FULL[self.unit(name)] if name else None

    def out_of_range(self) -> list[str]:
        """Describe each utilisation and memory value that is impossible in its unit."""
        found = []
        for name in filter(None, map(self.metric, ("utilisation", "memory"))):
            unit = self.unit(name)
            limit = FULL[unit] * OVERSHOOT if unit in FULL else MOST_MEMORY / BYTES[unit]
            for value in self.values[name]:
                if not 0 <= value <= limit:
                    found.append(f"{name} of {self.identity} is {value:g}, which cannot be in {unit}")
        return found


def _comparable(identity: str) -> str:
    """PCI domains are written with four digits or with eight."""
    return re.sub(r"^0000(?=[0-9a-f]{4}:)", "", identity.lower())


def metric_names(exporter: Exporter) -> list[str]:
    """List the exporter's metrics that the suite reads."""
    return [*exporter.utilisation, *exporter.memory, *exporter.temperature, *exporter.power, *exporter.interconnect]


def pattern(exporter: Exporter) -> str:
    """Matches the names of the exporter's metrics that the suite reads, with the name itself as group `name`."""
    return rf"{exporter.prefix.pattern}(?P<name>{'|'.join(map(re.escape, metric_names(exporter)))})\b"


def samples(page: str) -> list[Sample]:
    """Parse a page in the Prometheus text format, or raise ValueError."""
    # Without its TYPE line, a counter keeps the name that it has on the page.
    lines = "\n".join(line for line in page.split("\n") if not line.startswith("#"))
    try:
        return [sample for family in text_string_to_metric_families(lines) for sample in family.samples]
    except IndexError as error:  # the parser's answer to some lines that are cut short
        raise ValueError("a line is incomplete") from error


def _without_breakdowns(series: list[Sample]) -> list[Sample]:
    """Drop each series that only adds labels to another.

    Beside a shared GPU's own series, dcgm-exporter has one for each pod. That is a sum over processes, and can
    exceed 100%.
    """
    return [one for one in series if not any(other.labels.items() < one.labels.items() for other in series)]


def _without_parents(readings: list[Reading]) -> list[Reading]:
    """Drop each device whose partitions are reported, so that it cannot stand in for a missing one.

    The partitions take over its temperature, power and interconnect, which they all share.
    """
    devices = []
    for reading in readings:
        partitions = [other for other in readings if other.identity.startswith(f"{reading.identity}/")]
        if not partitions:
            devices.append(reading)
        own = {*reading.exporter.utilisation, *reading.exporter.memory}
        shared = {name: values for name, values in reading.values.items() if name not in own}
        for partition in partitions:
            partition.values = shared | partition.values
    return devices


def parse(exporter: Exporter, page: str) -> list[Reading]:
    """Raises ValueError if the page is not in the Prometheus text format."""
    known_name = re.compile(pattern(exporter))
    grouped: dict[tuple[str, str], list[Sample]] = defaultdict(list)
    for sample in samples(page):
        identity = "/".join(filter(None, map(sample.labels.get, exporter.identity)))
        if identity and (known := known_name.fullmatch(sample.name)):
            grouped[identity, known["name"]].append(sample)
    readings: dict[str, Reading] = {}
    for (identity, name), series in grouped.items():
        reading = readings.setdefault(identity, Reading(exporter, identity))
        reading.label_values |= {_comparable(value) for sample in series for value in sample.labels.values()}
        reading.values[name] = [sample.value for sample in _without_breakdowns(series)]
    return _without_parents(list(readings.values()))
