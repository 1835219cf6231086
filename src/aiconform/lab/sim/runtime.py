"""The simulated vendor's runtime hook: edits a container's OCI spec before runc reads it.

runtime.sh runs it for every container while one of its faults is on, so it imports only the standard library.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

DEVICES = Path("/run/sim")


def _add(spec: dict[str, Any], names: list[str], *, usable: bool = True) -> None:
    for name in names:
        number = (DEVICES / name).stat().st_rdev
        device = {"type": "b", "major": os.major(number), "minor": os.minor(number)}
        spec["linux"].setdefault("devices", []).append(device | {"path": f"/dev/{name}", "fileMode": 0o666})
        if usable:
            spec["linux"]["resources"]["devices"].append(device | {"allow": True, "access": "rw"})


def edit(spec: dict[str, Any], handler: str, faults: set[str]) -> None:
    every = sorted(path.name for path in DEVICES.glob("simaccel*"))
    granted = [name for device in spec["linux"].get("devices", []) if (name := Path(device["path"]).name) in every]
    of_pod = DEVICES / f"pod-{spec['annotations']['io.kubernetes.cri.sandbox-id']}"
    asks_by_variable = "SIM_VISIBLE_DEVICES=all" in spec["process"]["env"]
    asks_by_mount = any(mount["destination"] == "/var/run/sim-container-devices/all" for mount in spec["mounts"])
    leaks = {
        "devices-for-every-pod": True,
        "one-node-leaks": os.uname().nodename == "node-2",
        "variable-grants-all": asks_by_variable,
        "mount-grants-all": asks_by_mount,
        "permissive-runtime-class": asks_by_variable and handler == "sim",
    }
    if granted:
        if "pod-wide-devices" in faults:
            of_pod.write_text(" ".join(granted))
    elif any(leaks.get(fault) for fault in faults):
        _add(spec, every)
    elif of_pod.exists():
        _add(spec, of_pod.read_text().split())
    elif asks_by_variable and handler == "sim":
        # Not a fault: the nodes can be seen, but the device cgroup refuses to open them.
        _add(spec, every, usable=False)


def sandbox(spec: dict[str, Any], faults: set[str]) -> None:
    del spec["annotations"]["io.kubernetes.cri.container-type"]  # or gVisor looks for the pod's sandbox
    (memory := Path("/run/common-memory")).mkdir(exist_ok=True)
    memory.chmod(0o1777)
    leaks = {
        "sandbox-shows-processes": ("/proc", "/host-proc"),
        "sandbox-shares-memory": (str(memory), "/dev/shm"),
        "sandbox-shows-files": ("/var/log", "/host-logs"),
    }
    for source, target in (leaks[fault] for fault in faults & leaks.keys()):
        others = [mount for mount in spec["mounts"] if mount["destination"] != target]
        spec["mounts"] = [*others, {"destination": target, "source": source, "type": "bind", "options": ["rbind"]}]


if __name__ == "__main__":
    path = Path(sys.argv[sys.argv.index("--bundle") + 1], "config.json")
    document = json.loads(path.read_text())
    if document["annotations"]["io.kubernetes.cri.container-type"] == "container":
        active = {fault.name for fault in Path(sys.argv[1]).iterdir()}
        if sys.argv[2] == "runsc":
            sandbox(document, active)
            Path(f"/run/node/sandboxed-{sys.argv[-1]}").touch()
        else:
            edit(document, sys.argv[2], active)
        path.write_text(json.dumps(document))
