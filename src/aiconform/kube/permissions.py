"""RBAC permissions: how one is declared, and asking the API server whether the user has it."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from aiconform.kube import discovery
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json

READ = ("get", "list")
LIST = ("list",)
MANAGE = ("get", "list", "create", "delete")
MANAGE_AND_PATCH = ("get", "list", "create", "patch", "delete")
REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


@dataclass(frozen=True)
class Permission:
    """Verbs on one resource, as in a rule of a Role."""

    group: str
    resource: str
    verbs: tuple[str, ...]
    in_namespace: bool  # the run's own; otherwise everywhere, or in `home`
    requirements: tuple[str, ...] = ()  # none for all
    optional: bool = False
    name: str = ""
    home: str = ""
    only_with: str = ""  # an API group without which it is not needed

    @property
    def title(self) -> str:
        return f"{self.resource}{'.' * bool(self.group)}{self.group}{f' {self.name}' if self.name else ''}"


def in_namespace(group: str, resources: str, verbs: Sequence[str], **options: Any) -> list[Permission]:
    """Declare permissions in the run's namespace. `resources` are plurals, separated by spaces."""
    return [Permission(group, resource, tuple(verbs), True, **options) for resource in resources.split()]


def cluster_wide(group: str, resources: str, verbs: Sequence[str], **options: Any) -> list[Permission]:
    """Declare permissions in all namespaces, or on cluster-scoped resources."""
    return [Permission(group, resource, tuple(verbs), False, **options) for resource in resources.split()]


def for_template(cluster: Cluster, template: object, verbs: Sequence[str] = MANAGE) -> list[Permission]:
    """Return the permission to create an object that the config describes. None is needed if its kind is unknown."""
    if not isinstance(template, dict):
        return []
    group = template["apiVersion"].rpartition("/")[0]
    kind = template["kind"]
    core: dict[str, Json] = {kind: {"name": f"{kind.lower()}s", "namespaced": True}}
    if not (found := (discovery.resources(cluster, template["apiVersion"]) if group else core).get(kind)):
        return []
    namespace = template.get("metadata", {}).get("namespace", "$namespace") if found["namespaced"] else ""
    if namespace == "$namespace":
        return in_namespace(group, found["name"], verbs)
    return cluster_wide(group, found["name"], verbs, home=namespace)


def version_of(cluster: Cluster, group: str, plural: str) -> str | None:
    """The apiVersion that serves a resource."""
    versions = (f"{group}/{version}" for version in discovery.groups(cluster).get(group, []))
    served = (v for v in versions if any(r["name"] == plural for r in discovery.resources(cluster, v).values()))
    return next(served, None) if group else "v1"


def is_served(cluster: Cluster, group: str, plural: str) -> bool:
    try:
        # A metrics API has a resource only while the metric is there.
        return group in discovery.groups(cluster) if "metrics" in group else bool(version_of(cluster, group, plural))
    except ApiError:  # it is there, and broken
        return True


def missing(cluster: Cluster, permissions: Sequence[Permission], namespace: str | None) -> list[tuple[str, Permission]]:
    """Each verb that the server says is not allowed. A review is a question, and stores nothing."""

    def allows(**attributes: str) -> bool:
        review = {"metadata": {}, "spec": {"resourceAttributes": attributes}}
        return bool(cluster.create(REVIEWS, review)["status"]["allowed"])

    def lacks(question: tuple[str, Permission]) -> bool:
        verb, permission = question
        resource, _, subresource = permission.resource.partition("/")
        where = (namespace or "") if permission.in_namespace else permission.home
        return not allows(
            verb=verb,
            group=permission.group,
            resource=resource,
            subresource=subresource,
            name=permission.name,
            namespace=where,
        )

    if allows(verb="*", group="*", resource="*"):
        return []
    questions = [(verb, permission) for permission in permissions for verb in permission.verbs]
    with ThreadPoolExecutor(8) as pool:
        return [question for question, lacked in zip(questions, pool.map(lacks, questions), strict=True) if lacked]
