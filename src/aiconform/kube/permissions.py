"""Declares RBAC permissions, and asks the API server whether the user has them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from aiconform.kube import discovery
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import core_resource

READ = ("get", "list")
LIST = ("list",)
MANAGE = ("get", "list", "create", "delete")
MANAGE_AND_PATCH = (*MANAGE, "patch")
REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


@dataclass(frozen=True)
class Permission:
    """Verbs on one resource, as in a rule of a Role."""

    group: str
    resource: str
    verbs: tuple[str, ...]
    in_namespace: bool  # in the run's namespace; otherwise in `home`, or cluster-wide if that is empty
    requirements: tuple[str, ...] = ()  # the requirements that need it; empty means all
    optional: bool = False
    name: str = ""  # limits it to one object, like resourceNames
    home: str = ""
    only_with: str = ""  # an API group, or a group/resource, without which it is not needed

    @property
    def may_leave_objects(self) -> bool:
        """Whether cleanup has to look for what was created with it. A review or an exec is created, and not stored."""
        return "*" in self.verbs or {"create", "list"} <= set(self.verbs)

    @property
    def title(self) -> str:
        """The resource as kubectl names it, such as "jobs.batch", followed by the object's name if there is one."""
        resource = f"{self.resource}.{self.group}" if self.group else self.resource
        return f"{resource} {self.name}" if self.name else resource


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
    core = {kind: core_resource(kind)}
    resources = discovery.resources(cluster, template["apiVersion"]) if group else core
    found = resources.get(kind)
    if not found:
        return []
    namespace = template.get("metadata", {}).get("namespace", "$namespace") if found["namespaced"] else ""
    if namespace == "$namespace":
        return in_namespace(group, found["name"], verbs)
    return cluster_wide(group, found["name"], verbs, home=namespace)


def version_of(cluster: Cluster, group: str, plural: str) -> str | None:
    """Return the first apiVersion of a group that serves a resource, or None."""
    versions = discovery.groups(cluster).get(group, [])
    if not group:
        return "v1"
    for version in versions:
        api_version = f"{group}/{version}"
        if any(resource["name"] == plural for resource in discovery.resources(cluster, api_version).values()):
            return api_version
    return None


def is_served(cluster: Cluster, group: str, plural: str) -> bool:
    """Return whether the cluster serves a resource. An API that is registered but failing counts as served."""
    try:
        if "metrics" in group:  # a metrics API lists a resource only while the metric exists
            return group in discovery.groups(cluster)
        return bool(version_of(cluster, group, plural))
    except ApiError:
        return True


def missing(cluster: Cluster, permissions: Sequence[Permission], namespace: str | None) -> list[tuple[str, Permission]]:
    """Return each verb that the user lacks, with its permission. The SelfSubjectAccessReviews store nothing."""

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
