"""Released functions and constants that have no direct successor, written in terms of today's code.

Only `_moved.py` refers to this module. New code calls what these call.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock

from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.registry import REQUIREMENTS, cluster_kinds, readiness
from aiconform.checks.security import unauthorized_access
from aiconform.checks.security.unauthorized_access import BypassPlan, BypassPod
from aiconform.config import Config
from aiconform.errors import Skip
from aiconform.inventory import nodes
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.kube.objects import Json
from aiconform.probes.accelerator_pods import AcceleratorPods
from aiconform.probes.pods import RUNTIME_CLASSES
from aiconform.providers import gateway_controllers, registry
from aiconform.runner.lease_locks import try_options
from aiconform.runner.lease_requests import Slots
from aiconform.runner.leases import Accelerators
from aiconform.runner.needs import AllOfOne, InMode, UpTo
from aiconform.submission import privacy

TOLERATE = "add it to probe.tolerations in the config"
PARTLY = "has only some of its slices from"
UNDISTURBED = {"karpenter.sh/do-not-disrupt": "true"}
UPSTREAMS_FILES = ("e2e.log", "results.json")
WIDTH = 2
LENGTHS = ("longest", "long")
HOLD_DEVICES = {name for name, requirement in REQUIREMENTS.items() if requirement.holds_accelerators}
INSTALLED = {name: requirement.installed for name, requirement in REQUIREMENTS.items() if requirement.installed}
OUTSIDE = {group: tuple(kind for of, kind in cluster_kinds() if of == group) for group, _ in cluster_kinds()}
TRAEFIK = "traefik.io/gateway-controller"
NOT_FOR_INGRESS = tuple(e.controller for e in gateway_controllers.known() if e.not_for_ingress and e.classes == ".*")
DEFAULT_PORTS = {TRAEFIK: gateway_controllers.lookup(TRAEFIK, "").ports["HTTP"]}


def obstacle_at(node: Json, taints: list[str], config: Config) -> str | None:
    unusable = nodes.why_unschedulable(node, taints, config)
    return unusable.detail if unusable else None


def holds_credential(text: str) -> bool:
    return bool(privacy.UNMISTAKABLE.search(text) or privacy.INTRODUCED.search(text))


def try_turn(folder: Path, name: str) -> FileLock:
    return try_options(folder, [(Slots(name),)])[1][0]


def _start_attempts(holders: AcceleratorPods, planned: list[tuple[NodeDevices, BypassPlan]]) -> list[BypassPod]:
    if not planned:
        raise Skip("there is nothing to try for this accelerator")
    return [BypassPod(holders.probes, *plan, f"bystander-{number}").start() for number, plan in enumerate(planned)]


def with_variable(accelerators: Accelerators, holders: AcceleratorPods) -> list[BypassPod]:
    pools = [pool for pool in accelerators.sample_nodes(holders.pool) if pool.accelerator.all_devices_env]
    return _start_attempts(holders, [(pool, BypassPlan(variable=True)) for pool in pools])


def with_mount(accelerators: Accelerators, holders: AcceleratorPods) -> list[BypassPod]:
    pools = [pool for pool in accelerators.sample_nodes(holders.pool) if pool.accelerator.all_devices_mount]
    return _start_attempts(holders, [(pool, BypassPlan(mount=True)) for pool in pools])


def under_each_runtime_class(accelerators: Accelerators, holders: AcceleratorPods) -> list[BypassPod]:
    classes = holders.workspace.cluster.list(RUNTIME_CLASSES)
    planned = [
        (pool, BypassPlan(bool(pool.accelerator.all_devices_env), bool(pool.accelerator.all_devices_mount), name))
        for pool in accelerators.sample_nodes(holders.pool)
        for name in unauthorized_access.classes_for(pool, classes)
    ]
    return _start_attempts(holders, planned)


def bystanders_get_nothing(accelerators: Accelerators, attempts: list[BypassPod], holders: AcceleratorPods) -> None:
    unauthorized_access.require_nothing(attempts)
    accelerators.require_all_nodes_testable(holders.pool.mode)


def lease(self: Accelerators, mode: AllocationMode, count: int | None) -> AcceleratorPods:
    return self.acquire(InMode(mode, count))


def lease_any(
    self: Accelerators, most: int, *, whole_node: bool = False, prefer: Callable[[NodeDevices], bool] = bool
) -> AcceleratorPods:
    return self.acquire(UpTo(most, whole_node, prefer))


def lease_whole(self: Accelerators, candidates: Sequence[NodeDevices]) -> AcceleratorPods:
    return self.acquire(AllOfOne(candidates))


def lease_group(self: Accelerators, label: str, value: str) -> None:
    self.lease_all(lambda pool: pool.node_labels.get(label) == value)


class Examination(Preflight):
    """A Preflight with a method for each requirement id."""

    def of(self, requirement: str) -> Readiness:
        return readiness(self, requirement)


for _requirement in REQUIREMENTS.values():
    setattr(Examination, _requirement.id, lambda self, result, record=_requirement: record.preflight(self, result))


def _settings_of(key: str) -> property:
    settings = next(provider.Settings for provider in registry.providers() if key == provider.KEY and provider.Settings)
    return property(lambda products: settings.model_validate(products.of(key)))


kueue = _settings_of("kueue")
volcano = _settings_of("volcano")
kai = _settings_of("kai")
coscheduling = _settings_of("coscheduling")
yunikorn = _settings_of("yunikorn")
kuberay = _settings_of("kuberay")
trainer = _settings_of("trainer")
training_operator = _settings_of("trainingOperator")
katib = _settings_of("katib")
