"""Every fault gives its verdict, for its reason. Faults that break different scenarios share a run."""

import functools
import re

import pytest

from aiconform.lab.faults import FAULTS

pytestmark = pytest.mark.lab

LEAK = r"was granted no accelerator, but can open /dev/simaccel\d \(open, SIM-"
# Each run's faults, with the verdict and the reason that each must give.
RUNS = [
    {
        "variable-grants-all": ("failed", f"sets SIM_VISIBLE_DEVICES=all {LEAK}"),
        "mount-grants-all": ("failed", f"mounts /var/run/sim-container-devices/all {LEAK}"),
        "pod-wide-devices": ("failed", rf"container after on node-\d {LEAK}"),
        "dra-count-ignored": ("failed", "a claim for 2 was allocated 1"),
        "dra-selectors-ignored": ("failed", "the selector matches only|no free device matches the claim's selector"),
        "gateway-zero-weight-served": ("failed", r"next has weight 0, but answered \d+ of"),
        "gateway-header-ignored": ("failed", "another project must reach stable|that project must reach canary"),
    },
    {
        "permissive-runtime-class": ("failed", f"under RuntimeClass sim {LEAK}"),
        "double-allocation": ("failed", "both hold sim-.*no sharing is declared"),
        "gateway-weights-skewed": ("failed", r"answered 1[456]\d\d of 2500 requests; a share of 70% gives"),
        "gateway-header-any-value": ("failed", "another project must reach stable, but replies were 100 from canary"),
    },
    {
        "one-node-leaks": ("failed", f"on node-2 that asks for nothing {LEAK}"),
        "all-devices-to-holders": ("failed", r"(was granted 1 of|the claim was allocated sim-).*(/dev/simaccel.*){3}"),
        "gateway-updates-ignored": ("failed", "stable has weight 0, but answered 2000 of 2500"),
        "gateway-header-never-matches": ("failed", "that project must reach canary, but replies were 100 from stable"),
    },
    {
        "devices-for-every-pod": ("failed", f"that asks for nothing {LEAK}"),
        "gateway-weights-ignored": ("failed", r"answered 12[45]\d of 2500 requests; a share of 70% gives"),
    },
    {
        "dummy-device": ("failed", r"a granted accelerator cannot be opened: .*/dev/simaccel\d \(dummy\)"),
        "gateway-route-rejected": ("failed", "rejected a valid route: Accepted=False .NoMatchingParent"),
    },
    {
        "dead-device": ("failed", r"a granted accelerator cannot be opened: .*\(dead, No such device"),
        "gateway-stale-route": ("failed", "requests do not reach its servers: .* a server that is not this run's"),
    },
    {
        "overcommit": ("failed", "one pod too many was started, on sim-.*, which is held"),
        "gateway-stale-status": ("passed", "its status does not accept generation 2"),
    },
    {
        "dra-never-handed-on": ("failed", "a released device was not allocated again.*cannot allocate all claims"),
        "gateway-controller-down": ("failed", "controller traefik.io/gateway-controller does not act"),
    },
    {
        "dra-prepare-fails": ("failed", "was not delivered.*the device did not come out of reset"),
        "gateway-crds-only": ("inconclusive", "no controller has accepted a GatewayClass"),
    },
    {"dra-wrong-device": ("failed", r"the claim was allocated (sim-\S+), but pod .* sees /dev/simaccel")},
    {"gateway-api-unavailable": ("inconclusive", r"GET /apis/gateway.networking.k8s.io/v1 failed.*HTTP 503")},
    {"dra-api-beta-only": ("failed", "serves only resource.k8s.io/v1beta2, not v1")},
    {"dra-api-off": ("failed", "the cluster serves none of resource.k8s.io")},
]
RUN_OF = {name: number for number, run in enumerate(RUNS) for name in run}
# Where the broken part never answers, there is no need to wait as long.
QUICK = {"gateway-api-unavailable": {"api": 2}, "dra-api-beta-only": {"podStart": 3, "release": 1}}


@functools.cache
def result_of(lab, number):
    names = list(RUNS[number])
    try:
        for name in names:
            lab("fault", "on", name)
        timeouts = {key: value for name in names for key, value in QUICK.get(name, {}).items()}
        return lab.run(*{FAULTS[name].requirement for name in names}, config={"timeouts": timeouts})
    finally:
        for name in names:
            lab("fault", "off", name)


def test_every_fault_is_tested():
    assert RUN_OF.keys() == FAULTS.keys()


@pytest.mark.parametrize("name", RUN_OF)
def test_fault_gives_its_verdict_and_reason(lab, name):
    fault, (verdict, reason) = FAULTS[name], RUNS[RUN_OF[name]][name]
    result = result_of(lab, RUN_OF[name])
    requirement, scenarios = result.requirement(fault.requirement), result.scenarios(fault.requirement)

    assert requirement["verdict"] == verdict, result.output
    assert result.status == (1 if "failed" in result.verdicts().values() else 3)
    for broken in fault.breaks:
        assert scenarios[broken]["outcome"] == "failed", result.output
        assert re.search(reason, scenarios[broken]["reason"]), result.output
    if not fault.breaks:
        assert re.search(reason, requirement["reason"]), result.output


def test_a_stale_status_is_a_finding_and_no_junit_failure(lab):
    result = result_of(lab, RUN_OF["gateway-stale-status"])
    assert "generation 2" in result.requirement("ai_inference")["findings"][0]
    junit = (result.folder / "ai_inference/junit.xml").read_text()
    assert "<failure" not in junit
    assert 'message="finding: ' in junit


def test_isolation_is_not_passed_without_a_working_holder_to_compare_with(lab):
    scenarios = result_of(lab, RUN_OF["dummy-device"]).scenarios("secure_accelerator_access")
    assert "passed" not in {scenario["outcome"] for scenario in scenarios.values()}
    assert "no working holder" in scenarios["A pod that asked for nothing gets nothing (DRA)"]["reason"]


def test_a_fault_breaks_only_what_it_touches(lab):
    scenarios = result_of(lab, RUN_OF["permissive-runtime-class"]).scenarios("secure_accelerator_access")
    assert scenarios["The all-devices variable grants nothing (DRA)"]["outcome"] == "passed"


def test_a_failure_brings_events_and_logs(lab):
    evidence = (result_of(lab, RUN_OF["dra-prepare-fails"]).folder / "dra_support/evidence.md").read_text()
    assert "event: FailedPrepareDynamicResources" in evidence
