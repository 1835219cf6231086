"""Creates the workers of a gang: as pods, or as a Job if the gang scheduler admits Jobs."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

from aiconform.documents import overlay
from aiconform.errors import Inconclusive, Violation
from aiconform.framework import pod_settings
from aiconform.framework.events import admission_denial_for
from aiconform.framework.labels import ROLE, with_role
from aiconform.framework.network_policies import Connection, Peer
from aiconform.framework.workspace import Workspace
from aiconform.kube.conditions import is_scheduled
from aiconform.kube.objects import Json, name_of
from aiconform.probes.accelerator_pods import AcceleratorPods
from aiconform.providers.gang.base import SIZE, GangScheduler
from aiconform.suite import manifest

PORT = 8080
WORKER_LOST = "a worker pod of the gang was deleted or evicted after it was scheduled. Run again"


@dataclass(frozen=True)
class Gang:
    """The workers of one gang, as created in the cluster."""

    workspace: Workspace
    name: str
    objects: list[Json]  # its pods, or its Jobs

    def pods(self, *, latest: bool = True) -> list[Json]:
        """Return the gang's pods. `latest=False` reads the cache; do not use it to assert that nothing happened."""
        if self.objects[0]["kind"] == "Job":
            role = f"{self.workspace.prefix}-{self.name}"
            if denial := admission_denial_for(self.workspace, role):
                message = f"failed to create Pod for Job {role}: the API server rejected it: {denial}"
                raise Inconclusive(message + pod_settings.hint(denial))
            return self.workspace.pods(f"{ROLE}={role}")
        read = self.workspace.find if latest else self.workspace.get_cached
        pods = [read(pod) for pod in self.objects]
        for created, pod in zip(self.objects, pods, strict=True):
            if not pod and (node := self.workspace.nodes.get(self.workspace.path(created))):
                raise Inconclusive(f"worker pod {name_of(created)} was evicted or deleted from node {node}. Run again")
        if not all(pods):
            raise Violation(f"a worker pod of gang {self.name!r} was deleted before it finished, and not by the suite")
        return list(filter(None, pods))

    def scheduled_pods(self, *, latest: bool = True) -> list[Json]:
        """Return the gang's pods that are bound to a node."""
        return [pod for pod in self.pods(latest=latest) if is_scheduled(pod)]

    def connection(self) -> Connection:
        """Return the connection by which its workers meet. The first listens, and the second connects to it."""
        pods = sorted(self.pods(latest=False), key=name_of)  # a name has the worker's rank
        if len(pods) != SIZE:
            raise Inconclusive(WORKER_LOST)
        return Connection(Peer.of(pods[1]), Peer.of(pods[0]), PORT)

    def end(self, running: Json) -> None:
        """Delete the gang. The pod `running` goes last, or a pending one would take the capacity that it frees."""
        for obj in sorted(self.objects, key=lambda obj: name_of(running).startswith(name_of(obj))):
            self.workspace.remove(obj)


def _prepare_gang(
    accelerator_pods: AcceleratorPods, scheduler: GangScheduler, with_accelerator: int, name: str, together: bool
) -> list[Json]:
    """Create a gang's pod group and Service, and return the manifests of its pods or Jobs."""
    workspace = accelerator_pods.workspace
    role = f"{workspace.prefix}-{name}"
    pod_patch = scheduler.create_pod_group(name, SIZE if together else None)
    # The worker of rank 0 listens behind the Service, and the other connects to it.
    service = manifest("service", name=f"{name}-peer", role=role, port=PORT)
    if scheduler.takes_jobs:
        service["spec"]["selector"]["batch.kubernetes.io/job-completion-index"] = "0"
    address = workspace.create(service)["spec"]["clusterIP"]

    def worker(rank: int, extra: Json) -> Json:
        args = {"peer": address if rank else None, "port": PORT, "nonce": f"{workspace.nonce}-{name}"}
        accelerators = 1 if rank >= SIZE - with_accelerator else 0
        return accelerator_pods.plan(f"{name}-{rank}", accelerators, task=("meet", args), extra=extra).pod

    behind_service = with_role({}, role)
    if not scheduler.takes_jobs:
        pods = [worker(rank, overlay(pod_patch, None if rank else behind_service)) for rank in range(SIZE)]
        return scheduler.adapt(pods) if together else pods
    template = accelerator_pods.probes.template(worker(1, behind_service))
    sizes = {name: SIZE} if together else {f"{name}-{rank}": 1 for rank in range(SIZE)}
    jobs = [manifest("job", name=job, size=size, template=template) for job, size in sizes.items()]
    return scheduler.adapt([overlay(job, copy.deepcopy(pod_patch)) for job in jobs])


def submit(
    accelerator_pods: AcceleratorPods,
    scheduler: GangScheduler,
    with_accelerator: int,
    names: Sequence[str],
    together: bool,
) -> list[Gang]:
    """Create one gang for each name, in which `with_accelerator` workers request an accelerator.

    The gangs take turns to create a worker. In that order, a scheduler with no gang logic deadlocks.
    """
    gangs = [Gang(accelerator_pods.workspace, name, []) for name in names]
    manifests = [_prepare_gang(accelerator_pods, scheduler, with_accelerator, name, together) for name in names]
    for turn in zip(*manifests, strict=True):
        for gang, obj in zip(gangs, turn, strict=True):
            gang.objects.append(accelerator_pods.workspace.create(obj))
    return gangs
