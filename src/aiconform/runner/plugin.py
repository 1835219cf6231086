"""The pytest plugin: keeps a journal of each scenario, and turns the way that it ended into an outcome."""

import os
import shutil
import tempfile
from collections.abc import Callable, Generator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import pytest
from pytest_bdd.parser import Step
from pytest_bdd.scenario import scenario_wrapper_template_registry

from aiconform.checks.registry import REQUIREMENTS
from aiconform.config import loader
from aiconform.errors import (
    CapabilityAbsent,
    Inconclusive,
    NoController,
    Skip,
    SkipWithFinding,
    UsageError,
    Violation,
    remedy_of,
)
from aiconform.framework import diagnostics
from aiconform.framework.journal import Journal
from aiconform.framework.outcome import final_error
from aiconform.framework.workspace import Workspace
from aiconform.report.model import EXTENSION_PREFIX, Outcome
from aiconform.report.text import clean
from aiconform.runner import features, kept, worker, workers
from aiconform.runner.cleanup import clean_up_run
from aiconform.runner.context import Plan, Run
from aiconform.runner.extensions import errors as extension_errors
from aiconform.runner.lease_requests import Deferred
from aiconform.runner.scheduler import Job

RUN = pytest.StashKey[Run]()
JOURNAL = pytest.StashKey[Journal]()
WORKSPACE = pytest.StashKey[Workspace]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--aiconform-run", type=Path, help="the run folder; set by `aiconform run`")
    parser.addoption("--aiconform-jobs", type=int, help="scenarios at a time; set by `aiconform run`")
    parser.addoption("--aiconform-spawn", action="store_true", help="do not fork workers; set by `aiconform run`")
    parser.addoption("--aiconform-worker", help="makes this process a worker; set by `aiconform run`")


def _own_run(config: pytest.Config) -> Run:
    """Begin a run that pytest itself cleans up. This is for plain pytest, with no `aiconform run` around it."""
    path = os.environ.get("AICONFORM_CONFIG")
    try:
        settings = loader.load(Path(path) if path else None)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from error
    run = Run.begin(Path(tempfile.mkdtemp(prefix="aiconform-")), settings, None, None, strict=False)

    def end() -> None:
        try:
            if any(run.folder.glob("*.journal")):
                clean_up_run(run.connect(), run.id, settings.timeouts.sweep, settings)
        except (UsageError, Inconclusive) as error:
            print(f"Could not clean up: {error}")
        finally:
            shutil.rmtree(run.folder)

    config.add_cleanup(end)
    return run


def pytest_configure(config: pytest.Config) -> None:
    for marker in ("conformance", "baseline", "advisory", "deciding", "requirement(id)"):
        config.addinivalue_line("markers", f"{marker}: a tag of the features")
    folder = getattr(config, "workerinput", {}).get("aiconform_run") or config.getoption("--aiconform-run")
    config.stash[RUN] = Run.join(Path(folder)) if folder else _own_run(config)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Tell a pytest-xdist worker which run to join."""
    node.workerinput["aiconform_run"] = str(node.config.stash[RUN].folder)


def _identify(item: pytest.Item) -> tuple[str, str, str] | None:
    """Return the requirement, name and product of a scenario, or None for any other test."""
    marker = item.get_closest_marker("requirement")
    if not marker or not isinstance(item, pytest.Function):
        return None
    given: Any = item.callspec.params if hasattr(item, "callspec") else {}
    name = scenario_wrapper_template_registry[item.obj].render(given.get("_pytest_bdd_example", {})).name
    return marker.kwargs["id"], name, given.get("product", "")


def _job(number: int, item: pytest.Item) -> Job:
    """Return what the scheduler needs to know of a test."""
    name, title, _ = _identify(item) or ("", "", "")
    if requirement := REQUIREMENTS.get(name):
        return Job(number, name, requirement.seconds_of(title), requirement.start, title=f"{name}/{title}")
    return Job(number, name)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Keep the planned scenarios, the longest first."""
    planned = items[0].config.stash[RUN].once("plan", Plan, Plan).cases if items else None
    if planned is not None:
        items[:] = [item for item in items if _identify(item) in planned]

    order = {item: _job(number, item).rank for number, item in enumerate(items)}
    items.sort(key=order.__getitem__)


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> bool | None:
    """Run the scenarios in workers, if `aiconform run` asked for that."""
    if not (limit := session.config.getoption("--aiconform-jobs")) or session.testsfailed:
        return None
    run = session.config.stash[RUN]
    if descriptor := session.config.getoption("--aiconform-worker"):
        worker.work(session, run, Connection(int(descriptor)))
    workers.run_all(session, run, limit, _job)
    return True


def pytest_bdd_apply_tag(tag: str, function: Callable[..., object]) -> bool | None:
    """Turn a tag such as @requirement:dra_support into the marker requirement(id="dra_support")."""
    key, colon, value = tag.partition(":")
    if not colon:
        return None
    getattr(pytest.mark, key)(id=value)(function)  # a marker's name cannot hold a colon
    return True


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """Run a scenario once for each product that could meet its requirement."""
    marker = metafunc.definition.get_closest_marker("requirement")
    if marker and (products := metafunc.config.stash[RUN].detected_products().get(marker.kwargs["id"])):
        metafunc.fixturenames.append("product")
        metafunc.parametrize("product", list(products))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    """Open a scenario's journal."""
    if isinstance(item, pytest.Function) and (identity := _identify(item)):
        requirement, name, product = identity
        feature = features.read(Path(scenario_wrapper_template_registry[item.obj].feature.filename))
        scenario = feature.unstarted(name, product)
        path = item.config.stash[RUN].journal_path(*identity)
        if item.stash.get(worker.IS_REPEAT, False):
            path = kept.begin_repeat(path)
        item.stash[JOURNAL] = Journal(path, scenario, requirement)


def pytest_bdd_before_step(request: pytest.FixtureRequest, step: Step) -> None:
    request.node.stash[JOURNAL].begin_step(f"{step.keyword} {step.name}")


def pytest_bdd_after_step(request: pytest.FixtureRequest) -> None:
    request.node.stash[JOURNAL].end_step(Outcome.PASSED)


def outcome_of(error: BaseException) -> tuple[Outcome, str]:
    """Return the outcome and reason for an error that ended a scenario. Only a Violation fails the platform."""
    if isinstance(error, Violation):
        return Outcome.FAILED, str(error)
    if isinstance(error, Skip):
        return Outcome.SKIPPED, str(error)
    if isinstance(error, Inconclusive | UsageError):
        return Outcome.INCONCLUSIVE, str(error)
    return Outcome.INCONCLUSIVE, f"aiconform itself failed; please report this bug: {type(error).__name__}: {error}"


def _record_failed_teardown(journal: Journal, raised: BaseException) -> None:
    """Take back the pass of an extension's scenario whose fixture or step raised an error after its `yield`."""
    requirement = journal.entry.requirement
    if not requirement.startswith(EXTENSION_PREFIX) or journal.scenario.outcome is not Outcome.PASSED:
        return
    while isinstance(raised, BaseExceptionGroup):
        raised = raised.exceptions[0]
    error = extension_errors.translated(raised, requirement)
    outcome, reason = outcome_of(error)
    journal.finish(outcome, f"in teardown: {reason}", remedy_of(error))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Record a scenario's outcome and diagnostics in its journal, and in pytest's report."""
    report = yield
    journal = item.stash.get(JOURNAL, None)
    if journal and call.when == "teardown" and call.excinfo:
        _record_failed_teardown(journal, call.excinfo.value)
    if not journal or call.when == "teardown" or (call.when == "setup" and not call.excinfo):
        return report
    raised = call.excinfo.value if call.excinfo else None
    if isinstance(raised, Deferred):
        journal.back_to_queue(str(raised))
        return report
    raised = raised and extension_errors.translated(raised, journal.entry.requirement)
    workspace = item.stash.get(WORKSPACE, None)
    error = final_error(workspace, raised) if workspace else raised
    if workspace and item.config.stash[RUN].keep:
        error = kept.allow_for_kept_objects(item.config.stash[RUN], workspace, error)
    if error is None:
        journal.finish(Outcome.PASSED, "")
        return report
    scenario = journal.scenario
    outcome, reason = outcome_of(error)
    if scenario.steps and scenario.steps[-1].outcome is not Outcome.PASSED:
        journal.end_step(outcome)
    scenario.absent = isinstance(error, CapabilityAbsent)
    scenario.not_shown = isinstance(error, SkipWithFinding)
    scenario.no_controller = isinstance(error, NoController)
    if outcome is not Outcome.SKIPPED and workspace:
        scenario.diagnostics = [clean(line) for line in diagnostics.diagnose(workspace)]
    if call.excinfo and not isinstance(error, Violation | Skip | Inconclusive | UsageError):
        scenario.diagnostics.append(clean(str(call.excinfo.getrepr(style="native"))))
    journal.finish(
        outcome, reason, "" if outcome is Outcome.SKIPPED else remedy_of(error) or remedy_of(raised or error)
    )
    report.outcome = "failed"  # also when every step passed
    remedies = [f"remedy: {scenario.remedy}"] if scenario.remedy else []
    report.longrepr = "\n".join([f"{outcome}: {scenario.reason}", *remedies, *scenario.diagnostics])
    if outcome is Outcome.SKIPPED or not scenario.counts_at(item.config.stash[RUN].strictness):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), 0, f"{outcome}: {scenario.reason}")
    return report
