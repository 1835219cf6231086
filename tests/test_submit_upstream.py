"""`aiconform submit` with the vendor's results from the CNCF's own suite."""

import pytest

from aiconform.checklist import CATEGORY_OF
from aiconform.submission import upstream
from tests.reporting import files, run, saved
from tests.submitting import GANG, accepted, folder_of, go_results, refusal, template_with

TEST = "TestGangScheduling"
SCALING = "TestAcceleratorClusterAutoscaling"
PASSED = go_results({TEST: "pass", SCALING: "skip", "TestGPUSharing": "pass", "TestSomeHelper": "pass"})
FAILED = go_results({TEST: "pass", "TestGPUSharing": "fail"})
UNJUDGED = run(gang_scheduling="inconclusive")


def upstream_links(entry):
    return [link for link in entry["evidence"] if "upstream/" in link]


def test_each_test_belongs_to_a_requirement():
    assert upstream.TESTS.keys() <= CATEGORY_OF.keys()


def test_results_go_unchanged_beside_ours_and_are_linked_where_they_passed(tmp_path):
    printed, folder, now = accepted(tmp_path, run(), None, "--upstream", folder_of(tmp_path, "go", PASSED))
    assert {name: data.decode() for name, data in files(folder / "upstream").items()} == PASSED
    assert now[GANG]["evidence"][2:-1] == [f"file://upstream/{name}#{TEST}" for name in sorted(PASSED)]
    assert f"at full strictness, and on the CNCF's upstream suite, in which {TEST} passed" in now[GANG]["notes"]
    assert "upstream" not in str(now["cluster_autoscaling"]) + str(now["gpu_sharing"])
    assert "To claim one, pass --attest: gpu_sharing." in printed


def test_a_second_run_and_a_file_of_any_name(tmp_path):
    second = folder_of(tmp_path, "more", {"scale.xml": go_results({SCALING: "pass"})["junit.xml"]}) / "scale.xml"
    now = accepted(tmp_path, run(), None, "--upstream", folder_of(tmp_path, "go", PASSED), "--upstream", second)[2]
    assert upstream_links(now["cluster_autoscaling"]) == [f"file://upstream/2/junit.xml#{SCALING}"]


def test_a_pass_upstream_is_evidence_to_attest_with_but_overrules_no_failure(tmp_path):
    options = (template_with(tmp_path, status="", evidence=[]), "--upstream", folder_of(tmp_path, "go", PASSED))
    assert f"--attest {GANG}" in refusal(tmp_path, UNJUDGED, *options)
    assert "it failed" in refusal(tmp_path, run(gang_scheduling="failed"), *options, "--attest", GANG)
    now = accepted(tmp_path, run(gang_scheduling="inconclusive", gpu_sharing="failed"), *options, "--attest", GANG)[2]
    assert (now[GANG]["status"], now["gpu_sharing"]["status"]) == ("Implemented", "Not Implemented")
    assert "rests on the vendor's attestation, and on the CNCF's upstream suite" in now[GANG]["notes"]
    assert "and not on the CNCF's upstream suite" in now["gpu_sharing"]["notes"]


@pytest.mark.parametrize("outcomes", [{TEST: "skip"}, {TEST: "pass", f"{TEST}/Positive": "skip"}, {}])
def test_a_test_that_did_not_run_is_not_evidence(tmp_path, outcomes):
    results = go_results({"TestGPUSharing": "pass"} | outcomes)
    template = template_with(tmp_path, files=results, evidence=["junit.xml"])
    printed = refusal(tmp_path, UNJUDGED, template, "--upstream", template.parent, "--attest", GANG)
    assert "'junit.xml' has no passed test of this requirement" in printed


@pytest.mark.parametrize(
    ("name", "text", "why"),
    [
        *((name, text, "has failed tests: TestGPUSharing") for name, text in FAILED.items()),
        ("results.json", PASSED["results.json"] + '{"Action":"fail","Package":"test"}', "failed tests: package test"),
        ("results.json", PASSED["results.json"] + '{"Action":"run","Test":"TestHPAAutoscaling"}', "did not finish"),
        ("e2e.log", PASSED["e2e.log"] + "=== RUN   TestHPAAutoscaling\r\n", "did not finish: TestHPAAutoscaling"),
        ("e2e.log", PASSED["e2e.log"] + "panic: test timed out after 10m0s\n", "a run that failed: panic"),
        ("e2e.log", PASSED["e2e.log"] + "FAIL\ttest\t600.1s\n", "a run that failed: FAIL"),
    ],
)
def test_one_failing_file_among_passing_ones_is_refused(tmp_path, name, text, why):
    assert why in refusal(tmp_path, run(), None, "--upstream", folder_of(tmp_path, "go", PASSED | {name: text}))


@pytest.mark.parametrize(("name", "link"), [("e2e.log", "e2e.log"), ("gang.txt", "gang.txt"), ("logs/e2e.log", "logs")])
def test_a_failure_that_the_template_links_to_is_refused_under_any_name(tmp_path, name, link):
    template = template_with(tmp_path, files={name: FAILED["e2e.log"]}, evidence=[link])
    assert "has failed tests: TestGPUSharing" in refusal(tmp_path, run(), template)


@pytest.mark.parametrize(
    ("content", "why"),
    [
        ({}, "holds none of junit.xml"),
        ({"junit.xml": "<a"}, "could not parse"),
        ({"results.json": "{\n}"}, "line 1 is not an event"),
        (go_results({TEST: "skip", "TestSomeHelper": "pass"}), "no passed test of a requirement"),
        ({"e2e.log": PASSED["e2e.log"].replace("on node", "token=abcd1234")}, "a credential in line 2"),
    ],
)
def test_what_is_not_a_result_of_the_suite(tmp_path, content, why):
    assert why in refusal(tmp_path, run(), None, "--upstream", folder_of(tmp_path, "go", content), status=2)


def test_our_own_report_a_missing_file_and_an_endless_one(tmp_path):
    template = template_with(tmp_path)
    sources = {saved(run(), tmp_path): "no passed test", tmp_path / "no": "No such file", "/dev/zero": "than 20 MB"}
    for source, why in sources.items():
        assert why in refusal(tmp_path, run(), template, "--upstream", source, status=2)


def test_results_that_the_template_links_to_are_copied_and_named(tmp_path):
    template = template_with(tmp_path, files=PASSED, evidence=[f"file://v1.37/acme/junit.xml#{TEST}", "e2e.log"])
    _, folder, now = accepted(tmp_path, UNJUDGED, template, "--attest", GANG)
    assert now[GANG]["evidence"][1:] == [f"junit.xml#{TEST}", "e2e.log"]
    assert files(folder)["e2e.log"].decode() == PASSED["e2e.log"]
    assert f"{TEST} passed" in now[GANG]["notes"]


def test_the_results_of_the_last_release_are_not_this_ones(tmp_path):
    template = template_with(tmp_path, files=PASSED, release="1.36", evidence=["junit.xml"])
    assert "no evidence of your own" in refusal(tmp_path, UNJUDGED, template, "--attest", GANG)
    printed, folder, now = accepted(tmp_path, run(), template)
    assert ("junit.xml" in files(folder), "upstream" in now[GANG]["notes"]) == (False, False)
    assert "were removed: junit.xml. They are not for Kubernetes 1.37" in printed


def test_submitting_again_keeps_the_results_until_new_ones_replace_them(tmp_path):
    first = accepted(tmp_path, run(), None, "--upstream", folder_of(tmp_path, "go", PASSED), output="first")[1]
    template = first / "PRODUCT.yaml"
    assert files(accepted(tmp_path, run(), template, output="same")[1]) == files(first)
    new = folder_of(tmp_path, "new", go_results({SCALING: "pass"})) / "e2e.log"
    printed, folder, now = accepted(tmp_path, run(), template, "--upstream", new)
    assert (list(files(folder / "upstream")), "upstream" in str(now[GANG])) == (["e2e.log"], False)
    assert "Those of --upstream replace them" in printed


def test_masking_says_that_the_results_still_name_a_node(tmp_path):
    (report := run()).cluster.nodes = ["gpu-1"]
    report.requirements[0].scenarios[0].steps[0].observed = ["on gpu-1"]
    printed = accepted(tmp_path, report, None, "--upstream", folder_of(tmp_path, "go", PASSED), "--mask")[0]
    assert "contain names that the evidence masks: upstream/e2e.log.\n" in printed
