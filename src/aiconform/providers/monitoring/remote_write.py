"""Works out where to query an agent's series, from the URLs to which it writes them."""

import re
from collections.abc import Sequence
from urllib.parse import urlsplit

from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json
from aiconform.providers.monitoring import amazon, services

_NAME = "app.kubernetes.io/name"
_INSTANCE = "app.kubernetes.io/instance"
_ORIGIN = r"http://[\w.-]+(?::(?P<port>\d{1,5}))?"
# Prometheus and a single VictoriaMetrics answer queries where they take writes. A VictoriaMetrics cluster does not.
_SINGLE = re.compile(rf"{_ORIGIN}(?P<prefix>(?:/[\w.-]+)*)/api/v1/write/?", re.ASCII)
_CLUSTER = re.compile(rf"{_ORIGIN}/insert/(?P<tenant>[\w:]+)(?:/prometheus)?(?:/api/v1/write)?/?", re.ASCII)


def outline(url: str) -> str:
    """Return only as much of a URL as shows whether its store can be queried. The rest may be a credential."""
    if workspace := amazon.workspace_url(url):
        return f"{workspace.rpartition('/')[0]}/removed"
    for pattern, path in ((_CLUSTER, "/insert/0"), (_SINGLE, "/api/v1/write")):
        if pattern.fullmatch(url):
            return f"http://{urlsplit(url).netloc}{path}"
    return ""


def _vmselect(cluster: Cluster, vminsert: Json, tenant: str) -> str:
    """Return the query URL of the VictoriaMetrics cluster that has this vminsert Service, or ""."""
    metadata = vminsert["metadata"]
    selector = f"{_NAME}=vmselect,{_INSTANCE}={metadata.get('labels', {}).get(_INSTANCE, '')}"
    for service in cluster.list(f"/api/v1/namespaces/{metadata['namespace']}/services", labelSelector=selector):
        for port in service["spec"].get("ports") or []:
            if port.get("name") == "http":
                return f"{services.url_of(service, port['port'])}/select/{tenant}/prometheus"
    return ""


def _in_cluster(cluster: Cluster, url: str, namespace: str) -> str:
    service = services.at(cluster, url, namespace)
    if not service or service["metadata"].get("labels", {}).get(_NAME) == "vmagent":  # an agent only passes them on
        return ""
    if found := _CLUSTER.fullmatch(url):
        return _vmselect(cluster, service, found["tenant"])
    if found := _SINGLE.fullmatch(url):
        return services.url_of(service, int(found["port"] or 80)) + found["prefix"]
    return ""


def query_url(cluster: Cluster, destinations: Sequence[Json], namespace: str) -> str:
    """Return the query URL of one of the `remoteWrite` entries of an agent in `namespace`, or "" if none is known.

    It is only one, since series that are read from two stores would be counted twice.
    """
    urls = [destination.get("url", "") for destination in destinations]
    candidates = [*(_in_cluster(cluster, url, namespace) for url in urls), *map(amazon.workspace_url, urls)]
    return next(filter(None, candidates), "")
