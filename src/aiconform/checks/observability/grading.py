"""Grades each scrape of an exporter (a `Page`) against the devices of its node.

Scrapes are never merged: one exporter must be correct by itself.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from aiconform.checks.observability import coverage, device_metrics
from aiconform.checks.observability.device_metrics import Reading
from aiconform.checks.observability.exporters import Page
from aiconform.config.exporters import built_in_exporters
from aiconform.inventory.hardware import NodeHardware

CORE = ("utilisation", "memory")
RUNTIME_PREFIXES = ("go_", "process_", "promhttp_", "python_")  # client libraries add these to every endpoint
MOST_NAMES_SHOWN = 6
# For each of CORE: a regex for words that suggest such a metric, and one for words that rule it out.
LOOKS_LIKE = {
    "utilisation": ("util|busy|active|activity|duty|occupancy|usage", "mem|fb_|ram|enc_|dec_|jpg|ofa|pipe|power|link"),
    "memory": ("mem|fb_|vram|hbm", "cop(y|ies)|clock|temp|total|reserved|bandwidth|ecc|err"),
}
DESCRIBE = "List the exporter's metric and label names under exporters in the config"
REACH = "Allow traffic to it from the test namespace, or set its port under exporters in the config"


class Grade(IntEnum):
    """How good a scrape is, best first.

    UNKNOWN ranks above INCOMPLETE because an exporter that cannot be judged may be correct. One that serves nothing
    cannot be.
    """

    GOOD = 0
    IMPOSSIBLE_VALUES = 1  # every device is reported, but a value is out of range
    UNKNOWN = 2  # it is unreachable or not understood, or the node's device count is uncertain
    INCOMPLETE = 3  # a device or a metric is missing, or the response is malformed
    NOT_SERVING = 4  # the endpoint is down, or serves no device metrics


@dataclass(frozen=True)
class Graded:
    """A scrape with its grade, and the problem that explains the grade."""

    page: Page
    grade: Grade
    problem: str = ""
    not_offered: tuple[str, ...] = ()  # devices left out of the readings because the node does not advertise them

    @property
    def is_complete(self) -> bool:
        """Whether every device has utilisation and memory series, whatever their values."""
        return self.grade <= Grade.IMPOSSIBLE_VALUES

    @property
    def source(self) -> str:
        """The exporter's pod or host service, as messages name it."""
        return self.page.endpoint.source


def impossible_values(page: Page) -> str:
    """Describe every out-of-range value in a scrape, or return an empty string."""
    return "; ".join(problem for reading in page.readings for problem in reading.out_of_range())


def _abbreviate(names: Sequence[str]) -> str:
    """Join the first few names for a message, starting with those that look like utilisation or memory."""
    likely_first = sorted(names, key=lambda name: not re.search("util|busy|mem|fb_|usage|used", name, re.IGNORECASE))
    shown = ", ".join(likely_first[:MOST_NAMES_SHOWN])
    return f"{shown} and {len(names) - MOST_NAMES_SHOWN} more" if len(names) > MOST_NAMES_SHOWN else shown


def _unreadable(page: Page) -> Graded:
    """Grade a scrape that did not return HTTP 200."""
    # A timeout, a reset or a demand for credentials suggests an access policy, which may hide a working exporter.
    is_absent = page.status == 404 or page.status >= 500 or "Connection refused" in page.body
    problem = f"the metrics exporter cannot be scraped: {page.answer}. {REACH}"
    return Graded(page, Grade.NOT_SERVING if is_absent else Grade.UNKNOWN, problem)


def _looks_like(name: str, kind: str) -> bool:
    words, other_words = LOOKS_LIKE[kind]
    return bool(re.search(words, name.lower())) and not re.search(other_words, name.lower())


def _any_has(readings: Sequence[Reading], kind: str) -> bool:
    return any(reading.metric(kind) for reading in readings)


def _kinds_not_found(readings: Sequence[Reading]) -> list[str]:
    """Return the kinds in CORE that are missing from all whole devices, or from all partitions.

    The two groups are checked separately because an exporter can use different metric names for them.
    """
    if not readings:
        return list(CORE)
    partitions = [reading for reading in readings if reading.is_partition]
    whole = [reading for reading in readings if not reading.is_partition]
    groups = [group for group in (whole, partitions) if group]
    return [kind for kind in CORE if not all(_any_has(group, kind) for group in groups)]


def _unknown_names(page: Page) -> list[str]:
    """Return the scraped metrics that may be utilisation or memory under a name that the suite does not know."""
    exporter = page.endpoint.exporter
    known_name = re.compile(device_metrics.pattern(exporter))
    unknown = [name for name in page.names if not known_name.fullmatch(name) and not name.startswith(RUNTIME_PREFIXES)]
    kinds_found = [kind for kind in CORE if _any_has(page.readings, kind)]
    if not kinds_found:
        return unknown
    # A name with the vendor's prefix says what it measures. A name with any other prefix may be the missing metric.
    vendor_prefixes = {name.partition("_")[0] for name in page.names if known_name.fullmatch(name)}
    foreign: set[str] = set()
    if len(kinds_found) < len(CORE):
        foreign = {name for name in unknown if name.partition("_")[0] not in vendor_prefixes}
    wanted = _kinds_not_found(page.readings)
    return [name for name in unknown if name in foreign or any(_looks_like(name, kind) for kind in wanted)]


def _unknown_labels(page: Page, wanted: Sequence[str]) -> Graded | None:
    """Grade a scrape whose known metrics have labels, but none of the `wanted` ones. Otherwise return None."""
    known_name = re.compile(device_metrics.pattern(page.endpoint.exporter))
    samples = [sample for sample in device_metrics.samples(page.body) if known_name.fullmatch(sample.name)]
    labels = {label for sample in samples for label in sample.labels}
    if not labels or labels & set(wanted):
        return None
    problem = f"the metrics of {page.endpoint.source} have no label {' or '.join(wanted)} to identify the device"
    return Graded(page, Grade.UNKNOWN, f"{problem}, only the labels {_abbreviate(sorted(labels))}. {DESCRIBE}")


def _wrong_identity_label(hardware: NodeHardware, page: Page) -> Graded | None:
    """Grade a scrape in which the config's identity labels merge devices that another label tells apart."""
    exporter = page.endpoint.exporter
    if exporter.identity == built_in_exporters().get(exporter.name, {}).get("identity"):
        return None
    known_name = re.compile(device_metrics.pattern(exporter))
    samples = [sample for sample in device_metrics.samples(page.body) if known_name.fullmatch(sample.name)]
    merged = any(reading.repeated or max(map(len, reading.values.values())) > 1 for reading in page.readings)
    for label in sorted({label for sample in samples for label in sample.labels}):
        count = len({sample.labels[label] for sample in samples if label in sample.labels})
        if merged and len(page.readings) < hardware.existing.at_least <= count:
            problem = (
                f"{page.endpoint.source} has {len(page.readings)} value(s) of {', '.join(exporter.identity)}, and "
                f"{count} of {label}. If {label} names a device, put it in identity under exporters in the config"
            )
            return Graded(page, Grade.UNKNOWN, problem)
    return None


def _not_understood(page: Page) -> Graded | None:
    """Grade a scrape that cannot be read as a list of devices. Return None if it can."""
    source = page.endpoint.source
    exporter = page.endpoint.exporter
    if graded := _unknown_labels(page, exporter.identity):
        return graded
    if names := _unknown_names(page):
        wanted = ", and ".join(" or ".join(getattr(exporter, kind)) for kind in _kinds_not_found(page.readings))
        problem = f"{source} serves metrics whose names aiconform does not know: {_abbreviate(names)}"
        return Graded(page, Grade.UNKNOWN, f"{problem}. {DESCRIBE}, or make the exporter serve {wanted}")
    if page.names and all(name.startswith(RUNTIME_PREFIXES) for name in page.names):
        problem = (
            f"{source} serves no accelerator metrics, only metrics of its own process: {_abbreviate(page.names)}. "
            "Check the exporter's port and its log"
        )
        return Graded(page, Grade.NOT_SERVING, problem)
    if page.other_text and not page.names:
        problem = (
            f"{source} at {page.endpoint.url} returned {page.other_text!r} instead of Prometheus metrics. "
            "Set the exporter's port and path under exporters in the config"
        )
        return Graded(page, Grade.NOT_SERVING, problem)
    return None


def _lacking_series(hardware: NodeHardware, page: Page) -> Graded | None:
    """Grade a scrape in which a device has no utilisation or no memory series. Otherwise return None."""
    complete = [reading for reading in page.readings if all(map(reading.metric, CORE))]
    incomplete = next((reading for reading in page.readings if reading not in complete), None)
    if not incomplete:
        return None
    missing = " or ".join(kind for kind in CORE if not incomplete.metric(kind))
    problem = f"the exporter reports no {missing} metric for device {incomplete.identity}"
    gap = coverage.compare(hardware, complete)
    if len(complete) < hardware.existing.at_most or (gap and gap.is_certain):
        return Graded(page, Grade.INCOMPLETE, problem)
    explanation = (
        "The node advertises fewer devices than the exporter reports, so this one may not be meant for pods. "
        "If it is not, configure the exporter to skip it"
    )
    return Graded(page, Grade.UNKNOWN, f"{problem}. {explanation}")


def _grade_readings(hardware: NodeHardware, page: Page) -> Graded:
    """Grade a scrape by comparing its readings with the node's devices."""
    if graded := _lacking_series(hardware, page):
        return graded
    if gap := coverage.compare(hardware, page.readings):
        if page.endpoint.exporter.only_in_use:
            problem = (
                f"{gap.text}. This exporter reports only devices that are in use, so run a workload on each device"
            )
            return Graded(page, Grade.UNKNOWN, problem)
        return Graded(page, Grade.INCOMPLETE if gap.is_certain else Grade.UNKNOWN, gap.text)
    if problem := impossible_values(page):
        return Graded(page, Grade.IMPOSSIBLE_VALUES, problem)
    return Graded(page, Grade.GOOD)


def grade(hardware: NodeHardware, page: Page) -> Graded:
    """Grade one scrape against one node's devices, ignoring any device that the node does not advertise."""
    if page.status != 200:
        return _unreadable(page)
    if page.syntax_error:
        return Graded(page, Grade.INCOMPLETE, page.syntax_problem)
    not_offered = coverage.not_offered(hardware, page.readings)
    page = replace(page, readings=[reading for reading in page.readings if reading not in not_offered])
    unclear = _not_understood(page)
    if not unclear:
        graded = _grade_readings(hardware, page)
        if not graded.is_complete:
            # Without the first identity label, partitions of different devices look like the same partition.
            unclear = _unknown_labels(page, page.endpoint.exporter.identity[:1])
        if not unclear and graded.grade is Grade.INCOMPLETE:
            unclear = _wrong_identity_label(hardware, page)
        if not unclear:
            return replace(graded, not_offered=tuple(reading.identity for reading in not_offered))
    # Readings from a scrape that is only partly understood must neither pass nor fail a scenario.
    return replace(unclear, page=replace(page, readings=[]))


def _reports_any_device(page: Page, hardware: NodeHardware) -> bool:
    return any(reading.is_device(identity) for reading in page.readings for identity in hardware.identities)


def ranked(hardware: NodeHardware, pages: Sequence[Page], every: Sequence[NodeHardware]) -> list[Graded]:
    """Grade the scrapes that may describe this hardware, and return them best first.

    `every` includes the node's other kinds of accelerator. A scrape that reports only their devices is left out.
    """
    others = [other for other in every if other.node == hardware.node and other != hardware]
    graded = []
    for page in pages:
        if page.endpoint.node != hardware.node or not page.endpoint.serves(hardware.accelerator.name):
            continue
        if _reports_any_device(page, hardware) or not any(_reports_any_device(page, other) for other in others):
            graded.append(grade(hardware, page))
    return sorted(graded, key=lambda each: each.grade)


def deciding(graded: Sequence[Graded]) -> list[Graded]:
    """Return the scrapes whose values count, from the result of `ranked`.

    Scenarios are judged separately. If each could pass on a different exporter, two faulty exporters could together
    pass the requirement.
    """
    with_devices = [each for each in graded if each.page.readings]
    if graded and graded[0].is_complete:
        return [each for each in with_devices if each.grade is graded[0].grade]
    return with_devices


def unknown_exporter_problem(graded: Sequence[Graded]) -> str:
    """Return the problem of an exporter that has no readings but may still be correct, or an empty string."""
    return next((each.problem for each in graded if each.grade is Grade.UNKNOWN and not each.page.readings), "")


def summary(graded: Sequence[Graded]) -> str:
    """Describe what is wrong with each scrape. If there are several, name the exporter of each."""
    if len(graded) == 1:
        return graded[0].problem
    problems = []
    for each in graded:
        if each.source in each.problem:
            problems.append(each.problem)
        else:
            problems.append(f"{each.problem} ({each.source})")
    return "; and ".join(problems)
