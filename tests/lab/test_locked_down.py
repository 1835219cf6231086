"""Every MUST passes on clusters that are locked down, with no more config than they call for."""

import contextlib
import functools
import json
import threading
from pathlib import Path

import pytest
import yaml

from aiconform.checklist import LEVELS
from aiconform.config import Config
from aiconform.documents import overlay
from aiconform.journal import Journal
from aiconform.kube.client import Cluster
from aiconform.providers.bystanders import Attempt, Trick
from aiconform.providers.pools import Pool
from aiconform.providers.probes import Probes
from aiconform.providers.workspace import Refused, Workspace
from aiconform.report.model import Scenario
from tests.lab import lockdowns
from tests.support import IDLE, OPTIONAL, aiconform, eventually

pytestmark = pytest.mark.lab
UNPLACED = json.dumps({"spec": {"schedulerName": "none"}})
KINDS = "all,configmaps,secrets,resourceclaims,resourceclaimtemplates,gateways,httproutes,gangs,queues,trainings"
# A whole run is slow, so lockdowns share one, as they share real clusters.
TOGETHER = [
    (lockdowns.sidecars, lockdowns.restricted, lockdowns.tainted, lockdowns.uid_range),
    (lockdowns.runtime_class, lockdowns.limited),
]


def assert_every_must_passes(result):
    assert (result.status, result.verdicts()) == (0, dict.fromkeys(LEVELS["1.34"], "passed")), result.output


@functools.cache
def run_under(lab, together):
    with contextlib.ExitStack() as stack:
        return lab.run(config=functools.reduce(overlay, [stack.enter_context(lockdown(lab)) for lockdown in together]))


@pytest.mark.parametrize(
    ("lockdown", "sign"),
    [
        (lockdowns.restricted, "RuntimeDefault"),
        (lockdowns.tainted, '"key": "team"'),
        (lockdowns.runtime_class, "that asks for nothing under RuntimeClass sim"),
        (lockdowns.limited, '"ephemeral-storage"'),
        (lockdowns.uid_range, f'"runAsUser": {lockdowns.UID}'),
        (lockdowns.sidecars, "-0 is gone"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_every_must_passes(lab, lockdown, sign):
    assert_every_must_passes(result := run_under(lab, next(group for group in TOGETHER if lockdown in group)))
    assert sign in json.dumps(result.report)


def provide(lab, name, *objects):
    lab.kubectl("create", "namespace", name)
    if objects:
        lab.apply(*({"apiVersion": "v1", **obj, "metadata": obj["metadata"] | {"namespace": name}} for obj in objects))
    eventually(lambda: lab.kubectl("get", "configmaps/kube-root-ca.crt", "-n", name, check=False))


@pytest.fixture(scope="module")
def tenant(lab, tmp_path_factory):
    """A namespace with objects of its own, and a user who has only the rights that `setup` grants for it."""
    service = {"kind": "Service", "metadata": {"name": "stable"}, "spec": {"ports": [{"port": 1}]}}
    provide(lab, "team", {"kind": "ConfigMap", "metadata": {"name": "probe"}}, service)
    folder = tmp_path_factory.mktemp("tenant")
    (folder / "c").write_text(yaml.safe_dump(lab.settings() | {"namespace": "team"}))
    as_admin = ("--kubeconfig", lab.status("kubeconfig"), "--config", folder / "c")
    before = lab.kubectl("get", KINDS, "-n", "team", "-o", "name")
    aiconform("setup", *as_admin, check=True)
    yield lab.kubeconfig_of("aiconform", folder / "k", "team"), before
    aiconform("cleanup", "--all", *as_admin, check=True)
    assert lab.kubectl("get", KINDS, "-n", "team", "-o", "name") == before
    assert "aiconform" not in lab.kubectl(
        "get", "serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings", "-n", "team"
    )


def test_every_must_passes_in_a_provided_namespace_which_is_left_as_it_was(lab, tenant, tmp_path):
    kubeconfig, before = tenant
    (tmp_path / "c").write_text(yaml.safe_dump(lab.settings() | {"namespace": "team"}))
    assert (
        "Missing permissions\n  none"
        in aiconform("doctor", "--kubeconfig", kubeconfig, "--config", tmp_path / "c").stdout
    )
    assert_every_must_passes(result := lab.run(config={"namespace": "team"}, kubeconfig=kubeconfig, sweep=True))
    assert "Could not clean up" not in result.output
    assert lab.kubectl("get", KINDS, "-n", "team", "-o", "name") == before


def test_the_optional_capabilities_pass_there_too(lab, tenant):
    names = [name for name in OPTIONAL if name != IDLE]
    result = lab.run(*names, config={"namespace": "team"}, kubeconfig=tenant[0], sweep=True)
    assert result.verdicts() == dict.fromkeys(names, "passed"), result.output
    assert lab.kubectl("get", KINDS, "-n", "team", "-o", "name") == tenant[1]


@pytest.mark.parametrize(
    ("requirement", "verb", "resource"),
    [
        ("dra_support", "get", "pods/log"),
        ("robust_controller", "delete", "pods"),
        ("ai_inference", "patch", "httproutes"),
    ],
)
def test_one_right_too_few_is_inconclusive_and_named(lab, tenant, requirement, verb, resource):
    role = json.loads(lab.kubectl("get", "role", "aiconform-team", "-n", "team", "-o", "json"))
    rules = [
        rule | {"resources": [name], "verbs": verbs}
        for rule in role["rules"]
        for name in rule["resources"]
        if (verbs := [one for one in rule["verbs"] if (one, name) != (verb, resource)])
    ]
    change = ("patch", "role", "aiconform-team", "-n", "team", "-p")
    lab.kubectl(*change, json.dumps({"rules": rules}))
    try:
        result = lab.run(requirement, config={"namespace": "team"}, kubeconfig=tenant[0])
    finally:
        lab.kubectl(*change, json.dumps({"rules": role["rules"]}))
    assert (result.status, result.verdicts()) == (3, {requirement: "inconclusive"}), result.output
    assert f'cannot {verb} resource "{resource}"' in result.requirement(requirement)["reason"]


def test_a_namespace_that_is_named_and_absent_is_not_created(lab):
    result = lab.run("dra_support", config={"namespace": "typo"})
    assert "names the namespace typo, and there is none" in result.requirement("dra_support")["reason"]
    assert "typo" not in lab.kubectl("get", "namespaces")


def probes_in(lab, folder, name, *objects, **config):
    provide(lab, name, *objects)
    (journal := Journal(folder / "journal", Scenario(name="s"))).begin_step("step")
    cluster = Cluster.connect(Path(lab.status("kubeconfig")), patience=10)
    return Probes(Workspace(cluster, Config(namespace=name, **config), "run", "s", journal))


def start(probes, name):
    return probes.start(name, [probes.container("probe", "inspect", {})], extra={"spec": {"schedulerName": "none"}})


def test_a_default_runtime_class_does_not_stand_in_for_the_classless_pod_that_a_tenant_could_start(lab, tmp_path):
    probes = probes_in(lab, tmp_path, "classless", probe={"defaultRuntimeClass": "sim"})
    pool = Pool(mode="DRA", accelerator=lab.settings()["accelerators"][0], node="node-1", request="any")
    assert start(probes, "other")["spec"]["runtimeClassName"] == "sim"
    assert "runtimeClassName" not in Attempt(probes, pool, Trick(variable=True), "bystander").pod["spec"]
    lab.kubectl("delete", "namespace", "classless", "--wait=false")


def test_an_object_described_elsewhere_is_granted_only_there_and_is_swept(lab, tmp_path):
    provide(lab, "scrapers", {"kind": "Secret", "metadata": {"name": "left", "labels": {"aiconform.io/run": "dead"}}})
    described = {"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": "scrapers"}}
    (tmp_path / "c").write_text(yaml.safe_dump({"namespace": "default", "monitoring": {"objects": [described]}}))
    options = ("--kubeconfig", lab.status("kubeconfig"), "--config", tmp_path / "c")
    granted = yaml.safe_load_all(aiconform("setup", "--dry-run", *options, check=True).stdout)
    assert [obj["metadata"].get("namespace") for obj in granted if "secrets" in str(obj)] == ["scrapers"]
    aiconform("cleanup", "--run", "dead", *options, check=True)
    assert lab.kubectl("get", "secrets", "-n", "scrapers", "-o", "name") == ""


def test_cleanup_works_with_few_rights_and_never_widens_for_a_bad_config(lab, tenant, tmp_path):
    lab.kubectl("run", "left", "--image=x", "-n", "team", "--labels=aiconform.io/run=dead", "--overrides", UNPLACED)
    (tmp_path / "c").write_text("namespace: team\nprob: {}")
    env = {"KUBECONFIG": lab.status("kubeconfig"), "AICONFORM_CONFIG": tmp_path / "c"}
    assert aiconform("cleanup", "--all", env=env).returncode == 2
    (tmp_path / "c").write_text("namespace: team")
    assert "Removing pods/left" in aiconform("cleanup", env=env | {"KUBECONFIG": tenant[0]}, check=True).stdout
    assert (
        "Could not look"
        in aiconform("cleanup", "--all", "--dry-run", env=env | {"KUBECONFIG": tenant[0]}, check=True).stderr
    )


def test_a_full_quota_is_waited_for_and_one_that_can_never_fit_is_not(lab, tmp_path):
    quota = {"kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": {"pods": "1"}}}
    probes = probes_in(lab, tmp_path, "one-pod", quota)
    first = probes.workspace.path(start(probes, "first"))
    threading.Timer(1, probes.workspace.cluster.delete, [first]).start()
    assert start(probes, "second")["metadata"]["name"] == "s-second"
    assert not probes.workspace.cluster.find(first)

    with pytest.raises(Refused, match="exceeded quota"):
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
    assert lab(
        "exec", "--", "kubectl", "create", "-n", f"range-{number}", "-f-", input=json.dumps(pod), check=False
    ).returncode
    assert probes.workspace.try_out(pod) is None
    lab.kubectl("delete", "namespace", f"range-{number}", "--wait=false")
