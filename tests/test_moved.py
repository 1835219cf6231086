"""Every public name of the release still works from its old place."""

import ast
import importlib
import inspect
import re
import subprocess
import sys
import textwrap
import warnings
from collections import defaultdict

import pytest

from aiconform._moved import MOVED
from tests.support import ROOT

pytestmark = pytest.mark.filterwarnings("ignore:.* is deprecated:DeprecationWarning")
RELEASED = defaultdict(list)
for line in (ROOT / "tests/released-api.txt").read_text().splitlines()[1:]:
    module_name, _, entry = line.partition(":")
    RELEASED[module_name] += [entry] if entry else []


def instance_attributes(cls):
    """Return the names that a class declares, or assigns on self."""
    own = [base for base in cls.__mro__ if base.__module__.startswith(("aiconform.", "fixtures.", "steps."))]
    sources = (inspect.getsource(base) for base in own if base.__module__ != "aiconform._deprecation")
    nodes = [node for source in sources for node in ast.walk(ast.parse(textwrap.dedent(source)))]
    assigned = {node.attr for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)}
    return assigned | {name for base in own for name in inspect.get_annotations(base)}


def lost_parameters(key, function, released):
    """Return the released parameters that are gone, or are no longer in their position."""
    now = [name for name in inspect.signature(function).parameters if name not in ("self", "cls")]
    positional, _, keywords = (re.findall(r"\w+", part) for part in released.partition("*"))
    lost = [name for name in keywords if MOVED.get(f"{key}({name})", name) not in now]
    return lost + [name for at, name in enumerate(positional) if [MOVED.get(f"{key}({name})", name)] != now[at:][:1]]


def problem_with(module, entry):
    path, is_callable, parameters = entry.partition("(")
    top, _, member = path.partition(".")
    key = f"{module.__name__}:{path}"
    if not hasattr(module, top):
        return "is gone"
    found = getattr(module, top)
    if member:
        found = found.__base__ if found.__module__ == "aiconform._deprecation" else found
        first, dot, _ = MOVED.get(key, member).partition(".")
        name = member if first == "aiconform" else first
        if not hasattr(found, name) and name not in instance_attributes(found):
            return "is gone"
        if dot and first != "aiconform":  # reached through an attribute, which only an instance has
            return None
        found = getattr(found, name, None)
    # A step's parameters name fixtures, and pytest-bdd supplies them.
    is_step = module.__name__.startswith("steps.") and MOVED.get(key, "").partition(":")[0] != "aiconform._adapters"
    if is_callable and not is_step and (lost := lost_parameters(key, found, parameters)):
        return f"has lost {lost}"
    return None


@pytest.mark.parametrize("package", ["aiconform", "fixtures", "steps"])
def test_every_released_name_is_in_its_old_place(package):
    problems = []
    for name in (name for name in RELEASED if name.partition(".")[0] == package):
        if name.startswith("aiconform.lab.standins."):  # programs that can be imported only in a pod of the lab
            continue
        module = importlib.import_module(name)
        problems += [f"{name}:{entry} {found}" for entry in RELEASED[name] if (found := problem_with(module, entry))]
    assert problems == [], "add them to aiconform/_moved.py"


def test_the_check_sees_a_lost_name_member_or_parameter():
    module = importlib.import_module("aiconform.errors")
    for entry in ("Nothing", "Violation.nothing", "remedy_of(exception)"):
        assert problem_with(module, entry)


def test_every_old_name_warns_and_says_what_to_use():
    for key in (key for key in MOVED if key.partition(":")[2].isidentifier()):
        module, name = key.split(":")
        module = importlib.import_module(module)
        with pytest.warns(DeprecationWarning, match=rf"{name} is deprecated; (use|see) \w"):
            successor = module.__getattr__(name)
        assert vars(module).get(name, successor) is successor, f"{key} now means something else"


def test_old_imports_work_in_a_new_process_and_the_warning_points_at_the_caller(tmp_path):
    program = """
        from steps.secure_accelerator_access import hold_all
        from aiconform import config_file
        from aiconform.providers.kubeflow.search import check_best
        from aiconform.providers.scaling import adapter
        from aiconform.providers.split import *
        import aiconform.providers.dra
        print(config_file.load(None).namespace, bounds(100, 0.5)[0], aiconform.providers.dra.GROUP)
    """
    (tmp_path / "old.py").write_text(textwrap.dedent(program))
    done = subprocess.run(
        [sys.executable, tmp_path / "old.py"], env={"PYTHONPATH": ROOT}, capture_output=True, text=True, check=False
    )
    assert done.stdout == "None 28 resource.k8s.io\n", done.stderr
    assert (
        "old.py:8: DeprecationWarning: aiconform.config_file.load is deprecated; use aiconform.config." in done.stderr
    )


def test_a_name_that_never_existed_is_still_an_error():
    with pytest.raises(ImportError):
        from aiconform.providers.holders import Nothing  # noqa: F401
    with pytest.raises(ImportError):
        importlib.import_module("aiconform.providers.nothing")


def test_no_source_file_imports_an_old_name():
    paths = [path for folder in ("src", "steps", "fixtures", "tests") for path in (ROOT / folder).rglob("*.py")]
    old = [
        f"{path.name}: {node.module}.{alias.name}"
        for path in paths
        if path.name != "test_moved.py"
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if {node.module, f"{node.module}.{alias.name}", f"{node.module}:{alias.name}"} & MOVED.keys()
    ]
    assert old == []


def test_a_scenario_written_against_the_release_gives_the_same_verdict(fake):
    from aiconform.providers.bystanders import PLAIN, Attempt
    from aiconform.providers.pools import Mode

    def old_step(accelerators):
        holders = accelerators.lease(Mode.PLUGIN, count=1)
        holders.workspace.ensure_namespace()
        holder = holders.start("holder")
        assert len(holders.control(holder=holder).nodes) == 1
        assert holders.workspace.glance(holder.pod)
        attempt = Attempt(holders.probes, holders.pool, trick=PLAIN, name="bystander")
        assert attempt.pod, "the old constructor created the pod"
        attempt.judge()

    fake.add_node("gpu-1", gpus=2)
    with warnings.catch_warnings(record=True, action="always") as caught:
        fake.judge(old_step).assert_passed()
    assert any("Workspace.ensure_namespace is deprecated" in str(warning.message) for warning in caught)


def test_a_subclass_written_against_the_release_still_overrides_and_calls_super():
    from aiconform.providers.gang.base import GangScheduler

    class Mine(GangScheduler):
        NAME = "mine"
        borrowed_queue = "ours"

        def enrol(self, name, size):
            return {"gang": name}

        def holding(self, pool, leased):
            return super().holding(pool, leased) - 1

        def why_waiting(self, name, pods):
            return None

    mine = Mine(None)
    assert mine.create_pod_group("red", 2) == mine.enrol("red", 2) == {"gang": "red"}
    assert (mine.workers_with_accelerator(None, 8), mine.existing_queue) == (1, "ours")


def test_old_keywords_fields_and_config_attributes_work():
    from aiconform.config import Config
    from aiconform.providers.sightings import Sighting

    sighting = Sighting(who="a pod", nodes=[{"path": "/dev/a", "state": "open"}])
    assert sighting.nodes == sighting.reachable == sighting.device_files
    products = Config(products={"kueue": {"queue": "ours"}}).products
    assert (products.kueue.queue, products.training_operator.pod_labels) == ("ours", {})
