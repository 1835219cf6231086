"""A piece of work handed to an operator, and the pods that come of it."""

import contextlib
import hashlib
from collections.abc import Iterator

from aiconform.errors import Inconclusive, Violation
from aiconform.kube.client import ApiError
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet, or_fail
from aiconform.providers import webhooks
from aiconform.providers.operators import Operator
from aiconform.providers.probes import Probes

# It prints a digest, so that an operator which only logs its input cannot pass. The program is in the
# command because an operator may run it in an image and a pod of its own making.
PROGRAM = (
    "import hashlib,sys,time; print(hashlib.sha256(sys.argv[1].encode()).hexdigest(),flush=True); time.sleep(3600)"
)


class Work:
    def __init__(self, probes: Probes, operator: Operator) -> None:
        self.probes, self.operator, self.workspace = probes, operator, probes.workspace
        nonce = f"{self.workspace.prefix}-{self.workspace.run_id}"
        self._digest = hashlib.sha256(nonce.encode()).hexdigest()
        container = probes.container("probe", "inspect", {}) | {"command": ["python3", "-c", PROGRAM, nonce]}
        self._pod = probes.pod("work", [container])
        self.resource = operator.resource("work", self._pod["spec"])
        self.pods: list[Json] = []
        self._group, self._plural = self.resource["apiVersion"].split("/")[0], self.workspace.plural(self.resource)

    def own_webhooks(self) -> list[str]:
        return webhooks.own(self.workspace.cluster, self.operator.pods(), self._group, self._plural)

    @contextlib.contextmanager
    def _blaming_a_dead_webhook(self) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            if webhooks.unreachable(error.message) in self.own_webhooks():
                raise Violation(f"the operator's webhook does not answer: {error.message}") from error
            raise

    def refusal(self, *, valid: bool) -> str | None:
        """Tries a resource without storing it. Returns why it was refused, if it was."""
        obj = self.operator.resource("good" if valid else "bad", self._pod["spec"], valid=valid)
        with self._blaming_a_dead_webhook():
            return self.workspace.try_out(obj)

    def submit(self) -> None:
        if refusal := self.workspace.try_out(self._pod):
            raise Inconclusive(f"the cluster refused a Pod that the suite needs: {refusal}")
        with self._blaming_a_dead_webhook():
            self.resource = self.workspace.create(self.resource)

    def _children(self) -> list[Json]:
        return self.workspace.pods(self.operator.children(self.resource))

    def require_output(self) -> None:
        """Requires a pod, other than those seen before, that prints the digest of the nonce."""
        old, timeouts = {pod["metadata"]["uid"] for pod in self.pods}, self.workspace.timeouts

        def fresh() -> list[Json]:
            if pods := [pod for pod in self._children() if pod["metadata"]["uid"] not in old]:
                return pods
            raise NotYet(
                f"it has no new pod; its status is {self.workspace.read(self.resource).get('status', 'empty')}"
            )

        def started() -> None:
            for pod in fresh():
                self.probes.log(pod, pod["spec"]["containers"][0]["name"])

        def printed() -> list[Json]:
            pods = fresh()
            logs = {
                name_of(p): self.probes.log(p, c["name"], 200)[0] for p in pods for c in p["spec"]["containers"][:1]
            }
            if printer := next((name for name, log in logs.items() if self._digest in log), None):
                self.workspace.observe(f"pod {printer} printed {self._digest}, the digest of this run's nonce")
                return [pod for pod in pods if name_of(pod) == printer]
            raise NotYet(f"its pods printed {[log[-80:] for log in logs.values()]}")

        with or_fail("the operator did not reconcile the resource"):
            self.workspace.wait("the operator to create a pod", fresh, timeouts.reconcile)
        self.workspace.wait("the operator's workload to start", started, timeouts.pod_start)
        with or_fail("the work's output lacks this run's nonce"):
            self.pods = self.workspace.wait("the work's output", printed, timeouts.reconcile)

    def delete_child(self) -> None:
        """Deletes what the resource itself owns. Were it a Deployment's pod, Kubernetes would do the repair."""
        child = self.pods[0]
        while owners := [
            o for o in child["metadata"].get("ownerReferences", []) if o["uid"] != self.resource["metadata"]["uid"]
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
