"""Runs pytest as a child process, isolated from the user's own pytest settings and working directory."""

import contextlib
import os
import platform
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from aiconform import suite
from aiconform.runner.context import Run


@contextlib.contextmanager
def running(run: Run, requirements: Sequence[str], jobs: int) -> Iterator[subprocess.Popen[bytes]]:
    """Start pytest on the requirements' scenarios, and kill it and its workers when the block ends."""
    env = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}
    env.pop("PYTHONOPTIMIZE", None)  # it removes every `assert`, so an extension's check could not fail
    python_path = os.pathsep.join(filter(None, [str(suite.ROOT), env.get("PYTHONPATH")]))  # extensions may need it
    env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONSAFEPATH": "1", "PYTHONPATH": python_path}
    argv = [
        *(sys.executable, "-m", "pytest", str(suite.FEATURES), f"--aiconform-run={run.folder}"),
        *("-c", str(Path(__file__).with_name("suite.ini")), f"--rootdir={suite.ROOT}", f"--confcutdir={suite.ROOT}"),
        *("-p", "no:cacheprovider", "-p", "pytest_bdd.plugin", "-q", "--assert=plain", "--capture=no"),
        *("-m", " or ".join(f'requirement(id="{name}")' for name in requirements)),
        "--tb=native",  # pytest's own style parses the source of every frame, whenever a scenario skips or is deferred
        f"--aiconform-jobs={jobs}",
    ]
    if platform.system() != "Linux":
        argv.append("--aiconform-spawn")
    with (run.folder / "pytest.log").open("wb") as log:
        # In a session of its own, so that Ctrl-C reaches the command alone, which then reports and cleans up.
        child = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env, start_new_session=True
        )
    try:
        yield child
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


def log_tail(run: Run) -> str:
    """Return the last lines of pytest's output, as one line."""
    return " ".join((run.folder / "pytest.log").read_text(errors="replace").strip().splitlines()[-3:])
