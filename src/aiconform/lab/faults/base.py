"""Describes a fault: its name, what it does, and the scenarios that it must fail."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fault:
    """A switch that breaks the lab on purpose, to show that a scenario notices."""

    name: str
    requirement: str
    does: str  # its description, for `aiconform lab faults`
    breaks: tuple[str, ...]  # the titles of the scenarios that it fails; none if it makes them inconclusive
    by_webhook: bool = False  # whether it needs the saboteur's admission webhook


def faults_of(requirement: str, *faults: tuple[str, ...]) -> list[Fault]:
    """Return a requirement's faults, each given as its name, its description and the scenarios that it fails."""
    return [Fault(name, requirement, does, tuple(breaks)) for name, does, *breaks in faults]
