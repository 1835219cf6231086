"""Asks the API server whether a collector's ServiceAccount may discover pods in the test namespace."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from aiconform.framework.workspace import Workspace
from aiconform.kube.client import ApiError
from aiconform.kube.permissions import cluster_wide

REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
PERMISSIONS = cluster_wide("authorization.k8s.io", "subjectaccessreviews", ["create"], optional=True)


@dataclass(frozen=True)
class ServiceAccount:
    """The identity with which a collector reads the Kubernetes API."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}:{self.name}"


def cannot_list(workspace: Workspace, account: ServiceAccount, resources: Sequence[str]) -> list[str]:
    """Return the resources, named as kubectl does, that the account may not list in the test namespace.

    The list is empty if aiconform may not ask.
    """
    subject = {
        "user": f"system:serviceaccount:{account}",
        "groups": ["system:serviceaccounts", f"system:serviceaccounts:{account.namespace}", "system:authenticated"],
    }
    denied = []
    for resource in resources:
        plural, _, group = resource.partition(".")
        attributes = {"verb": "list", "group": group, "resource": plural, "namespace": workspace.namespace}
        try:
            review = workspace.cluster.create(
                REVIEWS, {"metadata": {}, "spec": subject | {"resourceAttributes": attributes}}
            )
        except ApiError:
            return []
        if not review["status"]["allowed"]:
            denied.append(resource)
    return denied


def how_to_grant(workspace: Workspace, account: ServiceAccount, resources: Sequence[str]) -> str:
    """Return the commands that let the account discover the test pods."""
    namespace = workspace.config.namespace or "aiconform"
    # Nothing validates the name in a collector's spec, and a tenant may have written it.
    name = shlex.quote(f"{account.name}-discovery")
    subject = shlex.quote(str(account))
    commands = (
        f"kubectl -n {namespace} create role {name} --verb=get,list,watch --resource={','.join(resources)} && "
        f"kubectl -n {namespace} create rolebinding {name} --role={name} --serviceaccount={subject}"
    )
    if workspace.config.namespace:
        return f"Give it a Role and a RoleBinding there: {commands}"
    return (
        "Each run makes a new namespace, so either grant that with a ClusterRole, or set namespace: aiconform in the "
        f"config and give it a Role and a RoleBinding there: kubectl create namespace aiconform; {commands}"
    )
