"""Estimates how long a run will still take, from the scenarios' expected times and the pace of those that ended."""

import statistics
from collections.abc import Iterable, Mapping

from aiconform.checks.registry import REQUIREMENTS
from aiconform.framework.journal import Entry
from aiconform.report.model import Outcome

Key = tuple[str, str]  # a requirement and a title
FEWEST_PASSED = 3  # before that many have passed, the cluster's pace is not known


def _expected(requirement: str, title: str) -> float:
    return REQUIREMENTS[requirement].seconds_of(title) if requirement in REQUIREMENTS else 0


def seconds_left(progress: Mapping[Key, Entry | None], elapsed: float, now: float) -> float | None:
    """Return the estimate, or None if it is too early for one or all that remains is overdue.

    `progress` has each scenario's journal by requirement and title. `now` is the time of day, as in the journals.
    """
    entries = {key: entry for key, entry in progress.items() if entry}
    worked = dict.fromkeys(progress, 0.0) | {key: entry.working_seconds(now) for key, entry in entries.items()}
    ended = {key: entry.scenario for key, entry in entries.items() if entry.finished}
    passed = [key for key, scenario in ended.items() if scenario.outcome is Outcome.PASSED and _expected(*key)]
    if len(passed) < FEWEST_PASSED:
        return None

    def side_by_side(keys: Iterable[Key]) -> float:
        return max(sum(worked[key] for key in keys) / elapsed, 1)

    pace = sum(worked[key] for key in passed) / sum(_expected(*key) for key in passed)
    remaining = [max(_expected(*key) * pace - worked[key], 0) for key in progress if key not in ended]
    if not any(remaining):
        return None
    # The sum of `remaining` would be far too low on a cluster that is quick only where a stock cloud waits for long.
    usual = statistics.mean(worked[key] for key in passed)
    estimates = [len(remaining) * usual / side_by_side(progress), *remaining]
    # Where accelerators are few, the scenarios that need them take turns, and at a pace of their own.
    if leased := [key for key in passed if ended[key].accelerator_seconds]:
        own_pace = statistics.median(worked[key] / _expected(*key) for key in leased)
        queued = sum(_expected(*key) for key, entry in entries.items() if entry.is_queued)
        holding = [key for key, entry in entries.items() if entry.holding and not entry.finished]
        estimates.append(queued * own_pace / side_by_side([*leased, *holding]))
    return max(estimates)
