"""Parses only the keys of report.json that the history shows, which is many times faster than parsing all of it.

Each class is a part of its namesake in report/model.py, with the limits of report/parsing.py.
"""

# ruff: noqa: RUF012 (ruff cannot see pydantic across files)

import json
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, model_validator

from aiconform.errors import UsageError
from aiconform.report.base import Model
from aiconform.report.model import Cluster, Extension, KnownFailure, Outcome, Strictness, Verdict, Verdicts
from aiconform.report.parsing import MAX_AMOUNT, MAX_VALUES, YEARS
from aiconform.report.platform import Platform


def _in_utc(when: datetime) -> datetime:
    if when.year not in YEARS:
        raise ValueError(f"the year is {when.year}, and must be from {YEARS[0]} to {YEARS[-1]}")
    return when.astimezone(UTC) if when.tzinfo else when.replace(tzinfo=UTC)


def _finite(config: dict[str, Any]) -> dict[str, Any]:
    json.dumps(config, allow_nan=False)
    return config


Time = Annotated[datetime, AfterValidator(_in_utc)]
Seconds = Annotated[float, Field(ge=0, le=MAX_AMOUNT, allow_inf_nan=False)]
Config = Annotated[dict[str, Any], AfterValidator(_finite)]


class Scenario(Model):
    """A scenario, without its steps and evidence."""

    name: str
    product: str = ""
    outcome: Outcome = Outcome.INCONCLUSIVE
    reason: str = ""
    remedy: str = ""
    baseline: bool = False
    advisory: bool = False
    known_failure: KnownFailure | None = None
    seconds: Seconds = 0

    def counts_at(self, strictness: Strictness) -> bool:
        if strictness is Strictness.BASELINE:
            return self.baseline
        return strictness is Strictness.STRICT or not self.advisory


class Attempt(Model):
    """The scenarios of a product that did not decide the verdict."""

    scenarios: list[Scenario] = Field([], fail_fast=True)


class Requirement(Model):
    """A requirement's verdict and scenarios."""

    id: str = Field(pattern=r"^(x-[a-z0-9_-]+|[A-Za-z0-9_]+)$")
    level: str
    verdict: Verdict
    verdicts: Verdicts | None = None
    reason: str
    products: list[Attempt] = Field([], fail_fast=True)
    scenarios: list[Scenario] = Field([], fail_fast=True)
    run_id: str = ""
    earlier: "list[Requirement]" = Field([], fail_fast=True)


class Source(Model):
    """A run that was merged into a report."""

    run_id: str
    started: Time
    seconds: Seconds
    interrupted: bool | None = None
    platform: Platform | None = None
    config: Config | None = None
    extensions: list[Extension] = []


class Report(Model):
    """One run, or several merged runs."""

    schema_version: Literal[1] = 1
    suite_version: str
    run_id: str
    label: str = ""
    started: Time
    seconds: Seconds
    cluster: Cluster
    platform: Platform | None = None
    config: Config | None = None
    extensions: list[Extension] = []
    checklist: str
    strict: bool
    strictness: Strictness = Field(default_factory=lambda given: Strictness.of(given.get("strict", False)))
    simulated: bool
    stand_ins: list[str] = []
    interrupted: bool
    partial: bool
    left_out: list[str]
    requirements: list[Requirement] = Field(fail_fast=True)
    runs: list[Source] = Field([], fail_fast=True)

    @model_validator(mode="after")
    def _require_consistent(self) -> Self:
        if self.strict != (self.strictness is Strictness.STRICT):
            raise ValueError(f"strict is {self.strict}, but strictness is {self.strictness}")
        if len({requirement.id for requirement in self.requirements}) < len(self.requirements):
            raise ValueError("it lists a requirement twice")
        return self


def parse(content: bytes, name: object) -> Report:
    """Return the report in `content`, or raise UsageError. `name` says in a message where it came from."""
    invalid = f"{name} is not a valid aiconform report"
    if content.count(b",") > MAX_VALUES:
        raise UsageError(f"{invalid}: it holds more than {MAX_VALUES:,} values")
    try:
        return Report.model_validate_json(content.decode(json.detect_encoding(content)))  # as json.loads decodes
    except UnicodeDecodeError as error:
        raise UsageError(f"{name} is not JSON: {error}") from None
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
    if first["type"] == "json_invalid":
        raise UsageError(f"{name} is not JSON: {first['ctx']['error']}")
    if first["loc"] == ("schemaVersion",) and isinstance(first["input"], int) and first["input"] > 1:
        raise UsageError(f"{name} has schemaVersion {first['input']}, which needs a newer version of aiconform")
    where = ".".join(map(str, first["loc"]))
    raise UsageError(": ".join(filter(None, [invalid, where, first["msg"].removeprefix("Value error, ")])))
