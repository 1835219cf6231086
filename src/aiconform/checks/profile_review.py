"""For `doctor`: reviews the config's profiles of the accelerators that a requirement would use."""

from collections.abc import Iterator, Sequence

from aiconform.config import Accelerator, Config
from aiconform.inventory.pools import NodeDevices
from aiconform.kube.client import Cluster
from aiconform.probes import device_files
from aiconform.probes.pods import RUNTIME_CLASSES


def _used(config: Config, pools: Sequence[NodeDevices]) -> list[Accelerator]:
    names = {pool.accelerator.name for pool in pools}
    return [accelerator for accelerator in config.accelerators if accelerator.name in names]


def problems(config: Config, pools: Sequence[NodeDevices]) -> Iterator[str]:
    """Yield what would keep every pod with one of these accelerators from being judged."""
    for accelerator in _used(config, pools):
        if mistake := device_files.pattern_mistake(accelerator):
            yield f"in the accelerator profile {accelerator.name}, {mistake}"


def warnings(cluster: Cluster, config: Config, pools: Sequence[NodeDevices]) -> Iterator[str]:
    """Yield what the profiles name and the cluster lacks, where a run can do without it."""
    for accelerator in _used(config, pools):
        start = f"In the accelerator profile {accelerator.name},"
        labels = {key for pool in pools if pool.accelerator.name == accelerator.name for key in pool.node_labels}
        label = accelerator.count_label
        if label and label not in labels and not accelerator.is_built_in("count_label"):
            yield f"{start} countLabel is {label}, which none of its nodes has."
        name = None if accelerator.is_built_in("runtime_class") else accelerator.runtime_class
        if name and not cluster.find(f"{RUNTIME_CLASSES}/{name}"):
            yield f"{start} runtimeClass is {name}, which does not exist."
