"""high_performance_networking: pods can get a second, fast network interface."""

from collections.abc import Iterator

from aiconform.checks.networking import secondary_interfaces
from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import ACCELERATOR_PERMISSIONS, Requirement
from aiconform.config import Config
from aiconform.kube.permissions import LIST, cluster_wide


def _preflight(preflight: Preflight, result: Readiness) -> None:
    preflight.stop_if_no_node_yet()
    offer = secondary_interfaces.offer(preflight.workspace)
    if not offer:
        result.found.append("networking.pod in the config")
    elif offer.is_whole_driver:
        result.found.append(f"DeviceClass {offer.device_class}")
    else:
        result.found.append(f"DeviceClass {offer.device_class} (only a run can tell which devices it selects)")


def _costs(config: Config) -> Iterator[str]:
    yield "allocate two network devices to pods, during which their nodes may be unable to use them"


REQUIREMENT = Requirement(
    id="high_performance_networking",
    preflight=_preflight,
    inspects_accelerator_nodes=True,
    permissions=(*ACCELERATOR_PERMISSIONS, *cluster_wide("k8s.cni.cncf.io", "network-attachment-definitions", LIST)),
    costs=_costs,
)
