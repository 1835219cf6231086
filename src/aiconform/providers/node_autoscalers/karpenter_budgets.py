"""Reads whether a Karpenter NodePool's disruption budgets forbid removing an empty node."""

import re
from datetime import datetime, timedelta

from aiconform.kube.objects import Json

SECONDS = {"h": 3600, "m": 60, "s": 1}
MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


def seconds_in(duration: str) -> int:
    """Parse a duration such as "1h30m"."""
    return sum(int(count) * SECONDS[unit] for count, unit in re.findall(r"(\d+)([hms])", duration))


def _allows_no_node(budget: Json) -> bool:
    """Return whether a budget keeps every empty node while it is active. Karpenter rounds a percentage up."""
    is_zero = re.fullmatch(r"0+%?", str(budget.get("nodes", "")))
    return bool(is_zero) and "Empty" in (budget.get("reasons") or ["Empty"])


def _is_active(budget: Json, moment: datetime) -> bool | None:
    """Return whether a budget applies at a time in UTC, or None if its schedule cannot be read."""
    if not budget.get("schedule"):
        return True
    from cronsim import CronSim, CronSimError  # few clusters have a schedule, so most commands need not load it

    schedule = str(budget["schedule"]).replace("?", "*")
    earliest = moment - timedelta(seconds=seconds_in(budget.get("duration", "")))
    try:
        began = next(CronSim(MACROS.get(schedule, schedule), earliest), None)
    except CronSimError:
        return None
    return began is not None and began <= moment


def _minutes(start: datetime, end: datetime) -> list[datetime]:
    return [start + timedelta(minutes=count) for count in range(int((end - start).total_seconds()) // 60 + 1)]


def _forbidding(pool: Json) -> list[Json]:
    return list(filter(_allows_no_node, pool["spec"].get("disruption", {}).get("budgets") or []))


def forbidding_throughout(pool: Json, start: datetime, end: datetime) -> Json | None:
    """Return a budget that forbids removal at the start, if some budget does in every minute until the end."""
    budgets = _forbidding(pool)
    if all(any(_is_active(budget, moment) for budget in budgets) for moment in _minutes(start, end)):
        return next((budget for budget in budgets if _is_active(budget, start)), None)
    return None


def forbidding_at_times(pool: Json, start: datetime, end: datetime) -> Json | None:
    """Return a budget that may forbid removal in any minute between two times."""
    for budget in _forbidding(pool):
        if any(_is_active(budget, moment) is not False for moment in _minutes(start, end)):
            return budget
    return None


def describe(budget: Json) -> str:
    """Return a budget's size and schedule, for a message."""
    when = f" for {budget.get('duration')} from each {budget['schedule']!r} in UTC" if budget.get("schedule") else ""
    return f"nodes: {budget['nodes']}{when}"
