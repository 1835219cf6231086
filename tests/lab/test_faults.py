"""Every fault gives its verdict, for its reason. Faults that break different scenarios share a run."""

import functools
import re

import pytest

from aiconform.lab.faults import FAULTS
from tests.lab.expected import CANNOT_SHOW_ON_ONE_DEVICE, EXPECTED, NEED_SEVERAL_DEVICES, RUNS
from tests.support import IDLE, LAB_OPTIONS

pytestmark = pytest.mark.lab

FIRST_THREE = {"dra_support", "secure_accelerator_access", "ai_inference"}
ONE_DEVICE = "--one-accelerator" in LAB_OPTIONS
# Where the broken part never answers, there is no need to wait as long.
QUICK = {
    "gateway-api-unavailable": {"api": 2},
    "dra-api-beta-only": {"podStart": 3, "release": 1},
    "autoscaler-never-grows": {"scaleUp": 10},
    "autoscaler-never-shrinks": {"scaleDown": 8},
    "gang-stalls": {"gang": 10},
    "gang-never-retries": {"gang": 12},
    "monitoring-discovers-nothing": {"discovery": 12},
    "operator-unready": {"api": 2},
    "composable-never-detaches": {"attach": 4},
    "driver-version-missing": {"controller": 8},
    "partition-counters-overdrawn": {"quiet": 5},  # the driver needs time to publish eight slices
}
if "--stock-timing" in LAB_OPTIONS:
    # The default deadlines would add hours. These leave the quiet window, and the time that a stock cloud needs.
    STOCK = {"api": 10, "podStart": 120, "release": 45, "controller": 40, "gateway": 40, "route": 30, "gang": 75}
    STOCK |= {
        "scaleUp": 100,
        "scaleDown": 100,
        "discovery": 100,
        "metric": 100,
        "reconcile": 45,
        "grace": 20,
        "attach": 10,
    }
    QUICK = dict.fromkeys(FAULTS, STOCK)


def company(name):
    names = next(run.split() for run in RUNS if name in run.split())
    if ONE_DEVICE:  # all scenarios may use one device here, so faults of that device get a run apart
        side = FAULTS[name].requirement in FIRST_THREE
        names = [other for other in names if (FAULTS[other].requirement in FIRST_THREE) == side]
    return tuple(other for other in names if not (ONE_DEVICE and other in NEED_SEVERAL_DEVICES))


@functools.cache
def run_with(lab, names):
    with lab.broken(*names):
        timeouts = {key: value for name in names for key, value in QUICK.get(name, {}).items()}
        return lab.run(*{FAULTS[name].requirement for name in names}, config={"timeouts": timeouts})


def result_of(lab, name):
    if ONE_DEVICE and name in NEED_SEVERAL_DEVICES:
        pytest.skip("this fault needs several devices")
    return run_with(lab, company(name))


def test_every_fault_is_tested_once():
    assert sorted(" ".join(RUNS).split()) == sorted(EXPECTED) == sorted(FAULTS)


@pytest.mark.parametrize(
    "name", [pytest.param(name, id=f"{FAULTS[name].requirement}-{name}") for name in " ".join(RUNS).split()]
)
def test_fault_gives_its_verdict_and_reason(lab, name):
    fault, (verdict, reason), result = FAULTS[name], EXPECTED[name], result_of(lab, name)
    requirement, scenarios = result.requirement(fault.requirement), result.scenarios(fault.requirement)

    assert requirement["verdict"] == verdict, requirement["reason"]
    assert result.status == (
        1 if "failed" in result.verdicts().values() else 3 if "inconclusive" in result.verdicts().values() else 0
    )
    for broken in fault.breaks:
        if not (ONE_DEVICE and ("(device plugin)" in broken or (name, broken) in CANNOT_SHOW_ON_ONE_DEVICE)):
            assert scenarios[broken]["outcome"] == "failed", scenarios[broken]["reason"]
            assert re.search(reason, scenarios[broken]["reason"])
    if not fault.breaks:
        assert re.search(reason, requirement["reason"])


def test_a_stale_status_is_a_finding_and_no_junit_failure(lab):
    result = result_of(lab, "gateway-stale-status")
    assert "generation 2" in result.requirement("ai_inference")["findings"][0]
    junit = (result.folder / "ai_inference/junit.xml").read_text()
    assert "<failure" not in junit
    assert 'message="finding: ' in junit


def test_isolation_is_not_passed_without_a_working_holder_to_compare_with(lab):
    scenarios = result_of(lab, "dummy-device").scenarios("secure_accelerator_access")
    assert "passed" not in {scenario["outcome"] for scenario in scenarios.values()}
    assert "no working holder" in scenarios["A pod that asked for nothing gets nothing (DRA)"]["reason"]


def test_a_fault_breaks_only_what_it_touches(lab):
    scenarios = result_of(lab, "permissive-runtime-class").scenarios("secure_accelerator_access")
    assert scenarios["The all-devices variable grants nothing (DRA)"]["outcome"] == "passed"


def test_each_disaggregation_scenario_holds_where_only_the_other_is_broken(lab):
    assert (
        result_of(lab, "disaggregation-mirrors").scenarios(IDLE)["The phases scale independently"]["outcome"]
        == "passed"
    )
    served = result_of(lab, "disaggregation-scales-together").scenarios(IDLE)["One request passes through both phases"]
    assert served["outcome"] == "passed"


def test_a_failure_brings_events_and_logs(lab):
    evidence = (result_of(lab, "dra-prepare-fails").folder / "dra_support/evidence.md").read_text()
    assert "event: FailedPrepareDynamicResources" in evidence
