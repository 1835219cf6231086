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
}
# What would break the built-in scenario, or make it pass without a look at the cluster, if pytest took it as a plugin.
MEDDLING = """
import pytest

@pytest.fixture
def workspace():
    raise RuntimeError("another scenario got this fixture")

def pytest_runtest_setup(item):
    raise RuntimeError("the hook ran")
"""


@pytest.fixture(scope="module")
def whole_run(tmp_path_factory):
    """One run with three extensions and a built-in scenario, in a namespace that is not deleted."""
    folder = tmp_path_factory.mktemp("run")
    feature = FEATURE[: FEATURE.index("  Scenario")]
    steps = "import pytest\nfrom aiconform.api import *\nfrom . import helpers\n"
    for name, (code, _, _) in ENDINGS.items():
        feature += f"  Scenario: It {name}\n    Then Acme's step {name}\n"
        steps += f'@then("Acme\'s step {name}")\ndef _(workspace):\n    {code}\n'
    own = {"features/own.feature": feature, "steps/own.py": steps, "steps/helpers.py": "WORDS = 'all is well'"}
    meddler = {"features/own.feature": FEATURE.replace("x-own", "x-meddler"), "steps/conftest.py": MEDDLING}
    manual = {
        "features/own.feature": re.search(r"```gherkin\n(.*?)```", MANUAL, re.DOTALL)[1],
        "steps/own.py": re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1],
        "manifests/claim.yaml": "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: d}, spec: {a: $size}}",
    }
    folders = [write(folder / "own", own), write(folder / "meddler", meddler), write(folder / "manual", manual)]
    with Server().serving() as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONOPTIMIZE", "1")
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
    assert result.verdicts()["x-meddler"] == "passed"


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


def test_a_provider_is_tried_and_recorded_and_its_bug_fails_no_platform(server, kubeconfig, tmp_path, monkeypatch):
    monkeypatch.setitem(FIXED, "/apis", {"groups": [{"name": "own.example", "versions": [{"version": "v1"}]}]})
    monkeypatch.setitem(FIXED, "/apis/own.example/v1", {"resources": [{"kind": "Gang", "name": "gangs"}]})
    write(tmp_path / "own", {"providers/own.py": PROVIDER + "\n    def require_api(self):\n        assert False\n"})
    result = runs.run(kubeconfig, "--scenario", "A gang that has room starts", config={"extensions": ["own"]})
    (scenario,) = result.requirement("gang_scheduling")["scenarios"]
    assert (scenario["product"], scenario["extensionProviders"]) == ("Own", ["Own"])
    assert scenario["outcome"] == "inconclusive"
    assert "the extension own has a bug: providers/own.py, line 15: AssertionError" in scenario["reason"]


def test_doctor_takes_an_own_id(server, kubeconfig, tmp_path):
    server.decide = lambda request: request.path.endswith("reviews") and (201, {"status": {"allowed": True}})
    write(tmp_path / "own")
    (tmp_path / "c.yaml").write_text("extensions: [own]")
    done = invoke("doctor", "-r", "x-own", "--config", tmp_path / "c.yaml", "--kubeconfig", kubeconfig)
    assert re.search(r"x-own .*the extension own", done.stdout), done.stdout + done.stderr
