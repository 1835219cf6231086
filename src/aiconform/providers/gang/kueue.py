"""The Kueue job queueing system."""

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
from aiconform.kube.permissions import MANAGE, MANAGE_AND_PATCH, cluster_wide, in_namespace
from aiconform.kube.wait import NotYet, Timeout
from aiconform.probes.pods import Probes
from aiconform.providers.gang.base import SIZE, GangScheduler, QueueSettings
from aiconform.suite import manifest

GROUP = "kueue.x-k8s.io"
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
MANAGED = {"kueue.openshift.io/managed": "true"}  # OpenShift's build ignores other namespaces
NO_QUOTA = re.compile(r"insufficient (unused )?quota for")
NO_NODES = re.compile(r"allows to fit only|doesn't allow to fit any")  # from topology-aware scheduling
JOB_DOES_NOT_MATCH = re.compile(
    r"unavailable in ClusterQueue|doesn't match|untolerated taint|does not support|Inadmissible"
)
# Kueue admits nothing that asks for a resource its queue lacks, and a LimitRange may add requests.
UNLIMITED_QUOTA = {"cpu": "1k", "memory": "1Pi", "ephemeral-storage": "1Pi", "pods": "100"}
STATUS_DELAY_SECONDS = 3


class Kueue(GangScheduler):
    """Kueue: it admits a whole Job against a quota, and the cluster's scheduler then schedules the pods."""

    KEY = "kueue"
    NAME = "Kueue"
    POD_SELECTOR = "app.kubernetes.io/name=kueue"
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
    has_quota = True
    is_quota_only = True  # unless a ResourceFlavor has a topology, which the suite's own does not
    takes_jobs = True  # Jobs are the one integration that every release has on by default

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        workspace.run_namespace.isolate_with_labels(self.NAMESPACE_LABELS)
        self._filler: Json | None = None  # a Workload that takes up the spare quota of an existing queue

    @property
    def existing_queue(self) -> str | None:
        return self.Settings.read(self.workspace.config, self.KEY).queue

    def _cluster_queue(self, quotas: dict[str, str]) -> Json:
        """Return the manifest of the suite's own ClusterQueue, with these quotas."""
        return manifest(
            "kueue/cluster-queue",
            version=self.api_version,
            namespace=self.workspace.namespace,
            flavor=self._flavor,
            covered=list(quotas),
            quotas=[{"name": name, "nominalQuota": quota} for name, quota in quotas.items()],
        )

    def prepare(self) -> None:
        """Create a LocalQueue, and a ClusterQueue unless the config names one. Wait until they are active."""
        workspace = self.workspace
        version = self.api_version
        with self.no_controller_if_webhook_down():
            name = self.existing_queue
            if not name:
                self._flavor = name_of(workspace.create(manifest("kueue/flavor", version=version)))
                # Start at zero and only raise it, so that Kueue cannot admit a gang by an outdated, higher quota.
                name = name_of(workspace.create(self._cluster_queue({"pods": "0"})))
            queue = workspace.cluster.find(f"/apis/{version}/clusterqueues/{name}")
            if not queue:
                raise Inconclusive(f"there is no ClusterQueue {name}; check products.kueue.queue in the config")
            _require_no_preemption(queue)
            self._queue = queue
            self._local_queue = workspace.create(manifest("kueue/local-queue", version=version, queue=name))

        def active() -> None:
            entry = condition(workspace.read(self._local_queue).get("status", {}), "Active")
            if not entry:
                raise NotYet("the LocalQueue has no Active condition")
            if entry["status"] != "True":
                state = describe_condition(entry)
                raise NotYet(
                    state, Inconclusive(f"ClusterQueue {name} admits no workloads; its LocalQueue reports {state}")
                )

        self.await_controller("Kueue to mark a new LocalQueue Active", active)
        workspace.observe(f"Kueue ({version}) is running: it activated a LocalQueue for ClusterQueue {name}")

    def workers_with_accelerator(self, pool: NodeDevices, leased: int) -> int:
        """Return all of the workers or none, since a Job's pods are all alike.

        With DRA it is none: Kueue counts claims only if its own config maps their DeviceClass.
        """
        if Form.HAMI in pool.forms:  # HAMi's pods also request device memory, for which the queue has no quota
            return 0
        return SIZE if leased >= SIZE and pool.mode is AllocationMode.PLUGIN else 0

    def set_quota(self, resource: str, devices: int) -> None:
        """Patch the suite's own ClusterQueue. In an existing one, reserve the spare quota, or release it again."""
        if not self.existing_queue:
            wanted = self._cluster_queue(UNLIMITED_QUOTA | {resource: str(devices)})
            self.workspace.patch_spec(self._queue, wanted["spec"])
        elif self._filler:
            self.workspace.cluster.delete(self.workspace.path(self._filler))
        else:
            self._reserve_spare_quota(resource, devices)

    def _reserve_spare_quota(self, resource: str, devices: int) -> None:
        """Reserve all but `devices` of the unused quota with a Workload that has no pods. The queue is unchanged."""
        workspace = self.workspace
        pod = limits.fit_to_namespace(
            workspace.cluster, workspace.namespace, Probes(workspace).plain_pod("filler", ["true"])
        )
        unit = Decimal(1)
        container = pod["spec"]["containers"][0]
        if resource == "pods":  # few queues have a quota for pods, so count their CPU
            resource = "cpu"
            unit = amount(container["resources"]["requests"]["cpu"])
        unused = self._settled_unused(resource)
        if unused < SIZE * unit:
            raise Inconclusive(
                f"ClusterQueue {self.existing_queue} has only {unused} of its {resource} quota unused, and the test's "
                f"gang needs {SIZE * unit}. Run again later, or set products.kueue.queue to another ClusterQueue"
            )
        container["resources"] = {"requests": {resource: str(unused - devices * unit)}}
        wanted = manifest("kueue/workload", version=self.api_version, queue=name_of(self._local_queue), pod=pod["spec"])
        filler = workspace.create(wanted)
        self._filler = filler

        def reserved() -> None:
            status = workspace.read(filler).get("status", {})
            if not is_true(status, "QuotaReserved"):
                conditions = ", ".join(map(describe_condition, status.get("conditions", [])))
                raise NotYet(conditions or "the Workload has no conditions")

        what = f"Kueue to reserve the ClusterQueue's spare quota for the suite's Workload {name_of(filler)}"
        workspace.wait(what, reserved, workspace.timeouts.gang)

    def _settled_unused(self, resource: str) -> Decimal:
        """Return the unused quota once it stops changing. The status still counts the last scenario for a moment."""
        workspace = self.workspace
        unused = _unused(workspace.read(self._queue), resource)
        since = time.monotonic()

        def settled() -> None:
            nonlocal unused, since
            latest = _unused(workspace.read(self._queue), resource)
            if latest != unused:
                unused = latest
                since = time.monotonic()
            if time.monotonic() < since + STATUS_DELAY_SECONDS:
                raise NotYet(f"{unused} of {resource} is unused")

        with contextlib.suppress(Timeout):  # a busy queue never settles, and its latest figure is the best there is
            workspace.wait("the ClusterQueue's quota usage to stop changing", settled, workspace.timeouts.controller)
        return unused

    def create_pod_group(self, name: str, size: int | None) -> Json:
        return {"metadata": {"labels": {QUEUE_LABEL: name_of(self._local_queue)}}}

    def adapt(self, pods: list[Json]) -> list[Json]:
        """Return the Jobs unchanged, after a dry run shows that Kueue's webhook suspends them.

        A Job that is not suspended would start before it is admitted, which says nothing about gang scheduling.
        """
        with self.no_controller_if_webhook_down():
            if not self.workspace.dry_run(pods[0])["spec"].get("suspend"):
                raise Inconclusive(
                    "Kueue's webhook does not suspend a queued Job, so Kueue cannot hold a gang back. Install its "
                    "webhooks, turn on its batch/job integration, and let its managedJobsNamespaceSelector match "
                    f"namespace {self.workspace.namespace}"
                )
        return pods

    def _condition(self, name: str, kind: str) -> Json | None:
        """Return a condition of the Workload that Kueue made for a gang's Job."""
        workspace = self.workspace
        for workload in workspace.cluster.list(f"/apis/{self.api_version}/namespaces/{workspace.namespace}/workloads"):
            owners = [owner["name"] for owner in workload["metadata"].get("ownerReferences", [])]
            if f"{workspace.prefix}-{name}" in owners and (entry := condition(workload.get("status", {}), kind)):
                return entry
        return None

    def why_waiting(self, name: str, pods: list[Json]) -> str | None:
        entry = self._condition(name, "QuotaReserved")
        if not entry or entry["status"] != "False":
            return None
        message = describe_condition(entry)
        if NO_QUOTA.search(message) or NO_NODES.search(message):
            return message
        if JOB_DOES_NOT_MATCH.search(message):
            raise Inconclusive(
                f"Kueue cannot admit the suite's Job to this ClusterQueue, for a reason other than quota: "
                f"{message}. Set products.kueue.queue to a ClusterQueue that can run it"
            )
        return None

    def eviction_note(self, name: str) -> str:
        if self._condition(name, "PodsReady"):  # Kueue sets it only with waitForPodsReady
            return (
                "waitForPodsReady is on, so Kueue should evict the gang after its timeout, by default 30 minutes. "
                "The suite did not wait for that"
            )
        return (
            "The Workload has no PodsReady condition, so waitForPodsReady is off and nothing will evict the gang. "
            "Turn it on, or use topology-aware scheduling"
        )


def _require_no_preemption(queue: Json) -> None:
    """Raise Inconclusive if a Job in this ClusterQueue could evict others. Kueue ignores a pod's preemptionPolicy."""
    spec = queue["spec"]
    if spec.get("cohort") or spec.get("cohortName"):
        raise Inconclusive(
            f"ClusterQueue {name_of(queue)} is in a cohort, so using up its quota for the test could preempt other "
            "workloads. Set products.kueue.queue to a ClusterQueue that is in no cohort"
        )
    if (policy := spec.get("preemption", {}).get("withinClusterQueue", "Never")) != "Never":
        raise Inconclusive(
            f"ClusterQueue {name_of(queue)} has preemption.withinClusterQueue: {policy}, so the suite's gang could "
            "preempt other workloads. Set products.kueue.queue to a ClusterQueue that does not preempt, or leave it out"
        )


def _unused(queue: Json, resource: str) -> Decimal:
    """Return a ClusterQueue's nominal quota of a resource, less what is reserved."""
    flavors = [flavor for group in queue["spec"].get("resourceGroups", []) for flavor in group["flavors"]]
    quotas = [entry["nominalQuota"] for flavor in flavors for entry in flavor["resources"] if entry["name"] == resource]
    if len(quotas) != 1:
        raise Inconclusive(
            f"ClusterQueue {name_of(queue)} has quota for {resource} in {len(quotas)} ResourceFlavors, and the test "
            "needs exactly 1. Set products.kueue.queue to another ClusterQueue"
        )
    reserved = queue.get("status", {}).get("flavorsReservation", [])
    used = [entry["total"] for flavor in reserved for entry in flavor["resources"] if entry["name"] == resource]
    return Decimal(amount(quotas[0]) - sum(map(amount, used)))
