"""The steps of features/shared_memory.feature."""

from aiconform import api
from aiconform.api import given, parsers, then, when

WRITE = """
import os, sys
with open("/dev/shm/batch", "wb") as file:
    print("wrote", file.write(os.urandom(int(sys.argv[1]) * 2**20)), "bytes")
"""


def _write(pods: api.Probes | api.AcceleratorPods, size: int, written: int) -> api.CommandResult:
    return api.run_command(
        pods,
        "writer",
        ["python3", "-c", WRITE, str(written)],
        pod=api.manifest("shared-memory", size=f"{size}Mi"),
        container={"volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}]},
    )


@given("a free accelerator for Acme's check", target_fixture="leased")
def free_accelerator(accelerators: api.Accelerators) -> api.AcceleratorPods:
    return accelerators.acquire(api.UpTo(1))


@when(parsers.parse("a pod with {size:d} MiB of shared memory writes {written:d} MiB to it"), target_fixture="result")
def write(probes: api.Probes, size: int, written: int) -> api.CommandResult:
    return _write(probes, size, written)


@when(
    parsers.parse("a pod with that accelerator and {size:d} MiB of shared memory writes {written:d} MiB to it"),
    target_fixture="result",
)
def write_with_accelerator(leased: api.AcceleratorPods, size: int, written: int) -> api.CommandResult:
    return _write(leased, size, written)


@then("the write to shared memory succeeds")
def write_succeeds(result: api.CommandResult) -> None:
    api.require(
        result.exit_code == 0,
        f"the pod could not write to /dev/shm, and exited with {result.exit_code}: {result.log[-200:].strip()}",
        remedy="Check that no policy or container runtime limits the size of a memory-backed emptyDir.",
    )
