"""Occupies a node's accelerators with blocker pods, so that a gang has only the capacity that its scenario intends."""

import contextlib
import itertools

from aiconform.errors import ClusterRefusal, Inconclusive
from aiconform.framework.namespace import AdmissionDenied
from aiconform.inventory.offers import Form
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.kube.objects import name_of
from aiconform.kube.wait import NotYet, quiet_window
from aiconform.probes.accelerator_pods import CONTAINER, MAX_PODS_TO_FILL, AcceleratorPod, AcceleratorPods
from aiconform.probes.pods import STARTING

SETTLE_SECONDS = 2  # for a gang scheduler's cache to learn of a pod that another scheduler has placed


def can_fill(pool: NodeDevices) -> bool:
    """Return whether blocker pods can occupy all of a pool."""
    return not (pool.shared and (pool.dra_version or pool.free > MAX_PODS_TO_FILL))


def _is_plain_count(pool: NodeDevices) -> bool:
    """Return whether any scheduler counts one pod with several devices as it does several pods with one each."""
    is_dra = pool.mode is AllocationMode.DRA or pool.backed_by_dra
    return not (is_dra or pool.shared or Form.HAMI in pool.forms)


class Blockers:
    """The pods that only occupy accelerators of one leased node."""

    def __init__(self, accelerator_pods: AcceleratorPods) -> None:
        self._factory = accelerator_pods
        self._workspace = accelerator_pods.workspace
        self._pool = accelerator_pods.pool
        self._pods: list[AcceleratorPod] = []
        self._numbers = itertools.count()

    @property
    def _occupied(self) -> int:
        return sum(blocker.count for blocker in self._pods)

    def leave_free(self, devices: int, *, to_free_later: int = 0) -> None:
        """Leave only this many devices free. `to_free_later` more get a pod each, so that one can be freed alone."""
        pool = self._pool
        if not can_fill(pool):
            raise Inconclusive(
                f"{pool} has too many shared slots for the suite to occupy them all, so it cannot limit the gang's "
                "capacity. Run on a node whose accelerators are not shared. If the config describes your scheduler, "
                "gang.queue can limit the gang by a quota instead"
            )
        while self._occupied > pool.free - devices:
            self._factory.delete_pod(self._pods.pop())
        together = pool.free - devices - self._occupied - to_free_later
        if together > 1 and _is_plain_count(pool):
            self._try_one_pod_for(together)
        single = [self._start(1) for _ in range(pool.free - devices - self._occupied)]
        for blocker in single:
            if not self._is_admitted(blocker):
                self._factory.require_working(blocker)  # it says why
        self._let_caches_settle()
        self._workspace.observe(f"{devices} device(s) of {pool} left free for the gang")

    def _try_one_pod_for(self, devices: int) -> None:
        """Occupy these devices with one pod, if the platform allows it. The Topology Manager or a policy may not."""
        with contextlib.suppress(AdmissionDenied):
            if self._is_admitted(self._start(devices)):
                return
            self._factory.delete_pod_and_claim(self._pods.pop())
        self._workspace.observe(f"one pod could not get {devices} devices, so each is occupied by a pod of its own")

    def _start(self, count: int) -> AcceleratorPod:
        self._pods.append(self._factory.start(f"blocker-{next(self._numbers)}", count))
        return self._pods[-1]

    def _is_admitted(self, blocker: AcceleratorPod) -> bool:
        """Wait until the kubelet has admitted or refused a pod. One that it admits has its devices before it starts."""

        def admitted() -> None:
            try:
                self._factory.probes.log(blocker.pod, CONTAINER, 1)
            except NotYet as pending:
                if pending.reason not in STARTING:
                    raise

        what = f"the kubelet to admit pod {name_of(blocker.pod)}"
        try:
            self._workspace.wait(what, admitted, self._workspace.timeouts.pod_start)
        except ClusterRefusal:
            return False
        return True

    def _let_caches_settle(self) -> None:
        """Wait a moment, unless the pods already run. A scheduler that has not seen them would admit a gang."""
        has_settled = quiet_window(self._workspace.cluster, SETTLE_SECONDS)

        def settled() -> None:
            pods = filter(None, (self._workspace.get_cached(blocker.pod) for blocker in self._pods))
            if not has_settled() and any(pod["status"]["phase"] == "Pending" for pod in pods):
                raise NotYet("they were admitted only just now")

        self._workspace.wait("the blocker pods to be known", settled, self._workspace.timeouts.pod_start)

    def require_running(self) -> None:
        """Raise Inconclusive unless every blocker runs. Otherwise the gang may have had more capacity than intended."""
        probes = self._factory.probes
        for blocker in self._pods:
            pod = self._workspace.find(blocker.pod)
            if pod and pod["status"]["phase"] == "Pending":
                self._factory.require_working(blocker)
            probes.require_running(blocker.pod)
