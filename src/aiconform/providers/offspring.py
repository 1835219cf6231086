"""Hands resources to an operator, and tells its failures from those of the cluster around it."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

from aiconform.errors import Inconclusive, Violation
from aiconform.kube.client import ApiError
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import Timeout
from aiconform.providers import webhooks
from aiconform.providers.operators.base import Operator
from aiconform.providers.probes import Probes

T = TypeVar("T")
ROUNDS = 3


@contextlib.contextmanager
def blaming_a_dead_webhook(operator: Operator) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if webhooks.is_unanswered_by(operator.workspace.cluster, error.message, operator.pods()):
            raise Violation(f"the operator's webhook does not answer: {error.message}") from error
        raise


def require_admissible(probes: Probes, pod: Json) -> None:
    if refusal := probes.workspace.try_out(pod):
        raise Inconclusive(f"the cluster refused a Pod that the suite needs: {refusal}")


def await_start(probes: Probes, resource: Json) -> bool:
    """Waits for the pods named after a resource, the operator's helpers included. Returns whether it had to."""
    workspace, looks = probes.workspace, 0

    def started() -> None:
        nonlocal looks
        looks += 1
        if refusal := workspace.refusal_under(name_of(resource)):
            raise Inconclusive(f"the cluster refused a Pod that the operator needs: {refusal}")
        for pod in workspace.pods(""):
            if name_of(pod).startswith(name_of(resource)):
                for container in pod["spec"]["containers"]:
                    probes.log(pod, container["name"])

    workspace.wait("the operator's workload to start", started, workspace.timeouts.pod_start)
    return looks > 1


def expect(probes: Probes, resource: Json, what: str, check: Callable[[], T], otherwise: str) -> T:
    """Waits for the operator to act. Time that goes on pulling and starting its pods is not held against it."""
    workspace = probes.workspace
    for _ in range(ROUNDS):
        try:
            return workspace.wait(what, check, workspace.timeouts.reconcile)
        except Timeout as error:
            if not await_start(probes, resource):
                raise Violation(f"{otherwise}: {error}") from error
    raise Inconclusive(f"the pods of {name_of(resource)} keep being started anew; see their events")
