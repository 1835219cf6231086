"""Works out what to install for the requirements that are not ready, and what is left to do by hand."""

import contextlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from aiconform.checks.preflight import Readiness
from aiconform.doctor.checkup import Checkup
from aiconform.doctor.install import accelerators, add_ons, metrics
from aiconform.doctor.install.recipes import catalogue
from aiconform.doctor.install.site import ByHand, Site, Step
from aiconform.errors import Inconclusive
from aiconform.kube import list_cache

Planner = Callable[[Site, Readiness], list[Step]]

# For each requirement, what finds the steps for its own product.
PRODUCTS: dict[str, Planner] = {
    "ai_inference": add_ons.gateway,
    "gang_scheduling": add_ons.gang_scheduler,
    "cluster_autoscaling": add_ons.node_autoscaler,
    "pod_autoscaling": metrics.metrics_adapter,
    "accelerator_metrics": accelerators.exporter,
    "ai_service_metrics": metrics.monitoring_system,
    "robust_controller": add_ons.operator,
    "kubeflow_training": add_ons.training_operator,
}
# These need accelerators, and a device plugin is enough.
NEED_A_DRIVER = (
    "gang_scheduling",
    "pod_autoscaling",
    "accelerator_metrics",
    "secure_accelerator_access",
    "driver_runtime_management",
)
# How the doctor says that there is no accelerator. The driver's step or note says more.
NO_ACCELERATOR = ("no known accelerator is offered", "no Ready node has an accelerator")
OPTIONAL = "These do not decide the result of a run. `aiconform doctor` says what each needs"


@dataclass(frozen=True)
class Note:
    """Something to do by hand: sentences, and then the config lines that go with them."""

    sentences: tuple[str, ...]
    config: tuple[str, ...] = ()


@dataclass
class Plan:
    """The content of an install script."""

    steps: dict[str, Step] = field(default_factory=dict)  # by recipe, in the order of installation
    wanted_by: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # the requirements, by recipe
    notes: dict[Note, list[str]] = field(default_factory=lambda: defaultdict(list))  # with their requirements


def _ask(planner: Planner, site: Site, result: Readiness) -> tuple[list[Step], list[str]]:
    """Return a planner's steps, or else what it leaves to the user."""
    try:
        return planner(site, result), []
    except ByHand as advice:
        return [], [str(advice)]
    except Inconclusive as error:
        return [], [f"Nothing is installed for this, because a read failed, and the product may be there: {error}"]


def _add(plan: Plan, site: Site, name: str, result: Readiness) -> None:
    """Add the steps for a requirement that is not ready, and a note with the problems that they do not solve."""
    steps, advice = _ask(PRODUCTS[name], site, result) if name in PRODUCTS else ([], [])
    problems = [problem for problem in result.problems if not steps or "install" not in problem.lower()]
    config = tuple(line for each in result.advice for line in (f"# {each.why}", *each.text))
    if name in NEED_A_DRIVER:
        driver_steps, driver_advice = _ask(accelerators.driver, site, result)
        steps += driver_steps
        if driver_advice:
            plan.notes[Note(tuple(driver_advice))].append(name)
        if driver_steps or driver_advice:
            problems = [problem for problem in problems if not problem.startswith(NO_ACCELERATOR)]
    for step in steps:
        plan.steps[step.key] = step
        plan.wanted_by[step.key].append(name)
    if problems or advice:
        plan.notes[Note((*problems, *advice), config)].append(name)


def make(site: Site, checkup: Checkup) -> Plan:
    """Return the plan for the requirements of a checkup."""
    plan = Plan()
    optional = []
    with list_cache.used_by(site.cluster):
        for entry, result in checkup.requirements.items():
            if result.problems and (entry.deciding or entry.id in (*PRODUCTS, *NEED_A_DRIVER)):
                _add(plan, site, entry.id, result)
            elif result.problems:
                optional.append(entry.id)
            for leak in result.leaks:
                plan.notes[Note((f"It may fail, because {leak.cause}", leak.remedy))].append(entry.id)
    if optional:
        plan.notes[Note((OPTIONAL,))] = optional
    plan.steps = {key: plan.steps[key] for key in catalogue().recipes if key in plan.steps}
    return plan


def read_all(site: Site) -> None:
    """Make the reads of every planner, so that a snapshot gives a script for any selection of requirements."""
    with list_cache.used_by(site.cluster):
        for planner in (*PRODUCTS.values(), accelerators.driver):
            with contextlib.suppress(ByHand, Inconclusive):
                planner(site, Readiness())
