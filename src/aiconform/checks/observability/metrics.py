"""Checks that, for each node's devices, one exporter reports all of them, with values that can be true."""

from collections.abc import Callable, Sequence

from aiconform.checks.observability import coverage, pages
from aiconform.checks.observability import exporters as providers
from aiconform.checks.observability.device_metrics import RATIO_OR_PERCENT, Reading
from aiconform.checks.observability.exporters import Exporters, Page
from aiconform.checks.observability.pages import CORE, Grade, Graded
from aiconform.errors import Inconclusive, ObservedViolation, require
from aiconform.inventory.hardware import NodeHardware
from aiconform.kube.wait import NotYet

EXTRAS = ("temperature", "power", "interconnect")
Ranking = list[tuple[NodeHardware, list[Graded]]]


def _inconclusive(reason: str) -> NotYet:
    """End the wait as inconclusive, unless this heals within the grace period."""
    return NotYet(reason, Inconclusive(reason))


def _await(
    exporters: Exporters, hardware: Sequence[NodeHardware], what: str, problem: Callable[[Ranking], str | None]
) -> Ranking:
    for accelerator in dict.fromkeys(each.accelerator.name for each in hardware):
        nodes = [each.node for each in hardware if each.accelerator.name == accelerator]
        providers.require_one_for(accelerator, nodes, exporters.endpoints)

    def rank(found: list[Page]) -> Ranking:
        return [(each, pages.ranked(each, found, hardware)) for each in hardware]

    return rank(exporters.expect_pages(what, lambda found: problem(rank(found))))


def _missing_devices(ranking: Ranking) -> str | None:
    failures = []
    doubts = []
    for hardware, graded in ranking:
        if not graded:
            failures.append(f"on {hardware.node}, no exporter runs for its {hardware.accelerator.name} devices")
        elif graded[0].grade is Grade.INCOMPLETE:
            failures.append(f"on {hardware.node}, {pages.summary(graded)}")
        elif not graded[0].is_complete:
            doubts.append(f"on {hardware.node}, {pages.summary(graded)}")
    if doubts and not failures:
        raise _inconclusive(doubts[0])
    return "; ".join(failures)


def require_every_device(exporters: Exporters, hardware: Sequence[NodeHardware]) -> None:
    """Require utilisation and memory for each device, all from one exporter. The others give findings."""
    journal = exporters.workspace.journal
    findings: dict[str, str] = {}  # one for each kind of problem, however many nodes have it
    for each, graded in _await(exporters, hardware, "every device's series", _missing_devices):
        best = graded[0]
        journal.observe(f"{each.node}: {best.source} reports every device")
        for reading in best.page.readings:
            journal.observe(f"{each.node} {reading.identity}: {', '.join(filter(None, map(reading.metric, CORE)))}")
        if best.not_offered:
            journal.observe(f"not judged, since {each.node} does not offer them: {', '.join(best.not_offered)}")
        if caveat := coverage.caveat(each):
            findings.setdefault(caveat.replace(each.node, ""), caveat)
        as_good = {other.source for other in graded if other.grade is best.grade}
        for other in graded:
            if other.source not in as_good:
                said = f"on {each.node}, another exporter is complete, so {other.source} was ignored: {other.problem}"
                journal.observe(said)
                findings.setdefault(f"{other.page.endpoint.exporter.name} {other.grade}", said)
    for finding in findings.values():
        journal.add_finding(finding)


def _require_readings(ranking: Ranking) -> None:
    """Raise NotYet while it is unknown which of a node's exporters to look at."""
    for hardware, graded in ranking:
        deciding = pages.deciding(graded)
        is_unread = graded and not deciding and graded[0].grade is not Grade.INCOMPLETE
        has_rivals = len(deciding) > 1 and not graded[0].is_complete
        if is_unread or has_rivals:
            raise _inconclusive(f"on {hardware.node}, {pages.summary(graded)}")
    if not any(pages.deciding(graded) for _, graded in ranking):
        raise Inconclusive("the exporter reports no device, so there is nothing to look at")


def _impossible_values(ranking: Ranking) -> None:
    doubts = []
    for hardware, graded in ranking:
        deciding = pages.deciding(graded)
        if not deciding or not all(pages.impossible_values(each.page) for each in deciding):
            continue
        problem = pages.impossible_values(deciding[0].page)
        require(len(graded) > 1, problem)
        problem = f"{problem} ({deciding[0].source})"
        if not (doubt := pages.doubt(graded)):
            raise NotYet(problem, ObservedViolation(problem))  # another exporter may be starting
        doubts.append(f"on {hardware.node}, {problem}; and {doubt}")
    if doubts:
        raise _inconclusive(doubts[0])
    _require_readings(ranking)


def _misnamed_ratio(reading: Reading) -> str | None:
    name = reading.metric("utilisation")
    if name and reading.exporter.utilisation[name] == RATIO_OR_PERCENT and reading.unit(name) == "percent":
        return name
    return None


def require_possible_values(exporters: Exporters, hardware: Sequence[NodeHardware]) -> None:
    """Require that each utilisation and memory value can be true in its unit."""
    journal = exporters.workspace.journal
    misnamed = set()
    for _, graded in _await(exporters, hardware, "the exporters' pages", _impossible_values):
        for best in pages.deciding(graded)[:1]:
            for reading in best.page.readings:
                journal.observe(f"{reading.identity}: {reading.values}")
                misnamed.add(_misnamed_ratio(reading))
    for name in sorted(filter(None, misnamed)):
        journal.add_finding(f"{name} is above 1, so it was read as a percentage. A dashboard may take it for a ratio")


def _extras_lacking(graded: Graded) -> int:
    return sum(not reading.metric(kind) for reading in graded.page.readings for kind in EXTRAS)


def require_extras(exporters: Exporters, hardware: Sequence[NodeHardware]) -> None:
    """Require temperature, power and interconnect traffic for each device."""
    found: list[Reading] = []
    for _, graded in _await(exporters, hardware, "the exporters' pages", _require_readings):
        if deciding := pages.deciding(graded):
            found += min(deciding, key=_extras_lacking).page.readings
    lacking = {kind: sum(not reading.metric(kind) for reading in found) for kind in EXTRAS}
    said = ", ".join(f"{count} lack {kind}" for kind, count in lacking.items() if count)
    require(not said, f"of {len(found)} devices, {said}")
