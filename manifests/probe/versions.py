"""Reads the versions of the accelerator's driver and runtime, as seen from inside the container."""

import signal
from ctypes import byref, c_int, c_uint, create_string_buffer
from pathlib import Path

from . import Answer, Any, Json
from .inspect import load_library


def by_nvml(nvml: Any, part: str) -> str:
    """Return the NVIDIA driver's version if `part` is "driver", and otherwise its CUDA version."""
    text = create_string_buffer(96)
    number = c_int()
    if code := nvml.nvmlInit_v2() or nvml.nvmlSystemGetDriverVersion(text, c_uint(len(text))):
        raise OSError(f"NVML error {code}")
    if part == "driver":
        return text.value.decode()
    if code := nvml.nvmlSystemGetCudaDriverVersion(byref(number)):
        raise OSError(f"NVML error {code}")
    return f"{number.value // 1000}.{number.value % 1000 // 10}"


def read(part: str, source: str, args: Json) -> Json:
    """Return the version or an error. `source` is "nvml", or the path of a file that holds the version."""
    try:
        if source == "nvml":
            return {"version": by_nvml(load_library("libnvidia-ml.so.1", args["library_paths"]), part)}
        return {"version": Path(source).read_text(errors="replace").strip()[:200]}
    except (OSError, AttributeError) as error:
        return {"error": str(error)}


def run(args: Json, answer: Answer) -> None:
    answer({"versions": {part: read(part, source, args) for part, source in args["sources"].items()}})
    signal.pause()
