"""Removes what runs have left in a cluster: the namespaces and the other objects that carry a run's label."""

import contextlib
import time
from collections.abc import Iterator, Sequence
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
from aiconform.kube.wait import NotYet, wait_for

Place = tuple[str, str, str]  # a group, a resource, and a namespace or none


@dataclass(frozen=True)
class LeftoverObject:
    """An object of ours that is cluster-wide, or in someone else's namespace."""

    title: str
    path: str
    run: str = ""


def _run_of(obj: Json) -> str:
    return str(obj["metadata"]["labels"][RUN_LABEL])


def run_namespaces(cluster: Cluster) -> dict[str, str]:
    """Each namespace of ours, with the id of the run that made it."""
    found = cluster.list("/api/v1/namespaces", labelSelector=RUN_LABEL)
    return {name_of(namespace): _run_of(namespace) for namespace in found}


def _strays_of(
    cluster: Cluster, group: str, kind: str, selector: str, swept: Sequence[str]
) -> Iterator[LeftoverObject]:
    if version := discovery.served(cluster, group, kind):
        plural = discovery.resources(cluster, version)[kind]["name"]
        for obj in cluster.list(f"/apis/{version}/{plural}", labelSelector=selector):
            if (namespace := obj["metadata"].get("namespace")) not in swept:
                scope, where = (f"/namespaces/{namespace}", f" in namespace {namespace}") if namespace else ("", "")
                path = f"/apis/{version}{scope}/{plural}/{name_of(obj)}"
                yield LeftoverObject(f"{kind}.{group} {name_of(obj)}{where}", path, _run_of(obj))


def objects_outside_namespaces(
    cluster: Cluster, run_id: str | None, swept: Sequence[str]
) -> tuple[list[LeftoverObject], list[ApiError]]:
    """Those outside the namespaces `swept`, and why some kinds could not be listed."""
    found: list[LeftoverObject] = []
    errors = []
    for group, kind in cluster_kinds():
        try:
            found += _strays_of(cluster, group, kind, f"{RUN_LABEL}={run_id}" if run_id else RUN_LABEL, swept)
        except ApiError as error:
            errors.append(error)
    return found, errors


def _kinds_in(cluster: Cluster, config: Config, namespace: str) -> set[Place]:
    """For a namespace that stays: every kind that a run may create there."""
    made = (permission for permission in rbac.needed(cluster, config) if "create" in permission.verbs)
    return {(permission.group, permission.resource, namespace) for permission in made if permission.in_namespace}


def _strays_among(
    cluster: Cluster, run_id: str | None, kinds: set[Place]
) -> tuple[list[LeftoverObject], list[ApiError]]:
    found, errors, selector = [], [], f"{RUN_LABEL}={run_id}" if run_id else RUN_LABEL
    for group, plural, home in sorted(kinds, reverse=True):  # pods after their owners, which would replace them
        try:
            scope, where = (f"/namespaces/{home}", f" in namespace {home}") if home else ("", "")
            path = f"/{'apis' if group else 'api'}/{version_of(cluster, group, plural)}{scope}/{plural}"
            for obj in cluster.list(path, labelSelector=selector):
                found.append(LeftoverObject(f"{plural}/{name_of(obj)}{where}", f"{path}/{name_of(obj)}", _run_of(obj)))
        except ApiError as error:
            errors.append(error)
    return found, errors


def find_leftovers(
    cluster: Cluster, config: Config, run_id: str | None, lent: Sequence[str] = ()
) -> tuple[list[str], list[LeftoverObject], list[ApiError]]:
    """The namespaces and other objects of one run or of all, and where it could not look.

    `lent` are namespaces that runs may have used, besides those that the config names.
    """
    namespaces, errors = [], []
    try:
        namespaces = [name for name, run in run_namespaces(cluster).items() if run_id in (None, run)]
    except ApiError as error:
        if not config.namespace:
            raise
        errors.append(error)
    kinds: set[Place] = set()
    try:
        kinds |= {(r.group, r.resource, r.home) for r in rbac.described(cluster, config) if not r.in_namespace}
    except ApiError as error:
        errors.append(error)
    for name in {config.namespace or "", config.kubeflow.namespace, *lent} - {"", *namespaces}:
        try:
            if cluster.find(f"/api/v1/namespaces/{name}"):
                kinds |= _kinds_in(cluster, config, name)
        except ApiError as error:
            errors.append(error)
    searches = [objects_outside_namespaces(cluster, run_id, namespaces), _strays_among(cluster, run_id, kinds)]
    others = {stray.path: stray for found, _ in reversed(searches) for stray in found}
    return namespaces, list(others.values()), errors + [error for _, more in searches for error in more]


def of_other_runs(cluster: Cluster, config: Config, run_id: str) -> dict[str, list[str]]:
    """By run, what it has in the cluster."""
    namespaces, others, _ = find_leftovers(cluster, config, None)
    runs = run_namespaces(cluster) if namespaces else {}
    found = [*((run, f"namespace {name}") for name, run in runs.items()), *((o.run, o.title) for o in others)]
    return {run: [title for whose, title in found if whose == run] for run, _ in found if run != run_id}


def _obstacles(namespace: Json) -> dict[str, str]:
    conditions = namespace.get("status", {}).get("conditions") or []
    return {entry["type"]: entry.get("message", "") for entry in conditions if entry["status"] == "True"}


def delete_and_wait(
    cluster: Cluster, namespaces: list[str], seconds: float, others: Sequence[LeftoverObject] = ()
) -> None:
    def gone() -> None:
        found = {name: cluster.find(f"/api/v1/namespaces/{name}") for name in namespaces}
        stuck = {name: _obstacles(namespace) for name, namespace in found.items() if namespace}
        left = [name + f" ({'; '.join(why.values())})" * bool(why) for name, why in stuck.items()]
        for stray in (stray for stray in others if cluster.find(stray.path)):
            try:
                cluster.delete(stray.path)
                left.append(stray.title)
            except ApiError as error:  # a queue may be refused until its work is gone
                left.append(f"{stray.title} ({error.message})")
        if left:
            said = f"still terminating: {', '.join(left)}"
            # Such a namespace is empty, and goes by itself once the API that is down is back.
            is_futile = sum(list(why) == ["NamespaceDeletionDiscoveryFailure"] for why in stuck.values()) == len(left)
            advice = "It goes by itself once that aggregated API is back: see `kubectl get apiservices`"
            raise NotYet(said, Inconclusive(f"{said}. {advice}") if is_futile else None)

    for name in namespaces:
        cluster.delete(f"/api/v1/namespaces/{name}")
        # The namespace controller starts seconds later, and takes another round if it finds pods.
        with contextlib.suppress(ApiError):
            cluster.delete(f"/api/v1/namespaces/{name}/pods")
    wait_for("the suite's objects to go", gone, seconds, pause=lambda usual: time.sleep(usual / 2))


def clean_up_run(cluster: Cluster, run_id: str, seconds: float, config: Config | None = None) -> None:
    namespaces, others, errors = find_leftovers(cluster, config or Config(), run_id)
    delete_and_wait(cluster, namespaces, seconds, others)
    # A user need have no permissions to a product that the run did not use.
    if error := next((error for error in errors if error.status != 403), None):
        raise error
