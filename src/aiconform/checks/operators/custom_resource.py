"""A piece of work handed to an operator, and the pods that come of it."""

import hashlib
from typing import Self

from aiconform.checks.operators import reconcile
from aiconform.errors import Inconclusive
from aiconform.kube import webhooks
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet, or_fail
from aiconform.probes.pods import Probes
from aiconform.providers.operators import Operator

# It prints a digest, so that an operator which only logs its input cannot pass. The program is in the
# command because an operator may run it in an image and a pod of its own making.
PROGRAM = (
    "import hashlib,sys,time; print(hashlib.sha256(sys.argv[1].encode()).hexdigest(),flush=True); time.sleep(3600)"
)


class OperatorWorkload:
    resource: Json
    _pod: Json
    _kind: tuple[str, str]  # the resource's API group and plural

    def __init__(self, probes: Probes, operator: Operator) -> None:
        self.probes = probes
        self.operator = operator
        self.workspace = probes.workspace
        self.pods: list[Json] = []
        self._digest = hashlib.sha256(self.workspace.nonce.encode()).hexdigest()
        self._seen: set[str] = set()
        self._is_prepared = False

    def start(self) -> Self:
        """Set up a namespace that suits the operator, and build the resource. `submit` creates it."""
        self.workspace.run_namespace.isolate_with_labels(self.operator.NAMESPACE_LABELS)
        self.workspace.run_namespace.require_labels(self.operator.name, self.operator.NAMESPACE_LABELS)
        self._pod = self.probes.plain_pod("work", ["python3", "-c", PROGRAM, self.workspace.nonce])
        self.resource = self.operator.resource("work", self._pod["spec"])
        self._kind = self.resource["apiVersion"].split("/")[0], self.workspace.plural(self.resource)
        return self

    def own_webhooks(self) -> list[str]:
        return webhooks.served_by(self.workspace.cluster, self.operator.pods(), *self._kind)

    def foreign_webhooks(self) -> list[str]:
        return webhooks.not_served_by(self.workspace.cluster, self.operator.pods(), *self._kind)

    def _resource(self, name: str, *, valid: bool = True) -> Json:
        if not self._is_prepared:
            self.operator.prepare(self._pod["spec"])
            self._is_prepared = True
        return self.operator.resource(name, self._pod["spec"], valid=valid)

    def dry_run_denial(self, *, valid: bool) -> str | None:
        """Tries a resource without storing it. Returns why it was refused, if it was."""
        with reconcile.fail_if_webhook_down(self.operator):
            return self.workspace.dry_run_denial(self._resource("good" if valid else "bad", valid=valid))

    def submit(self) -> None:
        with reconcile.fail_if_webhook_down(self.operator):
            reconcile.require_admissible(self.probes, self._pod)
            self.resource = self.workspace.create(self._resource("work"))

    def require_pods(self) -> None:
        """With none to be seen, only a resource shows whether the operator is stopped or out of sight."""
        if not self.operator.pods():
            self.submit()
            reconcile.require_reaction(self.operator, self.resource)
            raise Inconclusive(
                f"{self.operator.name} acts, but its pods are not to be seen, so their health and its webhooks cannot "
                f"be judged. If they are in the cluster, set {self.operator.labels_key}"
            )

    def _children(self) -> list[Json]:
        return self.workspace.pods(self.operator.children(self.resource))

    def require_output(self) -> None:
        """Requires a pod, other than those seen before, that prints the digest of the nonce."""
        old, timeouts = self._seen, self.workspace.timeouts

        def fresh() -> list[Json]:
            if pods := [pod for pod in self._children() if pod["metadata"]["uid"] not in old]:
                return pods
            raise NotYet(
                f"it has no new pod; its status is {self.workspace.read(self.resource).get('status', 'empty')}"
            )

        def started() -> None:
            for pod in fresh():
                self.probes.log_of_listed(pod, reconcile.main_container(self.workspace, pod))

        def printed() -> list[Json]:
            pods = fresh()
            logs = {name_of(p): self.probes.log(p, reconcile.main_container(self.workspace, p), 200)[0] for p in pods}
            if printer := next((name for name, log in logs.items() if self._digest in log), None):
                self.workspace.observe(f"pod {printer} printed {self._digest}, the digest of this run's nonce")
                return [pod for pod in pods if name_of(pod) == printer]
            raise NotYet(f"its pods printed {[log[-80:] for log in logs.values()]}")

        unreconciled = "the operator did not reconcile the resource"
        reconcile.wait_reconciled(self.probes, self.resource, "the operator to create a pod", fresh, unreconciled)
        self.workspace.wait("the operator's workload to start", started, timeouts.pod_start)
        lacking = "the work's output lacks this run's nonce"
        self.pods = reconcile.wait_reconciled(self.probes, self.resource, "the work's output", printed, lacking)

    def delete_child(self) -> None:
        """Deletes what one of the operator's own objects owns.

        Were it a Deployment's pod, Kubernetes would do the repair. Were it Katib's only Trial, nothing would.
        """
        child, self._seen = self.pods[0], {pod["metadata"]["uid"] for pod in self._children()}
        while owners := [
            o for o in child["metadata"].get("ownerReferences", []) if o["apiVersion"].split("/")[0] != self._kind[0]
        ]:
            child = self.workspace.read(owners[0] | {"metadata": owners[0]})
        self.workspace.cluster.delete(self.workspace.path(child))
        self.workspace.observe(f"deleted {child['kind']} {name_of(child)}")

    def delete(self) -> None:
        self.workspace.cluster.delete(self.workspace.path(self.resource))

    def require_no_children(self) -> None:
        def gone() -> None:
            left = [obj for obj in (self.resource, *self.pods) if self.workspace.cluster.find(self.workspace.path(obj))]
            if left := left or self._children():
                raise NotYet(f"{left[0]['kind']} {name_of(left[0])} is still there")

        with or_fail("a deleted resource leaves its pods"):
            self.workspace.wait("the resource's pods to go", gone, self.workspace.timeouts.reconcile)
