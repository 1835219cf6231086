"""The simulated vendor's runtime hook: edits a container's OCI spec before runc reads it.

runtime.sh runs it for every container while one of its faults is on, so it imports only the standard library.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

DEVICES = Path("/run/sim")


def _add(spec: dict[str, Any], names: list[str], *, usable: bool = True, renamed: bool = False) -> None:
    """Add the device files to the container. Unless `usable`, the device cgroup still denies access to them."""
    for name in names:
        number = (DEVICES / name).stat().st_rdev
        device = {"type": "b", "major": os.major(number), "minor": os.minor(number)}
        path = f"/dev/extra/unit{device['minor']}" if renamed else f"/dev/{name}"
        spec["linux"].setdefault("devices", []).append(device | {"path": path, "fileMode": 0o666})
        if usable:
            spec["linux"]["resources"]["devices"].append(device | {"allow": True, "access": "rw"})


def _refuse(message: str) -> None:
    """Fail as runc does: containerd takes the cause from the log file."""
    Path(sys.argv[sys.argv.index("--log") + 1]).write_text(json.dumps({"level": "error", "msg": message}) + "\n")
    sys.exit(1)


def edit(spec: dict[str, Any], handler: str, faults: set[str]) -> None:
    """Give the container the extra devices that the active faults leak to it."""
    every = sorted(path.name for path in DEVICES.glob("simaccel*"))
    by_identity = {
        identity: [name]
        for identity, name in zip(
            json.loads((DEVICES / "inventory.json").read_text()) if every else [], every, strict=True
        )
    }
    granted = [name for device in spec["linux"].get("devices", []) if (name := Path(device["path"]).name) in every]
    annotations = spec["annotations"]
    of_pod = DEVICES / f"pod-{annotations['io.kubernetes.cri.sandbox-id']}"
    variable = dict(entry.partition("=")[::2] for entry in spec["process"]["env"]).get("SIM_VISIBLE_DEVICES")
    annotation = annotations.get(f"sim.aiconform.example/container.{annotations['io.kubernetes.cri.container-name']}")
    asks_by_mount = any(mount["destination"] == "/var/run/sim-container-devices/all" for mount in spec["mounts"])
    all_by_variable = every if variable == "all" else []
    others = [name for name in every if name not in granted]
    if "restart-grants-all" in faults:
        has_run = of_pod.with_name(f"{of_pod.name}-{annotations['io.kubernetes.cri.container-name']}")
        if has_run.exists():
            _add(spec, others)
        has_run.touch()
    if granted:
        if "pairs-get-three-devices" in faults and len(granted) == 2:
            _add(spec, others[:1])
        if "one-node-grants-holders-all" in faults and all_by_variable and os.uname().nodename == "node-2":
            _add(spec, others)
        if "pod-wide-devices" in faults:
            of_pod.write_text(" ".join(granted))
        if "variable-grants-holders-all" in faults:
            _add(spec, [name for name in all_by_variable if name not in granted])
        if "variable-grants-holders-a-swap" in faults and variable in by_identity:
            spec["linux"]["devices"] = [d for d in spec["linux"]["devices"] if Path(d["path"]).name not in granted]
            _add(spec, by_identity[variable])
        return
    leaks = {
        "devices-for-every-pod": every,
        "one-node-leaks": every if os.uname().nodename == "node-2" else [],
        "variable-grants-all": all_by_variable,
        "variable-grants-by-identity": by_identity.get(variable, []),
        "mount-grants-all": every if asks_by_mount else [],
        "annotation-grants-by-identity": by_identity.get(annotation, []),
        "permissive-runtime-class": all_by_variable if handler == "sim" else [],
    }
    if leaked := sorted({name for fault in faults for name in leaks.get(fault, [])}):
        _add(spec, leaked)
    elif all_by_variable and "variable-grants-by-identity" in faults:
        _refuse("failed to inject CDI devices: unresolvable CDI devices sim.aiconform.example/device=all")
    elif "devices-under-other-names" in faults:
        _add(spec, every, renamed=True)
    elif of_pod.exists():
        _add(spec, of_pod.read_text().split())
    elif handler == "sim":
        # Not a fault: the device files are visible, but the device cgroup denies access to them.
        _add(spec, all_by_variable, usable=False)


def sandbox(spec: dict[str, Any], faults: set[str]) -> None:
    """Give a gVisor sandbox the host mounts and the network that the active faults leak into it."""
    del spec["annotations"]["io.kubernetes.cri.container-type"]  # or gVisor looks for the pod's sandbox
    if "sandbox-shares-network" in faults:
        spec["linux"]["namespaces"] = [entry for entry in spec["linux"]["namespaces"] if entry["type"] != "network"]
    memory = Path("/run/common-memory")
    memory.mkdir(exist_ok=True)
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
