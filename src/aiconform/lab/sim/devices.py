"""A simulated accelerator is a loop device that holds its own identity.

The real device cgroup guards it, and a container learns which one it has by reading it.
"""

import contextlib
import ctypes
import errno
import fcntl
import json
import os
import stat
import struct
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

from aiconform.lab.layout import NODES, SPARE_NUMBERS, Lab, Node
from aiconform.lab.shell import LabError

LOOP_CONFIGURE = 0x4C0A
LOOP_CTL_ADD = 0x4C80
LOOP_CTL_REMOVE = 0x4C81
LO_FLAGS_AUTOCLEAR = 4
MFD_CLOEXEC = 1
FOLDER = Path("/run/sim")
VERSIONS = FOLDER / "versions"
PER_MODE = 3
ON_DEMAND = 32
DRIVER = "sim.aiconform.example"
RESOURCE = "aiconform.example/sim"
COUNT_LABEL = f"{RESOURCE}.count"


def identity(node: Node, name: str) -> str:
    """Return the stable UUID of the named device on a node."""
    return f"SIM-{uuid.uuid5(uuid.NAMESPACE_OID, f'{node.name}/{name}')}"


@dataclass(frozen=True)
class Device:
    """One whole simulated accelerator of a node."""

    node: Node
    index: int

    @property
    def name(self) -> str:
        return f"simaccel{self.index}"

    @property
    def uuid(self) -> str:
        return identity(self.node, str(self.index))

    def loop_number(self, lab: Lab) -> int:
        """Return its loop device number, which is far above those that the host uses, and depends on the lab."""
        return 1024 + int(lab.id, 16) % 2000 * 64 + self.node.number * 2 * PER_MODE + self.index


def _count(lab: Lab, node: Node, mode: str) -> int:
    if lab.has("one-accelerator") and node.number not in SPARE_NUMBERS:
        return int((node.number, mode) == (1, "dra"))
    return PER_MODE


def for_dra(lab: Lab, node: Node) -> list[Device]:
    """Return the node's accelerators that the DRA driver allocates."""
    return [Device(node, index) for index in range(_count(lab, node, "dra"))]


def for_plugin(lab: Lab, node: Node) -> list[Device]:
    """Return the node's accelerators that the device plugin allocates."""
    return [Device(node, PER_MODE + index) for index in range(_count(lab, node, "plugin"))]


def composed(lab: Lab, node: Node) -> list[str]:
    """Return the names of the devices that the fabric has attached to the node. Each starts with its type."""
    return sorted(path.stem for path in lab.fabric.glob(f"*.{node.name}"))


def _control(request: int, number: int) -> None:
    with Path("/dev/loop-control").open("wb") as control:
        fcntl.ioctl(control, request, number)


def _make_node(name: str, kind: int, number: int, folder: Path = FOLDER) -> Path:
    """Create a device file that everyone may open, and return its path."""
    (folder / name).unlink(missing_ok=True)
    os.mknod(folder / name, kind, number)
    (folder / name).chmod(0o666)
    return folder / name


def on_demand(lab: Lab, node: Node) -> range:
    """Return the loop numbers for partitions and other devices that are created when a container needs them."""
    first = 1024 + (2000 + int(lab.id, 16) % 2000) * 64 + (node.number - 1) * ON_DEMAND
    return range(first, first + ON_DEMAND)


def make(name: str, number: int, open_in: Path = FOLDER) -> int:
    """Create a loop device and its device file, and return an open descriptor.

    The device stays attached while the descriptor is open. Pass `open_in` where /run forbids opening devices.
    """
    with contextlib.suppress(FileExistsError):
        _control(LOOP_CTL_ADD, number)
    major, minor = Path(f"/sys/block/loop{number}/dev").read_text().split(":")
    for folder in (FOLDER, open_in):
        path = _make_node(name, stat.S_IFBLK, os.makedev(int(major), int(minor)), folder)
    memory = ctypes.CDLL(None).memfd_create(name.encode(), MFD_CLOEXEC)  # conda's Python lacks it in os
    os.ftruncate(memory, 4096)
    file = os.open(path, os.O_RDWR)
    fcntl.ioctl(file, LOOP_CONFIGURE, struct.pack("II52xI240x", memory, 0, LO_FLAGS_AUTOCLEAR))
    return file


def label(file: int, identity: str) -> None:
    """Write the identity that a container reads from the device."""
    os.pwrite(file, f"{identity}\n".encode().ljust(4096, b"\0"), 0)
    os.fsync(file)


def attach(lab: Lab, node: Node, open_in: Path = FOLDER) -> list[int]:
    """Create the node's accelerators, and return the descriptors that keep them attached."""
    VERSIONS.mkdir(parents=True, exist_ok=True)
    _make_node("null", stat.S_IFCHR, os.makedev(1, 3))
    _make_node("dead", stat.S_IFCHR, os.makedev(60, 0))  # a major that is set aside for experiments
    own = for_dra(lab, node) + for_plugin(lab, node)
    (FOLDER / "inventory.json").write_text(json.dumps({d.uuid: f"loop{d.loop_number(lab)}" for d in own}))
    files = [make(device.name, device.loop_number(lab), open_in) for device in own]
    for device, file in zip(own, files, strict=True):
        label(file, device.uuid)
    return files


def remove(lab: Lab) -> None:
    """Remove all the lab's loop devices from the machine."""
    deadline = time.monotonic() + 10
    every = [Device(node, index) for node in (*NODES, *map(Node, SPARE_NUMBERS)) for index in range(2 * PER_MODE)]
    for number in [*(d.loop_number(lab) for d in every), *(n for node in NODES for n in on_demand(lab, node))]:
        while Path(f"/sys/block/loop{number}").exists():
            try:
                _control(LOOP_CTL_REMOVE, number)
            except OSError as error:
                if error.errno != errno.EBUSY or time.monotonic() > deadline:
                    raise LabError(f"cannot remove the simulated device /dev/loop{number}: {error}") from error
                time.sleep(0.05)
