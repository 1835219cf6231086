"""Clusters with admission policies, limits and a private mirror, on which the suite makes its own namespace."""

import base64
import contextlib
import functools
import json
import threading

import pytest

from aiconform.checks.security.unauthorized_access import BypassPlan, BypassPod
from aiconform.config import Config
from aiconform.documents import overlay
from aiconform.framework.journal import Journal
from aiconform.framework.namespace import AdmissionDenied
from aiconform.framework.workspace import Workspace
from aiconform.inventory.pools import NodeDevices
from aiconform.kube.limits import container_lists
from aiconform.probes.pods import Probes
from aiconform.report.model import Scenario
from tests.lab import lockdowns
from tests.lab.lockdowns import provide
from tests.lab.mirror import MIRROR, PASSWORD, mirror
from tests.lab.scenarios import DRA_POD, EACH_MUST, NO_REQUEST, assert_inconclusive, assert_passed, observed

pytestmark = pytest.mark.lab


@pytest.fixture(scope="module")
def runs(lab):
    """A run under all the lockdowns at once, with no more config than they call for, and one with no pull secret."""
    lab.clear()
    with contextlib.ExitStack() as stack:
        together = (
            mirror,
            lockdowns.runtime_class,
            lockdowns.limited,
            lockdowns.uid_range,
            lockdowns.required_settings,
        )
        config = functools.reduce(overlay, [stack.enter_context(lockdown(lab)) for lockdown in together])
        result = lab.run(scenarios=EACH_MUST, config=config)
        # Another repository, which no node has pulled from.
        no_login = config | {"images": {"registry": f"{MIRROR}-2"}, "timeouts": {"grace": 0.1}}
        return result, lab.run(scenarios=[DRA_POD], config=no_login)


@pytest.fixture
def locked_down(runs):
    assert_passed(runs[0])
    return runs[0]


def pods_of(result):
    pods = [obj for obj in result.applied() if obj["kind"] == "Pod"]
    assert pods
    return pods


def test_a_pod_gets_the_runtime_class_that_a_policy_demands(locked_down):
    assert "that requests no accelerator under RuntimeClass sim" in observed(locked_down, NO_REQUEST)


def test_pods_are_sized_for_the_limit_range_and_the_quota(locked_down):
    for pod in pods_of(locked_down):
        assert all("ephemeral-storage" in one["resources"]["requests"] for one in pod["spec"]["containers"])


def test_pods_run_as_the_user_that_the_namespace_is_given(locked_down):
    assert {pod["spec"]["securityContext"]["runAsUser"] for pod in pods_of(locked_down)} == {lockdowns.UID}


def test_pods_have_the_label_and_the_limit_that_a_policy_demands(locked_down):
    for pod in pods_of(locked_down):
        assert pod["metadata"]["labels"]["team"] == "ml"
        assert {one["resources"]["limits"]["cpu"] for one in pod["spec"]["containers"]} == {"750m"}


def test_every_pod_pulls_from_the_mirror_with_a_secret_that_no_report_shows(locked_down):
    used = {container["image"] for containers in container_lists(locked_down.applied()) for container in containers}
    assert used == {f"{MIRROR}/python:3.12-slim"}
    published = locked_down.output + "".join(path.read_text() for path in locked_down.folder.rglob("*.*"))
    assert PASSWORD not in published
    # The Secret's data is base64, in which the password takes one of three forms, by its offset.
    for offset in range(3):
        assert base64.b64encode(PASSWORD[offset : offset + 15].encode()).decode() not in published


def test_a_mirror_that_wants_a_login_points_to_the_pull_secrets(runs):
    assert_inconclusive(runs[1], "images.pullSecrets")


def probes_in(lab, folder, name, *objects, **config):
    provide(lab, name, *objects)
    (journal := Journal(folder / "journal", Scenario(name="s"))).begin_step("step")
    # Each needs its own run id, because a run's PriorityClass is garbage-collected with its namespace.
    run_id = name
    return Probes(Workspace(lab.connect(), Config(namespace=name, **config), run_id, "s", journal))


def start(probes, name):
    return probes.start(name, [probes.container("probe", "inspect", {})], extra={"spec": {"schedulerName": "none"}})


def test_a_default_runtime_class_does_not_stand_in_for_the_classless_pod_that_a_tenant_could_start(lab, tmp_path):
    probes = probes_in(lab, tmp_path, "classless", probe={"defaultRuntimeClass": "sim"})
    pool = NodeDevices(mode="DRA", accelerator=lab.settings()["accelerators"][0], node="node-1", request="any")
    assert start(probes, "other")["spec"]["runtimeClassName"] == "sim"
    assert "runtimeClassName" not in BypassPod(probes, pool, BypassPlan(variable=True), "bystander").start().pod["spec"]
    lab.kubectl("delete", "namespace", "classless", "--wait=false")


def test_a_full_quota_is_waited_for_and_one_that_can_never_fit_is_not(lab, tmp_path):
    quota = {"kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": {"pods": "1"}}}
    probes = probes_in(lab, tmp_path, "one-pod", quota)
    first = probes.workspace.path(start(probes, "first"))
    threading.Timer(1, probes.workspace.cluster.delete, [first]).start()
    assert start(probes, "second")["metadata"]["name"] == "s-second"
    assert not probes.workspace.cluster.find(first)

    with pytest.raises(AdmissionDenied, match="exceeded quota"):
        start(probes_in(lab, tmp_path, "no-pod", quota | {"spec": {"hard": {"pods": "0"}}}), "any")
    lab.kubectl("delete", "namespace", "one-pod", "no-pod", "--wait=false")


LIMITS = [
    {"type": "Container", "default": {"cpu": "5m", "memory": "8Mi"}},
    {"type": "Container", "min": {"cpu": "1", "memory": "1Gi", "ephemeral-storage": "1Gi"}},
    {
        "type": "Container",
        "max": {"cpu": "15m", "memory": "200M"},
        "maxLimitRequestRatio": {"cpu": "1", "memory": "1.5"},
    },
    {"type": "Container", "max": {"cpu": "4"}, "maxLimitRequestRatio": {"cpu": "3"}},
    {"type": "Pod", "min": {"cpu": "100m"}, "max": {"cpu": "500m", "memory": "500Mi"}},
]


@pytest.mark.parametrize("number", range(len(LIMITS)))
def test_a_pod_of_three_probes_is_admitted_under_a_limit_range(lab, tmp_path, number):
    limits = {"kind": "LimitRange", "metadata": {"name": "l"}, "spec": {"limits": [LIMITS[number]]}}
    probes = probes_in(lab, tmp_path, f"range-{number}", limits)
    pod = probes.pod("three", [probes.container(name, "inspect", {}) for name in "abc"])
    assert lab.run_kubectl("create", "-n", f"range-{number}", "-f-", input=json.dumps(pod)).returncode
    assert probes.workspace.dry_run_denial(pod) is None
    lab.kubectl("delete", "namespace", f"range-{number}", "--wait=false")
