"""What `aiconform doctor` gives each requirement to look at a cluster with, and what it gets back."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from aiconform.checks import advice, profile_review
from aiconform.checks.advice import Advice
from aiconform.config import Config
from aiconform.errors import Inconclusive, Violation
from aiconform.framework.workspace import ReadOnlyWorkspace
from aiconform.inventory import detection, from_zero, nodes, profile_mistakes
from aiconform.inventory.nodes import Cause
from aiconform.inventory.pools import AllocationMode, Inventory, NodeDevices
from aiconform.kube.client import Cluster
from aiconform.providers.base import Installation
from aiconform.providers.nvidia import LikelyLeak

FindProducts = Callable[[Cluster, Config], Sequence[Installation[Any]]]
CheckRunner = Callable[[str, Callable[[], None]], None]  # given a product's name, and a check that raises Inconclusive


class NoNodeYet(Exception):
    """The rest of a preflight needs an accelerator node, and a run would first have to add one."""


@dataclass
class Readiness:
    """What a run would use for one requirement, and what stands in its way."""

    found: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    advice: list[Advice] = field(default_factory=list)
    leaks: list[LikelyLeak] = field(default_factory=list)  # warnings, which do not keep a run from giving a verdict
    product_keys: list[str] = field(default_factory=list)  # of the products that were found
    choices: list[Advice] = field(default_factory=list)  # optional settings, shown only by --print-config
    warnings: list[str] = field(default_factory=list)  # about what may be a mistake, but need not be


class Preflight:
    """A read-only view of the cluster, with the questions that several requirements ask of it."""

    def __init__(self, workspace: ReadOnlyWorkspace, check_runner: CheckRunner = lambda _, check: check()) -> None:
        """Every look at the runner's own files or credentials goes through `check_runner`, which a replay replaces."""
        self.workspace = workspace
        self.check_runner = check_runner
        self.cluster = workspace.cluster
        self.config = workspace.config
        self.inventory = functools.cache(functools.partial(detection.with_every_full_pool, self.cluster, self.config))

    def inventories(self) -> list[Inventory]:
        return list(map(self.inventory, AllocationMode))

    @functools.cached_property
    def starts_from_zero(self) -> bool:
        """Whether a run would have the autoscaler add the first accelerator node."""
        try:
            return from_zero.starts_from_zero(self.config, map(self.inventory, AllocationMode))
        except Inconclusive:  # each requirement that needs the accelerators reports it
            return False

    def stop_if_no_node_yet(self) -> None:
        if self.starts_from_zero:
            raise NoNodeYet

    def usable_pools(self, result: Readiness, *modes: AllocationMode, everywhere: bool = False) -> list[NodeDevices]:
        """Return the accelerators that are free, or raise Inconclusive and add advice.

        With `everywhere`, one node with an untolerated taint is an obstacle, even if other nodes are free.
        """
        self.stop_if_no_node_yet()
        found = list(map(self.inventory, modes))
        free = [pool for inventory in found for pool in inventory.pools if pool.free]
        result.problems += profile_review.problems(self.config, free)
        for mode, inventory in zip(modes, found, strict=True):
            if not inventory.pools:  # otherwise it is a warning
                result.problems += map(str, profile_mistakes.not_found(self.cluster, self.config, mode, inventory))
        unusable = list(dict.fromkeys(entry for inventory in found for entry in inventory.unusable_nodes))
        fixable = (Cause.UNTOLERATED_TAINT, Cause.WRONG_DEVICE_CLASS)  # in the config
        untested = [entry for entry in unusable if everywhere and entry.cause in fixable]
        zero_advice = "" if self.config.cluster_autoscaling else f". {from_zero.ADVICE}"
        if blocking := untested if free else unusable:
            result.advice += advice.tolerations(nodes.list_nodes(self.cluster), found)
            is_out_of_service = all(entry.cause in from_zero.OUT_OF_SERVICE for entry in blocking)
            raise Inconclusive("; ".join(map(str, blocking[:3])) + (zero_advice if is_out_of_service else ""))
        if not any(inventory.pools for inventory in found):
            result.advice += advice.accelerator(found)
            raise Inconclusive(
                f"no known accelerator is offered by {' or '.join(modes)}. "
                "Add an accelerator node and install its driver, or describe yours under accelerators in the config"
                + zero_advice
            )
        if not free:
            raise Inconclusive("no accelerator is free, because other workloads use them all. Free at least one")
        return free

    def review_identities(self, result: Readiness, pools: Sequence[NodeDevices]) -> None:
        """For a requirement that compares a container's device with its claim's, add the wrong attributes."""
        offers = [pool.offer for pool in pools]
        result.problems += [str(mistake) for mistake in self._wrong_attributes if mistake.offer in offers]

    @functools.cached_property
    def _wrong_attributes(self) -> list[profile_mistakes.Mistake]:
        return profile_mistakes.wrong_attributes(self.cluster, self.config)

    def profile_warnings(self) -> list[str]:
        """Return what may be a mistake in the config's accelerator profiles, and keeps no MUST from being judged."""
        pools = [pool for inventory in self.inventories() for pool in inventory.pools]
        mistakes = [mistake for mistake in self._wrong_attributes if mistake.offer not in [p.offer for p in pools]]
        for mode in AllocationMode:
            if self.inventory(mode).pools:
                mistakes += profile_mistakes.not_found(self.cluster, self.config, mode, self.inventory(mode))
        lines = [f"In the accelerator profile {mistake.accelerator.name}, {mistake.detail}" for mistake in mistakes]
        return [*lines, *profile_review.warnings(self.cluster, self.config, pools)]

    def require_any_product(self, result: Readiness, installed: FindProducts, check: Callable[[], object]) -> None:
        """Raise Inconclusive unless `check` passes for an installed product. With none, `check` runs once to say so."""
        products = installed(self.cluster, self.config)
        obstacles = []
        result.found += [f"{product.name} (stand-in)" if product.stand_in else product.name for product in products]
        result.product_keys += [product.key for product in products]
        for name in [product.name for product in products] or [""]:
            self.workspace.journal.scenario.product = name
            try:
                check()
                return
            except (Inconclusive, Violation) as obstacle:
                obstacles.append(str(obstacle))
        raise Inconclusive("; ".join(obstacles))
