"""The results of a run. These models define `report.json`."""

# ruff: noqa: RUF012 (ruff cannot see pydantic across files)

import re
from datetime import datetime
from enum import StrEnum
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from aiconform.report.base import Model as Model
from aiconform.report.counted import Counted
from aiconform.report.platform import Platform, changes
from aiconform.report.scenario import Answer as Answer
from aiconform.report.scenario import KnownFailure as KnownFailure
from aiconform.report.scenario import Outcome as Outcome
from aiconform.report.scenario import Request as Request
from aiconform.report.scenario import Scenario as Scenario
from aiconform.report.scenario import Share as Share
from aiconform.report.scenario import Step as Step
from aiconform.report.scenario import Strictness as Strictness
from aiconform.report.scenario import Subject as Subject
from aiconform.report.scenario import uncounted_problems as uncounted_problems

EXTENSION_PREFIX = "x-"  # of the ids that extensions add
ID_PATTERN = rf"({EXTENSION_PREFIX}[a-z0-9_-]+|[A-Za-z0-9_]+)"  # restricted, because an id is a folder's name


def shown_level(requirement: str, level: str) -> str:
    """Return a level for a reader, who must not take an extension's check for one of the CNCF's."""
    return "extension" if requirement.startswith(EXTENSION_PREFIX) else level


class Verdict(StrEnum):
    """The result of a requirement."""

    PASSED = "passed"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"
    NOT_APPLICABLE = "not-applicable"
    NOT_OFFERED = "not-offered"


class Extension(Model):
    """A folder of checks and providers that the config named under `extensions`."""

    name: str
    digest: str  # of its files, as sha256:<hex>
    requirements: list[str] = []
    providers: list[str] = []  # by their names in reports

    def __str__(self) -> str:
        return f"{self.name} ({self.digest})"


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
    """The result for one product. If the verdict is based on it, its scenarios are listed on the requirement."""

    name: str
    verdict: Verdict
    reason: str
    decided: bool
    scenarios: list[Scenario] = []

    def __str__(self) -> str:
        suffix = ", decided" if self.decided else ""
        return f"{self.name} ({self.verdict}{suffix})"


class Requirement(Model):
    """One CNCF requirement: its verdict, and the scenarios behind it."""

    id: str = Field(pattern=f"^{ID_PATTERN}$")
    category: str
    description: str = ""  # of an extension's check: its feature's title and description
    level: str  # MUST, SHOULD, or OPTIONAL for an id that is not on the run's checklist
    deciding: bool  # it affects the exit status: it is a MUST, or the user named it
    verdict: Verdict  # at the report's strictness
    verdicts: Verdicts | None = None  # None if they were not recorded
    has_test_plan: bool = False  # the CNCF published a test plan for it; if not, baseline is the same as full
    reason: str
    findings: list[str] = []
    known_failure_findings: list[str] = []  # those of `findings` that are about --known-failures, not the platform
    products: list[Attempt] = []
    scenarios: list[Scenario] = []
    scenario_titles: list[str] = []  # every scenario of its feature, whether or not it ran; empty if not recorded
    not_run: list[str] = []  # the scenarios that --scenario left out. If there are any, it cannot pass
    run_id: str = ""  # in a merged report: the run that this result is from
    earlier: "list[Requirement]" = []  # in a merged report: the superseded attempts, oldest first

    @property
    def setbacks(self) -> list[str]:
        """A line for each other attempt that did not pass, and for each of their findings. Every format shows them."""
        lines = []
        for attempt in self.earlier:
            if attempt.verdict not in (Verdict.PASSED, Verdict.NOT_APPLICABLE):
                lines.append(f"{attempt.verdict} in the {attempt.run_title}: {attempt.reason}")
            where = attempt.run_title
            if attempt.fails_only_at_full:
                where += ", which failed at full strictness"
            found = (text for text in attempt.platform_findings if text not in self.findings)
            lines += [f"found in the {where}: {text}" for text in found]
        return lines

    @property
    def platform_findings(self) -> list[str]:
        """Its findings, without those about --known-failures."""
        return [text for text in self.findings if text not in self.known_failure_findings]

    @property
    def known_failures(self) -> list[str]:
        """A line for each scenario whose failure is known, with the entry's date and reason."""
        return [f"{scenario.name}: {scenario.known_failure}" for scenario in self.scenarios if scenario.known_failure]

    def failures_beside_known(self, strictness: Strictness) -> list[str]:
        """Return a line for each failure that counts and is not known, if some are. `reason` names only the first."""
        if not self.known_failures:
            return []
        new = Counted(self.scenarios, strictness).new_failures
        lines = ((f"{scenario.name}: not a known failure", scenario.reason) for scenario in new)
        return [line if self.reason.endswith(reason) else f"{line}: {reason}" for line, reason in lines]

    @property
    def shown_level(self) -> str:
        return shown_level(self.id, self.level)

    @property
    def fails_only_at_full(self) -> bool:
        """Whether it fails at the default strictness, full, but not at the run's."""
        return self.verdict is not Verdict.FAILED and self.verdicts is not None and self.verdicts.full is Verdict.FAILED

    @property
    def is_from_extension(self) -> bool:
        """Whether it is a vendor's own check, and none of the CNCF's requirements."""
        return self.id.startswith(EXTENSION_PREFIX)

    @property
    def is_of_earlier_release(self) -> bool:
        """Whether a release from before --strictness judged it. The version number does not show this."""
        return self.verdicts is None

    @property
    def remedies(self) -> list[str]:
        """The remedies of its scenarios, once each."""
        return list(dict.fromkeys(scenario.remedy for scenario in self.scenarios if scenario.remedy))

    @property
    def run_title(self) -> str:
        """The name of a superseded attempt's run. A partial run may be newer than the attempt that counts."""
        return f"{'partial' if self.not_run else 'earlier'} run {self.run_id}"

    @property
    def all_scenarios(self) -> list[Scenario]:
        """Its scenarios, and then those of the other products that were tried."""
        return [*self.scenarios, *(scenario for product in self.products for scenario in product.scenarios)]

    @property
    def simulated(self) -> bool:
        return any(scenario.simulated for scenario in self.scenarios)

    @property
    def accelerator_seconds(self) -> float:
        """The accelerator time of all its scenarios, including those of other products and attempts."""
        return sum(s.accelerator_seconds for s in self.all_scenarios) + sum(a.accelerator_seconds for a in self.earlier)

    @property
    def stand_ins(self) -> list[str]:
        return sorted({name for scenario in self.scenarios for name in scenario.stand_ins})


class Cluster(Model):
    """The cluster that was tested."""

    context: str
    server: str
    version: str
    uid: str = ""  # of the namespace kube-system, which lasts as long as the cluster
    nodes: list[str] = []  # the nodes that the report mentions


class Source(Model):
    """A run that was merged into a report."""

    run_id: str
    started: datetime
    seconds: float
    interrupted: bool | None = None  # None if it was not recorded
    platform: Platform | None = None
    config: dict[str, Any] | None = None
    extensions: list[Extension] = []
    probe_program: dict[str, str] = {}


class Report(Model):
    """The results of one run, or of several merged runs of one cluster."""

    schema_version: Literal[1] = 1
    suite_version: str
    run_id: str
    label: str = ""  # from --label: the flavour of the product that was tested
    started: datetime
    seconds: float
    accelerator_seconds: float | None = None  # over all scenarios; None if it was not recorded
    cluster: Cluster
    platform: Platform | None = None  # None if it was not recorded
    config: dict[str, Any] | None = None  # what differs from the defaults, without secrets; None if it was not recorded
    extensions: list[Extension] = []
    known_failures: list[KnownFailure] = []  # every entry of --known-failures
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
    # Its source files, for replays. They are in base64, so that masking names and credentials cannot break them.
    probe_program: dict[str, str] = {}

    @model_validator(mode="after")
    def _require_one_strictness(self) -> Self:
        if self.strict != (self.strictness is Strictness.STRICT):
            raise ValueError(
                f"the report's fields contradict each other: strict is {self.strict}, but strictness is "
                f"{self.strictness}. Was the file edited by hand?"
            )
        return self

    @property
    def is_for_its_release(self) -> bool:
        """Whether the checklist matches the cluster's Kubernetes version."""
        return bool(re.match(rf"v?{re.escape(self.checklist)}(?!\d)", self.cluster.version))

    def source_of(self, requirement: Requirement) -> Source:
        """Return the run that produced a requirement's result."""
        own = Source(**{name: getattr(self, name) for name in Source.model_fields})
        return next((run for run in self.runs if run.run_id == requirement.run_id), own)

    def platform_changes(self) -> list[str]:
        """Return a line for each version that changed between the merged runs."""
        return changes([run.platform for run in self.runs if run.platform])

    def from_interrupted_runs(self) -> list[str]:
        """Return the ids of the requirements whose results come from an interrupted run."""
        return [r.id for r in self.requirements if r.scenarios and self.source_of(r).interrupted]

    def excused(self) -> list[str]:
        """Return the ids of the deciding requirements that failed, where --known-failures kept the status from 1."""
        failed = (r for r in self.requirements if r.deciding and r.verdict is Verdict.FAILED)
        return [r.id for r in failed if r.known_failures and self.exit_code != 1]

    def caveats(self) -> list[str]:
        """Return what a reader must know before trusting the verdicts."""
        notes = []
        if self.strictness is Strictness.BASELINE:
            notes.append("At --strictness baseline, only the scenarios of the CNCF's test plans count.")
            if names := [r.id for r in self.requirements if r.fails_only_at_full]:
                notes.append(f"These requirements would fail at the default, --strictness full: {', '.join(names)}.")
        if self.simulated:
            notes.append("The accelerators were simulated: this run says nothing about real hardware.")
        if self.stand_ins:
            notes.append(f"The run used test stand-ins, not real products: {', '.join(self.stand_ins)}.")
        if self.left_out:
            notes.append(f"This run is partial. It leaves out these MUST requirements: {', '.join(self.left_out)}.")
        if names := [r.id for r in self.requirements if r.not_run]:
            notes.append(
                f"These requirements ran in part, because of --scenario, and so cannot pass: {', '.join(names)}."
            )
        if not self.is_for_its_release:
            notes.append(
                f"The run used checklist {self.checklist}, but the cluster runs Kubernetes {self.cluster.version}."
            )
        if self.interrupted:
            notes.append("The run was interrupted.")
        if self.runs:
            notes.append(f"This report merges {len(self.runs)} runs, and shows each requirement's last attempt.")
        if changed := self.platform_changes():
            more = f"; and {len(changed) - 5} more" if len(changed) > 5 else ""
            notes.append(f"The platform changed between the runs. {'; '.join(changed[:5])}{more}.")
        if names := [r.id for r in self.requirements if any(a.verdict is Verdict.FAILED for a in r.earlier)]:
            notes.append(f"These requirements failed in an earlier attempt: {', '.join(names)}.")
        if names := [r.id for r in self.requirements if any(a.fails_only_at_full for a in r.earlier)]:
            notes.append(f"These requirements failed at --strictness full in an earlier attempt: {', '.join(names)}.")
        if names := [r.id for r in self.requirements if self.runs and r.scenarios and r.is_of_earlier_release]:
            notes.append(
                "These requirements were tested by an earlier release of aiconform, which had fewer scenarios, "
                f"so run them again: {', '.join(names)}."
            )
        return notes

    def without_known_failures(self) -> Self:
        """Return the results as if --known-failures had not been given. `exit_code` is left as it is."""
        copy = self.model_copy(update={"known_failures": []}, deep=True)
        for requirement in (attempt for last in copy.requirements for attempt in (last, *last.earlier)):
            requirement.findings = requirement.platform_findings
            requirement.known_failure_findings = []
            for scenario in requirement.all_scenarios:
                scenario.known_failure = None
        return copy
