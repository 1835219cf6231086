"""Reports the kernel that the pod runs on, and tests what a sandbox hides.

With `plant`, it creates markers for another pod to look for. With `seek`, it looks for such markers, and for the
host's processes, memory and files.
"""

import contextlib
import os
import signal
import stat
from collections import deque
from pathlib import Path

from . import Answer, Json, network

BOOT = Path("/proc/sys/kernel/random/boot_id")
HOST_PROGRAMS = ("kubelet", "containerd", "crio", "conmon", "k3s", "kthreadd")
HOST_FILES = ("kubelet.sock", "containerd.sock", "crio.sock", "kubelet.conf")
HOST_FOLDERS = ("/etc/kubernetes", "/var/lib/kubelet", "/var/log/pods", "/var/lib/containerd")  # also under a prefix
MEMORY_DEVICES = {os.makedev(1, minor) for minor in (1, 2, 4)}  # /dev/mem, /dev/kmem and /dev/port
NOT_WALKED = ("/sys", "/usr/local/lib", "/usr/share")
MOST_ENTRIES = 500_000  # the search stops after this many directory entries
DEEPEST = 10  # and goes no more than this many directories deep


def text_of(path: Path) -> str:
    """Return the text of a file, or "" if it cannot be read."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def kernel() -> Json:
    """Return the kernel's release, version banner and boot ID. The boot ID is empty unless it comes from procfs."""
    is_genuine = BOOT.exists() and BOOT.stat().st_dev == Path("/proc/self").stat().st_dev  # not a file mounted over it
    boot_id = text_of(BOOT) if is_genuine else ""
    return {"release": os.uname().release, "banner": text_of(Path("/proc/version")), "boot": boot_id}


def plant(mark: str, port: int) -> Json:
    """Create the markers: a file in shared memory, a file in a volume, and listeners. Return where those listen."""
    Path(f"/dev/shm/{mark}.memory").write_text(mark)
    Path(f"/marks/{mark}.file").write_text(mark)
    return network.listen(mark, port)


def raw_access(path: str) -> str | None:
    """Return "memory" for a device file of physical memory, "files" for one of a disk, and otherwise None."""
    info = os.lstat(path)
    if stat.S_ISCHR(info.st_mode) and info.st_rdev in MEMORY_DEVICES:
        return "memory"
    return "files" if stat.S_ISBLK(info.st_mode) else None


def can_open(path: str) -> bool:
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


def processes(folder: Path, mark: str) -> list[str]:
    """Describe the processes in a procfs mount that belong to the host, or to the pod that planted `mark`."""
    found = []
    for process in folder.glob("[0-9]*"):
        if f'"plant": "{mark}"' in text_of(process / "cmdline"):
            found.append(f"a process of the neighbouring pod ({process})")
        elif (name := text_of(process / "comm")).startswith(HOST_PROGRAMS):
            found.append(f"the host's {name} ({process})")
    return found


def search(args: Json, root: Path = Path("/")) -> Json:
    """Walk the file system, and return what is visible of the host and of the pods that planted the markers.

    `devices` are device files that may give raw access to the host, but that this pod cannot show to do so.
    """
    mark = args["seek"]
    queue = deque([root])
    count = 0
    found: Json = {"processes": [], "memory": [], "files": []}
    devices: Json = {"memory": [], "files": []}
    while queue and count < MOST_ENTRIES:
        folder = queue.popleft()
        entries = []
        with contextlib.suppress(OSError):
            entries = list(os.scandir(folder))
        count += len(entries)
        if {"cpuinfo", "self"} <= {entry.name for entry in entries}:  # a procfs mount
            found["processes"] += processes(folder, mark)
            continue
        for entry in entries:
            is_hosts = entry.name in HOST_FILES or entry.path.endswith(HOST_FOLDERS)
            if entry.name == f"{mark}.memory":
                found["memory"].append(entry.path)
            elif is_hosts or entry.name == f"{mark}.file" or any(uid in entry.name for uid in args["pods"]):
                found["files"].append(entry.path)
            with contextlib.suppress(OSError):
                if entry.is_dir(follow_symlinks=False):
                    if entry.path not in NOT_WALKED and len(folder.relative_to(root).parts) + 1 < DEEPEST:
                        queue.append(Path(entry.path))
                elif not entry.is_file(follow_symlinks=False) and (kind := raw_access(entry.path)):
                    is_leak = kind == "memory" and can_open(entry.path)  # a disk may be a virtual machine's own
                    (found if is_leak else devices)[kind].append(entry.path)
    found["network"] = network.reachable(args["listeners"], mark)
    return {
        "found": {kind: paths[:5] for kind, paths in found.items()},
        "devices": {kind: paths[:5] for kind, paths in devices.items()},
        "finished": not queue,
    }


def mounts() -> dict[str, str]:
    """Return the file system type of each mount point."""
    rows = (line.split() for line in text_of(Path("/proc/self/mounts")).splitlines())
    return {row[1].replace("\\040", " "): row[2] for row in rows}


def view() -> Json:
    """Return the pod's network interfaces and addresses, and the type of each folder that is mounted into it."""
    folders = {point: kind for point, kind in mounts().items() if os.path.isdir(point)}  # noqa: PTH112 - never raises
    return {"interfaces": network.interfaces(), "addresses": network.addresses(), "mounts": folders}


def run(args: Json, answer: Answer) -> None:
    result = kernel()
    if "plant" in args:
        result["listener"] = plant(args["plant"], args["port"])
        args["listeners"] = [result["listener"]]
    if "seek" in args:
        result |= search(args) | view()
    answer(result)
    signal.pause()
