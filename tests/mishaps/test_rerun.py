"""`run --rerun-failed` against the loopback server. The config waives what runs again, so no pytest starts."""

import io
import json
import shlex
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml

from aiconform.cli import rerun, run_options
from aiconform.cli.run_options import FILE, RunOptions
from aiconform.framework.labels import RUN_LABEL
from aiconform.incluster import store
from aiconform.incluster.job import Job
from aiconform.report import folder as report_folder
from aiconform.report.model import Cluster, Strictness
from tests import reporting
from tests.in_process import invoke
from tests.mishaps import runs
from tests.mishaps.server import NAMESPACES

SCALING = "cluster_autoscaling"
SHARING = "gpu_sharing"  # not a MUST


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "my config.yaml"
    path.write_text(yaml.safe_dump({"notApplicable": {SCALING: "fixed size", SHARING: "whole GPUs"}}))
    return path


@pytest.fixture
def earlier(kubeconfig, config):
    """Returns a function that writes an earlier run's folder."""

    def write(changes=None, options=None, **verdicts):
        cluster = Cluster(context="c", server="https://api.example", version="v1.34.0", uid="1")
        changes = {"cluster": cluster, "suite_version": version("aiconform")} | (changes or {})
        report = reporting.run(release="1.34", **(verdicts or {SCALING: "failed"})).model_copy(update=changes)
        folder = reporting.saved(report, Path())
        saved = {"config": config, "kubeconfig": kubeconfig, "context": "c"} | (options or {})
        run_options.save(RunOptions(**saved), folder, report.run_id)
        return folder

    return write


def again(folder, *options, env=None):
    return invoke("run", "--rerun-failed", folder, *options, env=env)


def latest():
    return {requirement.id: requirement for requirement in report_folder.read(Path("reports/latest")).requirements}


def assert_refused(done, text):
    assert (done.returncode, text in done.stderr) == (2, True), done.stdout + done.stderr
    assert not Path("reports").exists()


def test_it_runs_only_what_did_not_pass_and_leaves_the_earlier_folder_alone(earlier):
    folder = earlier()
    before = reporting.files(folder)
    done = again(folder)
    assert done.returncode == 0, done.stdout + done.stderr
    merged = latest()
    assert [name for name, requirement in merged.items() if requirement.earlier] == [SCALING]
    assert (merged[SCALING].verdict, merged["dra_support"].verdict) == ("not-applicable", "passed")
    assert f"failed in an earlier attempt: {SCALING}" in done.stdout
    assert "To run again" not in done.stdout
    assert reporting.files(folder) == before


def test_the_printed_command_works_after_the_config_is_edited(kubeconfig, tmp_path, monkeypatch):
    config = tmp_path / "it's.yaml"
    config.write_text("{}")
    options = ["-r", SHARING, "--strict", "-j", "3", "--config", config.name, "-o", "my $run"]
    first = invoke("run", *options, env={"KUBECONFIG": kubeconfig.name})
    (command,) = [line for line in first.stdout.splitlines() if "--rerun-failed" in line]
    assert first.returncode == 3
    assert str(tmp_path) not in Path("my $run/report.json").read_text()
    assert "token" not in Path("my $run", FILE).read_text().replace(str(tmp_path), "")
    config.write_text(yaml.safe_dump(runs.WAIVER))
    second = invoke(*shlex.split(command)[1:])
    assert latest()[SHARING].verdict == "not-applicable", second.stdout + second.stderr
    assert "--jobs=3 --strictness=strict" in second.stdout


def test_a_rerun_of_a_rerun_through_latest_keeps_every_attempt_and_what_decides(earlier):
    first = again(earlier(**{SCALING: "failed", SHARING: "inconclusive"}), "--skip", SCALING)
    assert first.returncode == 1
    assert f"--rerun-failed reports/{Path('reports/latest').readlink()}\n" in first.stdout
    assert again("reports/latest").returncode == 0
    merged = latest()
    assert [attempt.verdict for name in (SCALING, SHARING) for attempt in merged[name].earlier] == [
        "failed",
        "inconclusive",
    ]
    assert (merged[SCALING].deciding, merged[SHARING].deciding) == (True, False)


def test_into_its_own_folder_the_earlier_report_is_set_aside_with_its_options(earlier):
    folder = earlier()
    before = reporting.files(folder)
    assert again(folder, "-o", folder).returncode == 0
    (aside,) = Path().glob(f"{folder}.before-*")
    assert reporting.files(aside) == before
    assert run_options.load(folder, report_folder.read(folder).run_id)


def test_the_new_result_counts_even_if_the_earlier_clock_was_ahead(earlier):
    started = reporting.run().started.replace(year=2150)
    assert again(earlier({"started": started})).returncode == 0


def test_with_nothing_to_run_it_needs_no_cluster_and_still_fills_the_folder(earlier, server):
    done = again(earlier(**{SHARING: "not-offered"}), "-o", "out")
    assert (done.returncode, server.requests) == (0, [])
    assert "Nothing to run again" in done.stdout
    assert report_folder.read(Path("out")).run_id == "run1"


@pytest.mark.parametrize("state", ["missing", "of another report"])
def test_without_its_options_it_says_so_and_takes_those_given(earlier, kubeconfig, config, state):
    folder = earlier(options={"context": "gone"})
    if state == "missing":
        (folder / FILE).unlink()
    else:
        run_options.save(RunOptions(context="gone"), folder, "another")
    done = again(folder, "--kubeconfig", kubeconfig, "--config", config)
    assert done.returncode == 0, done.stderr
    assert f"has no {FILE} for its report" in done.stdout


@pytest.mark.parametrize(
    "content",
    [b"", b"[]", b"\xff\xfe", b'{"runId": "run1", "options": {"jobs": 0}}', b'{"options": {"config": "\\u0000"}}'],
)
def test_a_damaged_options_file_is_refused(earlier, content):
    folder = earlier()
    (folder / FILE).write_bytes(content)
    assert_refused(again(folder), f"{folder / FILE} is damaged")


def test_an_options_file_from_a_windows_editor_or_a_later_release_is_read(earlier):
    path = earlier() / FILE
    edited = json.loads(path.read_text())
    edited["options"] |= {"label": "new", "jobs": 2}
    path.write_text(json.dumps(edited, indent=2), "utf-8-sig", newline="\r\n")
    assert run_options.load(path.parent, "run1").jobs == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--strict"], "had --strictness full, and results with --strictness strict cannot be merged"),
        (["--checklist", "1.35"], "had --checklist 1.34"),
        (["--all"], "cannot be combined with --all"),
        (["--scenario", "claim"], "cannot be combined with --scenario"),
        (["-r", "dra_support"], "'dra_support' is not one of those"),
        (["--skip", SCALING], "--skip leaves nothing"),
        (["--skip", "nonsense"], "unknown requirement"),
        (["--context", "other"], "no context 'other'"),
    ],
)
def test_options_that_conflict_are_refused(earlier, options, message):
    assert_refused(again(earlier(), *options), message)


@pytest.mark.parametrize(
    ("changes", "what"),
    [
        ({"cluster": Cluster(context="c", server="s", version="v1.34.0", uid="2")}, "clusters"),
        ({"cluster": Cluster(context="c", server="s", version="v1.34.1", uid="1")}, "Kubernetes versions"),
        ({"suite_version": "0.0.1"}, "versions of aiconform"),
    ],
)
def test_results_that_could_not_be_merged_are_refused_before_anything_runs(earlier, server, changes, what):
    assert_refused(again(earlier(changes)), f"they have different {what}")
    assert {request.method for request in server.requests} == {"GET"}


def test_the_command_line_overrides_the_saved_options_and_the_environment_does_not(earlier, kubeconfig, config):
    folder = earlier(options={"config": Path("/dev/fd/63"), "context": "gone", "jobs": 2, "keep": True})
    assert_refused(again(folder, env={"AICONFORM_CONFIG": config}), "Name the config with --config")
    done = again(folder, "--config", config, "--kubeconfig", kubeconfig, "-j", "8", "--no-keep")
    assert done.returncode == 0, done.stderr
    saved = run_options.load(Path("reports/latest"), report_folder.read(Path("reports/latest")).run_id)
    assert saved == RunOptions(config=config, kubeconfig=kubeconfig, context="c", jobs=8, keep=False)


def test_it_first_removes_what_the_earlier_run_kept_and_no_other_runs_objects(earlier, server):
    def add(run):
        name = f"aiconform-{run}"
        server.objects[f"{NAMESPACES}/{name}"] = {"metadata": {"name": name, "labels": {RUN_LABEL: run}}}

    add("run1")
    add("other")
    assert again(earlier()).returncode == 0
    assert list(server.objects) == [f"{NAMESPACES}/aiconform-other"]


@pytest.mark.parametrize(
    ("strictness", "verdict", "count"), [("full", "inconclusive", 1), ("full", "passed", 2), ("baseline", "failed", 2)]
)
def test_an_interrupted_run_repeats_its_passes_only_if_it_could_not_pass_otherwise(strictness, verdict, count):
    report = reporting.run(only=["dra_support"], **{SCALING: verdict})
    report = report.model_copy(update={"interrupted": True, "strictness": Strictness(strictness)})
    assert len(rerun.not_passed(report)) == count


@pytest.mark.parametrize("image_version", ["the same", "0.0.1"])
def test_an_in_cluster_run_runs_again_as_a_job_and_is_merged_here(earlier, monkeypatch, image_version):
    folder = earlier(options={"in_cluster": True, "image": "mirror.example/a:1", "keep": True})
    first = report_folder.read(folder)
    changes = {"cluster": first.cluster, "suite_version": image_version.replace("the same", first.suite_version)}
    archive = zipfile.ZipFile(io.BytesIO(), "w")
    archive.writestr("report.json", reporting.run(2, "1.34", [SCALING]).model_copy(update=changes).model_dump_json())
    started = []
    monkeypatch.setattr(Job, "start", lambda job, arguments: started.extend([job.config.in_cluster.image, *arguments]))
    monkeypatch.setattr(Job, "await_start", lambda job: None)
    monkeypatch.setattr(Job, "follow", lambda job, say: "ended")
    monkeypatch.setattr(store, "get", lambda *_: archive)
    done = again(folder, "-o", "out")
    assert started == ["mirror.example/a:1", f"--requirement={SCALING}", "--checklist=1.34", "--jobs=8", "--keep"]
    written = report_folder.read(Path("out"))
    if image_version == "the same":
        assert (done.returncode, len(written.runs), written.partial) == (0, 2, False)
        assert "any command that the Job printed: --kubeconfig=" in done.stdout
    else:
        assert (done.returncode, written.run_id) == (2, "run2")
        assert "has only the new results" in done.stderr


def test_an_in_cluster_run_can_run_again_here(earlier, monkeypatch):
    monkeypatch.setattr(Job, "start", lambda *_: pytest.fail("it started a Job"))
    folder = earlier(options={"in_cluster": True, "image": "mirror.example/a:1"})
    done = again(folder, "--no-in-cluster", "-o", "out")
    assert done.returncode == 0, done.stdout + done.stderr
    assert not run_options.load(Path("out"), report_folder.read(Path("out")).run_id).in_cluster


@pytest.mark.parametrize("option", [["--keep"], ["--rerun-failed", "earlier"]])
def test_sonobuoy_takes_neither_option(tmp_path, option):
    done = invoke("run", "--sonobuoy", *option, env={"SONOBUOY_RESULTS_DIR": tmp_path})
    assert f"--sonobuoy cannot be combined with {option[0]}" in done.stderr
