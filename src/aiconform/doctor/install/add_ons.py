"""Decides whether a cluster lacks a gateway, a gang scheduler or an AI operator."""

from aiconform.checks.networking.gateway_classes import API, GROUP
from aiconform.checks.preflight import Readiness
from aiconform.doctor.install.recipes import catalogue
from aiconform.doctor.install.site import ByHand, Site, Step, require_choice
from aiconform.kube import discovery
from aiconform.providers import gang, kubeflow, operators
from aiconform.providers.gang.kueue import Kueue
from aiconform.providers.operators import examples
from aiconform.providers.operators.kuberay import KubeRay
from aiconform.providers.operators.trainer import Trainer

# Traefik serves no Gateway until it can watch every one of these.
TRAEFIK_WATCHES = {
    "v1": ("GatewayClass", "Gateway", "HTTPRoute", "GRPCRoute", "TLSRoute", "BackendTLSPolicy"),
    "v1beta1": ("ReferenceGrant",),
}
NO_WEBHOOKS = "has no admission webhooks"


def _require_crds_for_traefik(site: Site) -> None:
    lacking = [
        f"{kind} {version}"
        for version, kinds in TRAEFIK_WATCHES.items()
        for kind in kinds
        if not discovery.served(site.cluster, GROUP, kind, [version])
    ]
    if lacking:
        raise ByHand(
            f"The cluster's Gateway API lacks {', '.join(lacking)}, which Traefik needs. The script does not replace "
            "CRDs that someone else manages: upgrade them to 1.5 or later, or install a gateway that fits them"
        )


def gateway(site: Site, _: Readiness) -> list[Step]:
    """Return the steps for the Gateway API and an implementation, unless the cluster has a GatewayClass."""
    settings = site.config.gateway
    has_api = site.serves(GROUP)
    has_classes = discovery.served(site.cluster, GROUP, "GatewayClass", ["v1"])
    if settings.existing or (has_classes and site.cluster.list(f"{API}/gatewayclasses")):
        return []
    for group, name in catalogue().gateway_implementations.items():
        if site.serves(group):
            crds = ""
            if not has_api:
                site.require_installable("gatewayApi")
                crds = "install the Gateway API's CRDs in the version that it supports, "
            raise ByHand(
                f"The cluster has the CRDs of {name}, so the script adds no second gateway. "
                f"To use it, {crds}turn on its Gateway API support, and give it a GatewayClass"
            )
    require_choice("gateway.className", settings.class_name, "traefik")
    steps = site.install("traefik")
    if has_api:
        _require_crds_for_traefik(site)
    return steps


def gang_scheduler(site: Site, _: Readiness) -> list[Step]:
    """Return the steps for Kueue, unless the cluster has a gang scheduler, or the config describes one."""
    if gang.installed(site.cluster, site.config):
        return []
    require_choice("use.gang", site.config.use.gang, Kueue.KEY)
    return site.install("kueue")


def operator(site: Site, result: Readiness) -> list[Step]:
    """Return the steps for Trainer, unless the cluster has an operator that could pass."""
    chosen = site.config.use.operator
    found = [each.key for each in operators.installed(site.cluster, site.config)]
    # KubeRay's chart has no webhooks to turn on, so Trainer goes beside it.
    is_stock_kuberay = found == [KubeRay.KEY] and any(NO_WEBHOOKS in problem for problem in result.problems)
    if found and not is_stock_kuberay:
        return []
    require_choice("use.operator", chosen, Trainer.KEY)
    if not chosen and not found and examples.advice(site.cluster):
        raise ByHand("To have the script add Kubeflow Trainer beside that operator, set use.operator to trainer")
    return site.install("trainer")


def training_operator(site: Site, _: Readiness) -> list[Step]:
    """Return the steps for Trainer, unless the cluster has one of Kubeflow's training operators."""
    if kubeflow.trainers(site.cluster, site.config):
        return []
    require_choice("use.training", site.config.use.training, Trainer.KEY)
    return site.install("trainer")


def node_autoscaler(site: Site, _: Readiness) -> list[Step]:
    """Raise ByHand unless the config names a node pool: an autoscaler needs the cloud's account."""
    if site.config.cluster_autoscaling:
        return []
    raise ByHand(
        "No script can set up a node autoscaler. If the platform has one, turn it on for an accelerator node pool, "
        "with room for one more node, and name that pool in the config"
    )
