"""One run of the suite, from the selected requirements to their report."""

import contextlib
import re
import subprocess
import time
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from importlib.metadata import version

from aiconform.errors import Inconclusive, UsageError
from aiconform.journal import Entry
from aiconform.kube.objects import name_of
from aiconform.providers.catalog import INSTALLED
from aiconform.report.model import Cluster, Report, Requirement, Scenario
from aiconform.runner import catalog, child, verdicts
from aiconform.runner.context import Lineup, Run
from aiconform.runner.selection import Selected, left_out
from aiconform.runner.stopping import Stop

# Each scenario's journal so far, by requirement and title. None until it starts.
Progress = dict[tuple[str, str], Entry | None]


def _detect(run: Run, requirements: Collection[str]) -> Lineup:
    lineup, cluster = Lineup(), run.connect()
    for name in INSTALLED.keys() & requirements:
        with contextlib.suppress(Inconclusive):  # its scenarios will meet the same error, and report it
            lineup.products[name] = {found.name: found.stand_in for found in INSTALLED[name](cluster, run.config)}
    return lineup


def _nodes_named(run: Run, requirements: Sequence[Requirement]) -> list[str]:
    """So that a submission can list or mask them."""
    words = set(
        re.findall(
            r"[a-z0-9][a-z0-9.-]*[a-z0-9]", " ".join(r.model_dump_json() for r in requirements).replace("\\n", " ")
        )
    )
    return sorted(words.intersection(map(name_of, run.connect().each("/api/v1/nodes"))))


def execute(
    run: Run,
    cluster: Cluster,
    checklist: str,
    selected: Sequence[Selected],
    jobs: int,
    show: Callable[[Progress], None],
    stop: Stop,
) -> Report:
    started, began = datetime.now(UTC), time.monotonic()
    features = catalog.by_requirement()
    planned = {s.id: features[s.id].scenarios for s in selected if s.id in features and not s.waiver}
    lineup: dict[str, dict[str, bool]] = {}
    with contextlib.suppress(Inconclusive):  # only a signal ends it
        lineup = stop.bounded(lambda: run.lineup(lambda: _detect(run, planned)))
    products = {s.id: lineup.get(s.id) or {"": False} for s in selected}

    def progress() -> Progress:
        return {
            (name, spec.name + f" [{product}]" * (len(products[name]) > 1)): run.entry(name, spec.name, product)
            for name, specs in planned.items()
            for product in products[name]
            for spec in specs
        }

    unfinished = "the run was interrupted before this scenario finished; run it again"
    if planned and not stop:
        with child.running(run, list(planned), jobs) as process:
            while process.returncode is None and not stop:
                show(progress())
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(0.25)
        show(progress())
        if not stop:
            unfinished = f"pytest ended before this scenario finished: {child.last_words(run)}"

    def result(requirement: str, spec: catalog.ScenarioSpec, product: str) -> Scenario:
        unstarted = Entry(scenario=Scenario(name=spec.name, product=product, advisory=spec.advisory))
        entry = run.entry(requirement, spec.name, product) or unstarted
        return entry.scenario if entry.finished else entry.as_of_now(unfinished)

    def judged(entry: Selected) -> Requirement:
        tried = {p: [result(entry.id, spec, p) for spec in planned.get(entry.id, ())] for p in products[entry.id]}
        stand_ins = [product for product, stand_in in products[entry.id].items() if stand_in]
        return verdicts.judge_products(entry, tried, stand_ins, run.strict)

    requirements = list(map(judged, selected))
    if planned:
        with contextlib.suppress(Inconclusive, UsageError):
            cluster = cluster.model_copy(update={"nodes": stop.bounded(lambda: _nodes_named(run, requirements), 2)})
    missing, interrupted = left_out(checklist, selected), bool(stop)
    return Report(
        suite_version=version("aiconform"),
        run_id=run.id,
        started=started,
        seconds=round(time.monotonic() - began, 3),
        accelerator_seconds=round(sum(requirement.accelerator_seconds for requirement in requirements), 3),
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
