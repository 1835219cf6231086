"""Detects that admission mutated a pod that tries a bypass. Such a pod proves nothing about the runtime."""

from collections.abc import Iterator, Sequence

from aiconform.config.accelerators import Bypass
from aiconform.errors import Inconclusive
from aiconform.kube.objects import Json
from aiconform.probes.accelerator_pods import CONTAINER

EXEMPT = "Exempt the suite's namespaces from the mutating webhook or policy, so that the runtime is tested."
EXEMPT_OR_REFUSE = f"{EXEMPT} Or make it reject such pods, and not mutate them."


def _mutations(
    pod: Json, node: str, runtime_class: str | None, bypasses: Sequence[Bypass]
) -> Iterator[tuple[str, str]]:
    """Yield each difference between the stored pod and the submitted one, with its remedy."""
    spec = pod["spec"]
    container = next(entry for entry in spec["containers"] if entry["name"] == CONTAINER)
    env = {entry["name"]: entry.get("value", "") for entry in container.get("env", [])}  # the last duplicate wins
    mounts = [entry["mountPath"] for entry in container.get("volumeMounts", [])]
    if spec.get("nodeName", node) != node:
        yield f"it ran on {spec['nodeName']} instead of {node}", EXEMPT
    if runtime_class and spec.get("runtimeClassName") != runtime_class:
        yield (
            f"its RuntimeClass is {spec.get('runtimeClassName', 'unset')} instead of {runtime_class}",
            EXEMPT_OR_REFUSE,
        )
    for bypass in bypasses:
        for key, value in bypass.env.items():
            if key not in env:
                yield f"the variable {key} was removed, and an image can set it where no webhook sees it", EXEMPT
            elif env[key] != value:
                yield f"the variable {key} was changed to {env[key]!r}", EXEMPT
        for key, value in bypass.annotations.items():
            if pod["metadata"].get("annotations", {}).get(key) != value:
                yield f"the annotation {key} was changed or removed", EXEMPT_OR_REFUSE
        if bypass.mount and bypass.mount not in mounts:
            yield f"the mount at {bypass.mount} was removed", EXEMPT_OR_REFUSE


def require_unmutated(pod: Json, who: str, node: str, runtime_class: str | None, bypasses: Sequence[Bypass]) -> None:
    """Raise Inconclusive unless the pod, as the cluster stored it, has this node, RuntimeClass and bypasses."""
    for change, remedy in _mutations(pod, node, runtime_class, bypasses):
        raise Inconclusive(f"admission mutated {who}, so isolation was not tested: {change}", remedy=remedy)
