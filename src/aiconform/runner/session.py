"""Performs one run: starts the selected requirements' scenarios, and builds the report."""

import base64
import contextlib
import re
import subprocess
import time
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from importlib.metadata import version

from aiconform.checks.registry import REQUIREMENTS, not_applicable_warnings
from aiconform.errors import Inconclusive, UsageError
from aiconform.framework.journal import Entry
from aiconform.framework.requests import PROBE_PROGRAM
from aiconform.report.model import Cluster, Outcome, Report, Requirement, Scenario
from aiconform.report.text import clean
from aiconform.runner import child, platform, recorded_config, scenario_filter, verdicts
from aiconform.runner.context import DetectedProducts, Plan, Run
from aiconform.runner.extensions import loading
from aiconform.runner.features import by_requirement
from aiconform.runner.selection import Selected, left_out
from aiconform.runner.signals import Stop

# Each scenario's journal so far, by requirement and title. None until it starts.
Progress = dict[tuple[str, str], Entry | None]


def _detect(run: Run, requirements: Collection[str]) -> DetectedProducts:
    """Return the installed products that could meet each requirement."""
    detected = DetectedProducts()
    cluster = run.connect()
    for name in REQUIREMENTS.keys() & requirements:
        if not (installed := REQUIREMENTS[name].installed):
            continue
        try:
            detected.products[name] = {found.name: found.stand_in for found in installed(cluster, run.config)}
        except Inconclusive as error:  # its scenarios look again, and try the first product that they find
            detected.errors[name] = str(error)
    return detected


def _without_detection(scenario: Scenario, error: str) -> Scenario:
    """Make one product's failure inconclusive, since a product that was never listed might have passed."""
    if scenario.outcome is not Outcome.FAILED or not scenario.product:
        return scenario
    reason = (
        f"only {scenario.product} was tried, since the installed products could not be listed ({error}); "
        f"run again. With {scenario.product}, the scenario failed: {scenario.reason}"
    )
    return scenario.model_copy(update={"outcome": Outcome.INCONCLUSIVE, "reason": clean(reason), "absent": False})


def _nodes_named(nodes: set[str], requirements: Sequence[Requirement]) -> list[str]:
    """Return the cluster's nodes whose names appear in the results, so that a submission can list or mask them."""
    text = " ".join(requirement.model_dump_json() for requirement in requirements).replace("\\n", " ")
    words = set(re.findall(r"[a-z0-9][a-z0-9.-]*[a-z0-9]", text))
    return sorted(words & nodes)


def _probe_program(run: Run) -> dict[str, str]:
    """Return the files of the probe program in base64, if a scenario has used it."""
    files = run.share(PROBE_PROGRAM, dict)
    return {name: base64.b64encode(files[name].encode()).decode() for name in sorted(files)}


def execute(
    run: Run,
    cluster: Cluster,
    checklist: str,
    selected: Sequence[Selected],
    jobs: int,
    show: Callable[[Progress], None],
    stop: Stop,
    scenarios: Sequence[str] = (),
) -> Report:
    """Run the selected requirements and judge them. `scenarios` holds the texts of --scenario."""
    started = datetime.now(UTC)
    began = time.monotonic()
    extensions = loading.in_report(run)
    features = by_requirement()
    waived = {s.id for s in selected if s.waiver}
    testable = [s.id for s in selected if s.id in features]
    detected = DetectedProducts()
    with contextlib.suppress(Inconclusive):  # raised only after a signal
        detected = stop.bounded(lambda: run.detect_once(lambda: _detect(run, set(testable) - waived)))
    products = {s.id: detected.products.get(s.id) or {"": False} for s in selected}
    every = [
        case for name in testable for case in scenario_filter.cases(name, features[name].scenarios, products[name])
    ]
    # An interrupted run may not know its products, and must still give a report.
    matching = scenario_filter.chosen(() if stop else scenarios, every)
    if scenarios:
        selected = [s for s in selected if any(case.requirement == s.id for case in matching)]
    planned = [case for case in matching if case.requirement not in waived]
    run.once("plan", Plan, lambda: Plan(cases={(c.requirement, c.spec.name, c.product) for c in planned}))

    def progress() -> Progress:
        return {(c.requirement, c.label): run.entry(c.requirement, c.spec.name, c.product) for c in planned}

    unfinished = "the run was interrupted before this scenario finished; run it again"
    if planned and not stop:
        with child.running(run, list(dict.fromkeys(case.requirement for case in planned)), jobs) as process:
            while process.returncode is None and not stop:
                show(progress())
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(0.25)
        show(progress())
        if not stop:
            unfinished = f"pytest ended before this scenario finished: {child.log_tail(run)}"

    def result(case: scenario_filter.Case) -> Scenario:
        unstarted = Entry(scenario=features[case.requirement].unstarted(case.spec.name, case.product))
        entry = run.entry(case.requirement, case.spec.name, case.product) or unstarted
        scenario = entry.scenario if entry.finished else entry.as_of_now(unfinished)
        if case.requirement in detected.errors:
            return _without_detection(scenario, detected.errors[case.requirement])
        return scenario

    def judged(entry: Selected) -> Requirement:
        own = [case for case in planned if case.requirement == entry.id]
        tried = {product: [result(case) for case in own if case.product == product] for product in products[entry.id]}
        not_run = [case.label for case in every if own and case.requirement == entry.id and case not in own]
        stand_ins = [product for product, stand_in in products[entry.id].items() if stand_in]
        requirement = verdicts.judge_products(entry, tried, stand_ins, run.strictness, not_run)
        if feature := features.get(entry.id):
            requirement.has_test_plan = feature.has_test_plan
            requirement.scenario_titles = [spec.name for spec in feature.scenarios]
            if requirement.is_from_extension:
                requirement.description = f"{feature.title.removesuffix('.')}. {feature.description}".strip()
        if entry.waiver:
            with contextlib.suppress(Inconclusive, UsageError):
                requirement.findings += stop.bounded(lambda: not_applicable_warnings(run.connect(), entry.id))
        return requirement

    requirements = list(map(judged, selected))
    installed = None
    if planned:
        collector = platform.Collector(run, requirements)
        with contextlib.suppress(Inconclusive):  # raised only after a signal
            stop.bounded(collector.collect, 2)
        installed = collector.result()
        cluster = cluster.model_copy(update={"nodes": _nodes_named(collector.node_names, requirements)})
    recorded_config.remove_secrets_from_objects(run.config, requirements)
    missing = left_out(checklist, selected)
    interrupted = bool(stop)
    return Report(
        suite_version=version("aiconform"),
        run_id=run.id,
        started=started,
        seconds=round(time.monotonic() - began, 3),
        accelerator_seconds=round(sum(requirement.accelerator_seconds for requirement in requirements), 3),
        cluster=cluster,
        platform=installed,
        config=recorded_config.recorded(run.config),
        extensions=extensions,
        checklist=checklist,
        strict=run.strict,
        strictness=run.strictness,
        simulated=any(requirement.simulated for requirement in requirements),
        stand_ins=sorted({name for requirement in requirements for name in requirement.stand_ins}),
        interrupted=interrupted,
        partial=verdicts.is_partial(requirements, missing),
        left_out=missing,
        exit_code=verdicts.exit_code(requirements, interrupted),
        requirements=requirements,
        probe_program=_probe_program(run),
    )
