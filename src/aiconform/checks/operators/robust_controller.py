"""robust_controller: an AI operator runs, validates and reconciles its custom resource."""

from collections.abc import Iterator

from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import Requirement
from aiconform.config import Config
from aiconform.errors import Inconclusive
from aiconform.kube import webhooks
from aiconform.kube.client import Cluster
from aiconform.kube.objects import is_true
from aiconform.kube.permissions import Permission, for_template, in_namespace
from aiconform.providers import operators


def _preflight(preflight: Preflight, result: Readiness) -> None:
    def check() -> None:
        operator = operators.find(preflight.workspace)
        pods = operator.pods()
        if not any(is_true(pod["status"], "Ready") for pod in pods):
            raise Inconclusive(
                f"no ready pod of {operator.name} was found. "
                f"Start it, or set {operator.labels_key} in the config to the labels of its pods"
            )
        kind = operator.kind()
        group = kind["apiVersion"].split("/")[0]
        if not webhooks.served_by(preflight.cluster, pods, group, preflight.workspace.plural(kind)):
            raise Inconclusive(
                f"{operator.name} has no admission webhooks for {kind['kind']}. {operator.webhook_advice}"
            )

    preflight.require_any_product(result, operators.installed, check)


def _config_permissions(cluster: Cluster, config: Config) -> Iterator[Permission]:
    if config.operator:
        yield from for_template(cluster, config.operator.resource)


REQUIREMENT = Requirement(
    id="robust_controller",
    preflight=_preflight,
    permissions=(
        *webhooks.PERMISSIONS,
        # One child of the operator's resource is deleted, to see the operator recreate it.
        *in_namespace("batch", "jobs", ["get", "delete"]),
        *in_namespace("apps", "deployments replicasets statefulsets", ["get", "delete"]),
        *in_namespace("jobset.x-k8s.io", "jobsets", ["get", "delete"]),
    ),
    config_permissions=_config_permissions,
    providers=operators.PROVIDERS,
    installed=operators.installed,
)
