"""Parses only the keys of report.json that the history shows. msgspec skips the rest without building it.

Each class is a part of its namesake in report/model.py, with the limits of report/parsing.py.
"""

import json
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from pydantic import ValidationError

from aiconform.errors import UsageError
from aiconform.report.base import Model
from aiconform.report.model import ID_PATTERN, Cluster, Extension, KnownFailure, Outcome, Strictness, Verdict
from aiconform.report.parsing import MAX_AMOUNT, MAX_VALUES, YEARS
from aiconform.report.platform import Platform

Seconds = Annotated[float, msgspec.Meta(ge=0, le=MAX_AMOUNT)]


class Part(msgspec.Struct, rename="camel"):
    """The base of the classes here. Their JSON keys are camelCase."""


class Scenario(Part):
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
        return strictness.counts(baseline=self.baseline, advisory=self.advisory)


class Attempt(Part):
    """The scenarios of a product that did not decide the verdict."""

    scenarios: list[Scenario] = []


class Verdicts(Part):
    """A requirement's verdict at each strictness."""

    baseline: Verdict
    full: Verdict
    strict: Verdict


class Requirement(Part):
    """A requirement's verdict and scenarios."""

    id: Annotated[str, msgspec.Meta(pattern=rf"^{ID_PATTERN}\Z")]
    level: str
    deciding: bool
    verdict: Verdict
    reason: str
    verdicts: Verdicts | None = None
    products: list[Attempt] = []
    scenarios: list[Scenario] = []
    run_id: str = ""
    earlier: "list[Requirement]" = []


class Source(Part):
    """A run, which may have been merged into a report."""

    run_id: str
    started: datetime
    seconds: Seconds
    interrupted: bool | None = None
    platform: Platform | None = None
    config: dict[str, Any] | None = None
    extensions: list[Extension] = []

    def __post_init__(self) -> None:
        if self.started.year not in YEARS:
            raise ValueError(f"it started in the year {self.started.year}, which is not {YEARS[0]} to {YEARS[-1]}")
        self.started = self.started.replace(tzinfo=self.started.tzinfo or UTC).astimezone(UTC)


class Report(Source, kw_only=True):
    """One run, or several merged runs."""

    schema_version: int = 1
    suite_version: str
    label: str = ""
    cluster: Cluster
    checklist: str
    strict: bool
    strictness: Strictness | msgspec.UnsetType = msgspec.UNSET  # an older report has only `strict`
    simulated: bool
    stand_ins: list[str] = []
    interrupted: bool
    partial: bool
    left_out: list[str]
    exit_code: int
    requirements: list[Requirement]
    runs: list[Source] = []

    @property
    def judged_at(self) -> Strictness:
        return Strictness.of(self.strictness or self.strict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.schema_version != 1:
            raise ValueError("schemaVersion must be 1")
        if self.strict != (self.judged_at is Strictness.STRICT):
            raise ValueError(f"strict is {self.strict}, but strictness is {self.strictness}")
        if len({requirement.id for requirement in self.requirements}) < len(self.requirements):
            raise ValueError("it lists a requirement twice")


class _Version(Part):
    """The one key that every future format keeps."""

    schema_version: int = 1


def _whole(model: type[Model], value: object) -> Model:
    """Parse a small part with its own model."""
    try:
        return model.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(": ".join([*map(str, first["loc"]), first["msg"]])) from None


def _decode(text: bytes | str, name: object) -> Report:
    try:
        return msgspec.json.decode(text, type=Report, strict=False, dec_hook=_whole)
    except msgspec.ValidationError:
        version = msgspec.json.decode(text, type=_Version).schema_version
        if version > 1:
            raise UsageError(f"{name} has schemaVersion {version}, which needs a newer version of aiconform") from None
        raise


def parse(content: bytes, name: object) -> Report:
    """Return the report in `content`, or raise UsageError. `name` says in a message where it came from."""
    invalid = f"{name} is not a valid aiconform report"
    if len(content) > MAX_VALUES and content.count(b",") > MAX_VALUES:
        raise UsageError(f"{invalid}: it holds more than {MAX_VALUES:,} values")
    encoding = json.detect_encoding(content)  # as json.loads does
    try:
        return _decode(content if encoding == "utf-8" else content.decode(encoding), name)
    except msgspec.ValidationError as error:
        raise UsageError(f"{invalid}: {error}") from None
    except RecursionError:
        raise UsageError(f"{invalid}: it is nested too deeply") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UsageError(f"{name} is not JSON: {error}") from None
