"""Finds what runs have left in a cluster: the namespaces and the other objects that carry a run's label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from aiconform import rbac
from aiconform.checks.registry import cluster_kinds
from aiconform.config import Config
from aiconform.framework.labels import RUN_LABEL
from aiconform.kube import discovery
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json, name_of
from aiconform.kube.permissions import version_of
from aiconform.kube.resource import Resource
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
