"""Manages the lab's cgroups. Every lab process runs in them, which is how `lab down` finds what to stop."""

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
    """One mounted cgroup hierarchy, and this process's cgroup in it."""

    controllers: str  # empty for v2
    mount: Path
    current: Path


def hierarchies() -> list[Hierarchy]:
    """Return the cgroup v2 hierarchy if the machine uses only that, and otherwise the v1 hierarchies."""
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
    """Return the cgroup under which the lab's cgroup can be created."""
    if hierarchy.controllers:
        return hierarchy.current
    # A v2 cgroup that holds processes cannot give controllers to children, so take the nearest one that does.
    for folder in (hierarchy.current, *hierarchy.current.parents):
        if folder.is_relative_to(ROOT) and set((folder / "cgroup.subtree_control").read_text().split()) >= NEEDED:
            return folder
    raise LabError(
        "the lab needs the cpu, memory and pids cgroup controllers, but no parent cgroup of this process enables "
        "all three in its cgroup.subtree_control"
    )


def _make(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    if not (folder / "cgroup.controllers").exists():
        for name in ("cpuset.cpus", "cpuset.mems"):  # a v1 cpuset starts empty and admits no process
            if (folder / name).exists():
                (folder / name).write_text((folder.parent / name).read_text())


def delegate(folder: Path) -> None:
    """Enable all of a v2 cgroup's controllers for its children."""
    if (available := folder / "cgroup.controllers").exists():
        (folder / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in available.read_text().split()))


def create(lab: Lab) -> list[Path]:
    """Create the lab's root cgroup in each hierarchy, and return their paths."""
    roots = [_parent(hierarchy) / f"aiconform-lab-{lab.id}" for hierarchy in hierarchies()]
    for root in roots:
        _make(root)
        delegate(root)
    return roots


def find(lab: Lab) -> list[Path]:
    """Search for the lab's root cgroups, since `lab down` may run in a different cgroup than `lab up` did."""
    name = f"aiconform-lab-{lab.id}"
    found = []
    for hierarchy in hierarchies():
        for parent, children, _ in os.walk(hierarchy.mount):
            if name in children:
                found.append(Path(parent, name))
            children[:] = [child for child in children if not child.startswith("aiconform-lab-")]
    return found


def join(parents: list[Path], name: str) -> None:
    """Move this process into the child cgroup `name` of each parent."""
    for parent in parents:
        _make(parent / name)
        (parent / name / "cgroup.procs").write_text("0")


def processes(folder: Path) -> list[int]:
    """Return the IDs of the processes in a cgroup."""
    try:
        return [int(pid) for pid in (folder / "cgroup.procs").read_text().split()]
    except OSError:  # the cgroup was just removed
        return []


def mount_own_view(before: list[Hierarchy]) -> None:
    """Mount the cgroups again inside a new cgroup namespace, so that the node sees its own cgroup as the root."""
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
    """Kill every process in the lab's cgroups, or in only one `part` of them, and remove those cgroups."""
    deadline = time.monotonic() + 60
    while roots := [root / part for root in find(lab) if (root / part).exists()]:
        if time.monotonic() > deadline:
            raise LabError(f"processes in cgroup {roots[0]} did not exit within 60 s; run `aiconform lab down` again")
        for folder in (Path(path) for root in roots for path, _, _ in os.walk(root, topdown=False)):
            for pid in filter(None, processes(folder)):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            with contextlib.suppress(OSError):
                if (freezer := folder / "freezer.state").exists():  # v1 holds back signals while frozen
                    freezer.write_text("THAWED")
                folder.rmdir()
        time.sleep(0.05)
