"""One run of the suite, from the selected requirements to their report."""

import contextlib
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from importlib.metadata import version

from aiconform.journal import Entry
from aiconform.report.model import Cluster, Report, Scenario
from aiconform.runner import catalog, child, verdicts
from aiconform.runner.context import Run
from aiconform.runner.selection import Selected, left_out

# Each scenario's journal so far, by requirement and name. None until it starts.
Progress = dict[tuple[str, str], Entry | None]


def execute(
    run: Run,
    cluster: Cluster,
    checklist: str,
    selected: Sequence[Selected],
    jobs: int,
    show: Callable[[Progress], None],
    stop: threading.Event,
) -> Report:
    started, began = datetime.now(UTC), time.monotonic()
    features = catalog.by_requirement()
    planned = {s.id: features[s.id].scenarios for s in selected if s.id in features and not s.waiver}

    def progress() -> Progress:
        return {(name, spec.name): run.entry(name, spec.name) for name, specs in planned.items() for spec in specs}

    unfinished = "the run was interrupted before this scenario finished; run it again"
    if planned:
        with child.running(run, list(planned), min(jobs, len(progress()))) as process:
            while process.returncode is None and not stop.is_set():
                show(progress())
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(0.25)
        show(progress())
        if not stop.is_set():
            unfinished = f"pytest ended before this scenario finished: {child.last_words(run)}"

    def result(requirement: str, spec: catalog.ScenarioSpec) -> Scenario:
        entry = run.entry(requirement, spec.name) or Entry(scenario=Scenario(name=spec.name, advisory=spec.advisory))
        return entry.scenario if entry.finished else entry.scenario.model_copy(update={"reason": unfinished})

    requirements = [
        verdicts.judge(s, [result(s.id, spec) for spec in planned.get(s.id, ())], run.strict) for s in selected
    ]
    missing, interrupted = left_out(checklist, selected), stop.is_set()
    return Report(
        suite_version=version("aiconform"),
        run_id=run.id,
        started=started,
        seconds=round(time.monotonic() - began, 3),
        cluster=cluster,
        checklist=checklist,
        strict=run.strict,
        simulated=any(requirement.simulated for requirement in requirements),
        stand_ins=sorted({name for requirement in requirements for name in requirement.stand_ins}),
        interrupted=interrupted,
        partial=bool(missing),
        left_out=missing,
        exit_code=verdicts.exit_code(requirements, interrupted),
        requirements=requirements,
    )
