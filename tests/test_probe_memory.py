"""The probe's load holds memory for as long as it is on."""

import os
from pathlib import Path

import pytest

from manifests.probe import load

GIB = 2**30


class Driver:
    """Records the calls that the probe makes to libcuda."""

    def __init__(self, failing="", integrated=0):
        self.calls = []
        self._failing = failing
        self._integrated = integrated

    def __getattr__(self, name):
        def call(*arguments):
            self.calls.append((name, arguments))
            if name == "cuDeviceGetAttribute":
                arguments[0]._obj.value = self._integrated
            if name == "cuMemAlloc_v2":
                arguments[0]._obj.value = 2**47
            return 2 if name == self._failing else 0

        return call


def run_on_and_off(monkeypatch, driver, memory=GIB):
    answers = []
    monkeypatch.setattr(load, "load_library", lambda *_: driver)
    monkeypatch.setattr(load, "signals", lambda: iter(["on", "off"]))
    monkeypatch.setattr(load, "signal", iter(["on", "off", "off"]).__next__)
    load.run({"load": "cuda", "library_paths": [], "memory": memory}, answers.append)
    return answers


def test_memory_is_allocated_before_the_kernel_and_freed_after_it(monkeypatch):
    driver = Driver()
    assert run_on_and_off(monkeypatch, driver) == [{"signal": "on"}, {"signal": "off"}]
    assert [name for name, _ in driver.calls[-4:]] == [
        "cuMemAlloc_v2",
        "cuLaunchKernel",
        "cuCtxSynchronize",
        "cuMemFree_v2",
    ]
    arguments = dict(driver.calls)
    assert (arguments["cuMemAlloc_v2"][1].value, arguments["cuMemFree_v2"][0].value) == (GIB, 2**47)


@pytest.mark.parametrize(
    ("options", "reason"), [({"failing": "cuMemAlloc_v2"}, "CUDA error 2"), ({"integrated": 1}, "no memory of its own")]
)
def test_the_load_runs_even_if_no_memory_can_be_allocated(monkeypatch, options, reason):
    driver = Driver(**options)
    assert reason in run_on_and_off(monkeypatch, driver)[0]["no_memory"]
    assert driver.calls[-1][0] == "cuCtxSynchronize"


def test_no_memory_is_allocated_unless_asked_for(monkeypatch):
    driver = Driver()
    run_on_and_off(monkeypatch, driver, memory=0)
    assert "cuMemAlloc_v2" not in dict(driver.calls)


@pytest.mark.skipif(not Path("/proc/locks").exists(), reason="needs Linux")
def test_a_simulated_device_is_locked_only_meanwhile():
    first = os.minor(Path("/dev/zero").stat().st_rdev) << 40
    locked = f" {first} {first + GIB - 1}\n"
    with load.locked_memory({"device_paths": ["/dev/zero"], "control_devices": []}, GIB):
        assert locked in Path("/proc/locks").read_text()
    assert locked not in Path("/proc/locks").read_text()
