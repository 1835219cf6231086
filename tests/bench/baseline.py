"""The earlier commit that the benchmarks compare with, installed from this repository's history."""

import functools
import shutil
import subprocess
import sys

from aiconform.lab.layout import Lab
from tests.bench.table import NotMeasured
from tests.support import ROOT, environment

COMMIT = "f46bc317c50311a399f5dc743520cff9ddfc02c8"
NAME = COMMIT[:7]


def _run(*command, **options):
    done = subprocess.run(command, capture_output=True, env=environment(), **options)
    if done.returncode:
        raise NotMeasured(f"Could not install commit {NAME}:\n{(done.stdout + done.stderr).decode()}")
    return done.stdout


@functools.cache
def command():
    """Return that commit's `aiconform`. The first call installs it in the user's cache, in a venv of its own."""
    folder = Lab.from_env().cache / f"bench-{NAME}"
    programs, installed = folder / ".venv/bin", folder / ".installed"
    if not installed.exists():
        if subprocess.run(["git", "cat-file", "-e", COMMIT], cwd=ROOT, capture_output=True).returncode:
            raise NotMeasured(
                f"The benchmark compares with commit {NAME}, which is not in this checkout's history. "
                "Run it in a full clone; `git fetch --unshallow` completes a shallow one."
            )
        print(f"Installing commit {NAME} in {folder}", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        _run("tar", "-x", input=_run("git", "archive", COMMIT, cwd=ROOT), cwd=folder)
        _run(ROOT / "scripts/make-venv", sys.executable, ".venv", cwd=folder)
        _run(programs / "pip", "install", "--quiet", "--editable", ".[lab]", cwd=folder)
        _run(programs / "python", "-m", "compileall", "-q", "src", cwd=folder)  # or its first run would pay for that
        installed.touch()
    return programs / "aiconform"
