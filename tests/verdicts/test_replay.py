"""What a scenario records of its requests, and the manifests that are made from that."""

import contextlib
from collections import Counter

import pytest
import yaml

from aiconform.framework import diagnostics
from aiconform.framework.namespace import AdmissionDenied
from aiconform.kube.objects import flow_yaml
from aiconform.report import evidence
from aiconform.runner import session
from tests.fake_cluster import Denied
from tests.fake_cluster.harness import RUN_ID
from tests.reporting import run

NAMESPACE = f"aiconform-{RUN_ID}"
MAIN = "manifests/01-a-test.yaml"


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def files_of(fake, function):
    report = run(only=["dra_support"])
    report.requirements[0].scenarios = [fake.judge(function).assert_passed().journal.scenario]
    report.probe_program = session._probe_program(fake.run)
    return evidence.files(report, report.requirements[0])


def titles(text):
    return [f"{obj['kind']} {obj['metadata']['name']}" for obj in yaml.safe_load_all(text)]


def refuse_bad(obj):
    if "bad" in obj.get("data", {}):
        raise Denied("no bad data")


def test_only_what_was_stored_is_called_created_and_is_applied_again(fake):
    fake.cluster.admission.append(refuse_bad)

    def steps(workspace):
        workspace.create(config_map("real"))
        workspace.dry_run_denial(config_map("tried"))
        workspace.dry_run_denial(config_map("tried", bad="1"))
        with contextlib.suppress(AdmissionDenied):
            workspace.create(config_map("refused", bad="1"))

    made = files_of(fake, steps)
    assert (
        "  Created: ConfigMap s1-real\n"
        "  Dry run, accepted: ConfigMap tried\n"
        "  Dry run, rejected: ConfigMap tried (no bad data)\n"
        "  Create rejected: ConfigMap s1-refused (no bad data)\n"
    ) in made["evidence.md"]
    assert {name: titles(text) for name, text in made.items() if name.endswith(".yaml")} == {
        MAIN: [f"Namespace {NAMESPACE}", "ConfigMap s1-real"],
        "manifests/01-a-test.dry-run.yaml": ["ConfigMap tried"],
        "manifests/01-a-test.2.dry-run.yaml": ["ConfigMap tried", "ConfigMap s1-refused"],
    }


def test_a_pod_comes_with_its_namespace_its_priority_class_and_the_program(fake):
    def steps(probes):
        probes.start("p", [probes.container("probe", "inspect", {})])

    files_of(fake, steps)
    made = files_of(fake, steps)  # the first scenario created what they share
    namespace, priority, pod = yaml.safe_load_all(made[MAIN])
    assert (pod["metadata"]["namespace"], pod["spec"]["priorityClassName"]) == (NAMESPACE, priority["metadata"]["name"])
    assert priority["preemptionPolicy"] == "Never"
    assert "ownerReferences" not in priority["metadata"]
    home, program = yaml.safe_load_all(made["manifests/00-probe.yaml"])
    assert home == namespace
    assert program["metadata"]["name"] == pod["spec"]["volumes"][0]["projected"]["sources"][0]["configMap"]["name"]
    assert program["data"] == fake.cluster.one("ConfigMap")["data"]  # it is immutable, and --keep leaves it
    assert f"kubectl apply -f manifests/00-probe.yaml -f {MAIN}" in made[MAIN]


def test_a_namespace_of_the_users_is_in_no_manifest(fake):
    fake.configure(namespace="theirs")
    fake.cluster.add({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "theirs"}})
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": "theirs"}}
    fake.cluster.stored("ServiceAccount", "default", "theirs") or fake.cluster.add(account)
    made = files_of(fake, lambda workspace: workspace.create(config_map("a")))
    assert titles(made[MAIN]) == ["ConfigMap s1-a"]


def test_changes_are_commands_in_their_place_and_a_name_that_is_used_again_begins_a_file(fake):
    def steps(workspace):
        first = workspace.create(config_map("a", n="1"))
        workspace.cluster.patch(workspace.path(first), {"data": {"n": "2"}})
        workspace.remove(first)
        workspace.create(config_map("a", n="3"))

    made = files_of(fake, steps)
    assert made[MAIN].endswith(
        f"# Then: kubectl patch configmaps/s1-a --namespace={NAMESPACE} --type=merge "
        """'--patch={"data":{"n":"2"}}'\n"""
        f"# Then: kubectl delete configmaps/s1-a --namespace={NAMESPACE}\n"
    )
    assert yaml.safe_load(made["manifests/01-a-test.2.yaml"])["data"] == {"n": "3"}
    assert made["evidence.md"].count("Deleted") == 1  # the cleanup after a scenario is not part of it


def test_secrets_owners_and_generated_names_do_not_break_a_replay(fake):
    def steps(workspace):
        for name, record in (("shown", True), ("copied", False)):
            secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": {"key": "c2VjcmV0"}}
            workspace.create(secret, record=record)
        workspace.create({"apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass", "metadata": {"name": "c"}})
        workspace.journal.record_applied(config_map("") | {"metadata": {"generateName": "g-"}})

    made = files_of(fake, steps)
    _, outside, generated = yaml.safe_load_all(made[MAIN])
    assert (set(outside["metadata"]), generated["metadata"]) == ({"name", "labels"}, {"name": "g-2"})
    assert all(f"Create the Secret s1-{name} yourself" in made[MAIN] for name in ("shown", "copied"))
    assert "c2VjcmV0" not in str(made)


@pytest.mark.parametrize(("address", "target"), [("10.96.0.1", "10.96.0.1:80"), ("fd00::1", "[fd00::1]:80")])
def test_a_service_is_called_by_its_name_since_it_gets_another_address(fake, address, target):
    def steps(workspace):
        service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s"}, "spec": {"clusterIP": address}}
        stored = workspace.create(service, shared=True)["spec"]["clusterIP"]
        workspace.create(config_map("client", url=f"http://{target.replace(address, stored)}/", other=f"1{stored}:80"))

    for _ in range(2):  # the second scenario finds the Service there
        *_, client = yaml.safe_load_all(files_of(fake, steps)[MAIN])
        assert client["data"]["url"] == f"http://s-{RUN_ID}.{NAMESPACE}.svc:80/"
        assert ".svc" not in client["data"]["other"]


def test_states_are_yaml(fake):
    status = {"conditions": [{"type": "Ready", "status": "False", "message": "a: b\nc"}], "ready": False, "at": None}
    lines = []

    def steps(workspace, probes):
        workspace.create(config_map("a"))
        fake.cluster.one("ConfigMap", "s1-a")["status"] = status
        fake.cluster.event(fake.cluster.one("ConfigMap", "s1-a") | {"kind": "Service"}, "Failed", "of a namesake")
        workspace.create(probes.pod("p", [probes.container("c", "", {})], extra={"spec": {"nodeSelector": {"a": "b"}}}))
        lines.extend(diagnostics.diagnose(workspace))

    fake.judge(steps)
    of_config_map, _, of_pod = "\n".join(lines).partition("Pod s1-p: Pending, node not assigned\n")
    assert yaml.safe_load(of_config_map) == {"ConfigMap s1-a": {"status": status}}
    assert "reason: Unschedulable" in of_pod
    for state in (status, "empty", [(0, 2)], {"log": "two  spaces\n"}):
        assert "\n" not in flow_yaml(state)
        assert yaml.safe_load(flow_yaml(state)) == ([[0, 2]] if state == [(0, 2)] else state)


def test_a_counter_is_written_as_a_mapping():
    assert flow_yaml(Counter(["node-1", "node-1"])) == "{node-1: 2}"
