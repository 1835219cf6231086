"""Removes what runs have left in a cluster: the namespaces and the other objects that carry a run's label."""

import contextlib
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from aiconform import rbac
from aiconform.checks.registry import cluster_kinds
from aiconform.config import Config
from aiconform.errors import Inconclusive
from aiconform.framework.labels import RUN_LABEL
from aiconform.kube import discovery
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json, name_of
from aiconform.kube.permissions import version_of
from aiconform.kube.resource import Resource
from aiconform.kube.wait import NotYet, wait_for
from aiconform.probes.preemption import PRIORITY_CLASSES
from aiconform.providers import kubeflow_profile

Place = tuple[str, str, str]  # an API group, a plural, and a namespace ("" for cluster-wide)


@dataclass(frozen=True)
class LeftoverObject:
    """An object that a run created, and that is cluster-scoped or in a namespace that the run does not own."""

    title: str
    path: str
    run: str = ""
    has_owner: bool = False  # it is garbage-collected with another object, as a Deployment's pod is
    uid: str = ""  # if it is set, no other object of the same name is deleted
    owned_namespace: str = ""  # a namespace that is garbage-collected with it


def _run_of(obj: Json) -> str:
    return str(obj["metadata"]["labels"][RUN_LABEL])


def _leftover(title: str, path: str, obj: Json) -> LeftoverObject:
    has_owner = any(owner["kind"] != "Namespace" for owner in obj["metadata"].get("ownerReferences", []))
    return LeftoverObject(title, path, _run_of(obj), has_owner)


def run_namespaces(cluster: Cluster) -> dict[str, str]:
    """Return each namespace that aiconform created, with the id of its run."""
    found = cluster.list("/api/v1/namespaces", labelSelector=RUN_LABEL)
    return {name_of(namespace): _run_of(namespace) for namespace in found}


def profiles(cluster: Cluster, selector: str) -> list[LeftoverObject]:
    """Return the Kubeflow Profiles that match a label selector."""
    resource = kubeflow_profile.served(cluster)
    if not resource:
        return []
    return [
        LeftoverObject(
            f"Profile {name_of(profile)} and its namespace",
            resource.path(name_of(profile)),
            profile["metadata"]["labels"].get(RUN_LABEL, ""),
            uid=profile["metadata"]["uid"],
            owned_namespace=name_of(profile),
        )
        for profile in cluster.list(resource.collection(), labelSelector=selector)
    ]


def _run_selector(run_id: str | None) -> str:
    """Return the label selector for one run's objects, or for those of all runs."""
    return f"{RUN_LABEL}={run_id}" if run_id else RUN_LABEL


def _leftovers_of_kind(
    cluster: Cluster, group: str, kind: str, selector: str, except_in: Sequence[str]
) -> Iterator[LeftoverObject]:
    """Yield the objects of a kind that match the selector, except those in the given namespaces."""
    version = discovery.served(cluster, group, kind)
    if not version:
        return
    resource = Resource.of(version, discovery.resources(cluster, version)[kind]["name"])
    for obj in cluster.list(resource.collection(), labelSelector=selector):
        name = name_of(obj)
        namespace = obj["metadata"].get("namespace")
        if namespace not in except_in:
            where = f" in namespace {namespace}" if namespace else ""
            yield _leftover(f"{kind}.{group} {name}{where}", resource.path(name, namespace), obj)


def objects_outside_namespaces(
    cluster: Cluster, run_id: str | None, swept: Sequence[str]
) -> tuple[list[LeftoverObject], list[ApiError]]:
    """Return the leftovers outside the namespaces `swept`, and the errors for kinds that could not be listed."""
    found: list[LeftoverObject] = []
    errors = []
    for group, kind in cluster_kinds():
        try:
            found += _leftovers_of_kind(cluster, group, kind, _run_selector(run_id), swept)
        except ApiError as error:
            errors.append(error)
    return found, errors


def _kinds_in(cluster: Cluster, config: Config, namespace: str) -> set[Place]:
    """Return every resource that a run may create in a namespace that will not be deleted."""
    creatable = (permission for permission in rbac.needed(cluster, config) if permission.may_leave_objects)
    return {(permission.group, permission.resource, namespace) for permission in creatable if permission.in_namespace}


def _leftovers_in(
    cluster: Cluster, run_id: str | None, places: set[Place]
) -> tuple[list[LeftoverObject], list[ApiError]]:
    """Return the leftovers in these places, and the errors for those that could not be listed."""
    found = []
    errors = []
    for group, plural, namespace in sorted(places, reverse=True):  # pods after their owners, which would replace them
        where = f" in namespace {namespace}" if namespace else ""
        try:
            version = version_of(cluster, group, plural)
            if not version:
                raise ApiError(f"listing {plural}.{group}", 404, "the cluster does not serve this kind of object")
            resource = Resource.of(version, plural)
            for obj in cluster.list(resource.collection(namespace), labelSelector=_run_selector(run_id)):
                name = name_of(obj)
                found.append(_leftover(f"{plural}/{name}{where}", resource.path(name, namespace), obj))
        except ApiError as error:
            errors.append(error)
    return found, errors


def find_leftovers(
    cluster: Cluster, config: Config, run_id: str | None, lent: Sequence[str] = ()
) -> tuple[list[str], list[LeftoverObject], list[ApiError]]:
    """Return the namespaces and other objects of one run or of all, and the errors from lists that failed.

    `lent` are namespaces to look into and not to delete, besides those that the config names.
    """
    namespaces = []
    errors = []
    try:
        namespaces = [
            name for name, run in run_namespaces(cluster).items() if run_id in (None, run) and name not in lent
        ]
    except ApiError as error:
        if not config.namespace:
            raise
        errors.append(error)
    kinds: set[Place] = set()
    try:
        kinds |= {
            (permission.group, permission.resource, permission.home)
            for permission in rbac.described(cluster, config)
            if not permission.in_namespace
        }
    except ApiError as error:
        errors.append(error)
    for name in {config.namespace or "", config.kubeflow.namespace, *lent} - {"", *namespaces}:
        try:
            if cluster.find(f"/api/v1/namespaces/{name}"):
                kinds |= _kinds_in(cluster, config, name)
        except ApiError as error:
            errors.append(error)
    own_profiles = []
    try:
        own_profiles = [each for each in profiles(cluster, _run_selector(run_id)) if each.owned_namespace not in lent]
    except ApiError as error:
        errors.append(error)
    outside, outside_errors = objects_outside_namespaces(cluster, run_id, namespaces)
    listed, listed_errors = _leftovers_in(cluster, run_id, kinds)
    by_path = {leftover.path: leftover for leftover in [*listed, *outside, *own_profiles]}
    return namespaces, list(by_path.values()), [*errors, *outside_errors, *listed_errors]


def of_other_runs(cluster: Cluster, config: Config, run_id: str) -> dict[str, list[str]]:
    """Return, for each run but this one, the titles of the objects that it has in the cluster."""
    namespaces, others, _ = find_leftovers(cluster, config, None)
    titles: dict[str, list[str]] = {}
    if namespaces:
        for name, run in run_namespaces(cluster).items():
            titles.setdefault(run, []).append(f"namespace {name}")
    for leftover in others:
        titles.setdefault(leftover.run, []).append(leftover.title)
    titles.pop(run_id, None)
    return titles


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
