"""Distinguishes an operator's own admission webhooks from all others."""

import re

from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json
from aiconform.kube.permissions import LIST, cluster_wide

GROUP = "admissionregistration.k8s.io"
API = f"/apis/{GROUP}/v1"
PERMISSIONS = cluster_wide(GROUP, "validatingwebhookconfigurations mutatingwebhookconfigurations", LIST)


def _covers(rule: Json, group: str, plural: str) -> bool:
    """Return whether a webhook's rule matches the creation of a resource."""
    wanted = {"apiGroups": {group, "*"}, "resources": {plural, "*", "*/*"}, "operations": {"CREATE", "*"}}
    return all(values & set(rule.get(key, [])) for key, values in wanted.items())


def _service_selects(cluster: Cluster, reference: Json | None, pods: list[Json]) -> bool:
    """Return whether the referenced Service selects any of these pods."""
    if not reference:
        return False
    service = cluster.find(f"/api/v1/namespaces/{reference['namespace']}/services/{reference['name']}")
    selector = service["spec"].get("selector", {}) if service else {}
    return bool(selector) and any(
        pod["metadata"]["namespace"] == reference["namespace"] and selector.items() <= pod["metadata"]["labels"].items()
        for pod in pods
    )


def _matching_webhooks(cluster: Cluster, pods: list[Json], group: str, plural: str, *, are_own: bool) -> list[Json]:
    """Return the webhooks called when a resource is created: those that `pods` serve, or else all the others."""
    found = []
    for kind in ("validating", "mutating"):
        for configuration in cluster.list(f"{API}/{kind}webhookconfigurations"):
            for webhook in configuration.get("webhooks") or []:
                if not any(_covers(rule, group, plural) for rule in webhook.get("rules") or []):
                    continue
                if _service_selects(cluster, webhook["clientConfig"].get("service"), pods) == are_own:
                    found.append(webhook)
    return found


def entries_served_by(cluster: Cluster, pods: list[Json], group: str, plural: str) -> list[Json]:
    """Return the webhooks that are called when this resource is created, and that these pods serve."""
    return _matching_webhooks(cluster, pods, group, plural, are_own=True)


def served_by(cluster: Cluster, pods: list[Json], group: str, plural: str) -> list[str]:
    """Return the names of the webhooks that are called when this resource is created, and that these pods serve."""
    return [webhook["name"] for webhook in entries_served_by(cluster, pods, group, plural)]


def not_served_by(cluster: Cluster, pods: list[Json], group: str, plural: str) -> list[str]:
    """Return the names of the other webhooks that are called when this resource is created.

    A name can be in both lists: Kueue and KubeRay each have a vraycluster.kb.io.
    """
    return [webhook["name"] for webhook in _matching_webhooks(cluster, pods, group, plural, are_own=False)]


def denying_webhook(message: str) -> str | None:
    """Return the webhook that an API error names as having denied the request, if any."""
    found = re.search(r'admission webhook "([^"]+)" denied the request', message)
    return found[1] if found else None


def unreachable_webhook(message: str) -> str | None:
    """Return the webhook that an API error names as unreachable, if any."""
    found = re.search(r'failed calling webhook "([^"]+)"', message)
    return found[1] if found else None


def is_unanswered_by(cluster: Cluster, message: str, pods: list[Json]) -> bool:
    """Return whether an API error is about an unreachable webhook that these pods serve."""
    if not unreachable_webhook(message):
        return False
    service = re.search(r'"https://(?P<name>[\w-]+)\.(?P<namespace>[\w-]+)\.svc\b', message)
    return _service_selects(cluster, service.groupdict() if service else None, pods)
