"""Which APIs a cluster serves. Kinds are always asked for by group, since their names collide."""

import functools
from collections.abc import Sequence

from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json


@functools.cache
def groups(cluster: Cluster) -> dict[str, list[str]]:
    """Each group's versions, the preferred one first."""
    return {group["name"]: [v["version"] for v in group["versions"]] for group in cluster.get("/apis")["groups"]}


@functools.cache
def resources(cluster: Cluster, api_version: str) -> dict[str, Json]:
    """By kind."""
    listed = (cluster.find(f"/apis/{api_version}") or {}).get("resources", [])
    return {resource["kind"]: resource for resource in listed if "/" not in resource["name"]}


def served(cluster: Cluster, group: str, kind: str, known: Sequence[str] = ()) -> str | None:
    """The apiVersion of a kind: the first of the `known` versions that serves it, or with none given, of any."""
    offered = groups(cluster).get(group, [])
    versions = (f"{group}/{version}" for version in known or offered if version in offered)
    return next((version for version in versions if kind in resources(cluster, version)), None)
