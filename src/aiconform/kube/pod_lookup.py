"""Finds a few of an add-on's own pods, to learn which images it runs."""

import re
from collections.abc import Iterable

from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json

MOST_PODS = 20  # a DaemonSet has one on every node
_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?")


def matching(cluster: Cluster, selectors: Iterable[str], namespace: str = "") -> list[Json]:
    """Return some running pods for the first label selector that matches any. By default, look in all namespaces."""
    path = f"/api/v1/namespaces/{namespace}/pods" if namespace else "/api/v1/pods"
    for selector in filter(None, selectors):
        page = cluster.get(path, labelSelector=selector, fieldSelector="status.phase=Running", limit=str(MOST_PODS))
        if page["items"]:
            return list(page["items"])
    return []


def by_app_name(*names: str) -> list[str]:
    """Return the selectors for pods that have one of these names in the usual labels."""
    valid = ",".join(name for name in dict.fromkeys(names) if _LABEL_VALUE.fullmatch(name))
    return [f"{key} in ({valid})" for key in ("app.kubernetes.io/name", "app") if valid]
