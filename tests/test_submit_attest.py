"""`aiconform submit --attest`, and the note that says what each answer rests on."""

import pytest
import yaml

from aiconform.checklist import LEVELS
from aiconform.report.model import Scenario
from aiconform.runner.merge import merge
from aiconform.runner.selection import Selected
from aiconform.runner.verdicts import judge, judge_products
from tests.products import answers, product, written
from tests.reporting import files, run, saved
from tests.strictness import ACCESS, BASELINE, FULL, LEAK, STRICT, report_of
from tests.submitting import GANG, accepted, answers_in, refusal, submitted, template_with, vendors_notes

ATTEST = ("--attest", GANG)
SHARING = "gpu_sharing"
DOCS = "https://acme.example/docs"
OTHERS = [name for name, level in LEVELS["1.37"].items() if level == "MUST" and name != GANG]
UNKNOWN = Scenario(name="Plan", reason="no image", baseline=True)
GOOD = Scenario(name="Plan", outcome="passed", baseline=True)
BROKEN = Scenario(name="More", outcome="failed", reason=LEAK)
ADVISORY = Scenario(name="More", outcome="failed", reason=LEAK, advisory=True)


def with_gang(tried, strictness=FULL, not_run=(), number=1):
    """A report in which gang scheduling has these scenarios, or those of each product."""
    report = report_of(strictness, "", number, only=OTHERS)
    tried = tried if isinstance(tried, dict) else {"": tried}
    report.requirements.append(judge_products(Selected(GANG, "MUST", True), tried, (), strictness, not_run))
    return report


@pytest.mark.parametrize(
    ("report", "why", "ours"),
    [
        (run(only=OTHERS), "the run, at full strictness, left it out", []),
        (with_gang([UNKNOWN]), "inconclusive at full strictness. Reason: Plan: no image", ["evidence.md"]),
        (with_gang([GOOD], not_run=["More"]), "--scenario left out 1", ["evidence.md"]),
    ],
)
def test_a_must_that_was_not_judged_stands_on_the_vendors_links(tmp_path, report, why, ours):
    template = template_with(tmp_path, files={"gang.md": "mine"}, status="", evidence=[DOCS, "gang.md"], notes="Kueue.")
    assert f"--attest {GANG}" in refusal(tmp_path, report, template)
    printed, folder, now = accepted(tmp_path, report, template, *ATTEST)
    assert now[GANG]["evidence"] == [*(f"file://{GANG}/{name}" for name in ours), DOCS, "gang.md"]
    assert (now[GANG]["status"], files(folder)["gang.md"]) == ("Implemented", b"mine")
    assert now[GANG]["notes"].startswith("Kueue. [aiconform 0.1.0: This answer rests on the vendor's attestation. ")
    assert why in now[GANG]["notes"]
    assert f"{GANG}/junit.xml" not in files(folder)
    assert f"rest on your attestation, and their notes say so: {GANG}." in printed


@pytest.mark.parametrize(
    ("report", "why"),
    [
        (run(gang_scheduling="failed"), "it failed: what run 1 saw"),
        (merge([run(1, gang_scheduling="failed"), run(2, gang_scheduling="inconclusive")]), "in the earlier run run1"),
        (merge([run(1, gang_scheduling="failed"), run(2, only=OTHERS)]), "it failed: what run 1 saw"),
        (merge([with_gang([BROKEN]), with_gang([GOOD], not_run=["More"], number=2)]), LEAK),
        (with_gang([BROKEN], not_run=["Plan"]), LEAK),
        (with_gang({"Kueue": [GOOD, BROKEN], "KAI": [UNKNOWN]}), "it failed with Kueue"),
        (merge([with_gang({"Kueue": [BROKEN], "KAI": [UNKNOWN]}), with_gang([UNKNOWN], number=2)]), "Kueue in the ea"),
        (with_gang([UNKNOWN, ADVISORY], STRICT), LEAK),
    ],
)
def test_a_failure_cannot_be_attested(tmp_path, report, why):
    printed = refusal(tmp_path, report, template := template_with(tmp_path), *ATTEST)
    assert f"{GANG} cannot be attested, because" in printed
    assert why in printed
    assert "--attest" not in refusal(tmp_path, report, template)


def test_editing_the_verdict_does_not_hide_a_failed_scenario(tmp_path):
    report = with_gang([UNKNOWN])
    report.requirements[-1].scenarios.append(BROKEN)
    assert 'the scenario "More" failed' in refusal(tmp_path, report, None, *ATTEST)


@pytest.mark.parametrize(
    ("report", "said"),
    [
        (with_gang([UNKNOWN, BROKEN], BASELINE), "its verdict is failed at full strictness"),
        (with_gang([UNKNOWN, ADVISORY]), "at strict, its verdict is failed"),
        (with_gang({"KAI": [UNKNOWN], "Kueue": [UNKNOWN, BROKEN]}, BASELINE), "failed with Kueue"),
        (merge([with_gang([UNKNOWN, BROKEN], BASELINE), with_gang([UNKNOWN], BASELINE, number=2)]), "earlier run"),
    ],
)
def test_a_failure_at_a_stricter_level_is_disclosed(tmp_path, report, said):
    _, folder, now = accepted(tmp_path, report, None, *ATTEST)
    assert said in now[GANG]["notes"]
    assert LEAK in now[GANG]["notes"]
    assert f"{GANG}/evidence.md" in files(folder)


def test_attesting_does_not_excuse_the_report_or_another_requirement(tmp_path):
    template = template_with(tmp_path)
    simulated = run(only=OTHERS).model_copy(update={"simulated": True})
    assert "simulated accelerators" in refusal(tmp_path, simulated, template, *ATTEST)
    assert f"{OTHERS[0]} is a MUST, but was not run" in refusal(tmp_path, run(only=OTHERS[1:]), template, *ATTEST)
    assert "not-applicable" in refusal(tmp_path, run(gang_scheduling="not-applicable"), template, *ATTEST)


@pytest.mark.parametrize(
    ("link", "why"),
    [
        ("", "no evidence of your own. Add"),
        *((text, "neither a URL nor a file") for text in ("N/A", "[link]", "see our docs", "PRODUCT.yaml", "../x.md")),
        *((url, "placeholder") for url in ("https://", "https://acme.io/TODO", "https://<host>/a", "http://localhost")),
        ("https://docs.vendor.com/features/x", "placeholder"),
        (f"https://github.com/cncf/k8s-ai-conformance/blob/main/v1.36/acme/{GANG}/evidence.md", "aiconform's output"),
        ("blank.md", "is empty"),
        ("key.md", "cannot be published"),
        *((f"old/run1/{name}", "aiconform's output") for name in ("report.json", "report.html", "junit.xml")),
        (f"old/run1/{GANG}/evidence.md", "aiconform's output"),
        (f"old/run1/{GANG}", "nor a file of yours"),
    ],
)
def test_what_is_not_the_vendors_own_evidence(tmp_path, link, why):
    template = template_with(tmp_path, files={"blank.md": "\n", "key.md": "password=s3cret"}, evidence=[link])
    saved(run(), template.parent / "old")
    assert why in refusal(tmp_path, run(2, only=OTHERS), template, *ATTEST)


def test_a_link_to_example_com_is_pointed_out(tmp_path):
    template = template_with(tmp_path, evidence=["https://example.com/a", DOCS])
    assert "placeholders: https://example.com/a." in accepted(tmp_path, run(only=OTHERS), template, *ATTEST)[0]


@pytest.mark.parametrize(
    ("name", "status", "fix"),
    [(GANG, "Partially Implemented", "drop --attest"), ("cluster_autoscaling", "N/A", "under notApplicable")],
)
def test_the_vendors_own_status_is_not_overruled(tmp_path, name, status, fix):
    template = template_with(tmp_path, name, status=status)
    assert fix in refusal(tmp_path, run(**{name: "inconclusive"}), template, "--attest", name)


@pytest.mark.parametrize(
    ("name", "offered"), [("gang-scheduling", f"try {GANG}"), ("dra_support", "try ai_inference, ")]
)
def test_an_id_that_is_not_on_the_checklist(tmp_path, name, offered):
    assert offered in refusal(tmp_path, run(), None, "--attest", name, status=2)


def test_an_id_that_passed_rests_on_the_run(tmp_path):
    printed, folder, _ = accepted(tmp_path, run(), None, *ATTEST)
    assert f"--attest was not needed: {GANG}." in printed
    assert files(folder) == files(accepted(tmp_path, run(), output="plain")[1])


def test_a_should_is_attested_by_the_same_rules(tmp_path):
    options = (template_with(tmp_path, "gpu_sharing", evidence=[DOCS]), "--attest", "gpu_sharing")
    assert "it failed" in refusal(tmp_path, run(gpu_sharing="failed"), *options)
    assert "does not offer it" in refusal(tmp_path, run(gpu_sharing="not-offered"), *options)
    assert accepted(tmp_path, run(), *options)[2]["gpu_sharing"]["status"] == "Implemented"


def test_an_earlier_submissions_links_are_not_evidence_to_attest_with(tmp_path):
    first = accepted(tmp_path, run(), template_with(tmp_path, evidence=[]), output="first")[1] / "PRODUCT.yaml"
    assert "no evidence of your own" in refusal(tmp_path, run(2, only=OTHERS), first, *ATTEST)
    first.write_text(first.read_text().replace(f"file://{GANG}/", f"v1.37/acme/{GANG}/"))
    assert "no evidence of your own" in refusal(tmp_path, run(2, only=OTHERS), first, *ATTEST)


def test_a_leak_in_the_earlier_submission_is_not_attested_away(tmp_path):
    first = accepted(tmp_path, report_of(BASELINE), output="first")[1] / "PRODUCT.yaml"
    later = run(2, secure_accelerator_access="inconclusive")
    assert "records that it failed" in refusal(tmp_path, later, first, "--attest", ACCESS)


@pytest.mark.parametrize(
    "earlier",
    [
        with_gang([UNKNOWN, BROKEN], BASELINE),
        with_gang({"KAI": [UNKNOWN], "Kueue": [UNKNOWN, BROKEN]}, BASELINE),
        merge([with_gang([UNKNOWN, BROKEN], BASELINE), with_gang([UNKNOWN], BASELINE, number=2)]),
    ],
)
def test_only_the_same_failure_discloses_that_of_the_earlier_submission(tmp_path, earlier):
    first = accepted(tmp_path, earlier, None, *ATTEST, output="first")[1] / "PRODUCT.yaml"
    other = BROKEN.model_copy(update={"name": "Other"})
    for later in (with_gang([UNKNOWN, ADVISORY]), with_gang([UNKNOWN, other], BASELINE), run(3, only=OTHERS)):
        assert "records that it failed" in refusal(tmp_path, later, first, *ATTEST)
    assert LEAK in accepted(tmp_path, earlier, first, *ATTEST)[2][GANG]["notes"]


def with_sharing(tried, strictness=FULL):
    report = report_of(strictness, "")
    report.requirements.append(judge_products(Selected(SHARING, "SHOULD", False), tried, (), strictness))
    return report


@pytest.mark.parametrize(
    "earlier",
    [
        run(gpu_sharing="failed"),
        merge([run(1, gpu_sharing="failed"), run(2, gpu_sharing="inconclusive")]),
        with_sharing({"A": [GOOD, BROKEN], "B": [UNKNOWN]}),
    ],
)
def test_leaving_a_should_out_does_not_clear_its_failure(tmp_path, earlier):
    template = template_with(tmp_path, SHARING, status="Implemented", evidence=[DOCS])
    first = accepted(tmp_path, earlier, template, output="first")[1] / "PRODUCT.yaml"
    assert "records that it failed" in refusal(tmp_path, run(3), first, "--attest", SHARING)

    second = submitted(tmp_path, run(3), first, output="second")[1] / "PRODUCT.yaml"
    assert "recorded a failure, which this run does not clear" in answers_in(second.parent)[SHARING]["notes"]
    assert "records that it failed" in refusal(tmp_path, run(4), second, "--attest", SHARING)
    answers(document := yaml.safe_load(second.read_text()))[SHARING]["status"] = "Implemented"
    second.write_text(yaml.safe_dump(document))
    assert "cannot stay Implemented" in refusal(tmp_path, run(4), second)
    assert "fail" not in accepted(tmp_path, run(4, gpu_sharing="passed"), second)[2][SHARING]["notes"]


@pytest.mark.parametrize(
    ("release", "ours", "status"),
    [("1.37", ["evidence.md"], 1), ("1.37", [f"junit.xml#{SHARING}", "evidence.md"], 0), ("1.36", ["evidence.md"], 0)],
)
def test_a_failure_in_a_submission_of_the_last_release_of_aiconform(tmp_path, release, ours, status):
    old = "[aiconform 0.1.0, which is not the CNCF's suite, found: no]"
    evidence = [*(f"file://{SHARING}/{name}" for name in ours), DOCS]
    template = template_with(tmp_path, SHARING, release=release, status="Not Implemented", notes=old, evidence=evidence)
    assert submitted(tmp_path, run(), template, "--attest", SHARING)[0].returncode == status


def test_a_claim_that_could_not_be_attested_does_not_stand_without_attest(tmp_path):
    report = with_sharing({"A": [GOOD, BROKEN], "B": [UNKNOWN]})
    template = template_with(tmp_path, SHARING, status="Implemented", evidence=[DOCS])
    printed, _, now = accepted(tmp_path, report, template)
    assert (now[SHARING]["status"], now[SHARING]["evidence"][0]) == ("Not Implemented", f"file://{SHARING}/evidence.md")
    assert (LEAK in now[SHARING]["notes"], "attestation" in now[SHARING]["notes"]) == (True, False)
    assert f"found otherwise: {SHARING} (inconclusive, but it failed with A" in printed
    assert "keep the status" not in printed

    partly = template_with(tmp_path / "partly", SHARING, status="Partially Implemented", evidence=[DOCS])
    assert accepted(tmp_path, report, partly, output="b")[2][SHARING]["status"] == "Partially Implemented"
    assert (
        accepted(tmp_path, with_sharing({"B": [UNKNOWN]}), template, output="c")[2][SHARING]["status"] == "Implemented"
    )


@pytest.mark.parametrize("evidence", [[], ["https://acme.io/TODO"]])
def test_a_claim_with_no_evidence_is_kept_but_is_not_called_an_attestation(tmp_path, evidence):
    printed, _, now = accepted(
        tmp_path, run(), template_with(tmp_path, SHARING, status="Implemented", evidence=evidence)
    )
    assert (now[SHARING]["status"], "attestation" in now[SHARING]["notes"]) == ("Implemented", False)
    assert "links to no evidence of theirs" in now[SHARING]["notes"]
    assert f"no evidence of your own, and their notes say so: {SHARING}." in printed


def test_submitting_again_keeps_the_vendors_part_and_renews_ours(tmp_path):
    listed = answers(document := product())
    listed[GANG]["notes"] = "Kueue [v1].\nOr Volcano."
    listed["gpu_sharing"] |= {"status": "Partially Implemented", "evidence": [DOCS]}
    report = with_gang([UNKNOWN, ADVISORY])
    first = accepted(tmp_path, report, written(document, tmp_path / "last"), *ATTEST, output="first")[1]
    template = first / "PRODUCT.yaml"
    assert "inconclusive" in refusal(tmp_path, report, template)  # each submission attests anew
    assert files(accepted(tmp_path, report, template, *ATTEST, output="same")[1]) == files(first)

    _, folder, now = accepted(tmp_path, run(2), template, output="passed")
    assert (vendors_notes(now[GANG]), now[GANG]["evidence"][2:]) == (listed[GANG]["notes"], [DOCS])
    assert "attestation" not in now[GANG]["notes"]
    assert LEAK.encode() not in b"".join(files(folder).values())
    assert now["gpu_sharing"] | {"notes": ""} == listed["gpu_sharing"]


def test_the_note_of_the_last_release_is_replaced(tmp_path):
    old = "Ours. [aiconform 0.1.0, which is not the CNCF's suite, found: 3 of 3 scenarios passed]"
    template = template_with(tmp_path, "gpu_sharing", status="Implemented", notes=old)
    now = accepted(tmp_path, run(), template)[2]["gpu_sharing"]
    assert (now["status"], now["notes"]) == ("", "Ours.")


@pytest.mark.parametrize("strictness", [BASELINE, FULL, STRICT])
def test_each_answer_says_what_it_rests_on_and_at_which_strictness(tmp_path, strictness):
    verdicts = {GANG: "inconclusive", "cluster_autoscaling": "not-applicable", "workload_sandboxing": "failed"}
    template = template_with(tmp_path, "gpu_sharing", status="Implemented", evidence=[DOCS])
    now = accepted(tmp_path, report_of(strictness, "", **verdicts), template, *ATTEST)[2]
    answered = {name: entry["notes"] for name, entry in now.items() if entry["status"]}
    attested = {name for name, text in answered.items() if "rests on the vendor's attestation" in text}
    tested = {name for name, text in answered.items() if "rests on the tests of aiconform" in text}
    assert (attested, tested) == ({GANG, "cluster_autoscaling", "gpu_sharing"}, answered.keys() - attested)
    assert all(f"at {strictness} strictness" in text for text in answered.values())


def test_our_note_does_not_pass_for_the_reason_of_an_na(tmp_path):
    done, _ = submitted(tmp_path, run(), template_with(tmp_path, "gpu_sharing", status="N/A"))
    assert (done.returncode, "gpu_sharing is N/A with no notes" in done.stdout) == (1, True)


def test_a_failure_in_an_unanswered_should_is_noted_and_its_evidence_published(tmp_path):
    (report := run()).requirements.append(judge(Selected("gpu_sharing", "SHOULD", False), [UNKNOWN, ADVISORY], FULL))
    _, folder, now = accepted(tmp_path, report)
    assert (now["gpu_sharing"]["status"], now["gpu_sharing"]["evidence"]) == ("", [])
    assert LEAK in now["gpu_sharing"]["notes"]
    assert "gpu_sharing/evidence.md" in files(folder)


def test_the_names_in_an_attested_requirement_are_masked(tmp_path):
    report = with_gang([UNKNOWN.model_copy(update={"reason": "gpu-7 at 10.1.2.3 went away"})])
    report.cluster.nodes = ["gpu-7"]
    _, folder, now = accepted(tmp_path, report, None, *ATTEST, "--mask")
    assert "masked-node-1 at masked-address-1 went away" in now[GANG]["notes"]
    assert b"gpu-7" not in b"".join(files(folder).values())


def test_no_file_of_the_vendors_is_overwritten_or_left_behind_unsaid(tmp_path):
    own = {"own/a": "", f"own/{GANG}/evidence.md": "older", f"{GANG}/evidence.md": "newer", "README.md": "How"}
    template = template_with(tmp_path, files=own, evidence=list(own)[1:3])
    printed, folder, now = accepted(tmp_path, run(), template)
    assert [files(folder)[link] for link in now[GANG]["evidence"][2:]] == [b"older", b"newer"]
    assert "copy those that you still want: README.md, own/a." in printed
