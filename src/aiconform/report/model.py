"""What a run found. This is `report.json`."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict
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


class Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True)


class Step(Model):
    text: str
    outcome: Outcome = Outcome.INCONCLUSIVE
    seconds: float = 0
    observed: list[str] = []
    applied: list[dict[str, Any]] = []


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
    advisory: bool = False
    absent: bool = False  # it failed because the capability is not there at all
    not_shown: bool = False  # it was skipped for want of a means to show it
    no_controller: bool = False  # the product's API is served, and nothing acts on it
    subject: Subject | None = None
    simulated: bool = False
    stand_ins: list[str] = []
    seconds: float = 0
    steps: list[Step] = []
    diagnostics: list[str] = []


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
    id: str
    category: str
    level: str  # MUST, SHOULD, or OPTIONAL for an id that is not on the run's checklist
    deciding: bool
    verdict: Verdict
    reason: str
    findings: list[str] = []
    products: list[Attempt] = []
    scenarios: list[Scenario] = []

    @property
    def simulated(self) -> bool:
        return any(scenario.simulated for scenario in self.scenarios)

    @property
    def stand_ins(self) -> list[str]:
        return sorted({name for scenario in self.scenarios for name in scenario.stand_ins})


class Cluster(Model):
    context: str
    server: str
    version: str


class Report(Model):
    schema_version: Literal[1] = 1
    suite_version: str
    run_id: str
    started: datetime
    seconds: float
    cluster: Cluster
    checklist: str
    strict: bool
    simulated: bool
    stand_ins: list[str] = []
    interrupted: bool
    partial: bool
    left_out: list[str]
    exit_code: int
    requirements: list[Requirement]

    def caveats(self) -> list[str]:
        """What a reader must know before trusting the verdicts."""
        notes = {
            "The accelerators were simulated: this run says nothing about real hardware.": self.simulated,
            f"These were stand-ins, not real products: {', '.join(self.stand_ins)}.": self.stand_ins,
            f"This run is partial. It leaves out these MUSTs: {', '.join(self.left_out)}.": self.partial,
            "The run was interrupted.": self.interrupted,
        }
        return [note for note, applies in notes.items() if applies]
