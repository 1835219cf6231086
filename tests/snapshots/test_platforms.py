"""What the doctor detects and advises on reconstructions of certified platforms.

The target: where an add-on is installed, its requirement needs no config but the autoscaling pool and credentials.
"""

import re

import pytest

from aiconform.checklist import LEVELS
from tests.snapshots.support import NAMES, PLATFORMS, advised_config, fixes, platform, replay, rows, written
from tests.support import ROOT

STACK = "Prometheus Operator ({}/kube-prometheus-stack-prometheus)"
AGENTGATEWAY = "GatewayClass agentgateway-clusterip, GatewayClass agentgateway"
NO_WEBHOOK = ("KubeRay", "no admission webhooks for RayCluster. The easiest fix is to install Kubeflow Trainer")
NO_ADAPTER = ("-", "Install an adapter, such as prometheus-adapter, or KEDA")
OPT_IN = "Name the pool under clusterAutoscaling"

# For each MUST: what is found if it is ready, or else what is found and the advice.
MUSTS = {
    "upstream": {
        "dra_support": "resource.k8s.io/v1, gpu.nvidia.com",
        "ai_inference": AGENTGATEWAY,
        "gang_scheduling": "Kueue",
        "cluster_autoscaling": ("-", "The platform has no node autoscaler"),
        "pod_autoscaling": "prometheus-adapter",
        "accelerator_metrics": "dcgm",
        "ai_service_metrics": STACK.format("monitoring"),
        "secure_accelerator_access": "DRA",
        "robust_controller": "Kubeflow Trainer",
    },
    "eks": {
        "ai_inference": AGENTGATEWAY,
        "gang_scheduling": "Kueue",
        "cluster_autoscaling": ("Karpenter", OPT_IN),
        "pod_autoscaling": "prometheus-adapter",
        "accelerator_metrics": "dcgm",
        "ai_service_metrics": STACK.format("monitoring"),
        "secure_accelerator_access": "DRA",
        "robust_controller": "Kubeflow Trainer",
    },
    "gke": {
        "ai_inference": "GatewayClass gke-l7-rilb, GatewayClass gke-l7-global-external-managed, "
        "GatewayClass gke-l7-regional-external-managed",
        "gang_scheduling": "Kueue",
        "cluster_autoscaling": ("Cluster Autoscaler", OPT_IN),
        "pod_autoscaling": "Custom Metrics Stackdriver Adapter",
        "accelerator_metrics": "dcgm",
        "ai_service_metrics": ("Google's managed Prometheus", "gcloud auth print-access-token"),
        "secure_accelerator_access": "DRA",
        "robust_controller": NO_WEBHOOK,
    },
    "aks": {
        "ai_inference": "GatewayClass istio",
        "gang_scheduling": "Kueue",
        "cluster_autoscaling": ("Cluster Autoscaler", OPT_IN),
        "pod_autoscaling": "KEDA",
        "accelerator_metrics": "dcgm",
        "ai_service_metrics": ("Azure's managed Prometheus", "az account get-access-token"),
        "secure_accelerator_access": "device plugin",
        "robust_controller": ("-", "deploy/operators/kaito.yaml"),
    },
    "openshift": {
        "ai_inference": ("-", "create a GatewayClass"),
        "gang_scheduling": "Kueue",
        "cluster_autoscaling": ("-", OPT_IN),
        "pod_autoscaling": NO_ADAPTER,
        "accelerator_metrics": "dcgm",
        "ai_service_metrics": (
            "Prometheus Operator (openshift-user-workload-monitoring/user-workload), "
            "Prometheus Operator (openshift-monitoring/k8s)",
            "oc whoami -t",
        ),
        "secure_accelerator_access": "device plugin",
        "robust_controller": "Kubeflow Trainer",
    },
    "rke2": {
        "ai_inference": "GatewayClass traefik",
        "gang_scheduling": "Volcano",
        "cluster_autoscaling": ("-", "The platform has no node autoscaler"),
        "pod_autoscaling": "prometheus-adapter",
        "accelerator_metrics": "dcgm",
        "ai_service_metrics": "Prometheus Operator (monitoring/prometheus-stack-kube-prom-prometheus)",
        "secure_accelerator_access": "device plugin",
        "robust_controller": "Kubeflow Training Operator",
    },
    "talos": {
        "ai_inference": "GatewayClass traefik",
        "gang_scheduling": "Kueue",
        "cluster_autoscaling": ("-", "The platform has no node autoscaler"),
        "pod_autoscaling": NO_ADAPTER,
        "accelerator_metrics": ("-", "Install the accelerator vendor's exporter"),
        "ai_service_metrics": ("-", "no monitoring system was found"),
        "secure_accelerator_access": "DRA",
        "robust_controller": NO_WEBHOOK,
    },
    "vks": {
        "ai_inference": ("-", "the Gateway API (v1) is not installed"),
        "gang_scheduling": "Kueue",
        "cluster_autoscaling": ("-", OPT_IN),
        "pod_autoscaling": "prometheus-adapter",
        "accelerator_metrics": "dcgm",
        "ai_service_metrics": STACK.format("prometheus"),
        "secure_accelerator_access": "DRA, device plugin",
        "robust_controller": NO_WEBHOOK,
    },
}
TOOLKIT = "lets the NVIDIA Container Toolkit accept"
LEAKS = {
    "upstream": ["RuntimeClass nvidia exists"],
    "openshift": [TOOLKIT],
    "rke2": [TOOLKIT],
    "vks": [TOOLKIT, "a device plugin and a DRA driver both advertise"],
}
POOLS = {
    "eks": {"label": "karpenter.sh/nodepool", "pool": "gpu-dra", "deviceClass": "gpu.nvidia.com"},
    "gke": {"label": "cloud.google.com/gke-nodepool", "pool": "dra-autoscaling-pool", "deviceClass": "gpu.nvidia.com"},
    "aks": {"label": "kubernetes.azure.com/agentpool", "pool": "gpunp", "resource": "nvidia.com/gpu"},
    "openshift": {"label": "node.kubernetes.io/instance-type", "pool": "g5.xlarge", "resource": "nvidia.com/gpu"},
    "vks": {"label": "vks.vmware.com/nodepool", "pool": "np1", "resource": "nvidia.com/gpu"},
}
# What a platform still lacks once it has its pool or waiver, and its credentials.
LACKING = {
    "gke": ["robust_controller"],
    "aks": ["robust_controller"],
    "openshift": ["ai_inference", "pod_autoscaling"],
    "talos": ["pod_autoscaling", "accelerator_metrics", "ai_service_metrics", "robust_controller"],
    "vks": ["ai_inference", "robust_controller"],
}
CREDENTIALS = {
    "gke": {"tokenEnv": "GCP_TOKEN"},
    "openshift": {"tokenEnv": "OC_TOKEN"},
    "aks": {"url": "https://example.eastus.prometheus.monitor.azure.com", "tokenEnv": "AZURE_TOKEN"},
}


def musts(done):
    levels = LEVELS[re.search(r"checklist (\S+)", done.stdout)[1]]
    return {name: row for name, row in rows(done).items() if levels[name] == "MUST"}


@pytest.mark.parametrize("name", NAMES)
def test_with_no_config_each_must_is_detected_or_gets_advice_that_helps(name):
    done = replay(PLATFORMS / f"{name}.yaml")
    assert done.returncode == 3, done.stderr
    assert done.stdout.startswith("This is a reconstruction from published evidence, and no cluster was read: ")
    assert "\nSource: " in done.stdout
    expected = {
        must: ("ready", entry) if isinstance(entry, str) else ("not ready", entry[0])
        for must, entry in MUSTS[name].items()
    }
    assert musts(done) == expected
    for must, entry in MUSTS[name].items():
        if not isinstance(entry, str):
            assert entry[1] in fixes(done)[must]
    causes = re.findall(r"Cause: (.*)", done.stdout)
    assert [words in cause for words, cause in zip(LEAKS.get(name, []), causes, strict=True)] == [True] * len(causes)


@pytest.mark.parametrize("name", NAMES)
def test_the_pool_and_credentials_are_all_the_config_that_an_installed_add_on_needs(name, tmp_path):
    advised = advised_config(name)
    config = {"monitoring": CREDENTIALS.get(name, {})}
    if name in POOLS:
        assert advised["clusterAutoscaling"] == POOLS[name]
        config["clusterAutoscaling"] = POOLS[name]
    else:
        assert advised["clusterAutoscaling"]["label"] == "example.com/pool"
        config["notApplicable"] = {"cluster_autoscaling": "There is none."}
    if name in ("gke", "openshift"):
        assert advised["monitoring"] == CREDENTIALS[name]
    done = replay(PLATFORMS / f"{name}.yaml", "--config", written(tmp_path / "config", config))
    assert [must for must, (state, _) in musts(done).items() if state == "not ready"] == LACKING.get(name, [])
    assert done.returncode == (3 if name in LACKING else 0)


@pytest.mark.parametrize("name", ["aks", "openshift", "rke2"])
def test_dra_support_is_ready_on_the_api_where_there_is_only_a_device_plugin(name):
    done = replay(PLATFORMS / f"{name}.yaml", "-r", "dra_support")
    assert (done.returncode, "only the API is tested" in rows(done)["dra_support"][1]) == (0, True)


def test_the_example_that_aks_is_pointed_to_makes_kaito_ready():
    example = ROOT / "deploy/operators/kaito.yaml"
    done = replay(PLATFORMS / "aks.yaml", "-r", "robust_controller", "--config", example)
    assert (done.returncode, rows(done)["robust_controller"]) == (0, ("ready", "KAITO"))


def test_openshift_as_installed_is_told_to_monitor_user_workloads(tmp_path):
    document = platform("openshift") | {"config": {"monitoring": CREDENTIALS["openshift"]}}
    document["objects"]["monitoring.coreos.com/v1/prometheuses"].pop()
    done = replay(written(tmp_path / "snapshot", document), "-r", "ai_service_metrics")
    assert (done.returncode, "enableUserWorkload: true" in done.stdout) == (3, True)


def test_the_manuals_example_replays(tmp_path):
    (example,) = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/reference/snapshots.md").read_text())
    (tmp_path / "example.yaml").write_text(example)
    done = replay(tmp_path / "example.yaml", "-r", "ai_inference")
    assert rows(done)["ai_inference"] == ("ready", "GatewayClass traefik")


def test_a_class_that_is_left_out_is_a_warning():
    done = replay(PLATFORMS / "gke.yaml", "-r", "ai_inference")
    assert "Warning about ai_inference\n  GatewayClass gke-l7-gxlb is left out, since it cannot split" in done.stdout


@pytest.mark.parametrize(("name", "is_offered"), [("eks", False), ("aks", False), ("talos", True)])
def test_the_waiver_is_not_offered_where_an_autoscaler_is_detected(name, is_offered):
    done = replay(PLATFORMS / f"{name}.yaml", "-r", "cluster_autoscaling")
    assert ("notApplicable:" in done.stdout) is is_offered


@pytest.mark.parametrize(("pool", "is_warned"), [("gpunp", False), ("aks-gpunp-31415926-vmss", True)])
def test_a_pool_that_no_node_is_in_gets_a_warning(pool, is_warned, tmp_path):
    config = written(tmp_path / "config", {"clusterAutoscaling": POOLS["aks"] | {"pool": pool}})
    done = replay(PLATFORMS / "aks.yaml", "-r", "cluster_autoscaling", "--config", config)
    assert (done.returncode, "No node has the label" in done.stdout) == (0, is_warned)


ACME = {
    "namespace": "acme",
    "podLabels": {"app": "acme"},
    "resource": {"apiVersion": "acme.example/v1", "kind": "Training", "spec": {"pod": "$podSpec"}},
    "invalid": {"spec": {"workers": 0}},
    "childLabel": "acme.example/training",
}


@pytest.mark.parametrize(
    ("requirement", "config", "advice"),
    [
        ("ai_inference", {"gateway": {"className": "gke-l7-rlb"}}, "Correct gateway.className"),
        ("ai_inference", {"gateway": {"certificate": "infra/nope"}}, "there is no such Secret"),
        ("ai_inference", {"gateway": {"certificate": "wildcard"}}, "Give it as namespace/name"),
        ("robust_controller", {"operator": ACME}, "does not serve Training in acme.example/v1"),
    ],
)
def test_a_mistake_in_the_config_is_named(requirement, config, advice, tmp_path):
    done = replay(PLATFORMS / "gke.yaml", "-r", requirement, "--config", written(tmp_path / "config", config))
    assert done.returncode == 3
    assert advice in fixes(done)[requirement]


def test_kueues_webhook_is_not_taken_for_trainers(tmp_path):
    document = platform("upstream")
    del document["objects"]["admissionregistration.k8s.io/v1/validatingwebhookconfigurations"][0]
    done = replay(written(tmp_path / "snapshot", document), "-r", "robust_controller")
    assert (done.returncode, "Kubeflow Trainer has no admission webhooks" in done.stdout) == (3, True)


@pytest.mark.parametrize(("name", "found"), [("eks", ["Karpenter"]), ("gke", ["Cluster Autoscaler"]), ("talos", [])])
def test_not_applicable_beside_an_installed_autoscaler_gets_a_warning(name, found, tmp_path):
    config = written(tmp_path / "config", {"notApplicable": {"cluster_autoscaling": "There is none."}})
    done = replay(PLATFORMS / f"{name}.yaml", "--config", config)
    assert re.findall(r"notApplicable.cluster_autoscaling, but (.*) is installed", done.stdout) == found


def test_another_releases_checklist_is_warned_of():
    path = PLATFORMS / "upstream.yaml"
    assert "The checklist is" not in replay(path).stdout
    assert "The checklist is 1.33, but the cluster runs" in replay(path, "--checklist", "1.33").stdout
