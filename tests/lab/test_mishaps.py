"""Things that happen around a run on a real cluster. tests/mishaps/ has those that need none."""

import json
import re
import signal
from pathlib import Path

import pytest
from junitparser import JUnitXml

from tests.lab.proxy import once, proxy
from tests.lab.scenarios import ACCESS, DRA_POD, RECONCILING, assert_inconclusive, assert_passed, scenario
from tests.support import eventually

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("quiet")]
RESOURCE = "aiconform.example/sim"


def test_two_runs_at_once_neither_fail_nor_sweep_each_other(lab):
    """The DRA devices are enough for both runs. Both want all of one node's devices of the plugin."""
    contended = f"{ACCESS}/Concurrent holders have distinct devices (device plugin)"
    options = {"scenarios": [DRA_POD, contended], "config": {"timeouts": {"grace": 3}}}
    runs = [lab.start(**options), lab.start(**options)]
    # Its scenarios go on in its child, but it cannot delete its namespace before the other run has swept.
    eventually(lambda: len(lab.our_namespaces()) == 2, every=0.05)
    runs[0].process.send_signal(signal.SIGSTOP)
    try:
        second = runs[1].result()
        namespaces = json.loads(lab.kubectl("get", "namespaces", "-l", "aiconform.io/run", "-o", "json"))["items"]
    finally:
        runs[0].process.send_signal(signal.SIGCONT)
    first = runs[0].result()

    active = [one["metadata"]["labels"]["aiconform.io/run"] for one in namespaces if one["status"]["phase"] == "Active"]
    assert active == [first.report["runId"]]
    for result in (first, second):
        assert_passed(result, DRA_POD)
        if (filled := scenario(result, contended))["outcome"] != "passed":
            assert filled["outcome"] == "inconclusive", result.output
            assert re.search("other workloads|is using the cluster too|came free", filled["reason"])


@pytest.fixture
def only_node(lab):
    """Leaves pods one node to go to, and yields a function that pulls its plug."""
    plug = Path(lab.status("kubeconfig")).with_name("spare-nodes") / "3"
    with lab.broken("autoscaler-never-shrinks"):
        plug.write_text("base")
        eventually(lambda: RESOURCE in lab.kubectl("get", "node", "node-3", "-o", "json", check=False))
        eventually(lambda: "Running" in lab.kubectl("get", "pods", "-A", "--field-selector=spec.nodeName=node-3"))
        lab.kubectl("cordon", "node-1", "node-2")
        yield plug.unlink
        plug.unlink(missing_ok=True)
        lab.kubectl("uncordon", "node-1", "node-2")
        lab.kubectl("delete", "node/node-3", "resourceslice/node-3", "--ignore-not-found")
        lab.kubectl("delete", "pods", "-A", "--field-selector=spec.nodeName=node-3", "--force")


def test_a_node_that_dies_under_its_probes(lab, tmp_path, only_node):
    """Its pods cannot be deleted, and it stays Ready for longer than the operator's deadline."""
    deleting = once(lambda request: request.method == "DELETE" and "/trainings/" in request.path, only_node)
    config = {"timeouts": {"reconcile": 4, "release": 1}}
    with proxy(lab, tmp_path, deleting) as (path, _):
        result = lab.run(scenarios=["Deleting a resource removes its children"], kubeconfig=path, config=config)
    assert_inconclusive(result, "node node-3 stopped answering, which may have caused this failure")


NOISE = r"""
import os, sys, time
for _ in range(4):
    os.write(1, os.urandom(2**19) + b"\n" + b"x" * 2**20 + b"\n")
os.write(1, b"\x1b]0;title\x07\x1b[2J\x00\xff\xed\xa0\x80]]></failure><script>```\n" * 50)
time.sleep(600)
"""


def test_a_workload_that_prints_megabytes_of_anything(lab):
    container = {"name": "probe", "image": "python:3.12-slim", "command": ["python3", "-c", NOISE]}
    container["args"] = "$command"  # a resource must be given the test program; this one never runs it
    pod = {"terminationGracePeriodSeconds": 1, "containers": [container]}
    config = {"operator": {"resource": {"spec": {"workers": 1, "pod": pod}}}, "timeouts": {"reconcile": 3}}
    result = lab.run(scenarios=[RECONCILING], config=config)
    assert "did not run the program that the resource" in result.requirement("robust_controller")["reason"]
    assert JUnitXml.fromfile(result.folder / "junit.xml").failures == 1
    for path in result.folder.rglob("*.*"):
        assert path.stat().st_size < 300_000
        assert not set(path.read_text("utf-8")) & set("\x00\x07\x1b")
    assert "<script>" not in (result.folder / "report.html").read_text()
    assert "\x1b" not in result.output
