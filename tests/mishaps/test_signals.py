"""Runs that get a real signal, or lose their pytest or their server, at a moment that a request marks."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

from aiconform.checklist import LEVELS
from aiconform.cli import judging
from aiconform.runner import child
from tests.lab.proxy import once
from tests.lab.scenarios import NO_POD, assert_passed, scenario
from tests.mishaps import runs
from tests.mishaps.interruptions import assert_interrupted, children
from tests.mishaps.runs import STORES_A_CLAIM
from tests.mishaps.server import DROP, HANG, NAMESPACES
from tests.support import eventually

MUSTS = LEVELS["1.34"]


def stores_the_claim(request):
    return request.method == "POST" and request.body.get("kind") == "ResourceClaim"


def hang_after_connecting(request):
    return None if request.path in ("/api", "/version") else HANG


def terminate_this_process():
    os.kill(os.getpid(), signal.SIGTERM)


def handles_sighup(pid):
    """Python itself handles SIGINT. This shows that the command has taken its signals over."""
    mask = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("SigCgt"))
    return int(mask.split()[1], 16) & 1


def our_pytest():
    """Return the id of the pytest that a run in this process has started, if there is one."""
    for pid in children(os.getpid()):
        if "--aiconform-run" in Path(f"/proc/{pid}/cmdline").read_text():
            return pid
    return None


def test_a_first_signal_before_it_connects_gives_reports_and_a_second_ends_it_at_once(server, kubeconfig):
    server.decide = hang_after_connecting
    run = runs.start(kubeconfig)
    eventually(lambda: handles_sighup(run.process.pid), every=0.01)
    run.process.terminate()
    eventually(lambda: (run.folder / "report.html").exists() or run.process.poll(), every=0.05)
    assert run.process.poll() is None  # it is trying to clean up
    run.process.send_signal(signal.SIGINT)
    result = run.result(seconds=judging.STOP_SECONDS / 2)
    assert result.status
    assert "Could not clean up" not in result.output
    assert (result.report["interrupted"], result.verdicts()) == (True, dict.fromkeys(MUSTS, "inconclusive"))


def test_a_signal_as_pytest_starts(server, kubeconfig, monkeypatch):
    server.decide = lambda request: HANG if request.method == "POST" else None  # so that it cannot end by itself
    running = child.running

    @contextlib.contextmanager
    def interrupted(*arguments, **options):
        with running(*arguments, **options) as process:
            terminate_this_process()
            yield process

    monkeypatch.setattr(child, "running", interrupted)
    result = runs.run(kubeconfig, *STORES_A_CLAIM)
    assert_interrupted(result, ["dra_support"])
    assert "interrupted" in scenario(result, NO_POD)["reason"]
    assert our_pytest() is None


def test_ctrl_c_at_the_first_object_that_also_ends_the_reader_of_the_output(server, kubeconfig):
    server.decide = lambda request: HANG if stores_the_claim(request) else None
    run = runs.start(kubeconfig, *STORES_A_CLAIM, stdout=subprocess.PIPE)
    eventually(lambda: server.within(NAMESPACES), every=0.02)
    run.process.stdout.close()
    run.process.send_signal(signal.SIGINT)
    assert_interrupted(run.result(seconds=60), ["dra_support"])
    assert server.within(NAMESPACES) == []


def test_a_signal_during_the_sweep_keeps_the_outcomes_and_lets_it_finish(server, kubeconfig):
    def deletes_the_namespace(request):
        return request.method == "DELETE" and request.path.rpartition("/")[0] == NAMESPACES

    server.decide = once(deletes_the_namespace, terminate_this_process)
    result = runs.run(kubeconfig, *STORES_A_CLAIM)
    assert_interrupted(result, ["dra_support"])
    assert_passed(result)
    assert server.within(NAMESPACES) == []


def test_a_signal_while_the_server_hangs_ends_the_run_before_ci_would_kill_it(server, kubeconfig, monkeypatch):
    assert judging.STOP_SECONDS < 30
    monkeypatch.setattr(judging, "STOP_SECONDS", 0.1)
    interrupt = once(lambda request: request.path == NAMESPACES, terminate_this_process)

    def decide(request):
        interrupt(request)
        return None if request.path.endswith("/kube-system") else hang_after_connecting(request)

    server.decide = decide
    result = runs.run(kubeconfig, *runs.WAIVED, "-r", "dra_support", config=runs.WAIVER | {"timeouts": {"api": 0.1}})
    assert (result.status, result.report["interrupted"]) == (3, True), result.output
    assert "Could not clean up" in result.output


def test_a_run_whose_pytest_dies_is_inconclusive_and_cleans_up(server, kubeconfig):
    def decide(request):
        if stores_the_claim(request):
            os.kill(our_pytest(), signal.SIGKILL)
            return HANG
        return None

    server.decide = decide
    result = runs.run(kubeconfig, *STORES_A_CLAIM)
    assert (result.status, scenario(result, NO_POD)["outcome"]) == (3, "inconclusive"), result.output
    assert "pytest ended before" in scenario(result, NO_POD)["reason"]
    assert server.within(NAMESPACES) == []


def test_a_server_that_goes_for_good_is_inconclusive_and_the_run_says_how_to_clean_up(server, kubeconfig):
    server.decide = lambda request: DROP if any(map(stores_the_claim, server.requests)) else None
    result = runs.run(kubeconfig, *STORES_A_CLAIM, config={"timeouts": {"api": 0.1}})
    assert (result.status, scenario(result, NO_POD)["outcome"]) == (3, "inconclusive"), result.output
    assert "resourceclaims failed" in scenario(result, NO_POD)["reason"]
    assert f"Try `aiconform cleanup --run {result.report['runId']}`" in result.output
