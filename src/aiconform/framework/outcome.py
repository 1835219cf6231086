"""Decides how a scenario ends, from how its steps ended and from what the cluster did to its objects meanwhile."""

import contextlib
from collections.abc import Sequence

from aiconform.errors import Inconclusive, Leak, NoController, ObservedViolation, Skip, UsageError, Violation, remedy_of
from aiconform.framework import diagnostics
from aiconform.framework.labels import RUN_LABEL
from aiconform.framework.mutation_rules import Effect
from aiconform.framework.mutations import Mutation
from aiconform.framework.workspace import Workspace
from aiconform.kube.client import ApiError

EXEMPT = (
    "Exempt the suite's namespaces from the mutating webhook or policy that makes this change. "
    "`kubectl get mutatingwebhookconfigurations,mutatingadmissionpolicies` lists them."
)
NO_PROTECTION = " Changing a variable protects nothing, since an image can set it where no webhook sees it."
STOP_CHANGING = "Find the mutating webhook, policy or controller that makes this change. Users' objects get it too."


def _listed(mutations: Sequence[Mutation]) -> str:
    more = f" (and {len(mutations) - 1} more; see the evidence)" if len(mutations) > 1 else ""
    return f"the cluster changed {mutations[0]}{more}"


def _read_again(workspace: Workspace) -> None:
    """Read the objects that may have been changed since their creation, and the pods that no step has found."""
    with contextlib.suppress(ApiError, UsageError):  # the check for disruptions reports it
        for path, created in (workspace.own | workspace.outside | workspace.shared).items():
            if workspace.mutations.is_worth_reading(created) and (obj := workspace.cluster.find(path)):
                workspace.mutations.seen(obj)
        if workspace.mutations.has_workloads:
            pods = f"/api/v1/namespaces/{workspace.namespace}/pods"
            for pod in workspace.cluster.list(pods, labelSelector=f"{RUN_LABEL}={workspace.run_id}"):
                workspace.mutations.seen(pod | {"kind": "Pod"})


def _allow_for_mutations(mutations: Sequence[Mutation], error: Exception | None) -> Exception | None:
    """Return the error that the scenario ends with, given the changes that are not harmless."""
    under_test = [mutation for mutation in mutations if mutation.effect is Effect.UNDER_TEST]
    attempts = [mutation for mutation in mutations if mutation.effect is Effect.ATTEMPT]
    preconditions = [mutation for mutation in mutations if mutation.effect is Effect.PRECONDITION]
    is_clean = error is None or isinstance(error, Skip)
    if under_test:
        change = f"field under test was not stored as it was sent: {_listed(under_test)}"
        reason = f"{error}. A {change}" if isinstance(error, Violation) else f"a {change}"
        return ObservedViolation(reason, remedy=STOP_CHANGING)
    if is_clean and attempts:
        reason = f"the scenario did not run as it was sent, so it proves nothing: {_listed(attempts)}"
        return Inconclusive(reason, remedy=EXEMPT + (NO_PROTECTION if ".env[" in attempts[0].change else ""))
    if error and not is_clean and not isinstance(error, NoController) and (causes := attempts + preconditions):
        remedy = f"{EXEMPT} If that does not help: {remedy_of(error)}" if remedy_of(error) else EXEMPT
        return Inconclusive(f"{_listed(causes)}. That may be the cause of this result: {error}", remedy=remedy)
    return error


def final_error(workspace: Workspace, error: BaseException | None) -> BaseException | None:
    """Return the error that a scenario ends with, or None if it passes. `error` is what its steps raised, if any."""
    if isinstance(error, Leak) or not isinstance(error, Violation | Inconclusive | Skip | None):
        return error
    _read_again(workspace)
    try:
        error = _allow_for_mutations(workspace.mutations.affecting_outcome(), error)
    except (ApiError, UsageError) as unreadable:
        return Inconclusive(f"could not check where the scenario's pods may run: {unreadable}. Run again")
    if isinstance(error, Violation) and not isinstance(error, ObservedViolation):
        return diagnostics.inconclusive_if_disrupted(workspace, error)
    return error
