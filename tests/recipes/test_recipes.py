"""The CI recipes, on a cluster where `doctor` finds something missing."""

import shlex
import subprocess
import sys
from importlib.metadata import version

import pytest
import typer.main

from aiconform.cli import app
from aiconform.config import Config, images
from tests.recipes import systems
from tests.recipes.systems import FLAVOUR, RECIPES, Job, read
from tests.support import ROOT

RELEASE = ROOT / ".github/workflows/release.yaml"
CONFIGS = ["conformance/base.yaml", f"conformance/flavours/{FLAVOUR}.yaml"]


@pytest.fixture(params=[systems.github, systems.gitlab, systems.jenkins, systems.prow], ids=lambda it: it.__name__)
def run_job(request, tmp_path):
    def run(run_ends):
        job = Job(tmp_path, str(run_ends))
        request.param(job)
        return job

    return run


def parsed(name, *arguments):
    """Return a call's parameters as the real command line reads them. It raises on an option that does not exist."""
    return typer.main.get_command(app).commands[name].make_context(name, list(arguments)).params


@pytest.mark.parametrize("status", [0, 1, 3])
def test_the_job_has_the_runs_status_and_publishes_each_case_once(run_job, status):
    job = run_job(status)
    assert [call[0] for call in job.calls][:2] == ["doctor", "run"]
    assert job.status == status
    (junit,) = job.junit
    assert junit.read_text() == "tonight"
    assert {junit, junit.with_name("report.json"), junit.parent / "dra_support/evidence.md"} <= set(job.artifacts)
    assert [path for path in job.artifacts if "hunter2" in path.read_text()] == []


def test_a_run_that_cannot_start_fails_the_job_and_publishes_no_earlier_report(run_job):
    job = run_job(2)
    assert (job.status, job.junit, job.artifacts) == (2, [], [])


def test_a_cancelled_job_publishes_what_it_has_and_cleans_up(run_job):
    job = run_job("cancelled")
    assert job.status != 0
    assert [path.read_text() for path in job.junit] == ["tonight"]
    calls = {call[0]: parsed(*call) for call in job.calls}
    for name in ("doctor", "run", "cleanup"):
        assert list(map(str, calls[name]["config"])) == CONFIGS
    assert calls["run"]["label"] == FLAVOUR
    assert list(map(str, calls["run"]["known_failures"])) == [f"conformance/known-failures/{FLAVOUR}.yaml"]


def test_a_job_that_passes_ends_nobody_elses_run(run_job):
    assert "cleanup" not in [call[0] for call in run_job(0).calls]


def test_no_flavour_cancels_another_and_each_cluster_has_one_job_at_a_time():
    github = read("github.yaml")["jobs"]["conformance"]
    assert (github["strategy"]["fail-fast"], github["concurrency"]) == (False, "aiconform-${{ matrix.flavour }}")
    assert read("gitlab.yaml")["aiconform"]["resource_group"] == "aiconform-$FLAVOUR"
    jenkinsfile = (RECIPES / "Jenkinsfile").read_text()
    assert ("disableConcurrentBuilds()" in jenkinsfile, "failfast" in jenkinsfile.lower()) == (True, False)
    for periodic in read("prow.yaml")["periodics"]:
        flavour = periodic["name"].removeprefix("ci-aiconform-")
        assert periodic["max_concurrency"] == 1
        assert periodic["annotations"]["testgrid-tab-name"] == flavour
        assert periodic["spec"]["volumes"][0]["secret"]["secretName"] == f"kubeconfig-{flavour}"
        assert periodic["spec"]["containers"][0]["image"] == images.runner(Config()).name


def test_the_history_job_goes_on_past_a_night_with_no_reports(tmp_path):
    job = Job(tmp_path, "0")
    job.env |= {"GITHUB_WORKFLOW": "AI conformance", "GITHUB_REF_NAME": "main"}
    job.install("gh", 'case "$2 $3" in list*) seq 3;; "download 2") exit 1;; *) mkdir -p "$7/report-edge";; esac')
    systems.github(job, "history")
    (call,) = job.calls
    assert (job.status, call) == (0, ["history", "nights", "-o", "history.html"])
    assert parsed(*call)
    assert sorted(night.name for night in (job.workspace / "nights").iterdir()) == ["1", "3"]


def test_the_kind_job_uploads_what_its_run_writes_whatever_its_status():
    *_, run, upload = read("github-kind.yaml")["jobs"]["kind"]["steps"]
    folder = parsed(*shlex.split(run["run"])[1:])["folder"]
    assert (upload["if"], upload["with"]["path"]) == ("always()", str(folder))


@pytest.mark.parametrize(("tag", "goes_on"), [(f"v{version('aiconform')}", True), ("v0.0.1", False)])
def test_a_release_is_built_only_from_the_tag_of_its_version(tmp_path, tag, goes_on):
    job = Job(tmp_path, "0")
    (job.workspace / "pyproject.toml").symlink_to(ROOT / "pyproject.toml")
    job.install("python", f'if [ "$1" = -c ]; then exec "{sys.executable}" "$@"; fi; touch built; exit 1')
    job.env["GITHUB_REF_NAME"] = tag
    systems.github(job, "wheel", RELEASE)
    assert (job.workspace / "built").exists() == goes_on


def test_a_release_pushes_both_architectures_under_the_name_that_a_run_asks_for(tmp_path):
    job = Job(tmp_path, "0")
    job.install("docker", 'echo "$@" >> docker.log; if [ "$1" = login ]; then cat > password; fi')
    job.env["GITHUB_REF_NAME"] = f"v{version('aiconform')}"
    systems.github(job, "image", RELEASE)
    image = images.runner(Config.model_validate({"images": {"registry": "mirror.example/team"}})).name
    assert (job.workspace / "docker.log").read_text().splitlines()[-2:] == [
        "login --username robot --password-stdin mirror.example",
        f"buildx build --platform linux/amd64,linux/arm64 --tag {image} --push .",
    ]
    assert (job.workspace / "password").read_text() == "hunter2"


@pytest.mark.lab  # the lab's installer fetches the tools
def test_the_workflows_pass_actionlint_with_shellcheck(tmp_path):
    from aiconform.lab import conda

    conda.fetch(["actionlint", "shellcheck"], tmp_path / "tool", tmp_path / "tool", tmp_path, print)

    def status(text):
        command = [tmp_path / "tool/bin/actionlint", "-shellcheck", tmp_path / "tool/bin/shellcheck", "-"]
        return subprocess.run(command, input=text, text=True).returncode

    nightly, *others = [path.read_text() for path in (RECIPES / "github.yaml", RECIPES / "github-kind.yaml", RELEASE)]
    assert [status(text) for text in (nightly, *others)] == [0, 0, 0]
    assert status(nightly.replace("always()", "alway()")) == 1
    assert status(nightly.replace('"$FLAVOUR"', "$FLAVOUR")) == 1
