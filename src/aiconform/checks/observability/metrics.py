"""Checks that on each node a single exporter reports every device, with values that are possible."""

from collections.abc import Callable, Sequence

from aiconform.checks.observability import coverage, grading
from aiconform.checks.observability.device_metrics import RATIO_OR_PERCENT, Reading
from aiconform.checks.observability.exporters import Exporters, Page, require_one_for
from aiconform.checks.observability.grading import CORE, Grade, Graded
from aiconform.config.exporters import built_in_exporters
from aiconform.errors import Inconclusive, ObservedViolation, require
from aiconform.inventory.hardware import NodeHardware
from aiconform.kube.objects import flow_yaml
from aiconform.kube.wait import NotYet

EXTRAS = ("temperature", "power", "interconnect")
Ranking = list[tuple[NodeHardware, list[Graded]]]  # each node's hardware, with its scrapes from best to worst
_WAITING_FOR_METRICS = "the accelerator exporters to serve usable metrics"


def _inconclusive(reason: str) -> NotYet:
    """Return a NotYet that ends the wait as inconclusive, unless the problem clears within the grace period."""
    return NotYet(reason, Inconclusive(reason))


def _wait_for_ranking(
    exporters: Exporters, hardware: Sequence[NodeHardware], what: str, problem: Callable[[Ranking], str | None]
) -> Ranking:
    """Wait until `problem` finds nothing wrong with the ranked scrapes, and return them."""
    for accelerator in dict.fromkeys(each.accelerator.name for each in hardware):
        nodes = [each.node for each in hardware if each.accelerator.name == accelerator]
        require_one_for(accelerator, nodes, exporters.endpoints)

    def rank(scrapes: list[Page]) -> Ranking:
        return [(each, grading.ranked(each, scrapes, hardware)) for each in hardware]

    return rank(exporters.expect_pages(what, lambda scrapes: problem(rank(scrapes))))


def _missing_devices(ranking: Ranking) -> str | None:
    """Describe the devices that are certainly not reported. Raise NotYet if there are only uncertain gaps."""
    failures = []
    uncertain = []
    for hardware, graded in ranking:
        if not graded:
            failures.append(f"on {hardware.node}, no exporter runs for its {hardware.accelerator.name} devices")
        elif graded[0].grade is Grade.INCOMPLETE:
            failures.append(f"on {hardware.node}, {grading.summary(graded)}")
        elif not graded[0].is_complete:
            uncertain.append(f"on {hardware.node}, {grading.summary(graded)}")
    if uncertain and not failures:
        raise _inconclusive(uncertain[0])
    return "; ".join(failures)


def require_every_device(exporters: Exporters, hardware: Sequence[NodeHardware]) -> None:
    """Require one exporter on each node to report utilisation and memory for all of the node's devices.

    Problems with a node's other exporters are recorded as findings.
    """
    journal = exporters.workspace.journal
    findings: dict[str, str] = {}  # one for each kind of problem, however many nodes have it
    what = "an exporter to report utilisation and memory for every accelerator"
    for each, graded in _wait_for_ranking(exporters, hardware, what, _missing_devices):
        best = graded[0]
        journal.observe(f"{each.node}: {best.source} reports every device")
        for reading in best.page.readings:
            names = ", ".join(filter(None, map(reading.metric, CORE)))
            journal.observe(f"device {reading.identity} on {each.node} has the metrics {names}")
        if best.not_offered:
            ignored = ", ".join(best.not_offered)
            journal.observe(f"these devices were not checked, because {each.node} does not advertise them: {ignored}")
        if caveat := coverage.caveat(each):
            findings.setdefault(caveat.replace(each.node, ""), caveat)
        best_sources = {other.source for other in graded if other.grade is best.grade}
        for other in graded:
            if other.source not in best_sources:
                message = (
                    f"on {each.node}, another metrics exporter reports every device, "
                    f"so this problem with {other.source} was ignored: {other.problem}"
                )
                journal.observe(message)
                findings.setdefault(f"{other.page.endpoint.exporter.name} {other.grade}", message)
    for finding in findings.values():
        journal.add_finding(finding)


def _require_readings(ranking: Ranking) -> None:
    """Raise NotYet while it is unclear which of a node's exporters to check, and Inconclusive if none has a device."""
    for hardware, graded in ranking:
        deciding = grading.deciding(graded)
        is_unreadable = graded and not deciding and graded[0].grade is not Grade.INCOMPLETE
        is_ambiguous = len(deciding) > 1 and not graded[0].is_complete
        if is_unreadable or is_ambiguous:
            raise _inconclusive(f"on {hardware.node}, {grading.summary(graded)}")
    if not any(grading.deciding(graded) for _, graded in ranking):
        raise Inconclusive("the metrics exporter reports no accelerator, so there are no metric values to check")


def _require_values_in_range(ranking: Ranking) -> None:
    """Raise if, on any node, every exporter that counts reports an impossible value."""
    uncertain = []
    for hardware, graded in ranking:
        deciding = grading.deciding(graded)
        if not deciding or not all(grading.impossible_values(each.page) for each in deciding):
            continue
        problem = grading.impossible_values(deciding[0].page)
        is_configured = deciding[0].page.endpoint.exporter.name not in built_in_exporters()
        remedy = "First check that exporters in the config gives each metric's true unit." if is_configured else ""
        require(len(graded) > 1, problem, remedy=remedy)  # fail at once if the node has no other exporter
        problem = f"{problem} ({deciding[0].source})"
        unknown_exporter = grading.unknown_exporter_problem(graded)
        if not unknown_exporter:
            raise NotYet(problem, ObservedViolation(problem, remedy=remedy))  # another exporter may be starting
        uncertain.append(f"on {hardware.node}, {problem}. Another exporter may be correct, but {unknown_exporter}")
    if uncertain:
        raise _inconclusive(uncertain[0])
    _require_readings(ranking)


def _misnamed_ratio(reading: Reading) -> str | None:
    """Return the name of the utilisation metric if it is named as a ratio but holds a percentage."""
    name = reading.metric("utilisation")
    if name and reading.exporter.utilisation[name] == RATIO_OR_PERCENT and reading.unit(name) == "percent":
        return name
    return None


def require_possible_values(exporters: Exporters, hardware: Sequence[NodeHardware]) -> None:
    """Require that each utilisation and memory value is possible in its unit."""
    journal = exporters.workspace.journal
    misnamed = set()
    for _, graded in _wait_for_ranking(exporters, hardware, _WAITING_FOR_METRICS, _require_values_in_range):
        for best in grading.deciding(graded)[:1]:
            for reading in best.page.readings:
                journal.observe(f"metric values of device {reading.identity}: {flow_yaml(reading.values)}")
                misnamed.add(_misnamed_ratio(reading))
    for name in sorted(filter(None, misnamed)):
        journal.add_finding(
            f"the utilisation metric {name} is above 1, so it was read as a percentage. "
            "A dashboard that expects a ratio from 0 to 1 will show it 100 times too high"
        )


def _count_missing_extras(graded: Graded) -> int:
    return sum(not reading.metric(kind) for reading in graded.page.readings for kind in EXTRAS)


def require_extras(exporters: Exporters, hardware: Sequence[NodeHardware]) -> None:
    """Require temperature, power and interconnect traffic for each device."""
    readings: list[Reading] = []
    for _, graded in _wait_for_ranking(exporters, hardware, _WAITING_FOR_METRICS, _require_readings):
        if deciding := grading.deciding(graded):
            readings += min(deciding, key=_count_missing_extras).page.readings
    lacking = {kind: sum(not reading.metric(kind) for reading in readings) for kind in EXTRAS}
    missing = ", ".join(f"{count} lack {kind} metrics" for kind, count in lacking.items() if count)
    require(not missing, f"of the {len(readings)} accelerators that the exporter reports, {missing}")
