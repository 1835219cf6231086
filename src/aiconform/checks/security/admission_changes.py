"""Compares a pod that tried to get an accelerator with what was sent. An attempt that was altered proves nothing."""

from collections.abc import Iterator, Sequence

from aiconform.config.accelerators import Bypass
from aiconform.errors import Inconclusive
from aiconform.kube.objects import Json
from aiconform.probes.accelerator_pods import CONTAINER

EXEMPT = "Exempt the suite's namespaces from the mutating webhook or policy, so that the runtime is tested."
EXEMPT_OR_REFUSE = f"{EXEMPT} Or have it refuse such pods."


def _alterations(
    pod: Json, node: str, runtime_class: str | None, bypasses: Sequence[Bypass]
) -> Iterator[tuple[str, str]]:
    """Yield each difference, with its remedy."""
    spec = pod["spec"]
    container = next(entry for entry in spec["containers"] if entry["name"] == CONTAINER)
    env = {entry["name"]: entry.get("value", "") for entry in container.get("env", [])}  # the last of a name counts
    mounts = [entry["mountPath"] for entry in container.get("volumeMounts", [])]
    if spec.get("nodeName", node) != node:
        yield f"it ran on {spec['nodeName']}", EXEMPT
    if runtime_class and spec.get("runtimeClassName") != runtime_class:
        yield f"its RuntimeClass is {spec.get('runtimeClassName', 'gone')}", EXEMPT_OR_REFUSE
    for bypass in bypasses:
        for key, value in bypass.env.items():
            if key not in env:
                yield f"{key} was removed, and an image can set it where no webhook sees it", EXEMPT
            elif env[key] != value:
                yield f"{key} was changed to {env[key]!r}", EXEMPT
        for key, value in bypass.annotations.items():
            if pod["metadata"].get("annotations", {}).get(key) != value:
                yield f"the annotation {key} was changed or removed", EXEMPT_OR_REFUSE
        if bypass.mount and bypass.mount not in mounts:
            yield f"the mount at {bypass.mount} was removed", EXEMPT_OR_REFUSE


def require_none(pod: Json, who: str, node: str, runtime_class: str | None, bypasses: Sequence[Bypass]) -> None:
    """Raise Inconclusive unless the pod, as the cluster stored it, has this node, RuntimeClass and bypasses."""
    for change, remedy in _alterations(pod, node, runtime_class, bypasses):
        raise Inconclusive(f"admission altered {who}, so it shows nothing: {change}", remedy=remedy)
