"""Runs a feature's scenario, or any function, with the real fixtures on the fake cluster."""

import contextlib
import functools
import inspect
import re
import sys
from dataclasses import dataclass

from _pytest.fixtures import FixtureFunctionDefinition
from pytest_bdd.feature import get_feature
from pytest_bdd.scenario import parse_step_arguments
from pytest_bdd.steps import step_function_context_registry

from aiconform.config import Config
from aiconform.documents import overlay
from aiconform.errors import Inconclusive, Skip, UsageError, Violation
from aiconform.framework.journal import Journal
from aiconform.framework.outcome import final_error
from aiconform.framework.workspace import Workspace
from aiconform.report.model import Outcome, Scenario
from aiconform.runner.context import Run
from aiconform.runner.plugin import outcome_of
from aiconform.suite import FEATURES
from tests.fake_cluster import objects
from tests.fake_cluster.api import FakeCluster
from tests.fake_cluster.kubelet import Kubelet
from tests.fake_cluster.scheduler import Scheduler
from tests.fake_cluster.workloads import Workloads

RUN_ID = "0000aaaa"
# Time is free here, but each poll is not, so the deadlines are short.
LONG = "podStart release lease gateway route traffic gang scaleUp scaleDown discovery metric reconcile attach"
TIMEOUTS = dict.fromkeys(LONG.split(), 20) | {"api": 10, "controller": 10, "grace": 5, "quiet": 3}


@dataclass
class Verdict:
    outcome: Outcome
    reason: str
    error: Exception | None
    journal: Journal

    @property
    def observed(self):
        return "\n".join(line for step in self.journal.scenario.steps for line in step.observed)

    def _assert(self, outcome, text, pattern):
        __tracebackhide__ = True
        assert self.outcome is outcome, f"it is {self.outcome}, not {outcome}: {self.reason}\n{self.observed}"
        assert re.search(pattern, text), f"{pattern!r} is not in: {text}"
        return self

    def assert_passed(self, observed=""):
        """`observed` is a pattern to find in the evidence."""
        return self._assert(Outcome.PASSED, self.observed, observed)

    def assert_failed(self, reason):
        return self._assert(Outcome.FAILED, self.reason, reason)

    def assert_inconclusive(self, reason):
        return self._assert(Outcome.INCONCLUSIVE, self.reason, reason)

    def assert_remedy(self, text):
        __tracebackhide__ = True
        assert text in self.error.remedy, f"{text!r} is not in the remedy: {self.error.remedy}"
        return self

    def assert_skipped(self, reason):
        return self._assert(Outcome.SKIPPED, self.reason, reason)


@functools.cache
def _fixtures():
    """The suite's own fixture functions, by name. The root conftest has imported their modules."""
    modules = [module for name, module in sys.modules.items() if name.startswith(("fixtures.", "steps."))]
    values = (value for module in modules for value in vars(module).values())
    return {value.name: value.__wrapped__ for value in values if isinstance(value, FixtureFunctionDefinition)}


@functools.cache
def _scenarios(requirement):
    templates = get_feature(str(FEATURES), f"{requirement}.feature").scenarios.values()
    return [
        template.render(row)
        for template in templates
        for row in [row for examples in template.examples for row in examples.as_contexts()] or [{}]
    ]


@functools.cache
def _definition(kind, text):
    contexts = (c for c in step_function_context_registry.values() if c.step_func.__module__.startswith("steps."))
    return next(c for c in contexts if c.type in (None, kind) and c.parser.is_matching(text))


def titles(requirement):
    """The titles of a requirement's scenarios, with outlines filled in."""
    return [scenario.name for scenario in _scenarios(requirement)]


class Fake:
    """A healthy cluster with one node that has no accelerator, and one run of the suite on it."""

    def __init__(self, clock, folder):
        self.clock = clock
        self.cluster = FakeCluster(clock)
        self.workloads = Workloads(self.cluster)
        self.scheduler = Scheduler(self.cluster)
        self.kubelet = Kubelet(self.cluster)
        self.cluster.controllers += [self.workloads, self.scheduler, self.kubelet]
        self.settings = {"timeouts": TIMEOUTS}
        self._folder = folder
        self._count = 0
        self._step_hooks = []
        self.add_node("cpu-1")

    def configure(self, **settings):
        """Adds to the config, in the keys of its file. It is read when the first scenario starts."""
        assert "run" not in vars(self), "the run has begun"
        self.settings = overlay(self.settings, settings)

    @functools.cached_property
    def run(self):
        config = Config.model_validate(self.settings)
        return Run.begin(self._folder, config, None, None, False, RUN_ID)

    def add_node(self, name, *, gpus=0, dra_gpus=0, resources=None, labels=None, taints=()):
        """Adds a Ready node. `gpus` are offered by a device plugin and `dra_gpus` by DRA, both from device 0 on."""
        offered = ({objects.GPU: gpus} if gpus else {}) | (resources or {})
        self.kubelet.devices[name] = [objects.uuid(name, index) for index in range(max(gpus, dra_gpus))]
        if dra_gpus:
            self.cluster.add(objects.resource_slice(name, dra_gpus))
            if not self.cluster.stored("DeviceClass", objects.DRIVER):
                self.cluster.add(objects.device_class())
        return self.cluster.add(objects.node(name, offered, labels or {}, taints))

    def add_tenant(self, node, *, gpus=0, labels=None, name=None, namespace="tenant"):
        """Adds someone else's pod to a node."""
        limits = {objects.GPU: str(gpus)} if gpus else {}
        name = name or f"tenant-{len(self.cluster.created)}"
        pod = self.cluster.add(objects.pod(name, namespace, node, limits, labels))
        self.cluster.reconcile()
        return pod

    def before_step(self, text, action):
        """Calls `action` once, just before the first step that contains the text."""
        self._step_hooks.append((text, action))

    def when(self, condition, action):
        """Calls `action` once, as soon as `condition` returns something true, and before any controller acts."""

        def controller():
            if condition():
                self.cluster.controllers.remove(controller)
                action()

        self.cluster.controllers.insert(0, controller)

    def scenario(self, requirement, title="", *, product=""):
        """Runs the one scenario of a requirement that has this title, or whose title contains this text.

        With no title, it runs the first.
        """
        known = _scenarios(requirement)
        found = [s for s in known if s.name == (title or known[0].name)] or [s for s in known if title in s.name]
        assert len(found) == 1, f"{title!r} must match one of {titles(requirement)}"

        def steps(call, journal):
            for step in found[0].steps:
                for hook in [hook for hook in self._step_hooks if hook[0] in step.name]:
                    self._step_hooks.remove(hook)
                    hook[1]()
                journal.begin_step(f"{step.keyword} {step.name}")
                definition = _definition(step.type, step.name)
                arguments = parse_step_arguments(step, definition)
                if step.datatable:
                    arguments["datatable"] = step.datatable.raw()
                call(definition.step_func, arguments, definition.target_fixture)
                journal.end_step(Outcome.PASSED)

        return self._judge(Scenario(name=found[0].name, product=product), steps, requirement)

    def scenarios(self, requirement, *texts):
        """Runs each scenario of a requirement, or each whose title contains one of the texts. Returns them by title."""
        chosen = [title for title in titles(requirement) if not texts or any(text in title for text in texts)]
        return {title: self.scenario(requirement, title) for title in chosen}

    def judge(self, function):
        """Runs a function as a scenario. Its parameters name fixtures: `workspace`, `probes`, `accelerators`..."""

        def steps(call, journal):
            journal.begin_step("Given a test")
            call(function, {}, None)

        return self._judge(Scenario(name="a test"), steps)

    def _judge(self, scenario, steps, requirement=""):
        self._count += 1
        run = self.run
        journal = Journal(run.folder / f"s{self._count}.journal", scenario, requirement)
        workspace = Workspace(self.cluster, run.config, run.id, journal.path.stem, journal, run.share)
        with contextlib.ExitStack() as afterwards, contextlib.ExitStack() as teardown:
            teardown.callback(workspace.close)
            values = {"run": run, "cluster": self.cluster, "workspace": workspace, "afterwards": afterwards}

            def call(function, given, target):
                names = inspect.signature(function).parameters
                for name in names:
                    if name not in given and name not in values and names[name].default is inspect.Parameter.empty:
                        call(_fixtures()[name], {}, name)
                arguments = {name: value for name, value in (values | given).items() if name in names}
                if inspect.isgeneratorfunction(function):
                    values[target] = teardown.enter_context(contextlib.contextmanager(function)(**arguments))
                else:
                    values[target] = function(**arguments)

            # Any other exception is a bug in the suite or in the test, and is left to fail the test.
            try:
                steps(call, journal)
            except (Violation, Inconclusive, Skip, UsageError) as error:
                raised = error
            else:
                raised = None
            if final := final_error(workspace, raised):
                return Verdict(*outcome_of(final), final, journal)
            return Verdict(Outcome.PASSED, "", None, journal)
