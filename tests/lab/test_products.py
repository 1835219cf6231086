"""The providers under the real products' definitions, with no controller behind them."""

import copy
import itertools
import json
import shutil

import pytest
import yaml

from aiconform.checks.operators import reconcile
from aiconform.config import Config
from aiconform.documents import overlay
from aiconform.errors import Inconclusive, NoController
from aiconform.framework.journal import Journal
from aiconform.framework.namespace import AdmissionDenied
from aiconform.framework.workspace import Workspace
from aiconform.kube.wait import NotYet
from aiconform.probes.pods import Probes
from aiconform.providers import gang, node_autoscalers, operators
from aiconform.providers.monitoring import Azure, Google, PrometheusOperator
from aiconform.providers.node_autoscalers.karpenter import Karpenter
from aiconform.providers.pod_autoscalers.keda import Keda
from aiconform.report.model import Scenario
from aiconform.runner import leftovers
from tests.in_process import invoke
from tests.lab.scenarios import GANG_STARTS, POD_SCALING, RECONCILING
from tests.support import eventually

pytestmark = pytest.mark.lab
FOLDERS = """kueue volcano kai-scheduler scheduler-plugins kuberay kubeflow-trainer kubeflow-training-operator
katib keda prometheus-operator prometheus-engine"""
NUMBERS = itertools.count()
UNUSED = {"RayJob", "ClusterTrainingRuntime", "Job", "Trial", "Suggestion"}


def renamed(definition, group, kind=None):
    other = copy.deepcopy(definition)
    if kind:
        other["spec"]["names"] = {"kind": kind, "plural": f"{kind.lower()}s"}
    other["spec"]["group"], other["metadata"] = group, {"name": f"{other['spec']['names']['plural']}.{group}"}
    return other


@pytest.fixture(scope="module", autouse=True)
def definitions(lab, upstream):
    paths = [path for folder in FOLDERS.split() for path in (upstream / "crds" / folder).glob("*.yaml")]
    real = [d for path in paths for d in yaml.load_all(path.read_text(), yaml.CSafeLoader) if d]
    real = [d for d in real if d["spec"]["names"]["kind"] not in UNUSED]
    by_name = {d["metadata"]["name"]: d for d in real}
    # Azure's and Karpenter's are not at hand. Azure copies the operator's; Katib's has no schema, so it fits any kind.
    azure = renamed(by_name["podmonitors.monitoring.coreos.com"], "azmonitoring.coreos.com")
    pools = renamed(by_name["experiments.kubeflow.org"], "karpenter.sh", "NodePool")
    pools["spec"] |= {
        "scope": "Cluster",
        "versions": [pools["spec"]["versions"][0] | {"name": "v1", "subresources": {}}],
    }
    everything = [*real, azure, pools]
    names = [f"crd/{d['metadata']['name']}" for d in everything]
    lab.kubectl("create", "-f", "-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": everything}))
    lab.kubectl("wait", "--for=condition=Established", *names)
    yield
    lab.kubectl("delete", *names)
    shutil.rmtree(lab.kubectl_cache)  # or `kubectl get all` goes on asking for them


class Impatient(Workspace):
    """Goes on as if each controller had answered."""

    def wait(self, what, check, seconds):
        return super().wait(what, check, seconds) if what.startswith(("namespace", "the API server")) else None


@pytest.fixture
def workspace_with(lab, tmp_path):
    cluster = lab.connect()

    def make(config=None, kind=Impatient):
        journal = Journal(tmp_path / "journal", Scenario(name="s"))
        journal.begin_step("step")
        return kind(cluster, Config.model_validate(config or {}), "crds", f"s{next(NUMBERS)}", journal)

    return make


def created(workspace):
    applied = workspace.journal.scenario.steps[0].applied
    return {f"{obj['kind']} {obj['apiVersion']}" for obj in applied if "." in obj.get("apiVersion", "")}


def pod_spec(workspace):
    return Probes(workspace).plain_pod("work", ["python3", "-c", "pass"])["spec"]


@pytest.mark.parametrize("version", ["v1beta2", "v1beta1"])
def test_kueues_objects(workspace_with, monkeypatch, version):
    monkeypatch.setattr(gang.Kueue, "API", (*gang.Kueue.API[:2], [version]))
    own = gang.Kueue(workspace_with())
    own.prepare()
    own.set_quota("nvidia.com/gpu", 5)
    queue = own.workspace.name_for({"apiVersion": own.api_version, "kind": "ClusterQueue"}, "queue")
    borrower = gang.Kueue(workspace_with({"products": {"kueue": {"queue": queue}}}))
    borrower.prepare()
    borrower.set_quota("nvidia.com/gpu", 2)

    kinds = ("ResourceFlavor", "ClusterQueue", "LocalQueue", "Workload")
    assert created(own.workspace) | created(borrower.workspace) == {f"{k} kueue.x-k8s.io/{version}" for k in kinds}
    filler = borrower.workspace.journal.scenario.steps[0].applied[-1]["spec"]["podSets"][0]["template"]
    assert filler["spec"]["containers"][0]["resources"] == {"requests": {"nvidia.com/gpu": "3"}}


@pytest.mark.parametrize(
    ("provider", "kinds"),
    [
        (gang.Volcano, {"Queue scheduling.volcano.sh/v1beta1", "PodGroup scheduling.volcano.sh/v1beta1"}),
        (gang.Kai, {"Queue scheduling.run.ai/v2", "PodGroup scheduling.run.ai/v2alpha2"}),
        (gang.Coscheduling, {"PodGroup scheduling.x-k8s.io/v1alpha1"}),
    ],
)
def test_a_schedulers_objects(workspace_with, provider, kinds):
    scheduler = provider(workspace_with())
    scheduler.prepare()
    scheduler.create_pod_group("gang", 2)
    assert created(scheduler.workspace) == kinds


# KServe's CRD is not at hand. `make interop` tries its objects on the real controller.
@pytest.mark.parametrize("provider", [each for each in operators.PROVIDERS if each is not operators.KServe])
def test_an_operators_good_and_bad_resources_both_pass_the_schema(workspace_with, provider):
    operator = provider(workspace := workspace_with())
    operator.prepare(spec := pod_spec(workspace))
    resources = [operator.resource("good", spec), operator.resource("bad", spec, valid=False)]
    assert resources[0]["spec"] != resources[1]["spec"]
    if provider in (operators.Trainer, operators.TrainingOperator):
        resources.append(operator.resource("two", spec, nodes=2))
    if provider is operators.TrainingOperator:
        resources.append(operator.tf_job("tf", spec, 2))
    if provider is operators.Katib:  # its schema takes anything, so the Job inside is tried by itself
        resources.append(resources[0]["spec"]["trialTemplate"]["trialSpec"] | {"metadata": {"name": "trial"}})
    assert [workspace.dry_run_denial(resource) for resource in resources] == [None] * len(resources)


def test_a_job_that_something_has_queued_is_not_the_operators_failure(workspace_with):
    workspace = workspace_with({"timeouts": {"reconcile": 0.1}}, Workspace)
    job = operators.TrainingOperator(workspace).resource("queued", pod_spec(workspace))
    job = workspace.create(overlay(job, {"spec": {"runPolicy": {"suspend": True}}}))

    def never():
        raise NotYet("it has no pod")

    with pytest.raises(Inconclusive, match="something suspended"):
        reconcile.wait_reconciled(Probes(workspace), job, "a pod", never, "it does nothing")


def test_a_misspelt_field_would_be_refused(workspace_with):
    workspace = workspace_with()
    resource = operators.KubeRay(workspace).resource("typo", pod_spec(workspace))
    with pytest.raises(AdmissionDenied, match=r"unknown field .*rayStartParam"):
        workspace.create(overlay(resource, {"spec": {"headGroupSpec": {"rayStartParam": {}}}}))


def test_kedas_object(workspace_with, monkeypatch):
    workspace = workspace_with()
    monkeypatch.setattr(workspace, "pods", lambda _: [{"status": {"podIP": "fd00::1"}}])
    deployment = {"metadata": {"name": "model"}, "spec": {"selector": {"matchLabels": {"aiconform.io/role": "r"}}}}
    Keda(workspace).attach(deployment, 10, 2)
    assert created(workspace) == {"ScaledObject keda.sh/v1alpha1"}


def prometheus(**spec):
    return {"kind": "Prometheus", "metadata": {"name": "k8s", "namespace": "default"}, "spec": spec}


@pytest.mark.parametrize(
    ("provider", "instance", "kind"),
    [
        (PrometheusOperator, prometheus(podMonitorSelector={}), "PodMonitor monitoring.coreos.com/v1"),
        (PrometheusOperator, prometheus(serviceMonitorSelector={}), "ServiceMonitor monitoring.coreos.com/v1"),
        (Google, None, "PodMonitoring monitoring.googleapis.com/v1"),
        (Azure, None, "PodMonitor azmonitoring.coreos.com/v1"),
    ],
)
def test_a_monitor(workspace_with, provider, instance, kind):
    provider(workspace := workspace_with(), instance).expose("role")
    assert created(workspace) == {kind}


def test_cleanup_removes_what_those_left_outside_their_namespaces_and_nothing_else(lab, workspace_with):
    workspace = workspace_with()
    gang.Volcano(workspace).prepare()
    PrometheusOperator(workspace, prometheus(podMonitorSelector={})).expose("role")
    unknown_kind = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "c"}, "handler": "h"}
    path = workspace.path(workspace.create(unknown_kind))
    lab.apply({"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "metadata": {"name": "theirs"}})

    options = ("cleanup", "--run", "crds", "--kubeconfig", lab.status("kubeconfig"))
    listed = invoke(*options, "--dry-run", check=True).stdout
    assert f"Would remove Queue.scheduling.volcano.sh aiconform-crds-{workspace.prefix}-queue" in listed
    assert "in namespace default" in listed
    invoke(*options, check=True)
    assert leftovers.objects_outside_namespaces(workspace.cluster, "crds", []) == ([], [])
    eventually(lambda: not workspace.cluster.find(path))
    assert lab.kubectl("get", "queues.scheduling.volcano.sh", "-o", "name").split() == [
        "queue.scheduling.volcano.sh/theirs"
    ]


def test_each_product_is_found_with_no_config_and_said_to_have_no_controller(lab, workspace_with):
    expected = {
        "gang_scheduling": ["Kueue", "Volcano", "KAI", "coscheduling"],
        "pod_autoscaling": ["KEDA"],
        "robust_controller": ["KubeRay", "Kubeflow Trainer", "Kubeflow Training Operator", "Katib"],
        "kubeflow_katib": ["Katib"],
        "kubeflow_training": ["Kubeflow Training Operator", "Kubeflow Trainer"],
    }
    config = {"timeouts": {"controller": 1}, "use": {"podAutoscaling": "keda"}}
    scenarios = [GANG_STARTS, POD_SCALING, RECONCILING, "kubeflow_", "ai_service_metrics/"]
    result = lab.run(scenarios=scenarios, config=config, bare=True)
    assert result.status == 3, result.output
    for name, products in expected.items():
        tried = result.requirement(name)["products"]
        assert [product["name"] for product in tried] == products
        for product in tried:
            assert product["verdict"] == "inconclusive"
            assert f"the API of {product['name']} is installed, but no controller is behind it" in product["reason"]
    assert (result.folder / "kubeflow_katib/katib-conformance.log").read_text().startswith("Test 1 - inconclusive.\n")

    # One product that works is enough, and the others give findings.
    metrics = result.requirement("ai_service_metrics")
    assert metrics["reason"] == "Prometheus at lab-system/prometheus: 4 of 4 scenarios passed", result.output
    assert [finding.partition(" did not decide")[0] for finding in metrics["findings"]] == [
        *("Prometheus Operator", "Google's managed Prometheus", "Azure's managed Prometheus")
    ]
    assert "<error" not in (result.folder / "ai_service_metrics/junit.xml").read_text()
    assert leftovers.objects_outside_namespaces(workspace_with().cluster, result.report["runId"], []) == ([], [])


@pytest.fixture
def karpenter(workspace_with):
    pool = {"label": "karpenter.sh/nodepool", "pool": "gpus", "resource": "nvidia.com/gpu"}
    found = node_autoscalers.find(workspace_with({"clusterAutoscaling": pool}, Workspace))
    assert isinstance(found, Karpenter)
    return found


def node_pool(name="gpus", ready="True", after="1h30m"):
    status = {"conditions": [{"type": "Ready", "status": ready, "reason": "NodeClassNotReady"}]} if ready else {}
    spec = {"disruption": {"consolidateAfter": after}}
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": name},
        "spec": spec,
        "status": status,
    }


@pytest.mark.parametrize(
    ("pool", "error", "words"),
    [
        (node_pool(name="other"), Inconclusive, "there is no NodePool gpus; there are: other"),
        (node_pool(ready=None), NoController, "NodePool gpus has no status"),
        (node_pool(ready="False"), Inconclusive, "NodeClassNotReady"),
        (node_pool(after="Never"), Inconclusive, "is set to keep its nodes"),
    ],
)
def test_a_node_pool_that_cannot_be_judged(karpenter, pool, error, words):
    cluster, path = karpenter.workspace.cluster, "/apis/karpenter.sh/v1/nodepools"
    cluster.create(path, pool)
    with pytest.raises(error, match=words):
        try:
            karpenter.check(karpenter.workspace.config.cluster_autoscaling)
        finally:
            cluster.delete(path)


def test_karpenters_delay_and_its_refusal_of_our_node_are_read(karpenter):
    cluster = karpenter.workspace.cluster
    cluster.create("/apis/karpenter.sh/v1/nodepools", node_pool())
    karpenter.check(karpenter.workspace.config.cluster_autoscaling)
    assert karpenter.idle_seconds() == 5400
    event = {"metadata": {"name": "full"}, "involvedObject": {"kind": "NodeClaim", "name": "gpus-abc"}}
    cluster.create(
        "/api/v1/namespaces/default/events", event | {"reason": "InsufficientCapacityError", "message": "full"}
    )
    assert karpenter.capacity_error(["Nominated: Pod should schedule on: nodeclaim/gpus-abc"], False) == "full"
    assert karpenter.capacity_error(["Nominated: Pod should schedule on: nodeclaim/gpus-xyz"], False) is None
