"""The Sonobuoy plugin's definition, and its side of the protocol."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml

from aiconform.framework.journal import Entry
from aiconform.incluster import sonobuoy
from aiconform.report.model import Report, Scenario
from tests.support import ROOT, aiconform

REPORT = Report.model_validate_json((ROOT / "tests/report-v1.json").read_bytes())


def read(name):
    return yaml.safe_load((ROOT / "deploy" / name).read_text())


def test_the_plugin_names_this_releases_image():
    assert read("sonobuoy.yaml")["spec"]["image"] == aiconform("images", check=True).stdout.split()[-1]


def as_sonobuoy_shows(summary):
    """Its rule: any failed item fails the plugin, and all skipped is passed."""
    statuses = {item["status"] for item in summary["items"]}
    assert statuses <= {"passed", "failed", "skipped"}
    return "failed" if "failed" in statuses else "passed"


@pytest.mark.parametrize(
    ("verdicts", "exit_code", "shown"),
    [
        ([("passed", True), ("not-applicable", True), ("inconclusive", False), ("failed", False)], 0, "passed"),
        ([("passed", True), ("inconclusive", True)], 3, "failed"),
        ([("passed", True), ("not-offered", True)], 3, "failed"),
        ([("not-applicable", True)], 3, "failed"),
        ([("passed", True)], 3, "failed"),  # it was interrupted
        ([("failed", True)], 1, "failed"),
    ],
)
def test_sonobuoy_shows_a_pass_only_for_exit_status_0(verdicts, exit_code, shown):
    base = REPORT.requirements[0].model_dump()
    listed = [base | {"verdict": verdict, "deciding": deciding} for verdict, deciding in verdicts]
    report = Report.model_validate(REPORT.model_dump() | {"requirements": listed, "exitCode": exit_code})
    assert as_sonobuoy_shows(sonobuoy.summary(report)) == shown


def test_a_plugin_that_cannot_run_still_ends_with_failed_results(tmp_path):
    (tmp_path / "c").write_text("prob: {}")
    aiconform("run", "--sonobuoy", "--config", tmp_path / "c", env={"SONOBUOY_RESULTS_DIR": tmp_path}, check=True)
    summary = yaml.safe_load(Path((tmp_path / "done").read_text(), "sonobuoy_results.yaml").read_text())
    assert as_sonobuoy_shows(summary) == "failed"
    assert "unknown key 'prob'" in summary["items"][0]["details"]["reason"]


def test_progress_is_posted_when_it_changes_and_never_counts_anything_else_as_passed(tmp_path, monkeypatch):
    posts = []

    class Worker(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response_only(200)
            self.end_headers()

    ended = {
        ("r", o): Entry(scenario=Scenario(name=o, outcome=o), finished=True)
        for o in ("passed", "inconclusive", "skipped")
    }
    with HTTPServer(("127.0.0.1", 0), Worker) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("SONOBUOY_RESULTS_DIR", str(tmp_path))
        monkeypatch.setenv("SONOBUOY_PROGRESS_PORT", str(server.server_port))
        plugin = sonobuoy.Plugin()
        for _ in range(2):
            plugin.tell(ended | {("r", "later"): None})
        server.shutdown()
    plugin.tell(ended)  # with nobody listening
    update = {"msg": "3 of 4 scenarios done", "total": 3, "completed": 1, "failures": ["r/inconclusive"]}
    assert posts == [("/progress", update)]
