"""Checks that what a container can open stays the same while it runs, and after it is restarted."""

from dataclasses import dataclass

from aiconform.inventory.pools import NodeDevices
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet
from aiconform.probes.accelerator_pods import CONTAINER, AcceleratorPod, AcceleratorPods, Task, inspect_container
from aiconform.probes.device_access import NOT_DELIVERED, DeviceAccess
from aiconform.probes.pods import DidNotStart, Probes

FOLDER = "/watch"
RESTARTING = {"spec": {"restartPolicy": "Always"}}
REMEDY = "Look for a runtime hook, an NRI plugin or a node agent that changes the devices of existing containers."


def _task(probes: Probes) -> Task:
    return "watch", {"seconds": probes.workspace.timeouts.quiet, "folder": FOLDER}


def _views(probes: Probes, pod: Json, pool: NodeDevices, who: str) -> list[DeviceAccess]:
    """Wait until the pod's container has been restarted. Return what it saw at first, later on, and after that."""
    workspace = probes.workspace

    def restarted() -> Json:
        try:
            result = probes.latest_result(pod, CONTAINER)
        except DidNotStart as error:  # the status can still be the old container's when the log is the new one's
            raise NotYet(str(error), error) from error
        if not result["restarted"]:
            raise NotYet("it has exited, and has not been restarted")
        return result

    seconds = workspace.timeouts.pod_start + workspace.timeouts.quiet
    result = workspace.wait(f"the container of pod {name_of(pod)} to be restarted", restarted, seconds)
    first, *later = result["views"]
    views = [
        DeviceAccess.of(who, first, pod, pool),
        *(DeviceAccess.of(f"{who}, some seconds after it started,", view, pod, pool) for view in later),
        DeviceAccess.of(f"{who}, after its container was restarted,", result, pod, pool),
    ]
    for view in views:
        workspace.observe(str(view))
    return views


def _start_without_request(probes: Probes, pool: NodeDevices, number: int) -> Json:
    container = inspect_container(probes, pool.accelerator, task=_task(probes), mounts=[FOLDER])
    return probes.start(f"no-device-{number}", [container], pool=pool, extra=RESTARTING)


@dataclass(frozen=True)
class WatchedPods:
    """A pod with an accelerator, and on each sampled node a pod with none. Each watches its own devices."""

    accelerator_pods: AcceleratorPods
    holder: AcceleratorPod
    others: list[tuple[NodeDevices, Json | None]]  # None for a pod that waits for its turn in the quota

    @classmethod
    def start(cls, accelerator_pods: AcceleratorPods, pools: list[NodeDevices]) -> "WatchedPods":
        """Start the pods with no accelerator first, so that they see what the allocation changes for them.

        Under a ResourceQuota, only the one on the first pool's node is started, and the others take turns after it.
        """
        probes = accelerator_pods.probes
        planned = accelerator_pods.plan("watched", task=_task(probes), extra=RESTARTING, fields={"mounts": [FOLDER]})
        at_once = 1 if probes.workspace.has_quota() else len(pools)
        others = [
            (pool, _start_without_request(probes, pool, number) if number < at_once else None)
            for number, pool in enumerate(pools)
        ]
        holder = AcceleratorPod(probes.workspace.create(planned.pod), planned.count, planned.claim)
        return cls(accelerator_pods, holder, others)

    def require_unchanged(self) -> None:
        """Fail if a pod with no accelerator could ever open one, or if the holder's devices changed."""
        pods = self.accelerator_pods
        who = f"pod {name_of(self.holder.pod)} on {pods.pool.node}"
        first, *later = _views(pods.probes, self.holder.pod, pods.pool, who)
        if not first.openable:
            pods.require_working(self.holder)  # raises, unless the device came late
            first = later[-1]
            later = []
        for number, (pool, started) in enumerate(self.others):
            pod = started or _start_without_request(pods.probes, pool, number)
            for view in _views(pods.probes, pod, pool, f"a pod on {pool.node}"):
                view.require_nothing(REMEDY)
            if pods.workspace.has_quota():
                pods.workspace.remove(pod)
        for view in later:
            if view.openable and any(file.state == "busy" for file in view.openable):
                continue  # another process has it open, so it has no identity to compare
            if view.identities() != first.identities():
                view.in_common(first)  # raises if the profile reads changing IDs from one device
                remedy = REMEDY if view.identities() - first.identities() else NOT_DELIVERED
                raise view.violation(f"a pod's accelerator changed: at first {first}, but {view}", remedy)

    def require_nothing_for_successor(self) -> None:
        """Replace the holder with a pod of the same name that requests nothing, which must then get nothing."""
        pods = self.accelerator_pods
        pods.delete_pod_and_claim(self.holder)
        container = inspect_container(pods.probes, pods.pool.accelerator)
        successor = pods.probes.start("watched", [container], pool=pods.pool)
        who = f"a pod on {pods.pool.node} with the name of a deleted pod that had an accelerator"
        access = DeviceAccess.of(who, pods.probes.wait_for_result(successor), successor, pods.pool)
        pods.workspace.observe(str(access))
        access.require_nothing("Make the driver remove a pod's device grants, such as CDI specs, when the pod ends.")
