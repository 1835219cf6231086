"""Renders what `doctor --print-install` gives Helm with the real charts. It needs no lab, and downloads nothing.

AICONFORM_CHARTS names a folder with each chart unpacked, and the Gateway API's standard-install.yaml.
"""

import csv
import functools
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from aiconform.config.exporters import built_in_exporters
from aiconform.doctor.install.add_ons import TRAEFIK_WATCHES
from aiconform.doctor.install.recipes import catalogue
from aiconform.probes.model_server import QUEUE_DEPTH
from aiconform.providers import gateway_controllers, nvidia
from aiconform.providers.monitoring.prometheus_operator import Placement, placement
from tests.install.support import NVIDIA, bare, gpu_node, installations, node, script_for

CHARTS = Path(os.environ.get("AICONFORM_CHARTS", ""))
RECIPES = {recipe.release: recipe for recipe in catalogue().recipes.values() if recipe.chart}
RUNTIME_CLASS = {"node.k8s.io/v1/runtimeclasses": [{"metadata": {"name": "nvidia"}, "handler": "nvidia"}]}
# Between them, these clusters get every recipe and every conditional value.
CLUSTERS = {
    "": bare(node("gpu-1", NVIDIA, ["sku"])),
    "with a plugin": bare(gpu_node(labels=NVIDIA), objects=RUNTIME_CLASS),
    "with feature discovery": bare(node("gpu-1", NVIDIA), apis={"nfd.k8s-sigs.io/v1alpha1": {}}),
}

pytestmark = pytest.mark.skipif("AICONFORM_CHARTS" not in os.environ, reason="AICONFORM_CHARTS is not set")


def parsed(text):
    return [each for each in yaml.load_all(text.replace("- =\n", "- '='\n"), yaml.CSafeLoader) if each]


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    """The scripts' calls of Helm, by cluster and release."""
    folders = {name: tmp_path_factory.mktemp("script") for name in CLUSTERS}
    return {name: installations(folder, script_for(folder, CLUSTERS[name])) for name, folder in folders.items()}


@pytest.fixture(scope="module")
def render(calls):
    @functools.cache
    def objects(release, cluster=""):
        recipe = RECIPES[release]
        command = ["helm", "template", release, CHARTS / release, "--namespace", recipe.namespace, "--values", "-"]
        command += ["--kube-version", "1.35.0", "--api-versions", "apiregistration.k8s.io/v1", "--include-crds"]
        values = yaml.safe_dump(calls[cluster][release].values)
        done = subprocess.run(command, input=values, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return parsed(done.stdout)

    return objects


def of_kind(objects, kind):
    return [each for each in objects if each["kind"] == kind]


def one(objects, kind):
    (found,) = of_kind(objects, kind)
    return found


def pod_spec(objects, kind="Deployment"):
    return one(objects, kind)["spec"]["template"]["spec"]


def defaults(chart):
    """A chart's default values, with those of its subcharts."""
    own = yaml.safe_load((chart / "values.yaml").read_text()) or {}
    for subchart in (path.parent for path in chart.glob("charts/*/values.yaml")):
        own[subchart.name] = defaults(subchart) | (own.get(subchart.name) or {})
    return own


def unknown_keys(values, known, path=""):
    for key, value in values.items():
        if key not in known:
            yield f"{path}{key}"
        elif isinstance(value, dict) and known[key]:  # an empty default takes any keys
            yield from unknown_keys(value, known[key], f"{path}{key}.")


@pytest.mark.parametrize("release", RECIPES)
def test_the_chart_is_the_pinned_one_and_has_every_value(calls, release):
    chart = yaml.safe_load((CHARTS / release / "Chart.yaml").read_text())
    given = [found[release].values for found in calls.values() if release in found]

    assert chart["name"] == release
    assert chart["version"] in (RECIPES[release].version, "v1.0.0-devel")  # the GPU Operator's source has no version
    assert {key for values in given for key in values} == {
        key for entry in RECIPES[release].values for key in entry.set
    }
    assert [key for values in given for key in unknown_keys(values, defaults(CHARTS / release))] == []


@pytest.mark.parametrize("release", RECIPES)
def test_the_script_would_see_the_product_and_waits_for_its_objects(render, release):
    recipe = RECIPES[release]
    objects = render(release, "with a plugin" if release == "dcgm-exporter" else "")
    groups = {each["spec"]["group"] for each in objects if each["kind"] in ("CustomResourceDefinition", "APIService")}
    pods = [each["spec"]["template"] for each in objects if each["kind"] in ("Deployment", "DaemonSet")]
    names = {pod["metadata"]["labels"].get("app.kubernetes.io/name") for pod in pods}

    assert not recipe.api_groups or recipe.api_groups[0] in groups
    assert recipe.api_groups or (release in names and release in recipe.pods[0])
    assert recipe.wait_for.keys() <= {f"{each['kind'].lower()}/{each['metadata']['name']}" for each in objects}
    assert not [each for each in objects if each["apiVersion"].startswith("cert-manager.io/")]


def test_the_gateway_api_has_all_that_traefik_watches():
    recipe = catalogue().recipes["gatewayApi"]
    crds = of_kind(parsed((CHARTS / "standard-install.yaml").read_text()), "CustomResourceDefinition")
    served = {
        (version["name"], crd["spec"]["names"]["kind"])
        for crd in crds
        for version in crd["spec"]["versions"]
        if version["served"]
    }

    versions = {crd["metadata"]["annotations"]["gateway.networking.k8s.io/bundle-version"] for crd in crds}
    assert versions == {f"v{recipe.version}"}
    assert {(version, kind) for version, kinds in TRAEFIK_WATCHES.items() for kind in kinds} <= served
    assert recipe.wait_for.keys() <= {f"customresourcedefinition/{crd['metadata']['name']}" for crd in crds}


def test_traefik_serves_only_the_gateway_api_on_the_port_that_a_run_expects(render):
    objects = render("traefik")
    arguments = pod_spec(objects)["containers"][0]["args"]
    traits = gateway_controllers.lookup(one(objects, "GatewayClass")["spec"]["controllerName"], "traefik")

    assert {each.split(".")[1] for each in arguments if each.startswith("--providers.")} == {"kubernetesgateway"}
    assert f"--entryPoints.web.address=:{traits.ports['HTTP']}/tcp" in arguments
    assert one(objects, "Service")["spec"]["type"] == "ClusterIP"
    assert of_kind(objects, "Gateway") + of_kind(objects, "IngressClass") == []


def test_prometheus_selects_every_monitor_and_comes_alone(render):
    objects = render("kube-prometheus-stack")
    prometheus = one(objects, "Prometheus")

    assert placement(prometheus) == Placement("pod", {}, None, {})
    assert prometheus["spec"]["serviceMonitorSelector"] == {}
    assert "prometheus-operator" in pod_spec(objects)["containers"][0]["image"]
    unwanted = ("Alertmanager", "DaemonSet", "Job", "PrometheusRule", "ValidatingWebhookConfiguration")
    assert [each["kind"] for each in objects if each["kind"] in unwanted] == []
    assert {each["metadata"].get("namespace") for each in objects} == {None, "monitoring"}


def test_the_adapter_has_one_rule_and_reads_that_prometheus(render):
    objects = render("prometheus-adapter")
    (rule,) = yaml.safe_load(one(objects, "ConfigMap")["data"]["config.yaml"])["rules"]
    namespace = one(render("kube-prometheus-stack"), "Prometheus")["metadata"]["namespace"]

    assert rule["seriesQuery"].startswith(f"{QUEUE_DEPTH}{{")
    assert rule["name"]["as"] == QUEUE_DEPTH
    url = f"--prometheus-url=http://prometheus-operated.{namespace}.svc:9090"
    assert url in pod_spec(objects)["containers"][0]["args"]


def test_the_gpu_operator_has_the_toolkit_ignore_the_variable(render):
    objects = render("gpu-operator")
    spec = one(objects, "ClusterPolicy")["spec"]

    assert spec["toolkit"]["env"] == [{"name": nvidia.ACCEPT_VARIABLE, "value": "false"}]
    assert spec["cdi"]["enabled"]
    assert not spec["cdi"].get("nriPluginEnabled")
    assert spec["dcgmExporter"]["enabled"]
    assert spec["gfd"]["enabled"]
    for tolerations in (spec["daemonsets"]["tolerations"], pod_spec(objects, "DaemonSet")["tolerations"]):
        assert [each["key"] for each in tolerations] == ["nvidia.com/gpu", "sku"]


def test_the_gpu_operator_brings_no_second_feature_discovery(render):
    assert of_kind(render("gpu-operator", "with feature discovery"), "DaemonSet") == []


def test_the_exporter_runs_on_the_gpu_nodes_with_the_metrics_that_a_run_reads(render):
    objects = render("dcgm-exporter", "with a plugin")
    spec = pod_spec(objects, "DaemonSet")
    known = built_in_exporters()["dcgm"]
    counters = {row[0] for row in csv.reader(one(objects, "ConfigMap")["data"]["metrics"].splitlines()) if row}

    (term,) = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    assert [each["key"] for each in term["matchExpressions"]] == list(NVIDIA)
    assert (spec["tolerations"], spec["runtimeClassName"]) == ([{"operator": "Exists"}], "nvidia")
    assert spec["containers"][0]["ports"][0]["containerPort"] == known["port"]
    assert counters & known["utilisation"].keys()
    assert counters & known["memory"].keys()
    assert of_kind(objects, "ServiceMonitor") == []


def policies_for(objects, kind, resource):
    webhooks = (webhook for each in of_kind(objects, kind) for webhook in each["webhooks"])
    return [each["failurePolicy"] for each in webhooks if any(resource in rule["resources"] for rule in each["rules"])]


def test_trainer_has_its_webhook_and_no_jobset_of_its_own(render):
    objects = render("kubeflow-trainer")
    texts = (text for each in of_kind(objects, "ConfigMap") for text in each["data"].values())
    (config,) = (yaml.safe_load(text) for text in texts if "certManagement" in text)

    assert policies_for(objects, "ValidatingWebhookConfiguration", "trainjobs") == ["Fail"]
    assert config["certManagement"]["enable"]
    assert "trainer-controller-manager" in pod_spec(objects)["containers"][0]["image"]


def test_kueue_has_its_webhook_for_jobs(render):
    assert policies_for(render("kueue"), "MutatingWebhookConfiguration", "jobs") == ["Fail"]
