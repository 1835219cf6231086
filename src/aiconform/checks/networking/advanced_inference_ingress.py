"""advanced_inference_ingress: a Gateway routes to InferencePools by model and by load."""

import copy
from collections.abc import Iterator

from aiconform.checks.networking import gateway_manifest, gateways, inference_pool
from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import Requirement
from aiconform.config import Config
from aiconform.kube.client import Cluster
from aiconform.kube.permissions import (
    MANAGE,
    Permission,
    for_template,
    in_namespace,
)


def _preflight(preflight: Preflight, result: Readiness) -> None:
    workspace = copy.copy(preflight.workspace)  # prepare() replaces its config, which other requirements share
    inference_pool.prepare(workspace)
    result.found += [f"InferencePool, with the gateway {name}" for name in gateways.candidates(workspace)]


def _costs(config: Config) -> Iterator[str]:
    settings = config.inference_ingress.gateway or config.gateway
    if settings.existing:
        return
    if settings != config.gateway:
        yield "create a Gateway for InferencePools, which may create a load balancer"
    else:
        yield gateways.COST
    if not settings.class_name:
        yield gateways.FALLBACK_COST
        yield "create a Gateway of the next GatewayClass if one rejects InferencePools, and have at most two at a time"


def _config_permissions(cluster: Cluster, config: Config) -> Iterator[Permission]:
    """Yield the RBAC permissions needed to create the endpoint picker and the certificate that the config names."""
    yield from gateway_manifest.certificate_permissions(
        config.inference_ingress.gateway or config.gateway, config.namespace
    )
    for template in config.inference_ingress.picker:
        yield from for_template(cluster, template)


REQUIREMENT = Requirement(
    id="advanced_inference_ingress",
    preflight=_preflight,
    permissions=(*gateways.PERMISSIONS, *in_namespace(inference_pool.GROUP, "inferencepools", MANAGE)),
    config_permissions=_config_permissions,
    costs=_costs,
    seconds=120,
)
