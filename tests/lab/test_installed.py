"""Installed outside the checkout, and run from a folder whose own files would break pytest."""

import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import version

import pytest

from tests.extensions.support import with_failing_check
from tests.lab.scenarios import GANG_WAITS, assert_passed
from tests.mishaps.runs import STORES_A_CLAIM
from tests.mishaps.server import Server
from tests.support import ROOT, Result, environment

pytestmark = [pytest.mark.lab, pytest.mark.install]  # `lab` keeps them out of `make check`


def sh(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository, so that what is not yet committed is tested too."""
    folder = tmp_path_factory.mktemp("repository") / "aiconform"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache", "reports"))
    for command in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m", "t"],
    ):
        sh("git", *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def project(tmp_path_factory, repository):
    """A folder with a virtual environment, in which the wheel is installed with no extra."""
    folder = tmp_path_factory.mktemp("project")
    for name in ("conftest.py", "pytest.ini", "yaml.py", "steps/__init__.py"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("this is broken(")
    sh(ROOT / "scripts/make-venv", sys.executable, folder / "venv")
    sh(folder / "venv/bin/pip", "wheel", "--no-deps", "--wheel-dir", folder / "dist", repository)
    install(folder, *(folder / "dist").iterdir())
    return folder


def install(project, *arguments):
    # Most of the dependencies' modules are never imported, and compiling them is half of the time.
    sh(project / "venv/bin/pip", "install", "--no-compile", *arguments)


def packaged_files(project):
    (wheel,) = (project / "dist").iterdir()
    with zipfile.ZipFile(wheel) as archive:
        return [name for name in archive.namelist() if name.startswith("aiconform/")]


def test_the_wheel_has_every_file_of_the_package_and_the_suite(repository, project):
    def tracked(*folders):
        return sh("git", "ls-files", *folders, cwd=repository).splitlines()

    wanted = [name.removeprefix("src/") for name in tracked("src")]
    wanted += [f"aiconform/_suite/{name}" for name in tracked("deploy", "features", "fixtures", "manifests", "steps")]
    assert set(wanted) - set(packaged_files(project)) == set()


def test_from_a_wheel_without_the_extra(project):
    """test_in_cluster.py runs an installed copy that has the extra, on a real cluster."""
    command = project / "venv/bin/aiconform"
    assert not {"grpcio", "py-rattler", "cryptography"} & set(sh(project / "venv/bin/pip", "list").split())
    refused = subprocess.run([command, "run", "--lab"], capture_output=True, text=True, cwd=project)
    assert (refused.returncode, "aiconform[lab]" in refused.stderr) == (2, True)

    with Server().serving() as server:
        kubeconfig = server.kubeconfig(project / "kubeconfig")
        run = [command, "run", "--kubeconfig", kubeconfig, *STORES_A_CLAIM]
        done = subprocess.run(run, capture_output=True, text=True, cwd=project, env=environment())
        assert_passed(Result(done.returncode, done.stdout + done.stderr, project / "reports/latest"))
        assert "kind: Role" in sh(command, "setup", "--dry-run", "--kubeconfig", kubeconfig, cwd=project)


def test_the_example_extension_passes_and_can_fail(project, lab, quiet):
    """As the manual has it: copied out of the installed package, and named in a config."""
    deploy = sh(project / "venv/bin/python", "-Ic", "from aiconform import suite; print(suite.DEPLOY)").strip()
    assert deploy.startswith(str(project))
    with_failing_check(f"{deploy}/extensions/acme", project / "acme")
    (project / "acme.yaml").write_text("extensions: [acme]\nuse: {gang: x-acme}")
    cluster = ["--kubeconfig", lab.status("kubeconfig"), "--config", lab.status("config"), "--config", "acme.yaml"]
    run = [project / "venv/bin/aiconform", "run", *cluster, "--scenario", "x-", "--scenario", GANG_WAITS, "-o", "own"]
    done = subprocess.run(run, capture_output=True, text=True, cwd=project, env=environment())
    result = Result(done.returncode, done.stdout + done.stderr, project / "own")
    assert (result.status, result.verdicts()["x-shared-memory"]) == (1, "passed"), result.output
    too_small = result.requirement("x-too-small")["scenarios"]
    assert [(s["outcome"], "No space left on device" in s["reason"]) for s in too_small] == [("failed", True)] * 2
    (gang,) = result.requirement("gang_scheduling")["scenarios"]
    assert (gang["outcome"], gang["extensionProviders"]) == ("passed", ["Acme's gang scheduler"]), result.output
    assert "Acme's gang scheduler" in result.report["standIns"]
    assert result.report["runId"] not in lab.kubectl("get", "namespaces")


def test_from_a_git_url(repository, project, tmp_path):
    """Into a folder of its own, which comes first on the path. The dependencies are the wheel's."""
    install(project, "--no-deps", "--target", tmp_path, f"aiconform @ git+file://localhost{repository}")
    assert [name for name in packaged_files(project) if not (tmp_path / name).exists()] == []
    said = sh(tmp_path / "bin/aiconform", "--version", cwd=project, env=environment(PYTHONPATH=tmp_path))
    assert said == f"aiconform {version('aiconform')}\n"
