"""Waits for an operator to act on a custom resource, and tells its failures from those of the cluster around it."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

from aiconform.errors import Inconclusive, Violation
from aiconform.framework import pod_settings
from aiconform.framework.events import admission_denial_for, events_with_children
from aiconform.framework.network_policies import inconclusive_if_blocked
from aiconform.framework.workspace import Workspace
from aiconform.kube import webhooks
from aiconform.kube.client import ApiError
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet, Timeout, quiet_window
from aiconform.probes.pods import Probes
from aiconform.providers.operators.base import Operator

T = TypeVar("T")
ROUNDS = 4  # how often the reconcile timeout may start, since it starts again whenever a container has started


@contextlib.contextmanager
def fail_if_webhook_down(operator: Operator) -> Iterator[None]:
    """Turn a failed call to the operator's own webhook into a Violation, or into NoController if it has no pods."""
    try:
        yield
    except ApiError as error:
        pods = operator.pods()
        if not pods:
            with operator.no_controller_if_webhook_down():
                raise
        if webhooks.is_unanswered_by(operator.workspace.cluster, error.message, pods):
            raise Violation(f"the operator's admission webhook does not answer: {error.message}") from error
        raise


@contextlib.contextmanager
def unless_blocked(operator: Operator, resource: Json) -> Iterator[None]:
    """Make a missed deadline inconclusive if a network policy may block a connection that the resource needs."""
    try:
        yield
    except (Violation, Timeout):
        # The pods at the ends of the connections exist only by now.
        with inconclusive_if_blocked(operator.workspace, *operator.connections(resource)):
            raise


def title_of(resource: Json) -> str:
    """Return an object's kind and name, for a message."""
    return f"{resource['kind']} {name_of(resource)}"


def _pods_of(workspace: Workspace, resource: Json) -> list[Json]:
    """Return the pods that are named after a resource, which includes the operator's helper pods."""
    return [pod for pod in workspace.pods("") if name_of(pod).startswith(name_of(resource))]


def container_with_nonce(workspace: Workspace, pod: Json) -> str | None:
    """Return the name of the container that was given the nonce, if the pod has one."""
    for container in pod["spec"]["containers"]:
        if workspace.nonce in str([container.get(key) for key in ("command", "args", "env")]):
            return str(container["name"])
    return None


def main_container(workspace: Workspace, pod: Json) -> str:
    """Return the name of the container that was given the nonce. An injected sidecar may come before it."""
    return container_with_nonce(workspace, pod) or str(pod["spec"]["containers"][0]["name"])


def require_reaction(operator: Operator, resource: Json) -> None:
    """Wait until the operator gives a resource a status or a pod, and raise NoController if it does not."""

    def reacted() -> None:
        status = operator.workspace.read(resource).get("status")
        is_written = status and status != resource.get("status")  # the schema may give it a default
        if not is_written and not _pods_of(operator.workspace, resource):
            raise NotYet(
                "it has neither, and the operator's own pods were not found. "
                f"Start the operator, or set {operator.labels_key} in the config to the labels of its pods"
            )

    operator.await_controller(f"{title_of(resource)} to get a status or a pod", reacted)


def require_admissible(probes: Probes, pod: Json) -> None:
    """Raise Inconclusive if admission denies a dry run of the pod, since it would deny the operator's pod too."""
    if denial := probes.workspace.dry_run_denial(pod):
        raise Inconclusive(
            f"failed to create Pod {name_of(pod)} in a dry run: the API server rejected it: {denial}"
            f"{pod_settings.hint(denial)}"
        )


def await_start(probes: Probes, resource: Json) -> None:
    """Wait until a resource's pods have started. Whatever prevents that is not the operator's fault."""
    workspace = probes.workspace

    def started() -> None:
        if denial := admission_denial_for(workspace, name_of(resource)):
            raise Inconclusive(
                f"admission denied an object that the operator tried to create for {title_of(resource)}: {denial}"
                f"{pod_settings.hint(denial)}"
            )
        for pod in _pods_of(workspace, resource):
            if "OOMKilled" in str(pod["status"].get("containerStatuses")):
                raise Inconclusive(f"pod {name_of(pod)} was OOMKilled. Does a LimitRange give it too little memory?")
            for container in pod["spec"]["containers"]:
                probes.log(pod, container["name"])

    workspace.wait(f"the pods of {title_of(resource)} to start", started, workspace.timeouts.pod_start)


def _started_containers(workspace: Workspace, resource: Json) -> set[tuple[str, str]]:
    """Return the pod UID and the name of each of a resource's containers that has started at least once."""
    return {
        (pod["metadata"]["uid"], status["name"])
        for pod in _pods_of(workspace, resource)
        for status in pod["status"].get("containerStatuses", [])
        if "waiting" not in status["state"] or status["restartCount"]
    }


def require_not_suspended(workspace: Workspace, resource: Json) -> None:
    """Raise Inconclusive if a queueing system has suspended the resource, or a Job that it owns."""
    spec = workspace.read(resource).get("spec", {})
    reasons = [event.get("reason") for event in events_with_children(workspace, name_of(resource))]
    is_job_suspended = reasons.count("Suspended") > reasons.count("Resumed")
    if spec.get("suspend") or spec.get("runPolicy", {}).get("suspend") or is_job_suspended:
        raise Inconclusive(
            f"something suspended {title_of(resource)}, so the operator could not run it. Kueue does that when "
            f"manageJobsWithoutQueueName is on. Exempt namespace {workspace.namespace} from such queueing"
        )


def require_room_for_a_pod(probes: Probes, resource: Json) -> None:
    """Raise Inconclusive if admission now denies a plain pod. Not every operator reports that a quota denied one."""
    trial_pod = probes.plain_pod("work", ["true"])
    if denial := probes.workspace.dry_run_denial(trial_pod, record=False, wait_for_quota=False):
        raise Inconclusive(
            f"the operator may be unable to create pods for {title_of(resource)}, because admission now "
            f"denies a similar Pod: {denial}{pod_settings.hint(denial)}"
        )


def steadily(workspace: Workspace, check: Callable[[], T], unsteady: Callable[[], str]) -> Callable[[], T]:
    """Wrap a check, so that it passes only once it has returned the same for a quiet window.

    Until then, `unsteady` describes the state.
    """
    seconds = min(workspace.timeouts.quiet, workspace.timeouts.reconcile / 3)
    window: tuple[T, Callable[[], bool]] | None = None  # the result, and whether it has lasted

    def steady() -> T:
        nonlocal window
        before = window
        window = None  # so that a check that raises opens a new window
        result = check()
        window = before if before and before[0] == result else (result, quiet_window(workspace.cluster, seconds))
        if not window[1]():
            raise NotYet(unsteady())
        return result

    return steady


def wait_reconciled(probes: Probes, resource: Json, what: str, check: Callable[[], T], otherwise: str) -> T:
    """Wait for the operator to act, and raise a Violation that begins with `otherwise` if it does not.

    Slow pods are not the operator's fault. So it fails only after a whole timeout in which no container started.
    """
    workspace = probes.workspace
    for _ in range(ROUNDS):
        before = _started_containers(workspace, resource)
        try:
            return workspace.wait(what, check, workspace.timeouts.reconcile)
        except Timeout as error:
            require_not_suspended(workspace, resource)
            await_start(probes, resource)
            require_room_for_a_pod(probes, resource)
            if _started_containers(workspace, resource) <= before:
                raise Violation(f"{otherwise}: {error}") from error
    raise Inconclusive(
        f"new pods of {title_of(resource)} kept starting while the suite waited for {what}, so the operator could "
        "not be judged. See the events of those pods"
    )
