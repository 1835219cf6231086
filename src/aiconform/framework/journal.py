"""Records a scenario as it runs. The record is saved at every change, so an interrupted run keeps its evidence."""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import Field

from aiconform.report.model import Model, Outcome, Request, Scenario, Step
from aiconform.report.text import clean


def _without_secret_values(obj: dict[str, Any]) -> dict[str, Any]:
    if obj.get("kind") != "Secret":
        return obj
    filled = (key for key in ("data", "stringData") if isinstance(obj.get(key), dict))
    return obj | {key: dict.fromkeys(obj[key], "[removed]") for key in filled}


class Entry(Model):
    """The contents of a journal file: a scenario's result so far, and what cleanup needs to know about it."""

    scenario: Scenario
    requirement: str = ""
    finished: bool = False
    is_queued: bool = False  # it found its accelerators in use, and will start again when they are free
    waiting_for: str = ""
    waiting_since: float = 0
    is_waiting_for_others: bool = False
    waited_for_others: float = 0  # seconds, without the current wait
    notices: list[str] = Field(default_factory=list)
    # The rest is for cleaning up after a worker that died.
    worker: int = 0  # its process id
    made: list[str] = Field(default_factory=list)  # the paths of the objects that it created
    undo: dict[str, dict[str, Any]] = Field(default_factory=dict)  # by path, patches that restore the user's objects
    holding: int = 0  # how many accelerators it has leased
    saved: float = 0

    def save(self, path: Path) -> None:
        """Write the file atomically."""
        path.with_suffix(".tmp").write_text(self.model_dump_json(), "utf-8")
        path.with_suffix(".tmp").replace(path)

    def working_seconds(self, now: float) -> float:
        """Return how long the scenario has run, without its waits for other scenarios."""
        is_working = self.saved and not self.finished and not self.is_waiting_for_others
        return max(self.scenario.seconds + (now - self.saved if is_working else 0) - self.waited_for_others, 0)

    def as_of_now(self, reason: str) -> Scenario:
        """Return the result of a scenario that was cut off, with its times counted up to now."""
        unsaved_seconds = max(time.time() - self.saved, 0) if self.saved else 0
        used = self.scenario.accelerator_seconds + self.holding * unsaved_seconds
        times = {"seconds": round(self.scenario.seconds + unsaved_seconds, 3), "accelerator_seconds": round(used, 3)}
        return self.scenario.model_copy(update=times | {"reason": clean(reason)})


class Journal:
    """Writes one scenario's steps, observations and outcome to its journal file."""

    def __init__(self, path: Path, scenario: Scenario, requirement: str = "") -> None:
        self.path = path
        self.entry = Entry(scenario=scenario, requirement=requirement, worker=os.getpid())
        self.scenario = self.entry.scenario
        self.scenario.started = datetime.now(UTC)
        self._began = time.monotonic()
        self._step_began = self._began
        self._counted = self._began

    def _add_accelerator_seconds(self) -> None:
        """Add the accelerator-seconds used since the last call."""
        before = self._counted
        self._counted = time.monotonic()
        self.entry.saved = time.time()
        used = self.scenario.accelerator_seconds + self.entry.holding * (self._counted - before)
        self.scenario.accelerator_seconds = round(used, 3)

    def _save(self) -> None:
        if self.entry.is_queued:
            return
        self._add_accelerator_seconds()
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
        """Add a line of evidence to the current step."""
        self.scenario.steps[-1].observed.append(clean(text))

    def add_finding(self, text: str) -> None:
        """Record something that the reader must know, and that does not change the scenario's outcome."""
        if clean(text) not in self.scenario.findings:
            self.scenario.findings.append(clean(text))
            self._save()

    def record_applied(self, obj: dict[str, Any], request: Request | None = None) -> None:
        """Add an object that was sent to the API server to the current step's evidence, without a Secret's values."""
        step = self.scenario.steps[-1]
        if request:
            step.requests.append(request.model_copy(update={"index": len(step.applied)}))
        step.applied.append(_without_secret_values(obj))

    def record_prerequisite(self, obj: dict[str, Any]) -> None:
        """Record an object that a replay needs, and that belongs to no step."""
        if (kept := _without_secret_values(obj)) not in self.scenario.prerequisites:
            self.scenario.prerequisites.append(kept)

    def count_accelerators(self, accelerators: int) -> None:
        """Count this many more accelerators as leased from now on. A negative number releases them."""
        self._add_accelerator_seconds()
        self.entry.holding += accelerators
        self._save()

    def note_nodes(self, names: Iterable[str]) -> None:
        """Record nodes that the evidence names, so that a submission can mask them even after they are gone."""
        self.scenario.nodes = sorted({*self.scenario.nodes, *names})

    def record_path(self, path: str) -> None:
        """Record an object's path, so that the object can be deleted if this worker dies."""
        self.entry.made.append(path)
        self._save()

    @contextlib.contextmanager
    def undo_if_interrupted(self, path: str, patch: dict[str, Any]) -> Iterator[None]:
        """Have the run's cleanup apply `patch` to `path`, unless the block ends without an error."""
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
        """Note in the evidence that a product is a stand-in, if it is one."""
        if stand_in and product not in self.scenario.stand_ins:
            self.scenario.stand_ins.append(product)
            self.observe(f"{product} is a stand-in, not a real product")

    def record_extension_provider(self, name: str) -> None:
        """Note that the scenario relies on a provider from an extension, which a submission must disclose."""
        if name not in self.scenario.extension_providers:
            self.scenario.extension_providers.append(name)
            self._save()

    def announce(self, text: str) -> None:
        """Show a notice in the terminal while the scenario runs."""
        self.entry.notices.append(clean(text))
        self._save()

    @contextlib.contextmanager
    def waiting(self, what: str) -> Iterator[None]:
        """Show in the terminal what the scenario is waiting for, until the block ends."""
        self.entry.waiting_for = clean(what)
        self.entry.waiting_since = time.time()
        self._save()
        try:
            yield
        finally:
            self.entry.waiting_for = ""
            self._save()

    @contextlib.contextmanager
    def waiting_for_others(self, what: str) -> Iterator[None]:
        """Do the same as `waiting`, for a wait that other scenarios of the run cause."""
        began = time.monotonic()
        self.entry.is_waiting_for_others = True
        with self.waiting(what):
            try:
                yield
            finally:
                self.entry.is_waiting_for_others = False
                self.entry.waited_for_others += time.monotonic() - began

    def back_to_queue(self, what: str) -> None:
        """Replace the record with that of a scenario that has not started, and is waiting for `what`."""
        self.entry.is_queued = True
        unstarted = Scenario(**self.scenario.model_dump(include={"name", "product", "baseline", "advisory"}))
        queued = Entry(scenario=unstarted, requirement=self.entry.requirement, is_queued=True, waiting_for=what)
        queued.save(self.path)

    def finish(self, outcome: Outcome, reason: str, remedy: str = "") -> None:
        self.scenario.outcome = outcome
        self.scenario.reason = clean(reason)
        self.scenario.remedy = clean(remedy)
        self.scenario.seconds = round(time.monotonic() - self._began, 3)
        self.entry.finished = True
        self._save()
