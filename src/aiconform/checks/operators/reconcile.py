"""Hands resources to an operator, and tells its failures from those of the cluster around it."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

from aiconform.errors import Inconclusive, Violation
from aiconform.framework.events import admission_denial_for, events_with_children
from aiconform.framework.workspace import Workspace
from aiconform.kube import webhooks
from aiconform.kube.client import ApiError
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet, Timeout
from aiconform.probes.pods import Probes
from aiconform.providers.operators.base import Operator

T = TypeVar("T")
ROUNDS = 4


@contextlib.contextmanager
def fail_if_webhook_down(operator: Operator) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if not (pods := operator.pods()):
            with operator.no_controller_if_webhook_down():
                raise
        if webhooks.is_unanswered_by(operator.workspace.cluster, error.message, pods):
            raise Violation(f"the operator's webhook does not answer: {error.message}") from error
        raise


def _pods_of(workspace: Workspace, resource: Json) -> list[Json]:
    """Those named after it, which includes the operator's helpers."""
    return [pod for pod in workspace.pods("") if name_of(pod).startswith(name_of(resource))]


def main_container(workspace: Workspace, pod: Json) -> str:
    """The one that was handed the nonce. An injected sidecar may come before it."""
    containers = pod["spec"]["containers"]
    given = (c for c in containers if workspace.nonce in str([c.get(key) for key in ("command", "args", "env")]))
    return str(next(given, containers[0])["name"])


def require_reaction(operator: Operator, resource: Json) -> None:
    def reacted() -> None:
        if not operator.workspace.read(resource).get("status") and not _pods_of(operator.workspace, resource):
            raise NotYet(
                f"it has none, and no pod of the operator is to be seen. Start it, or set {operator.labels_key}"
            )

    operator.await_controller(f"a {resource['kind']} to get a status or a pod", reacted)


def require_admissible(probes: Probes, pod: Json) -> None:
    if refusal := probes.workspace.dry_run_denial(pod):
        raise Inconclusive(f"the cluster refused a Pod that the suite needs: {refusal}")


def await_start(probes: Probes, resource: Json) -> None:
    """Waits for a resource's pods to start. Whatever keeps them from it is not the operator's doing."""
    workspace = probes.workspace

    def started() -> None:
        if refusal := admission_denial_for(workspace, name_of(resource)):
            raise Inconclusive(f"the cluster refused an object that the operator needs: {refusal}")
        for pod in _pods_of(workspace, resource):
            if "OOMKilled" in str(pod["status"].get("containerStatuses")):
                raise Inconclusive(f"pod {name_of(pod)} ran out of memory. Does a LimitRange allow too little?")
            for container in pod["spec"]["containers"]:
                probes.log(pod, container["name"])

    workspace.wait("the operator's workload to start", started, workspace.timeouts.pod_start)


def _started(workspace: Workspace, resource: Json) -> set[tuple[str, str]]:
    return {
        (pod["metadata"]["uid"], status["name"])
        for pod in _pods_of(workspace, resource)
        for status in pod["status"].get("containerStatuses", [])
        if "waiting" not in status["state"] or status["restartCount"]
    }


def _require_not_queued(workspace: Workspace, resource: Json) -> None:
    spec = workspace.read(resource).get("spec", {})
    reasons = [
        event.get("reason") for event in events_with_children(workspace, name_of(resource))
    ]  # for a Job of its own
    if (
        spec.get("suspend")
        or spec.get("runPolicy", {}).get("suspend")
        or reasons.count("Suspended") > reasons.count("Resumed")
    ):
        raise Inconclusive(
            f"something suspended {name_of(resource)}, as Kueue does with manageJobsWithoutQueueName. "
            f"Exempt namespace {workspace.namespace} from that"
        )


def wait_reconciled(probes: Probes, resource: Json, what: str, check: Callable[[], T], otherwise: str) -> T:
    """Waits for the operator to act. It fails only by a whole deadline in which none of its pods was starting."""
    workspace = probes.workspace
    for _ in range(ROUNDS):
        before = _started(workspace, resource)
        try:
            return workspace.wait(what, check, workspace.timeouts.reconcile)
        except Timeout as error:
            _require_not_queued(workspace, resource)
            await_start(probes, resource)
            # Not every operator says so when a quota refuses its pod.
            if refusal := workspace.dry_run_denial(
                probes.plain_pod("work", ["true"]), record=False, wait_for_quota=False
            ):
                raise Inconclusive(f"the cluster now refuses a Pod like the operator's: {refusal}") from error
            if _started(workspace, resource) <= before:
                raise Violation(f"{otherwise}: {error}") from error
    raise Inconclusive(f"the pods of {name_of(resource)} keep being started anew; see their events")
