"""The result of one scenario. These models are a part of `report.json`, and `model` exports them."""

# ruff: noqa: RUF012 (ruff cannot see pydantic across files)

from collections.abc import Sequence
from datetime import date, datetime
from enum import StrEnum
from typing import Any, Literal

from aiconform.report.base import Model


class Outcome(StrEnum):
    """The result of a scenario or a step."""

    PASSED = "passed"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"
    SKIPPED = "skipped"


class Strictness(StrEnum):
    """Which scenarios count towards a verdict.

    baseline: those in the CNCF's test plan. full: also those that test the rest of the requirement's text.
    strict: also the advisory ones.
    """

    BASELINE = "baseline"
    FULL = "full"
    STRICT = "strict"

    @classmethod
    def of(cls, strict: "bool | Strictness") -> "Strictness":
        """Return a strictness unchanged, or convert the value of the --strict flag into one."""
        if isinstance(strict, Strictness):
            return strict
        return cls.STRICT if strict else cls.FULL

    def counts(self, *, baseline: bool, advisory: bool) -> bool:
        """Return whether a scenario with these tags counts towards the verdict at this strictness."""
        if self is Strictness.BASELINE:
            return baseline
        return self is Strictness.STRICT or not advisory


class Answer(StrEnum):
    """How the API server answered a request.

    rejected: by validation, RBAC or admission. failed: with any other error. unknown: it was not recorded.
    """

    ACCEPTED = "accepted"
    REJECTED = "rejected"
    FAILED = "failed"
    UNKNOWN = "unknown"


class Request(Model):
    """A request with which a step created, changed or deleted an object, or tried to."""

    verb: Literal["create", "patch", "delete"]
    path: str = ""  # of the object in the API; empty if it was not recorded
    index: int | None = None  # of the object to create, in the step's `applied`
    patch: dict[str, Any] = {}  # a JSON merge patch
    dry_run: bool = False
    answer: Answer = Answer.UNKNOWN
    message: str = ""  # why it was not accepted
    cluster_ip: str = ""  # that a new Service was given


class Share(Model):
    """How many requests a server answered, and the range that its weight allows."""

    name: str
    count: int
    low: int
    high: int


class Step(Model):
    """One Gherkin step, with what it observed.

    `applied` has the objects that it sent, also in a dry run or in vain. `requests` says what became of each.
    """

    text: str
    outcome: Outcome = Outcome.INCONCLUSIVE
    seconds: float = 0
    observed: list[str] = []
    applied: list[dict[str, Any]] = []
    requests: list[Request] = []
    shares: list[Share] = []


class Subject(Model):
    """The Kubernetes object that a scenario tests, with its last known status."""

    kind: str
    name: str
    status: str = ""


class KnownFailure(Model):
    """An entry of --known-failures. It never changes a verdict."""

    requirement: str
    scenario: str = ""  # empty for every scenario of the requirement
    reason: str
    until: date  # the last day, in UTC, on which it applies

    def __str__(self) -> str:
        return f"known failure until {self.until} ({self.reason})"


class Scenario(Model):
    """One test of a requirement: its outcome and its evidence."""

    name: str
    product: str = ""
    outcome: Outcome = Outcome.INCONCLUSIVE
    reason: str = ""
    remedy: str = ""  # the setting or action that fixes the failure, if the cause is known
    findings: list[str] = []  # problems that do not change its outcome
    baseline: bool = False  # it counts at every strictness
    advisory: bool = False  # it counts only at strict
    absent: bool = False  # it failed because the cluster does not offer the capability at all
    not_shown: bool = False  # it was skipped because there was no way to test it
    no_controller: bool = False  # the product's API is served, but no controller reconciles it
    subject: Subject | None = None
    simulated: bool = False
    stand_ins: list[str] = []
    extension_providers: list[str] = []  # the providers from extensions that it used
    known_failure: KnownFailure | None = None  # set if it failed, and an entry that has not expired lists it
    started: datetime | None = None
    seconds: float = 0
    accelerator_seconds: float = 0  # the number of devices it reserved, times how long
    steps: list[Step] = []
    traces: dict[str, list[tuple[float, float]]] = {}  # named time series of (seconds into the scenario, new value)
    nodes: list[str] = []  # the nodes that it reserved devices on, or saw added or removed
    diagnostics: list[str] = []
    # What its objects need from the run, such as the namespace. Secrets and the probe's ConfigMap have no data here.
    prerequisites: list[dict[str, Any]] = []

    def counts_at(self, strictness: Strictness) -> bool:
        """Return whether this scenario counts towards the verdict at that strictness."""
        return strictness.counts(baseline=self.baseline, advisory=self.advisory)


def uncounted_problems(scenarios: Sequence[Scenario], strictness: Strictness) -> list[Scenario]:
    """Return the scenarios that do not count, and either failed or were inconclusive without being advisory.

    One with the same outcome and reason as a scenario that counts, such as "nothing is installed", is left out.
    """
    counted = {(scenario.outcome, scenario.reason) for scenario in scenarios if scenario.counts_at(strictness)}
    problems = []
    for scenario in scenarios:
        if scenario.counts_at(strictness) or (scenario.outcome, scenario.reason) in counted:
            continue
        if scenario.outcome is Outcome.FAILED or (scenario.outcome is Outcome.INCONCLUSIVE and not scenario.advisory):
            problems.append(scenario)
    return problems
