"""Which objects --keep leaves, and what the run says about them."""

import contextlib
import shlex
from pathlib import Path

import pytest

from aiconform.cli import next_steps
from aiconform.cli.run_options import RunOptions
from aiconform.errors import Inconclusive, Skip, Violation
from aiconform.framework.journal import Journal
from aiconform.framework.labels import RUN_LABEL
from aiconform.framework.workspace import Workspace
from aiconform.inventory.pools import AllocationMode
from aiconform.probes.pods import Probes
from aiconform.report.model import Outcome, Scenario
from aiconform.runner import cleanup, kept
from aiconform.runner.context import DetectedProducts, Run
from aiconform.runner.first_node import FirstNode
from aiconform.runner.lease_requests import NotRun
from aiconform.runner.leases import Accelerators
from aiconform.runner.needs import InMode
from tests.fake_cluster import objects


@pytest.fixture
def fake(fake, monkeypatch):
    fake.add_node("gpu-1", dra_gpus=2)
    fake.run.keep = True
    monkeypatch.setattr(Run, "connect", lambda self: fake.cluster)
    return fake


def begin(fake, name, devices=1, title="", **fields):
    """Start a scenario that has one running pod."""
    run = fake.run
    journal = Journal(run.folder / f"{name}.journal", Scenario(name=title or name, **fields), "dra_support")
    journal.begin_step("Given a pod")
    workspace = Workspace(fake.cluster, run.config, run.id, name, journal, run.share)
    pods = Accelerators(run, Probes(workspace), contextlib.ExitStack()).acquire(InMode(AllocationMode.DRA, 1))
    pods.device_access(pods.start("pod", devices))
    return workspace


def from_zero(fake):
    """Make it a run that added its only node, where no failure runs again."""
    FirstNode(fake.run, None, None).record_ready("gpu-1")


def end(fake, workspace, outcome):
    workspace.journal.finish(Outcome(outcome), "")
    return kept.keep_or_close(fake.run, workspace)


def names(fake, kind):
    fake.cluster.reconcile()
    return [obj["metadata"]["name"] for obj in fake.cluster.all(kind) if "deletionTimestamp" not in obj["metadata"]]


@pytest.mark.parametrize(
    ("outcome", "fields", "gives_way"),  # on the only free accelerator
    [
        ("failed", {}, [False]),
        ("failed", {"advisory": True}, [True]),
        ("inconclusive", {}, [True]),
        ("failed", {"absent": True}, []),
        ("skipped", {}, []),
        ("passed", {}, []),
    ],
)
def test_what_is_kept_and_what_gives_way(fake, outcome, fields, gives_way):
    fake.cluster.remove(fake.cluster.one("ResourceSlice"))
    fake.cluster.add(objects.resource_slice("gpu-1", 1))
    assert end(fake, begin(fake, "one", **fields), outcome) == bool(gives_way)
    assert [scenario.gives_way for scenario in kept.in_cluster(fake.run)] == gives_way
    assert len(names(fake, "Pod")) == len(gives_way)


def test_among_several_accelerators_a_failure_gives_way_and_its_second_attempt_stays(fake, monkeypatch):
    told = []
    monkeypatch.setattr(fake.run.broker, "keep", told.append)
    end(fake, begin(fake, "s1", title="one"), "failed")
    kept.give_way(fake.run, "s1")
    end(fake, begin(fake, "r1", title="one"), "failed")
    assert [(keep.gives_way, keep.repeats) for keep in told] == [(True, True), (False, False)]
    assert names(fake, "Pod") == ["r1-pod"]
    said = "\n".join(next_steps.about_kept_objects(fake.run, RunOptions()))
    assert "dra_support/one (failed, in a second attempt" in said
    assert "Did not keep" not in said


def test_nothing_is_kept_without_the_option(fake):
    fake.run.keep = False
    assert not end(fake, begin(fake, "one"), "failed")
    assert not names(fake, "Pod")


def test_one_of_several_products_gives_way_since_another_may_pass(fake):
    from_zero(fake)
    fake.run.detect_once(lambda: DetectedProducts(products={"dra_support": {"A": False, "B": False}}))
    end(fake, begin(fake, "one", product="A"), "failed")
    (scenario,) = kept.in_cluster(fake.run)
    assert (scenario.title, scenario.gives_way) == ("dra_support/one [A]", True)


def test_a_kept_pod_with_no_device_keeps_no_lease_unless_it_is_in_a_locked_queue(fake):
    assert not end(fake, begin(fake, "one", devices=0), "failed")
    queued = begin(fake, "two", devices=0)
    queued.has_lock = True
    assert end(fake, queued, "failed")
    assert names(fake, "Pod") == ["one-pod", "two-pod"]


@pytest.mark.parametrize("namespace", [None, "team"])
def test_cleanup_leaves_only_the_kept_objects_and_what_they_need(fake, namespace):
    if namespace:
        fake.cluster.add({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
        fake.run.config = fake.run.config.model_copy(update={"namespace": namespace})
    failed = begin(fake, "one")
    end(fake, failed, "failed")
    begin(fake, "interrupted")
    child = objects.pod("child", failed.namespace, "cpu-1", {}, {RUN_LABEL: fake.run.id})
    owner = fake.cluster.one("Pod", "one-pod")["metadata"]
    child["metadata"]["ownerReferences"] = [{"kind": "Pod", "name": owner["name"], "uid": owner["uid"]}]
    fake.cluster.add(child)
    (scenario,) = kept.in_cluster(fake.run)
    paths = [*scenario.own, *scenario.shared]
    cleanup.clean_up_around(fake.cluster, fake.run.config, fake.run.id, [scenario.namespace], paths)
    assert names(fake, "Pod") == ["one-pod", "child"]
    assert [len(names(fake, kind)) for kind in ("ResourceClaim", "ConfigMap", "PriorityClass")] == [1, 1, 1]


@pytest.mark.parametrize("error", [None, Skip("no other node"), Inconclusive("reworded")])
def test_a_scenario_that_was_refused_a_lease_never_passes_and_is_not_kept(fake, error):
    workspace = begin(fake, "one")
    kept.record_not_run(fake.run, workspace.journal, NotRun.beside(["a/b"], "a device"))
    assert str(kept.allow_for_kept_objects(fake.run, workspace, error)).startswith("not run: ")
    leak = Violation("seen before")
    assert kept.allow_for_kept_objects(fake.run, workspace, leak) is leak
    assert not end(fake, workspace, "inconclusive")
    assert "  dra_support/one" in next_steps.about_kept_objects(fake.run, RunOptions())


def test_scale_down_is_not_judged_beside_a_failed_scenarios_pod_and_other_pods_leave(fake):
    from_zero(fake)
    journal = Journal(fake.run.folder / "down.journal", Scenario(name="shrinks"), "cluster_autoscaling")
    end(fake, begin(fake, "one"), "inconclusive")
    kept.clear_node(fake.run, journal, "gpu-1")
    assert not names(fake, "Pod")
    said = "\n".join(next_steps.about_kept_objects(fake.run, RunOptions()))
    assert "Run one alone with --scenario:\n  dra_support/one (inconclusive)" in said
    end(fake, begin(fake, "two"), "failed")
    kept.clear_node(fake.run, journal, "another")
    with pytest.raises(NotRun, match=r"node gpu-1 to be idle.*dra_support/two"):
        kept.clear_node(fake.run, journal, "gpu-1")


def test_the_commands_reach_the_runs_cluster_and_are_quoted(fake):
    end(fake, begin(fake, "one"), "failed")
    options = RunOptions(kubeconfig=Path("/my files/$k"), context="it's; rm")
    lines = list(next_steps.about_kept_objects(fake.run, options))
    describe, logs, _, remove = [shlex.split(line) for line in lines if line.startswith("  ")]
    cluster = ["--kubeconfig=/my files/$k", "--context=it's; rm"]
    kubectl = ["kubectl", *cluster, "-n", f"aiconform-{fake.run.id}"]
    assert describe == [*kubectl, "describe", "resourceclaims.resource.k8s.io/one-pod", "pods/one-pod"]
    assert logs == [*kubectl, "logs", "--all-containers", "--ignore-errors", "pods/one-pod"]
    assert remove[1:] == ["cleanup", "--run", fake.run.id, *cluster]
    assert any("(gpu-1), which you may be paying for" in line for line in lines)
