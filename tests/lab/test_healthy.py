"""A whole run on the healthy lab."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from junitparser import JUnitXml

from aiconform.checklist import LEVELS
from aiconform.runner import catalog
from tests.support import COMMAND, ROOT, Result, aiconform, environment, eventually

pytestmark = pytest.mark.lab
JUDGED = catalog.by_requirement()


@pytest.fixture(scope="module")
def whole(lab):
    return lab.run(
        flags=["--checklist", "1.35", "--strict"], config={"notApplicable": {"gpu_sharing": "whole GPUs only"}}
    )


def test_every_scenario_passes_and_no_id_is_left_out(whole):
    expected = {name: "passed" if name in JUDGED else "inconclusive" for name in LEVELS["1.35"]}
    assert whole.verdicts() == expected | {"gpu_sharing": "not-applicable"}, whole.output
    for name in JUDGED:
        assert {scenario["outcome"] for scenario in whole.scenarios(name).values()} == {"passed"}
    assert (whole.status, whole.report["exitCode"], whole.report["partial"]) == (3, 3, False)


def test_junit_has_a_suite_per_requirement_and_a_case_per_scenario(whole):
    assert [suite.name for suite in JUnitXml.fromfile(whole.folder / "junit.xml")] == list(whole.verdicts())
    for name, feature in JUDGED.items():
        (suite,) = JUnitXml.fromfile(whole.folder / name / "junit.xml")
        assert [case.name for case in suite if case.is_passed] == [f"{name}/{s.name}" for s in feature.scenarios]


def test_evidence_shows_what_was_applied_and_seen_and_that_it_was_simulated(whole):
    evidence = (whole.folder / "secure_accelerator_access/evidence.md").read_text()
    assert "The accelerators were simulated" in evidence
    assert "kind: ResourceClaim" in evidence
    assert re.search(r"sees /dev/simaccel\d \(open, SIM-", evidence)
    assert "(denied, Operation not permitted)" in evidence  # a visible node that the cgroup closes is no leak


def test_reports_hold_no_credential(lab, whole):
    user = yaml.safe_load(Path(lab.status("kubeconfig")).read_text())["users"][0]["user"]
    everything = whole.output + "".join(path.read_text() for path in whole.folder.rglob("*.*"))
    assert not any(secret[40:80] in everything for secret in user.values())


def test_scenarios_ran_side_by_side_and_the_output_is_plain(whole):
    assert sum(s["seconds"] for name in JUDGED for s in whole.scenarios(name).values()) > 1.5 * whole.report["seconds"]
    assert "Creating a Gateway" in whole.output
    assert re.search(r"waiting +\S.*: \d+ s for \w", whole.output)
    assert "\x1b" not in whole.output


def test_nothing_is_left_in_the_cluster(lab, whole):
    assert lab.our_namespaces() == []


def applied(result):
    scenarios = [scenario for requirement in result.report["requirements"] for scenario in requirement["scenarios"]]
    return [obj for scenario in scenarios for step in scenario["steps"] for obj in step["applied"]]


def test_every_pod_passes_restricted_pod_security(lab, whole):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    lab.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "restricted", "labels": labels}})
    eventually(lambda: lab.kubectl("-n", "restricted", "get", "serviceaccounts", "-o", "name"))
    pods = [obj for obj in applied(whole) if obj["kind"] == "Pod"]
    accepted = lab.kubectl("-n", "restricted", "create", "--dry-run=server", "-f", "-", input=yaml.safe_dump_all(pods))
    assert len(accepted.splitlines()) == len(pods) > 0


def test_the_routes_are_valid_under_the_real_definitions(lab, whole, upstream):
    """The lab's own definitions have no schema, so the real ones are tried beside them, under another group."""
    group, renamed = "gateway.networking.k8s.io", "real.aiconform.example"
    objects = [obj for obj in applied(whole) if group in obj.get("apiVersion", "")]
    assert {obj["kind"] for obj in objects} == {"Gateway", "HTTPRoute"}
    paths = [p for p in (upstream / "crds/gateway-api").rglob("*.yaml") if p.stem.endswith(("gateways", "httproutes"))]
    definitions = [yaml.safe_load(path.read_text()) for path in paths]
    for definition in definitions:
        definition["metadata"] = {"name": definition["metadata"]["name"].replace(group, renamed)}
        definition["spec"]["group"] = renamed
    text = yaml.safe_dump_all(definitions)
    lab.kubectl("create", "-f", "-", input=text)
    try:
        lab.kubectl("wait", "--for=condition=Established", "-f", "-", input=text)
        sent = yaml.safe_dump_all(obj | {"apiVersion": f"{renamed}/v1"} for obj in objects)
        accepted = lab.kubectl("create", "--dry-run=server", "--validate=strict", "-f", "-", input=sent)
        assert len(accepted.splitlines()) == len(objects)
    finally:
        lab.kubectl("delete", "-f", "-", input=text)


def start_run(lab, folder):
    run = subprocess.Popen(
        [COMMAND, "run", "--lab", "-r", "secure_accelerator_access", "-j", "2"],
        env=environment(**lab.env, TMPDIR=folder),
        cwd=folder,
        stdout=subprocess.PIPE,
        text=True,
    )
    eventually(lambda: lab.kubectl("get", "pods", "-A", "-o", "name"))
    return run


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_reports_and_cleans_up(lab, tmp_path, number):
    run = start_run(lab, tmp_path)
    run.send_signal(number)
    output = run.communicate(timeout=60)[0]
    result = Result(run.returncode, output, tmp_path / "reports/latest")
    assert (result.status, result.verdicts()) == (3, {"secure_accelerator_access": "inconclusive"})
    assert "interrupted" in result.requirement("secure_accelerator_access")["reason"]
    assert "This run is partial" in output
    assert lab.our_namespaces() == []


def test_a_run_whose_pytest_dies_is_inconclusive_and_cleans_up(lab, tmp_path):
    run = start_run(lab, tmp_path)
    os.kill(int(Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text()), signal.SIGKILL)
    output = run.communicate(timeout=60)[0]
    assert run.returncode == 3
    assert "pytest ended before" in output
    assert lab.our_namespaces() == []


def test_cleanup_removes_ours_and_only_ours(lab):
    ours = {"name": "aiconform-left", "labels": {"aiconform.io/run": "left"}}
    lab.apply(*({"apiVersion": "v1", "kind": "Namespace", "metadata": m} for m in (ours, {"name": "aiconform-theirs"})))
    env = {"KUBECONFIG": lab.status("kubeconfig")}
    assert "Would remove namespace aiconform-left" in aiconform("cleanup", "--dry-run", env=env, check=True).stdout
    assert "Nothing to remove" in aiconform("cleanup", "--run", "other", env=env, check=True).stdout
    assert lab.our_namespaces() == ["namespace/aiconform-left"]
    aiconform("cleanup", env=env, check=True)
    assert lab.our_namespaces() == []
    assert "deleted" in lab.kubectl("delete", "namespace", "aiconform-theirs", "--wait=false")


def test_plain_pytest_runs_the_features(lab):
    env = environment(KUBECONFIG=lab.status("kubeconfig"), AICONFORM_CONFIG=lab.status("config"))
    command = [sys.executable, "-m", "pytest", "features", "-n2", "-k", "very_device or api_is_served"]
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert "2 passed" in done.stdout, done.stdout + done.stderr
    assert lab.our_namespaces() == []


def test_an_earlier_report_in_the_folder_is_set_aside_whole(lab, tmp_path):
    for name in ("gpu_sharing", "workload_sandboxing"):
        assert aiconform("run", "--lab", "-r", name, "-o", tmp_path / "out", env=lab.env).returncode == 3
    assert not (tmp_path / "out/gpu_sharing").exists()
    (earlier,) = tmp_path.glob("out.before-*")
    assert {path.name for path in earlier.iterdir()} == {"report.json", "junit.xml", "gpu_sharing"}
