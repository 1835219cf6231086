"""Removes what runs have left in a cluster: the namespaces and the other objects that carry a run's label."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from aiconform.kube import discovery
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import name_of
from aiconform.kube.wait import NotYet, wait_for
from aiconform.providers.catalog import OUTSIDE
from aiconform.providers.workspace import RUN_LABEL


@dataclass(frozen=True)
class Stray:
    """An object of ours that is cluster-wide, or in someone else's namespace."""

    title: str
    path: str


def leftovers(cluster: Cluster) -> dict[str, str]:
    """Each namespace of ours, with the id of the run that made it."""
    found = cluster.list("/api/v1/namespaces", labelSelector=RUN_LABEL)
    return {name_of(namespace): namespace["metadata"]["labels"][RUN_LABEL] for namespace in found}


def _strays_of(cluster: Cluster, group: str, kind: str, selector: str, swept: Sequence[str]) -> Iterator[Stray]:
    if version := discovery.served(cluster, group, kind):
        plural = discovery.resources(cluster, version)[kind]["name"]
        for obj in cluster.list(f"/apis/{version}/{plural}", labelSelector=selector):
            if (namespace := obj["metadata"].get("namespace")) not in swept:
                scope, where = (f"/namespaces/{namespace}", f" in namespace {namespace}") if namespace else ("", "")
                yield Stray(f"{kind}.{group} {name_of(obj)}{where}", f"/apis/{version}{scope}/{plural}/{name_of(obj)}")


def strays(cluster: Cluster, run_id: str | None, swept: Sequence[str]) -> tuple[list[Stray], list[ApiError]]:
    """Those outside the namespaces `swept`, and why some kinds could not be listed."""
    found: list[Stray] = []
    errors = []
    for group, kind in ((group, kind) for group, kinds in OUTSIDE.items() for kind in kinds):
        try:
            found += _strays_of(cluster, group, kind, f"{RUN_LABEL}={run_id}" if run_id else RUN_LABEL, swept)
        except ApiError as error:
            errors.append(error)
    return found, errors


def sweep(cluster: Cluster, namespaces: list[str], seconds: float, others: Sequence[Stray] = ()) -> None:
    def gone() -> None:
        left = [name for name in namespaces if cluster.find(f"/api/v1/namespaces/{name}")]
        for stray in (stray for stray in others if cluster.find(stray.path)):
            try:
                cluster.delete(stray.path)
                left.append(stray.title)
            except ApiError as error:  # a queue may be refused until its work is gone
                left.append(f"{stray.title} ({error.message})")
        if left:
            raise NotYet(f"still terminating: {', '.join(left)}")

    for name in namespaces:
        cluster.delete(f"/api/v1/namespaces/{name}")
        # The namespace controller starts seconds later, and takes another round if it finds pods.
        with contextlib.suppress(ApiError):
            cluster.delete(f"/api/v1/namespaces/{name}/pods")
    wait_for("the suite's objects to go", gone, seconds)


def sweep_run(cluster: Cluster, run_id: str, seconds: float) -> None:
    namespaces = [name for name, run in leftovers(cluster).items() if run == run_id]
    others, errors = strays(cluster, run_id, namespaces)
    sweep(cluster, namespaces, seconds, others)
    # A user need have no rights to a product that the run did not use.
    if error := next((error for error in errors if error.status != 403), None):
        raise error
