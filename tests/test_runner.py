"""The runner's own bookkeeping, and the systems that it runs on."""

import contextlib
import dataclasses
import os
import socket
import urllib.request
from types import SimpleNamespace

import pytest

from aiconform.checks.registry import REQUIREMENTS
from aiconform.config import Config
from aiconform.errors import Inconclusive, Violation, remedy_of, require
from aiconform.framework.journal import Journal
from aiconform.kube import connection
from aiconform.providers.monitoring import query
from aiconform.report.model import Cluster, Outcome, Scenario
from aiconform.runner import features, session, worker
from aiconform.runner.context import Run, scenario_key
from aiconform.runner.selection import Selected
from aiconform.runner.signals import Stop

GANG = "gang_scheduling"


@pytest.fixture
def run(tmp_path):
    return Run.begin(tmp_path, Config(), None, None, False, "00004f90")


def journal_of(run, name, requirement=GANG):
    return Journal(run.journal_path(requirement, name), Scenario(name=name), requirement)


def test_scenarios_whose_names_hash_alike_keep_their_own_results(run):
    seen = {}
    for number in range(100_000):
        second = f"Scenario {number}"
        if (first := seen.setdefault(scenario_key(f"{run.id}/{GANG}", second), second)) != second:
            break
    assert first != second
    journal_of(run, first).finish(Outcome.FAILED, "why")
    journal_of(run, second).finish(Outcome.PASSED, "")
    reader = Run.join(run.folder)  # as another process would
    assert [reader.entry(GANG, name).scenario.outcome for name in (second, first)] == ["passed", "failed"]


def test_every_scenario_has_a_short_prefix_of_its_own(run):
    keys = [(name, spec.name) for name, feature in features.by_requirement().items() for spec in feature.scenarios]
    prefixes = {run.journal_path(*key).stem for key in keys}
    assert len(prefixes) == len(keys)
    assert all(len(prefix) == 7 and prefix[0] == "s" and int(prefix[1:], 16) >= 0 for prefix in prefixes)


def test_another_scenarios_journal_is_never_read_as_a_pass(run):
    Journal(run.journal_path(GANG, "One"), Scenario(name="Two"), GANG).finish(Outcome.PASSED, "")
    scenario = run.entry(GANG, "One").scenario
    assert (scenario.outcome, scenario.baseline) == ("inconclusive", True)


@pytest.mark.parametrize(("is_listed", "verdict"), [(True, "failed"), (False, "inconclusive")])
def test_one_products_failure_decides_only_if_the_products_were_listed(run, monkeypatch, is_listed, verdict):
    def installed(cluster, config):
        if not is_listed:
            raise Inconclusive("the API server answered 503")
        return [SimpleNamespace(name="Kueue", stand_in=False)]

    monkeypatch.setitem(REQUIREMENTS, GANG, dataclasses.replace(REQUIREMENTS[GANG], installed=installed))
    monkeypatch.setattr(Run, "connect", lambda self: SimpleNamespace(list=lambda *_, **__: []))
    monkeypatch.setattr(session.child, "running", lambda *_: contextlib.nullcontext(SimpleNamespace(returncode=0)))
    monkeypatch.setattr(session.child, "log_tail", lambda _: "")
    monkeypatch.setattr(session, "_nodes_named", lambda *_: [])
    feature = features.by_requirement()[GANG]
    for spec in feature.scenarios:
        path = run.journal_path(GANG, spec.name, "Kueue" if is_listed else "")
        Journal(path, feature.unstarted(spec.name, "Kueue"), GANG).finish(Outcome.FAILED, "one worker runs alone")
    target = Cluster(context="c", server="s", version="v1.37.0")
    report = session.execute(run, target, "1.37", [Selected(GANG, "MUST", True)], 1, lambda _: None, Stop())
    (gang,) = report.requirements
    assert (gang.verdict, gang.verdicts.baseline, gang.has_test_plan) == (verdict, verdict, True)
    assert ("503" in gang.reason) == (not is_listed)
    seen_by_workers = Run.join(run.folder).detected_products()
    assert seen_by_workers == ({GANG: {"Kueue": False}} if is_listed else {})


class RefusesTheFirst:
    def __init__(self):
        self.asked = []

    def delete(self, path, *_):
        self.asked.append(path)
        if len(self.asked) == 1:
            raise Inconclusive("forbidden")

    patch = delete


def test_one_refusal_does_not_leave_the_other_objects(run, monkeypatch):
    journal = journal_of(run, "One")
    journal.entry.made = ["/a", "/b"]
    journal.entry.undo = {"/c": {}, "/d": {}}
    journal.entry.save(journal.path)
    cluster = RefusesTheFirst()
    with pytest.raises(Inconclusive, match="forbidden"):
        run.undo(cluster)
    assert cluster.asked == ["/c", "/d"]
    cluster.asked.clear()
    monkeypatch.setattr(Run, "connect", lambda self: cluster)
    worker._clean_up_after(run, worker.CleanUpAfter(journal.entry.worker, -9))
    assert cluster.asked == ["/b", "/a"]


def test_a_remedy_survives_rewording_and_findings_are_kept_once(run):
    with pytest.raises(Violation) as caught:
        require(False, "it leaks", remedy="close it")
    reworded = Violation("on node a, it leaks")
    reworded.__cause__ = caught.value
    journal = journal_of(run, "One")
    journal.add_finding("the count is unknown")
    journal.add_finding("the count is unknown")
    journal.finish(Outcome.FAILED, str(reworded), remedy_of(reworded))
    scenario = run.entry(GANG, "One").scenario
    assert (scenario.remedy, scenario.findings) == ("close it", ["the count is unknown"])


def test_the_system_is_never_asked_for_a_proxy(monkeypatch):
    def ask(*_):
        pytest.fail("on macOS this asks the system, which can crash a forked process")

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(urllib.request, "getproxies", ask)
    monkeypatch.setattr(urllib.request, "proxy_bypass", ask)
    monkeypatch.setattr("requests.utils.proxy_bypass", ask)
    assert connection.proxy_for(SimpleNamespace(server="https://api.example", proxy_url="")) is None
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        reply = query.fetch(f"http://127.0.0.1:{unheard.getsockname()[1]}/", Config().monitoring)
    assert "refused" in reply["body"]


def test_a_dead_workers_lease_lasts_until_its_pods_are_gone(run, monkeypatch):
    reads = iter([{"kind": "Pod"}, None])
    cluster = RefusesTheFirst()
    cluster.find = lambda path: next(reads)
    journal = journal_of(run, "One")
    journal.record_path("/api/v1/namespaces/a/pods/b")
    monkeypatch.setattr(Run, "connect", lambda self: cluster)
    worker._clean_up_after(run, worker.CleanUpAfter(journal.entry.worker, -9))
    assert list(reads) == []
