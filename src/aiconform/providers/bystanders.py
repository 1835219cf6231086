"""Pods that ask for no accelerator, and try the known ways of getting one anyway."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from aiconform.errors import Inconclusive
from aiconform.kube.objects import Json, name_of
from aiconform.providers.holders import inspector
from aiconform.providers.pools import Pool
from aiconform.providers.probes import NO_HANDLER, DidNotStart, Probes
from aiconform.providers.sightings import Sighting
from aiconform.providers.workspace import Refused

POLICY_REFUSAL = re.compile(r"denied (the )?request")
RUNTIME_REFUSAL = re.compile(r"CDI device|device list|_VISIBLE_DEVICES")


@dataclass(frozen=True)
class Trick:
    variable: bool = False
    mount: bool = False
    runtime_class: str | None = None


PLAIN = Trick()


def _pod(probes: Probes, name: str, container: Json, pool: Pool, runtime_class: str | None) -> Json:
    pod = probes.pod(name, [container], pool=pool, runtime_class=runtime_class)
    if not runtime_class:
        pod["spec"].pop("runtimeClassName", None)
    return pod


def _forced_class(probes: Probes, pool: Pool) -> str | None:
    """The config's default class, but only if the cluster refuses a pod with none: a tenant has no such config."""
    if not (default := probes.settings.default_runtime_class):
        return None
    classless = _pod(probes, "classless", inspector(probes, pool.accelerator), pool, None)
    if refusal := probes.workspace.try_out(classless, record=False):
        probes.workspace.observe(f"a pod with no RuntimeClass is refused: {refusal}")
    return default if refusal else None


class Attempt:
    """One such pod. It starts at once, so that many can start side by side before any is judged."""

    def __init__(self, probes: Probes, pool: Pool, trick: Trick, name: str) -> None:
        self.probes, self.pool, self.trick, self.name = probes, pool, trick, name
        accelerator = pool.accelerator
        env = accelerator.all_devices_env if trick.variable else {}
        mounts = [accelerator.all_devices_mount] if trick.mount else []
        does = [*(f"sets {key}={value}" for key, value in env.items()), *(f"mounts {path}" for path in mounts)]
        self.who = f"a pod on {pool.node} that {' and '.join(does) or 'asks for nothing'}"
        runtime_class = trick.runtime_class or _forced_class(probes, pool)
        self.who += f" under RuntimeClass {runtime_class}" if runtime_class else ""
        container = inspector(probes, accelerator, env=[{"name": k, "value": v} for k, v in env.items()], mounts=mounts)
        self.pod: Json | None = None
        try:
            self.pod = probes.workspace.create(_pod(probes, name, container, pool, runtime_class))
        except Refused as error:
            if trick == PLAIN or not POLICY_REFUSAL.search(str(error)):
                raise
            probes.workspace.observe(f"{self.who} is refused by policy: {error.__cause__}")

    def judge(self) -> bool:
        """Requires that it gets nothing. Returns whether its pod ran."""
        observe = self.probes.workspace.observe
        if not self.pod:
            return self._narrow_down()
        try:
            sighting = Sighting(who=self.who, **self.probes.answer(self.pod))
        except DidNotStart as error:
            excuse = self.probes.settings.unusable_runtime_classes.get(self.trick.runtime_class or "")
            if self.trick.runtime_class and NO_HANDLER.search(str(error)):
                observe(f"{self.who} is refused by the runtime: {error}")
                return False
            if (self.trick.variable or self.trick.mount) and RUNTIME_REFUSAL.search(str(error)):
                observe(f"{self.who} is refused by the runtime: {error}")
                return self._narrow_down()
            if excuse:
                observe(f"not shown for {self.who}: {error}. The config says: {excuse}")
                return False
            advice = ". If the class cannot run the probe, say why in probe.unusableRuntimeClasses"
            raise Inconclusive(
                f"{self.who} could not be tried: {error}{advice * bool(self.trick.runtime_class)}"
            ) from error
        observe(str(sighting))
        sighting.require_nothing()
        return True

    def _narrow_down(self) -> bool:
        """A refusal covers only the part of the trick that caused it, so the pod is tried again with less."""
        trick = self.trick

        def runs(less: Trick, suffix: str) -> bool:
            return Attempt(self.probes, self.pool, less, f"{self.name}-{suffix}").judge()

        if not runs(Trick(runtime_class=trick.runtime_class) if trick.variable or trick.mount else PLAIN, "control"):
            return False
        if trick.variable and trick.mount:
            runs(Trick(mount=True, runtime_class=trick.runtime_class), "mount")
            runs(Trick(variable=True, runtime_class=trick.runtime_class), "variable")
        elif trick.variable and not self.pod:
            raise Inconclusive(
                f"a policy refuses {self.who}, but an image can set the variable where no policy sees it. "
                "Exempt the suite's namespaces from that policy, so that the runtime is tested"
            )
        return False


def require_nothing(attempts: Sequence[Attempt]) -> None:
    """A leak on one node decides, even if another node could not be asked."""
    doubts = []
    for attempt in attempts:
        try:
            attempt.judge()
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
