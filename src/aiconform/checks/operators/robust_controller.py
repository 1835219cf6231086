"""robust_controller: an AI operator runs, validates and reconciles its custom resource."""

from collections.abc import Iterator

from aiconform.checks.operators import reported_status, validation
from aiconform.checks.operators.owners import group_of
from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import ACCELERATOR_PERMISSIONS, Requirement
from aiconform.config import Config
from aiconform.errors import Inconclusive
from aiconform.inventory.pools import AllocationMode
from aiconform.kube import webhooks
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, is_true
from aiconform.kube.permissions import Permission, for_template, in_namespace, is_served
from aiconform.providers import operators
from aiconform.providers.operators import Configured, Operator, examples


def advice_without_webhooks(operator: Operator) -> str:
    """Return what to do about an operator that has no webhooks, including the cluster's other operators to try."""
    sentences = [operator.webhook_advice]
    if not isinstance(operator, Configured):
        if operator.workspace.config.use.operator:
            sentences.append("Another operator is tried only if use.operator is removed from the config")
        sentences.append(examples.advice(operator.workspace.cluster))
    return ". ".join(filter(None, sentences))


def _require_selected(preflight: Preflight, own: list[Json]) -> None:
    """Raise Inconclusive if none of a described operator's webhooks is called in the namespace of a run."""
    name = preflight.config.namespace
    namespace = preflight.cluster.find(f"/api/v1/namespaces/{name}") if name else None
    namespace = namespace or {"metadata": {"name": name or "aiconform-<run id>"}}
    if all(validation.excluding_webhook([webhook], namespace) for webhook in own):
        raise Inconclusive(
            f"the namespaceSelector of the operator's webhook {own[0]['name']} leaves out namespace "
            f"{namespace['metadata']['name']}. Set namespace in the config to one that it selects"
        )


def _preflight(preflight: Preflight, result: Readiness) -> None:
    def check() -> None:
        operator = operators.find(preflight.workspace)
        kind = operator.kind()
        plural = preflight.workspace.plural(kind)  # first, since it says so if the CRD is missing
        pods = operator.pods()
        if not pods:
            raise Inconclusive(
                f"no ready pod of {operator.name} was found. If its pods are stopped, start them. "
                f"{operator.hidden_pods_advice}"
            )
        if not any(is_true(pod["status"], "Ready") for pod in pods):
            raise Inconclusive(f"no ready pod of {operator.name} was found. Look for the cause in its pods' logs")
        own = webhooks.entries_served_by(preflight.cluster, pods, group_of(kind), plural)
        if not own:
            raise Inconclusive(
                f"{operator.name} has no admission webhooks for {kind['kind']}. {advice_without_webhooks(operator)}"
            )
        if isinstance(operator, Configured):
            _require_selected(preflight, own)
            if operator.settings.ready:
                reported_status.require_no_default(preflight.workspace, kind, operator.settings.ready)
            if operator.settings.needs_accelerators:
                preflight.usable_pools(result, *AllocationMode)

    preflight.require_any_product(result, operators.installed, check)


def _config_permissions(cluster: Cluster, config: Config) -> Iterator[Permission]:
    if not config.operator:
        return
    for permission in for_template(cluster, config.operator.resource):
        yield permission
        if config.operator.ready:
            yield from reported_status.crd_permissions(permission.group, permission.resource)
    if config.operator.needs_accelerators:  # only to count the devices, since the operator requests them
        to_read = (each for each in ACCELERATOR_PERMISSIONS if not each.in_namespace)
        yield from (each for each in to_read if is_served(cluster, each.group, each.resource))


def _costs(config: Config) -> Iterator[str]:
    settings = config.operator
    if not settings or not settings.ready or config.use.operator:
        return
    yield (
        f"create the {settings.resource['kind']} of operator.resource three times, and wait up to "
        f"{settings.ready.seconds:g} s for each; the operator decides which images, models and nodes that takes"
    )
    if settings.needs_accelerators:
        yield f"reserve all the free accelerators of one node for each {settings.resource['kind']}"


REQUIREMENT = Requirement(
    id="robust_controller",
    preflight=_preflight,
    permissions=(
        *webhooks.PERMISSIONS,
        # One child of the operator's resource is deleted, to see the operator recreate it.
        *in_namespace("batch", "jobs", ["get", "delete"]),
        *in_namespace("apps", "deployments replicasets statefulsets", ["get", "delete"]),
        *in_namespace("apps", "daemonsets", ["get", "delete"], optional=True),
        *in_namespace("jobset.x-k8s.io", "jobsets", ["get", "delete"]),
    ),
    config_permissions=_config_permissions,
    providers=operators.PROVIDERS,
    installed=operators.installed,
    costs=_costs,
    config_needs_accelerators=lambda config: bool(config.operator and config.operator.needs_accelerators),
)
