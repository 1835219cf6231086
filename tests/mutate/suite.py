"""The `aiconform` command under test, which may be that of another checkout."""

import hashlib
import json
import shutil
import subprocess
import time
from pathlib import Path

import yaml

from tests.mutate.fields import split_name
from tests.support import environment

SOURCES = ("src/aiconform", "features", "steps", "fixtures", "manifests")
JOBS = 10
LONGEST_RUN = 3600  # seconds


class Suite:
    def __init__(self, command):
        self.command = Path(command).absolute()
        self.python = self.command.with_name("python")
        ask = "import aiconform, json, sys; print(json.dumps([aiconform.__path__[0], sys.path]))"
        package, self.import_path = json.loads(subprocess.check_output([self.python, "-P", "-c", ask]))
        self.package = Path(package)

    def fingerprint(self):
        """Return a hash of the checkout's scenarios, checks and lab."""
        root = self.package.parents[1]
        digest = hashlib.sha256()
        for path in sorted(path for folder in SOURCES for path in (root / folder).rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                digest.update(bytes(path.relative_to(root)) + b"\0" + path.read_bytes())
        return digest.hexdigest()[:12]

    def titles(self):
        listed = yaml.safe_load(subprocess.check_output([self.command, "list", "--format", "yaml"]))
        return [f"{entry['id']}/{each['name']}" for entry in listed["requirements"] for each in entry["scenarios"]]

    def run(self, lab, titles, timeouts, deadline):
        """Run the scenarios until the deadline, and return the report of each that finished, by title."""
        folder = lab.folder / "run"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        (folder / "config.yaml").write_text(json.dumps({"timeouts": timeouts | {"sweep": 0.01}}))
        arguments = ["run", "--lab", "--all", "--strict", f"--jobs={JOBS}", "--config", folder / "config.yaml"]
        arguments += ["-o", folder / "out", *(f"--scenario={title}" for title in titles)]
        with (folder / "output").open("w") as log:
            env = environment(**lab.env, TMPDIR=folder)
            process = subprocess.Popen([self.command, *arguments], stdout=log, stderr=log, env=env)
        try:
            process.wait(min(deadline - time.monotonic(), LONGEST_RUN))
        except subprocess.TimeoutExpired:
            found = {title: entry["scenario"] for title, entry in _journals(folder, "*") if entry["finished"]}
        else:
            if not (report := folder / "out/report.json").exists():
                raise RuntimeError(f"the run left no report:\n{(folder / 'output').read_text()}")
            entries = json.loads(report.read_text())["requirements"]
            found = {f"{entry['id']}/{each['name']}": each for entry in entries for each in entry["scenarios"]}
        finally:
            process.kill()  # its workers follow it, and its objects go with the lab
            process.wait()
        return {title: found[title] for title in titles if title in found}


def _journals(folder, prefix):
    for path in folder.glob(f"aiconform-*/**/{prefix}.journal"):
        entry = json.loads(path.read_text())
        yield f"{entry['requirement']}/{entry['scenario']['name']}", entry


def owner_of(lab, obj):
    """Return the title of the running scenario that an object belongs to, or None.

    The object's name starts with a prefix that differs in each run, and the run keeps a journal by that name.
    """
    prefix, _ = split_name(obj["metadata"].get("name") or obj["metadata"].get("generateName", ""))
    return next((title for title, _ in _journals(lab.folder / "run", prefix)), None) if prefix else None
