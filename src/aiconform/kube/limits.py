"""Sizes the requests and limits of aiconform's containers to fit a namespace's LimitRanges and ResourceQuotas."""

import copy
import math
import re
from collections.abc import Collection, Iterator
from decimal import Decimal

from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json, amount

# The request and the smallest limit to set, where a namespace requires one that a container lacks.
FALLBACK_REQUEST_AND_LIMIT = {
    "cpu": ("10m", "250m"),
    "memory": ("32Mi", "256Mi"),
    "ephemeral-storage": ("16Mi", "256Mi"),
}
_TRANSIENT = re.compile(r"status unknown for quota|fulfilled on resourcequotas|exceeded quota: .* used: \S*=[1-9]")


def is_transient_quota_error(refusal: str) -> bool:
    """Return whether a quota rejected an object only because the quota is new, had a write conflict, or is in use."""
    return bool(_TRANSIENT.search(refusal))


def container_lists(node: object) -> Iterator[list[Json]]:
    """Yield the containers and init containers of every pod spec in an object, at any depth."""
    if isinstance(node, dict) and isinstance(node.get("containers"), list):
        yield [*node["containers"], *(node.get("initContainers") or [])]
    elif isinstance(node, dict | list):
        children = node.values() if isinstance(node, dict) else node
        for child in children:
            yield from container_lists(child)


def _unit(name: str) -> Decimal:
    """Return the smallest amount of a resource: a millicore, or a byte."""
    return Decimal("0.001") if name == "cpu" else Decimal(1)


def _as_quantity(name: str, value: Decimal) -> str:
    """Format an amount of a resource as a quantity, rounding up."""
    suffix = "m" if name == "cpu" else ""
    return f"{math.ceil(value / _unit(name))}{suffix}"


def _fit(resources: Json, name: str, ranges: list[Json], counted: set[str], container_count: int) -> None:
    """Set one container's request and limit for the resource `name`, in place, if the namespace constrains it."""

    def bounds(key: str) -> list[Decimal]:
        values = []
        for entry in ranges:
            if name not in entry.get(key, {}):
                continue
            value = amount(entry[key][name])
            if entry["type"] == "Pod" and key == "max":  # divide it among the containers, rounding down
                value = value // _unit(name) // container_count * _unit(name)
            values.append(value)
        return values

    minimums = bounds("min")
    maximums = bounds("max")
    ratios = bounds("maxLimitRequestRatio")
    defaults = bounds("default")
    needs_limit = maximums or ratios or defaults or f"limits.{name}" in counted
    if not (needs_limit or minimums or counted & {name, f"requests.{name}"}):
        return
    fallback_request, fallback_limit = FALLBACK_REQUEST_AND_LIMIT[name]
    own_request = amount(resources["requests"].get(name, fallback_request))
    request = max([own_request, *minimums])
    if name in resources["limits"] or needs_limit:
        # The namespace's default limit may be too small to run in, or so large that few pods fit the quota.
        usable_defaults = [default for default in defaults if default >= 10 * own_request]
        enough = min([max(amount(fallback_limit), 10 * own_request), *usable_defaults])
        wanted = amount(resources["limits"][name]) if name in resources["limits"] else enough
        # Less CPU only slows a container. Much less memory gets it OOM-killed, and an admission denial is clearer.
        floor = wanted / 2 if name == "memory" else 0
        limit = max(min([wanted, *maximums]), request, floor)
        request = max([request, *(limit / ratio for ratio in ratios)])
        resources["limits"][name] = _as_quantity(name, Decimal(limit))
    resources["requests"][name] = _as_quantity(name, request)


def fit_to_limits(obj: Json, ranges: list[Json], counted: Collection[str]) -> Json:
    """Return a copy of an object with its containers sized to fit.

    `ranges` are the LimitRanges' entries, and `counted` the resources that the quotas name.
    """
    obj = copy.deepcopy(obj)
    ranges = [entry for entry in ranges if entry["type"] in ("Container", "Pod")]
    for containers in container_lists(obj):
        for container in containers:
            if {"requests", "limits"} <= container.get("resources", {}).keys():  # only aiconform's own set both
                for name in FALLBACK_REQUEST_AND_LIMIT:
                    _fit(container["resources"], name, ranges, set(counted), len(containers))
    return obj


def read_limits(cluster: Cluster, namespace: str) -> tuple[list[Json], list[str]]:
    """Return a namespace's LimitRange entries, and the resources that its quotas name.

    A policy engine may add more a moment after the namespace is created.
    """

    def specs(plural: str) -> list[Json]:
        try:
            return [entry["spec"] for entry in cluster.list(f"/api/v1/namespaces/{namespace}/{plural}")]
        except ApiError as error:
            if error.status != 403:  # go on without the permission: admission will say if a pod does not fit
                raise
            return []

    ranges = [entry for spec in specs("limitranges") for entry in spec.get("limits") or []]
    return ranges, [name for spec in specs("resourcequotas") for name in spec.get("hard", {})]


def fit_to_namespace(cluster: Cluster, namespace: str, obj: Json) -> Json:
    """Return an object sized to fit the namespace's current LimitRanges and quotas."""
    return fit_to_limits(obj, *read_limits(cluster, namespace)) if any(container_lists(obj)) else obj
