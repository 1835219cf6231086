"""Keeps the container's accelerator busy for as long as the pod's signal is "on".

With `memory`, it also holds that many bytes of the accelerator's memory meanwhile.
"""

import contextlib
import fcntl
import functools
import os
import struct
import time
from collections.abc import Callable, Iterator
from ctypes import byref, c_int, c_size_t, c_uint, c_ulonglong, c_void_p, cast, pointer

from . import Answer, Any, Json, signal, signals
from .inspect import device_nodes, load_library

# A PTX kernel that spins for the given number of clock ticks. The driver compiles it for whichever GPU it has.
SPIN = b"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry spin(.param .u64 ticks) {
    .reg .u64 limit, start, spent;
    .reg .pred more;
    ld.param.u64 limit, [ticks];
    mov.u64 start, %clock64;
AGAIN:
    mov.u64 spent, %clock64;
    sub.u64 spent, spent, start;
    setp.lt.u64 more, spent, limit;
    @more bra AGAIN;
    ret;
}
"""
CU_DEVICE_ATTRIBUTE_INTEGRATED = 18


def call_cuda(cuda: Any, name: str, *arguments: object) -> None:
    if code := getattr(cuda, name)(*arguments):
        raise OSError(f"{name} failed with CUDA error {code}")


def cuda_burst(cuda: Any) -> Callable[[], None]:
    """Return a function that keeps the GPU busy for a moment.

    It uses the driver library that the container runtime injects, so the image needs no CUDA.
    """
    call = functools.partial(call_cuda, cuda)
    device = c_int()
    context = c_void_p()
    module = c_void_p()
    kernel = c_void_p()
    ticks = c_ulonglong(10**8)
    call("cuInit", c_uint(0))
    call("cuDeviceGet", byref(device), c_int(0))
    call("cuDevicePrimaryCtxRetain", byref(context), device)
    call("cuCtxSetCurrent", context)
    call("cuModuleLoadData", byref(module), SPIN)
    call("cuModuleGetFunction", byref(kernel), module, b"spin")

    def burst() -> None:
        arguments = (c_void_p * 1)(cast(pointer(ticks), c_void_p))
        call("cuLaunchKernel", kernel, *map(c_uint, (256, 1, 1, 32, 1, 1, 0)), None, arguments, None)
        call("cuCtxSynchronize")

    return burst


@contextlib.contextmanager
def cuda_memory(cuda: Any, size: int) -> Iterator[None]:
    """Hold `size` bytes of the GPU on which `cuda_burst` made its context."""
    call = functools.partial(call_cuda, cuda)
    device = c_int()
    is_integrated = c_int()
    address = c_ulonglong()
    call("cuCtxGetDevice", byref(device))
    call("cuDeviceGetAttribute", byref(is_integrated), c_int(CU_DEVICE_ATTRIBUTE_INTEGRATED), device)
    if is_integrated.value:
        raise OSError("the GPU has no memory of its own, and uses the host's")
    call("cuMemAlloc_v2", byref(address), c_size_t(size))
    try:
        yield
    finally:
        call("cuMemFree_v2", address)


@contextlib.contextmanager
def locked_memory(args: Json, size: int) -> Iterator[None]:
    """Hold a read lock on `size` bytes of the device file, which a simulated accelerator counts as memory in use.

    The range starts at the device's minor number of TiB, because /proc/locks does not name the device.
    """
    with device_nodes(args)[0].open("rb") as file:
        start = os.minor(os.fstat(file.fileno()).st_rdev) << 40
        fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_RDLCK, os.SEEK_SET, start, size, 0))
        yield


def read_burst(args: Json) -> Callable[[], None]:
    """Return a function that reads from the device file, which is how the lab's simulated accelerator gets busy."""
    descriptor = os.open(device_nodes(args)[0], os.O_RDONLY)

    def burst() -> None:
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        os.pread(descriptor, 512, 0)
        time.sleep(0.01)

    return burst


def run_command(args: Json, answer: Answer) -> None:
    """Run the profile's load command while the signal is "on". The answer to "off" comes once it has stopped."""
    from . import commands

    while True:
        value = signal()
        answer({"signal": value})
        if value == "on":
            on_open = functools.partial(answer, {"signal": value, "has_opened": True})
            commands.keep_busy(args["load_command"], device_nodes(args)[0], lambda: signal() == "on", on_open)
        else:
            while signal() == value:
                time.sleep(0.1)


def run(args: Json, answer: Answer) -> None:
    try:
        if args.get("load_command"):
            run_command(args, answer)
        if args["load"] == "cuda":
            cuda = load_library("libcuda.so.1", args["library_paths"])
            burst = cuda_burst(cuda)
            memory = functools.partial(cuda_memory, cuda)
        else:
            burst = read_burst(args)
            memory = functools.partial(locked_memory, args)
        for value in signals():
            with contextlib.ExitStack() as held:
                result = {"signal": value}
                if value == "on" and args.get("memory"):
                    try:
                        held.enter_context(memory(args["memory"]))
                    except (OSError, AttributeError) as error:  # the load is of use without it
                        result["no_memory"] = str(error)
                answer(result)
                while value == signal() == "on":
                    burst()
    except (OSError, AttributeError, IndexError) as error:
        answer({"cannot": str(error)})
