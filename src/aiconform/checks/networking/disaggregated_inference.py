"""disaggregated_inference: prefill and decode run on separate instances."""

from collections.abc import Iterator

from aiconform.checks.networking import prefill_decode
from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import ACCELERATOR_PERMISSIONS, Requirement, Start
from aiconform.config import Config, headers
from aiconform.kube import discovery
from aiconform.kube.client import Cluster
from aiconform.kube.permissions import MANAGE, Permission, cluster_wide, in_namespace


def _preflight(preflight: Preflight, result: Readiness) -> None:
    instances = prefill_decode.PrefillDecode(preflight.workspace).instances()
    result.found += [f"{len(pods)} {phase} pod(s)" for phase, pods in instances.items()]


def _costs(config: Config) -> Iterator[str]:
    if settings := config.disaggregated_inference:
        scaling = ", and temporarily add one prefill replica and one decode replica" if settings.may_scale else ""
        yield f"send two completion requests to {settings.url}{scaling}"


def _config_permissions(cluster: Cluster, config: Config) -> Iterator[Permission]:
    """Yield the permissions for the Secret of the request headers, and to scale the workloads if that is allowed."""
    settings = config.disaggregated_inference
    if settings and headers.literal(settings.headers):
        yield from in_namespace("", "secrets", MANAGE)
    if not settings or not settings.may_scale:
        return
    for workload in filter(None, (settings.prefill.workload, settings.decode.workload)):
        if kind := discovery.resources(cluster, workload.api_version).get(workload.kind):
            group = workload.api_version.partition("/")[0]
            scale = f"{kind['name']}/scale"
            yield from cluster_wide(group, scale, ["get", "patch"], name=workload.name, home=settings.namespace)


REQUIREMENT = Requirement(
    id="disaggregated_inference",
    preflight=_preflight,
    permissions=ACCELERATOR_PERMISSIONS,
    config_permissions=_config_permissions,
    costs=_costs,
    config_needs_accelerators=lambda config: bool((settings := config.disaggregated_inference) and settings.may_scale),
    start=Start.LAST,
    seconds=120,
)
