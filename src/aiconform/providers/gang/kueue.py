"""Kueue. It admits a whole Job against a quota, and leaves placing the pods to the cluster's scheduler."""

import contextlib
import re
import time
from decimal import Decimal

from aiconform.errors import Inconclusive
from aiconform.framework.workspace import Workspace
from aiconform.inventory.offers import Form
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.kube import limits
from aiconform.kube.objects import Json, amount, condition, describe_condition, is_true, name_of
from aiconform.kube.permissions import (
    MANAGE,
    MANAGE_AND_PATCH,
    cluster_wide,
    in_namespace,
)
from aiconform.kube.wait import NotYet, Timeout
from aiconform.probes.pods import Probes
from aiconform.providers.gang.base import (
    SIZE,
    GangScheduler,
    QueueSettings,
)
from aiconform.suite import manifest

GROUP = "kueue.x-k8s.io"
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
MANAGED = {"kueue.openshift.io/managed": "true"}  # OpenShift's build ignores other namespaces
NO_QUOTA = re.compile(r"insufficient (unused )?quota for")
JOB_DOES_NOT_MATCH = re.compile(
    r"unavailable in ClusterQueue|doesn't match|untolerated taint|does not support|Inadmissible"
)
# Kueue admits nothing that asks for a resource its queue lacks, and a LimitRange may add requests.
UNLIMITED_QUOTA = {"cpu": "1k", "memory": "1Pi", "ephemeral-storage": "1Pi", "pods": "100"}
STATUS_DELAY_SECONDS = 3


class Kueue(GangScheduler):
    KEY = "kueue"
    NAME = "Kueue"
    API = (GROUP, "ClusterQueue", ("v1beta2", "v1beta1"))
    Settings = QueueSettings
    PERMISSIONS = (
        *in_namespace("batch", "jobs", MANAGE, only_with=GROUP),
        *in_namespace(GROUP, "localqueues workloads", MANAGE),
        *cluster_wide(GROUP, "clusterqueues", MANAGE_AND_PATCH),
        *cluster_wide(GROUP, "resourceflavors", MANAGE),
    )
    CLUSTER_KINDS = ((GROUP, "ClusterQueue"), (GROUP, "ResourceFlavor"))
    NAMESPACE_LABELS = MANAGED
    # Jobs are the one integration that every release has on by default.
    has_quota = takes_jobs = True

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        workspace.run_namespace.isolate_with_labels(self.NAMESPACE_LABELS)
        self._filler: Json | None = None

    @property
    def existing_queue(self) -> str | None:
        return self.Settings.read(self.workspace.config, self.KEY).queue

    def _cluster_queue(self, quotas: dict[str, str]) -> Json:
        return manifest(
            "kueue/cluster-queue",
            version=self.api_version,
            namespace=self.workspace.namespace,
            flavor=self._flavor,
            covered=list(quotas),
            quotas=[{"name": name, "nominalQuota": quota} for name, quota in quotas.items()],
        )

    def prepare(self) -> None:
        workspace, version = self.workspace, self.api_version
        with self.no_controller_if_webhook_down():
            if not (name := self.existing_queue):
                self._flavor = name_of(workspace.create(manifest("kueue/flavor", version=version)))
                # No room at first: a quota that only ever rises cannot be read too late.
                name = name_of(workspace.create(self._cluster_queue({"pods": "0"})))
            if not (queue := workspace.cluster.find(f"/apis/{version}/clusterqueues/{name}")):
                raise Inconclusive(f"there is no ClusterQueue {name}; check products.kueue.queue in the config")
            if queue["spec"].get("cohort") or queue["spec"].get("cohortName"):
                raise Inconclusive(
                    f"ClusterQueue {name} is in a cohort, where filling it could evict work; name another"
                )
            self._queue = queue
            self._local = workspace.create(manifest("kueue/local-queue", version=version, queue=name))

        def active() -> None:
            if not (entry := condition(workspace.read(self._local).get("status", {}), "Active")):
                raise NotYet("it has no status")
            if entry["status"] != "True":
                raise NotYet(
                    describe_condition(entry),
                    Inconclusive(f"ClusterQueue {name} takes no work: {describe_condition(entry)}"),
                )

        self.await_controller("a new LocalQueue to become active", active)
        workspace.observe(f"Kueue ({version}) made a queue into ClusterQueue {name} active")

    def workers_with_accelerator(self, pool: NodeDevices, leased: int) -> int:
        """A Job's pods are all alike, and Kueue counts claims only where its own config maps their class."""
        if Form.HAMI in pool.forms:  # its pods also ask for memory, for which the queue has no quota
            return 0
        return SIZE if leased >= SIZE and pool.mode is AllocationMode.PLUGIN else 0

    def set_quota(self, resource: str, devices: int) -> None:
        if not self.existing_queue:
            self.workspace.patch_spec(
                self._queue, self._cluster_queue(UNLIMITED_QUOTA | {resource: str(devices)})["spec"]
            )
        elif self._filler:
            self.workspace.cluster.delete(self.workspace.path(self._filler))
        else:
            self._fill(resource, devices)

    def _fill(self, resource: str, devices: int) -> None:
        """The queue is not ours to change, so a Workload that has no pods takes up the rest of its quota."""
        workspace = self.workspace
        pod = limits.fit_to_namespace(
            workspace.cluster, workspace.namespace, Probes(workspace).plain_pod("filler", ["true"])
        )
        unit = Decimal(1)
        container = pod["spec"]["containers"][0]
        if resource == "pods":  # few queues count those
            resource, unit = "cpu", amount(container["resources"]["requests"]["cpu"])
        if (unused := self._settled_unused(resource)) < SIZE * unit:
            raise Inconclusive(f"ClusterQueue {self.existing_queue} has only {unused} of {resource} unused")
        container["resources"] = {"requests": {resource: str(unused - devices * unit)}}
        filler = manifest("kueue/workload", version=self.api_version, queue=name_of(self._local), pod=pod["spec"])
        self._filler = created = workspace.create(filler)

        def reserved() -> None:
            if not is_true(status := workspace.read(created).get("status", {}), "QuotaReserved"):
                raise NotYet(", ".join(map(describe_condition, status.get("conditions", []))) or "it has no status")

        workspace.wait("the rest of the quota to be reserved", reserved, workspace.timeouts.gang)

    def _settled_unused(self, resource: str) -> Decimal:
        """Return the unused quota once it stops changing. The status still counts the last scenario for a moment."""
        workspace = self.workspace
        unused, since = _unused(workspace.read(self._queue), resource), time.monotonic()

        def settled() -> None:
            nonlocal unused, since
            if (latest := _unused(workspace.read(self._queue), resource)) != unused:
                unused, since = latest, time.monotonic()
            if time.monotonic() < since + STATUS_DELAY_SECONDS:
                raise NotYet(f"{unused} of {resource} is unused")

        with contextlib.suppress(Timeout):  # a busy queue never settles, and its latest figure is the best there is
            workspace.wait("the ClusterQueue's usage to settle", settled, workspace.timeouts.controller)
        return unused

    def create_pod_group(self, name: str, size: int | None) -> Json:
        return {"metadata": {"labels": {QUEUE_LABEL: name_of(self._local)}}}

    def adapt(self, pods: list[Json]) -> list[Json]:
        """A Job that Kueue's webhook lets pass would start before it is admitted, which is no fault of the gang."""
        with self.no_controller_if_webhook_down():
            if not self.workspace.dry_run(pods[0])["spec"].get("suspend"):
                raise Inconclusive(
                    "Kueue's webhook does not suspend a queued Job. Install its webhooks, turn on its batch/job "
                    f"integration, and let its managedJobsNamespaceSelector match {self.workspace.namespace}"
                )
        return pods

    def why_waiting(self, name: str, pods: list[Json]) -> str | None:
        workspace = self.workspace
        for workload in workspace.cluster.list(f"/apis/{self.api_version}/namespaces/{workspace.namespace}/workloads"):
            owners = [owner["name"] for owner in workload["metadata"].get("ownerReferences", [])]
            entry = condition(workload.get("status", {}), "QuotaReserved")
            if f"{workspace.prefix}-{name}" in owners and entry and entry["status"] == "False":
                if NO_QUOTA.search(said := describe_condition(entry)):
                    return said
                if JOB_DOES_NOT_MATCH.search(said):
                    raise Inconclusive(f"the queue does not suit the suite's Job: {said}. Set products.kueue.queue")
        return None


def _unused(queue: Json, resource: str) -> Decimal:
    flavors = [flavor for group in queue["spec"].get("resourceGroups", []) for flavor in group["flavors"]]
    quotas = [entry["nominalQuota"] for f in flavors for entry in f["resources"] if entry["name"] == resource]
    if len(quotas) != 1:
        raise Inconclusive(
            f"ClusterQueue {name_of(queue)} has {len(quotas)} flavors of {resource}; name one that has 1"
        )
    reserved = queue.get("status", {}).get("flavorsReservation", [])
    used = [entry["total"] for flavor in reserved for entry in flavor["resources"] if entry["name"] == resource]
    return Decimal(amount(quotas[0]) - sum(map(amount, used)))
