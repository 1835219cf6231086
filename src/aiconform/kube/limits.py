"""Fits the suite's containers to a namespace's LimitRanges and ResourceQuotas."""

import copy
import math
import re
from collections.abc import Collection, Iterator
from decimal import Decimal

from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json, amount

# The least that is asked for, and the least limit that is set, where a namespace wants one that a container lacks.
FALLBACK_REQUEST_AND_LIMIT = {
    "cpu": ("10m", "250m"),
    "memory": ("32Mi", "256Mi"),
    "ephemeral-storage": ("16Mi", "256Mi"),
}
_BUSY = re.compile(r"status unknown for quota|fulfilled on resourcequotas|exceeded quota: .* used: \S*=[1-9]")


def is_transient_quota_error(refusal: str) -> bool:
    """Whether a quota refused only because it is new, contended, or in use."""
    return bool(_BUSY.search(refusal))


def container_lists(node: object) -> Iterator[list[Json]]:
    """Those of every pod spec in an object, wherever its kind keeps them."""
    if isinstance(node, dict) and isinstance(node.get("containers"), list):
        yield node["containers"]
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from container_lists(child)


def _step(name: str) -> Decimal:
    return Decimal("0.001") if name == "cpu" else Decimal(1)


def _text(name: str, value: Decimal) -> str:
    step = _step(name)
    return f"{math.ceil(value / step)}{'m' * (step < 1)}"


def _fit(resources: Json, name: str, ranges: list[Json], counted: set[str], neighbours: int) -> None:
    def bounds(key: str) -> list[Decimal]:
        given = [(amount(entry[key][name]), entry["type"]) for entry in ranges if name in entry.get(key, {})]
        step = _step(name)  # a pod's maximum is shared out, rounding down
        return [value // step // neighbours * step if (kind, key) == ("Pod", "max") else value for value, kind in given]

    lows, highs, ratios, defaults = map(bounds, ("min", "max", "maxLimitRequestRatio", "default"))
    needs_limit = highs or ratios or defaults or f"limits.{name}" in counted
    if not (needs_limit or lows or counted & {name, f"requests.{name}"}):
        return
    own = amount(resources["requests"].get(name, FALLBACK_REQUEST_AND_LIMIT[name][0]))
    request = max([own, *lows])
    if name in resources["limits"] or needs_limit:
        # A default may be too little to run in, or so much that few pods fit the quota.
        enough = min(
            [max(amount(FALLBACK_REQUEST_AND_LIMIT[name][1]), 10 * own), *(d for d in defaults if d >= 10 * own)]
        )
        wanted = amount(resources["limits"][name]) if name in resources["limits"] else enough
        # Less CPU only slows a container. With much less memory it would be killed, and a refusal says more.
        limit = max(min([wanted, *highs]), request, wanted / 2 if name == "memory" else 0)
        request = max([request, *(limit / ratio for ratio in ratios)])
        resources["limits"][name] = _text(name, Decimal(limit))
    resources["requests"][name] = _text(name, request)


def fit_to_limits(obj: Json, ranges: list[Json], counted: Collection[str]) -> Json:
    """`ranges` are the LimitRanges' entries, and `counted` the resources that the quotas name."""
    obj, ranges = copy.deepcopy(obj), [entry for entry in ranges if entry["type"] in ("Container", "Pod")]
    for containers in container_lists(obj):
        for container in containers:
            if {"requests", "limits"} <= container.get("resources", {}).keys():  # any other is not ours to size
                for name in FALLBACK_REQUEST_AND_LIMIT:
                    _fit(container["resources"], name, ranges, set(counted), len(containers))
    return obj


def read_limits(cluster: Cluster, namespace: str) -> tuple[list[Json], list[str]]:
    """What `fitted` needs. A policy engine may add to it a moment after the namespace is made."""

    def specs(plural: str) -> list[Json]:
        try:
            return [entry["spec"] for entry in cluster.list(f"/api/v1/namespaces/{namespace}/{plural}")]
        except ApiError as error:
            if error.status != 403:  # without the right, a pod that does not fit is refused with the reason
                raise
            return []

    ranges = [entry for spec in specs("limitranges") for entry in spec.get("limits") or []]
    return ranges, [name for spec in specs("resourcequotas") for name in spec.get("hard", {})]


def fit_to_namespace(cluster: Cluster, namespace: str, obj: Json) -> Json:
    return fit_to_limits(obj, *read_limits(cluster, namespace)) if any(container_lists(obj)) else obj
