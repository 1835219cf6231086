"""A whole run on the healthy lab: the MUSTs, and the reports. test_capabilities.py reads the rest of it."""

import base64
import re
from pathlib import Path

import pytest
import yaml
from junitparser import JUnitXml

from aiconform.checklist import LEVELS
from aiconform.report import folder
from aiconform.runner import features
from aiconform.submission import filling, privacy
from tests.lab.admission import assert_restricted, assert_valid
from tests.support import LAB_OPTIONS, aiconform

pytestmark = pytest.mark.lab
JUDGED = {name: feature for name, feature in features.by_requirement().items() if name in LEVELS["1.34"]}


def every_scenario(result):
    return [scenario for entry in result.report["requirements"] for scenario in entry["scenarios"]]


def test_the_whole_checklist_passes(healthy):
    verdicts = {name: healthy.verdicts()[name] for name in JUDGED}
    assert verdicts == dict.fromkeys(LEVELS["1.34"], "passed"), healthy.output
    assert (healthy.status, healthy.report["exitCode"], healthy.report["partial"]) == (0, 0, False)
    for name in JUDGED:
        outcomes = {scenario["outcome"] for scenario in healthy.scenarios(name).values()}
        assert outcomes == {"passed"} or "--one-accelerator" in LAB_OPTIONS
        assert healthy.requirement(name)["findings"] == []


def test_stand_ins_are_named_as_such(healthy):
    assert len(healthy.report["standIns"]) == 8
    assert "The run used test stand-ins, not real products" in healthy.output
    assert "the lab's operator is a stand-in" in (healthy.folder / "robust_controller/evidence.md").read_text()
    assert 'name="standIns" value="the lab\'s gang scheduler"' in (healthy.folder / "junit.xml").read_text()


def test_junit_has_a_suite_per_requirement_and_a_case_per_scenario(healthy):
    assert [suite.name for suite in JUnitXml.fromfile(healthy.folder / "junit.xml")] == list(healthy.verdicts())
    for name, feature in JUDGED.items():
        (suite,) = JUnitXml.fromfile(healthy.folder / name / "junit.xml")
        assert [case.name for case in suite] == [f"{name}/{s.name}" for s in feature.scenarios]


def test_evidence_shows_what_was_applied_and_seen_and_that_it_was_simulated(healthy):
    evidence = (healthy.folder / "secure_accelerator_access/evidence.md").read_text()
    assert "The accelerators were simulated" in evidence
    assert len(evidence.splitlines()) <= 500
    evidence += "".join(path.read_text() for path in healthy.folder.glob("secure_accelerator_access/evidence-*.md"))
    assert "Created: ResourceClaim" in evidence
    assert re.search(r"sees /dev/simaccel\d \(open, SIM-", evidence)
    assert "(denied, Operation not permitted)" in evidence  # a visible node that the cgroup closes is no leak


def test_the_platform_has_the_nodes_the_accelerators_and_the_products_that_run_in_pods(healthy):
    platform = healthy.report["platform"]
    assert all(all(group.values()) for group in platform["nodes"])
    assert ("sim-large", "4.12.3") in {(each["model"], each["driverVersion"]) for each in platform["accelerators"]}
    with_images = {product["name"] for product in platform["products"] if product["images"]}
    roles = ("gang scheduler", "metrics adapter", "operator", "accelerator exporter", "inference engine")
    assert with_images >= {f"the lab's {role}" for role in roles}
    assert (platform["unread"], re.findall(r"node-\d", str(platform))) == ([], [])


def test_the_page_plots_what_the_run_measured(healthy, page):
    page.goto((healthy.folder / "report.html").as_uri())
    assert page.inner_text("h1") == "Every MUST is met, but not by a real platform"
    assert page.locator(".timeline .bar").count() == len(every_scenario(healthy))
    assert re.search(r"1\d{3}, within 16\d\d to 18\d\d", page.text_content("#ai_inference"))
    assert re.search(r"Replicas\s+1 → 2 → 1", page.text_content("#pod_autoscaling"))
    assert re.search(r"Nodes in the pool\s+0 → 1 → 0", page.text_content("#cluster_autoscaling"))


def test_its_junit_passes_the_jenkins_schema(healthy, jenkins_schema):
    jenkins_schema.validate(str(healthy.folder / "junit.xml"))


def test_it_cannot_be_submitted_because_it_is_simulated(healthy, tmp_path):
    done = aiconform("submit", healthy.folder, "--template", tmp_path / "absent", cwd=tmp_path)
    assert (done.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "simulated accelerators and stand-ins" in done.stderr.splitlines()[1]


def test_masking_leaves_no_node_or_address_and_scrubbing_spoils_nothing(healthy):
    report = folder.read(healthy.folder)
    assert privacy.without_credentials(report) == report
    names = privacy.exposed(report, b"".join(filling.evidence_files(report).values()).decode())
    unused = ["node-2"] if "--one-accelerator" in LAB_OPTIONS else []  # there, a pod lands on it only by chance
    assert {*names["node"], *unused} == {"node-1", "node-2", "node-3"}
    assert not re.search(
        rb"\bnode-\d\b(?<!masked-node-\d)|\b10\.\d+\.\d|aiconform-lab",
        b"".join(filling.evidence_files(privacy.masked(report, names)).values()),
    )


def test_a_rerun_merges_with_it(lab, healthy, quiet, tmp_path):
    rerun = lab.run("driver_runtime_management", flags=["--strict"])
    aiconform("report", healthy.folder, rerun.folder, "-o", tmp_path, "--check", check=True)
    assert folder.read(tmp_path).cluster.uid == lab.kubectl(
        "get", "ns", "kube-system", "-o", "jsonpath={.metadata.uid}"
    )


def test_reports_hold_no_credential(lab, healthy):
    user = yaml.safe_load(Path(lab.status("kubeconfig")).read_text())["users"][0]["user"]
    everything = healthy.output + "".join(path.read_text() for path in healthy.folder.rglob("*.*"))
    for field in ("client-key-data", "client-certificate-data"):
        # The kubeconfig has a PEM file in base64, and the suite holds it decoded. Either could leak.
        encoded = user[field]
        pem_lines = base64.b64decode(encoded).decode().splitlines()
        assert pem_lines[0].startswith("-----BEGIN")
        assert encoded[120:160] not in everything
        assert pem_lines[2][:40] not in everything


def test_scenarios_ran_side_by_side_and_the_output_is_plain(healthy):
    assert sum(scenario["seconds"] for scenario in every_scenario(healthy)) > 1.5 * healthy.report["seconds"]
    assert "Creating a Gateway" in healthy.output
    assert re.search(r"progress +\d+ of \d+ scenarios done, about \d+ \w+ left", healthy.output)
    assert "\x1b" not in healthy.output


def test_it_says_how_long_it_held_accelerators(healthy):
    held = {name: sum(s["acceleratorSeconds"] for s in healthy.scenarios(name).values()) for name in JUDGED}
    assert {name for name in held if not held[name]} == {"ai_inference", "ai_service_metrics", "robust_controller"}
    in_all = sum(scenario["acceleratorSeconds"] for scenario in every_scenario(healthy))
    assert healthy.report["acceleratorSeconds"] == pytest.approx(in_all, abs=0.01)
    assert sum(held.values()) < 13 * healthy.report["seconds"]  # the lab's devices, and one on the added node
    assert f"reserved {healthy.report['acceleratorSeconds']:.0f} accelerator-seconds" in healthy.output


def test_nothing_is_left_in_the_cluster(healthy):
    assert healthy.left_behind == []


def test_tenants_of_every_priority_outlive_the_run(healthy):
    assert healthy.disturbed_tenants == []


def test_the_api_servers_defaults_are_not_shown_as_changes(healthy):
    observed = [line for scenario in every_scenario(healthy) for step in scenario["steps"] for line in step["observed"]]
    changes = {line.partition(": ")[2] for line in observed if line.startswith("the cluster changed")}
    assert changes <= {'spec.nodeSelector[kubernetes.io/hostname] was added as "node-2"'}  # from gVisor's RuntimeClass


def test_every_pod_passes_restricted_pod_security(lab, healthy):
    assert_restricted(lab, healthy.applied())


def test_the_objects_are_valid_under_the_real_definitions(lab, healthy, upstream):
    sound = [obj for obj in healthy.applied() if "no-such-type" not in str(obj)]
    assert_valid(lab, upstream, sound, "Gateway", "HTTPRoute", "ComposabilityRequest")
