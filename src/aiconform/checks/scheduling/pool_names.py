"""Tells a misspelled node pool in the config from one that is scaled to zero. No node has the label of either."""

import difflib
from collections.abc import Iterable, Sequence

from aiconform.config import ClusterAutoscaling, Config
from aiconform.inventory import spelling
from aiconform.inventory.profiles import matches_any, offered_by, profiles
from aiconform.kube import dra
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, name_of, quantity


def _labels(of_nodes: Iterable[Json]) -> list[tuple[str, str]]:
    return sorted({pair for node in of_nodes for pair in node["metadata"].get("labels", {}).items()})


def _offering(cluster: Cluster, config: Config, settings: ClusterAutoscaling, every_node: Sequence[Json]) -> list[Json]:
    """Return the nodes that offer the accelerator which the config gives for the pool."""
    offers = [
        offer
        for profile in profiles(config)
        for offer in profile.dra
        if settings.device_class == (offer.device_class or offer.driver)
        or (settings.resource and matches_any(settings.resource, profile.resources))  # DRA may back a resource
    ]
    version = dra.served_version(cluster) if offers else None
    devices = dra.published(cluster, version) if version else []
    by_dra = {device.node for offer in offers for device in offered_by(offer, devices)}
    return [
        node
        for node in every_node
        if name_of(node) in by_dra or quantity(node.get("status", {}).get("capacity", {}).get(settings.resource, "0"))
    ]


def likely_meant(
    cluster: Cluster, config: Config, settings: ClusterAutoscaling, every_node: Sequence[Json]
) -> str | None:
    """For a pool that no node is in, return the label and value of which the config's seem to be a misspelling."""
    keys = {key for key, _ in _labels(every_node)}
    if settings.label in keys:
        similar_keys = [settings.label]
    else:
        similar_keys = sorted(key for key in keys if spelling.is_same_key(settings.label, key))
    candidates = _labels(_offering(cluster, config, settings, every_node))
    for key, value in candidates:
        if key in similar_keys and spelling.is_same_name(settings.pool, value):
            return f"{key}={value}"
    if settings.label in keys:
        return None
    if similar_keys:
        return f"{similar_keys[0]}={settings.pool}"
    if settings.pool.lower() in ("true", "false") or settings.pool.isdigit():  # unrelated labels have these too
        return None
    return next((f"{key}={value}" for key, value in candidates if value == settings.pool), None)


def hint(settings: ClusterAutoscaling, every_node: Sequence[Json]) -> str:
    """Return advice that names the nearest label, although that seems to be another pool's. It may be empty."""
    pairs = _labels(every_node)
    values = [value for key, value in pairs if key == settings.label]
    if values:
        nearest = [f"{settings.label}={value}" for value in difflib.get_close_matches(settings.pool, values, 1)]
    else:
        nearest = [f"{key}={value}" for key, value in pairs if value == settings.pool]
    return f"If you meant {nearest[0]}, correct clusterAutoscaling in the config." if nearest else ""
