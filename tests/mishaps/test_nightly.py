"""`run --label` and `run --known-failures` against the loopback server, also with --rerun-failed and --in-cluster."""

import io
import zipfile
from datetime import date
from pathlib import Path

import pytest
import yaml

from aiconform.cli import judging
from aiconform.cli.run_options import FILE
from aiconform.errors import UsageError
from aiconform.incluster import store
from aiconform.incluster.job import KNOWN_FAILURES, Job
from aiconform.report import folder as report_folder
from aiconform.report.model import Extension, KnownFailure
from aiconform.runner import known_failures, known_failures_file, session
from aiconform.runner.merge import merge
from tests import reporting
from tests.in_process import invoke
from tests.mishaps import runs
from tests.mishaps.server import NAMESPACES
from tests.mishaps.test_rerun import SCALING, SHARING, again, assert_refused, config, earlier, in_tmp_path  # noqa: F401
from tests.mishaps.test_signals import terminate_this_process

# ruff: noqa: F811 (the imported fixtures)

FOR_GOOD = date(2999, 1, 1)
LABEL = "OpenShift 4.20 (arm64) $(HOME)/é"


def entry(requirement=SCALING, until=FOR_GOOD):
    return KnownFailure(requirement=requirement, reason="no", until=until)


def listing(*entries, name="known.yaml"):
    Path(name).write_text(yaml.safe_dump([each.model_dump(exclude_defaults=True) for each in entries]))
    return Path(name).absolute()


def excused(folder, *entries):
    """Make the report in a folder one of a run that had these known failures."""
    report_folder.write(known_failures.applied(report_folder.read(folder), entries), folder)
    return folder


def latest():
    return report_folder.read(Path("reports/latest"))


@pytest.fixture
def two_failures(monkeypatch):
    """Have every run find two failed requirements."""
    failed = reporting.run(only=[], **{SCALING: "failed", "ai_inference": "failed"})
    monkeypatch.setattr(session, "execute", lambda *_: failed)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--label", ""], "--label is empty"),
        (["--label", " "], "--label is empty"),
        (["--label", "a" * 101], "at most 100"),
        *((["--label", f"a{odd}b"], "has a control character") for odd in "\n\r\t\x1b\x85\u2028\udce9\uffff"),
        (["--known-failures", "absent.yaml"], "cannot read the known failures absent.yaml"),
        (["--known-failures", "known.yaml"], "line 2: unknown requirement 'dra'"),
    ],
)
def test_a_bad_value_is_refused_before_the_cluster_is_asked(server, kubeconfig, options, message):
    listing(entry("dra"))
    assert_refused(invoke("run", "--kubeconfig", kubeconfig, *options), message)
    assert server.requests == []


def test_a_run_has_its_label_and_the_entries_of_every_file(kubeconfig, two_failures):
    first = ["--known-failures", listing(entry())]
    assert runs.run(kubeconfig, *first).status == 1
    second = ["--known-failures", listing(entry("ai_inference"), name="more.yaml")]
    result = runs.run(kubeconfig, *first, *second, "--label", f" {LABEL}\r")
    assert (result.status, result.report["exitCode"], result.report["label"]) == (0, 0, LABEL)
    assert set(result.verdicts().values()) == {"failed"}
    assert "To run again" not in result.output


def test_a_signal_during_cleanup_gives_3_where_every_failure_is_known(kubeconfig, two_failures, monkeypatch):
    monkeypatch.setattr(judging, "_clean_up", lambda *_: terminate_this_process())
    result = runs.run(kubeconfig, "--known-failures", listing(entry(), entry("ai_inference")), "--label", "a")
    assert (result.status, result.report["interrupted"], result.report["label"]) == (3, True, "a")


def test_sonobuoy_takes_both_and_reports_a_bad_value_as_its_result(kubeconfig, two_failures, tmp_path):
    def status(folder, *options):
        done = invoke("run", "--sonobuoy", "--kubeconfig", kubeconfig, *options, env={"SONOBUOY_RESULTS_DIR": folder})
        assert (done.returncode, Path(folder, "done").exists()) == (0, True)
        return yaml.safe_load(Path(folder, "aiconform/sonobuoy_results.yaml").read_text())["status"]

    assert status("good", "--label", "a", "--known-failures", listing(entry(), entry("ai_inference"))) == "passed"
    assert report_folder.read(Path("good/aiconform")).label == "a"
    assert status("bad label", "--label", "") == status("bad file", "--known-failures", "absent") == "failed"


def test_a_rerun_keeps_the_label_and_refuses_another(earlier):
    assert_refused(again(earlier(), "--label", "b"), "had no --label, and results with --label b cannot be merged")
    folder = earlier({"label": "a"})
    assert_refused(again(folder, "--label", "b"), "had --label a, and")
    assert "--label=a" in again(folder).stdout
    assert latest().label == "a"


@pytest.mark.parametrize(("label", "shown"), [("b", "'b'"), ("", "none")])
def test_reports_with_different_labels_are_not_merged(label, shown):
    with pytest.raises(UsageError, match=rf"different labels \('a' and {shown}\)"):
        merge([reporting.run(n).model_copy(update={"label": name}) for n, name in enumerate(["a", label])])


@pytest.mark.parametrize("source", ["its file", "its report"])
def test_a_rerun_leaves_known_failures_out_and_still_excuses_them(earlier, source):
    options = {"known_failures": [listing(entry())]} if source == "its file" else {}
    folder = excused(earlier(options=options, **{SCALING: "failed", SHARING: "inconclusive"}), entry())
    done = again(folder)
    assert (done.returncode, f"{folder}: {SHARING}\n" in done.stdout) == (0, True), done.stdout + done.stderr
    assert [r.id for r in latest().requirements if r.verdict == "failed"] == [SCALING]
    last = again("reports/latest")
    assert (last.returncode, f"apart from known failures ({SCALING})" in last.stdout) == (0, True)
    assert f": {SCALING}\n" in again("reports/latest", "-r", SCALING).stdout


@pytest.mark.parametrize(
    ("then", "now"),
    [([entry()], []), ([], [entry()]), ([entry(until=date(2026, 1, 1))], [entry(until=date(2026, 1, 1))])],
)
def test_a_failure_runs_again_if_its_entry_is_gone_new_or_has_since_expired(earlier, then, now):
    folder = excused(earlier(options={"known_failures": [listing(*now)]}), *then)
    assert f"{folder}: {SCALING}\n" in again(folder).stdout
    assert latest().known_failures == now


def test_a_rerun_whose_list_is_gone_says_so_and_takes_another(earlier):
    folder = earlier(options={"known_failures": [Path("/dev/fd/63")]})
    assert_refused(again(folder), "Name the known failures with --known-failures")
    assert again(folder, "--known-failures", listing().name).returncode == 0
    assert str(listing()) in Path("reports/latest", FILE).read_text()


def with_extension(report, name, digest, verdict="passed"):
    check = reporting.run(only=[], dra_support=verdict).requirements[0]
    check = check.model_copy(update={"id": name, "category": "extensions", "level": "OPTIONAL", "deciding": False})
    extension = Extension(name=name, digest=digest, requirements=[name])
    return report.model_copy(update={"requirements": [check, *report.requirements], "extensions": [extension]})


def test_a_merge_lists_the_extensions_of_the_runs_that_count_and_puts_their_ids_last():
    reports = [
        with_extension(reporting.run(1, only=[]), "x-b", "sha256:old"),
        with_extension(reporting.run(2, only=[]), "x-b", "sha256:new"),
        with_extension(reporting.run(3, only=["kubeflow_katib"]), "x-a", "sha256:a"),
    ]
    merged = merge(reports)
    assert [each.id for each in merged.requirements] == ["kubeflow_katib", "x-a", "x-b"]
    assert [each.digest for each in merged.extensions] == ["sha256:new", "sha256:a"]
    assert [run.extensions for run in merged.runs] == [report.extensions for report in reports]
    assert merge([merge(reports[:2]), reports[2]]) == merged


def test_a_rerun_names_a_check_whose_extension_is_not_loaded_and_can_skip_it(earlier):
    folder = earlier()
    report_folder.write(with_extension(report_folder.read(folder), "x-ours", "sha256:1", "failed"), folder)
    assert_refused(again(folder), "the config has no extension with that id")
    assert again(folder, "--skip", "x-ours").returncode == 0
    assert (latest().requirements[-1].id, len(latest().extensions)) == ("x-ours", 1)


@pytest.mark.parametrize("is_given", [True, False])
def test_a_job_gets_the_label_and_the_entries_only_if_there_are_any(server, kubeconfig, monkeypatch, is_given):
    server.objects[f"{NAMESPACES}/aiconform"] = {"metadata": {"name": "aiconform"}}
    server.objects[f"{NAMESPACES}/aiconform/serviceaccounts/aiconform"] = {"metadata": {}}
    archive = zipfile.ZipFile(io.BytesIO(), "w")
    archive.writestr("report.json", reporting.run().model_dump_json())
    monkeypatch.setattr(Job, "every", lambda *_: [])
    monkeypatch.setattr(Job, "await_start", lambda job: None)
    monkeypatch.setattr(Job, "follow", lambda job, say: "ended")
    monkeypatch.setattr(store, "get", lambda *_: archive)
    entries = [entry(), entry("x-ours").model_copy(update={"scenario": "yes: #1"})] * is_given
    options = ["--known-failures", listing(*entries), *(["--label", LABEL] * is_given)]
    invoke("run", "--in-cluster", "--kubeconfig", kubeconfig, *options, check=True)
    (job,) = server.within("/apis/batch/v1/namespaces/aiconform/jobs")
    (secret,) = server.within(f"{NAMESPACES}/aiconform/secrets")
    arguments = job["spec"]["template"]["spec"]["containers"][0]["args"]
    expected = [f"--known-failures=/config/{KNOWN_FAILURES}", f"--label={LABEL.replace('$', '$$')}"]
    assert [word for word in arguments if word.startswith(("--known", "--label"))] == expected * is_given
    Path("mounted").write_text(secret["stringData"].get(KNOWN_FAILURES, ""))
    assert [each.entry for each in known_failures_file.read([Path("mounted")])] == entries
