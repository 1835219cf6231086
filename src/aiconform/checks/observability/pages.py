"""Grades each exporter's page against a node's devices. Pages are never merged: one must be right by itself."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from aiconform.checks.observability import coverage, device_metrics
from aiconform.checks.observability.device_metrics import Reading
from aiconform.checks.observability.exporters import Page
from aiconform.inventory.hardware import NodeHardware

CORE = ("utilisation", "memory")
RUNTIME_PREFIXES = ("go_", "process_", "promhttp_", "python_")  # client libraries add these to any page
MOST_NAMES_SHOWN = 6
# For each of CORE: words in the names of such metrics, and words that show that a metric measures something else.
LOOKS_LIKE = {
    "utilisation": ("util|busy|active|activity|duty|occupancy|usage", "mem|fb_|ram|enc_|dec_|jpg|ofa|pipe|power|link"),
    "memory": ("mem|fb_|vram|hbm", "cop(y|ies)|clock|temp|total|reserved|bandwidth|ecc|err"),
}
DESCRIBE = "Name its metrics and labels under exporters in the config"
REACH = "Let the suite's namespace reach it, or set its port under exporters in the config"


class Grade(IntEnum):
    """Best first. An exporter that cannot be judged may be the good one; one that is not there cannot be."""

    GOOD = 0
    IMPOSSIBLE_VALUES = 1  # it has every device
    UNKNOWN = 2
    INCOMPLETE = 3
    NOT_SERVING = 4


@dataclass(frozen=True)
class Graded:
    page: Page
    grade: Grade
    problem: str = ""
    not_offered: tuple[str, ...] = ()  # devices on the page that were left out of its readings

    @property
    def is_complete(self) -> bool:
        return self.grade <= Grade.IMPOSSIBLE_VALUES

    @property
    def source(self) -> str:
        return self.page.endpoint.source


def impossible_values(page: Page) -> str:
    return "; ".join(problem for reading in page.readings for problem in reading.out_of_range())


def _listed(names: Sequence[str]) -> str:
    """List some names, those that look like utilisation or memory first."""
    likely_first = sorted(names, key=lambda name: not re.search("util|busy|mem|fb_|usage|used", name, re.IGNORECASE))
    shown = ", ".join(likely_first[:MOST_NAMES_SHOWN])
    return f"{shown} and {len(names) - MOST_NAMES_SHOWN} more" if len(names) > MOST_NAMES_SHOWN else shown


def _unreadable(page: Page) -> Graded:
    # A timeout, a reset or a demand for credentials comes from a policy, behind which a good exporter may run.
    is_absent = page.status == 404 or page.status >= 500 or "Connection refused" in page.body
    problem = f"the exporter cannot be read: {page.answer}. {REACH}"
    return Graded(page, Grade.NOT_SERVING if is_absent else Grade.UNKNOWN, problem)


def _looks_like(name: str, kind: str) -> bool:
    words, other_words = LOOKS_LIKE[kind]
    return bool(re.search(words, name.lower())) and not re.search(other_words, name.lower())


def _kinds_not_found(found: Sequence[Reading]) -> list[str]:
    """List those of CORE that no whole device has, or no partition: the two can have different names for one."""
    partitions = [reading for reading in found if reading.is_partition]
    whole = [reading for reading in found if not reading.is_partition]
    groups = [group for group in (whole, partitions) if group] or [[]]
    return [kind for kind in CORE if not all(any(reading.metric(kind) for reading in group) for group in groups)]


def _unknown_names(page: Page) -> list[str]:
    """List the page's metrics that may be utilisation or memory under a name that the suite does not know."""
    exporter = page.endpoint.exporter
    known_name = re.compile(device_metrics.pattern(exporter))
    unknown = [name for name in page.names if not known_name.fullmatch(name) and not name.startswith(RUNTIME_PREFIXES)]
    kinds_found = [kind for kind in CORE if any(reading.metric(kind) for reading in page.readings)]
    if not kinds_found:
        return unknown
    # The vendor's names say what they measure. Someone else's may be anything.
    vendors = {name.partition("_")[0] for name in page.names if known_name.fullmatch(name)}
    foreign = {name for name in unknown if name.partition("_")[0] not in vendors and len(kinds_found) < len(CORE)}
    wanted = _kinds_not_found(page.readings)
    return [name for name in unknown if name in foreign or any(_looks_like(name, kind) for kind in wanted)]


def _unknown_labels(page: Page, wanted: Sequence[str]) -> Graded | None:
    """Grade a page whose known metrics have labels, but none of these."""
    known_name = re.compile(device_metrics.pattern(page.endpoint.exporter))
    samples = [sample for sample in device_metrics.samples(page.body) if known_name.fullmatch(sample.name)]
    labels = {label for sample in samples for label in sample.labels}
    if not labels or labels & set(wanted):
        return None
    problem = f"the series of {page.endpoint.source} have no label {' or '.join(wanted)}"
    return Graded(page, Grade.UNKNOWN, f"{problem}, only {_listed(sorted(labels))}. {DESCRIBE}")


def _not_understood(page: Page) -> Graded | None:
    """Grade a page that the suite cannot take for a list of devices."""
    source, exporter = page.endpoint.source, page.endpoint.exporter
    if graded := _unknown_labels(page, exporter.identity):
        return graded
    if names := _unknown_names(page):
        wanted = ", and ".join(" or ".join(getattr(exporter, kind)) for kind in _kinds_not_found(page.readings))
        problem = f"{source} serves metrics that the suite does not know: {_listed(names)}"
        return Graded(page, Grade.UNKNOWN, f"{problem}. {DESCRIBE}, or have it serve {wanted}")
    if page.names and all(name.startswith(RUNTIME_PREFIXES) for name in page.names):
        problem = f"{source} serves only metrics of its own process: {_listed(page.names)}. Check its port and its log"
        return Graded(page, Grade.NOT_SERVING, problem)
    if page.other_text and not page.names:
        problem = (
            f"{source} at {page.endpoint.url} serves no metrics, but {page.other_text!r}. "
            "Set its port and path under exporters in the config"
        )
        return Graded(page, Grade.NOT_SERVING, problem)
    return None


def _lacking_series(hardware: NodeHardware, page: Page) -> Graded | None:
    """Grade a page on which a device has no utilisation or no memory."""
    complete = [reading for reading in page.readings if all(map(reading.metric, CORE))]
    if not (partial := next((reading for reading in page.readings if reading not in complete), None)):
        return None
    problem = f"{partial.identity} has no {' or '.join(kind for kind in CORE if not partial.metric(kind))} series"
    gap = coverage.compare(hardware, complete)
    if len(complete) < hardware.existing.at_most or (gap and gap.is_certain):
        return Graded(page, Grade.INCOMPLETE, problem)
    doubt = "The node offers fewer devices than the exporter reports, and does not say which"
    return Graded(page, Grade.UNKNOWN, f"{problem}. {doubt}. If this is not one of them, have the exporter skip it")


def _by_devices(hardware: NodeHardware, page: Page) -> Graded:
    if graded := _lacking_series(hardware, page):
        return graded
    if gap := coverage.compare(hardware, page.readings):
        if page.endpoint.exporter.only_in_use:
            problem = f"{gap.text}. This exporter reports only devices in use: run a workload on each"
            return Graded(page, Grade.UNKNOWN, problem)
        return Graded(page, Grade.INCOMPLETE if gap.is_certain else Grade.UNKNOWN, gap.text)
    if problem := impossible_values(page):
        return Graded(page, Grade.IMPOSSIBLE_VALUES, problem)
    return Graded(page, Grade.GOOD)


def grade(hardware: NodeHardware, page: Page) -> Graded:
    if page.status != 200:
        return _unreadable(page)
    if page.syntax_error:
        return Graded(page, Grade.INCOMPLETE, page.syntax_problem)
    not_offered = coverage.not_offered(hardware, page.readings)
    page = replace(page, readings=[reading for reading in page.readings if reading not in not_offered])
    if not (unclear := _not_understood(page)):
        graded = _by_devices(hardware, page)
        # Without the first label of their identity, the partitions of different devices run together.
        if graded.is_complete or not (unclear := _unknown_labels(page, page.endpoint.exporter.identity[:1])):
            return replace(graded, not_offered=tuple(reading.identity for reading in not_offered))
    return replace(unclear, page=replace(page, readings=[]))  # half a reading must neither pass nor fail


def _reports(page: Page, hardware: NodeHardware) -> bool:
    return any(reading.is_device(identity) for reading in page.readings for identity in hardware.identities)


def ranked(hardware: NodeHardware, pages: Sequence[Page], every: Sequence[NodeHardware]) -> list[Graded]:
    """Grade the pages that can be about this hardware, best first. `every` holds the node's other hardware."""
    others = [other for other in every if other.node == hardware.node and other != hardware]
    graded = []
    for page in pages:
        if page.endpoint.node != hardware.node or not page.endpoint.serves(hardware.accelerator.name):
            continue
        if _reports(page, hardware) or not any(_reports(page, other) for other in others):
            graded.append(grade(hardware, page))
    return sorted(graded, key=lambda each: each.grade)


def deciding(graded: Sequence[Graded]) -> list[Graded]:
    """Choose, from `ranked` pages, those whose values count.

    Each scenario is judged apart. If any page could pass any of them, two bad exporters would make a good one.
    """
    with_devices = [each for each in graded if each.page.readings]
    if graded and graded[0].is_complete:
        return [each for each in with_devices if each.grade is graded[0].grade]
    return with_devices


def doubt(graded: Sequence[Graded]) -> str:
    """Say why an exporter that has shown no device may yet be a good one, if one may."""
    return next((each.problem for each in graded if each.grade is Grade.UNKNOWN and not each.page.readings), "")


def summary(graded: Sequence[Graded]) -> str:
    """Say what is wrong with each page. A page's source is named where there are several."""
    if len(graded) == 1:
        return graded[0].problem
    return "; and ".join(
        each.problem if each.source in each.problem else f"{each.problem} ({each.source})" for each in graded
    )
