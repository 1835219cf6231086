"""Creates the workers of a gang: as pods, or as a Job where the scheduler admits those."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

from aiconform.documents import overlay
from aiconform.errors import Inconclusive, Violation
from aiconform.framework.events import admission_denial_for
from aiconform.framework.labels import ROLE, with_role
from aiconform.framework.workspace import Workspace
from aiconform.kube.objects import Json, name_of
from aiconform.probes.accelerator_pods import AcceleratorPods
from aiconform.providers.gang.base import SIZE, GangScheduler
from aiconform.suite import manifest

PORT = 8080


@dataclass(frozen=True)
class Gang:
    workspace: Workspace
    name: str
    objects: list[Json]  # its pods, or its Jobs

    def pods(self, *, latest: bool = True) -> list[Json]:
        """Only the latest can show that something has not happened."""
        if self.objects[0]["kind"] == "Job":
            if refusal := admission_denial_for(self.workspace, f"{self.workspace.prefix}-{self.name}"):
                raise Inconclusive(f"the cluster refused a Pod that the suite needs: {refusal}")
            return self.workspace.pods(f"{ROLE}={self.workspace.prefix}-{self.name}")
        pods = [self.workspace.find(pod) if latest else self.workspace.get_cached(pod) for pod in self.objects]
        if not all(pods):
            raise Violation(f"a worker of gang {self.name} was deleted before it finished")
        return list(filter(None, pods))

    def scheduled_pods(self, *, latest: bool = True) -> list[Json]:
        return [pod for pod in self.pods(latest=latest) if pod["spec"].get("nodeName")]

    def end(self, running: Json) -> None:
        """Those that wait go first, or they would take the room that `running` leaves."""
        for obj in sorted(self.objects, key=lambda obj: name_of(running).startswith(name_of(obj))):
            self.workspace.remove(obj)


def _objects(holders: AcceleratorPods, scheduler: GangScheduler, holding: int, name: str, together: bool) -> list[Json]:
    workspace, role = holders.workspace, f"{holders.workspace.prefix}-{name}"
    pod_patch = scheduler.create_pod_group(name, SIZE if together else None)
    service = manifest("service", name=f"{name}-peer", role=role, port=PORT)
    if scheduler.takes_jobs:
        service["spec"]["selector"]["batch.kubernetes.io/job-completion-index"] = "0"
    address = workspace.create(service)["spec"]["clusterIP"]

    def worker(rank: int, extra: Json) -> Json:
        args = {"peer": address if rank else None, "port": PORT, "nonce": f"{workspace.nonce}-{name}"}
        return holders.plan(f"{name}-{rank}", int(rank >= SIZE - holding), task=("meet", args), extra=extra).pod

    listening = with_role({}, role)
    if not scheduler.takes_jobs:
        pods = [worker(rank, overlay(pod_patch, None if rank else listening)) for rank in range(SIZE)]
        return scheduler.adapt(pods) if together else pods
    template = holders.probes.template(worker(1, listening))
    sizes = {name: SIZE} if together else {f"{name}-{rank}": 1 for rank in range(SIZE)}
    jobs = [manifest("job", name=job, size=size, template=template) for job, size in sizes.items()]
    return scheduler.adapt([overlay(job, copy.deepcopy(pod_patch)) for job in jobs])


def submit(
    holders: AcceleratorPods, scheduler: GangScheduler, holding: int, names: Sequence[str], together: bool
) -> list[Gang]:
    """Several groups' workers are created in turn, the order in which a scheduler with no gang logic deadlocks."""
    groups = [Gang(holders.workspace, name, []) for name in names]
    for turn in zip(*(_objects(holders, scheduler, holding, name, together) for name in names), strict=True):
        for group, obj in zip(groups, turn, strict=True):
            group.objects.append(holders.workspace.create(obj))
    return groups
