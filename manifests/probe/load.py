"""Keeps the container's accelerator busy for as long as the pod's signal is "on"."""

import os
import time
from collections.abc import Callable
from ctypes import byref, c_int, c_uint, c_ulonglong, c_void_p, cast, pointer
from typing import Any

from . import Answer, Json, signal, signals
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


def cuda_burst(cuda: Any) -> Callable[[], None]:
    """Return a function that keeps the GPU busy for a moment.

    It uses the driver library that the container runtime injects, so the image needs no CUDA.
    """

    def call(name: str, *arguments: object) -> None:
        if code := getattr(cuda, name)(*arguments):
            raise OSError(f"{name} failed with CUDA error {code}")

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


def read_burst(args: Json) -> Callable[[], None]:
    """Return a function that reads from the device file, which is how the lab's simulated accelerator gets busy."""
    descriptor = os.open(device_nodes(args)[0], os.O_RDONLY)

    def burst() -> None:
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        os.pread(descriptor, 512, 0)
        time.sleep(0.01)

    return burst


def run(args: Json, answer: Answer) -> None:
    try:
        if args["load"] == "cuda":
            burst = cuda_burst(load_library("libcuda.so.1", args["library_paths"]))
        else:
            burst = read_burst(args)
        for value in signals():
            answer({"signal": value})
            while value == signal() == "on":
                burst()
    except (OSError, AttributeError, IndexError) as error:
        answer({"cannot": str(error)})
