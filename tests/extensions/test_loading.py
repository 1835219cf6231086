"""What loads, what is refused, and what follows from a loaded extension without a run."""

import json
import os
import re
import subprocess

import pytest

from aiconform import api, rbac
from aiconform.checks.registry import REQUIREMENTS
from aiconform.config import Config, loader
from aiconform.doctor.snapshot import settings
from aiconform.errors import UsageError
from aiconform.runner import recorded_config
from aiconform.runner.extensions import loading
from aiconform.runner.extensions.files import Files
from aiconform.runner.selection import Request
from tests.extensions.support import EXAMPLE, FEATURE, PROVIDER, STEPS, config_file, load, write
from tests.in_process import invoke
from tests.support import ROOT

MANUAL = (ROOT / "docs/extensions.md").read_text()
F = "features/own.feature"
S = "steps/own.py"
P = "providers/own.py"


def step(decorator):
    return {"steps/more.py": f"from aiconform.api import *\n@{decorator}\ndef more(): pass"}


def fixture(name, options=""):
    return {"steps/more.py": f"import pytest\n@pytest.fixture({options})\ndef {name}(): pass"}


OUTLINE = "  Scenario Outline: Size <n>\n    Then Acme's thing works\n    Examples:\n| n |\n| {} |\n"
REFUSED = [
    ({F: FEATURE.replace("x-own", "gang_scheduling")}, "own.feature: .*The id must start with x-"),
    ({F: FEATURE.replace("x-own", "x-../up")}, "The id must start with x-"),
    ({F: FEATURE.replace("x-own", "x-own @requirement:dra_support")}, "exactly one tag"),
    ({F: FEATURE.replace("@requirement:x-own", "")}, "exactly one tag such as @requirement:x-my-check"),
    ({F: FEATURE.replace("  Scen", "  @requirement:dra_support\n  Scen")}, "'One' has the tag @requirement:dra_supp"),
    ({F: FEATURE.replace("  Scen", "  @baseline\n  Scen")}, "may have only @advisory"),
    ({F: "@skip " + FEATURE}, "unknown tag @skip"),
    ({F: FEATURE + "    And it sings\n"}, "own.feature: the step 'it sings' is unbound"),
    ({F: FEATURE + "  Scenario: One\n    Then Acme's thing works\n"}, "2 scenarios are named 'One'"),
    ({F: FEATURE + "  Scenario: Two\n"}, "'Two' has no steps"),
    ({F: FEATURE + "nonsense"}, r"own.feature: .*\(5:1\)"),
    ({F: FEATURE.encode("utf-16")}, "own.feature: it is not UTF-8 text"),
    ({"features/again.feature": FEATURE}, "2 features have the id x-own"),
    ({F: None}, "it has no .feature file under features/, and no provider"),
    (step("when('a pod requests one accelerator')"), "would replace the built-in step 'a pod requests one acc"),
    (step("when(parsers.parse('a pod requests {what}'))"), "would replace the built-in step 'a pod requests"),
    (step("then(parsers.re('Acme.*'))"), "is ambiguous"),
    ({S: STEPS.replace("def ", "async def ")}, "is async, so its body would never run"),
    ({S: STEPS.replace("pass", "assert (False, 'why')")}, "line 5: SyntaxError: assertion is always true"),
    ({"steps/again.py": STEPS}, "the step .Acme's thing works. is defined twice"),
    (fixture("n", "params=[1, 2]"), "the fixture 'n' has params"),
    (fixture("n", "scope='session'"), "the fixture 'n' has a scope"),
    (fixture("cluster"), "the fixture 'cluster' would replace a built-in one"),
    ({F: FEATURE.replace("Own\n", "Own\n  Senario: Lost\n    Then it fails\n")}, "'Then it fails' is read as part of"),
    ({F: FEATURE.replace("One\n", "One\n    Thne it fails\n")}, "'Thne it fails' is read as a description"),
    ({F: FEATURE + OUTLINE.format(1) + OUTLINE.format(2)}, "2 scenarios are named 'Size <n>'"),
    ({F: FEATURE + OUTLINE.format("1 |\n| 2").replace(" <n>", "")}, "The title of an outline needs a <column>"),
    ({"feature/lost.feature": FEATURE}, "feature would not be read. Such files belong in features/"),
    ({"lost.feature": FEATURE}, "lost.feature would not be read"),
    ({"features/lost.Feature": FEATURE}, "must end in .feature"),
    ({S: STEPS + "PERMISSIONS = cluster_wide('', 'nodes', 'get')"}, "must have lists of verbs"),
    ({P: PROVIDER + "    PERMISSIONS = [api.in_namespace('a', 'b', api.READ)]"}, "PERMISSIONS in Own must be like"),
    ({P: PROVIDER + "    CLUSTER_KINDS = ('a.example', 'Queue')"}, "needs CLUSTER_KINDS to be a list of pairs"),
    ({P: PROVIDER.replace("GangScheduler", "Operator")}, "needs a POD_SELECTOR"),
    ({P: PROVIDER.replace("GangScheduler", "Operator") + "    POD_SELECTOR = 'a=b'"}, "needs a CHILD_LABEL"),
    ({S: STEPS + "def broken(:"}, "steps/own.py, line 6: SyntaxError"),
    ({S: STEPS + "import no_such_library"}, "steps/own.py, line 6: ModuleNotFoundError"),
    ({S: STEPS + "raise SystemExit(0)"}, "line 6: SystemExit"),
    ({S: STEPS + "manifest('a')"}, r"call manifest\(\) inside a step"),
    ({S: STEPS + "from .. import lib", "lib.py": ""}, "ImportError.*Keep your own modules in steps/"),
    ({S: STEPS + "PERMISSIONS = ['pods']"}, "PERMISSIONS in steps.own must be like"),
    ({"manifests/a.yaml": "a: [b"}, r"manifest .*a.yaml, line \d"),
    ({"manifests/a.yaml": "- a"}, "manifests/a.yaml: expected keys and values"),
    ({"manifests/a.bin": bytes(600_000), "manifests/b.bin": bytes(600_000)}, "add up to more than 1 MB"),
    ({P: PROVIDER.replace('"x-own"', '"kueue"')}, "the provider Own needs a KEY such as x-acme"),
    ({P: PROVIDER.replace('"Own"', '"kueue"')}, "has the KEY or the NAME of Kueue, which it cannot replace"),
    ({P: PROVIDER.replace('NAME = "Own"', "")}, "needs a NAME"),
    ({P: PROVIDER.replace('("v1",)', '("v1")')}, "needs an API"),
    ({P: PROVIDER.replace("why_waiting", "why")}, "lacks the methods why_waiting"),
    ({P: PROVIDER.replace("GangScheduler", "GangScheduler.__base__")}, "must extend one of GangScheduler"),
]


@pytest.mark.parametrize(("files", "expected"), REFUSED, ids=[expected for _, expected in REFUSED])
def test_a_bad_extension_is_refused_with_its_cause(tmp_path, files, expected):
    before = dict(REQUIREMENTS)
    with pytest.raises(UsageError, match=expected) as refusal:
        load(tmp_path, write(tmp_path / "own", files))
    assert str(tmp_path / "own") in str(refusal.value)
    assert before == REQUIREMENTS


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("[nowhere]", "nowhere: No such file or directory"),
        ("[c.yaml]", "Not a directory"),
        ("own", "line 1: extensions: .*valid list"),
        ("['']", "line 1: extensions.0: expected the path of a folder"),
        ("[{a: b}]", "line 1: extensions.0: .*not a valid path"),
    ],
)
def test_a_bad_entry_in_the_config_is_refused(tmp_path, value, expected):
    (tmp_path / "c.yaml").write_text(f"extensions: {value}")
    with pytest.raises(UsageError, match=expected):
        loader.load(tmp_path / "c.yaml")


def test_a_loop_of_links_and_a_pipe_are_refused_at_once(tmp_path):
    folder = write(tmp_path / "own")
    os.mkfifo(folder / "steps/pipe.py")
    with pytest.raises(UsageError, match=r"steps/pipe.py is a broken link, or not a regular file"):
        Files.read(folder)
    (folder / "steps/pipe.py").unlink()
    (folder / "steps/loop").symlink_to(folder / "steps")
    with pytest.raises(UsageError, match="is a broken link"):
        Files.read(folder)


def test_two_extensions_cannot_share_a_name_or_an_id(tmp_path):
    first = write(tmp_path / "a/own")
    assert len(loading.load(load(tmp_path, first, f"{first}/", tmp_path / "a/../a/own").extensions)) == 1
    with pytest.raises(UsageError, match="has the same name"):
        load(tmp_path, first, write(tmp_path / "b/own"))
    with pytest.raises(UsageError, match="has the id x-own too"):
        load(tmp_path, first, write(tmp_path / "other"))


def test_a_path_starts_at_the_file_that_has_it_and_is_not_recorded(tmp_path):
    write(tmp_path / "fleet/own checks.v2", {F: "\ufeff" + FEATURE.replace("\n", "\r\n")})
    (tmp_path / "fleet/base.yaml").write_text("extensions: [./own checks.v2/]")
    (tmp_path / "flavour.yaml").write_text("namespace: a")
    config = loader.load([tmp_path / "fleet/base.yaml", tmp_path / "flavour.yaml"])
    assert config.extensions == [tmp_path / "fleet/own checks.v2"]
    assert recorded_config.recorded(config)["extensions"] == ["own checks.v2"]


def test_nothing_loads_unless_it_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "extensions/own").parents[1])
    assert "x-own" not in invoke("list", check=True).stdout
    refused = invoke("run", "-r", "x-own")
    assert (refused.returncode, "under `extensions` in the config" in refused.stderr) == (2, True)
    listed = invoke("list", "--format=json", "--config", config_file(tmp_path, "extensions/own"), check=True)
    last = json.loads(listed.stdout)["requirements"][-1]
    assert (last["id"], last["category"], last["scenarios"][0]["name"]) == ("x-own", "extensions", "One")


def test_the_digest_is_the_manual_s_and_follows_every_file(tmp_path):
    changes = [{}, {S: STEPS + "#"}, {S: None, "steps/renamed.py": STEPS}, {"manifests/deep/a.txt": "a"}]
    assert len({Files.read(write(tmp_path / str(n), files)).digest for n, files in enumerate(changes)}) == 4
    ignored = {"kubeconfig": "a", "steps/.own.py.swp": "a", "steps/__pycache__/own.pyc": "a"}
    assert Files.read(write(tmp_path / "same", ignored)).digest == Files.read(tmp_path / "0").digest
    folder = write(tmp_path / "whole", ignored | {P: PROVIDER, "manifests/a b.yaml": "a: b", "steps/own.py~": "a"})
    command = re.search(r"cd acme && (.*?)```", MANUAL, re.DOTALL)[1]
    printed = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True, check=True).stdout
    assert Files.read(folder).digest == f"sha256:{printed.split()[0]}"


def selected(ids=(), skip=(), everything=False, profile=None):
    chosen = Request(ids, skip, "1.37", everything, profile, {}).select("1.37")
    return {entry.id: entry.deciding for entry in chosen if entry.id.startswith("x-")}


def test_own_checks_run_by_default_and_decide_if_tagged_or_named(tmp_path):
    load(tmp_path, write(tmp_path / "own"), EXAMPLE)
    assert selected() == selected(everything=True) == {"x-own": False, "x-shared-memory": True}
    assert selected(profile="extensions") == {"x-own": True, "x-shared-memory": True}
    assert selected(ids=["x-own"]) == {"x-own": True}
    assert selected(skip=["x-shared-memory"]) == {"x-own": False}
    assert selected(ids=["dra_support"]) == {}


def test_permissions_follow_the_manifests_and_the_declarations(tmp_path, fake):
    fake.cluster.serve("own.example/v1", "Pool", namespaced=False, plural="pools")
    files = {
        "manifests/pool.yaml": "{apiVersion: own.example/v1, kind: Pool, metadata: {name: $name}}",
        "manifests/claim.yaml": "{apiVersion: v1, kind: PersistentVolumeClaim}",
        "manifests/part.yaml": "spec: {}",
        S: STEPS + re.search(r"\nPERMISSIONS = .*", MANUAL)[0].replace("api.", ""),
        "steps/more.py": """
            from aiconform.api import *
            PERMISSIONS = [*cluster_wide("no.example", "things", MANAGE), *in_namespace("", "pods/exec", ["create"])]
        """,
    }
    fake.cluster.serve("storage.k8s.io/v1", "StorageClass", namespaced=False, plural="storageclasses")
    config = load(tmp_path, write(tmp_path / "own", files))
    own = {(p.resource, p.in_namespace) for p in rbac.needed(fake.cluster, config) if "x-own" in p.requirements}
    assert own == {("pools", False), ("persistentvolumeclaims", True), ("storageclasses", False), ("pods/exec", True)}
    cleaned_up = {permission.resource for permission in rbac.described(fake.cluster, config)}
    assert cleaned_up == {"pools", "persistentvolumeclaims"}


def test_a_check_holds_accelerators_only_if_its_steps_ask_for_them(tmp_path):
    through_fixture = (
        STEPS.replace("works()", "works(lease)") + "import pytest\n@pytest.fixture\ndef lease(accelerators): pass"
    )
    other = {F: FEATURE.replace("x-own", "x-other"), S: through_fixture}
    load(tmp_path, write(tmp_path / "own"), write(tmp_path / "other", other))
    assert [REQUIREMENTS[name].holds_accelerators for name in ("x-own", "x-other")] == [False, True]


def test_a_provider_gets_its_config_keys_and_only_the_requirements_of_its_kind(tmp_path):
    settings = "class Settings(api.ProviderSettings):\n        queue_name: str = ''\n    API"
    scaler = "from aiconform import api\nclass S(api.Scaler):\n KEY='x-s'; NAME='S'; API=('s','S',['v1']); attach=print"
    folder = write(tmp_path / "own", {P: PROVIDER.replace("API", settings), "providers/scaler.py": scaler})
    config = load(tmp_path, folder, more="use: {gang: x-own}\nproducts: {x-own: {queueName: ours}}")
    users = {p.KEY: (name, p) for name, r in REQUIREMENTS.items() for p in r.providers if p.IS_FROM_EXTENSION}
    assert {key: name for key, (name, _) in users.items()} == {"x-own": "gang_scheduling", "x-s": "pod_autoscaling"}
    assert users["x-own"][1].Settings.read(config, "x-own").queue_name == "ours"
    with pytest.raises(UsageError, match=r"line 2: products.x-own: unknown key 'queue'"):
        load(tmp_path, folder, more="products: {x-own: {queue: ours}}")


def test_a_snapshot_neither_stores_nor_loads_an_extension(tmp_path):
    more = "use: {gang: x-acme, operator: kuberay}\nnotApplicable: {x-shared-memory: none}"
    stored = settings.stored(load(tmp_path, EXAMPLE, more=more))
    assert stored == {"use": {"operator": "kuberay"}, "notApplicable": {}}
    folder = write(tmp_path / "own", {S: f"open({str(tmp_path / 'ran')!r}, 'w')"})
    with pytest.raises(UsageError, match="extensions: a snapshot may not have this key"):
        settings.as_file({"extensions": [str(folder)]}, tmp_path)
    assert not (tmp_path / "ran").exists()
    assert Config().extensions == []


def test_the_manual_names_all_of_the_api_and_the_example_needs_no_more():
    table = MANUAL[MANUAL.index("## `aiconform.api`") : MANUAL.index("## Permissions")]
    assert [name for name in api.__all__ if not re.search(rf"`{name}[`(]", table)] == []
    imports = re.findall(r"^from (\S+) import (\w+)", "".join(p.read_text() for p in EXAMPLE.rglob("*.py")), re.M)
    assert {module if module != "aiconform" else f"aiconform.{name}" for module, name in imports} == {"aiconform.api"}
