"""A whole run on the healthy lab."""

import re
from pathlib import Path

import pytest
import yaml
from junitparser import JUnitXml

from aiconform.checklist import LEVELS
from aiconform.report import folder
from aiconform.runner import catalog
from aiconform.submission import filling, privacy
from tests.lab.admission import assert_restricted, assert_valid
from tests.support import LAB_OPTIONS, aiconform

pytestmark = pytest.mark.lab
JUDGED = {name: feature for name, feature in catalog.by_requirement().items() if name in LEVELS["1.34"]}


@pytest.fixture(scope="module")
def whole(lab):
    return lab.run(flags=["--strict"], sweep=True)


def test_the_whole_checklist_passes(whole):
    assert whole.verdicts() == dict.fromkeys(LEVELS["1.34"], "passed"), whole.output
    assert (whole.status, whole.report["exitCode"], whole.report["partial"]) == (0, 0, False)
    for name in JUDGED:
        outcomes = {scenario["outcome"] for scenario in whole.scenarios(name).values()}
        assert outcomes == {"passed"} or "--one-accelerator" in LAB_OPTIONS
        assert whole.requirement(name)["findings"] == []


def test_stand_ins_are_named_as_such(whole):
    assert len(whole.report["standIns"]) == 5
    assert "These were stand-ins, not real products" in whole.output
    assert "the lab's operator is a stand-in" in (whole.folder / "robust_controller/evidence.md").read_text()
    assert 'name="standIns" value="the lab\'s gang scheduler"' in (whole.folder / "junit.xml").read_text()


def test_junit_has_a_suite_per_requirement_and_a_case_per_scenario(whole):
    assert [suite.name for suite in JUnitXml.fromfile(whole.folder / "junit.xml")] == list(whole.verdicts())
    for name, feature in JUDGED.items():
        (suite,) = JUnitXml.fromfile(whole.folder / name / "junit.xml")
        assert [case.name for case in suite] == [f"{name}/{s.name}" for s in feature.scenarios]


def test_evidence_shows_what_was_applied_and_seen_and_that_it_was_simulated(whole):
    evidence = (whole.folder / "secure_accelerator_access/evidence.md").read_text()
    assert "The accelerators were simulated" in evidence
    assert "kind: ResourceClaim" in evidence
    assert re.search(r"sees /dev/simaccel\d \(open, SIM-", evidence)
    assert "(denied, Operation not permitted)" in evidence  # a visible node that the cgroup closes is no leak


def test_the_page_plots_what_the_run_measured(whole, page):
    page.goto((whole.folder / "report.html").as_uri())
    assert page.inner_text("h1") == "Every MUST is met, but not by a real platform"
    assert page.locator(".timeline .bar").count() == sum(len(whole.scenarios(name)) for name in JUDGED)
    assert re.search(r"1\d{3}, within 16\d\d to 18\d\d", page.text_content("#ai_inference"))
    assert re.search(r"Replicas\s+1 → 2 → 1", page.text_content("#pod_autoscaling"))
    assert re.search(r"Nodes in the pool\s+0 → 1 → 0", page.text_content("#cluster_autoscaling"))


def test_its_junit_passes_the_jenkins_schema(whole, jenkins_schema):
    jenkins_schema.validate(str(whole.folder / "junit.xml"))


def test_it_cannot_be_submitted_because_it_is_simulated(whole, tmp_path):
    done = aiconform("submit", whole.folder, "--template", tmp_path / "absent", cwd=tmp_path)
    assert (done.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "simulated accelerators and stand-ins" in done.stderr.splitlines()[1]


def test_masking_leaves_no_node_or_address_and_scrubbing_spoils_nothing(whole):
    report = folder.read(whole.folder)
    assert privacy.without_credentials(report) == report
    names = privacy.exposed(report, b"".join(filling.evidence_files(report).values()).decode())
    assert names["node"] == ["node-1", "node-2", "node-3"]
    assert not re.search(
        rb"\bnode-\d\b(?<!masked-node-\d)|\b10\.\d+\.\d|aiconform-lab",
        b"".join(filling.evidence_files(privacy.masked(report, names)).values()),
    )


def test_a_rerun_merges_with_it(lab, whole, tmp_path):
    rerun = lab.run("dra_support", flags=["--strict"], sweep=True)
    aiconform("report", whole.folder, rerun.folder, "-o", tmp_path, "--check", check=True)
    assert folder.read(tmp_path).cluster.uid == lab.kubectl(
        "get", "ns", "kube-system", "-o", "jsonpath={.metadata.uid}"
    )


def test_reports_hold_no_credential(lab, whole):
    user = yaml.safe_load(Path(lab.status("kubeconfig")).read_text())["users"][0]["user"]
    everything = whole.output + "".join(path.read_text() for path in whole.folder.rglob("*.*"))
    assert not any(secret[40:80] in everything for secret in user.values())


def test_scenarios_ran_side_by_side_and_the_output_is_plain(whole):
    assert sum(s["seconds"] for name in JUDGED for s in whole.scenarios(name).values()) > 1.5 * whole.report["seconds"]
    assert "Creating a Gateway" in whole.output
    assert re.search(r"waiting +\S.*: \d+ s for \w", whole.output)
    assert "\x1b" not in whole.output


def test_it_says_how_long_it_held_accelerators(whole):
    held = {name: sum(s["acceleratorSeconds"] for s in whole.scenarios(name).values()) for name in JUDGED}
    assert {name for name in held if not held[name]} == {"ai_inference", "ai_service_metrics", "robust_controller"}
    assert whole.report["acceleratorSeconds"] == pytest.approx(sum(held.values()), abs=0.01)
    assert sum(held.values()) < 13 * whole.report["seconds"]  # the lab's devices, and one on the added node
    assert f"held {whole.report['acceleratorSeconds']:.0f} accelerator-seconds" in whole.output


def test_nothing_is_left_in_the_cluster(lab, whole):
    assert lab.our_namespaces() == []


def test_every_pod_passes_restricted_pod_security(lab, whole):
    assert_restricted(lab, whole.applied())


def test_the_routes_are_valid_under_the_real_definitions(lab, whole, upstream):
    assert_valid(lab, upstream, whole.applied(), "Gateway", "HTTPRoute")
