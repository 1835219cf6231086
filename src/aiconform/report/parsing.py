"""Parses report.json, and refuses one with a size, date or number that no run can have produced.

The limits are not in the models, so that they can never make a run lose its own results.
"""

import json
import math
from collections.abc import Iterator
from datetime import datetime

from pydantic import BaseModel, ValidationError
from pydantic.alias_generators import to_camel

from aiconform.errors import UsageError
from aiconform.report.model import Report

MAX_BYTES = 100_000_000
MAX_VALUES = 5_000_000  # a file of tiny values takes many times its size in memory
MAX_DEPTH = 100
YEARS = range(1970, 2200)  # a machine whose clock was never set starts in 1970
MAX_AMOUNT = 10**12  # for a duration in seconds, and for a count
EXIT_CODES = range(4)


def _flaws_in_json(data: object) -> Iterator[str]:
    """Yield what is wrong with the JSON values, also with those that the models do not describe."""
    level = [data]
    for _ in range(MAX_DEPTH):
        deeper: list[object] = []
        for value in level:
            if isinstance(value, dict):
                deeper += value.values()
            elif isinstance(value, list):
                deeper += value
            elif isinstance(value, float) and not math.isfinite(value):
                yield f"it holds the number {value}, which is not finite"
        level = deeper
    if level:
        yield f"it is nested more than {MAX_DEPTH} levels deep"


def _flaws_in(value: object, where: str) -> Iterator[str]:
    """Yield each date or number that is out of range. `where` is the value's location, such as `runs.0.seconds`."""
    if isinstance(value, BaseModel):
        for name, field in value:
            yield from _flaws_in(field, f"{where}.{to_camel(name)}".lstrip("."))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _flaws_in(item, f"{where}.{index}")
    elif isinstance(value, dict) and where.endswith(".traces"):
        for name, points in value.items():
            if not all(0 <= seconds <= MAX_AMOUNT and math.isfinite(level) for seconds, level in points):
                yield f"{where}.{name}: each point must have a time from 0 to {MAX_AMOUNT:,}, and a finite value"
    elif isinstance(value, datetime) and value.year not in YEARS:
        yield f"{where}: the year is {value.year}, and must be from {YEARS[0]} to {YEARS[-1]}"
    elif isinstance(value, int | float) and not 0 <= value <= MAX_AMOUNT:
        yield f"{where}: {str(value)[:30]} is not a number from 0 to {MAX_AMOUNT:,}"


def _flaws_in_report(report: Report) -> Iterator[str]:
    if len({requirement.id for requirement in report.requirements}) < len(report.requirements):
        yield "it lists a requirement twice"
    if report.exit_code not in EXIT_CODES:  # a shell would take 256 for 0
        yield f"exitCode: it must be from {EXIT_CODES[0]} to {EXIT_CODES[-1]}"
    yield from _flaws_in(report, "")


def parse(content: bytes, name: object) -> Report:
    """Return the report in `content`, or raise UsageError. `name` says in a message where it came from."""
    invalid = f"{name} is not a valid aiconform report"
    if content.count(b",") > MAX_VALUES:
        raise UsageError(f"{invalid}: it holds more than {MAX_VALUES:,} values")
    try:
        data = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name} is not JSON: {error}") from None
    if flaw := next(_flaws_in_json(data), ""):
        raise UsageError(f"{invalid}: {flaw}")
    version = data.get("schemaVersion") if isinstance(data, dict) else None
    if isinstance(version, int) and version > 1:
        raise UsageError(f"{name} has schemaVersion {version}, which needs a newer version of aiconform")
    try:
        report = Report.model_validate_json(json.dumps(data))
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
        raise UsageError(f"{invalid}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    if flaw := next(_flaws_in_report(report), ""):
        raise UsageError(f"{invalid}: {flaw}")
    return report
