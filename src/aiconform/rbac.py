"""The RBAC permissions that a run needs on one cluster. `doctor` checks them, and `setup` grants them.

Each requirement and each provider declares its own. This adds those that every run needs.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from aiconform.checks.registry import REQUIREMENTS
from aiconform.config import Config, images
from aiconform.framework import network_policies
from aiconform.kube import discovery
from aiconform.kube.client import Cluster
from aiconform.kube.permissions import (
    LIST,
    MANAGE,
    MANAGE_AND_PATCH,
    READ,
    Permission,
    cluster_wide,
    in_namespace,
    is_served,
)
from aiconform.probes import preemption
from aiconform.providers import kubeflow_profile

EVERY_RUN = [
    *in_namespace("", "pods", MANAGE_AND_PATCH),
    *in_namespace("", "pods", ["watch"], optional=True),  # without it, a run polls
    *in_namespace("", "configmaps services", MANAGE),
    *in_namespace("", "pods/log serviceaccounts namespaces", ["get"]),
    *in_namespace("", "events", LIST),
    *in_namespace("", "limitranges resourcequotas", LIST, optional=True),
    *cluster_wide("", "nodes services", READ),
    *cluster_wide("", "pods", LIST),
    *cluster_wide("", "namespaces", ["get"], name="kube-system", optional=True),  # its UID identifies the cluster
    *network_policies.PERMISSIONS,
    *preemption.PERMISSIONS,
]


def _merged(by_requirement: Iterable[tuple[str, Permission]]) -> list[Permission]:
    """Return each permission once, with the ids of the requirements that need it."""
    ids = defaultdict(list)
    for requirement, permission in by_requirement:
        ids[permission].append(requirement)
    return [replace(permission, requirements=tuple(dict.fromkeys(ids[permission]))) for permission in ids]


def declared(config: Config) -> list[Permission]:
    """Return every built-in permission, whether or not a cluster serves its API. Those in the namespace come first."""
    own = _merged(
        (requirement.id, permission)
        for requirement in REQUIREMENTS.values()
        for permission in requirement.all_permissions(config)
    )
    permissions = [*EVERY_RUN, *own, *kubeflow_profile.permissions(config)]
    return sorted(permissions, key=lambda permission: not permission.in_namespace)


def _from_config(cluster: Cluster, config: Config) -> list[Permission]:
    """Return the permissions that are needed because of what the config says."""
    requirements = REQUIREMENTS.values()
    return _merged((each.id, found) for each in requirements for found in each.config_permissions(cluster, config))


def described(cluster: Cluster, config: Config) -> Iterator[Permission]:
    """Yield the permissions to create the objects that the config describes."""
    return (permission for permission in _from_config(cluster, config) if permission.may_leave_objects)


def _applies(cluster: Cluster, permission: Permission) -> bool:
    """Return whether a permission is needed here: the cluster serves its resource, and any API it depends on."""
    group, _, resource = permission.only_with.partition("/")
    if group and group not in discovery.groups(cluster):
        return False
    if resource and not is_served(cluster, group, resource):
        return False
    return is_served(cluster, permission.group, permission.resource)


def needed(cluster: Cluster, config: Config) -> list[Permission]:
    """Return the permissions that a run of every requirement needs on this cluster."""
    permissions = [] if config.namespace else cluster_wide("", "namespaces", MANAGE)
    permissions += [permission for permission in declared(config) if _applies(cluster, permission)]
    permissions += _from_config(cluster, config)
    # Image pull secrets in other namespaces are copied into the run's.
    copied = [(home, name) for home, name in images.pull_secrets(config) if home not in ("", config.namespace)]
    for home, name in copied:
        permissions += cluster_wide("", "secrets", ["get"], name=name, home=home)
    if copied:
        permissions += in_namespace("", "secrets", MANAGE)
    return permissions
