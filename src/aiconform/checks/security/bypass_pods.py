"""Runs many pods that try to open an accelerator that was not allocated to them, a few at a time."""

import contextlib
from collections import deque
from collections.abc import Callable, Sequence

from aiconform.checks.security.unauthorized_access import BypassPlan, BypassPod
from aiconform.errors import Inconclusive
from aiconform.inventory.pools import NodeDevices
from aiconform.kube.wait import NotYet, Timeout

AT_ONCE = 8  # low, so that other scenarios still fit in a node's pod limit and the namespace's quota


class BypassPods:
    """The queue of bypass pods of one scenario. `create` builds a pod from its pool, its plan and its name."""

    def __init__(
        self,
        planned: Sequence[tuple[NodeDevices, BypassPlan]],
        create: Callable[[NodeDevices, BypassPlan, str], BypassPod],
        at_once: int = AT_ONCE,
        name: str = "unauthorized",
        *,
        in_rounds: bool = False,
    ) -> None:
        """With `in_rounds`, more pods start only when all those before them have been judged and are gone."""
        self._waiting = deque(enumerate(planned))
        self.kinds = {bypass.kind for _, bypass_plan in planned for bypass in bypass_plan.bypasses}
        self._running: deque[BypassPod] = deque()
        self._deleted: list[BypassPod] = []
        self._in_rounds = in_rounds
        self._create = create
        self._at_once = at_once
        self._name = name
        self._unusable: set[tuple[str, str | None]] = set()  # each node and RuntimeClass that cannot run a pod

    def start(self) -> "BypassPods":
        """Start as many of the waiting pods as may run at once."""
        while self._waiting and len(self._running) < self._at_once:
            if self._running and not self._running[-1].has_quota_for_another():
                break  # waiting would not help: quota is freed only as the running pods are judged
            number, (pool, bypass_plan) = self._waiting.popleft()
            if (pool.node, bypass_plan.runtime_class) not in self._unusable:
                self._running.append(self._create(pool, bypass_plan, f"{self._name}-{number}").start())
        return self

    def _next_to_judge(self) -> BypassPod:
        """Take the oldest pod that is not waiting for its node's pod limit, since judging it makes room."""

        def scheduled() -> BypassPod:
            for attempt in self._running:
                if not attempt.waits_for_pod_limit():
                    return attempt
            raise NotYet("the node runs as many pods as it may")

        attempt = self._running[0]
        if attempt.waits_for_pod_limit():
            workspace = attempt.probes.workspace
            with contextlib.suppress(Timeout):  # judging the pod reports it
                attempt = workspace.wait("room for a pod on the node", scheduled, workspace.timeouts.pod_start)
        self._running.remove(attempt)
        return attempt

    def _refill(self) -> None:
        """Start more pods in place of the deleted ones, which have been terminating side by side."""
        if self._waiting and not (self._running and self._in_rounds):
            while self._deleted:
                self._deleted.pop().wait_until_released()
            self.start()

    def require_no_leak(self) -> None:
        """Judge every pod, and fail if one opens a device that was not allocated to it.

        A leak fails the scenario even if an earlier pod was inconclusive.
        """
        inconclusive = []
        while self._running:
            attempt = self._next_to_judge()
            is_judged = True
            try:
                attempt.judge()
            except Inconclusive as error:
                inconclusive.append(error)
                is_judged = False
            if not attempt.can_class_run:
                self._unusable.add((attempt.pool.node, attempt.bypass_plan.runtime_class))
            if is_judged or self._waiting:  # otherwise it is kept for the diagnostics
                attempt.delete()
                self._deleted.append(attempt)
            try:
                self._refill()
            except Inconclusive as error:
                inconclusive.append(error)
        if inconclusive:
            raise inconclusive[0]
