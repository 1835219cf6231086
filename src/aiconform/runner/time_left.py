"""Estimates how long a run will still take, from the scenarios' expected times and the pace of those that ended."""

from collections.abc import Mapping

from aiconform.checks.registry import REQUIREMENTS
from aiconform.framework.journal import Entry
from aiconform.report.model import Outcome

FEWEST_PASSED = 3  # before that many have passed, the cluster's pace is not known


def _expected(requirement: str, title: str) -> float:
    return REQUIREMENTS[requirement].seconds_of(title) if requirement in REQUIREMENTS else 0


def seconds_left(progress: Mapping[tuple[str, str], Entry | None], elapsed: float, now: float) -> float | None:
    """Return the estimate, or None if it is too early for one or all that remains is overdue.

    `progress` has each scenario's journal by requirement and title. `now` is the time of day, as in the journals.
    """
    worked = {key: entry.working_seconds(now) if entry else 0 for key, entry in progress.items()}
    ended = {key: entry.scenario for key, entry in progress.items() if entry and entry.finished}
    passed = [key for key, scenario in ended.items() if scenario.outcome is Outcome.PASSED]
    if len(passed) < FEWEST_PASSED or not (expected := sum(_expected(*key) for key in passed)):
        return None
    pace = sum(worked[key] for key in passed) / expected
    remaining = [max(_expected(*key) * pace - worked[key], 0) for key in progress if key not in ended]
    if not any(remaining):
        return None
    side_by_side = max(sum(worked.values()) / elapsed, 1)
    return max(sum(remaining) / side_by_side, *remaining)
