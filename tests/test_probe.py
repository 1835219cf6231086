"""Tests the parts of the probe that the lab's simulated devices and gateway do not exercise."""

import json
import socket
import subprocess
import sys
from http.client import HTTPConnection

import pytest

from manifests.probe import inspect, load, traffic
from tests.support import ROOT


class Nvml:
    """Stands in for the driver library: a whole GPU, one that is not ours, and one with a MIG device in slot 1."""

    def nvmlInit_v2(self):
        return 0

    def nvmlDeviceGetCount_v2(self, count):
        count._obj.value = 3

    def nvmlDeviceGetHandleByIndex_v2(self, index, handle):
        handle._obj.value = 10 + index.value
        return 4 if index.value == 1 else 0

    def nvmlDeviceGetMinorNumber(self, handle, minor):
        minor._obj.value = handle.value - 5

    def nvmlDeviceGetMaxMigDeviceCount(self, handle, slots):
        slots._obj.value = 7 if handle.value == 12 else 0

    def nvmlDeviceGetMigDeviceHandleByIndex(self, handle, slot, part):
        part._obj.value = 99
        return 0 if slot.value == 1 else 6

    def nvmlDeviceGetUUID(self, handle, text, size):
        text.value = b"MIG-a" if handle.value == 99 else b"GPU-%d" % handle.value


def test_nvml_names_gpus_and_mig_devices_by_minor_number():
    assert inspect.nvml_identities(Nvml()) == {5: ["GPU-10"], 7: ["MIG-a"]}


@pytest.mark.parametrize(("mode", "is_virtual"), [(0, False), (1, False), (2, True)])
def test_nvml_tells_a_vgpu_from_a_gpu_that_is_passed_through(mode, is_virtual):
    nvml = Nvml()
    nvml.nvmlDeviceGetVirtualizationMode = lambda _, out: setattr(out._obj, "value", mode)
    assert inspect.nvml_is_virtual(nvml) == is_virtual


def test_files_and_null_devices_are_dummies(tmp_path):
    (tmp_path / "gpu0").write_text("GPU-1")
    (tmp_path / "gpu1").symlink_to("/dev/null")
    (tmp_path / "gpuctl").touch()
    args = {"device_paths": [f"{tmp_path}/gpu*"], "control_devices": [f"{tmp_path}/gpuctl"], "identity": "read"}
    assert [node["state"] for node in inspect.look(args)["device_files"]] == ["dummy", "dummy"]


def test_the_model_server_takes_chunked_requests_and_is_known_by_its_run():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    args = json.dumps({"run": "r1", "name": "stable", "port": port})
    with subprocess.Popen(
        [sys.executable, "-m", "probe", "serve", args], cwd=ROOT / "manifests", stdout=subprocess.PIPE
    ) as server:
        try:
            server.stdout.readline()
            connection = HTTPConnection("127.0.0.1", port, timeout=5)
            connection.request("POST", "/", iter([b'{"user":', b'"n"}']))
            assert json.load(connection.getresponse())["id"] == "n"
            assert traffic.ask({"run": "r1", "host": "h"}, f"127.0.0.1:{port}", "/") == "stable"
            assert "a server that this run did not start" in traffic.ask(
                {"run": "r2", "host": "h"}, f"127.0.0.1:{port}", "/"
            )
        finally:
            server.terminate()


class Cuda:
    """Stands in for the driver library, and records the calls."""

    def __init__(self, failing=None):
        self.calls = []
        self.failing = failing

    def __getattr__(self, name):
        return lambda *arguments: self.calls.append((name, len(arguments))) or (218 if name == self.failing else 0)


def test_cuda_load_launches_a_kernel_and_waits_for_it():
    cuda = Cuda()
    load.cuda_burst(cuda)()
    assert cuda.calls[-2:] == [("cuLaunchKernel", 11), ("cuCtxSynchronize", 0)]
    with pytest.raises(OSError, match="cuModuleLoadData failed with CUDA error 218"):
        load.cuda_burst(Cuda("cuModuleLoadData"))


def test_without_the_driver_library_the_probe_says_that_it_cannot_load(monkeypatch):
    def absent(name):
        raise OSError

    answers = []
    monkeypatch.setattr("ctypes.CDLL", absent)
    load.run({"load": "cuda", "library_paths": []}, answers.append)
    assert "libcuda.so.1 is not in the container" in answers[0]["cannot"]
