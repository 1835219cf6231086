"""Every fault gives its verdict, for its reason. Faults that break different scenarios share a run."""

import collections
import dataclasses
import os
import re

import pytest

from aiconform.lab.faults import FAULTS
from aiconform.runner.features import by_requirement
from tests.lab.expected import EXPECTED
from tests.lab.fault_runs import CANNOT_SHOW_ON_ONE_DEVICE, NEED_SEVERAL_DEVICES, RUNS, UNJUDGED
from tests.support import LAB_OPTIONS

ONE_DEVICE = "--one-accelerator" in LAB_OPTIONS
# Most faults are only shown when a deadline passes. A healthy lab needs a few seconds for each of these.
SHORT_TIMEOUTS = {"metric": 14, "release": 14, "discovery": 20, "gateway": 14}
# The default deadlines would add hours. These leave the quiet window, and the time that a stock cloud needs.
STOCK_TIMEOUTS = {
    "api": 10,
    "podStart": 120,
    "release": 45,
    "controller": 40,
    "gateway": 40,
    "route": 30,
    "gang": 75,
    "scaleUp": 100,
    "scaleDown": 100,
    "discovery": 100,
    "metric": 100,
    "reconcile": 45,
    "grace": 20,
    "attach": 10,
}


def on_one_device(run):
    """Split a run in two. Every scenario uses the same device, so the faults of that device get a run apart."""
    possible = [name for name in run.faults.split() if name not in NEED_SEVERAL_DEVICES]
    first_three = ("dra_support", "secure_accelerator_access", "ai_inference")
    device = [name for name in possible if FAULTS[name].requirement in first_three]
    others = [name for name in possible if name not in device]
    for suffix, names in (("device", device), ("others", others)):
        requirements = {FAULTS[name].requirement for name in names}
        if names:
            yield dataclasses.replace(
                run,
                name=f"{run.name}-{suffix}",
                faults=" ".join(names),
                controls=[title for title in run.controls if title.partition("/")[0] in requirements],
                inconclusive=run.inconclusive if names is device else {},
            )


PLANNED = [part for run in RUNS for part in on_one_device(run)] if ONE_DEVICE else RUNS


def share_out_scenarios():
    """Return the titles to run for each fault: every scenario under some fault, and every fault with some scenario.

    Where two faults each break a scenario in both allocation modes, each gets one mode.
    """
    breakers = collections.defaultdict(list)
    for name, fault in FAULTS.items():
        for title in fault.breaks:
            breakers[fault.requirement, title].append(name)
    shares = {name: list(fault.breaks) if len(fault.breaks) == 1 else [] for name, fault in FAULTS.items()}
    for (_, title), names in breakers.items():
        if not any(title in shares[name] for name in names):
            least_busy = min(names, key=lambda name: len(shares[name]))
            shares[least_busy].append(title)
    return {name: titles or list(FAULTS[name].breaks[:1]) for name, titles in shares.items()}


# The lab's other shapes are outside CI, and have the time for all that each fault breaks.
EVERY_PAIR = bool(LAB_OPTIONS or os.environ.get("AICONFORM_TEST_EVERY_PAIR"))
TITLES = {name: fault.breaks for name, fault in FAULTS.items()} if EVERY_PAIR else share_out_scenarios()


def broken_by(run):
    """Return the scenarios that the run's faults break, as `<id>/<name>`."""
    return [f"{FAULTS[name].requirement}/{title}" for name in run.faults.split() for title in FAULTS[name].breaks]


def selection(run):
    """Return the texts for `--scenario`.

    A requirement that is run in part is never passed, so a fault that only gives a finding needs all of it.
    """
    names = run.faults.split()
    whole = [f"{FAULTS[name].requirement}/" for name in names if EXPECTED[name][0] == "passed"]
    unjudged = [f"{FAULTS[name].requirement}/{UNJUDGED[name]}" for name in names if name in UNJUDGED]
    broken = [f"{FAULTS[name].requirement}/{title}" for name in names for title in TITLES[name]]
    return [*whole, *unjudged, *broken, *run.controls, *run.inconclusive]


def scenarios_of(result):
    """Return every scenario that ran, by `<id>/<name>`."""
    entries = result.report["requirements"]
    return {f"{entry['id']}/{scenario['name']}": scenario for entry in entries for scenario in entry["scenarios"]}


@pytest.fixture(scope="module")
def run(request):
    return request.param


@pytest.fixture(scope="module")
def result(lab, run):
    """The result of a run with its faults on. pytest keeps it, or its error, for all the tests of that run."""
    timeouts = STOCK_TIMEOUTS if "--stock-timing" in LAB_OPTIONS else SHORT_TIMEOUTS | run.timeouts
    # The stand-in composer knows only the two fixed nodes, and an autoscaler's fault may leave others.
    config = {"timeouts": timeouts, "composable": {"node": "node-2"}}
    names = run.faults.split()
    requirements = sorted({text.partition("/")[0] for text in selection(run)})
    lab.clear()
    with lab.broken(*names):
        return lab.run(*requirements, scenarios=selection(run), config=config)


def check_fault(name, result):
    fault = FAULTS[name]
    verdict, reason = EXPECTED[name]
    requirement = result.requirement(fault.requirement)
    scenarios = result.scenarios(fault.requirement)

    assert requirement["verdict"] == verdict, requirement["reason"]
    for title in TITLES[name]:
        if ONE_DEVICE and ("(device plugin)" in title or (name, title) in CANNOT_SHOW_ON_ONE_DEVICE):
            continue
        assert scenarios[title]["outcome"] == "failed", scenarios[title]["reason"]
        assert re.search(reason, scenarios[title]["reason"]), scenarios[title]["reason"]
    if not fault.breaks:
        assert scenarios[UNJUDGED[name]]["outcome"] == "inconclusive"
        assert re.search(reason, requirement["reason"]), requirement["reason"]
    if name in MORE_CHECKS:
        MORE_CHECKS[name](result)


def check_a_stale_status_is_a_finding_and_no_junit_failure(result):
    assert "generation 2" in result.requirement("ai_inference")["findings"][0]
    junit = (result.folder / "ai_inference/junit.xml").read_text()
    assert "<failure" not in junit
    assert 'message="finding: ' in junit


def check_a_failure_brings_events(result):
    evidence = (result.folder / "dra_support/evidence.md").read_text()
    assert "event: FailedPrepareDynamicResources" in evidence


MORE_CHECKS = {
    "gateway-stale-status": check_a_stale_status_is_a_finding_and_no_junit_failure,
    "dra-prepare-fails": check_a_failure_brings_events,
}


def check_the_rest(run, result):
    """The controls pass, nothing fails that no fault breaks, and the exit status follows from the verdicts."""
    scenarios = scenarios_of(result)
    for title in run.controls:
        allowed = ("passed", "skipped") if ONE_DEVICE else ("passed",)
        assert scenarios[title]["outcome"] in allowed, f"{title}: {scenarios[title]['reason']}"
    for title, reason in run.inconclusive.items():
        assert scenarios[title]["outcome"] == "inconclusive", f"{title}: {scenarios[title]['reason']}"
        assert re.search(reason, scenarios[title]["reason"]), scenarios[title]["reason"]
    failures = {title: scenario["reason"] for title, scenario in scenarios.items() if scenario["outcome"] == "failed"}
    assert {title: reason for title, reason in failures.items() if title not in broken_by(run)} == {}

    verdicts = set(result.verdicts().values())
    if "failed" in verdicts:
        assert result.status == 1
    else:
        assert result.status == (3 if "inconclusive" in verdicts else 0)


def cases():
    """Yield each run's tests together, so that its result is made once."""
    for run in PLANNED:
        for name in run.faults.split():
            yield pytest.param(run, name, id=f"{FAULTS[name].requirement}-{name}")
        yield pytest.param(run, None, id=f"controls-of-{run.name}")


@pytest.mark.lab
@pytest.mark.parametrize(("run", "name"), list(cases()), indirect=["run"], scope="module")
def test_fault_gives_its_verdict_and_reason(run, name, result):
    if name:
        check_fault(name, result)
    else:
        check_the_rest(run, result)


def test_every_fault_is_tested_once():
    tested = [name for run in RUNS for name in run.faults.split()]
    assert sorted(tested) == sorted(EXPECTED) == sorted(FAULTS)
    assert sorted(UNJUDGED) == sorted(name for name, fault in FAULTS.items() if not fault.breaks)


def test_every_fault_gets_a_scenario_and_every_scenario_a_fault():
    shares = share_out_scenarios()
    chosen = {(FAULTS[name].requirement, title) for name, titles in shares.items() for title in titles}
    assert chosen == {(fault.requirement, title) for fault in FAULTS.values() for title in fault.breaks}
    assert [name for name, titles in shares.items() if not titles] == [name for name in FAULTS if name in UNJUDGED]


@pytest.mark.parametrize("planned", RUNS, ids=lambda run: run.name)
def test_a_run_has_a_control_and_no_two_of_its_faults_break_one_scenario(planned):
    features = by_requirement()
    known = {f"{name}/{scenario.name}" for name, feature in features.items() for scenario in feature.scenarios}
    named = [*broken_by(planned), *planned.controls, *planned.inconclusive]
    assert planned.controls
    assert set(named) <= known
    assert len(named) == len(set(named))
