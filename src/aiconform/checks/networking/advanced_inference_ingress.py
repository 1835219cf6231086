"""advanced_inference_ingress: a Gateway routes to InferencePools by model and by load."""

import contextlib
import copy
from collections.abc import Iterator

from aiconform.checks.networking import (
    gateway_classes,
    gateway_fallback,
    gateway_manifest,
    gateways,
    inference_pool,
    pickers,
)
from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import Requirement
from aiconform.config import Config
from aiconform.errors import Inconclusive
from aiconform.kube.client import Cluster
from aiconform.kube.permissions import (
    LIST,
    MANAGE,
    Permission,
    cluster_wide,
    for_template,
    in_namespace,
)


def _preflight(preflight: Preflight, result: Readiness) -> None:
    workspace = copy.copy(preflight.workspace)  # prepare() replaces its config, which other requirements share
    inference_pool.prepare(workspace)
    found = pickers.search(workspace.cluster, workspace.config)

    def look() -> None:
        picker, dead_ends = pickers.to_copy(workspace)
        gateway_fallback.adopt_class(workspace, picker)
        result.found += [f"InferencePool, with the gateway {name}" for name in gateways.candidates(workspace)]
        result.warnings += [f"No picker is copied, since {line}" for line in dead_ends[:1]]
        if picker:
            result.found.append(f"for each pool {picker}")
            result.warnings += [
                f"If traffic ignores load, the verdict is inconclusive, since {each}" for each in picker.doubts
            ]

    result.found += map(str, found.pickers)
    if found.pickers:  # a snapshot keeps no arguments or config, which may hold credentials, but only the outcome
        preflight.check_runner(pickers.PICKER, look)
    else:
        look()


def _costs(config: Config) -> Iterator[str]:
    ingress = config.inference_ingress
    settings = ingress.gateway or config.gateway
    if not ingress.picker and not ingress.built_in_picker:
        own_gateway = (
            "" if settings.existing or settings.class_name else ", behind another Gateway, of its pool's class"
        )
        yield f"run copies of the platform's endpoint picker if it finds one{own_gateway}"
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
    """Yield the RBAC permissions needed to create the config's certificate and picker, or to copy a picker."""
    yield from gateway_manifest.certificate_permissions(
        config.inference_ingress.gateway or config.gateway, config.namespace
    )
    for template in config.inference_ingress.picker:
        yield from for_template(cluster, template)
    with contextlib.suppress(Inconclusive):  # the preflight reports it, and other requirements need their permissions
        yield from pickers.permissions_to_copy(cluster, pickers.search(cluster, config))


REQUIREMENT = Requirement(
    id="advanced_inference_ingress",
    preflight=_preflight,
    permissions=(
        *gateways.PERMISSIONS,
        *in_namespace(inference_pool.GROUP, "inferencepools", MANAGE),
        *cluster_wide(inference_pool.GROUP, "inferencepools", LIST, optional=True),
        *cluster_wide(gateway_classes.GROUP, "httproutes", LIST, optional=True, only_with=inference_pool.GROUP),
    ),
    config_permissions=_config_permissions,
    costs=_costs,
    seconds=120,
)
