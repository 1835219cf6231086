"""advanced_inference_ingress: a Gateway routes to InferencePools by model and by load."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator

from aiconform.checks.networking import (
    gateway_classes,
    gateway_fallback,
    gateway_manifest,
    gateways,
    inference_pool,
    pickers,
)
from aiconform.checks.networking.picker_copy import PickerCopy
from aiconform.checks.networking.picker_search import FoundPicker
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


def _picker_to_copy(preflight: Preflight, result: Readiness, pickers_found: list[FoundPicker]) -> FoundPicker:
    """Return the picker that a run would copy, and warn of what would keep it from failing.

    A snapshot keeps no flags or config, which may hold credentials. So every look at them goes through
    `check_runner`, whose outcome it does keep.
    """
    plan = functools.cache(lambda: pickers.to_copy(preflight.workspace)[0])

    def problem(key: str, find: Callable[[PickerCopy], str]) -> str:
        def check() -> None:
            if (chosen := plan()) and (text := find(chosen)):
                raise Inconclusive(text)

        try:
            preflight.check_runner(key, check)
        except Inconclusive as error:
            return str(error)
        return ""

    def is_chosen(found: FoundPicker) -> bool:
        return not problem(str(found), lambda chosen: "" if chosen.source == str(found) else "another is preferred")

    if refusal := problem("copying an endpoint picker", lambda _: ""):
        raise Inconclusive(refusal)
    if doubts := problem("the copy of an endpoint picker", lambda chosen: "; ".join(chosen.doubts)):
        result.warnings.append(f"The copy of the endpoint picker can pass, but cannot fail: {doubts}.")
    return next(filter(is_chosen, pickers_found))


def _preflight(preflight: Preflight, result: Readiness) -> None:
    workspace = copy.copy(preflight.workspace)  # prepare() replaces its config, which other requirements share
    inference_pool.prepare(workspace)
    search = pickers.search(workspace.cluster, workspace.config)
    copied = []
    if search.pickers:
        found = _picker_to_copy(preflight, result, search.pickers)
        images = " and ".join(container["image"] for container in found.pod_spec["containers"])
        copied.append(f"a copy of {found}, with the flags and config that it has for {images}")
        if found.gateways:
            gateway_fallback.adopt_class(workspace, found.gateways[0]["spec"]["gatewayClassName"], {})
    else:
        result.warnings += [f"No endpoint picker is copied: {line}." for line in search.dead_ends[:1]]
    result.found += [f"InferencePool, with the gateway {name}" for name in gateways.candidates(workspace)] + copied


def _costs(config: Config) -> Iterator[str]:
    ingress = config.inference_ingress
    settings = ingress.gateway or config.gateway
    if not ingress.picker and not ingress.built_in_picker:
        own_gateway = "" if settings.existing or settings.class_name else ", behind a Gateway of their own"
        whose = "; it may be a tenant's image, so set inferenceIngress.copyPickerFrom on a shared cluster"
        yield (
            f"run copies of the platform's endpoint picker, if it finds one{own_gateway}"
            f"{'' if ingress.copy_picker_from else whose}"
        )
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
