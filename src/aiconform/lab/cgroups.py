"""The lab's cgroups. Every lab process is in them, which is how `down` knows what is ours."""

import contextlib
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from aiconform.lab.layout import Lab
from aiconform.lab.shell import LabError, mount

ROOT = Path("/sys/fs/cgroup")
NEEDED = {"cpu", "memory", "pids"}


@dataclass(frozen=True)
class Hierarchy:
    controllers: str  # empty for v2
    mount: Path
    current: Path


def hierarchies() -> list[Hierarchy]:
    """The v1 hierarchies if there are any, and otherwise the v2 one."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    if (ROOT / "cgroup.controllers").exists():
        return [Hierarchy("", ROOT, ROOT / own[""].lstrip("/"))]
    found = {}
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        fields = line.split()
        for controllers, path in own.items():
            if fields[-3] == "cgroup" and set(controllers.split(",")) <= set(fields[-1].split(",")):
                mount = Path(fields[4])
                found[controllers] = Hierarchy(controllers, mount, mount / os.path.relpath(path, fields[3]))
    return list(found.values())


def _parent(hierarchy: Hierarchy) -> Path:
    if hierarchy.controllers:
        return hierarchy.current
    # A v2 cgroup that holds processes cannot give controllers to children, so take the nearest one that does.
    for folder in (hierarchy.current, *hierarchy.current.parents):
        if folder.is_relative_to(ROOT) and set((folder / "cgroup.subtree_control").read_text().split()) >= NEEDED:
            return folder
    raise LabError("no cgroup above this process delegates the cpu, memory and pids controllers")


def _make(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    if not (folder / "cgroup.controllers").exists():
        for name in ("cpuset.cpus", "cpuset.mems"):  # a v1 cpuset starts empty and admits no process
            if (folder / name).exists():
                (folder / name).write_text((folder.parent / name).read_text())


def delegate(folder: Path) -> None:
    if (available := folder / "cgroup.controllers").exists():
        (folder / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in available.read_text().split()))


def create(lab: Lab) -> list[Path]:
    roots = [_parent(hierarchy) / f"aiconform-lab-{lab.id}" for hierarchy in hierarchies()]
    for root in roots:
        _make(root)
        delegate(root)
    return roots


def find(lab: Lab) -> list[Path]:
    """Searches, because `down` may run in another cgroup than `up` did."""
    name = f"aiconform-lab-{lab.id}"
    found = []
    for hierarchy in hierarchies():
        for parent, children, _ in os.walk(hierarchy.mount):
            if name in children:
                found.append(Path(parent, name))
            children[:] = [child for child in children if not child.startswith("aiconform-lab-")]
    return found


def join(parents: list[Path], name: str) -> None:
    for parent in parents:
        _make(parent / name)
        (parent / name / "cgroup.procs").write_text("0")


def processes(folder: Path) -> list[int]:
    try:
        return [int(pid) for pid in (folder / "cgroup.procs").read_text().split()]
    except OSError:  # removed under us
        return []


def mount_own_view(before: list[Hierarchy]) -> None:
    """Inside a new cgroup namespace: shows the node its own cgroup as the root."""
    if not before[0].controllers:
        mount("-t", "cgroup2", "cgroup2", ROOT)
        join([ROOT], "init")
        delegate(ROOT)
        return
    mount("-t", "tmpfs", "tmpfs", ROOT)
    for hierarchy in before:
        folder = ROOT / hierarchy.mount.name
        folder.mkdir()
        mount("-t", "cgroup", "-o", hierarchy.controllers, "cgroup", folder)
        if "," in hierarchy.controllers:
            for controller in hierarchy.controllers.split(","):
                (ROOT / controller).symlink_to(folder.name)


def destroy(lab: Lab, part: str = "") -> None:
    deadline = time.monotonic() + 60
    while roots := [root / part for root in find(lab) if (root / part).exists()]:
        if time.monotonic() > deadline:
            raise LabError(f"processes in {roots[0]} did not end within 60 s; run `aiconform lab down` again")
        for folder in (Path(path) for root in roots for path, _, _ in os.walk(root, topdown=False)):
            for pid in filter(None, processes(folder)):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            with contextlib.suppress(OSError):
                if (freezer := folder / "freezer.state").exists():  # v1 holds back signals while frozen
                    freezer.write_text("THAWED")
                folder.rmdir()
        time.sleep(0.05)
