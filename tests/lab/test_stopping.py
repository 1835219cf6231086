"""Runs that are interrupted or killed on a real cluster. tests/mishaps/test_signals.py has the other moments."""

import json
import os
import signal
from pathlib import Path

import pytest

from aiconform.checklist import LEVELS
from tests.in_process import invoke
from tests.lab.scenarios import ACCESS, SERVICE_METRICS, by_title
from tests.mishaps.interruptions import assert_interrupted, children
from tests.support import IDLE, eventually

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("quiet")]
WITH_A_ROLE = {"monitoring": {"objects": [{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}]}}


def test_a_signal_in_full_flight_gives_reports_and_leaves_nothing(lab):
    musts = [name for name in LEVELS["1.34"] if name != "cluster_autoscaling"]  # its node would outlast the test
    run = lab.start(*musts, sweep=True)
    eventually(lambda: lab.our_pods().count("Running") > 3)
    run.process.send_signal(signal.SIGINT)
    result = run.result(seconds=60)
    assert_interrupted(result, musts)
    assert "interrupted" in result.requirement(ACCESS)["reason"]
    # On a slow machine the namespace may take longer to go than a run that was told to stop waits.
    if "still terminating" in result.output:
        eventually(lambda: not lab.our_namespaces())
    assert lab.our_namespaces() == []


def test_a_signal_in_a_namespace_of_the_user_leaves_nothing_there_or_cluster_wide(lab):
    def ours():
        return lab.kubectl("get", "clusterroles,pods,configmaps,services", "-A", "-l", "aiconform.io/run", "-o", "name")

    lab.kubectl("create", "namespace", "lent")
    before = set(ours().split())  # in the namespaces of earlier tests, which are still terminating
    run = lab.start(scenarios=[SERVICE_METRICS], config=WITH_A_ROLE | {"namespace": "lent"}, sweep=True)
    eventually(lambda: "clusterrole" in ours())
    run.process.terminate()
    assert_interrupted(run.result(seconds=60), ["ai_service_metrics"])
    assert set(ours().split()) <= before
    lab.kubectl("delete", "namespace", "lent", "--wait=false")


def test_a_worker_that_dies_costs_only_its_scenario(lab, tmp_path):
    """The next scenario needs the devices that the dead worker's pod holds."""

    def running_entry():
        entries = (json.loads(path.read_text()) for path in tmp_path.glob("aiconform-*/*.journal"))
        return next((e for e in entries if e["holding"] and lab.our_pods() and not e["finished"]), None)

    in_turn = ["A claim for two devices", "A selector picks"]
    run = lab.start(scenarios=in_turn, flags=["-j1"], env={"TMPDIR": tmp_path})
    entry = eventually(running_entry, every=0.05)
    os.kill(entry["worker"], signal.SIGKILL)
    result = run.result()
    others = by_title(result)
    assert "was killed by signal 9" in others.pop(f"dra_support/{entry['scenario']['name']}")["reason"]
    assert [scenario["outcome"] for scenario in others.values()] == ["passed"], result.output


def test_after_sigkill_the_next_run_points_out_what_cleanup_then_removes(lab, tmp_path):
    def roles():
        return lab.kubectl("get", "clusterroles", "-o", "name").split()

    lab.kubectl("create", "namespace", "aiconform-theirs")
    lab.kubectl("create", "clusterrole", "aiconform-theirs", "--verb=get", "--resource=pods")
    before = roles()
    run = lab.start(scenarios=[SERVICE_METRICS], config=WITH_A_ROLE, env={"TMPDIR": tmp_path})
    (role, *_) = eventually(lambda: set(roles()) - set(before))
    family = [pytest_pid := children(run.process.pid)[0], *children(pytest_pid)]
    run.process.kill()
    run.result()
    eventually(lambda: not any(Path(f"/proc/{pid}/cwd").exists() for pid in family))
    assert list(tmp_path.iterdir()) == []

    (namespace,) = (name.partition("/")[2] for name in lab.our_namespaces())
    later = lab.run(IDLE, bare=True)
    assert f"`aiconform cleanup --run {namespace.removeprefix('aiconform-')}`" in later.output
    options = ("--kubeconfig", lab.status("kubeconfig"), "--config", run.folder.with_name("config.yaml"))
    listed = invoke("cleanup", "--dry-run", *options, check=True).stdout
    assert f"Would remove namespace {namespace}" in listed
    assert f"Would remove clusterroles/{role.partition('/')[2]}" in listed
    assert "Nothing to remove" in invoke("cleanup", "--run", "other", *options, check=True).stdout
    assert role in roles()

    invoke("cleanup", "--kubeconfig", lab.status("kubeconfig"), check=True)  # it needs no config for that
    assert f"namespace/{namespace}" not in lab.our_namespaces()
    eventually(lambda: roles() == before)
    lab.kubectl("delete", "namespace/aiconform-theirs", "clusterrole/aiconform-theirs", "--wait=false")
