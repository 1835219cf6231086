"""Opens each accelerator device node in the container, and reads its identity."""

import errno
import os
import signal
import stat
import time
from pathlib import Path
from typing import Any

from . import Answer, Json

MEMORY_DEVICES = 1  # the major number of /dev/null and /dev/zero
STATES = {
    errno.EPERM: "denied",
    errno.EBUSY: "busy",
    errno.EAGAIN: "busy",  # only a driver says this, so the device cgroup let it through
    errno.ENXIO: "dead",
    errno.ENODEV: "dead",
    errno.ENOENT: "dead",
}
RESET_SECONDS = 20
NVML_VGPU = 2


def open_when_ready(path: Path, access: int, deadline: float) -> int:
    """A Gaudi resets after each close, and says EAGAIN until it is done."""
    while True:
        try:
            return os.open(path, access | os.O_NONBLOCK)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.2)


def try_open(path: Path, identity: str, deadline: float = 0) -> Json:
    failure = OSError()
    for access in (os.O_RDONLY, os.O_WRONLY):  # the device cgroup grants each on its own
        try:
            descriptor = open_when_ready(path, access, deadline)
        except OSError as error:
            failure = error if failure.errno in (None, errno.EPERM) else failure
            continue
        try:
            return describe(descriptor, identity)
        finally:
            os.close(descriptor)
    return {"state": STATES.get(failure.errno or 0, "unknown"), "error": failure.strerror}


def describe(descriptor: int, identity: str) -> Json:
    info = os.fstat(descriptor)
    is_character, major, minor = stat.S_ISCHR(info.st_mode), os.major(info.st_rdev), os.minor(info.st_rdev)
    if not (is_character or stat.S_ISBLK(info.st_mode)) or (is_character and major == MEMORY_DEVICES):
        return {"state": "dummy"}
    found: Json = {"state": "open", "minor": minor, "identities": []}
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
    import ctypes

    for folder in ["", *folders]:
        try:
            return ctypes.CDLL(str(Path(folder, name)))
        except OSError:
            continue
    raise OSError(f"{name} is not in the container; give its folder in libraryPaths")


def nvml_identities(nvml: Any) -> dict[int, list[str]]:
    """By device minor number: the GPU's UUID, or those of the MIG devices on it that this container has."""
    from ctypes import byref, c_uint, c_void_p, create_string_buffer

    def call(name: str, *arguments: object) -> None:
        if code := getattr(nvml, name)(*arguments):
            raise OSError(f"{name} failed with NVML error {code}")

    def uuid(handle: c_void_p) -> str:
        text = create_string_buffer(96)
        call("nvmlDeviceGetUUID", handle, text, c_uint(len(text)))
        return text.value.decode()

    found, count = {}, c_uint()
    call("nvmlInit_v2")
    call("nvmlDeviceGetCount_v2", byref(count))
    for index in range(count.value):
        gpu, minor, slots = c_void_p(), c_uint(), c_uint()
        if nvml.nvmlDeviceGetHandleByIndex_v2(c_uint(index), byref(gpu)):
            continue  # counted, but not this container's
        call("nvmlDeviceGetMinorNumber", gpu, byref(minor))
        nvml.nvmlDeviceGetMaxMigDeviceCount(gpu, byref(slots))  # stays 0 without MIG
        parts = []
        for slot in range(slots.value):
            part = c_void_p()
            if not nvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, c_uint(slot), byref(part)):
                parts.append(uuid(part))
        found[minor.value] = parts or [uuid(gpu)]
    return found


def nvml_is_virtual(nvml: Any) -> bool:
    from ctypes import byref, c_uint, c_void_p

    gpu, mode = c_void_p(), c_uint()
    failed = nvml.nvmlDeviceGetHandleByIndex_v2(c_uint(0), byref(gpu))
    return not (failed or nvml.nvmlDeviceGetVirtualizationMode(gpu, byref(mode))) and mode.value == NVML_VGPU


def device_nodes(args: Json) -> list[Path]:
    paths = {path for pattern in args["device_paths"] for path in Path("/").glob(pattern.lstrip("/"))}
    return sorted(p for p in paths if not p.is_dir() and not any(map(p.match, args["control_devices"])))


def look(args: Json) -> Json:
    deadline = time.monotonic() + RESET_SECONDS
    nodes = [{"path": str(path), **try_open(path, args["identity"], deadline)} for path in device_nodes(args)]
    opened = [node for node in nodes if node["state"] == "open"]
    if args["identity"] == "nvml" and opened:
        try:
            by_minor = nvml_identities(nvml := load_library("libnvidia-ml.so.1", args["library_paths"]))
            is_virtual = hasattr(nvml, "nvmlDeviceGetVirtualizationMode") and nvml_is_virtual(nvml)
        except (OSError, AttributeError) as error:
            return {"device_files": nodes, "identity_error": str(error)}
        for node in opened:
            node["identities"] = by_minor.get(node["minor"], [])
            node["kind"] = "vGPU" * is_virtual
    return {"device_files": nodes}


def run(args: Json, answer: Answer) -> None:
    answer({})
    signal.pause()  # a holder keeps its devices until it is deleted
