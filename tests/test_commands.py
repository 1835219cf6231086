"""The command line, with no cluster."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
import time
import timeit
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml

from aiconform.checklist import CATEGORY_OF
from aiconform.errors import UsageError
from aiconform.kube.client import Cluster
from aiconform.lab import host
from aiconform.lab.faults import FAULTS
from tests.support import COMMAND, ROOT, aiconform, environment


def kubeconfig(path, server, user=None, name="mine"):
    document = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {"server": server}}],
        "users": [{"name": name, "user": user or {"token": "s3cret"}}],
    }
    path.write_text(yaml.safe_dump(document))
    return path


def assert_refused(folder, expected, *arguments):
    began = time.monotonic()
    done = aiconform(*arguments, env={"HOME": folder}, cwd=folder)
    said = done.stdout + done.stderr
    assert (done.returncode, expected in said) == (2, True), said
    assert len(said.splitlines()) <= 2
    assert "s3cret" not in said
    assert time.monotonic() - began < 15
    assert not (folder / "reports").exists()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["run"], "no kubeconfig at"),
        (["cleanup"], "no kubeconfig at"),
        (["run", "-r", "dra_suport"], "unknown requirement 'dra_suport'; did you mean 'dra_support'?"),
        (["run", "--skip", "x"], "unknown requirement 'x'"),
        (["run", "--checklist", "1.4"], "unknown checklist '1.4'; there are 1.33"),
        (["run", "--profile", "x"], "unknown profile 'x'"),
        (["run", "--config", "missing.yaml"], "cannot read the config missing.yaml"),
        (["run", "--config", "bad.yaml"], "unknown key 'timeout'"),
        (["run", "--kubeconfig", "broken"], "is not valid YAML"),
        (["run", "--kubeconfig", "bad.yaml"], "has no current context"),
        (["run", "--lab", "--context", "x"], "--lab uses the lab's own kubeconfig"),
        (["run", "--in-cluster"], "no kubeconfig at"),
        (["run", "--image", "x"], "--image is for --in-cluster"),
        (["run", "--sonobuoy"], "SONOBUOY_RESULTS_DIR"),
        (["doctor"], "no kubeconfig at"),
        (["setup"], "no kubeconfig at"),
        (["download"], "no kubeconfig at"),
        (["cleanup", "--all", "--run", "x"], "not both"),
        (["images", "--config", "bad.yaml"], "bad.yaml, line 1: unknown key 'timeout'"),
        (["lab", "fault", "on", "x"], "unknown fault 'x'"),
    ],
)
def test_bad_input_is_refused_in_a_line_or_two(tmp_path, arguments, expected):
    (tmp_path / "bad.yaml").write_text("timeout: 1")
    (tmp_path / "broken").write_text("token: [s3cret")
    assert_refused(tmp_path, expected, *arguments)


@pytest.mark.parametrize(("listens", "expected"), [(False, "Connection refused"), (True, "timed out")])
def test_a_server_that_refuses_or_never_answers(tmp_path, listens, expected):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listens:
            server.listen()
        path = kubeconfig(tmp_path / "k", f"https://127.0.0.1:{server.getsockname()[1]}")
        assert_refused(tmp_path, expected, "run", "--kubeconfig", path)
        assert_refused(tmp_path, expected, "doctor", "--kubeconfig", path)
        assert_refused(tmp_path, "no context 'other'", "run", "--kubeconfig", path, "--context", "other")


def test_a_server_that_is_not_kubernetes(tmp_path):
    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(b"<html>")

    with HTTPServer(("127.0.0.1", 0), Page) as server, contextlib.ExitStack() as stack:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        stack.callback(server.shutdown)
        path = kubeconfig(tmp_path / "k", f"http://127.0.0.1:{server.server_port}")
        assert_refused(tmp_path, "is not a Kubernetes API server", "run", "--kubeconfig", path)


def test_a_failed_credential_plugin_is_not_taken_for_anonymous(tmp_path):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": ["-c", "exit(1)"]}
    with socket.create_server(("127.0.0.1", 0)) as server:
        path = kubeconfig(tmp_path / "k", f"https://127.0.0.1:{server.getsockname()[1]}", {"exec": plugin})
        assert_refused(tmp_path, "the credentials of context 'mine' failed", "run", "--kubeconfig", path)


def test_the_first_kubeconfig_chooses_the_context(tmp_path, monkeypatch):
    paths = [kubeconfig(tmp_path / name, f"https://{name}.invalid", name=name) for name in "ab"]
    monkeypatch.setenv("KUBECONFIG", ":".join(map(str, paths)))
    assert Cluster.connect(None, retry_seconds=0).server == "https://a.invalid"


def test_list_shows_every_id_and_the_scenarios_of_the_features():
    as_json = json.loads(aiconform("list", "--format", "json", check=True).stdout)
    assert as_json == yaml.safe_load(aiconform("list", "--format", "yaml", check=True).stdout)
    listed = {entry["id"]: entry for entry in as_json["requirements"]}
    assert listed.keys() == CATEGORY_OF.keys()
    assert listed["dra_support"]["levels"] == {"1.33": "SHOULD", "1.34": "MUST", "1.35": "MUST"}
    assert "One holder too many waits (DRA)" in [s["name"] for s in listed["secure_accelerator_access"]["scenarios"]]
    table = aiconform("list", check=True).stdout
    assert [line.split()[0] for line in table.splitlines()[1:]] == list(CATEGORY_OF)


def cpu_seconds_of_children():
    """Unlike the wall clock, this does not depend on the tests that run at the same time."""
    times = os.times()
    return times.children_user + times.children_system


def test_help_is_quick_because_it_imports_little():
    done = aiconform("--help", env={"PYTHONPROFILEIMPORTTIME": 1}, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"kubernetes", "pydantic", "pytest", "yaml"}
    assert min(timeit.repeat(lambda: aiconform("--help"), timer=cpu_seconds_of_children, number=1, repeat=5)) < 0.5


def test_version():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert aiconform("--version", check=True).stdout == f"aiconform {declared}\n"


@pytest.mark.parametrize(("typed", "offered"), [("doc", "doctor"), ("run -r gang", "gang_scheduling")])
def test_bash_completes_commands_and_ids(typed, offered):
    script = f"""eval "$(aiconform --show-completion)"; COMP_WORDS=(aiconform {typed}); COMP_CWORD={len(typed.split())}
    _aiconform_completion aiconform; echo "${{COMPREPLY[@]}}" """
    env = environment(PATH=f"{Path(COMMAND).parent}:{os.environ['PATH']}")
    assert subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True).stdout.split() == [offered]


def test_images_follow_the_registry_unless_they_are_named(tmp_path):
    stock = aiconform("images", check=True).stdout.split()
    assert stock[:2] == ["python:3.12-slim", "rayproject/ray:2.52.0"]
    (tmp_path / "c").write_text("images: {registry: 'm.example:5000/a/'}\nproducts: {kuberay: {image: own/ray:1}}")
    pairs = aiconform("images", "--config", tmp_path / "c", "--format", "pairs", check=True).stdout.splitlines()
    assert [pair.split() for pair in pairs] == [
        [source, "own/ray:1" if "ray" in source else f"m.example:5000/a/{source}"] for source in stock
    ]


def test_the_add_ons_for_kind_go_on_no_other_cluster_unasked(tmp_path):
    options = ("--kubeconfig", kubeconfig(tmp_path / "k", "https://127.0.0.1:1"), "--image=i", "--write-config=c")
    assert_refused(tmp_path, "mine is not a kind context", "lab", "addons", *options)


def test_lab_faults_prints_name_and_requirement():
    lines = aiconform("lab", "faults", check=True).stdout.splitlines()
    assert [line.split()[:2] for line in lines] == [[fault.name, fault.requirement] for fault in FAULTS.values()]


@pytest.mark.parametrize(
    ("system", "machine", "user", "expected"),
    [("Darwin", "arm64", 0, "Darwin on arm64"), ("Linux", "aarch64", 0, "x86-64"), ("Linux", "x86_64", 1000, "root")],
)
def test_where_the_lab_cannot_run_it_points_to_make_run(monkeypatch, system, machine, user, expected):
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("platform.machine", lambda: machine)
    monkeypatch.setattr("os.geteuid", lambda: user)
    with pytest.raises(UsageError, match=f"(?s){expected}.*make run"):
        host.check()


def test_the_scenarios_page_is_what_the_features_and_faults_give():
    page = aiconform("list", "--format", "markdown", check=True).stdout
    assert all(f"`{name}`" in page for name in FAULTS)
    assert (ROOT / "docs/reference/scenarios.md").read_text() == page, "run `make docs`"
