"""Reads an accelerator exporter's page into one reading per device."""

import re
from dataclasses import dataclass, field

from prometheus_client.parser import text_string_to_metric_families

from aiconform.config import Exporter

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

    def is_device(self, identity: str) -> bool:
        return _comparable(identity) in self.label_values

    def busy_percent(self) -> float | None:
        name = self.metric("utilisation")
        return max(self.values[name]) * 100 / FULL[self.exporter.utilisation[name]] if name else None

    def nonsense(self) -> list[str]:
        limits: dict[str, tuple[float, str]] = {
            name: (FULL[unit] * OVERSHOOT, unit) for name, unit in self.exporter.utilisation.items()
        }
        limits |= {name: (MOST_MEMORY / BYTES[unit], unit) for name, unit in self.exporter.memory.items()}
        judged = filter(None, map(self.metric, ("utilisation", "memory")))
        return [
            f"{name} of {self.identity} is {value:g}, which cannot be in {limits[name][1]}"
            for name in judged
            for value in self.values[name]
            if not 0 <= value <= limits[name][0]
        ]


def _comparable(identity: str) -> str:
    """PCI domains are written with four digits or with eight."""
    return re.sub(r"^0000(?=[0-9a-f]{4}:)", "", identity.lower())


def pattern(exporter: Exporter) -> str:
    """Matches the names of the exporter's metrics that the suite reads, with the name itself as group `name`."""
    names = [*exporter.utilisation, *exporter.memory, *exporter.temperature, *exporter.power, *exporter.interconnect]
    return rf"{exporter.prefix.pattern}(?P<name>{'|'.join(map(re.escape, names))})\b"


def parse(exporter: Exporter, page: str) -> list[Reading]:
    """Raises ValueError if the page is not in the Prometheus text format."""
    readings: dict[str, Reading] = {}
    # Without its TYPE line, a counter keeps the name that it has on the page.
    samples = "\n".join(line for line in page.splitlines() if not line.startswith("#"))
    for sample in (sample for family in text_string_to_metric_families(samples) for sample in family.samples):
        identity = "/".join(filter(None, map(sample.labels.get, exporter.identity)))
        if identity and (known := re.fullmatch(pattern(exporter), sample.name)):
            reading = readings.setdefault(identity, Reading(exporter, identity))
            reading.label_values |= set(map(_comparable, sample.labels.values()))
            reading.values.setdefault(known["name"], []).append(sample.value)
    return list(readings.values())
