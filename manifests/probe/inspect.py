"""Opens each accelerator device file in the container, and reads the device's identity."""

import contextlib
import errno
import os
import signal
import stat
import sys
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from . import Answer, Any, Json

MEMORY_DEVICES = 1  # the major number of /dev/null and /dev/zero
STATES = {
    errno.EPERM: "denied",
    errno.EBUSY: "busy",
    errno.EAGAIN: "busy",  # only a driver returns this, so the device cgroup allowed the access
    errno.ENXIO: "dead",
    errno.ENODEV: "dead",
    errno.ENOENT: "dead",
}
# The search for device files elsewhere leaves out these large folders, and stops after this many entries.
NOT_SEARCHED = ("/proc", "/sys", "/usr", "/lib", "/dev/pts")
MOST_ENTRIES = 3000
RESET_SECONDS = 20
NVML_VGPU = 2  # the virtualization mode that NVML reports inside a vGPU guest


def open_when_ready(path: Path, access: int, deadline: float) -> int:
    """Open the device file, retrying until the deadline. A Gaudi returns EAGAIN while it resets after each close."""
    while True:
        try:
            return os.open(path, access | os.O_NONBLOCK)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.2)


def try_open(path: Path, identity: str, deadline: float = 0) -> Json:
    """Open the device file for reading, or else for writing. Return its state, and its identity if it opens."""
    failure = OSError()
    for access in (os.O_RDONLY, os.O_WRONLY):  # the device cgroup allows reading and writing separately
        try:
            descriptor = open_when_ready(path, access, deadline)
        except OSError as error:
            if failure.errno in (None, errno.EPERM):  # keep the first error that is not a denial
                failure = error
            continue
        try:
            return describe(descriptor, identity)
        finally:
            os.close(descriptor)
    return {"state": STATES.get(failure.errno or 0, "unknown"), "error": failure.strerror}


def number_of(info: os.stat_result) -> str:
    """Return a device's type, driver and numbers, such as "char nvidia 195:0". They are the same under any path."""
    kind = "char" if stat.S_ISCHR(info.st_mode) else "block"
    major = os.major(info.st_rdev)
    drivers = []
    with contextlib.suppress(OSError):
        characters, _, blocks = Path("/proc/devices").read_text().partition("Block devices:")
        rows = (line.split() for line in (characters if kind == "char" else blocks).splitlines())
        drivers = [row[-1] for row in rows if row[:1] == [str(major)]]
    return " ".join([kind, *drivers[:1], f"{major}:{os.minor(info.st_rdev)}"])


def describe(descriptor: int, identity: str) -> Json:
    """Return the state and identity of an open file. A regular file, or a device such as /dev/null, is a "dummy"."""
    info = os.fstat(descriptor)
    is_character = stat.S_ISCHR(info.st_mode)
    major = os.major(info.st_rdev)
    minor = os.minor(info.st_rdev)
    if not (is_character or stat.S_ISBLK(info.st_mode)) or (is_character and major == MEMORY_DEVICES):
        return {"state": "dummy"}
    found: Json = {"state": "open", "minor": minor, "number": number_of(info), "identities": []}
    try:
        if identity == "read":
            found["identities"] = os.read(descriptor, 128).split(b"\0")[0].decode(errors="replace").split()[:1]
        elif identity == "pci":
            hardware = Path(f"/sys/dev/{'char' if is_character else 'block'}/{major}:{minor}/device")
            found["identities"] = [hardware.resolve().name if hardware.exists() else f"{major}:{minor}"]
    except OSError as error:
        found["error"] = error.strerror
    return found


def load_library(name: str, folders: list[str]) -> Any:
    """Load a shared library from the default search path, or else from the first of `folders` that has it."""
    import ctypes

    for folder in ["", *folders]:
        try:
            return ctypes.CDLL(str(Path(folder, name)))
        except OSError:
            continue
    raise OSError(f"{name} is not in the container's library path; add its directory to the accelerator's libraryPaths")


def nvml_identities(nvml: Any) -> dict[int, list[str]]:
    """Return each GPU's UUID, or the UUIDs of the container's MIG devices on it, by device minor number."""
    from ctypes import byref, c_uint, c_void_p, create_string_buffer

    def call(name: str, *arguments: object) -> None:
        if code := getattr(nvml, name)(*arguments):
            raise OSError(f"{name} failed with NVML error {code}")

    def uuid(handle: c_void_p) -> str:
        text = create_string_buffer(96)
        call("nvmlDeviceGetUUID", handle, text, c_uint(len(text)))
        return text.value.decode()

    found = {}
    count = c_uint()
    call("nvmlInit_v2")
    call("nvmlDeviceGetCount_v2", byref(count))
    for index in range(count.value):
        gpu = c_void_p()
        minor = c_uint()
        slots = c_uint()
        if nvml.nvmlDeviceGetHandleByIndex_v2(c_uint(index), byref(gpu)):
            continue  # NVML counts it, but this container has no access to it
        call("nvmlDeviceGetMinorNumber", gpu, byref(minor))
        nvml.nvmlDeviceGetMaxMigDeviceCount(gpu, byref(slots))  # stays 0 without MIG
        mig_uuids = []
        for slot in range(slots.value):
            mig_device = c_void_p()
            if not nvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, c_uint(slot), byref(mig_device)):
                mig_uuids.append(uuid(mig_device))
        found[minor.value] = mig_uuids or [uuid(gpu)]
    return found


def nvml_is_virtual(nvml: Any) -> bool:
    """Return whether the container's first GPU is a vGPU."""
    from ctypes import byref, c_uint, c_void_p

    gpu = c_void_p()
    mode = c_uint()
    failed = nvml.nvmlDeviceGetHandleByIndex_v2(c_uint(0), byref(gpu))
    return not (failed or nvml.nvmlDeviceGetVirtualizationMode(gpu, byref(mode))) and mode.value == NVML_VGPU


def every_device_file(root: str) -> Iterator[tuple[Path, os.stat_result]]:
    """Yield the device files under `root`, the nearest first. It opens none."""
    queue = deque([root])
    count = 0
    while queue and count < MOST_ENTRIES:
        with contextlib.suppress(OSError):
            for entry in list(os.scandir(queue.popleft())):
                count += 1
                if entry.is_dir(follow_symlinks=False):
                    if entry.path not in NOT_SEARCHED:
                        queue.append(entry.path)
                elif not (entry.is_file(follow_symlinks=False) or entry.is_symlink()):
                    info = entry.stat()
                    if stat.S_ISCHR(info.st_mode) or stat.S_ISBLK(info.st_mode):
                        yield Path(entry.path), info


def usual_paths(path: Path, number: str) -> Iterator[Path]:
    """Yield the paths that a device may have on its node: each end of its path under /dev, and the kernel's name."""
    for start in range(1, len(path.parts)):
        yield Path("/dev", *path.parts[start:])
    kind, *_, numbers = number.split()
    with contextlib.suppress(OSError):
        for line in Path(f"/sys/dev/{kind}/{numbers}/uevent").read_text().splitlines():
            if line.startswith("DEVNAME="):
                yield Path("/dev", line.removeprefix("DEVNAME="))


def elsewhere(args: Json, listed: list[Path], roots: tuple[str, ...] = ("/dev", "/")) -> list[Path]:
    """Return accelerators' device files that are in another folder or have another name than the profile says.

    `known_devices` are the numbers of devices that a control pod opened.
    """
    seen = {number_of(path.stat()) for path in listed if path.exists()}
    found = []
    for path, info in (entry for root in roots for entry in every_device_file(root)):
        number = number_of(info)
        usual = list(usual_paths(path, number))
        is_control = any(name.match(pattern) for name in usual for pattern in args["control_devices"])
        is_named = any(name.match(pattern) for name in usual for pattern in args["device_paths"])
        if number not in seen and not is_control and (is_named or number in args.get("known_devices", [])):
            seen.add(number)
            found.append(path)
    return found


def device_nodes(args: Json) -> list[Path]:
    """Return the container's accelerator device files, without the driver's control devices."""
    paths = {path for pattern in args["device_paths"] for path in Path("/").glob(pattern.lstrip("/"))}
    listed = sorted(path for path in paths if not path.is_dir() and not any(map(path.match, args["control_devices"])))
    return listed + elsewhere(args, listed)


def unmatched(args: Json, matched: list[Path], roots: tuple[str, ...] = ("/dev", "/")) -> list[str]:
    """Return the device files that the profile does not name. None is opened, since that can have effects."""
    seen = {number_of(path.stat()) for path in matched if path.exists()}
    found = []
    for path, info in (entry for root in roots for entry in every_device_file(root)):
        is_memory = stat.S_ISCHR(info.st_mode) and os.major(info.st_rdev) == MEMORY_DEVICES
        number = number_of(info)
        if number not in seen and not is_memory and not any(map(path.match, args["control_devices"])):
            found.append(str(path))
        seen.add(number)
    return sorted(found)


def look(args: Json) -> Json:
    """Return the state and identity of each accelerator device file, and the paths of the other device files."""
    matched = device_nodes(args)
    return identify(args, matched) | {"unmatched": unmatched(args, matched)}


def identify(args: Json, paths: list[Path]) -> Json:
    """Try to open every accelerator device file, and return the state and identity of each."""
    deadline = time.monotonic() + RESET_SECONDS
    files = [{"path": str(path), **try_open(path, args["identity"], deadline)} for path in paths]
    opened = [file for file in files if file["state"] == "open"]
    if args.get("identity_command") and opened:
        from . import commands

        try:
            identities = commands.identities(args, [file["path"] for file in opened])
        except OSError as error:
            return {"device_files": files, "identity_error": str(error)}
        for file, identity in zip(opened, identities, strict=True):
            file["identities"] = [identity]
    if args["identity"] == "nvml" and opened:
        try:
            nvml = load_library("libnvidia-ml.so.1", args["library_paths"])
            by_minor = nvml_identities(nvml)
            is_virtual = hasattr(nvml, "nvmlDeviceGetVirtualizationMode") and nvml_is_virtual(nvml)
        except (OSError, AttributeError) as error:
            return {"device_files": files, "identity_error": str(error)}
        for file in opened:
            file["identities"] = by_minor.get(file["minor"], [])
            file["kind"] = "vGPU" if is_virtual else ""
    return {"device_files": files}


def run(args: Json, answer: Answer) -> None:
    answer({})  # __main__ adds the result of look() to every answer
    if args.get("exit"):  # an init container
        sys.exit()
    signal.pause()  # the pod keeps its accelerators until it is deleted
