"""Runs that are interrupted or killed, in whole or in part."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from aiconform.checklist import LEVELS
from tests.lab.proxy import HANG, proxy
from tests.support import COMMAND, IDLE, Running, aiconform, environment, eventually

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("quiet")]
ACCESS = "secure_accelerator_access"
WITH_A_ROLE = {"monitoring": {"objects": [{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}]}}


def children(pid):
    found = []
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):  # it has ended
            found += map(int, (thread / "children").read_text().split())
    return found


def handles_sighup(pid):
    """Python itself handles SIGINT. This shows that the command has taken its signals over."""
    mask = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("SigCgt"))
    return int(mask.split()[1], 16) & 1


def interrupt(run, number, ids):
    run.process.send_signal(number)
    result = run.result(seconds=30)
    assert (result.status, result.report["exitCode"], result.report["interrupted"]) == (3, 3, True), result.output
    assert result.verdicts().keys() == set(ids)
    assert set(result.verdicts().values()) <= {"passed", "inconclusive"}
    wanted = ["report.html", "junit.xml", *(f"{name}/{file}" for name in ids for file in ("junit.xml", "evidence.md"))]
    assert all((result.folder / name).stat().st_size for name in wanted)
    return result


@pytest.mark.parametrize(
    ("number", "has_come"),
    [
        pytest.param(signal.SIGTERM, lambda lab, run: handles_sighup(run.process.pid), id="before it connects"),
        pytest.param(signal.SIGINT, lambda lab, run: children(run.process.pid), id="as pytest starts"),
        pytest.param(signal.SIGTERM, lambda lab, run: lab.our_namespaces(), id="at the first object"),
        pytest.param(signal.SIGINT, lambda lab, run: lab.our_pods().count("Running") > 8, id="in full flight"),
    ],
)
def test_a_signal_at_any_moment_gives_reports_and_leaves_nothing(lab, number, has_come):
    run = lab.start(sweep=True)
    eventually(lambda: has_come(lab, run), every=0.02)
    result = interrupt(run, number, LEVELS["1.34"])
    assert "interrupted" in result.requirement(ACCESS)["reason"]
    assert lab.our_namespaces() == []


def test_a_signal_during_the_sweep_keeps_the_verdicts_and_lets_it_finish(lab):
    run = lab.start("dra_support", sweep=True)
    eventually((run.folder / "report.html").exists)
    assert interrupt(run, signal.SIGTERM, ["dra_support"]).verdicts() == {"dra_support": "passed"}
    assert lab.our_namespaces() == []


def test_a_signal_while_the_server_hangs(lab, tmp_path):
    with proxy(lab, tmp_path, lambda r: None if r.path in ("/api", "/version") else HANG) as (kubeconfig, requests):
        run = lab.start(kubeconfig=kubeconfig, sweep=True)
        eventually(lambda: len(requests) > 2)
        assert "Could not clean up" in interrupt(run, signal.SIGINT, LEVELS["1.34"]).output


def test_a_second_signal_ends_it_at_once(lab, tmp_path):
    with proxy(lab, tmp_path, lambda r: None if r.path in ("/api", "/version") else HANG) as (kubeconfig, requests):
        run = lab.start(kubeconfig=kubeconfig, sweep=True)
        eventually(lambda: len(requests) > 2)
        run.process.send_signal(signal.SIGINT)
        eventually((run.folder / "report.html").exists)
        run.process.send_signal(signal.SIGINT)
        assert run.result(seconds=5).status


def test_a_signal_that_also_ends_the_reader_of_the_output(lab, tmp_path):
    command = [COMMAND, "run", "--lab", "-r", ACCESS, "-o", tmp_path / "out"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, env=environment(**lab.env))
    eventually(lab.our_pods)
    process.stdout.close()
    (tmp_path / "output").touch()
    interrupt(Running(process, tmp_path / "out"), signal.SIGINT, [ACCESS])
    assert lab.our_namespaces() == []


def test_a_signal_in_a_namespace_of_the_user_leaves_nothing_there_or_cluster_wide(lab):
    def ours():
        return lab.kubectl("get", "clusterroles,pods,configmaps,services", "-A", "-l", "aiconform.io/run", "-o", "name")

    lab.kubectl("create", "namespace", "lent")
    run = lab.start("ai_service_metrics", config=WITH_A_ROLE | {"namespace": "lent"}, sweep=True)
    eventually(lambda: "clusterrole" in ours())
    interrupt(run, signal.SIGTERM, ["ai_service_metrics"])
    assert ours() == ""
    lab.kubectl("delete", "namespace", "lent", "--wait=false")


def test_a_worker_that_dies_costs_only_its_scenario(lab, tmp_path):
    def holder():
        entries = (json.loads(path.read_text()) for path in tmp_path.glob("aiconform-*/*.journal"))
        return next((e for e in entries if e["holding"] == 3 and len(e["made"]) > 1 and not e["finished"]), None)

    run = lab.start("dra_support", env={"TMPDIR": tmp_path})
    os.kill((entry := eventually(holder, every=0.02))["worker"], signal.SIGKILL)
    result = run.result()
    others = result.scenarios("dra_support")
    assert "was killed by signal 9" in others.pop(entry["scenario"]["name"])["reason"]
    assert {scenario["outcome"] for scenario in others.values()} == {"passed"}, result.output
    assert (result.status, result.verdicts()) == (3, {"dra_support": "inconclusive"})


def test_a_run_whose_pytest_dies_is_inconclusive_and_cleans_up(lab):
    run = lab.start(ACCESS, sweep=True)
    eventually(lab.our_pods)
    os.kill(children(run.process.pid)[0], signal.SIGKILL)
    result = run.result()
    assert (result.status, "pytest ended before" in result.output) == (3, True)
    assert lab.our_namespaces() == []


def test_after_sigkill_the_next_run_points_out_what_cleanup_then_removes(lab, tmp_path):
    def roles():
        return lab.kubectl("get", "clusterroles", "-o", "name").split()

    lab.kubectl("create", "namespace", "aiconform-theirs")
    lab.kubectl("create", "clusterrole", "aiconform-theirs", "--verb=get", "--resource=pods")
    before = roles()
    run = lab.start("ai_service_metrics", config=WITH_A_ROLE, env={"TMPDIR": tmp_path})
    (role, *_) = eventually(lambda: set(roles()) - set(before))
    family = [pytest_pid := children(run.process.pid)[0], *children(pytest_pid)]
    run.process.kill()
    run.result()
    eventually(lambda: not any(Path(f"/proc/{pid}/cwd").exists() for pid in family), 10)
    assert list(tmp_path.iterdir()) == []

    (namespace,) = (name.partition("/")[2] for name in lab.our_namespaces())
    assert f"`aiconform cleanup --run {namespace.removeprefix('aiconform-')}`" in lab.run(IDLE).output
    options = ("--kubeconfig", lab.status("kubeconfig"), "--config", run.folder.with_name("config.yaml"))
    listed = aiconform("cleanup", "--dry-run", *options, check=True).stdout
    assert f"Would remove namespace {namespace}" in listed
    assert f"Would remove clusterroles/{role.partition('/')[2]}" in listed
    assert "Nothing to remove" in aiconform("cleanup", "--run", "other", *options, check=True).stdout
    assert role in roles()

    aiconform("cleanup", "--kubeconfig", lab.status("kubeconfig"), check=True)  # it needs no config for that
    assert lab.our_namespaces() == []
    eventually(lambda: roles() == before, 10)
    lab.kubectl("delete", "namespace/aiconform-theirs", "clusterrole/aiconform-theirs", "--wait=false")
