"""The cluster that a script is for, and the rules that keep a recipe from installing over what is there."""

import functools
from dataclasses import dataclass, field
from typing import Any

from aiconform.config import Accelerator, Config
from aiconform.doctor.install.recipes import Platform, Recipe, catalogue
from aiconform.inventory import detection, nodes, profiles
from aiconform.inventory.pools import AllocationMode, Inventory
from aiconform.kube import discovery, dra
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, name_of


class ByHand(Exception):
    """No script should do this. The message says what to do."""


@dataclass(frozen=True)
class Step:
    """A recipe to run, and the facts about the cluster that its values need."""

    key: str
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def recipe(self) -> Recipe:
        return catalogue().recipes[self.key]


class Site:
    """A read-only view of a cluster. A failed read raises Inconclusive, so it is never taken for an absent product."""

    def __init__(self, cluster: Cluster, version: str, config: Config) -> None:
        self.cluster = cluster
        self.version = version
        self.config = config

    def serves(self, group: str) -> bool:
        return group in discovery.groups(self.cluster)

    @functools.cached_property
    def nodes(self) -> list[Json]:
        return list(nodes.list_nodes(self.cluster))

    def dra_objects(self, plural: str) -> list[Json]:
        version = dra.served_version(self.cluster)
        return list(dra.each(self.cluster, version, plural)) if version else []

    @functools.cached_property
    def offering(self) -> dict[str, Accelerator]:
        """The profile of each node that advertises a known accelerator. Unlike an inventory, it reads no pods."""
        known = profiles.profiles(self.config)
        by_driver = {offer.driver: profile for profile in reversed(known) for offer in profiles.offers_of(profile)}
        found = {}
        for entry in self.dra_objects("resourceslices"):
            if profile := by_driver.get(entry["spec"]["driver"]):
                found[entry["spec"].get("nodeName", "")] = profile
        for node in self.nodes:
            for resource, count in node["status"].get("capacity", {}).items():
                if "/" in resource and count != "0" and (profile := profiles.with_resource(known, resource)):
                    found[name_of(node)] = profile
        return found

    @functools.cached_property
    def inventories(self) -> list[Inventory]:
        return [detection.with_every_full_pool(self.cluster, self.config, mode) for mode in AllocationMode]

    def _is(self, platform: Platform) -> bool:
        if platform.version:
            return platform.version in self.version
        if platform.node_label:
            return any(platform.node_label in node["metadata"].get("labels", {}) for node in self.nodes)
        if platform.os_image:
            return any(
                platform.os_image in node["status"].get("nodeInfo", {}).get("osImage", "") for node in self.nodes
            )
        return self.serves(platform.api_group)

    def _sign_of(self, recipe: Recipe) -> str:
        """Return what shows that the cluster has a product, or a part of it. Return "" if nothing does."""
        for group in filter(self.serves, recipe.api_groups):
            return f"the API group {group}"
        for selector in recipe.pods:
            for pod in self.cluster.list("/api/v1/pods", labelSelector=selector):
                return f"the pod {pod['metadata']['namespace']}/{name_of(pod)}"
        return ""

    def require_installable(self, key: str) -> None:
        """Raise ByHand if the platform has its own way to get a product, or if a part of the product is there."""
        recipe = catalogue().recipes[key]
        for name, advice in recipe.instead.items():
            if self._is(catalogue().platforms[name]):
                raise ByHand(advice)
        if sign := self._sign_of(recipe):
            raise ByHand(
                f"The script does not install {recipe.name}, because the cluster already has {sign}. "
                "Complete or repair that installation, or remove it and print the script again"
            )

    def install(self, key: str, **facts: Any) -> list[Step]:
        """Return the steps that install a product, and whatever it needs that the cluster lacks. Or raise ByHand."""
        self.require_installable(key)
        recipes = catalogue().recipes
        lacking = [need for need in recipes[key].needs if not self._sign_of(recipes[need])]
        return [*(step for need in lacking for step in self.install(need)), Step(key, facts)]


def require_choice(setting: str, chosen: str | None, key: str) -> None:
    """Raise ByHand if the config chooses another product than the one that the script would install."""
    if chosen not in (None, key):
        raise ByHand(f"The config sets {setting} to {chosen}, and the script can install only {key} for it")
