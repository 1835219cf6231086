"""The probe on a real NVIDIA GPU, held to the limits that the checks use. Each test prints what it measured."""

import re
import subprocess
import time

import pytest

from aiconform.checks.observability.memory_use import ALLOCATED_MIB, TOLERANCE
from aiconform.checks.observability.utilisation import HIGH, LOW
from aiconform.inventory.driver_versions import agree, sources
from aiconform.probes.device_access import DeviceAccess
from tests.gpu.conftest import NVIDIA, eventually

MIB = 2**20
INSPECT_LIMIT_MIB = 256  # the memory limits of the pods
LOAD_LIMIT_MIB = 2048


def samples(smi, field, seconds):
    deadline = time.monotonic() + seconds
    found = []
    while time.monotonic() < deadline:
        found.append(smi(field))
        time.sleep(0.25)
    return found


def test_inspection_opens_the_gpu_and_reads_its_uuid(smi, start):
    began = time.monotonic()
    probe = start("inspect")
    access = DeviceAccess(who="the probe", **probe.result())
    print(f"{smi('name')}: {access}, after {time.monotonic() - began:.1f} s, with {probe.peak_mib()} MiB")
    assert access.identities() == {smi("uuid").lower()}
    assert len(access.openable) == 1
    assert probe.peak_mib() < INSPECT_LIMIT_MIB


def test_the_versions_are_those_of_nvidia_smi(smi, start):
    probe = start("versions", sources={part: source.seen for part, source in sources(NVIDIA).items()})
    versions = probe.result()["versions"]
    print(versions)
    cuda = re.search(r"CUDA Version: (\S+)", subprocess.check_output(["nvidia-smi"], text=True))[1]
    assert versions == {"driver": {"version": smi("driver_version")}, "runtime": {"version": cuda}}
    assert agree(f"{cuda}.0", versions["runtime"]["version"])  # the form in which the DRA driver advertises it


def test_utilisation_follows_the_load(smi, start):
    began = time.monotonic()
    probe = start("load", load="cuda")
    probe.signal("off")
    ready = time.monotonic() - began
    eventually(lambda: smi("utilization.gpu"), lambda percent: percent <= LOW)
    before = samples(smi, "utilization.gpu", 3)
    probe.signal("on")
    began = time.monotonic()
    eventually(lambda: smi("utilization.gpu"), lambda percent: percent >= HIGH)
    rise = time.monotonic() - began
    time.sleep(1)
    loaded = samples(smi, "utilization.gpu", 35)  # longer than the 30 s between a stock exporter's readings
    probe.signal("off")
    began = time.monotonic()
    eventually(lambda: smi("utilization.gpu"), lambda percent: percent <= LOW)
    fall = time.monotonic() - began
    after = samples(smi, "utilization.gpu", 3)
    print(f"ready in {ready:.1f} s, rose in {rise:.1f} s, fell in {fall:.1f} s, with {probe.peak_mib()} MiB")
    print(f"idle {max(before)}%, loaded {min(loaded)} to {max(loaded)}% in {len(loaded)} readings, then {max(after)}%")
    assert max(before + after) <= LOW
    assert min(loaded) >= HIGH
    assert probe.peak_mib() < LOAD_LIMIT_MIB


def test_memory_follows_the_allocation(smi, start):
    empty = smi("memory.used")
    probe = start("load", load="cuda", memory=ALLOCATED_MIB * MIB)
    probe.signal("off")
    before = smi("memory.used")
    assert "no_memory" not in probe.signal("on")
    peak = max(samples(smi, "memory.used", 3))
    probe.signal("off")
    after = smi("memory.used")
    print(f"MiB in use: {empty} with no probe, then {before}, {peak} and {after}")
    assert peak - before >= ALLOCATED_MIB * (1 - TOLERANCE)
    assert peak - after == pytest.approx(ALLOCATED_MIB, rel=TOLERANCE)


def test_the_load_runs_when_its_memory_cannot_be_allocated(smi, start):
    probe = start("load", load="cuda", memory=2 * smi("memory.total") * MIB)
    assert probe.signal("on")["no_memory"] == "cuMemAlloc_v2 failed with CUDA error 2"
    eventually(lambda: smi("utilization.gpu"), lambda percent: percent >= HIGH)


def test_one_of_two_loads_keeps_a_time_sliced_gpu_busy(smi, start):
    first, second = start("load", load="cuda"), start("load", load="cuda")
    first.signal("on")
    second.signal("on")
    first.signal("off")
    time.sleep(2)
    assert min(samples(smi, "utilization.gpu", 3)) >= HIGH
    second.signal("off")
    eventually(lambda: smi("utilization.gpu"), lambda percent: percent <= LOW)


def test_sigterm_under_load_frees_the_gpu_within_the_pods_grace_period(smi, start):
    empty = smi("memory.used")
    probe = start("load", load="cuda", memory=ALLOCATED_MIB * MIB)
    probe.signal("on")
    eventually(lambda: smi("utilization.gpu"), lambda percent: percent >= HIGH)
    began = time.monotonic()
    probe.process.terminate()
    assert probe.process.wait(1) == 0
    print(f"exited in {time.monotonic() - began:.2f} s")
    eventually(lambda: smi("memory.used"), lambda used: used <= empty)


def test_a_gpu_that_cuda_cannot_use_is_reported(start):
    probe = start("load", env={"CUDA_VISIBLE_DEVICES": ""}, load="cuda")
    assert probe.result()["cannot"] == "cuInit failed with CUDA error 100"
