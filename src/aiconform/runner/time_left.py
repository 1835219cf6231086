"""Estimates how long a run will still take, from the scenarios' expected times and the pace of those that ended."""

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
    worked = {key: entry.working_seconds(now) if entry else 0 for key, entry in progress.items()}
    ended = {key: entry.scenario for key, entry in progress.items() if entry and entry.finished}
    passed = [key for key, scenario in ended.items() if scenario.outcome is Outcome.PASSED]
    if len(passed) < FEWEST_PASSED or not (expected := sum(_expected(*key) for key in passed)):
        return None
    pace = sum(worked[key] for key in passed) / expected
    remaining = {key: max(_expected(*key) * pace - worked[key], 0) for key in progress if key not in ended}
    if not any(remaining.values()):
        return None

    def to_finish(left: Iterable[Key], so_far: Iterable[Key]) -> float:
        side_by_side = max(sum(worked[key] for key in so_far) / elapsed, 1)
        return sum(remaining[key] for key in left) / side_by_side

    # Where accelerators are few, the scenarios that need them take turns, however many others ran side by side.
    queued = [key for key, entry in progress.items() if entry and entry.is_queued and key in remaining]
    leased = [key for key, scenario in ended.items() if scenario.accelerator_seconds]
    leased += [key for key in remaining if (entry := progress[key]) and entry.holding]
    return max(to_finish(remaining, progress), to_finish(queued, leased) if leased else 0, *remaining.values())
