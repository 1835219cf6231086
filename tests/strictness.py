"""Scenarios and reports shared by the tests of --strictness."""

import re

from aiconform.cli import terminal
from aiconform.report.model import Scenario, Strictness
from aiconform.runner import features
from aiconform.runner.selection import Selected
from aiconform.runner.verdicts import exit_code, judge
from tests.reporting import run

BASELINE, FULL, STRICT = Strictness
FEATURES = features.by_requirement()
ACCESS, GANG = "secure_accelerator_access", "gang_scheduling"
LEAK = "a pod with runtimeClassName: nvidia opened 4 devices"
REMEDY = "Set cdi.nriPluginEnabled=true"
CLAIM = "meets the CNCF's test plans"


def scenarios(requirement, broken="", outcome="failed", product=""):
    """The feature's own scenarios, passed but for those whose name matches `broken`."""
    records = []
    for spec in FEATURES[requirement].scenarios:
        ending = {"outcome": "passed"}
        if broken and re.search(broken, spec.name):
            ending = {"outcome": outcome, "reason": LEAK, "remedy": REMEDY}
        records.append(Scenario(**FEATURES[requirement].unstarted(spec.name, product).model_dump() | ending))
    return records


def three(requirement):
    return " ".join(requirement.verdicts.at(strictness) for strictness in Strictness)


def report_of(strictness, broken="runtime class", number=1, not_run=(), **others):
    """A run in which every MUST passed, but for `others` and the broken scenarios of accelerator access."""
    access = judge(Selected(ACCESS, "MUST", True), scenarios(ACCESS, broken), strictness, not_run)
    access.has_test_plan = True
    report = run(number, **others)
    requirements = [access if requirement.id == ACCESS else requirement for requirement in report.requirements]
    changed = {"strictness": strictness, "strict": strictness is STRICT, "exit_code": exit_code(requirements, False)}
    return report.model_copy(update={"requirements": requirements, **changed})


def printed(report, capsys):
    terminal.summary(terminal.console(), report, None)
    return capsys.readouterr().out
