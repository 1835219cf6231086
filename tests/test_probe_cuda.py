"""The probe's CUDA load, as far as it goes with no GPU: NVIDIA's assembler, and the real dynamic loader."""

import ctypes.util
import importlib.metadata
import shutil
import subprocess
import sys

import pytest
from markupsafe import _speedups

from aiconform.runner.needs import UpTo
from manifests.probe import load
from tests.support import ROOT, missing

# The loader opens libcuda as it does for the probe. Like the real one, this then opens its compiler by bare name.
WITH_STUB_DRIVER = """
import ctypes, json, sys
from probe import load

class Driver:
    def __getattr__(self, name):
        return lambda *arguments: 0

    def cuModuleLoadData(self, module, ptx):
        try:
            ctypes.CDLL("libnvidia-ptxjitcompiler.so.1")
        except OSError:
            return 221  # CUDA_ERROR_JIT_COMPILER_NOT_FOUND
        return 0

load.load_library("libcuda.so.1", json.loads(sys.argv[1])["library_paths"])
load.cuda_burst(Driver())()
print("launched")
"""


@pytest.fixture(scope="module")
def ptxas():
    try:
        files = importlib.metadata.files("nvidia-cuda-nvcc-cu12")
    except importlib.metadata.PackageNotFoundError:
        missing("NVIDIA's ptxas (the package nvidia-cuda-nvcc-cu12)")
    return next(file.locate() for file in files if file.name == "ptxas")


def assemble(ptxas, ptx, target, folder):
    (folder / "spin.ptx").write_bytes(ptx)
    command = [
        ptxas,
        "--gpu-name",
        target,
        "--warning-as-error",
        "--verbose",
        "spin.ptx",
        "--output-file",
        "spin.cubin",
    ]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


# From Maxwell to Blackwell.
@pytest.mark.parametrize("target", [f"sm_{number}" for number in (50, 60, 70, 75, 80, 86, 89, 90, 100, 120)])
def test_the_kernel_assembles(ptxas, target, tmp_path):
    done = assemble(ptxas, load.SPIN, target, tmp_path)
    assert done.returncode == 0, done.stderr
    assert f"entry function 'spin' for '{target}'" in done.stdout + done.stderr
    assert (tmp_path / "spin.cubin").read_bytes().startswith(b"\x7fELF")


def test_the_assembler_refuses_a_mistake_in_the_kernel(ptxas, tmp_path):
    done = assemble(ptxas, load.SPIN.replace(b"sub.u64", b"sub.u32"), "sm_90", tmp_path)
    assert done.returncode != 0
    assert "sub" in done.stderr


@pytest.mark.parametrize(("has_search_path", "answer"), [(True, "launched"), (False, "CUDA error 221")])
def test_the_driver_finds_its_compiler_in_a_folder_of_library_paths(fake, tmp_path, has_search_path, answer):
    """As on GKE, which mounts the driver in a folder that the loader does not know."""
    if ctypes.util.find_library("nvidia-ptxjitcompiler"):
        pytest.skip("this machine has NVIDIA's driver, whose compiler would be found")
    for name in ("libcuda.so.1", "libnvidia-ptxjitcompiler.so.1"):
        shutil.copy(_speedups.__file__, tmp_path / name)  # any shared library will do
    fake.configure(accelerators=[{"name": "nvidia", "libraryPaths": ["/absent", str(tmp_path)]}])
    fake.add_node("gpu-1", gpus=1)
    pods = []
    fake.judge(lambda accelerators: pods.append(accelerators.acquire(UpTo(1)).plan("loader", task=("load", {})).pod))
    (container,) = pods[0]["spec"]["containers"]
    env = {entry["name"]: entry["value"] for entry in container["env"] if has_search_path}
    command = [sys.executable, "-Es", "-c", WITH_STUB_DRIVER, container["command"][-1]]
    done = subprocess.run(command, cwd=ROOT / "manifests", env=env, capture_output=True, text=True)
    assert answer in done.stdout + done.stderr
