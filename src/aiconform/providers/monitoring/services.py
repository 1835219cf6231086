"""Finds the Service or the pod that a URL names."""

import contextlib
import re
from urllib.parse import urlsplit

from aiconform.framework.network_policies import Connection, Peer
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json, label_selector, name_of

_SERVICE_HOST = re.compile(r"(?P<name>[a-z][a-z0-9-]*)(?:\.(?P<namespace>[a-z0-9-]+)(?:\.svc(?:\..*)?)?)?")


def at(cluster: Cluster, url: str, namespace: str = "") -> Json | None:
    """Return the Service that a pod in `namespace` reaches at this URL, or None if the URL names no Service."""
    with contextlib.suppress(ApiError, ValueError):
        host = _SERVICE_HOST.fullmatch(urlsplit(url).hostname or "")
        if host and port_of(url) and (home := host["namespace"] or namespace):
            return cluster.find(f"/api/v1/namespaces/{home}/services/{host['name']}")
    return None


def url_of(service: Json, port: int) -> str:
    return f"http://{name_of(service)}.{service['metadata']['namespace']}.svc:{port}"


def port_of(url: str) -> int:
    """Return a URL's port, or its scheme's default. Raise ValueError if it is out of range."""
    parts = urlsplit(url)
    return parts.port or (443 if parts.scheme == "https" else 80)


def pods_of(cluster: Cluster, service: Json) -> list[Json]:
    """Return the pods that a Service selects."""
    labels = service["spec"].get("selector")
    if not labels:
        return []
    path = f"/api/v1/namespaces/{service['metadata']['namespace']}/pods"
    return cluster.list(path, labelSelector=label_selector(labels))


def _target_port(cluster: Cluster, service: Json, port: int) -> int | None:
    """Return the pods' own port behind a Service's port, or None if that is unknown."""
    entry: Json = next((each for each in service["spec"].get("ports") or [] if each["port"] == port), {})
    target = entry.get("targetPort", port)
    if isinstance(target, int):
        return target
    containers = (container for pod in pods_of(cluster, service) for container in pod["spec"]["containers"])
    declared = (each for container in containers for each in container.get("ports") or [])
    return next((each["containerPort"] for each in declared if each.get("name") == target), None)


def connection(cluster: Cluster, client: Peer, url: str, title: str) -> Connection:
    """Return the connection that a pod makes to this URL. `title` names the server in messages."""
    port = port_of(url)
    with contextlib.suppress(ApiError):
        if service := at(cluster, url):
            return Connection(client, Peer.of(service, title), _target_port(cluster, service, port), uses_dns=True)
        address = f"status.podIP={urlsplit(url).hostname},status.phase=Running"
        if pods := cluster.list("/api/v1/pods", fieldSelector=address):
            metadata = pods[0]["metadata"]
            return Connection(client, Peer(title, metadata["namespace"], metadata.get("labels", {}), pods[0]), port)
    return Connection(client, Peer(title), port)
