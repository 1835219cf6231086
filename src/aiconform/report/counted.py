"""Sorts the scenarios that count towards a verdict by how they ended, and by whether --known-failures lists them."""

from collections.abc import Iterable
from typing import Generic, Protocol, TypeVar

from aiconform.report.scenario import KnownFailure, Outcome, Strictness


class _Ended(Protocol):
    """What a report's scenario and the history's smaller one have in common."""

    outcome: Outcome
    known_failure: KnownFailure | None

    def counts_at(self, strictness: Strictness) -> bool: ...


S = TypeVar("S", bound=_Ended)


class Counted(Generic[S]):
    """A requirement's scenarios that count at one strictness."""

    def __init__(self, scenarios: Iterable[S], strictness: Strictness) -> None:
        self.all = [scenario for scenario in scenarios if scenario.counts_at(strictness)]
        self.failed = [scenario for scenario in self.all if scenario.outcome is Outcome.FAILED]
        self.new_failures = [scenario for scenario in self.failed if not scenario.known_failure]
        self.inconclusive = [scenario for scenario in self.all if scenario.outcome is Outcome.INCONCLUSIVE]

    @property
    def has_only_known_failures(self) -> bool:
        """Whether some failed, and --known-failures lists them all."""
        return bool(self.failed) and not self.new_failures
