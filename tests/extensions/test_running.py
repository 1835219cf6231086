"""Extensions in whole runs, with the real pytest and its workers, against the loopback server."""

import re

import pytest
from junitparser import JUnitXml

from aiconform.framework.labels import RUN_LABEL
from aiconform.runner.extensions.files import Files
from tests.extensions.support import FEATURE, PROVIDER, STEPS, load, write
from tests.extensions.test_loading import MANUAL
from tests.in_process import invoke
from tests.mishaps import runs
from tests.mishaps.server import FIXED, NAMESPACES, Server

ENDINGS = {
    "passes": ("workspace.observe(helpers.WORDS)", "passed", ""),
    "requires": ("require(False, 'too slow', remedy='Hurry.')", "failed", "^too slow$"),
    "asserts": ("assert 1 > 2", "failed", r"^steps/own.py, line \d+: assert 1 > 2$"),
    "asserts why": ("assert False, 'too few'", "failed", "^too few$"),
    "fails": ("pytest.fail('no')", "failed", "^no$"),
    "skips": ("pytest.skip('not here')", "skipped", "^not here$"),
    "xfails": ("pytest.xfail('later')", "inconclusive", "XFailed: later"),
    "gives up": ("raise Inconclusive('no quota')", "inconclusive", "^no quota$"),
    "has a bug": ("{}['a']", "inconclusive", r"^the extension own has a bug: steps/own.py, line \d+: KeyError: 'a'"),
    "exits": ("raise SystemExit(0)", "inconclusive", "SystemExit"),
    "lacks a file": ("manifest('nothing')", "inconclusive", "there is no manifests/nothing.yaml"),
    "misspells a placeholder": ("manifest('a', sise=1)", "inconclusive", r"has \$size, and manifest\(\) got no value"),
    "gives a spare value": (
        "manifest('a', size=1, name='n')",
        "inconclusive",
        r"no key or value that is exactly \$name",
    ),
    "asserts in a library": ("unittest.TestCase().assertEqual(1, 2)", "failed", "^1 != 2$"),
    "returns False": ("return False", "inconclusive", "returned False, which decides nothing"),
    "swaps the arguments": ("require('must be ready', False)", "inconclusive", "takes the condition first"),
    "requires a generator": ("require((False for _ in 'a'), 'no')", "inconclusive", "generator, which is always true"),
    "waits in vain": ("wait_for(workspace, 'it', lambda: 1 > 2, 0.01)", "inconclusive", "the check returned False"),
    "waits": ("assert wait_for(workspace, 'it', iter([None, 7]).__next__, 60) == 7", "passed", ""),
    "misses a deadline": ("require_within(workspace, 'it', lambda: None, 0.01)", "failed", "waiting for it"),
    "meets a deadline": ("assert require_within(workspace, 'it', iter([0, 7]).__next__, 60) == 7", "passed", ""),
    "fails after a yield": ("yield; assert False, 'a leak'", "failed", "^in teardown: a leak$"),
    "uses its fixture": ("assert request.getfixturevalue('answer') == 42", "passed", ""),
    "lacks a fixture": ("request.getfixturevalue('anser')", "inconclusive", "asks for the fixture 'anser'"),
    "imports from outside": ("from .. import outside", "inconclusive", "ImportError"),
    "gives a line as a command": ("run_command(None, 'a', 'ls -l')", "inconclusive", "must be a list of words"),
}
HELPERS = """
import pytest
from on_the_python_path import WORDS

@pytest.fixture
def answer():
    return 42
"""
# What would break every other scenario, if pytest took it as a plugin.
MEDDLING = """
import pytest

@pytest.fixture(autouse=True)
def everywhere():
    raise RuntimeError("the fixture ran")

def pytest_runtest_setup(item):
    raise RuntimeError("the hook ran")
"""


@pytest.fixture(scope="module")
def whole_run(tmp_path_factory):
    """One run with three extensions and a built-in scenario, in a namespace that is not deleted."""
    folder = tmp_path_factory.mktemp("run")
    feature = FEATURE[: FEATURE.index("  Scenario")]
    steps = "import pytest, unittest\nfrom aiconform.api import *\nfrom . import helpers\n"
    for name, (code, _, _) in ENDINGS.items():
        feature += f"  Scenario: It {name}\n    Then Acme's step {name}\n"
        steps += f'@then("Acme\'s step {name}")\ndef _(workspace, request):\n    {code}\n'
    own = {"features/own.feature": feature, "steps/own.py": steps, "steps/helpers.py": HELPERS}
    own |= {"manifests/a.yaml": "size: $size", "outside.py": ""}
    (folder / "library").mkdir()
    (folder / "library/on_the_python_path.py").write_text("WORDS = 'all is well'")
    meddler = {"features/own.feature": FEATURE.replace("x-own", "x-meddler"), "steps/conftest.py": MEDDLING}
    manual = {
        "features/own.feature": re.search(r"```gherkin\n(.*?)```", MANUAL, re.DOTALL)[1],
        "steps/own.py": re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1],
        "manifests/claim.yaml": "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: d}, spec: {a: $size}}",
    }
    folders = [write(folder / "own", own), write(folder / "meddler", meddler), write(folder / "manual", manual)]
    with Server().serving() as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONOPTIMIZE", "1")
        patch.setenv("PYTHONPATH", str(folder / "library"))
        server._create(NAMESPACES, {"metadata": {"name": "mine", "labels": {RUN_LABEL: "other"}}})
        config = {"extensions": [each.name for each in folders], "namespace": "mine"}
        options = [*runs.STORES_A_CLAIM, "--scenario", "x-", "-j", "2"]
        result = runs.start(server.kubeconfig(folder / "kubeconfig"), *options, config=config).result(120)
        yield result, server, folders


@pytest.mark.parametrize("name", ENDINGS)
def test_a_step_ends_its_scenario_as_in_any_pytest_test(whole_run, name):
    _, outcome, reason = ENDINGS[name]
    scenario = whole_run[0].scenarios("x-own")[f"It {name}"]
    assert (scenario["outcome"], bool(re.search(reason, scenario["reason"]))) == (outcome, True), scenario["reason"]


def test_an_extension_s_fixtures_and_hooks_reach_no_other_scenario(whole_run):
    result, server, _ = whole_run
    assert [scenario["outcome"] for scenario in result.requirement("dra_support")["scenarios"]] == ["passed"]
    assert any(request.method == "POST" and "resourceclaims" in request.path for request in server.requests)
    assert "RuntimeError: the fixture ran" in result.requirement("x-meddler")["reason"]


def test_own_checks_are_in_the_reports_with_their_digests(whole_run):
    result, _, folders = whole_run
    assert (result.status, result.verdicts()["x-own"]) == (1, "failed"), result.output
    listed = {each["name"]: (each["digest"], each["requirements"]) for each in result.report["extensions"]}
    ids = ["x-own", "x-meddler", "x-default-storage"]
    assert listed == {
        folder.name: (Files.read(folder).digest, [name]) for folder, name in zip(folders, ids, strict=True)
    }
    assert result.report["config"]["extensions"] == ["own", "meddler", "manual"]
    assert "all is well" in (result.folder / "x-own/evidence.md").read_text()
    cases = {case.name for suite in JUnitXml.fromfile(str(result.folder / "x-own/junit.xml")) for case in suite}
    assert cases == {f"x-own/It {name}" for name in ENDINGS}
    assert not [path for folder in folders for path in folder.rglob("__pycache__")]


def test_the_manual_s_check_can_fail_and_its_object_is_deleted(whole_run):
    result, server, _ = whole_run
    assert "storage class is None, not acme-fast" in result.requirement("x-default-storage")["reason"]
    (created,) = [r.body for r in server.requests if r.method == "POST" and r.path.endswith("persistentvolumeclaims")]
    assert (created["spec"], list(created["metadata"]["labels"].values())) == ({"a": "1Gi"}, [result.report["runId"]])
    assert not [path for path in server.objects if "persistentvolumeclaims" in path]


def test_an_earlier_result_of_an_own_check_does_not_stay_in_the_folder(whole_run, kubeconfig):
    invoke("report", whole_run[0].folder, "-o", kubeconfig.with_name("out"), check=True)
    result = runs.run(kubeconfig, *runs.WAIVED, config=runs.WAIVER)
    assert (result.report["extensions"], list(result.folder.glob("x-*"))) == ([], [])


def test_an_extension_that_changes_after_it_was_loaded_does_not_run(kubeconfig, tmp_path):
    load(tmp_path, write(tmp_path / "own", {"steps/own.py": STEPS.replace("pass", "assert False")}))
    write(tmp_path / "own")
    result = runs.run(kubeconfig, "-r", "x-own", config={"extensions": ["own"]})
    assert result.verdicts() == {"x-own": "inconclusive"}
    assert "the extension own changed after the run began" in result.requirement("x-own")["reason"]


def run_with_provider(kubeconfig, monkeypatch, methods):
    monkeypatch.setitem(FIXED, "/apis", {"groups": [{"name": "own.example", "versions": [{"version": "v1"}]}]})
    monkeypatch.setitem(FIXED, "/apis/own.example/v1", {"resources": [{"kind": "Gang", "name": "gangs"}]})
    write(kubeconfig.with_name("own"), {"providers/own.py": PROVIDER + methods})
    result = runs.run(kubeconfig, "--scenario", "A gang that has room starts", config={"extensions": ["own"]})
    (scenario,) = result.requirement("gang_scheduling")["scenarios"]
    assert (result.status, scenario["outcome"]) == (3, "inconclusive")
    return scenario


def test_a_provider_is_recorded_and_cannot_skip_a_scenario(kubeconfig, monkeypatch):
    methods = "    def __init__(self, workspace): pass\n    def require_api(self): raise api.Skip('not yet')"
    scenario = run_with_provider(kubeconfig, monkeypatch, methods)
    assert (scenario["product"], scenario["extensionProviders"]) == ("Own", ["Own"])
    assert "cannot skip or fail a scenario, but own/providers/own.py, line 14 says: not yet" in scenario["reason"]


def test_a_bug_in_a_provider_s_detection_still_gives_a_report(kubeconfig, monkeypatch):
    scenario = run_with_provider(kubeconfig, monkeypatch, "    @classmethod\n    def is_installed(cls, _): assert 0")
    assert "the extension own has a bug: providers/own.py, line 14: AssertionError" in scenario["reason"]


def test_doctor_takes_an_own_id(server, kubeconfig, tmp_path):
    server.decide = lambda request: request.path.endswith("reviews") and (201, {"status": {"allowed": True}})
    write(tmp_path / "own")
    (tmp_path / "c.yaml").write_text("extensions: [own]")
    done = invoke("doctor", "-r", "x-own", "--config", tmp_path / "c.yaml", "--kubeconfig", kubeconfig)
    assert re.search(r"x-own .*the extension own", done.stdout), done.stdout + done.stderr
