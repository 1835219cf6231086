"""A scenario's running record. It is saved at every change, so an interrupted run keeps its evidence."""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import Field

from aiconform.report.model import Model, Outcome, Scenario, Step
from aiconform.report.text import clean


class Entry(Model):
    scenario: Scenario
    requirement: str = ""
    finished: bool = False
    waiting_for: str = ""
    waiting_since: float = 0
    notices: list[str] = Field(default_factory=list)
    # For whoever has to clear up after a worker that died.
    worker: int = 0
    made: list[str] = Field(default_factory=list)
    undo: dict[str, dict[str, Any]] = Field(default_factory=dict)  # patches that restore what is not ours, by path
    holding: int = 0  # accelerators
    saved: float = 0

    def save(self, path: Path) -> None:
        path.with_suffix(".tmp").write_text(self.model_dump_json(), "utf-8")
        path.with_suffix(".tmp").replace(path)

    def as_of_now(self, reason: str) -> Scenario:
        """For a scenario that was cut off."""
        since = max(time.time() - self.saved, 0) if self.saved else 0
        held = self.scenario.accelerator_seconds + self.holding * since
        times = {"seconds": round(self.scenario.seconds + since, 3), "accelerator_seconds": round(held, 3)}
        return self.scenario.model_copy(update=times | {"reason": clean(reason)})


class Journal:
    def __init__(self, path: Path, scenario: Scenario, requirement: str = "") -> None:
        self.path = path
        self.entry = Entry(scenario=scenario, requirement=requirement, worker=os.getpid())
        self.scenario = self.entry.scenario
        self.scenario.started = datetime.now(UTC)
        self._began = self._step_began = self._counted = time.monotonic()

    def _count(self) -> None:
        before, self._counted, self.entry.saved = self._counted, time.monotonic(), time.time()
        held = self.scenario.accelerator_seconds + self.entry.holding * (self._counted - before)
        self.scenario.accelerator_seconds = round(held, 3)

    def _save(self) -> None:
        self._count()
        if not self.entry.finished:
            self.scenario.seconds = round(time.monotonic() - self._began, 3)
        self.entry.save(self.path)

    def begin_step(self, text: str) -> None:
        self.scenario.steps.append(Step(text=text))
        self._step_began = time.monotonic()
        self._save()

    def end_step(self, outcome: Outcome) -> None:
        self.scenario.steps[-1].outcome = outcome
        self.scenario.steps[-1].seconds = round(time.monotonic() - self._step_began, 3)

    def observe(self, text: str) -> None:
        self.scenario.steps[-1].observed.append(clean(text))

    def add_finding(self, text: str) -> None:
        """Record something that the reader must know, and that does not change the scenario's outcome."""
        if clean(text) not in self.scenario.findings:
            self.scenario.findings.append(clean(text))
            self._save()

    def record_applied(self, obj: dict[str, Any]) -> None:
        self.scenario.steps[-1].applied.append(obj)

    def count_accelerators(self, accelerators: int) -> None:
        """Counts this many more as held from now on. A negative number gives them up."""
        self._count()
        self.entry.holding += accelerators
        self._save()

    def note_nodes(self, names: Iterable[str]) -> None:
        """Record nodes that the evidence names, so that a submission can mask them even after they are gone."""
        self.scenario.nodes = sorted({*self.scenario.nodes, *names})

    def record_path(self, path: str) -> None:
        self.entry.made.append(path)
        self._save()

    @contextlib.contextmanager
    def undo_if_interrupted(self, path: str, patch: dict[str, Any]) -> Iterator[None]:
        """Unless the block ends well, the run applies the patch when it cleans up."""
        self.entry.undo[path] = patch
        self._save()
        yield
        del self.entry.undo[path]
        self._save()

    def add_sample(self, name: str, value: float) -> None:
        """Add a sample to the named series in the HTML report."""
        points = self.scenario.traces.setdefault(name, [])
        if not points or points[-1][1] != value:
            points.append((round(time.monotonic() - self._began, 1), value))

    def record_product(self, product: str, stand_in: bool) -> None:
        if stand_in and product not in self.scenario.stand_ins:
            self.scenario.stand_ins.append(product)
            self.observe(f"{product} is a stand-in, not a real product")

    def announce(self, text: str) -> None:
        """For what the user should hear of while it happens."""
        self.entry.notices.append(clean(text))
        self._save()

    @contextlib.contextmanager
    def waiting(self, what: str) -> Iterator[None]:
        self.entry.waiting_for, self.entry.waiting_since = clean(what), time.time()
        self._save()
        try:
            yield
        finally:
            self.entry.waiting_for = ""
            self._save()

    def finish(self, outcome: Outcome, reason: str, remedy: str = "") -> None:
        self.scenario.outcome = outcome
        self.scenario.reason = clean(reason)
        self.scenario.remedy = clean(remedy)
        self.scenario.seconds = round(time.monotonic() - self._began, 3)
        self.entry.finished = True
        self._save()
