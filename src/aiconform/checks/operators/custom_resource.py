"""Checks that an operator turns a custom resource into pods, recreates them, and removes them with the resource."""

import contextlib
import hashlib
from typing import Self

from aiconform.checks.operators import reconcile, reported_status, running_status
from aiconform.checks.operators.job import KubeflowJob
from aiconform.checks.operators.owners import group_of, uid_of
from aiconform.errors import Inconclusive, Violation
from aiconform.kube import webhooks
from aiconform.kube.objects import Json, container_status, flow_yaml, name_of
from aiconform.kube.wait import NotYet, or_fail
from aiconform.probes import preemption
from aiconform.probes.pods import Probes
from aiconform.providers.operators import Configured, Operator

# The program prints the nonce's digest, so that an operator which only logs its input cannot pass. It is part
# of the command, because an operator may run it in its own image and pod.
PROGRAM = (
    "import hashlib,sys,time; print(hashlib.sha256(sys.argv[1].encode()).hexdigest(),flush=True); time.sleep(3600)"
)
ENDED = ("Succeeded", "Failed")  # the last phases of a pod


class OperatorWorkload:
    """A custom resource that runs the suite's program, and the pods that the operator creates for it."""

    resource: Json
    _pod: Json
    _kind: tuple[str, str]  # the resource's API group and plural

    def __init__(self, probes: Probes, operator: Operator) -> None:
        self.probes = probes
        self.operator = operator
        self.workspace = probes.workspace
        self.pods: list[Json] = []
        self._digest = hashlib.sha256(self.workspace.nonce.encode()).hexdigest()
        self._old_uids: set[str] = set()  # of the pods that existed before a child was deleted
        self._printed: set[str] = set()  # the UIDs of the pods that were seen to print the digest
        self._is_prepared = False
        self._is_submitted = False

    def start(self) -> Self:
        """Set up a namespace that suits the operator, and build the resource. `submit` creates it."""
        self.workspace.run_namespace.isolate_with_labels(self.operator.NAMESPACE_LABELS)
        self.workspace.run_namespace.require_labels(self.operator.name, self.operator.NAMESPACE_LABELS)
        with reconcile.fail_if_webhook_down(self.operator):  # building a pod takes a dry run, which Katib's sees
            self._pod = self.probes.plain_pod("work", ["python3", "-c", PROGRAM, self.workspace.nonce])
        self.resource = self.operator.resource("work", self._pod["spec"])
        self._kind = (group_of(self.resource), self.workspace.plural(self.resource))
        return self

    def own_webhooks(self) -> list[str]:
        """Return the names of the admission webhooks for the resource that the operator's pods serve."""
        return webhooks.served_by(self.workspace.cluster, self.operator.pods(), *self._kind)

    def own_webhook_entries(self) -> list[Json]:
        """Return those webhooks as their configurations list them."""
        return webhooks.entries_served_by(self.workspace.cluster, self.operator.pods(), *self._kind)

    def foreign_webhooks(self) -> list[str]:
        """Return the names of the admission webhooks for the resource that something else serves."""
        return webhooks.not_served_by(self.workspace.cluster, self.operator.pods(), *self._kind)

    def manifest(self, name: str, *, valid: bool = True) -> Json:
        """Return the manifest of a custom resource. The first call creates the objects that it refers to."""
        if not self._is_prepared:
            self.operator.prepare(self._pod["spec"])
            self._is_prepared = True
        return self.operator.resource(name, self._pod["spec"], valid=valid)

    def dry_run_denial(self, *, valid: bool, record: bool = True) -> str | None:
        """Create a custom resource as a dry run. Return the denial's message, or None if it is accepted."""

        def answer() -> str | None:
            denial = self.workspace.dry_run_denial(resource, record=record)
            if denial and self.operator.is_cache_stale(denial):  # each replica of a webhook has its own cache
                raise NotYet(denial)
            return denial

        with reconcile.fail_if_webhook_down(self.operator):
            resource = self.manifest("good" if valid else "bad", valid=valid)
            what = f"the webhooks to find the objects that {reconcile.title_of(resource)} refers to"
            return self.workspace.wait(what, answer, self.workspace.timeouts.api)

    def submit(self) -> None:
        """Create the custom resource, unless `require_controller` has."""
        if self._is_submitted:
            return
        with reconcile.fail_if_webhook_down(self.operator):
            reconcile.require_admissible(self.probes, self._pod)
            self._create()
        self._is_submitted = True

    def _create(self) -> None:
        wanted = self.manifest("work")
        preemption.require_carried_over(self.workspace, self._pod, [wanted, *self.workspace.own.values()])
        self.resource = self.workspace.create(wanted)

    def require_controller(self) -> None:
        """Raise NoController unless the operator's pods are found, or it reacts to a custom resource."""
        if not self.operator.pods():
            self.submit()
            reconcile.require_reaction(self.operator, self.resource)

    def require_pods(self) -> None:
        """Raise Inconclusive unless the operator's own pods are found."""
        self.require_controller()
        if not self.operator.pods():
            raise Inconclusive(
                f"{self.operator.name} reconciles its resources, but its controller pods were not found, "
                f"so their health and its webhooks cannot be checked. {self.operator.hidden_pods_advice}"
            )

    def _children(self) -> list[Json]:
        return self.workspace.pods(self.operator.children(self.resource))

    def require_output(self) -> None:
        """Require that a pod of the resource prints the nonce's digest. After `delete_child`, it must be a new pod."""
        try:
            with reconcile.unless_blocked(self.operator, self.resource):
                self._await_digest()
        except Violation as error:
            if isinstance(self.operator, Configured) and (pod := self._unlabelled_pod()):
                raise Inconclusive(
                    f"pod {name_of(pod)} was given the test program, but does not have the label "
                    f"{self.operator.children(self.resource)}. Correct operator.childLabel in the config"
                ) from error
            raise

    def _unlabelled_pod(self) -> Json | None:
        """Return a pod that has this scenario's nonce, if the label has never selected any of the resource's pods."""
        if self.pods or self._children():
            return None
        pods = self.workspace.pods("")
        return next((pod for pod in pods if self.workspace.nonce in str(pod["spec"]["containers"])), None)

    def _await_digest(self) -> None:
        title = reconcile.title_of(self.resource)

        def new_pods() -> list[Json]:
            if pods := [pod for pod in self._children() if pod["metadata"]["uid"] not in self._old_uids]:
                return pods
            status = reported_status.as_text(self.workspace.read(self.resource))
            raise NotYet(f"the resource has no new pod; its status is {status}")

        def started() -> None:
            for pod in new_pods():
                self.probes.log_of_listed(pod, reconcile.main_container(self.workspace, pod))

        def printed() -> list[Json]:
            pods = new_pods()
            logs = {}
            for pod in pods:
                logs[name_of(pod)] = self.probes.log(pod, reconcile.main_container(self.workspace, pod), 200)[0]
            for name, log in logs.items():
                if self._digest in log:
                    self.workspace.observe(f"pod {name} printed {self._digest}, the digest of this run's nonce")
                    return [pod for pod in pods if name_of(pod) == name]
            raise NotYet(f"the pods' logs end with {flow_yaml([log[-80:] for log in logs.values()])}")

        reconcile.wait_reconciled(
            self.probes,
            self.resource,
            f"the operator to create a pod for {title}",
            new_pods,
            otherwise="the operator did not reconcile the resource",
        )
        self.workspace.wait(f"the pods of {title} to start", started, self.workspace.timeouts.pod_start)
        self.pods = reconcile.wait_reconciled(
            self.probes,
            self.resource,
            f"a pod of {title} to print the digest of this run's nonce",
            printed,
            otherwise="the operator's pods did not run the program that the resource specifies",
        )
        self._printed.add(self.pods[0]["metadata"]["uid"])

    def require_status(self) -> None:
        """Require that the resource's own status reports the work that its pods do."""
        running_status.require_running(self.probes, self.operator, self.resource)
        if job := self.operator.short_job("short", self._pod["spec"]):
            short = KubeflowJob(self.probes, self.operator, job).follow(self.workspace.create(job))
            short.await_success()
            short.require_finished_pod()

    def _main_container_status(self, pod: Json) -> Json:
        return container_status(pod, reconcile.main_container(self.workspace, pod))

    def _is_starting(self, pod: Json) -> bool:
        """Return whether a pod was given the program, and has yet to start it or to restart it."""
        if pod["status"].get("phase") in ENDED or not reconcile.container_with_nonce(self.workspace, pod):
            return False
        return not self._main_container_status(pod).get("state", {}).keys() & {"running", "terminated"}

    def _is_working(self, pod: Json) -> bool:
        """Return whether a pod has printed the digest, and still runs."""
        uid = pod["metadata"]["uid"]
        if pod["status"].get("phase") in ENDED or "running" not in self._main_container_status(pod).get("state", {}):
            return False
        if uid not in self._printed:
            with contextlib.suppress(NotYet):  # it has not started
                if (
                    self._digest
                    in self.probes.log_of_listed(pod, reconcile.main_container(self.workspace, pod), 200)[0]
                ):
                    self._printed.add(uid)
        return uid in self._printed

    def require_worker_count(self) -> None:
        """Require that the program runs in as many pods as the resource asks for, where that number is known."""
        wanted = self.operator.workers
        title = reconcile.title_of(self.resource)
        if not wanted:
            self.workspace.observe("the pods were not counted; to count them, set operator.workers in the config")
            return

        def counted() -> dict[str, object]:
            """Return the names of the working pods, each with what changes if it is replaced or restarts."""
            pods = self._children()
            working = [pod for pod in pods if self._is_working(pod)]
            state = f"it runs in {len(working)} of the resource's {len(pods)} pod(s)"
            if len(working) != wanted:
                raise NotYet(state)
            if starting := [name_of(pod) for pod in pods if self._is_starting(pod)]:
                raise NotYet(f"{state}, and has yet to start in {', '.join(starting)}")
            return {
                name_of(pod): (uid_of(pod), self._main_container_status(pod).get("restartCount")) for pod in working
            }

        settings = self.operator.settings if isinstance(self.operator, Configured) else None
        source = " (operator.workers in the config)" if settings else ""
        try:
            working = reconcile.wait_reconciled(
                self.probes,
                self.resource,
                f"the program of {title} to run in exactly {wanted} pod(s){source}",
                reconcile.steadily(self.workspace, counted, lambda: "its pods keep restarting or being replaced"),
                otherwise="the operator did not start as many workers as the resource asks for",
            )
        except Violation as error:
            if settings and not settings.has_number(wanted):
                raise Inconclusive(
                    f"{error}. But no field of operator.resource has the value {wanted}. Check operator.workers"
                ) from error
            raise
        self.workspace.observe(f"the program runs in {wanted} pod(s), as {title} asks: {', '.join(working)}")

    def delete_child(self) -> None:
        """Delete the pod, or else its highest owner that is not one of the operator's own kinds.

        Kubernetes itself would replace a Deployment's pod, and nothing would replace Katib's only Trial.
        """
        child = self.pods[0]
        self._old_uids = {pod["metadata"]["uid"] for pod in self._children()}
        while owner := self._owner_in_other_group(child):
            # An owner reference has the apiVersion, kind and name, which is enough to read the object.
            child = self.workspace.read(owner | {"metadata": owner})
        self.workspace.cluster.delete(self.workspace.path(child))
        self.workspace.observe(f"deleted {reconcile.title_of(child)}")

    def _owner_in_other_group(self, obj: Json) -> Json | None:
        """Return an object's first owner reference that is outside the operator's API group."""
        owners = obj["metadata"].get("ownerReferences", [])
        return next((owner for owner in owners if group_of(owner) != self._kind[0]), None)

    def delete(self) -> None:
        """Delete the custom resource."""
        self.workspace.cluster.delete(self.workspace.path(self.resource))

    def require_no_children(self) -> None:
        """Require that the deleted resource and all of its pods are removed."""

        def gone() -> None:
            known = (self.resource, *self.pods)
            remaining = [obj for obj in known if self.workspace.cluster.find(self.workspace.path(obj))]
            if not remaining:
                remaining = self._children()
            if remaining:
                raise NotYet(f"{reconcile.title_of(remaining[0])} still exists")

        with or_fail("a deleted custom resource or its pods were left behind"):
            what = f"{reconcile.title_of(self.resource)} and its pods to be removed"
            self.workspace.wait(what, gone, self.workspace.timeouts.reconcile)
