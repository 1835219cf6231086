"""Starts one pod without a device and one with, on the same node, and reads what each container has."""

from dataclasses import dataclass

from pydantic import BaseModel

from aiconform.config import Config
from aiconform.errors import Inconclusive
from aiconform.framework.journal import Journal
from aiconform.framework.workspace import Workspace
from aiconform.inventory import detection
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.kube.client import Cluster
from aiconform.probes import device_files
from aiconform.probes.accelerator_pod_factory import AcceleratorPodFactory
from aiconform.probes.pods import Probes
from aiconform.report.model import Scenario
from aiconform.runner.context import Run


class DeviceFile(BaseModel):
    """One device file in a container."""

    path: str
    is_standard: bool = False  # it is /dev/null, a terminal or the like, under whatever name
    identities: dict[str, str] = {}  # what each value of the profile's `identity` reads from it
    needs_group: int | None = None  # the group that may read it, if the pod's user may not
    error: str = ""

    @property
    def is_numbered(self) -> bool:
        return device_files.is_numbered(self.path)


class Container(BaseModel):
    """What one container has."""

    files: list[DeviceFile]
    variables: list[str]  # the names of its environment variables


@dataclass(frozen=True)
class Comparison:
    """The two containers, and the node that they ran on."""

    node: str
    with_device: Container
    without_device: Container

    @property
    def new_files(self) -> list[DeviceFile]:
        """The device files that only the container with the device has."""
        common = {file.path for file in self.without_device.files}
        return [file for file in self.with_device.files if file.path not in common]


def free_pool(cluster: Cluster, config: Config, profile: str, mode: AllocationMode) -> NodeDevices:
    """Return a node on which the profile has a free device, or raise Inconclusive with the reason."""
    found = detection.detect(cluster, config, mode)
    pools = [pool for pool in found.pools if pool.accelerator.name == profile]
    if free := [pool for pool in pools if pool.free]:
        return max(free, key=lambda pool: pool.free)
    if pools:
        raise Inconclusive(f"other workloads use every device of {pools[0].request}. Free one, and try again")
    raise Inconclusive(f"no node can run a pod with this accelerator: {'; '.join(found.unusable[:3])}")


def compare(cluster: Cluster, run: Run, config: Config, pool: NodeDevices, prefix: str) -> Comparison:
    """Run both pods, and delete them. The caller deletes the run's namespace."""
    journal = Journal(run.folder / f"{prefix}.journal", Scenario(name="init"))
    journal.begin_step("compare two pods")
    workspace = Workspace(cluster, config, run.id, prefix, journal, run.share)
    probes = Probes(workspace)
    pods = AcceleratorPodFactory(probes, pool, 1)

    def look(name: str, count: int, known: list[str] | None) -> Container:
        pod = pods.start(name, count, task=("devices", {"known": known})).pod
        return Container.model_validate(probes.wait_for_result(pod))

    try:
        without_device = look("without-device", 0, None)
        with_device = look("with-device", 1, [file.path for file in without_device.files])
    finally:
        workspace.close()
    return Comparison(pool.node, with_device, without_device)
