"""Checks that one device's utilisation follows a load. A single exporter must report every change."""

from collections.abc import Callable, Sequence

from aiconform.checks.observability import grading
from aiconform.checks.observability.device_metrics import OVERSHOOT, RATIO_OR_PERCENT
from aiconform.checks.observability.exporters import Exporters, Page
from aiconform.checks.observability.grading import Grade, Graded
from aiconform.errors import Inconclusive, Violation
from aiconform.inventory.hardware import NodeHardware
from aiconform.kube.wait import NotYet
from aiconform.probes.device_files import listed

LOW = 20  # percent
HIGH = 50
RANGES = {"low": (0, LOW), "high": (HIGH, 100 * OVERSHOOT)}
WORDS = {"low": f"{LOW}% or less", "high": f"{HIGH}% or more"}


class Utilisation:
    """One device's utilisation, followed through the levels low and high.

    Exporters are identified here by their endpoint's key.
    """

    def __init__(
        self, exporters: Exporters, hardware: NodeHardware, all_hardware: Sequence[NodeHardware], identity: str
    ) -> None:
        self.exporters = exporters
        self.hardware = hardware
        self.all_hardware = all_hardware
        self.identity = identity
        self._levels: list[str] = []  # the levels reached so far
        self.following: set[str] = set()  # the exporters that reported every one of those levels
        self._unknown_exporter = ""  # why an exporter that may be correct cannot be judged
        self._idle: dict[str, float] = {}  # each exporter's percentage before the load
        self.has_risen = False  # whether a reading was above its idle value but below HIGH
        # A metric that is a ratio in one release and a percentage in another reads 1 for both 100% and 1%.
        self._in_percent: set[str] = set()  # the exporters taken to report a percentage
        self._at_one: set[str] = set()  # the exporters whose latest value is that ambiguous 1

    @property
    def was_high(self) -> bool:
        return "high" in self._levels

    def _percent(self, page: Page) -> float | None:
        """Return the device's utilisation in this scrape, in percent, or None if it is not reported."""
        key = page.endpoint.key
        reading = next((each for each in page.readings if each.is_device(self.identity)), None)
        name = reading.metric("utilisation") if reading else None
        if not reading or not name:
            return None
        if reading.exporter.utilisation[name] == RATIO_OR_PERCENT:
            value = max(reading.values[name])
            if reading.unit(name) == "percent":
                self._in_percent.add(key)
            if key in self._in_percent:
                return value
            if value == 1:
                self._at_one.add(key)
        return reading.busy_percent()

    def candidates(self, scrapes: list[Page]) -> list[Graded]:
        """Return the scrapes that may still pass. Raise NotYet if none is readable, or it is unclear which counts."""
        graded = grading.ranked(self.hardware, scrapes, self.all_hardware)
        if self._levels:
            graded = [each for each in graded if each.page.endpoint.key in self.following]
            self._unknown_exporter = self._unknown_exporter or grading.unknown_exporter_problem(graded)
            candidates = [each for each in graded if each.page.readings]
        else:
            self._unknown_exporter = grading.unknown_exporter_problem(graded)
            candidates = grading.deciding(graded)
            if self.following:  # narrowed down by another device of the node
                candidates = [each for each in candidates if each.page.endpoint.key in self.following]
        is_unreadable = graded and not candidates and graded[0].grade is not Grade.INCOMPLETE
        is_ambiguous = not self._levels and len(candidates) > 1 and not graded[0].is_complete
        if is_unreadable or is_ambiguous:
            reason = f"on {self.hardware.node}, {grading.summary(graded)}"
            raise NotYet(reason, Inconclusive(reason))
        return candidates

    def _rule_out_other_kind_of_id(self, candidates: Sequence[Graded]) -> None:
        """Raise NotYet if an exporter reports every device, and the config has the container read an ID of none."""
        profile = self.hardware.accelerator
        complete = next((each for each in candidates if each.is_complete), None)
        if complete and profile.has_own_identity and not self._levels:
            reason = (
                f"the container read the ID {self.identity} by {profile.identity_key}, but no label of the exporter "
                f"has that value. It calls its devices {listed(each.identity for each in complete.page.readings)}. "
                f"In the profile {profile.name} in the config, set identity or identityCommand to read such an ID"
            )
            raise NotYet(reason, Inconclusive(reason))

    def excuse_if_unknown(self, error: Violation) -> None:
        """Raise Inconclusive if the node has another exporter, which cannot be judged."""
        if self._unknown_exporter:
            raise Inconclusive(f"{error}. Another exporter may be correct, but {self._unknown_exporter}") from error

    def expect(self, level: str, require_load_works: Callable[[], None], *, is_last: bool = False) -> None:
        """Wait until an exporter that reported every earlier level reports this one, which is "low" or "high".

        Exporters refresh at different times. Except at the last level, wait for the slower ones too, because the
        first to report a level may simply be stuck at it.
        """
        minimum, maximum = RANGES[level]
        reached: dict[str, str] = {}  # the line of evidence for each exporter that reached the level

        def problem(scrapes: list[Page]) -> str | None:
            require_load_works()
            candidates = self.candidates(scrapes)
            if not self._levels:  # forget any exporter that a better one has since outranked
                for key in reached.keys() - {each.page.endpoint.key for each in candidates}:
                    del reached[key]
            self._at_one.clear()
            not_reached = []
            for each in candidates:
                key = each.page.endpoint.key
                if key in reached:
                    continue
                percent = self._percent(each.page)
                if percent is None:
                    continue
                if not self._levels:
                    self._idle[key] = percent
                elif self._idle[key] < percent < HIGH:
                    self.has_risen = True
                if minimum <= percent <= maximum:
                    reached[key] = f"device {self.identity} is {percent:g}% busy, according to {each.source}"
                else:
                    reporter = "the exporter" if len(candidates) == 1 else each.source
                    not_reached.append(f"{reporter} reports {percent:g}%")
            if reached and (is_last or not not_reached):
                return None
            if not_reached:
                return ", and ".join(not_reached)
            self._rule_out_other_kind_of_id(candidates)
            return f"the exporter has no utilisation metric with a label that identifies device {self.identity}"

        state = "loaded" if level == "high" else "idle"
        device = f"device {self.identity}"
        what = f"the reported utilisation, on {self.hardware.node}, of the {state} {device} to be {WORDS[level]}"
        try:
            self.exporters.expect_pages(what, problem)
        except Violation as error:
            if not self._levels:
                # Read a steady 1 on an idle device as 1%. If it meant 100%, it will never reach 50 and fails later.
                for key in self._at_one - self._in_percent - reached.keys():
                    self._in_percent.add(key)
                    reached[key] = f"the utilisation of idle device {self.identity} stayed at 1, which is read as 1%"
            if not reached:
                self.excuse_if_unknown(error)
                raise
        for evidence in reached.values():
            self.exporters.workspace.observe(evidence)
        self._levels.append(level)
        self.following = set(reached)
