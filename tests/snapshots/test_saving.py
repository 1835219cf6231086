"""`doctor --save-snapshot`: the file gives the cluster's answer, and has nothing secret."""

import json
import os
import re
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest
import yaml

from aiconform.doctor.snapshot import files
from aiconform.doctor.snapshot import replay as replaying
from aiconform.providers.monitoring import amazon
from aiconform.providers.nvidia import ACCEPT_VARIABLE
from tests.fake_cluster import objects
from tests.snapshots.support import (
    NAMES,
    SAME,
    SECRET,
    answer,
    assert_refused,
    examine,
    fixes,
    platform,
    replay,
    rows,
    standing_in,
    written,
)
from tests.support import ROOT


@pytest.mark.parametrize("name", NAMES)
def test_the_fields_that_are_kept_give_each_platforms_answer_masked_or_not(name, saved):
    live = examine(standing_in(platform(name)), "--all", "--save-snapshot", saved)
    assert SAME in live.stderr
    assert answer(replay(saved, "--all")) == answer(live)

    masked = examine(standing_in(platform(name)), "--all", "--save-snapshot", saved, "--mask")
    assert (answer(masked), SAME in masked.stderr) == (answer(live), True), masked.stderr
    text = saved.read_text()
    assert [node for node in platform(name)["objects"]["v1/nodes"] if node["metadata"]["name"] in text] == []
    assert set(re.findall(r'[/"](\d+\.\d+\.\d+\.\d+)[:"]', text)) <= {"127.0.0.1"}
    assert rows(replay(saved, "--all")) == rows(live)


@pytest.mark.parametrize("options", [[], ["--print-config"], ["--checklist", "1.34"], ["--profile", "kubeflow"]])
def test_a_snapshot_saved_for_one_requirement_answers_for_any_selection(cluster, saved, options):
    assert examine(cluster, "-r", "secure_accelerator_access", "--save-snapshot", saved).returncode == 0
    assert answer(replay(saved, *options)) == answer(examine(cluster, *options))


@pytest.mark.parametrize("name", ["openshift", "upstream"])
def test_what_one_requirement_reads_does_not_depend_on_the_others(name, saved):
    live = examine(standing_in(platform(name)), "--all", "--save-snapshot", saved)
    for requirement, row in rows(live).items():
        alone = replay(saved, "-r", requirement)
        assert (rows(alone), "Not in the snapshot" in alone.stdout) == ({requirement: row}, False)


def test_saving_changes_nothing_in_the_cluster_and_asks_nothing_twice(cluster, saved):
    examine(cluster, "--save-snapshot", saved)
    assert {method for method, _ in cluster.requests} == {"GET"}
    assert cluster.requests.count(("GET", "/apis/node.k8s.io/v1")) == 1


def test_errors_and_missing_permissions_are_part_of_the_answer(cluster, saved):
    cluster.denied = {"nodes", "deployments"}
    cluster.fail("GET", "/nodes", 403, 'nodes is forbidden: User "ana@corp.example" cannot list resource "nodes"')
    cluster.fail("GET", "/services", 503, f"the proxy refused the header Authorization: Bearer {SECRET}-1234")
    live = examine(cluster, "--skip", "ai_service_metrics", "--save-snapshot", saved)
    assert "get, list nodes cluster-wide" in live.stdout
    assert len(re.findall(r"(?m)^  [a-z, ]+ deployments.apps cluster-wide$", live.stdout)) == 1
    assert "user: ana@corp.example" in live.stderr
    assert SECRET not in saved.read_text()
    replayed = replay(saved)
    assert "(HTTP 403)" in fixes(replayed)["secure_accelerator_access"]
    assert "(HTTP 503)" in fixes(replayed)["ai_service_metrics"]
    assert replayed.stdout.split("Missing permissions\n")[1] == live.stdout.split("Missing permissions\n")[1]

    examine(cluster, "--save-snapshot", saved, "--mask")
    assert "ana@" not in saved.read_text()
    assert 'User "masked-user-1" cannot list' in replay(saved).stdout


def plant_secrets(fake):
    cluster = fake.cluster
    cluster.server = f"https://admin:{SECRET}@api.corp.example:6443?token={SECRET}"
    env = [{"name": name, "value": SECRET} for name in ("DB", "CONFIG_FILE", "DEVICE_LIST_STRATEGY", ACCEPT_VARIABLE)]
    container = {"env": env, "args": [f"--x={SECRET}"], "command": [SECRET], "name": "nvidia-device-plugin"}
    container["args"].append(f"--prometheus-url=http://user:a/{SECRET}@prometheus:9090/{SECRET}?key={SECRET}")
    cluster.one("Node", "gpu-1")["spec"]["providerID"] = f"gce://{SECRET}/zone/name"
    pod = fake.add_tenant("gpu-1", gpus=1, labels={"api-token": SECRET})
    pod["spec"]["containers"][0] |= container
    pod["spec"]["initContainers"] = [container]
    pod["status"]["message"] = SECRET
    cluster.add(objects.new("v1", "Secret", "pull", "default", {"a": SECRET}, data={"key": SECRET}))
    status = f"nodeGroups:\n- name: gpus\n  scaleUp:\n    backoffInfo:\n      errorMessage: {SECRET}\n"
    data = {"status": status, "other": SECRET}
    cluster.add(objects.new("v1", "ConfigMap", "cluster-autoscaler-status", "kube-system", data=data))
    cluster.serve("nvidia.com/v1", "ClusterPolicy", namespaced=False, plural="clusterpolicies")
    cluster.add(objects.new("nvidia.com/v1", "ClusterPolicy", "p", spec={"toolkit": {"env": env}, "driver": SECRET}))
    cluster.serve("monitoring.coreos.com/v1", "PodMonitor")
    cluster.serve("monitoring.coreos.com/v1", "Prometheus")
    urls = [f"https://a:{SECRET}@store.test/api/v1/write", f"http://store/{SECRET}/api/v1/write"]
    spec = {
        "remoteWrite": [{"url": url, "headers": {"X": SECRET}} for url in urls],
        "podMonitorSelector": {},
        "web": {"tlsConfig": {"keyFile": SECRET}},
    }
    cluster.add(objects.new("monitoring.coreos.com/v1", "Prometheus", "main", "monitoring", spec=spec))
    cluster.serve("ray.io/v1", "RayCluster")
    operator = fake.add_tenant("cpu-1", labels={"app.kubernetes.io/component": "kuberay-operator"})
    objects.set_condition(operator, "Ready", "True", message=SECRET)
    webhook = {"name": "w", "clientConfig": {"url": f"https://hooks.example/{SECRET}", "caBundle": SECRET}}
    version = "admissionregistration.k8s.io/v1"
    cluster.add(objects.new(version, "ValidatingWebhookConfiguration", "w", webhooks=[webhook]))
    cluster.one("DeviceClass")["spec"]["config"] = [{"opaque": {"driver": "d", "parameters": {"key": SECRET}}}]
    for obj in cluster.created:
        annotations = {"kubectl.kubernetes.io/last-applied-configuration": SECRET}
        obj["metadata"] |= {"annotations": annotations, "managedFields": [{"manager": SECRET}]}


def test_nothing_secret_is_kept_of_the_cluster_or_of_the_config(fake, cluster, saved, config):
    plant_secrets(fake)
    settings = config(images={"pullSecrets": ["default/pull", "default/absent"]})
    live = examine(cluster, *settings, "--save-snapshot", saved)
    assert SAME in live.stderr
    assert SECRET not in saved.read_text() + live.stdout + live.stderr
    assert answer(replay(saved)) == answer(live)
    assert "the Secret default/absent, and it does not exist" in live.stdout
    kept = json.loads(saved.read_text())["objects"]
    assert kept["v1/secrets"] == [{"metadata": {"name": "pull", "namespace": "default"}}]
    for resource in ("configmaps", "clusterpolicies", "prometheuses", "validatingwebhookconfigurations"):
        assert any(name.endswith(resource) and found for name, found in kept.items()), f"{resource} were not read"


def test_the_config_is_kept_without_credentials_paths_or_the_values_of_templates(cluster, saved, config):
    settings = yaml.safe_load((ROOT / "src/aiconform/lab/manifests/aiconform.yaml").read_text())
    settings["operator"]["resource"]["spec"] |= {"env": [{"name": "A", "value": SECRET}], "url": "http://$image/x"}
    settings["accelerators"][0]["allDevicesEnv"] = {"A": SECRET}
    secret = {"apiVersion": "v1", "kind": "Secret", "stringData": {"kind": SECRET}}
    settings["monitoring"] = {"url": "https://metrics.corp.test", "tokenEnv": "MY_TOKEN", "objects": [secret]}
    settings["monitoring"]["headers"] = {"X-Key": SECRET}
    live = examine(cluster, *config(**settings), "--all", "--save-snapshot", saved, env={"MY_TOKEN": SECRET})
    assert SAME in live.stderr
    assert "Warning: in the config, operator.resource.spec.url" in live.stdout
    assert not re.search(f"{SECRET}|MY_TOKEN|X-Key", saved.read_text())
    assert answer(replay(saved, "--all")) == answer(live)


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({"monitoring": {"url": f"https://store.test/{SECRET}/prometheus"}}, "https://store.test/removed"),
        (
            {"monitoring": {"url": f"https://aps-workspaces.us-west-2.amazonaws.com/workspaces/{SECRET}"}},
            "amazonaws.com/workspaces/removed",
        ),
        ({"monitoring": {"url": "http://metrics-pass:9090"}}, '"http://metrics-pass:9090"'),
        ({"monitoring": {"pod": {"spec": {"password": f"ab${SECRET}"}}}}, "password: $[removed] is sent as it is"),
        ({"probe": {"labels": {"api-token": SECRET, "team": "ml"}}}, '{"api-token": "removed", "team": "ml"}'),
        ({"notApplicable": {"cluster_autoscaling": f"https://{SECRET}@wiki.test/a"}}, "https://[removed]@wiki.test/a"),
        ({"products": {"kuberay": {"podLabels": {"a": f"token={SECRET}"}}}}, "token=[removed]"),
        ({"exporters": [{"name": "dcgm", "path": f"/metrics?key={SECRET}"}]}, "/metrics?[removed]"),
    ],
)
def test_no_kind_of_setting_keeps_a_credential(cluster, saved, config, settings, kept):
    assert SAME in examine(cluster, *config(**settings), "--save-snapshot", saved).stderr
    assert SECRET not in saved.read_text()
    assert kept in saved.read_text()


def test_a_token_given_in_place_of_its_variable_is_neither_kept_nor_printed(cluster, saved, config):
    settings = config(monitoring={"url": "https://store.test", "tokenEnv": SECRET})
    live = examine(cluster, *settings, "--save-snapshot", saved)
    assert SAME in live.stderr
    assert SECRET not in saved.read_text() + live.stdout + live.stderr
    assert "give the variable's name, not the token" in fixes(replay(saved))["ai_service_metrics"]


def test_a_url_in_a_message_loses_its_login_and_query(saved):
    message = f'Get "https://{SECRET}@a.test/x?key={SECRET}", Post "https://b.test/y?timeout=10s"'
    document = platform("talos") | {"errors": [{"path": "/api/v1/services", "status": 503, "message": message}]}
    classes = document["objects"]["gateway.networking.k8s.io/v1/gatewayclasses"]
    classes[0]["status"]["conditions"][0]["message"] = message
    examine(standing_in(document), "--save-snapshot", saved)
    assert SECRET not in saved.read_text()
    assert r"https://[removed]@a.test/x?[removed]\", Post \"https://b.test/y?timeout=10s" in saved.read_text()


def test_a_token_that_is_not_set_stays_a_problem(cluster, saved, config):
    settings = config(monitoring={"url": "https://metrics.corp.test", "tokenEnv": "NO_SUCH_TOKEN"})
    live = examine(cluster, *settings, "--save-snapshot", saved)
    assert "NO_SUCH_TOKEN" in fixes(live)["ai_service_metrics"]
    assert answer(replay(saved)) == answer(live)


def test_it_says_so_if_the_answer_depends_on_what_is_left_out(cluster, saved, config):
    settings = config(monitoring={"url": "https://metrics.corp.test", "caFile": "/home/ana/absent.pem"})
    live = examine(cluster, *settings, "--save-snapshot", saved)
    assert "does not give the cluster's answer for ai_service_metrics." in live.stderr
    assert "/home/ana" not in saved.read_text()


@pytest.mark.parametrize(("value", "warns"), [("False", False), ("0", False), ("true", True), ("no", True)])
def test_the_toolkits_setting_gives_the_same_warning(cluster, saved, value, warns):
    cluster.serve("nvidia.com/v1", "ClusterPolicy", namespaced=False, plural="clusterpolicies")
    toolkit = {"env": [{"name": ACCEPT_VARIABLE, "value": value}]}
    cluster.add(objects.new("nvidia.com/v1", "ClusterPolicy", "p", spec={"toolkit": toolkit}))
    examine(cluster, "--save-snapshot", saved)
    assert ("lets the NVIDIA Container Toolkit" in replay(saved).stdout) == warns


@pytest.mark.parametrize(("minutes", "found"), [(1, "Cluster Autoscaler"), (60, "-")])
def test_timestamps_are_compared_with_when_the_snapshot_was_taken(tmp_path, minutes, found):
    document = platform("aks")
    taken = datetime.now(UTC) - timedelta(days=400)
    document["taken"] = taken.isoformat()
    annotations = document["objects"]["v1/configmaps"][0]["metadata"]["annotations"]
    annotations[next(iter(annotations))] = f"{taken - timedelta(minutes=minutes):%Y-%m-%d %H:%M:%S.%f} +0000 UTC"
    (path := tmp_path / "old.json").write_text(json.dumps(document))
    assert rows(replay(path))["cluster_autoscaling"][1] == found


def test_a_failed_save_leaves_the_earlier_file(cluster, saved, monkeypatch):
    saved.write_text("earlier")

    def full(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        done = examine(cluster, "--save-snapshot", saved)
    assert (done.returncode, f"{saved}: No space left" in done.stderr) == (2, True)
    monkeypatch.setattr(files, "MAX_BYTES", 100)
    done = examine(cluster, "--save-snapshot", saved)
    assert (done.returncode, "Save one of a smaller cluster" in done.stderr) == (2, True)
    assert saved.read_text() == "earlier"
    assert not list(saved.parent.glob(".aiconform-*"))


@pytest.mark.parametrize(
    ("name", "words"),
    [("absent/file", "No such file"), (".", "not a regular file"), pytest.param("x" * 300, "cannot save", id="long")],
)
def test_a_place_that_cannot_be_written_is_refused_before_detection(cluster, tmp_path, name, words):
    assert_refused(examine(cluster, "--save-snapshot", tmp_path / name), tmp_path / name, words)


def test_a_list_of_many_pages_is_kept_whole(saved, monkeypatch):
    monkeypatch.setattr(replaying, "PAGE", 1)
    live = examine(standing_in(platform("vks")), "--save-snapshot", saved)
    assert "2 of 2 free on 2 node(s)" in live.stdout
    assert len(json.loads(saved.read_text())["objects"]["v1/nodes"]) == 3
    assert answer(replay(saved)) == answer(live)


def with_victoria_metrics(url):
    document = platform("talos")
    kinds = {"vmagents": "VMAgent", "vmsingles": "VMSingle", "vmpodscrapes": "VMPodScrape"}
    document["apis"]["operator.victoriametrics.com/v1beta1"] = {"namespaced": kinds}
    spec = {"selectAllByDefault": True, "remoteWrite": [{"url": url}], "extraArgs": {"remoteWrite.password": SECRET}}
    labels = {"app.kubernetes.io/name": "vmagent", "app.kubernetes.io/instance": "stack"}
    stored = document["objects"]
    stored["operator.victoriametrics.com/v1beta1/vmagents"] = [objects.new("", "VMAgent", "stack", "vm", spec=spec)]
    stored["v1/pods"].append(objects.pod("vmagent-stack-0", "vm", "other", {}, labels))
    stored["v1/services"].append(objects.new("v1", "Service", "vmsingle", "vm", spec={"ports": [{"port": 8428}]}))
    user = "system:serviceaccount:vm:vmagent-stack"
    document["permissions"].append({"user": user, "verb": "list", "resource": "pods", "allowed": True})
    return document


@pytest.mark.parametrize(
    ("url", "status"),
    [
        (f"http://vmsingle.vm:8428/{SECRET}/api/v1/write", 0),
        ("http://vmsingle.vm.svc.corp.test.:8428/api/v1/write", 0),
        (f"https://aps-workspaces.us-west-2.amazonaws.com/workspaces/{SECRET}/api/v1/remote_write", 0),
        (f"https://store.test/{SECRET}", 3),
    ],
)
def test_where_an_agent_writes_gives_the_same_answer_and_no_replay_looks_for_credentials(saved, url, status):
    path = written(saved.with_name("theirs"), with_victoria_metrics(url))
    with mock.patch.object(amazon, "signed_headers", side_effect=AssertionError("it looked for credentials")):
        assert replay(path, "-r", "ai_service_metrics").returncode == status
    with mock.patch.object(amazon, "signed_headers", return_value={}):
        live = examine(standing_in(with_victoria_metrics(url)), "--save-snapshot", saved, "--mask")
    assert SAME in live.stderr
    assert SECRET not in saved.read_text()
    assert replay(saved, "-r", "ai_service_metrics").returncode == status


def test_the_status_defaults_of_a_described_operators_crd_are_kept(saved):
    document = platform("aks")
    document["apis"]["apiextensions.k8s.io/v1"] = {"cluster": {"customresourcedefinitions": "CustomResourceDefinition"}}
    conditions = {"default": [{"type": "InferenceReady", "status": "True"}], "description": SECRET}
    schema = {"properties": {"spec": {"default": SECRET}, "status": {"properties": {"conditions": conditions}}}}
    spec = {"versions": [{"name": "v1beta1", "schema": {"openAPIV3Schema": schema}}]}
    crd = {"metadata": {"name": "workspaces.kaito.sh"}, "spec": spec}
    document["objects"]["apiextensions.k8s.io/v1/customresourcedefinitions"] = [crd]
    live = examine(standing_in(document), "--config", ROOT / "deploy/operators/kaito.yaml", "--save-snapshot", saved)
    assert "as a default" in fixes(live)["robust_controller"]
    assert answer(replay(saved)) == answer(live)
    assert SECRET not in saved.read_text()


@pytest.mark.parametrize("example", sorted((ROOT / "deploy/operators").glob("*.yaml")), ids=lambda path: path.stem)
def test_each_example_config_is_still_valid_once_it_is_stored(cluster, saved, example):
    assert SAME in examine(cluster, "--config", example, "--save-snapshot", saved).stderr


@pytest.mark.parametrize(
    "gateway",
    [
        {"existing": "kube-system/rke2-traefik-gateway"},
        {"overlay": {"metadata": {"annotations": {"a": SECRET}}, "spec": {"listeners": [{"protocol": "HTTPS"}]}}},
    ],
)
def test_the_gateways_settings_give_the_same_answer(saved, config, gateway):
    live = examine(standing_in(platform("rke2")), *config(gateway=gateway), "--save-snapshot", saved)
    assert answer(replay(saved)) == answer(live)
    assert SECRET not in saved.read_text()
