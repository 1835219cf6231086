"""Tells an operator's own admission webhooks from everyone else's."""

import re

from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json
from aiconform.kube.permissions import LIST, cluster_wide

GROUP = "admissionregistration.k8s.io"
API = f"/apis/{GROUP}/v1"
PERMISSIONS = cluster_wide(GROUP, "validatingwebhookconfigurations mutatingwebhookconfigurations", LIST)


def _covers(rule: Json, group: str, plural: str) -> bool:
    wanted = {"apiGroups": {group, "*"}, "resources": {plural, "*", "*/*"}, "operations": {"CREATE", "*"}}
    return all(values & set(rule.get(key, [])) for key, values in wanted.items())


def _leads_to(cluster: Cluster, reference: Json | None, pods: list[Json]) -> bool:
    if not reference:
        return False
    service = cluster.find(f"/api/v1/namespaces/{reference['namespace']}/services/{reference['name']}")
    selector = service["spec"].get("selector", {}) if service else {}
    return bool(selector) and any(
        pod["metadata"]["namespace"] == reference["namespace"] and selector.items() <= pod["metadata"]["labels"].items()
        for pod in pods
    )


def _seeing(cluster: Cluster, pods: list[Json], group: str, plural: str, *, are_own: bool) -> list[str]:
    return [
        webhook["name"]
        for kind in ("validating", "mutating")
        for configuration in cluster.list(f"{API}/{kind}webhookconfigurations")
        for webhook in configuration.get("webhooks") or []
        if any(_covers(rule, group, plural) for rule in webhook.get("rules") or [])
        and _leads_to(cluster, webhook["clientConfig"].get("service"), pods) == are_own
    ]


def served_by(cluster: Cluster, pods: list[Json], group: str, plural: str) -> list[str]:
    """The names of the webhooks that see this resource created, and whose Service leads to these pods."""
    return _seeing(cluster, pods, group, plural, are_own=True)


def not_served_by(cluster: Cluster, pods: list[Json], group: str, plural: str) -> list[str]:
    """Names are not unique: Kueue and KubeRay each have a vraycluster.kb.io."""
    return _seeing(cluster, pods, group, plural, are_own=False)


def denying_webhook(message: str) -> str | None:
    return found[1] if (found := re.search(r'admission webhook "([^"]+)" denied the request', message)) else None


def unreachable_webhook(message: str) -> str | None:
    return found[1] if (found := re.search(r'failed calling webhook "([^"]+)"', message)) else None


def is_unanswered_by(cluster: Cluster, message: str, pods: list[Json]) -> bool:
    """Whether the webhook that a request failed to reach is one that these pods serve."""
    found = unreachable_webhook(message) and re.search(
        r'"https://(?P<name>[\w-]+)\.(?P<namespace>[\w-]+)\.svc\b', message
    )
    return _leads_to(cluster, found.groupdict() if found else None, pods)
