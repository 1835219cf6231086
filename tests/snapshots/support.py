"""Runs the doctor on snapshots and on the in-memory cluster, and reads what it prints."""

import copy
import functools
import json
import re
from pathlib import Path
from unittest import mock

import yaml

from aiconform.cli import target
from aiconform.doctor.snapshot.model import Snapshot
from aiconform.doctor.snapshot.replay import Replay
from tests.in_process import invoke

PLATFORMS = Path(__file__).with_name("platforms")
NAMES = sorted(path.stem for path in PLATFORMS.glob("*.yaml"))
NO_KUBECONFIG = {"KUBECONFIG": "/nonexistent"}
SAME = "it gives the same answer as the cluster"
SECRET = "hunter2"


@functools.cache
def _parsed(name):
    text = (PLATFORMS / f"{name}.yaml").read_text()
    return json.loads(json.dumps(yaml.load(text, yaml.CSafeLoader), default=str))  # JSON has no aliases


def platform(name):
    """A reconstruction's document, for a test to change."""
    return copy.deepcopy(_parsed(name))


def standing_in(document):
    """A client for a cluster that has a reconstruction's objects."""
    return Replay(Snapshot.model_validate(document))


def written(path, document):
    path.write_text(json.dumps(document))
    return path


def replay(path, *arguments):
    with mock.patch("socket.socket.connect", side_effect=AssertionError("a replay must not use the network")):
        return invoke("doctor", "--snapshot", path, *arguments, env=NO_KUBECONFIG)


def examine(cluster, *arguments, env=None):
    """Runs the command on this client in place of a kubeconfig's."""
    with mock.patch.object(target, "connect", lambda *_: copy.copy(cluster)):  # discovery is cached by client
        return invoke("doctor", *arguments, env=env)


def advised_config(name):
    """What a platform's user gets by uncommenting the printed config, apart from the waiver and general examples."""
    printed = replay(PLATFORMS / f"{name}.yaml", "--print-config").stdout
    advice = yaml.safe_load(re.sub(r"(?m)^# ", "", printed))
    return {key: value for key, value in advice.items() if key not in ("namespace", "images", "notApplicable")}


def answer(done):
    return done.returncode, done.stdout


def rows(done):
    """Each requirement's state, and what was found for it."""
    table = re.findall(r"^(\w+) +[A-Z]+ +(ready|not ready|not-applicable) +(.*(?:\n {20,}.*)*)", done.stdout, re.M)
    return {name: (state, " ".join(found.split())) for name, state, found in table}


def fixes(done):
    """The text under each requirement's "To fix" heading."""
    sections = re.findall(r"^To fix ((?:.+\n)+?)((?:  .*\n)+)", done.stdout, re.M)
    return {name: text for names, text in sections for name in re.findall(r"\w+", names)}


def assert_refused(done, path, words):
    assert (done.returncode, done.stdout) == (2, ""), done.stdout + done.stderr
    assert str(path) in done.stderr
    assert words in done.stderr
    assert len(done.stderr.splitlines()) == 1
