"""A stand-in accelerator exporter. A simulated device's utilisation is the rate at which it is read."""

import json
import os
import time
from pathlib import Path

from . import kit
from .kit import Json

REFRESH_SECONDS = 30 if kit.STOCK else 0.5
READS_WHEN_FULL = 25  # reads per second that count as 100%
devices: dict[str, str] = json.loads(Path("/sim/inventory.json").read_text())  # identity to loop device
busy = dict.fromkeys(devices, 0.0)
counted: dict[str, tuple[int, float]] = {}


def refresh() -> None:
    """Update each device's utilisation from the kernel's count of reads."""
    for identity, loop in devices.items():
        now = int(Path(f"/sys/block/{loop}/stat").read_text().split()[0]), time.monotonic()
        if before := counted.get(identity):
            busy[identity] = min(100, round(100 * (now[0] - before[0]) / (now[1] - before[1]) / READS_WHEN_FULL))
        counted[identity] = now


def answer(_path: str, _body: Json) -> str:
    """Return the metrics in the Prometheus text format, as the active faults alter them."""
    faults = kit.faults()
    lines = ["# HELP sim_busy_percent How busy the device is."]
    shown = list(devices)
    levels = list(busy.values())
    if "exporter-misses-a-device" in faults:
        shown = shown[1:]
    if "exporter-silent-on-one-node" in faults and os.environ["NODE"] == "node-1":
        shown = []
    for identity in shown:
        level = levels[list(devices).index(identity) - ("exporter-mixes-up-devices" in faults)]
        values = {"busy_percent": 0 if "exporter-frozen" in faults else level, "memory_used_mib": 512}
        values |= {"temperature_celsius": 40, "power_watts": 70, "link_bytes": 0}
        if "exporter-wrong-unit" in faults:
            values["memory_used_mib"] *= 2**20
        if "exporter-negative" in faults:
            values["busy_percent"] = -1
        if "exporter-copy-utilisation-only" in faults:
            values["busy_percent_of_memory_copies"] = values.pop("busy_percent")
        if "exporter-no-temperature" in faults:
            del values["temperature_celsius"]
        lines += [f'sim_{name}{{uuid="{identity}"}} {value}' for name, value in values.items()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    kit.serve(9400, answer, tls=False)
    kit.forever(refresh, REFRESH_SECONDS)
