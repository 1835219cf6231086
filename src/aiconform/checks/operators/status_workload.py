"""Judges an operator that cannot run the suite's program, by its resource's status and by the pods that it owns.

Only the config says that the resource is valid, and what ready means. So a resource that never becomes ready is
inconclusive. Once it has been ready the config is known to be right, and the operator can fail.
"""

import contextlib
import time

from aiconform.checks.operators import reconcile, reported_status
from aiconform.checks.operators.custom_resource import OperatorWorkload
from aiconform.checks.operators.owners import OwnedPod, Ownership, group_of, uid_of
from aiconform.config.operator import Ready
from aiconform.errors import Inconclusive, SkipWithFinding, Violation
from aiconform.framework.events import admission_denial_for
from aiconform.inventory.nodes import HOSTNAME
from aiconform.inventory.pools import NodeDevices
from aiconform.kube.conditions import unschedulable_message
from aiconform.kube.objects import Json, container_statuses, is_true, name_of
from aiconform.kube.wait import NotYet, Timeout, or_fail
from aiconform.probes.pods import PULL_FAILURES, START_FAILURES, Probes
from aiconform.providers.operators import Configured

DEFAULT_GRACE_SECONDS = 30


def _works(pod: Json) -> bool:
    return is_true(pod["status"], "Ready") or pod["status"].get("phase") == "Succeeded"


def _is_service(pod: Json) -> bool:
    """Return whether a pod is meant to keep running, unlike a job's."""
    return bool(pod["spec"].get("restartPolicy", "Always") == "Always")


def _start_failure(pod: Json) -> str | None:
    """Return why a container of the pod cannot start, if its image or its settings are the cause."""
    for status in container_statuses(pod["status"]):
        waiting = status["state"].get("waiting", {})
        if waiting.get("reason") in (*PULL_FAILURES, *START_FAILURES):
            return (
                f"pod {name_of(pod)} cannot start {status['image']}: {waiting['reason']} {waiting.get('message', '')}"
            )
    return None


def _state_of(pod: Json) -> str:
    state = unschedulable_message(pod) or pod["status"].get("phase")
    if state == "Running" and not _works(pod):  # a pod that keeps crashing has this phase too
        restarts = sum(status.get("restartCount", 0) for status in pod["status"].get("containerStatuses", []))
        state = f"Running but not Ready, after {restarts} restart(s)"
    return f"pod {name_of(pod)} is {state}"


class StatusWorkload(OperatorWorkload):
    """A custom resource that runs the operator's own kind of work."""

    _ownership: Ownership

    def __init__(self, probes: Probes, operator: Configured, ready: Ready) -> None:
        super().__init__(probes, operator)
        self.settings = operator.settings
        self.ready = ready
        self._owned: list[OwnedPod] = []  # when the resource was last seen ready
        self._seen: dict[str, Json] = {}  # by UID, all that the resource was ever seen to own
        self._deleted: Json | None = None
        self._to_replace: OwnedPod | None = None  # the pod that went with the deleted child

    def place_on(self, pool: NodeDevices) -> None:
        """Fill in the placeholders so that the resource's pods run on the pool's node."""
        placed = self.probes.pod("work", self._pod["spec"]["containers"], pool=pool)["spec"]
        del placed["volumes"]
        if pool.node:
            placed["nodeSelector"] |= {HOSTNAME: pool.node_labels.get(HOSTNAME, pool.node)}
        self._pod = self._pod | {"spec": placed}

    def require_controller(self) -> None:
        """Raise Inconclusive if the operator's pods are not found. Such a resource is too costly to try anyway."""
        if not self.operator.pods():
            raise Inconclusive(
                f"no pod of {self.operator.name} was found in namespace {self.settings.namespace}. "
                "Start it, or correct operator.namespace and operator.podLabels in the config"
            )

    def submit(self) -> None:
        if not reported_status.require_no_default(self.workspace, self.resource, self.ready):
            self.workspace.journal.add_finding(
                f"the suite may not read the CRD of {self.resource['kind']}, so it did not rule out that "
                f"{self.ready} is a default of the schema"
            )
        self._ownership = Ownership(self.workspace)
        with reconcile.fail_if_webhook_down(self.operator):
            self._create()
        if reported_status.says_ready(self.resource, self.ready):
            raise Inconclusive(
                f"{reconcile.title_of(self.resource)} had {self.ready} as it was created, before any controller "
                f"could act, so that proves nothing. {reported_status.BETTER_STATUS}"
            )

    def _owned_pods(self) -> list[OwnedPod]:
        owned = self._ownership.pods_of(self.resource)
        self._seen |= {uid_of(obj): obj for each in owned for obj in (each.pod, *each.owners)}
        return owned

    def _new_pods(self) -> list[OwnedPod]:
        """Return the resource's pods. After `delete_child`, leave out those of the children that it had before."""
        group = group_of(self.resource)
        return [each for each in self._owned_pods() if uid_of(each.highest_outside(group)) not in self._old_uids]

    def _why_no_replacement(self, new: OwnedPod) -> str | None:
        """Return why a new pod does not replace the deleted one, or None. An operator may also start helper pods."""
        if not self._to_replace or new.is_like(self._to_replace):
            return None
        return (
            f"pod {name_of(new.pod)} does not count, since its containers or the kinds of its owners differ from "
            f"those of the deleted pod {name_of(self._to_replace.pod)}"
        )

    def _no_pod(self) -> NotYet:
        """Return the state of a resource that has no pod, or after `delete_child` no new one."""
        if denial := admission_denial_for(self.workspace, name_of(self.resource)):
            advice = "Set namespace in the config to one whose policies admit the operator's pods"
            return NotYet(denial, Inconclusive(f"admission denied a pod of the operator: {denial}. {advice}"))
        unreadable = "".join(f"; a {kind} was not read: {why}" for kind, why in self._ownership.unreadable.items())
        status = reported_status.as_text(self.workspace.read(self.resource))
        return NotYet(f"it owns no new pod, and its status is {status}{unreadable}")

    def require_output(self) -> None:
        """Require that the status says ready, and that the resource owns a pod that is ready or has succeeded."""
        title = reconcile.title_of(self.resource)
        if self._deleted:
            self._require_replacement(self._deleted)
        idle_at = time.monotonic() + self.workspace.timeouts.reconcile
        none_works = "no replacement is ready and meant to keep running" if self._deleted else "no pod of it is ready"
        worked: set[str] = set()  # a job's pod may be removed as soon as it ends

        def ready() -> list[str]:
            now = self.workspace.read(self.resource)
            self._owned = self._new_pods()
            pods = [each.pod for each in self._owned]
            if not self._deleted:  # it does not replace one that keeps running
                worked.update(name_of(pod) for pod in pods if _works(pod) and not _is_service(pod))
            worked.difference_update(name_of(pod) for pod in pods if pod["status"].get("phase") == "Failed")
            counted = [each.pod for each in self._owned if not self._why_no_replacement(each)]
            working = sorted(worked | {name_of(pod) for pod in counted if _works(pod) and _is_service(pod)})
            problem = reported_status.why_not_ready(now, self.resource, self.ready)
            if working and not problem:
                return working
            if failure := next(filter(None, map(_start_failure, pods)), None):
                advice = "Correct the image, or the Secrets that operator.resource names"
                raise NotYet(failure, Inconclusive(f"{failure}. {advice}"))
            if pods or worked:
                states = [self._why_no_replacement(each) or _state_of(each.pod) for each in self._owned[:3]]
                raise NotYet("; ".join([problem or none_works, *states]))
            state = self._no_pod()
            if not state.then and now.get("status") == self.resource.get("status") and time.monotonic() > idle_at:
                raise Inconclusive(
                    f"{self.operator.name} did not act on {title}: {state}. If it does not watch namespace "
                    f"{self.workspace.namespace}, set namespace in the config to one that it does"
                )
            raise state

        try:
            what = f"{title} to have {self.ready}, and to own a pod that is ready or has succeeded"
            working = self.workspace.wait(what, ready, self.ready.seconds)
        except Timeout as error:
            reconcile.require_not_suspended(self.workspace, self.resource)
            raise Inconclusive(
                f"{error}. Check operator.resource and operator.ready in the config, and the operator's log. "
                "If the resource is only slow, raise operator.ready.seconds"
            ) from error
        self.workspace.observe(f"{title} has {self.ready}, and owns the working pod(s) {', '.join(working)}")
        self.workspace.journal.add_finding(
            f"{self.operator.name} was judged by the status of its {self.resource['kind']} and by the pods that it "
            "owns. This proof is weaker than running the suite's program: nothing shows that those pods do the work "
            "that the resource asks for"
        )

    def require_status(self) -> None:
        """Do nothing more, since the status is part of the proof that `require_output` asks for."""

    def require_worker_count(self) -> None:
        self.workspace.observe("the pods were not counted, since only the operator knows how many the resource needs")

    def delete_child(self) -> None:
        """Delete a long-running pod, or its highest owner that is not one of the operator's own kinds."""
        services = [each for each in self._owned if _is_service(each.pod) and _works(each.pod)]
        if not services:
            raise SkipWithFinding(
                f"the pods of {reconcile.title_of(self.resource)} run to completion, and an operator need not replace "
                "such a pod, so its repair of a deleted child was not tested"
            )
        self._owned_pods()  # a pod that has come since the last look is no replacement either
        self._old_uids = set(self._seen)
        self._to_replace = services[0]
        self._deleted = services[0].highest_outside(group_of(self.resource))
        self.pods = [services[0].pod]
        self.workspace.cluster.delete(self.workspace.path(self._deleted))
        self.workspace.observe(f"deleted {reconcile.title_of(self._deleted)}")

    def _remaining(self, objects: list[Json]) -> list[Json]:
        """Return those that still exist. A replacement may have the same name."""
        return [obj for obj in objects if (now := self.workspace.find(obj)) and uid_of(now) == uid_of(obj)]

    def _grace_seconds(self) -> float:
        pods = (obj for obj in self._seen.values() if obj["kind"] == "Pod")
        periods = (pod["spec"].get("terminationGracePeriodSeconds", DEFAULT_GRACE_SECONDS) for pod in pods)
        return float(max(periods, default=0))

    def _require_replacement(self, deleted: Json) -> None:
        """Require a new pod. One that has the same name as the deleted pod can come only after that is gone."""
        timeouts = self.workspace.timeouts
        title = reconcile.title_of(deleted)

        def made_way() -> None:
            if not self._new_pods() and self._remaining([deleted, *self.pods]):
                raise NotYet("it is terminating")

        def replaced() -> None:
            if not self._new_pods():
                raise self._no_pod()

        self.workspace.wait(f"{title} to be removed", made_way, timeouts.release + self._grace_seconds())
        try:
            self.workspace.wait(f"a new pod of {reconcile.title_of(self.resource)}", replaced, timeouts.reconcile)
        except Timeout as error:
            reconcile.require_not_suspended(self.workspace, self.resource)
            reconcile.require_room_for_a_pod(self.probes, self.resource)
            if self._ownership.unreadable.keys() & {obj["kind"] for obj in self._seen.values()}:
                raise
            raise Violation(f"the operator did not replace the deleted {title}: {error}") from error

    def delete(self) -> None:
        if not self._owned_pods():
            raise SkipWithFinding(
                f"the pods of {reconcile.title_of(self.resource)} were removed when they ended, so it has no children "
                "whose deletion could be tested"
            )
        super().delete()

    def _await_removal(self, seconds: float) -> None:
        def gone() -> None:
            if remaining := self._remaining([self.resource, *self._seen.values()]):
                raise NotYet(f"{reconcile.title_of(remaining[0])} still exists")

        what = f"{reconcile.title_of(self.resource)} and its children to be removed"
        self.workspace.wait(what, gone, seconds + self._grace_seconds())

    def require_no_children(self) -> None:
        """Require that the deleted resource is removed, with its pods and the objects that own them."""
        with or_fail("a deleted custom resource or its pods were left behind"):
            self._await_removal(self.workspace.timeouts.reconcile)

    def await_release(self) -> None:
        """Wait until the deleted resource's pods are gone, so that the next scenario finds their devices free."""
        if self._seen:
            with contextlib.suppress(Inconclusive):  # the next scenario counts the free devices before it blames anyone
                self._await_removal(self.workspace.timeouts.release)
