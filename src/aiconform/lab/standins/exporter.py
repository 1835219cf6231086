"""A stand-in accelerator exporter. A simulated device's utilisation is the rate at which it is read.

Its memory in use is the length of the locks on its device file.
"""

import json
import os
import re
import time
from pathlib import Path

from . import kit
from .kit import Json

REFRESH_SECONDS = 30 if kit.STOCK else 0.5
READS_WHEN_FULL = 25  # reads per second that count as 100%
RESERVED_MIB = 512  # in use on an idle device
devices: dict[str, str] = json.loads(Path("/sim/inventory.json").read_text())  # identity to loop device
busy = dict.fromkeys(devices, 0.0)
used = dict.fromkeys(devices, RESERVED_MIB)
counted: dict[str, tuple[int, float]] = {}


def refresh() -> None:
    """Update each device's utilisation from the kernel's count of reads, and its memory from the kernel's locks."""
    locks = set(re.findall(r"OFDLCK +ADVISORY +READ .* (\d+) (\d+)", Path("/proc/locks").read_text()))
    for identity, loop in devices.items():
        minor = int(Path(f"/sys/block/{loop}/dev").read_text().split(":")[1])
        locked = sum(int(last) + 1 - int(first) for first, last in locks if int(first) >> 40 == minor)
        used[identity] = RESERVED_MIB + locked // 2**20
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
        values = {"busy_percent": 0 if "exporter-frozen" in faults else level, "memory_used_mib": used[identity]}
        values |= {"temperature_celsius": 40, "power_watts": 70, "link_bytes": 0}
        if "exporter-reports-node-maximum" in faults:
            values["busy_percent"] = max(levels)
        if "exporter-frozen-on-one-node" in faults and os.environ["NODE"] == "node-2":
            values["busy_percent"] = 0
        if "exporter-no-memory-in-use" in faults:
            values["memory_used_mib"] = 0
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
