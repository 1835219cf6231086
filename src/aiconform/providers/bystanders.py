"""Pods that ask for no accelerator, and try the known ways of getting one anyway."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from aiconform.errors import Inconclusive
from aiconform.kube.objects import Json, name_of
from aiconform.providers.holders import inspector
from aiconform.providers.pools import Pool
from aiconform.providers.probes import DidNotStart, Probes
from aiconform.providers.sightings import Sighting
from aiconform.providers.workspace import Refused

POLICY_REFUSAL = re.compile(r"denied (the )?request")
RUNTIME_REFUSAL = re.compile(r"no runtime for|RuntimeHandler .* not supported|CDI device|device list|_VISIBLE_DEVICES")


@dataclass(frozen=True)
class Trick:
    description: str
    variable: bool = False
    mount: bool = False
    runtime_class: str | None = None


PLAIN = Trick("that asked for nothing")


@dataclass(frozen=True)
class Attempt:
    who: str
    trick: Trick
    pod: Json


def attempt(probes: Probes, pool: Pool, trick: Trick, name: str) -> Attempt:
    accelerator, who = pool.accelerator, f"a pod on {pool.node} {trick.description}"
    env = [{"name": key, "value": value} for key, value in accelerator.all_devices_env.items() if trick.variable]
    mounts = [accelerator.all_devices_mount] if trick.mount and accelerator.all_devices_mount else []
    container = inspector(probes, accelerator, env=env, mounts=mounts)
    try:
        pod = probes.start(
            name, [container], node=pool.node, taints=accelerator.taints, runtime_class=trick.runtime_class
        )
    except Refused as error:
        if trick == PLAIN or not POLICY_REFUSAL.search(str(error)):
            raise
        # The refusal counts only if it is about the trick, so the same pod without it has to run.
        probes.workspace.observe(f"{who} is refused by policy: {error.__cause__}")
        return attempt(probes, pool, PLAIN, f"{name}-control")
    return Attempt(who, trick, pod)


def _sighting(probes: Probes, tried: Attempt) -> Sighting | None:
    try:
        return Sighting(who=tried.who, **probes.answer(tried.pod))
    except Inconclusive as error:
        excuse = probes.settings.unusable_runtime_classes.get(tried.trick.runtime_class or "")
        if isinstance(error, DidNotStart) and tried.trick != PLAIN and RUNTIME_REFUSAL.search(str(error)):
            probes.workspace.observe(f"{tried.who} is refused by the runtime: {error}")
        elif excuse:
            probes.workspace.observe(f"not shown for {tried.who}: {error}. The config says: {excuse}")
        elif tried.trick.runtime_class:
            advice = "If this class cannot run the probe, say why in probe.unusableRuntimeClasses"
            raise Inconclusive(f"{tried.who} could not be tried: {error}. {advice}") from error
        else:
            raise
    return None


def require_nothing(probes: Probes, attempts: Sequence[Attempt]) -> None:
    """A leak on one node decides, even if another node could not be asked."""
    doubts = []
    for tried in attempts:
        try:
            if sighting := _sighting(probes, tried):
                probes.workspace.observe(str(sighting))
                sighting.require_nothing()
        except Inconclusive as doubt:
            doubts.append(doubt)
    if doubts:
        raise doubts[0]


def classes_for(pool: Pool, runtime_classes: Sequence[Json]) -> list[str]:
    """The runtime classes whose pods can land on the pool's node."""
    return [
        name_of(entry)
        for entry in runtime_classes
        if entry.get("scheduling", {}).get("nodeSelector", {}).items() <= pool.node_labels.items()
    ]
