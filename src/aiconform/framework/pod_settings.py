"""Puts the config's probe.labels, probe.annotations and probe.resources into the objects that a run creates."""

import copy
import re

from aiconform.config import Probe
from aiconform.kube.limits import container_lists
from aiconform.kube.objects import Json, amount

# The suite's pods are small and short-lived, so a node autoscaler would readily evict them to remove their node.
NO_EVICTION = {"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
_MENTIONS = {
    "probe.labels": re.compile(r"labels?\b", re.IGNORECASE),
    "probe.annotations": re.compile(r"annotations?\b", re.IGNORECASE),
    "probe.resources": re.compile(r"\b(limits?|requests|cpu|memory|ephemeral-storage)\b", re.IGNORECASE),
}
_NOT_A_POLICY = re.compile(
    r"exceeded quota|usage per (Container|Pod)|cannot create resource|Invalid value|unknown field"
)


def annotations(settings: Probe) -> dict[str, str]:
    """Return the annotations of every pod. An empty value in the config leaves out one of the default ones."""
    merged = NO_EVICTION | settings.annotations
    return {key: value for key, value in merged.items() if value or key not in NO_EVICTION}


def probe_resources(settings: Probe, defaults: Json, needed_limits: dict[str, str]) -> Json:
    """Return a probe container's resources: the config's over the defaults, with limits of at least those needed."""
    wanted_requests = settings.resources.requests.by_name()
    wanted_limits = settings.resources.limits.by_name()
    requests = defaults["requests"] | wanted_requests
    limits = defaults["limits"] | wanted_limits
    for name in requests.keys() & limits.keys():
        if amount(requests[name]) > amount(limits[name]):  # the default gives way
            requests[name] = limits[name] = (wanted_requests | wanted_limits)[name]
    for name, needed in needed_limits.items():
        if name in limits and amount(limits[name]) >= amount(needed):
            continue
        if name in wanted_limits and name in requests and amount(requests[name]) == amount(limits[name]):
            requests[name] = needed  # a policy may require that they are equal
        limits[name] = needed
    return defaults | {"requests": requests, "limits": limits}


def _add_missing_resources(settings: Probe, container: Json) -> None:
    """Give a container the config's requests and limits for which it has none of its own."""
    for key, other, bound in (("requests", "limits", min), ("limits", "requests", max)):
        for name, wanted in getattr(settings.resources, key).by_name().items():
            resources = container.setdefault("resources", {})
            opposite = resources.get(other, {}).get(name, wanted)
            resources.setdefault(key, {}).setdefault(name, bound(wanted, str(opposite), key=amount))


def _add_metadata(node: Json, **defaults: dict[str, str]) -> None:
    for key, entries in defaults.items():
        if entries:
            metadata = node["metadata"] = dict(node.get("metadata") or {})
            metadata[key] = entries | (metadata.get(key) or {})


def _apply(settings: Probe, node: object, key: str = "") -> None:
    """Change each pod spec under `node` in place, and the metadata of all that encloses one."""
    if isinstance(node, list):
        for item in node:
            _apply(settings, item)
    if not isinstance(node, dict) or not any(container_lists(node)):
        return
    if isinstance(node.get("containers"), list):
        for container in [*node["containers"], *(node.get("initContainers") or [])]:
            _add_missing_resources(settings, container)
        return
    # A custom resource's schema may have no metadata at this place, and would then reject it.
    is_asked_for = (settings.labels or settings.annotations) and (key == "template" or "apiVersion" in node)
    if "metadata" in node or is_asked_for:
        is_pod = isinstance(node.get("spec"), dict) and "containers" in node["spec"]
        of_workload = {key: value for key, value in settings.annotations.items() if key not in NO_EVICTION}
        _add_metadata(node, labels=settings.labels, annotations=annotations(settings) if is_pod else of_workload)
    for child_key, child in node.items():
        _apply(settings, child, child_key)


def applied(settings: Probe, obj: Json) -> Json:
    """Return a copy of an object with the settings added, also to its pod templates. Its own values win."""
    obj = copy.deepcopy(obj)
    _add_metadata(obj, labels=settings.labels)
    _apply(settings, obj)
    return obj


def without_metadata(settings: Probe, obj: Json) -> Json:
    """Return a copy of an object without the config's labels and annotations."""
    obj = copy.deepcopy(obj)
    for key, configured in (("labels", settings.labels), ("annotations", settings.annotations)):
        for name in configured:
            obj["metadata"].get(key, {}).pop(name, None)
    return obj


def hint(denial: str, obj: Json | None = None) -> str:
    """Return a sentence to append to an admission denial, with the config key that may satisfy the policy, or "".

    `obj` is the rejected object. Without it, that is taken to be a pod.
    """
    if _NOT_A_POLICY.search(denial):
        return ""
    keys = [key for key, pattern in _MENTIONS.items() if pattern.search(denial)]
    if obj and obj["kind"] == "Namespace":
        return ". Create a namespace that meets the policy, and set namespace in the config" if keys else ""
    if obj and not any(container_lists(obj)):
        keys = [key for key in keys if key == "probe.labels"]
    elif forbidden := [key for key in NO_EVICTION if key.rpartition("/")[2] in denial]:
        return f'. To leave out the annotation {forbidden[0]}, set it to "" under probe.annotations in the config'
    return f". To add what the policy requires, set {' or '.join(keys)} in the config" if keys else ""
