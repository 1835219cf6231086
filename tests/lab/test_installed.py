"""Installed outside the checkout, and run from a folder whose own files would break pytest."""

import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, environment

pytestmark = pytest.mark.lab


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


@pytest.fixture
def project(tmp_path):
    for name in ("conftest.py", "pytest.ini", "yaml.py", "steps/__init__.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("this is broken(")
    sh(ROOT / "scripts/make-venv", sys.executable, tmp_path / "venv")
    return tmp_path


def assert_dra_passes(lab, project):
    command = project / "venv/bin/aiconform"
    sh(command, "run", "--lab", "-r", "dra_support", cwd=project, env=environment(**lab.env))
    assert (project / "reports/latest/dra_support/junit.xml").exists()
    assert "kind: Role" in sh(command, "setup", "--dry-run", "--kubeconfig", lab.status("kubeconfig"), cwd=project)


def test_from_a_wheel_first_without_the_extra(lab, repository, project):
    pip = project / "venv/bin/pip"
    sh(pip, "wheel", "--no-deps", "--wheel-dir", project / "dist", repository)
    (wheel,) = (project / "dist").iterdir()
    sh(pip, "install", wheel)
    assert not {"grpcio", "py-rattler", "cryptography"} & set(sh(pip, "list").split())
    refused = subprocess.run(
        [project / "venv/bin/aiconform", "run", "--lab"], capture_output=True, text=True, cwd=project
    )
    assert (refused.returncode, "aiconform[lab]" in refused.stderr) == (2, True)

    sh(pip, "install", f"{wheel}[lab]")
    assert_dra_passes(lab, project)


def test_from_a_git_url(lab, repository, project):
    sh(project / "venv/bin/pip", "install", f"aiconform[lab] @ git+file://localhost{repository}")
    assert_dra_passes(lab, project)
