"""Removes what runs have left in a cluster. All of it is inside namespaces that carry a run's label."""

import contextlib

from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import name_of
from aiconform.kube.wait import NotYet, wait_for
from aiconform.providers.workspace import RUN_LABEL


def leftovers(cluster: Cluster) -> dict[str, str]:
    """Each namespace of ours, with the id of the run that made it."""
    found = cluster.list("/api/v1/namespaces", labelSelector=RUN_LABEL)
    return {name_of(namespace): namespace["metadata"]["labels"][RUN_LABEL] for namespace in found}


def sweep(cluster: Cluster, namespaces: list[str], seconds: float) -> None:
    def gone() -> None:
        if left := [name for name in namespaces if cluster.find(f"/api/v1/namespaces/{name}")]:
            raise NotYet(f"still terminating: {', '.join(left)}")

    for name in namespaces:
        cluster.delete(f"/api/v1/namespaces/{name}")
        # The namespace controller starts seconds later, and takes another round if it finds pods.
        with contextlib.suppress(ApiError):
            cluster.delete(f"/api/v1/namespaces/{name}/pods")
    wait_for("the suite's namespaces to go", gone, seconds)


def sweep_run(cluster: Cluster, run_id: str, seconds: float) -> None:
    sweep(cluster, [name for name, run in leftovers(cluster).items() if run == run_id], seconds)
