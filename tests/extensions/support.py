import shutil
import textwrap

from aiconform import suite
from aiconform.config import loader

EXAMPLE = suite.DEPLOY / "extensions/acme"
FEATURE = """\
@requirement:x-own
Feature: Own
  Scenario: One
    Then Acme's thing works
"""
STEPS = """\
from aiconform.api import *

@then("Acme's thing works")
def works():
    pass
"""
PROVIDER = """\
from aiconform import api

class Own(api.GangScheduler):
    KEY = "x-own"
    NAME = "Own"
    API = ("own.example", "Gang", ("v1",))

    def create_pod_group(self, name, size):
        return {}

    def why_waiting(self, name, pods):
        return None
"""


def write(folder, files=None):
    """Write a small extension, with these files added or replaced. None leaves one out."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in ({"features/own.feature": FEATURE, "steps/own.py": STEPS} | (files or {})).items():
        if content is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
    return folder


def with_failing_check(example, folder):
    """Copy the example, and add the check x-too-small, whose pods write more than their shared memory holds."""
    shutil.copytree(example, folder)
    feature = (folder / "features/shared_memory.feature").read_text()
    too_small = feature.replace("x-shared-memory", "x-too-small").replace("128 MiB", "32 MiB")
    (folder / "features/too_small.feature").write_text(too_small)
    return folder


def config_file(tmp_path, *folders, more=""):
    (path := tmp_path / "with-extensions.yaml").write_text(f"extensions: {list(map(str, folders))}\n{more}")
    return path


def load(tmp_path, *folders, more=""):
    return loader.load(config_file(tmp_path, *folders, more=more))
