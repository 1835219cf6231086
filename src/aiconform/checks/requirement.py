"""The record that holds all that the runner, the doctor and RBAC need to know of one requirement."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from aiconform.checks.preflight import FindProducts, Preflight, Readiness
from aiconform.config import Config
from aiconform.kube.client import Cluster
from aiconform.kube.permissions import LIST, MANAGE, READ, Permission, cluster_wide, in_namespace
from aiconform.providers.base import Provider

# The permissions of any scenario that starts a pod with an accelerator, by device plugin or by DRA.
ACCELERATOR_PERMISSIONS = (
    *in_namespace("resource.k8s.io", "resourceclaims resourceclaimtemplates", MANAGE),
    *cluster_wide("node.k8s.io", "runtimeclasses", READ),
    *cluster_wide("resource.k8s.io", "resourceslices deviceclasses resourceclaims", LIST),
    *cluster_wide("resource.k8s.io", "devicetaintrules", LIST, optional=True),
)


class Start(IntEnum):
    """When a requirement's scenarios start, compared with the others. Within each kind the longest goes first."""

    FIRST = 0  # one at a time, and no other scenario gets a lease before it has asked for its own
    NORMAL = 1
    LAST = 2  # it keeps the other scenarios from their accelerators


@dataclass(frozen=True, kw_only=True)
class Requirement:
    """One requirement. It is the `REQUIREMENT` of the file `checks/<area>/<id>.py`."""

    id: str
    preflight: Callable[[Preflight, Readiness], None]
    """For `doctor`: add what it finds to the result, and raise Inconclusive at an obstacle. It creates nothing."""
    permissions: Sequence[Permission] = ()
    """Besides those of every run, and those of its providers."""
    config_permissions: Callable[[Cluster, Config], Iterable[Permission]] = lambda cluster, config: ()
    """The permissions for objects that the config describes."""
    providers: Sequence[type[Provider]] = ()
    """The built-in products that its scenarios may use."""
    installed: FindProducts | None = None
    """Lists the products on a cluster. Each scenario runs once for each."""
    not_applicable_warnings: Callable[[Cluster], Iterable[str]] = lambda cluster: ()
    """What the cluster shows against an entry for this requirement under `notApplicable`."""
    cluster_kinds: Sequence[tuple[str, str]] = ()
    """The group and kind of what it creates outside the run's namespaces, besides what its providers do."""
    costs: Callable[[Config], Iterable[str]] = lambda config: ()
    """For `doctor`: endings of the sentence "A run will"."""
    holds_accelerators: bool = False
    inspects_accelerator_nodes: bool = False
    """It holds no accelerator, but on a cluster that starts from zero it must still wait for the first node."""
    config_needs_accelerators: Callable[[Config], bool] = lambda config: False
    """Whether the config makes it wait for the first node too."""
    always_deciding: bool = False
    """Whether it decides the exit status of every run that has it, as a MUST does. It is for extensions."""
    uses_run_namespace: bool = True
    start: Start = Start.NORMAL
    seconds: int = 30
    """Roughly how long one of its scenarios takes on a stock cloud. It sets only their order, and the time estimate."""
    scenario_seconds: Mapping[str, int] = field(default_factory=dict)
    """The same for the scenarios that differ, by the beginnings of their titles."""

    def all_permissions(self, config: Config) -> list[Permission]:
        """Return its own permissions and its providers'."""
        return [*self.permissions, *(each for provider in self.providers for each in provider.permissions(config))]

    def seconds_of(self, title: str) -> int:
        """Return how long the scenario with this title is expected to take."""
        exceptions = (seconds for beginning, seconds in self.scenario_seconds.items() if title.startswith(beginning))
        return next(exceptions, self.seconds)
