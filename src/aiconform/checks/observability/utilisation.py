"""Follows one device's utilisation while a load comes and goes. One exporter must show every change by itself."""

from collections.abc import Callable, Sequence

from aiconform.checks.observability import pages
from aiconform.checks.observability.device_metrics import OVERSHOOT, RATIO_OR_PERCENT
from aiconform.checks.observability.exporters import Exporters, Page
from aiconform.checks.observability.pages import Grade, Graded
from aiconform.errors import Inconclusive, Violation
from aiconform.inventory.hardware import NodeHardware
from aiconform.kube.wait import NotYet

LOW = 20  # percent
HIGH = 50
RANGES = {"low": (0, LOW), "high": (HIGH, 100 * OVERSHOOT)}
WORDS = {"low": f"{LOW}% or less", "high": f"{HIGH}% or more"}


class Utilisation:
    """Exporters are known here by their endpoint's key."""

    def __init__(
        self, exporters: Exporters, hardware: NodeHardware, every: Sequence[NodeHardware], identity: str
    ) -> None:
        self.exporters = exporters
        self.hardware = hardware
        self.every = every
        self.identity = identity
        self._levels: list[str] = []  # those that have been shown
        self._following: set[str] = set()  # the exporters that have shown each of them
        self._doubt = ""
        self._idle: dict[str, float] = {}  # each exporter's percentage before the load
        self.has_risen = False  # above that, if not as far as HIGH
        # A metric that is a ratio in one release and a percentage in another reads 1 for both 100% and 1%.
        self._in_percent: set[str] = set()
        self._at_one: set[str] = set()

    def _percent(self, page: Page) -> float | None:
        key = page.endpoint.key
        reading = next((each for each in page.readings if each.is_device(self.identity)), None)
        if not reading or not (name := reading.metric("utilisation")):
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

    def _candidates(self, found: list[Page]) -> list[Graded]:
        """Return the pages that may still pass, or raise NotYet if none of them can be read."""
        graded = pages.ranked(self.hardware, found, self.every)
        if self._levels:
            graded = [each for each in graded if each.page.endpoint.key in self._following]
            self._doubt = self._doubt or pages.doubt(graded)
            candidates = [each for each in graded if each.page.readings]
        else:
            self._doubt = pages.doubt(graded)
            candidates = pages.deciding(graded)
        is_unread = graded and not candidates and graded[0].grade is not Grade.INCOMPLETE
        has_rivals = not self._levels and len(candidates) > 1 and not graded[0].is_complete
        if is_unread or has_rivals:
            reason = f"on {self.hardware.node}, {pages.summary(graded)}"
            raise NotYet(reason, Inconclusive(reason))
        return candidates

    def expect(self, level: str, require_load_works: Callable[[], None]) -> None:
        """Wait until an exporter that has shown each earlier level shows this one, which is "low" or "high".

        Exporters refresh at different times. Until the last level the slower ones are waited for too, since the
        quickest may be the one that is stuck.
        """
        least, most = RANGES[level]
        is_last = "high" in self._levels
        reached: dict[str, str] = {}  # what to observe, by exporter

        def problem(found: list[Page]) -> str | None:
            require_load_works()
            candidates = self._candidates(found)
            if not self._levels:  # a page that a better one has outranked no longer counts
                for key in reached.keys() - {each.page.endpoint.key for each in candidates}:
                    del reached[key]
            self._at_one.clear()
            behind = []
            for each in candidates:
                key = each.page.endpoint.key
                if key in reached or (percent := self._percent(each.page)) is None:
                    continue
                if not self._levels:
                    self._idle[key] = percent
                elif self._idle[key] < percent < HIGH:
                    self.has_risen = True
                if least <= percent <= most:
                    reached[key] = f"{self.identity} is {percent:g}% busy, says {each.source}"
                else:
                    behind.append(f"{percent:g}%" if len(candidates) == 1 else f"{percent:g}% by {each.source}")
            if reached and (is_last or not behind):
                return None
            if behind:
                return f"it is {', and '.join(behind)}"
            return f"no utilisation series has the label value {self.identity}"

        try:
            self.exporters.expect_pages(f"the utilisation of {self.identity} to be {WORDS[level]}", problem)
        except Violation as error:
            if not self._levels:
                # It stayed at 1 on an idle device. If that meant 100%, the load will not take it to 50.
                for key in self._at_one - self._in_percent - reached.keys():
                    self._in_percent.add(key)
                    reached[key] = f"{self.identity} stayed at 1 while idle, which is taken for 1%"
            if not reached and self._doubt:
                raise Inconclusive(f"{error}. Another exporter may do better, but {self._doubt}") from error
            if not reached:
                raise
        for said in reached.values():
            self.exporters.workspace.observe(said)
        self._levels.append(level)
        self._following = set(reached)
