"""What the script installs on a cluster, and what it leaves alone."""

import re

import pytest

from aiconform.checklist import CATEGORY_OF
from aiconform.doctor.install import plan
from aiconform.doctor.install.add_ons import TRAEFIK_WATCHES
from aiconform.doctor.install.recipes import catalogue
from tests.install.support import (
    GATEWAY,
    NVIDIA,
    bare,
    comments,
    gpu_node,
    installations,
    node,
    pod,
    releases,
    script_for,
)
from tests.snapshots.support import NAMES, examine, platform, replay, standing_in, written

STACK = "kube-prometheus-stack"
ADAPTER = "prometheus-adapter"
TRAINER = ["jobset", "kubeflow-trainer"]
ADD_ONS = ["gateway-api", "traefik", STACK, ADAPTER, *TRAINER, "kueue"]
GATEWAY_API = {
    f"{GATEWAY}/{version}": {"cluster": {f"{kind.lower()}{'es' if kind[-1] == 's' else 's'}": kind for kind in kinds}}
    for version, kinds in TRAEFIK_WATCHES.items()
}
MONITORS = {"monitoring.coreos.com/v1": {"namespaced": {"podmonitors": "PodMonitor", "prometheuses": "Prometheus"}}}
PROMETHEUSES = "monitoring.coreos.com/v1/prometheuses"
CLUSTER_POLICY = {"nvidia.com/v1": {"cluster": {"clusterpolicies": "ClusterPolicy"}}}


def prometheus(name="main", **spec):
    selectors = {"podMonitorSelector": {}, "podMonitorNamespaceSelector": {}}
    return {"metadata": {"name": name, "namespace": "obs"}, "spec": selectors | spec}


def with_prometheus(*servers):
    return bare(apis=MONITORS, objects={PROMETHEUSES: list(servers)})


def forbidden(path):
    return [{"path": path, "status": 403, "message": "it is forbidden"}]


def test_a_bare_cluster_gets_every_add_on_and_advice_for_the_rest(tmp_path):
    script = script_for(tmp_path, bare())

    assert releases(script) == ADD_ONS
    assert "No script can add an accelerator node" in comments(script)
    assert "No script can set up a node autoscaler" in comments(script)
    assert "no gang scheduler was found" not in comments(script)


@pytest.mark.parametrize("name", NAMES)
def test_a_certified_platform_gets_only_what_it_lacks(tmp_path, name):
    lacking = {
        "gke": TRAINER,  # KubeRay has no webhooks there
        "talos": [STACK, ADAPTER, "dcgm-exporter", *TRAINER],
        "vks": ["gateway-api", "traefik", *TRAINER],
    }
    assert releases(script_for(tmp_path, platform(name))) == lacking.get(name, [])


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["-r", "gang_scheduling"], ["kueue"]),
        (["-r", "pod_autoscaling"], [STACK, ADAPTER]),
        (["-r", "kubeflow_training", "-r", "robust_controller"], TRAINER),
        (["--skip", "ai_inference", "--skip", "pod_autoscaling"], [STACK, *TRAINER, "kueue"]),
        (["-r", "dra_support"], []),
    ],
)
def test_it_follows_the_selection(tmp_path, arguments, expected):
    assert releases(script_for(tmp_path, bare(), *arguments)) == expected


def test_it_does_nothing_for_a_requirement_that_is_not_applicable(tmp_path):
    config = {"notApplicable": {"cluster_autoscaling": "None.", "kubeflow_training": "None."}}
    selection = ["-r", "cluster_autoscaling", "-r", "kubeflow_training", "-r", "dra_support"]

    assert script_for(tmp_path, bare(), *selection, config=config).endswith("\necho 'Nothing is missing.'\n")


LEFT_ALONE = {
    "Kueue of an unknown version": (
        "gang_scheduling",
        bare(apis={"kueue.x-k8s.io/v9": {"cluster": {"clusterqueues": "ClusterQueue"}}}),
        "already has the API group kueue.x-k8s.io",
    ),
    "Trainer with no pods": (
        "robust_controller",
        bare(apis={"trainer.kubeflow.org/v1alpha1": {"namespaced": {"trainjobs": "TrainJob"}}}),
        "no ready pod of Kubeflow Trainer",
    ),
    "an operator that only needs describing": (
        "robust_controller",
        bare(apis={"kaito.sh/v1beta1": {"namespaced": {"workspaces": "Workspace"}}}),
        "set use.operator to trainer",
    ),
    "only the ServiceMonitor CRD": (
        "ai_service_metrics",
        bare(apis={"monitoring.coreos.com/v1": {"namespaced": {"servicemonitors": "ServiceMonitor"}}}),
        "already has the API group monitoring.coreos.com",
    ),
    "an operator with no Prometheus": ("ai_service_metrics", with_prometheus(), "there is no Prometheus object"),
    "an adapter with no custom rule": (
        "pod_autoscaling",
        bare(objects={"v1/pods": [pod("adapter-1", {"app.kubernetes.io/name": ADAPTER})]}),
        "already has the pod elsewhere/adapter-1",
    ),
    "a Prometheus with shards": ("pod_autoscaling", with_prometheus(prometheus(shards=2)), "found no Prometheus"),
    "a Prometheus on localhost": ("pod_autoscaling", with_prometheus(prometheus(listenLocal=True)), "found no Prom"),
    "two behind one Service": ("pod_autoscaling", with_prometheus(prometheus(), prometheus("b")), "found no Prom"),
    "a prefix that Helm would run": (
        "pod_autoscaling",
        with_prometheus(prometheus(routePrefix='/{{ fail "x" }}\n- --more')),
        "found no Prometheus",
    ),
    "a GatewayClass that is not accepted": (
        "ai_inference",
        bare(
            apis=GATEWAY_API,
            objects={
                f"{GATEWAY}/v1/gatewayclasses": [{"metadata": {"name": "own"}, "spec": {"controllerName": "a/b"}}]
            },
        ),
        "GatewayClasses found: own",
    ),
    "a gateway with no class": (
        "ai_inference",
        bare(apis=GATEWAY_API | {"gateway.envoyproxy.io/v1alpha1": {}}),
        "has the CRDs of Envoy Gateway",
    ),
    "a Traefik for Ingresses": (
        "ai_inference",
        bare(objects={"v1/pods": [pod("traefik-1", {"app.kubernetes.io/name": "traefik"})]}),
        "already has the pod elsewhere/traefik-1",
    ),
    "an older Gateway API": (
        "ai_inference",
        bare(apis={f"{GATEWAY}/v1": {"cluster": {"gatewayclasses": "GatewayClass"}}}),
        "does not replace CRDs that someone else manages",
    ),
    "GKE's Gateway API": ("ai_inference", bare(kubernetes="v1.35.0-gke.1"), "--gateway-api=standard"),
    "k3s's Gateway API": ("ai_inference", bare(kubernetes="v1.35.0+k3s1"), "HelmChartConfig"),
    "a GPU Operator that offers nothing": (
        "secure_accelerator_access",
        bare(node("gpu-1", NVIDIA), apis=CLUSTER_POLICY),
        "already has the API group nvidia.com",
    ),
    "a DRA driver that offers nothing": (
        "secure_accelerator_access",
        bare(
            node("gpu-1", NVIDIA),
            objects={"resource.k8s.io/v1/deviceclasses": [{"metadata": {"name": "gpu.nvidia.com"}, "spec": {}}]},
        ),
        "The DeviceClass gpu.nvidia.com exists",
    ),
    "AKS's driver": (
        "secure_accelerator_access",
        bare(node("gpu-1", NVIDIA | {"kubernetes.azure.com/agentpool": "gpus"})),
        "AKS installs the driver",
    ),
    "GPUs behind a taint": (
        "secure_accelerator_access",
        bare(node("gpu-1", NVIDIA, ["team"], **{"nvidia.com/gpu": "2"})),
        "tolerations",
    ),
    "the GPU Operator's exporter": ("accelerator_metrics", bare(gpu_node(), apis=CLUSTER_POLICY), "dcgmExporter.enab"),
    "an exporter that does not start": (
        "accelerator_metrics",
        bare(gpu_node(), objects={"v1/pods": [pod("dcgm-exporter-1", {"app.kubernetes.io/name": "dcgm-exporter"})]}),
        "already has the pod elsewhere/dcgm-exporter-1",
    ),
    "another vendor's exporter": (
        "accelerator_metrics",
        bare(node("gpu-1", **{"amd.com/gpu": "1"})),
        "Install the accelerator vendor's exporter",
    ),
    "an unknown accelerator": (
        "secure_accelerator_access",
        bare(node("npu-1", **{"example.com/npu": "1"})),
        "run `aiconform init` to describe it: resource example.com/npu",
    ),
}


@pytest.mark.parametrize(("requirement", "document", "advice"), LEFT_ALONE.values(), ids=LEFT_ALONE)
def test_it_installs_nothing_over_what_is_there(tmp_path, requirement, document, advice):
    script = script_for(tmp_path, document, "-r", requirement)

    assert releases(script) == []
    assert advice in comments(script)


@pytest.mark.parametrize(
    ("requirement", "document", "path"),
    [
        ("gang_scheduling", bare(), "/api/v1/pods"),  # YuniKorn is found by its pod
        ("ai_service_metrics", bare(), "/api/v1/services"),
        ("pod_autoscaling", with_prometheus(), f"/apis/{PROMETHEUSES}"),
        ("ai_inference", bare(apis=GATEWAY_API), f"/apis/{GATEWAY}/v1/gatewayclasses"),
        ("secure_accelerator_access", bare(node("gpu-1", NVIDIA)), "/api/v1/pods"),
        ("secure_accelerator_access", bare(node("gpu-1", NVIDIA)), "/api/v1/nodes"),
        ("accelerator_metrics", bare(gpu_node()), "/api/v1/pods"),
    ],
)
def test_a_failed_read_is_not_an_absent_product(tmp_path, requirement, document, path):
    script = script_for(tmp_path, document | {"errors": forbidden(path), "complete": True}, "-r", requirement)

    assert releases(script) == []
    assert "a read failed, and the product may be there" in comments(script)
    assert "it is forbidden (HTTP 403)" in comments(script)


@pytest.mark.parametrize(
    ("requirement", "config"),
    [
        ("gang_scheduling", {"use": {"gang": "volcano"}}),
        ("robust_controller", {"use": {"operator": "kuberay"}}),
        ("kubeflow_training", {"use": {"training": "trainingOperator"}}),
        ("ai_service_metrics", {"use": {"monitoring": "victoriaMetrics"}}),
        ("pod_autoscaling", {"use": {"podAutoscaling": "keda"}}),
        ("pod_autoscaling", {"podAutoscaling": {"api": "external"}}),
        ("pod_autoscaling", {"podAutoscaling": {"name": "our adapter"}}),
        ("pod_autoscaling", {"monitoring": {"url": "https://prometheus.example"}}),
        ("ai_inference", {"gateway": {"className": "istio"}}),
        ("ai_inference", {"gateway": {"existing": "ours/gateway"}}),
    ],
)
def test_it_installs_nothing_that_the_config_would_not_use(tmp_path, requirement, config):
    script = script_for(tmp_path, bare(gpu_node()), "-r", requirement, config=config)

    assert releases(script) == []
    assert f"To do by hand, for {requirement}" in script


@pytest.mark.parametrize(
    ("requirement", "apis", "expected"),
    [
        ("ai_inference", GATEWAY_API, ["traefik"]),
        ("robust_controller", {"jobset.x-k8s.io/v1alpha2": {}}, ["kubeflow-trainer"]),
    ],
)
def test_it_keeps_a_dependency_that_is_there(tmp_path, requirement, apis, expected):
    assert releases(script_for(tmp_path, bare(apis=apis), "-r", requirement)) == expected


SERVICE = {"metadata": {"name": "prometheus-server", "namespace": "obs"}, "spec": {"ports": [{"port": 80}]}}


@pytest.mark.parametrize(
    ("document", "config", "expected"),
    [
        (with_prometheus(prometheus(routePrefix="/p/")), None, ("http://prometheus-operated.obs.svc", 9090, "/p")),
        (bare(objects={"v1/services": [SERVICE]}), None, ("http://prometheus-server.obs.svc", 80, "")),
        (bare(), {"monitoring": {"url": "http://mimir.obs.svc/api"}}, ("http://mimir.obs.svc", 80, "/api")),
    ],
)
def test_the_adapter_reads_the_prometheus_that_is_there(tmp_path, document, config, expected):
    found = installations(tmp_path, script_for(tmp_path, document, "-r", "pod_autoscaling", config=config))

    assert list(found) == [ADAPTER]
    assert tuple(found[ADAPTER].values["prometheus"].values()) == expected


def test_the_adapters_rule_has_the_names_of_the_config(tmp_path):
    config = {"podAutoscaling": {"gauge": "vllm:waiting", "metric": "waiting"}}
    script = script_for(tmp_path, bare(), "-r", "pod_autoscaling", config=config)

    (rule,) = installations(tmp_path, script)[ADAPTER].values["rules"]["custom"]
    assert (rule["seriesQuery"], rule["name"]["as"]) == ('vllm:waiting{namespace!="",pod!=""}', "waiting")


def test_nvidia_gpus_with_no_driver_get_the_operator_and_no_second_exporter(tmp_path):
    document = bare(node("gpu-1", NVIDIA, ["sku", "node.kubernetes.io/unschedulable"]), apis={"nfd.k8s-sigs.io/v1": {}})
    found = installations(tmp_path, script_for(tmp_path, document, "-r", "accelerator_metrics"))

    assert list(found) == ["gpu-operator"]
    values = found["gpu-operator"].values
    assert values["nfd"] == {"enabled": False}
    assert [each["key"] for each in values["daemonsets"]["tolerations"]] == ["nvidia.com/gpu", "sku"]


@pytest.mark.parametrize(
    ("second", "key", "values"), [(NVIDIA, *NVIDIA, ["true"]), ({}, "kubernetes.io/hostname", ["gpu-1", "gpu-2"])]
)
def test_the_exporter_runs_only_on_the_gpu_nodes(tmp_path, second, key, values):
    document = bare(node("cpu-1"), gpu_node("gpu-1", NVIDIA), gpu_node("gpu-2", second))
    found = installations(tmp_path, script_for(tmp_path, document, "-r", "accelerator_metrics"))["dcgm-exporter"]

    required = found.values["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    assert required["nodeSelectorTerms"] == [{"matchExpressions": [{"key": key, "operator": "In", "values": values}]}]
    assert "runtimeClassName" not in found.values


def test_a_problem_that_the_step_does_not_solve_is_kept(tmp_path):
    document = bare(node("gpu-1", NVIDIA, ["team"], **{"nvidia.com/gpu": "2"}))
    script = script_for(tmp_path, document, "-r", "accelerator_metrics")

    assert releases(script) == ["dcgm-exporter"]
    assert "probe: tolerations: - key: team" in comments(script)


def test_a_leaking_toolkit_gets_its_remedy_and_is_not_changed(tmp_path):
    script = script_for(tmp_path, platform("rke2"), "-r", "secure_accelerator_access")

    assert releases(script) == []
    assert "ACCEPT_NVIDIA_VISIBLE_DEVICES_ENVVAR_WHEN_UNPRIVILEGED=false" in comments(script)


def test_a_snapshot_saved_for_one_requirement_gives_the_script_for_all(tmp_path):
    saved = tmp_path / "saved.json"
    examine(standing_in(bare(gpu_node())), "-r", "dra_support", "--save-snapshot", saved)

    assert releases(replay(saved, "--print-install").stdout) == [*ADD_ONS[:4], "dcgm-exporter", *ADD_ONS[4:]]


def test_an_older_snapshot_still_says_whether_the_cluster_is_ready(tmp_path, monkeypatch):
    saved = tmp_path / "saved.json"
    monkeypatch.setattr(plan, "read_all", lambda site: None)
    examine(standing_in(bare()), "-r", "dra_support", "--save-snapshot", saved)

    assert "\nNot ready: " in replay(saved).stdout
    script = replay(saved, "--print-install").stdout
    assert releases(script) == [STACK, *TRAINER, "kueue"]
    assert "is not in the snapshot" in comments(script)


@pytest.mark.parametrize(
    ("document", "requirement", "expected"),
    [
        (bare(), "gang_scheduling", ["--print-install"]),
        (bare(), "cluster_autoscaling", []),
        (bare(node("npu-1", **{"example.com/npu": "1"})), "secure_accelerator_access", ["aiconform init"]),
    ],
)
def test_the_ordinary_output_points_to_what_would_help(tmp_path, document, requirement, expected):
    ending = replay(written(tmp_path / "snapshot.json", document), "-r", requirement).stdout.partition("Not ready:")[2]

    assert ending
    assert re.findall("--print-install|aiconform init", ending) == expected


def test_the_ordinary_output_warns_of_another_versions_checklist(tmp_path):
    printed = replay(written(tmp_path / "snapshot.json", bare()), "--checklist", "1.34").stdout

    assert "The checklist is 1.34, but the cluster runs Kubernetes 1.35" in printed


def test_the_recipes_refer_only_to_what_exists():
    earlier = set()
    for key, recipe in catalogue().recipes.items():
        assert set(recipe.needs) <= earlier
        assert recipe.instead.keys() <= catalogue().platforms.keys()
        assert bool(recipe.chart and recipe.namespace) != (recipe.version in recipe.manifest)
        keys = [name for entry in recipe.values for name in entry.set]
        assert len(keys) == len(set(keys)), "a repeated key would replace the earlier one"
        earlier.add(key)
    assert {*plan.PRODUCTS, *plan.NEED_A_DRIVER} <= CATEGORY_OF.keys()
