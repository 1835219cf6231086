"""`aiconform report` and `aiconform diff`."""

import itertools
import json
import shutil

import pytest
from junitparser import JUnitXml

from aiconform.errors import UsageError
from aiconform.report import folder
from aiconform.report.diff import changes
from aiconform.report.model import Attempt
from aiconform.runner.merge import merge
from tests.reporting import files, run, saved
from tests.support import ROOT, aiconform

GANG = "gang_scheduling"


def test_every_format_is_rebuilt_as_it_was_and_the_json_is_not_touched(tmp_path):
    before = files(home := saved(run(gang_scheduling="failed"), tmp_path))
    stored = json.dumps(json.loads(before["report.json"]) | {"ofALaterRelease": 1}).encode()
    shutil.rmtree(home)
    home.mkdir()
    (home / "report.json").write_bytes(stored)
    aiconform("report", home, check=True)
    assert aiconform("report", home / "report.json", "-o", tmp_path / "copy", "--check").returncode == 1
    assert files(home) == files(tmp_path / "copy") == before | {"report.json": stored}


def test_the_stored_version_1_report_gives_every_format(tmp_path):
    aiconform("report", ROOT / "tests/report-v1.json", "-o", tmp_path, check=True)
    assert set(files(tmp_path)) == {
        "report.json",
        "report.html",
        "junit.xml",
        "dra_support/junit.xml",
        "dra_support/evidence.md",
    }


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text[:-20], "is not JSON"),
        (lambda text: "[]", "is not a valid aiconform report"),
        (lambda text: text.replace('"schemaVersion": 1', '"schemaVersion": 2'), "needs a newer version of aiconform"),
        (lambda text: text.replace(f'"id": "{GANG}"', '"id": "../../x"'), "requirements.1.id"),
        (lambda text: text.replace(f'"id": "{GANG}"', '"id": "ai_inference"'), "a requirement twice"),
    ],
)
def test_a_bad_report_is_refused_by_name(tmp_path, change, words):
    (tmp_path / "report.json").write_text(change(run().model_dump_json(indent=2)))
    with pytest.raises(UsageError, match=words):
        folder.read(tmp_path)


def test_a_rerun_completes_a_report_and_every_format_keeps_the_failure(tmp_path):
    homes = [saved(report, tmp_path) for report in (run(2, only=[GANG]), run(1, gang_scheduling="failed"))]
    (page := tmp_path / "summary.md").write_text("earlier step\n")
    done = aiconform("report", *homes, "--check", "--summary", page, cwd=tmp_path, check=True)
    merged = folder.read(home := tmp_path / "reports/latest")
    assert (merged.exit_code, merged.partial, [source.run_id for source in merged.runs]) == (0, False, ["run1", "run2"])
    texts = [
        (home / name).read_text() for name in ("report.html", "junit.xml", f"{GANG}/junit.xml", f"{GANG}/evidence.md")
    ]
    for text in (*texts, page.read_text(), done.stdout):
        assert "failed in the earlier run run1: what run 1 saw" in text
    assert page.read_text().startswith("earlier step\n## Conforms")
    assert not JUnitXml.fromfile(home / "junit.xml").failures


def test_the_last_attempt_counts_in_any_order_or_grouping():
    runs = [run(1), run(2, only=[], gang_scheduling="failed"), run(3, only=["ai_inference"])]
    whole = merge(runs)
    (gang,) = [requirement for requirement in whole.requirements if requirement.id == GANG]
    assert (whole.exit_code, gang.verdict, [attempt.verdict for attempt in gang.earlier]) == (1, "failed", ["passed"])
    for a, b, c in itertools.permutations(runs):
        assert merge([merge([a, b]), c, a]) == whole


def test_merging_launders_neither_a_simulation_nor_a_gap():
    simulated = run(1, only=[GANG, "ai_inference"]).model_copy(update={"simulated": True, "stand_ins": ["x"]})
    merged = merge([simulated, run(2, only=[GANG])])
    assert (merged.simulated, merged.stand_ins, merged.partial, len(merged.left_out)) == (True, ["x"], True, 6)


@pytest.mark.parametrize(
    ("cluster", "report", "words"),
    [
        ({"uid": "u2"}, {}, "different clusters"),
        ({"uid": "", "server": "https://other.example"}, {}, "different clusters"),
        ({"uid": "", "context": "in-cluster"}, {}, "cannot determine whether"),
        ({"version": "v1.37.3"}, {}, "different Kubernetes versions"),
        ({}, {"checklist": "1.36"}, "different checklists"),
        ({}, {"suite_version": "9"}, "different versions of aiconform"),
        ({}, {"strict": True}, "--strict"),
        ({}, {"run_id": "run1"}, "have different results"),
    ],
)
def test_runs_that_do_not_belong_together(cluster, report, words):
    other = run(2).model_copy(update=report | {"cluster": run().cluster.model_copy(update=cluster)})
    with pytest.raises(UsageError, match=words):
        merge([run(1), other])


def test_one_cluster_reached_in_two_ways_is_one_cluster():
    inside = run().cluster.model_copy(update={"context": "in-cluster", "server": "https://10.96.0.1:443"})
    assert len(merge([run(1), run(2).model_copy(update={"cluster": inside})]).runs) == 2


@pytest.mark.parametrize(
    ("before", "after", "is_regression"),
    [
        ({}, {}, False),
        ({}, {GANG: "inconclusive"}, True),
        ({}, {"cluster_autoscaling": "not-applicable"}, True),
        ({}, {"only": ["ai_inference"]}, True),
        ({}, {"gpu_sharing": "failed"}, True),
        ({GANG: "inconclusive"}, {GANG: "failed"}, True),
        ({"cluster_autoscaling": "not-applicable"}, {"cluster_autoscaling": "inconclusive"}, True),
        ({GANG: "failed"}, {GANG: "failed"}, False),
        ({GANG: "failed"}, {}, False),
        ({"release": "1.35"}, {"release": "1.36"}, False),  # dra_support left the checklist
    ],
)
def test_what_is_a_regression(before, after, is_regression):
    assert any(change.is_regression for change in changes(run(1, **before), run(2, **after))) == is_regression


def test_diff_shows_verdicts_findings_products_and_times(tmp_path):
    old, new = run(1), run(2, gang_scheduling="failed")
    for report, product, finding in ((old, "Kueue", "Old: a"), (new, "Volcano\x1b[2J", "New: b")):
        report.requirements[1].products = [Attempt(name=product, verdict="passed", reason="", decided=True)]
        report.requirements[1].findings = [finding, f"Same: on {report.run_id}"]
    new.requirements[0].scenarios[0].seconds = 40
    done = aiconform("diff", saved(old, tmp_path), saved(new, tmp_path))
    assert done.returncode == 1
    for words in (
        "REGRESSION passed -> failed",
        "new finding: New",
        "finding gone: Old",
        "-> Volcano (",
        "10 s -> 40 s",
    ):
        assert words in done.stdout
    assert "Same" not in done.stdout
    assert aiconform("diff", tmp_path / "run2", tmp_path / "run1").returncode == 0
    assert aiconform("diff", tmp_path / "run2", tmp_path / "absent").returncode == 2


def test_diff_knows_a_finding_that_an_earlier_release_worded_differently(tmp_path):
    old, new = run(1), run(2)
    old.requirements[1].findings = ["Kueue did not decide, and was failed: why"]
    new.requirements[1].findings = ["Kueue did not decide the verdict; its own result is failed: why"]
    done = aiconform("diff", saved(old, tmp_path), saved(new, tmp_path))
    assert done.returncode == 0
    assert "Kueue" not in done.stdout


def test_diff_shows_a_failure_that_a_rerun_made_good():
    merged = merge([run(2, gang_scheduling="failed"), run(3, only=[GANG])])
    assert any("failed in the earlier run run2" in change.text for change in changes(run(1), merged))


def test_no_file_of_anothers_is_written_over(tmp_path):
    home = saved(run(), tmp_path)
    shutil.copy(home / "report.json", home / "old.json")
    assert "Choose a folder with -o" in aiconform("report", home / "old.json").stderr
    (mine := tmp_path / "out" / GANG).mkdir(parents=True)
    for name in ("evidence.md", "other.md"):
        (mine / name).write_text("mine")
    aiconform("report", home, "-o", tmp_path / "out", check=True)
    assert (files(next(tmp_path.glob("out.before-*"))), (mine / "other.md").exists()) == (
        {f"{GANG}/evidence.md": b"mine"},
        True,
    )
