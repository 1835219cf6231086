"""Reads DeviceTaintRules, by which an administrator taints DRA devices without the driver's help."""

from collections.abc import Sequence

from aiconform.inventory.offers import SliceDevice
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.dra import blocks_scheduling
from aiconform.kube.objects import Json

API = "/apis/resource.k8s.io"
VERSIONS = ("v1", "v1beta2", "v1alpha3")
PLURAL = "devicetaintrules"


def _is_served(cluster: Cluster, version: str) -> bool:
    resources = (cluster.find(f"{API}/{version}") or {}).get("resources") or []
    return any(resource["name"] == PLURAL for resource in resources)


def selectors(cluster: Cluster) -> list[Json] | None:
    """Return the device selectors of the rules that block scheduling, or None if RBAC forbids listing them."""
    for version in VERSIONS:
        try:
            specs = [rule["spec"] for rule in cluster.each(f"{API}/{version}/{PLURAL}")]
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            # The API server also answers Forbidden for a resource that it does not serve.
            if error.status == 403 and _is_served(cluster, version):
                return None
        else:
            # A rule with no selector matches no device; one with an empty selector matches all.
            chosen = [spec.get("deviceSelector") for spec in specs if blocks_scheduling(spec["taint"])]
            return [selector for selector in chosen if selector is not None]
    return []


def is_tainted(device: SliceDevice, rule_selectors: Sequence[Json]) -> bool:
    """Return whether a rule selects the device. The alpha API's class and CEL terms are assumed to match."""
    fields = {"driver": device.driver, "pool": device.pool, "device": device.name}
    return any(all(selector.get(key, value) == value for key, value in fields.items()) for selector in rule_selectors)
