"""Runs many pods that try to get an accelerator without a grant, a few at a time."""

from collections import deque
from collections.abc import Callable, Sequence

from aiconform.checks.security.unauthorized_access import BypassPlan, BypassPod
from aiconform.errors import Inconclusive
from aiconform.inventory.pools import NodeDevices

AT_ONCE = 8  # a node's limit on pods, and a namespace's quota, must leave room for other scenarios


class BypassPods:
    """The pods of one scenario. `create` makes one, given its pool, what it tries and its name."""

    def __init__(
        self,
        planned: Sequence[tuple[NodeDevices, BypassPlan]],
        create: Callable[[NodeDevices, BypassPlan, str], BypassPod],
        at_once: int = AT_ONCE,
    ) -> None:
        self._waiting = deque(enumerate(planned))
        self.kinds = {bypass.kind for _, bypass_plan in planned for bypass in bypass_plan.bypasses}
        self._running: deque[BypassPod] = deque()
        self._create = create
        self._at_once = at_once
        self._unusable: set[tuple[str, str | None]] = set()  # node and RuntimeClass

    def start(self) -> "BypassPods":
        """Start as many of the waiting pods as may run at once."""
        while self._waiting and len(self._running) < self._at_once:
            if self._running and not self._running[-1].has_quota_for_another():
                break  # waiting would not help: the quota comes free as these pods are judged
            number, (pool, bypass_plan) = self._waiting.popleft()
            if (pool.node, bypass_plan.runtime_class) not in self._unusable:
                self._running.append(self._create(pool, bypass_plan, f"bystander-{number}").start())
        return self

    def require_no_leak(self) -> None:
        """The first leak decides, even if an earlier pod could not be judged."""
        doubts = []
        while self._running:
            attempt = self._running.popleft()
            try:
                attempt.judge()
            except Inconclusive as doubt:
                doubts.append(doubt)
            if not attempt.can_class_run:
                self._unusable.add((attempt.pool.node, attempt.bypass_plan.runtime_class))
            if self._waiting:
                attempt.release()
            try:
                self.start()
            except Inconclusive as doubt:
                doubts.append(doubt)
        if doubts:
            raise doubts[0]
