"""Opens each accelerator device file in the container, and reads the device's identity."""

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
    errno.EAGAIN: "busy",  # only a driver returns this, so the device cgroup allowed the access
    errno.ENXIO: "dead",
    errno.ENODEV: "dead",
    errno.ENOENT: "dead",
}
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


def describe(descriptor: int, identity: str) -> Json:
    """Return the state and identity of an open file. A regular file, or a device such as /dev/null, is a "dummy"."""
    info = os.fstat(descriptor)
    is_character = stat.S_ISCHR(info.st_mode)
    major = os.major(info.st_rdev)
    minor = os.minor(info.st_rdev)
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


def device_nodes(args: Json) -> list[Path]:
    """Return the container's accelerator device files, without the driver's control devices."""
    paths = {path for pattern in args["device_paths"] for path in Path("/").glob(pattern.lstrip("/"))}
    return sorted(path for path in paths if not path.is_dir() and not any(map(path.match, args["control_devices"])))


def look(args: Json) -> Json:
    """Try to open every accelerator device file, and return the state and identity of each."""
    deadline = time.monotonic() + RESET_SECONDS
    files = [{"path": str(path), **try_open(path, args["identity"], deadline)} for path in device_nodes(args)]
    opened = [file for file in files if file["state"] == "open"]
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
    signal.pause()  # the pod keeps its accelerators until it is deleted
