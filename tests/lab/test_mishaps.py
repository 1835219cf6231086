"""Things that happen around a run: to nodes, to devices, to its namespace and to its folder."""

import contextlib
import json
import subprocess
from pathlib import Path

import pytest
from junitparser import JUnitXml

from aiconform.config import Config
from aiconform.errors import Violation
from aiconform.journal import Journal
from aiconform.kube.client import Cluster
from aiconform.providers import aftermath
from aiconform.providers.workspace import Workspace
from aiconform.report.model import Scenario
from tests.lab.proxy import once, proxy
from tests.support import COMMAND, IDLE, environment, eventually

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("quiet")]
ACCESS, RESOURCE = "secure_accelerator_access", "aiconform.example/sim"


def outcomes(result):
    return {scenario["outcome"] for entry in result.report["requirements"] for scenario in entry["scenarios"]}


def test_two_runs_at_once_neither_fail_nor_sweep_each_other(lab):
    contended = ("dra_support", ACCESS, "gang_scheduling", "cluster_autoscaling", "accelerator_metrics")
    first = lab.start(*contended, "robust_controller", sweep=True)
    second = lab.start(*contended, sweep=True)
    eventually(lambda: len(lab.our_namespaces()) == 2)
    theirs = lab.our_namespaces()
    lab.run(IDLE, sweep=True)  # it has nothing to do but sweep
    assert lab.our_namespaces() == theirs
    assert "Terminating" not in lab.kubectl("get", *theirs)
    results = first.result(), second.result()
    for result in results:
        assert "failed" not in outcomes(result), result.output
    assert results[0].verdicts()["robust_controller"] == "passed"
    assert lab.our_namespaces() == []


@contextlib.contextmanager
def tenants(lab):
    """Yields functions that start, and that end, someone else's pod on each node."""

    def start(devices):
        for node in ("node-1", "node-2"):
            container = {"name": "c", "image": "python:3.12-slim", "resources": {"limits": {RESOURCE: devices}}}
            container["command"] = ["python3", "-c", "import signal; signal.pause()"]
            spec = {"nodeName": node, "terminationGracePeriodSeconds": 1, "containers": [container]}
            lab.apply(
                {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": node, "labels": {"tenant": "a"}}, "spec": spec}
            )

    def end():
        lab.kubectl("delete", "pods", "-l", "tenant")

    try:
        yield start, end
    finally:
        end()


def plugin_only(lab):
    """Or the run would turn to the DRA devices, which the tenants leave alone."""
    return {"accelerators": [lab.settings()["accelerators"][0] | {"dra": []}]}


def test_another_tenant_takes_the_accelerators(lab, tmp_path):
    config = plugin_only(lab) | {"timeouts": {"grace": 1, "gang": 4}}
    with (
        tenants(lab) as (start, _),
        proxy(lab, tmp_path, once(lambda r: r.creates("Pod"), lambda: start(3))) as (path, _),
    ):
        result = lab.run(ACCESS, "gang_scheduling", kubeconfig=path, config=config)
    assert (result.status, outcomes(result)) == (3, {"inconclusive", "skipped"}), result.output
    assert "other workloads took" in result.requirement(ACCESS)["reason"]


def test_another_tenant_frees_a_device_under_a_gang_that_should_wait(lab, tmp_path):
    with tenants(lab) as (start, end):
        start(1)
        controls = []

        def after_the_control(request):
            if request.creates("Pod", "loose"):
                controls.append(request.body["metadata"]["name"].split("-")[0])
            return bool(controls) and request.creates("Pod", f"{controls[0]}-gang")

        with proxy(lab, tmp_path, once(after_the_control, end)) as (path, _):
            result = lab.run("gang_scheduling", kubeconfig=path, config=plugin_only(lab) | {"gang": {"queue": False}})
    assert result.verdicts() == {"gang_scheduling": "inconclusive"}, result.output
    assert "came free, which may be why" in result.output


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
    deleting = once(lambda r: r.method == "DELETE" and "/trainings/" in r.path and is_last(r), only_node)

    def is_last(_):
        return any("the resource is deleted" in path.read_text() for path in tmp_path.glob("aiconform-*/*.journal"))

    config = {"timeouts": {"reconcile": 6, "podStart": 10, "release": 1, "api": 2, "metric": 6, "gang": 4}}
    with proxy(lab, tmp_path, deleting) as (path, _):
        result = lab.run(
            "robust_controller", "pod_autoscaling", kubeconfig=path, config=config, env={"TMPDIR": tmp_path}
        )
    assert "failed" not in outcomes(result), result.output
    assert set(result.verdicts().values()) == {"inconclusive"}
    assert "node node-3 stopped answering, which may be why" in result.output


def test_a_node_that_is_cordoned_or_has_left_excuses_what_did_not_happen(lab, tmp_path):
    def excuse(node):
        workspace.nodes = {"/api/v1/namespaces/default/pods/gone": node}
        return str(aftermath.excused(workspace, Violation("nothing came")))

    cluster = Cluster.connect(Path(lab.status("kubeconfig")), patience=10)
    workspace = Workspace(cluster, Config(), "run", "s", Journal(tmp_path / "journal", Scenario(name="s")))
    assert excuse("node-1") == "nothing came"
    assert excuse("node-9").startswith("node node-9 left the cluster")
    lab.kubectl("cordon", "node-1")
    try:
        assert excuse("node-1").startswith("node node-1 was cordoned")
    finally:
        lab.kubectl("uncordon", "node-1")


def test_a_node_whose_driver_has_published_only_some_slices_is_a_blind_spot(lab):
    pool = {"name": "late", "generation": 1, "resourceSliceCount": 2}
    spec = {"driver": "sim.aiconform.example", "nodeName": "node-2", "pool": pool, "devices": [{"name": "late"}]}
    lab.apply({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": {"name": "late"}, "spec": spec})
    try:
        result = lab.run(ACCESS, config={"accelerators": [lab.settings()["accelerators"][0] | {"resources": []}]})
    finally:
        lab.kubectl("delete", "resourceslice", "late")
    assert "failed" not in outcomes(result), result.output
    assert "node-2 has only some of its slices" in result.requirement(ACCESS)["reason"]


def test_a_namespace_that_will_not_go_is_named_with_the_cause(lab):
    run = lab.start("dra_support", config={"timeouts": {"sweep": 10}}, sweep=True)
    namespace = eventually(lab.our_namespaces)[0].partition("/")[2]
    metadata = {"name": "stuck", "namespace": namespace, "finalizers": ["example.com/never"]}
    lab.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    try:
        result = run.result()
    finally:
        lab.kubectl(
            "patch", "configmap", "stuck", "-n", namespace, "-p", json.dumps({"metadata": {"finalizers": None}})
        )
    assert (result.status, result.verdicts()) == (0, {"dra_support": "passed"})
    assert f"still terminating: {namespace}" in result.output
    assert "example.com/never" in result.output


@pytest.mark.parametrize(("options", "cause"), [("size=64k", "No space left"), ("ro", "Read-only")])
def test_a_folder_that_is_full_or_read_only_stops_the_run_before_it_starts(lab, tmp_path, options, cause):
    script = f'mount -t tmpfs -o {options} tmpfs "$1" && "$0" run --lab -o "$1"'
    command = ["unshare", "--mount", "sh", "-c", script, COMMAND, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, env=environment(**lab.env))
    assert (done.returncode, done.stdout) == (2, "")
    assert f"cannot write reports to {tmp_path}: {cause}" in done.stderr
    assert lab.our_namespaces() == []


def test_a_folder_that_fills_up_during_the_run_loses_nothing(lab, tmp_path):
    run = lab.start("dra_support", env={"TMPDIR": tmp_path})
    eventually(lab.our_namespaces)
    (run.folder / "report.json").symlink_to("/dev/full")
    result = run.result()
    (result.folder,) = tmp_path.glob("aiconform-report-*")
    assert (result.status, result.verdicts()) == (2, {"dra_support": "passed"})
    assert f"so they are in {result.folder}" in result.output


NOISE = r"""
import os, sys, time
for _ in range(4):
    os.write(1, os.urandom(2**19) + b"\n" + b"x" * 2**20 + b"\n")
os.write(1, b"\x1b]0;title\x07\x1b[2J\x00\xff\xed\xa0\x80]]></failure><script>```\n" * 50)
time.sleep(600)
"""


def test_a_workload_that_prints_megabytes_of_anything(lab):
    container = {"name": "probe", "image": "python:3.12-slim", "command": ["python3", "-c", NOISE]}
    pod = {"terminationGracePeriodSeconds": 1, "containers": [container]}
    result = lab.run(
        "robust_controller", config={"operator": {"resource": {"spec": {"pod": pod}}}, "timeouts": {"reconcile": 5}}
    )
    assert "lacks this run's nonce" in result.requirement("robust_controller")["reason"]
    assert JUnitXml.fromfile(result.folder / "junit.xml").failures == 3
    for path in result.folder.rglob("*.*"):
        assert path.stat().st_size < 300_000
        assert not set(path.read_text("utf-8")) & set("\x00\x07\x1b")
    assert "<script>" not in (result.folder / "report.html").read_text()
    assert "\x1b" not in result.output
