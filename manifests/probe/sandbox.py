"""Reports the kernel that the pod runs on, and tests what a sandbox hides.

With `plant`, it creates markers for another pod to look for. With `seek`, it looks for such markers, and for the
host's processes and files.
"""

import contextlib
import os
import signal
import socket
from collections import deque
from pathlib import Path

from . import Answer, Json

BOOT = Path("/proc/sys/kernel/random/boot_id")
HOST_PROGRAMS = ("kubelet", "containerd", "crio", "conmon", "k3s", "kthreadd")
HOST_FILES = ("kubelet.sock", "containerd.sock", "crio.sock", "kubelet.conf")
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


def plant(mark: str, port: int) -> socket.socket:
    """Create the markers: a file in shared memory, a file in a volume, and a listening socket, which is returned."""
    Path(f"/dev/shm/{mark}.memory").write_text(mark)
    Path(f"/marks/{mark}.file").write_text(mark)
    return socket.create_server(("127.0.0.1", port))


def processes(folder: Path, mark: str) -> list[str]:
    """Describe the processes in a procfs mount that belong to the host, or to the pod that planted `mark`."""
    found = []
    for process in folder.glob("[0-9]*"):
        if f'"plant": "{mark}"' in text_of(process / "cmdline"):
            found.append(f"a process of the neighbouring pod ({process})")
        elif (name := text_of(process / "comm")).startswith(HOST_PROGRAMS):
            found.append(f"the host's {name} ({process})")
    return found


def search(args: Json) -> Json:
    """Walk the file system, and return what is visible of the host and of the pod that planted the markers."""
    mark = args["seek"]
    queue = deque([Path("/")])
    count = 0
    found: Json = {"processes": [], "memory": [], "files": [], "sockets": []}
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
            if entry.name == f"{mark}.memory":
                found["memory"].append(entry.path)
            elif entry.name in (f"{mark}.file", *HOST_FILES) or any(uid in entry.name for uid in args["pods"]):
                found["files"].append(entry.path)
            with contextlib.suppress(OSError):
                if entry.is_dir(follow_symlinks=False) and entry.path not in NOT_WALKED and len(folder.parts) < DEEPEST:
                    queue.append(Path(entry.path))
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", args["port"]), 2):
        found["sockets"].append(f"127.0.0.1:{args['port']}")
    return {"found": {kind: paths[:5] for kind, paths in found.items()}, "finished": not queue}


def run(args: Json, answer: Answer) -> None:
    with plant(args["plant"], args["port"]) if "plant" in args else contextlib.nullcontext():
        answer(kernel() | (search(args) if "seek" in args else {}))
        signal.pause()
