"""Finds which APIs a cluster serves. A kind is always looked up with its group, since kind names are not unique."""

import functools
from collections.abc import Sequence

from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json


@functools.cache
def groups(cluster: Cluster) -> dict[str, list[str]]:
    """Return each API group's versions, the preferred one first."""
    return {group["name"]: [v["version"] for v in group["versions"]] for group in cluster.get("/apis")["groups"]}


@functools.cache
def resources(cluster: Cluster, api_version: str) -> dict[str, Json]:
    """Return the resources of an apiVersion by kind, without subresources."""
    listed = (cluster.find(f"/apis/{api_version}") or {}).get("resources") or []
    return {resource["kind"]: resource for resource in listed if "/" not in resource["name"]}


def served(cluster: Cluster, group: str, kind: str, known: Sequence[str] = ()) -> str | None:
    """Return the apiVersion that serves a kind, or None. If `known` is given, try only those versions, in order."""
    available = groups(cluster).get(group, [])
    versions = (f"{group}/{version}" for version in known or available if version in available)
    return next((version for version in versions if kind in resources(cluster, version)), None)
