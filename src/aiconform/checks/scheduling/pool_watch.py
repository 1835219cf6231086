"""Waits for a node autoscaler, and records what else could explain a wait that ends with no result."""

import time
from collections.abc import Callable
from typing import TypeVar

from aiconform.checks.scheduling.other_pools import workloads_on
from aiconform.checks.scheduling.pool_growth import PoolGrowth
from aiconform.checks.scheduling.pool_nodes import PoolNodes
from aiconform.errors import Inconclusive, Violation
from aiconform.framework.labels import RUN_LABEL
from aiconform.framework.workspace import Workspace
from aiconform.kube.objects import Json
from aiconform.kube.wait import Timeout
from aiconform.probes import interference

T = TypeVar("T")


class PoolWatch:
    """Follows the pool's nodes, and the pods on its new nodes, during each wait."""

    def __init__(self, workspace: Workspace, pool: PoolNodes, growth: PoolGrowth) -> None:
        self.workspace = workspace
        self.pool = pool
        self.used_by_tenants: set[str] = set()  # new nodes of this pool on which other workloads were seen
        self.hindrance = ""  # what last kept the autoscaler from doing what the current wait is for
        self._hindered_at = 0.0
        self._growth = growth

    def note_hindrance(self, what: str) -> None:
        self.hindrance = what
        self._hindered_at = time.monotonic()

    def poll(self) -> None:
        """Read the nodes again."""
        self.pool.poll()
        self._growth.record()

    def wait(self, what: str, check: Callable[[], T], seconds: float) -> T:
        """Wait for `check`, and read the pool's nodes before each call.

        The autoscaler's time counts from the last hindrance, but the wait is extended only once. After a Timeout,
        `hindrance` is set unless the autoscaler had all of its time.
        """

        def poll_and_check() -> T:
            self.poll()
            return check()

        self.hindrance = ""
        try:
            return self.workspace.wait(what, poll_and_check, seconds)
        except Timeout:
            unhindered = time.monotonic() - self._hindered_at
            if not self.hindrance or unhindered < min(self.workspace.timeouts.grace, seconds / 2):
                raise
        self.hindrance = ""
        return self.workspace.wait(what, poll_and_check, max(round(seconds - unhindered), 1))

    def is_ours(self, pod: Json) -> bool:
        """Return whether this run created the pod."""
        return bool(pod["metadata"].get("labels", {}).get(RUN_LABEL) == self.workspace.run_id)

    def record_tenants(self) -> list[Json]:
        """Record the pool's new nodes on which pods run that are not this run's. Return the pods that are."""
        ours = []
        for node in set(self.pool.new) - self.used_by_tenants:
            for pod in workloads_on(self.workspace.cluster, node):
                if self.is_ours(pod):
                    ours.append(pod)
                else:
                    self.used_by_tenants.add(node)
        return ours

    def failure_unless_contended(self, what: str, remedy: str = "") -> Exception:
        """Return a Violation, or Inconclusive if other workloads or another run may be the cause."""
        cause: str | None
        if self.used_by_tenants:
            cause = f"other workloads moved onto {', '.join(sorted(self.used_by_tenants))}"
        else:
            cause = interference.other_run(self.workspace)
        if cause:
            return Inconclusive(f"{cause}, which may be why {what}. Run again when nothing else uses the node pool")
        return Violation(what, remedy=remedy)
