"""`aiconform submit` with the vendor's results from the CNCF's own suite."""

import json

import pytest

from aiconform.checklist import CATEGORY_OF
from aiconform.submission import artifacts, upstream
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


@pytest.mark.parametrize(
    "outcomes",
    [
        {TEST: "skip"},
        {TEST: "pass", f"{TEST}/Positive": "skip"},
        {TEST: "pass", f"{TEST}/Kueue": "pass", f"{TEST}/Kueue/x": "skip"},
        {TEST: "pass", f"{TEST}/Kueue": "pass", f"{TEST}/Kueue/a/b": "skip"},
        {},
    ],
)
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


def test_one_passed_leaf_among_skipped_ones_is_a_pass(tmp_path):
    outcomes = {TEST: "pass", f"{TEST}/A": "pass", f"{TEST}/A/x": "skip", f"{TEST}/AB": "pass"}
    options = ("--upstream", folder_of(tmp_path, "go", go_results(outcomes)), "--attest", GANG)
    assert (
        f"{TEST} passed"
        in accepted(tmp_path, UNJUDGED, template_with(tmp_path, evidence=[]), *options)[2][GANG]["notes"]
    )


def stamped(text):
    return "".join(f"2026-01-01T00:00:00Z {line}\n" for line in text.splitlines())


def as_saved(outcome):
    """One run, as people save it."""
    results = go_results({TEST: outcome})
    log, events, xml = results["e2e.log"], results["results.json"], results["junit.xml"]
    word = outcome.upper()
    return {
        "results.jsonl": events,
        "gang.json": f"go: downloading k8s.io/api v0.37\n{events}",
        "array.json": json.dumps([json.loads(line) for line in events.splitlines()], indent=2),
        "ci.json": stamped(events),
        "ci.log": stamped(log),
        "log.xml": log,
        "junit.txt": xml,
        "cut.xml": xml.removesuffix("</testsuite></testsuites>"),
        "page.md": f"# Results\n\n```xml\n{xml}\n```\n",
        "colour.log": log.replace(f"--- {word}", f"--- \x1b[31m{word}\x1b[0m"),
        "powershell.log": log.replace("\n", "\r\n").encode("utf-16"),
        "gotestsum.log": f"{word} test.{TEST} (1.00s)\n",
    }


@pytest.mark.parametrize("name", as_saved("fail"))
def test_a_linked_result_is_read_however_it_was_saved(tmp_path, name):
    failed, skipped, passed = (
        template_with(tmp_path / outcome, files={name: as_saved(outcome)[name]}, evidence=[name])
        for outcome in ("fail", "skip", "pass")
    )
    assert f"{name} has failed tests: {TEST}." in refusal(tmp_path, UNJUDGED, failed, "--attest", GANG)
    assert "has no passed test" in refusal(tmp_path, UNJUDGED, skipped, "--attest", GANG)
    assert f"{TEST} passed" in accepted(tmp_path, UNJUDGED, passed, "--attest", GANG)[2][GANG]["notes"]


@pytest.mark.parametrize("saving", [str, stamped])
@pytest.mark.parametrize(
    ("text", "why"),
    [
        (f"=== RUN   {TEST}\npanic: test timed out after 10m0s\nFAIL\tpkg\t600s\n", f"did not finish: {TEST}"),
        (f"--- PASS: {TEST} (1.00s)\nFAIL\tpkg\t600.1s\n", "a run that failed"),
        ("FAIL\tgithub.com/kubernetes-sigs/ai-conformance/test [build failed]\n", "a run that failed"),
    ],
)
def test_a_linked_run_that_did_not_end_well(tmp_path, saving, text, why):
    template = template_with(tmp_path, files={"gang.log": saving(text)}, evidence=["gang.log"])
    assert why in refusal(tmp_path, UNJUDGED, template, "--attest", GANG)


def test_a_failure_is_found_in_a_linked_file_too_large_for_the_validator(tmp_path, monkeypatch):
    monkeypatch.setattr(artifacts, "MAX_BYTES", 10)
    template = template_with(tmp_path, files={"big.log": FAILED["e2e.log"]}, evidence=["big.log"])
    assert "has failed tests" in refusal(tmp_path, UNJUDGED, template, "--attest", GANG)


def test_a_failure_that_the_validator_would_not_see_in_a_given_log(tmp_path):
    source = folder_of(tmp_path, "go", {"e2e.log": PASSED["e2e.log"] + stamped(FAILED["e2e.log"])})
    assert "has failed tests: TestGPUSharing" in refusal(tmp_path, run(), None, "--upstream", source)


@pytest.mark.parametrize(
    "text",
    [
        f"{TEST} does not support our scheduler, and would FAIL. So we ran this:\n\nFAIL\n\nmeans that a pod started.",
        f"Look for `--- FAIL: {TEST}` or `=== RUN {TEST}` in the log.\npanic: is not expected.",
        "--- FAIL: TestOurOwnNegativeControl (1.00s)\nFAIL\tacme.example/e2e\t1.0s\n",
    ],
)
def test_the_vendors_own_words_about_a_failure_are_not_a_result(tmp_path, text):
    template = template_with(tmp_path, files={"gang.md": text}, evidence=["gang.md"])
    assert "upstream" not in accepted(tmp_path, UNJUDGED, template, "--attest", GANG)[2][GANG]["notes"]


@pytest.mark.parametrize("options", [["--mask"], []])
def test_names_that_only_the_vendors_files_have_are_listed(tmp_path, options):
    (report := run()).cluster.nodes = ["gpu-1", "gpu-2"]
    report.cluster.server = "https://api.acme.net"
    log = "at 10.1.2.3 by https://api.acme.net, see https://docs.acme.io\n" + PASSED["e2e.log"]
    template = template_with(tmp_path, files={"a.png": b"\0 a::b "}, evidence=["a.png"], notes="On 10.9.9.9.")
    printed = accepted(tmp_path, report, template, "--upstream", folder_of(tmp_path, "go", {"e2e.log": log}), *options)[
        0
    ]
    assert "your cluster, in upstream/e2e.log, PRODUCT.yaml: gpu-1, 10.1.2.3, 10.9.9.9, api.acme.net.\n" in printed
    assert "more names" not in accepted(tmp_path, report, None, *options, output="plain")[0]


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
