"""What a run found. This is `report.json`."""

import re
from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel


class Verdict(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"
    NOT_APPLICABLE = "not-applicable"
    NOT_OFFERED = "not-offered"


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"
    SKIPPED = "skipped"


class Strictness(StrEnum):
    """Which scenarios count: those of the CNCF's test plan, also those of the requirement's text, or all."""

    BASELINE = "baseline"
    FULL = "full"
    STRICT = "strict"

    @classmethod
    def of(cls, strict: "bool | Strictness") -> "Strictness":
        """Return the strictness that was named, or the one that the flag --strict stands for."""
        if isinstance(strict, Strictness):
            return strict
        return cls.STRICT if strict else cls.FULL


class Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True)


class Share(Model):
    """How many requests a server answered, and the range that its weight allows."""

    name: str
    count: int
    low: int
    high: int


class Step(Model):
    text: str
    outcome: Outcome = Outcome.INCONCLUSIVE
    seconds: float = 0
    observed: list[str] = []
    applied: list[dict[str, Any]] = []
    shares: list[Share] = []


class Subject(Model):
    """The object that a scenario is about, as it last was."""

    kind: str
    name: str
    status: str = ""


class Scenario(Model):
    name: str
    product: str = ""
    outcome: Outcome = Outcome.INCONCLUSIVE
    reason: str = ""
    remedy: str = ""  # the setting or action that cures it, where the cause is known
    findings: list[str] = []  # what it noticed besides its outcome
    baseline: bool = False  # it counts at every strictness
    advisory: bool = False  # it counts only at strict
    absent: bool = False  # it failed because the capability is not there at all
    not_shown: bool = False  # it was skipped for want of a means to show it
    no_controller: bool = False  # the product's API is served, and nothing acts on it
    subject: Subject | None = None
    simulated: bool = False
    stand_ins: list[str] = []
    started: datetime | None = None
    seconds: float = 0
    accelerator_seconds: float = 0  # the devices that it reserved, times how long
    steps: list[Step] = []
    traces: dict[str, list[tuple[float, float]]] = {}  # each change of a value: seconds into the scenario, and to what
    nodes: list[str] = []  # those that it leased, or saw come or go
    diagnostics: list[str] = []

    def counts_at(self, strictness: Strictness) -> bool:
        if strictness is Strictness.BASELINE:
            return self.baseline
        return strictness is Strictness.STRICT or not self.advisory


def uncounted_problems(scenarios: Sequence[Scenario], strictness: Strictness) -> list[Scenario]:
    """Return the scenarios that do not count, and yet failed or left a part of the requirement's text unjudged.

    One that only repeats the ending of a scenario that counts, such as that nothing is installed, is left out.
    """
    endings = {(s.outcome, s.reason) for s in scenarios if s.counts_at(strictness)}
    others = [s for s in scenarios if not s.counts_at(strictness) and (s.outcome, s.reason) not in endings]
    return [s for s in others if s.outcome is Outcome.FAILED or (s.outcome is Outcome.INCONCLUSIVE and not s.advisory)]


class Verdicts(Model):
    """A requirement's verdict at each strictness, from the same scenarios."""

    baseline: Verdict
    full: Verdict
    strict: Verdict

    def at(self, strictness: Strictness) -> Verdict:
        return Verdict(getattr(self, strictness))

    def __str__(self) -> str:
        return ", ".join(f"{self.at(strictness)} at {strictness}" for strictness in Strictness)


class Attempt(Model):
    """How one product did. The scenarios of the one that decided are the requirement's own."""

    name: str
    verdict: Verdict
    reason: str
    decided: bool
    scenarios: list[Scenario] = []

    def __str__(self) -> str:
        return f"{self.name} ({self.verdict}{', decided' * self.decided})"


class Requirement(Model):
    id: str = Field(pattern=r"^[A-Za-z0-9_]+$")  # it names a folder
    category: str
    level: str  # MUST, SHOULD, or OPTIONAL for an id that is not on the run's checklist
    deciding: bool
    verdict: Verdict  # at the report's strictness
    verdicts: Verdicts | None = None  # None if they were not recorded
    has_test_plan: bool = False  # without one from the CNCF, the same scenarios count at baseline as at full
    reason: str
    findings: list[str] = []
    products: list[Attempt] = []
    scenarios: list[Scenario] = []
    not_run: list[str] = []  # the scenarios that --scenario left out. With any, it ran in part and cannot pass
    run_id: str = ""  # in a merged report: the run that this is from, and what earlier ones found, oldest first
    earlier: "list[Requirement]" = []

    @property
    def setbacks(self) -> list[str]:
        """The earlier attempts that did not pass, and their findings. Every format shows them."""
        said = []
        for attempt in self.earlier:
            if attempt.verdict not in (Verdict.PASSED, Verdict.NOT_APPLICABLE):
                said.append(f"{attempt.verdict} in the {attempt.run_title}: {attempt.reason}")
            where = attempt.run_title
            if attempt.fails_only_at_full:
                where += ", which failed at full strictness"
            said += [f"found in the {where}: {text}" for text in attempt.findings if text not in self.findings]
        return said

    @property
    def fails_only_at_full(self) -> bool:
        """Whether it did not fail at the run's strictness, and would at the default."""
        return self.verdict is not Verdict.FAILED and self.verdicts is not None and self.verdicts.full is Verdict.FAILED

    @property
    def is_of_earlier_release(self) -> bool:
        """Whether it was judged before there were three verdicts. The version number does not tell."""
        return self.verdicts is None

    @property
    def remedies(self) -> list[str]:
        """The remedies of its scenarios, once each."""
        return list(dict.fromkeys(scenario.remedy for scenario in self.scenarios if scenario.remedy))

    @property
    def run_title(self) -> str:
        """Name the run of an attempt that does not count. A partial one may be later than the one that does."""
        return f"{'partial' if self.not_run else 'earlier'} run {self.run_id}"

    @property
    def simulated(self) -> bool:
        return any(scenario.simulated for scenario in self.scenarios)

    @property
    def accelerator_seconds(self) -> float:
        tried = [*self.scenarios, *(scenario for product in self.products for scenario in product.scenarios)]
        return sum(s.accelerator_seconds for s in tried) + sum(a.accelerator_seconds for a in self.earlier)

    @property
    def stand_ins(self) -> list[str]:
        return sorted({name for scenario in self.scenarios for name in scenario.stand_ins})


class Cluster(Model):
    context: str
    server: str
    version: str
    uid: str = ""  # of the namespace kube-system, which lasts as long as the cluster
    nodes: list[str] = []  # those that the report names


class Source(Model):
    """A run that was merged into a report."""

    run_id: str
    started: datetime
    seconds: float
    interrupted: bool | None = None  # None if it was not recorded


class Report(Model):
    schema_version: Literal[1] = 1
    suite_version: str
    run_id: str
    started: datetime
    seconds: float
    accelerator_seconds: float | None = None  # over all scenarios; None if it was not recorded
    cluster: Cluster
    checklist: str
    strict: bool
    # An older report has only `strict`.
    strictness: Strictness = Field(default_factory=lambda given: Strictness.of(given.get("strict", False)))
    simulated: bool
    stand_ins: list[str] = []
    interrupted: bool
    partial: bool
    left_out: list[str]
    exit_code: int
    requirements: list[Requirement]
    runs: list[Source] = []  # empty unless it was merged

    @model_validator(mode="after")
    def _require_one_strictness(self) -> Self:
        if self.strict != (self.strictness is Strictness.STRICT):
            raise ValueError(f"strict is {self.strict}, but strictness is {self.strictness}")
        return self

    @property
    def is_for_its_release(self) -> bool:
        return bool(re.match(rf"v?{re.escape(self.checklist)}(?!\d)", self.cluster.version))

    def source_of(self, requirement: Requirement) -> Source:
        own = Source(run_id=self.run_id, started=self.started, seconds=self.seconds, interrupted=self.interrupted)
        return next((run for run in self.runs if run.run_id == requirement.run_id), own)

    def from_interrupted_runs(self) -> list[str]:
        """Return the ids whose scenarios that count are from an interrupted run."""
        return [r.id for r in self.requirements if r.scenarios and self.source_of(r).interrupted]

    def caveats(self) -> list[str]:
        """What a reader must know before trusting the verdicts."""
        failed = [r.id for r in self.requirements if any(a.verdict is Verdict.FAILED for a in r.earlier)]
        in_part = [r.id for r in self.requirements if r.not_run]
        is_baseline = self.strictness is Strictness.BASELINE
        lenient = [r.id for r in self.requirements if r.fails_only_at_full]
        was_lenient = [r.id for r in self.requirements if any(a.fails_only_at_full for a in r.earlier)]
        outdated = [r.id for r in self.requirements if self.runs and r.scenarios and r.is_of_earlier_release]
        notes = {
            "At --strictness baseline, only the scenarios of the CNCF's test plans count.": is_baseline,
            f"These would fail at the default, --strictness full: {', '.join(lenient)}.": is_baseline and lenient,
            "The accelerators were simulated: this run says nothing about real hardware.": self.simulated,
            f"These were stand-ins, not real products: {', '.join(self.stand_ins)}.": self.stand_ins,
            f"This run is partial. It leaves out these MUSTs: {', '.join(self.left_out)}.": self.left_out,
            f"These ran in part, with --scenario, and so cannot pass: {', '.join(in_part)}.": in_part,
            f"Checklist {self.checklist} is not for Kubernetes {self.cluster.version}.": not self.is_for_its_release,
            "The run was interrupted.": self.interrupted,
            f"This merges {len(self.runs)} runs, and gives each requirement's last attempt.": self.runs,
            f"These failed in an earlier attempt: {', '.join(failed)}.": failed,
            f"These failed at --strictness full in an earlier attempt: {', '.join(was_lenient)}.": was_lenient,
            "These are from an earlier release of aiconform, which lacks the scenarios added since, "
            f"so run them again: {', '.join(outdated)}.": outdated,
        }
        return [note for note, applies in notes.items() if applies]
