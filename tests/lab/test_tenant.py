"""A user who has one namespace, and only the RBAC permissions that `setup` grants for it."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from aiconform.checklist import LEVELS
from aiconform.documents import overlay
from tests.in_process import invoke
from tests.lab import lockdowns
from tests.lab.lockdowns import provide
from tests.lab.scenarios import ACCESS, PLUGIN_POD, assert_passed, observed, scenario
from tests.support import Result, eventually

pytestmark = pytest.mark.lab
KINDS = "all,configmaps,secrets,resourceclaims,resourceclaimtemplates,gateways,httproutes,gangs,queues,trainings"
WHOLE = [name for name in LEVELS["1.34"] if name not in (ACCESS, "ai_inference", "ai_service_metrics")]
# The other three take most of a run's CPU, and their other scenarios send the same kinds of request as these.
IN_PART = [
    "ai_inference/Changed weights take effect",
    "ai_service_metrics/A second replica",
    PLUGIN_POD,
    "The all-devices variable grants nothing (device plugin)",
    "Access is per container, not per pod (DRA)",
    "One holder too many waits (DRA)",
]
MUSTS = [*(f"{name}/" for name in WHOLE), *IN_PART]
# Of each optional capability, the scenarios that need the most permissions.
CAPABILITIES = [
    "advanced_inference_ingress/Requests are routed by model",
    "composable_devices/Growing and shrinking",
    "dra_partitionable_devices/Disjoint partitions",
    "driver_runtime_management/",
    "gpu_sharing/Fixed partitions",
    "high_performance_networking/",
    "virtualized_accelerator/Each holder",
    "workload_sandboxing/A sandboxed pod has a kernel",
]


@dataclass
class Tenant:
    kubeconfig: Path
    config: Path


def objects_in_team(lab):
    return lab.kubectl("get", KINDS, "-n", "team", "-o", "name")


@pytest.fixture(scope="module")
def tenant(lab, tmp_path_factory):
    """Its namespace enforces the `restricted` Pod Security level, and has objects with names that the suite uses."""
    service = {"kind": "Service", "metadata": {"name": "stable"}, "spec": {"ports": [{"port": 1}]}}
    provide(lab, "team", {"kind": "ConfigMap", "metadata": {"name": "probe"}}, service)
    lab.kubectl("label", "namespace", "team", "pod-security.kubernetes.io/enforce=restricted")
    folder = tmp_path_factory.mktemp("tenant")
    (folder / "c").write_text(yaml.safe_dump(lab.settings() | {"namespace": "team"}))
    as_admin = ("--kubeconfig", lab.status("kubeconfig"), "--config", folder / "c")
    before = objects_in_team(lab)
    invoke("setup", *as_admin, check=True)
    yield Tenant(lab.kubeconfig_of("aiconform", folder / "k", "team"), folder / "c")
    invoke("cleanup", "--all", *as_admin, check=True)
    assert objects_in_team(lab) == before
    assert "aiconform" not in lab.kubectl(
        "get", "serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings", "-n", "team"
    )


@dataclass
class Visit:
    result: Result
    objects_before: str
    objects_after: str


def run_as(lab, tenant, scenarios, config=None):
    lab.clear()
    before = objects_in_team(lab)
    config = overlay({"namespace": "team"}, config)
    result = lab.run(scenarios=scenarios, config=config, kubeconfig=tenant.kubeconfig, sweep=True)
    return Visit(result, before, objects_in_team(lab))


@pytest.fixture(scope="module")
def locked_down(lab, tenant):
    """The MUSTs, with every node tainted and a sidecar in every pod."""
    assert "violates PodSecurity" in lockdowns.tried(lab, "run", "plain", "--image=x", "-n", "team")
    with lockdowns.sidecars(lab), lockdowns.tainted(lab) as config:
        return run_as(lab, tenant, MUSTS, config)


def assert_left_as_it_was(visit):
    assert "Could not clean up" not in visit.result.output
    assert visit.objects_after == visit.objects_before


def test_doctor_misses_no_permission(tenant):
    done = invoke("doctor", "--kubeconfig", tenant.kubeconfig, "--config", tenant.config)
    assert "Missing permissions\n  none" in done.stdout


def test_the_musts_pass_with_taints_sidecars_and_restricted_pod_security(locked_down):
    assert_passed(locked_down.result)
    assert locked_down.result.verdicts() == {
        name: "passed" if name in WHOLE else "inconclusive" for name in LEVELS["1.34"]
    }
    assert_left_as_it_was(locked_down)


def test_a_gang_whose_sidecars_outlive_it_is_removed_to_make_room(locked_down):
    """With no sidecar the workers of these two gangs end by themselves, and the suite removes none."""
    assert re.search(r"pod \S+-(red|blue)-0 is gone", observed(locked_down.result, "Two gangs"))


def test_the_optional_capabilities_pass_there_too(lab, tenant):
    visit = run_as(lab, tenant, CAPABILITIES)
    assert_passed(visit.result)
    assert_left_as_it_was(visit)


def test_a_missing_permission_is_inconclusive_and_named(lab, tenant):
    lacked = {"A deleted child comes back": ("delete", "pods"), "Changed weights": ("patch", "httproutes")}
    role = json.loads(lab.kubectl("get", "role", "aiconform-team", "-n", "team", "-o", "json"))
    rules = [
        rule | {"resources": [name], "verbs": verbs}
        for rule in role["rules"]
        for name in rule["resources"]
        if (verbs := [one for one in rule["verbs"] if (one, name) not in lacked.values()])
    ]
    change = ("patch", "role", "aiconform-team", "-n", "team", "-p")
    lab.kubectl(*change, json.dumps({"rules": rules}))
    try:
        config = {"namespace": "team", "timeouts": {"release": 1}}  # its pods cannot go
        result = lab.run(scenarios=list(lacked), config=config, kubeconfig=tenant.kubeconfig)
    finally:
        lab.kubectl(*change, json.dumps({"rules": role["rules"]}))
        invoke("cleanup", "--kubeconfig", tenant.kubeconfig, "--config", tenant.config, check=True)
    # The operator's pods have no run label. Kubernetes removes them after their owner, and the run did not wait.
    eventually(lambda: not lab.kubectl("get", "pods", "-n", "team", "-o", "name"))
    assert result.status == 3, result.output
    for text, (verb, resource) in lacked.items():
        assert scenario(result, text)["outcome"] == "inconclusive", result.output
        assert f'cannot {verb} resource "{resource}"' in scenario(result, text)["reason"]


def test_an_object_described_elsewhere_is_granted_only_there_and_is_swept(lab, tmp_path):
    provide(lab, "scrapers", {"kind": "Secret", "metadata": {"name": "left", "labels": {"aiconform.io/run": "dead"}}})
    described = {"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": "scrapers"}}
    (tmp_path / "c").write_text(yaml.safe_dump({"namespace": "default", "monitoring": {"objects": [described]}}))
    options = ("--kubeconfig", lab.status("kubeconfig"), "--config", tmp_path / "c")
    granted = yaml.safe_load_all(invoke("setup", "--dry-run", *options, check=True).stdout)
    assert [obj["metadata"].get("namespace") for obj in granted if "secrets" in str(obj)] == ["scrapers"]
    invoke("cleanup", "--run", "dead", *options, check=True)
    assert lab.kubectl("get", "secrets", "-n", "scrapers", "-o", "name") == ""


def test_cleanup_works_with_few_rights_and_never_widens_for_a_bad_config(lab, tenant, tmp_path):
    lab.kubectl("create", "configmap", "left", "-n", "team")
    lab.kubectl("label", "configmap", "left", "-n", "team", "aiconform.io/run=dead")
    (tmp_path / "c").write_text("namespace: team\nprob: {}")
    env = {"KUBECONFIG": lab.status("kubeconfig"), "AICONFORM_CONFIG": tmp_path / "c"}
    assert invoke("cleanup", "--all", env=env).returncode == 2
    (tmp_path / "c").write_text("namespace: team")
    assert (
        "Removing configmaps/left" in invoke("cleanup", env=env | {"KUBECONFIG": tenant.kubeconfig}, check=True).stdout
    )
    assert (
        "Could not list some objects"
        in invoke("cleanup", "--all", "--dry-run", env=env | {"KUBECONFIG": tenant.kubeconfig}, check=True).stderr
    )
