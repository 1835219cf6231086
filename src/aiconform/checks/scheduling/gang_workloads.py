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
from aiconform.kube.client import ApiError
from aiconform.kube.conditions import is_scheduled
from aiconform.kube.objects import Json, lingering_sidecars, name_of
from aiconform.kube.wait import NotYet
from aiconform.probes.accelerator_pods import INSPECT, AcceleratorPods
from aiconform.probes.pods import SIGNAL
from aiconform.probes.signal_retry import SignalRetry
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
    size: int = SIZE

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

    def remaining_pods(self) -> list[Json]:
        """Return the gang's pods that nobody has deleted or evicted."""
        found = self.pods() if self.objects[0]["kind"] == "Job" else map(self.workspace.find, self.objects)
        return [pod for pod in found if pod and "deletionTimestamp" not in pod["metadata"]]

    def connections(self) -> list[Connection]:
        """Return the connections by which its workers meet. The first listens, and the others connect to it."""
        pods = sorted(self.pods(latest=False), key=name_of)  # a name has the worker's rank
        if len(pods) != self.size:
            raise Inconclusive(WORKER_LOST)
        return [Connection(Peer.of(pod), Peer.of(pods[0]), PORT) for pod in pods[1:]]

    def finish(self) -> None:
        """Tell the workers to exit, and wait until they have. Delete a gang that cannot end by itself.

        They wait to be told, because a cluster may delete a finished pod before the suite has read its log.
        """
        workspace = self.workspace
        pods = self.pods(latest=False)
        retry = SignalRetry(workspace, SIGNAL)

        def with_sidecars() -> list[Json]:
            found = filter(None, map(workspace.get_cached, pods))
            running = [pod for pod in found if pod["status"]["phase"] not in ("Succeeded", "Failed")]
            for pod in running:
                if not lingering_sidecars(pod, "probe"):
                    retry.if_due(*running)
                    raise NotYet(f"pod {name_of(pod)} still runs")
            return running

        try:
            for pod in pods:
                workspace.cluster.patch(workspace.path(pod), {"metadata": {"annotations": {SIGNAL: "exit"}}})
        except ApiError as error:  # a policy may forbid changes to a pod
            workspace.observe(f"could not tell gang {self.name!r} to exit, so it is deleted: {error}")
            running = pods
        else:
            running = workspace.wait(f"gang {self.name!r} to exit", with_sidecars, workspace.timeouts.pod_start)
        if running:
            self.end(*running)
        else:
            workspace.observe(f"the workers of gang {self.name!r} have exited")

    def end(self, running: Json, *also_running: Json) -> None:
        """Delete the gang. The running pods go last, or a pending one would take the capacity that they free."""
        names = [name_of(pod) for pod in (running, *also_running)]
        last = [obj for obj in self.objects if any(name.startswith(name_of(obj)) for name in names)]
        for batch in ([obj for obj in self.objects if obj not in last], last):
            for obj in batch[1:]:  # so that they terminate side by side
                self.workspace.cluster.delete(self.workspace.path(obj), children_first=obj["kind"] != "Pod")
            for obj in batch:
                self.workspace.remove(obj)


def _prepare_gang(
    places: Sequence[AcceleratorPods], scheduler: GangScheduler, with_accelerator: int, name: str, together: bool
) -> list[Json]:
    """Create a gang's pod group and Service, and return the manifests of its pods or Jobs.

    `places` has each worker's node, by rank.
    """
    workspace = places[0].workspace
    size = len(places)
    role = f"{workspace.prefix}-{name}"
    pod_patch = scheduler.create_pod_group(name, size if together else None)
    # The worker of rank 0 listens behind the Service, and the others connect to it.
    service = manifest("service", name=f"{name}-peer", role=role, port=PORT)
    if scheduler.takes_jobs:
        service["spec"]["selector"]["batch.kubernetes.io/job-completion-index"] = "0"
    address = workspace.create(service)["spec"]["clusterIP"]

    def worker(rank: int, extra: Json) -> Json:
        args = {"peer": address if rank else None, "port": PORT, "nonce": f"{workspace.nonce}-{name}", "size": size}
        task = ("meet", args) if together else INSPECT  # control pods that met would end, and free their capacity
        accelerators = 1 if rank >= size - with_accelerator else 0
        return places[rank].plan(f"{name}-{rank}", accelerators, task=task, extra=extra).pod

    behind_service = with_role({}, role)
    if not scheduler.takes_jobs:
        pods = [worker(rank, overlay(pod_patch, None if rank else behind_service)) for rank in range(size)]
        return scheduler.adapt(pods) if together else pods
    pod = worker(size - 1, behind_service)
    first, last = (place.pool.node for place in (places[0], places[-1]))
    if first != last:
        pod = places[0].probes.with_affinity(pod, manifest("one-pod-per-node", first=first, second=last, role=role))
    template = places[0].probes.template(pod)
    sizes = {name: size} if together else {f"{name}-{rank}": 1 for rank in range(size)}
    jobs = [manifest("job", name=job, size=pods, template=template) for job, pods in sizes.items()]
    return scheduler.adapt([overlay(job, copy.deepcopy(pod_patch)) for job in jobs])


def submit(
    accelerator_pods: AcceleratorPods,
    scheduler: GangScheduler,
    with_accelerator: int,
    names: Sequence[str],
    together: bool,
    size: int = SIZE,
    first_node: AcceleratorPods | None = None,
) -> list[Gang]:
    """Create one gang for each name, in which the last `with_accelerator` workers request an accelerator.

    With `first_node`, the first worker runs there, apart from the others.
    The gangs take turns to create a worker. In that order, a scheduler with no gang logic deadlocks.
    """
    places = [first_node or accelerator_pods, *[accelerator_pods] * (size - 1)]
    gangs = [Gang(accelerator_pods.workspace, name, [], size) for name in names]
    manifests = [_prepare_gang(places, scheduler, with_accelerator, name, together) for name in names]
    for turn in zip(*manifests, strict=True):
        for gang, obj in zip(gangs, turn, strict=True):
            gang.objects.append(accelerator_pods.workspace.create(obj))
    return gangs
