"""Deletes what runs have left in a cluster, and waits until it is gone."""

import contextlib
import time
from collections.abc import Collection, Sequence

from aiconform.config import Config
from aiconform.errors import Inconclusive
from aiconform.framework.labels import RUN_LABEL
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json
from aiconform.kube.wait import NotYet, wait_for
from aiconform.probes.preemption import PRIORITY_CLASSES
from aiconform.runner.leftovers import LeftoverObject, find_leftovers


def _blocking_conditions(namespace: Json) -> dict[str, str]:
    """Return a terminating namespace's true conditions, which say what blocks its deletion: each message by type."""
    conditions = namespace.get("status", {}).get("conditions") or []
    return {entry["type"]: entry.get("message", "") for entry in conditions if entry["status"] == "True"}


def _is_there(cluster: Cluster, leftover: LeftoverObject) -> bool:
    """Return whether a leftover still exists. A run that was waiting for it may have taken its name."""
    found = cluster.find(leftover.path)
    if not found:
        return False
    if leftover.uid:
        return bool(found["metadata"]["uid"] == leftover.uid)
    return leftover.run in ("", found["metadata"].get("labels", {}).get(RUN_LABEL, leftover.run))


def _owned_namespaces(cluster: Cluster, others: Sequence[LeftoverObject]) -> dict[str, Json]:
    """Return the namespaces that these objects own and that still exist.

    Only garbage collection may delete one: while its Profile exists, the controller would create it again.
    """
    found = {}
    for leftover in others:
        name = leftover.owned_namespace
        namespace = cluster.find(f"/api/v1/namespaces/{name}") if name else None
        if namespace and any(each["uid"] == leftover.uid for each in namespace["metadata"].get("ownerReferences", [])):
            found[name] = namespace
    return found


def delete_and_wait(
    cluster: Cluster, namespaces: list[str], seconds: float, others: Sequence[LeftoverObject] = ()
) -> None:
    """Delete namespaces and other objects, and wait until they are gone."""

    def gone() -> None:
        found = {name: cluster.find(f"/api/v1/namespaces/{name}") for name in namespaces}
        found |= _owned_namespaces(cluster, others)
        terminating = {name: _blocking_conditions(namespace) for name, namespace in found.items() if namespace}
        remaining = []
        for name, conditions in terminating.items():
            remaining.append(f"{name} ({'; '.join(conditions.values())})" if conditions else name)
        for leftover in others:
            if not _is_there(cluster, leftover):
                continue
            try:
                cluster.delete(leftover.path, uid=leftover.uid)
                remaining.append(leftover.title)
            except ApiError as error:  # deleting a queue may be rejected until its workloads are gone
                remaining.append(f"{leftover.title} ({error.message})")
        if not remaining:
            return
        state = f"still terminating: {', '.join(remaining)}"
        # A namespace that is blocked only by failed discovery is empty, and waiting for it is pointless.
        blocked_by_discovery = [
            name
            for name, conditions in terminating.items()
            if list(conditions) == ["NamespaceDeletionDiscoveryFailure"]
        ]
        if len(blocked_by_discovery) == len(remaining):
            advice = (
                "Kubernetes will finish deleting the namespace once that aggregated API is available again: "
                "see `kubectl get apiservices`"
            )
            raise NotYet(state, Inconclusive(f"{state}. {advice}"))
        raise NotYet(state)

    with_events = list(namespaces)

    def pause(usual: float) -> None:
        """Use the namespace controller's delay to delete the events. It would take seconds over a run's thousand."""
        while with_events:
            with contextlib.suppress(ApiError):
                cluster.delete(f"/api/v1/namespaces/{with_events.pop()}/events")
        time.sleep(usual / 3)

    for name in namespaces:
        cluster.delete(f"/api/v1/namespaces/{name}")
        # Deleting the pods now saves time: the namespace controller starts seconds later, and requeues if it finds any.
        with contextlib.suppress(ApiError):
            cluster.delete(f"/api/v1/namespaces/{name}/pods")
    wait_for("aiconform's objects to be deleted", gone, seconds, pause=pause)


def _raise_unless_forbidden(errors: Sequence[ApiError]) -> None:
    for error in errors:
        if error.status != 403:  # a user needs no RBAC permissions for a product that the run did not use
            raise error


def clean_up_run(cluster: Cluster, run_id: str, seconds: float, config: Config | None = None) -> None:
    """Delete everything that one run created, and wait until it is gone."""
    namespaces, others, errors = find_leftovers(cluster, config or Config(), run_id)
    delete_and_wait(cluster, namespaces, seconds, others)
    _raise_unless_forbidden(errors)


def clean_up_around(
    cluster: Cluster, config: Config, run_id: str, kept_namespaces: Sequence[str], kept_paths: Collection[str]
) -> None:
    """Delete what one run created, except these namespaces and objects and what those need."""
    namespaces, found, errors = find_leftovers(cluster, config, run_id, kept_namespaces)
    # Without the PriorityClass, a kept Deployment could not replace its pods.
    others = [
        leftover
        for leftover in found
        if leftover.path not in kept_paths and not leftover.has_owner and not leftover.path.startswith(PRIORITY_CLASSES)
    ]
    for leftover in others:
        with contextlib.suppress(ApiError):  # it is tried again
            # In the foreground, a Profile's namespace would go first, and the controller would create it again.
            children_first = "/pods/" not in leftover.path and not leftover.owned_namespace
            cluster.delete(leftover.path, children_first=children_first, uid=leftover.uid)
    delete_and_wait(cluster, namespaces, config.timeouts.sweep, others)
    _raise_unless_forbidden(errors)
