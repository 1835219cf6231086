"""When the probes cannot do their work, the verdict is inconclusive and says why."""

import contextlib
import re

import pytest
import yaml

from tests.support import Result, aiconform, eventually

pytestmark = pytest.mark.lab
ACCESS = "secure_accelerator_access"
NOT_THE_LABS = {
    "matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["lab-system"]}]
}


def assert_inconclusive(result, reason):
    assert result.status == 3, result.output
    for requirement in result.report["requirements"]:
        assert requirement["verdict"] == "inconclusive", result.output
        assert any(reason in scenario["reason"] for scenario in requirement["scenarios"]), result.output


@contextlib.contextmanager
def policy(lab, expression, *refused_pod):
    """Refuses the pods for which the expression is false. The lab's own are exempt."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "test"}}
    spec = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": NOT_THE_LABS},
        "validations": [{"expression": expression, "message": "not here"}],
    }
    binding = {"policyName": "test", "validationActions": ["Deny"]}
    lab.apply(
        head | {"kind": "ValidatingAdmissionPolicy", "spec": spec},
        head | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    )

    def is_refused():
        return lab(
            "exec", "--", "kubectl", "run", "p", "--image=x", "--dry-run=server", *refused_pod, check=False
        ).returncode

    try:
        eventually(is_refused)
        yield
    finally:
        lab.kubectl("delete", "validatingadmissionpolicybinding,validatingadmissionpolicy", "test")
        eventually(lambda: not is_refused())


def test_pods_are_refused(lab):
    with policy(lab, "false"):
        assert_inconclusive(lab.run(config={"timeouts": {"grace": 0.1}}), "the cluster refused a Pod")


def test_a_policy_against_the_variable_hides_no_leak(lab):
    """It cannot stop an image from setting the variable, and it says nothing about the mount or a runtime class."""
    lab.kubectl("taint", "node", "node-2", "team=ml:NoSchedule")
    try:
        with lab.broken("mount-grants-all"), policy(lab, "object.spec.containers.all(c, !has(c.env))", "--env=A=1"):
            result = lab.run(ACCESS, config={"accelerators": [lab.settings()["accelerators"][0] | {"dra": []}]})
    finally:
        lab.kubectl("taint", "node", "node-2", "team-")
    seen = {name.removesuffix(" (device plugin)"): s for name, s in result.scenarios(ACCESS).items()}
    assert "an image can set the variable" in seen["The all-devices variable grants nothing"]["reason"]
    assert seen["No runtime class grants unrequested devices"]["outcome"] == "failed"
    assert "could not be looked at: node-2 has the taint" in seen["A pod that asked for nothing gets nothing"]["reason"]


def test_the_image_will_not_pull(lab):
    config = {"probe": {"image": "127.0.0.1:1/missing:1"}, "timeouts": {"grace": 0.1}}
    assert_inconclusive(lab.run(config=config), "will not pull")


def test_a_user_with_no_permission(lab, tmp_path):
    """Nodes may be listed, so only the DRA half of detection fails. That must not read as "no DRA"."""
    lab.kubectl("create", "serviceaccount", "limited")
    lab.kubectl("create", "clusterrole", "limited", "--verb=get,list", "--resource=nodes,pods,namespaces")
    lab.kubectl("create", "clusterrolebinding", "limited", "--clusterrole=limited", "--serviceaccount=default:limited")
    kubeconfig = yaml.safe_load(lab.kubeconfig_of("limited", tmp_path / "k").read_text())

    result = lab.run(kubeconfig=tmp_path / "k")
    assert_inconclusive(result, "is forbidden")
    scenario = result.scenarios("secure_accelerator_access")["One holder too many waits (DRA)"]
    assert scenario["outcome"] == "inconclusive"
    assert 'cannot list resource "resourceslices"' in scenario["reason"]

    kubeconfig["users"][0]["user"] = {"token": "expired"}
    (tmp_path / "k").write_text(yaml.safe_dump(kubeconfig))
    refused = lab.run(kubeconfig=tmp_path / "k")
    assert (refused.status, "refused the credentials" in refused.output) == (2, True)


def test_each_absent_add_on_gives_the_next_step(lab, tmp_path):
    next_steps = {
        "gang_scheduling": "describe it under gang",
        "cluster_autoscaling": "Name the pool under clusterAutoscaling .* notApplicable.cluster_autoscaling",
        "pod_autoscaling": "no custom or external metrics API is served. Install an adapter",
        "accelerator_metrics": "describe yours under exporters",
        "ai_service_metrics": "names google under use, and it is not installed",
        "robust_controller": "describe it under operator",
    }
    config = {"accelerators": lab.settings()["accelerators"], "podAutoscaling": {"api": "external"}}
    config["use"] = {"monitoring": "google"}
    (tmp_path / "c").write_text(yaml.safe_dump(config))
    service = ("apiservice", "v1beta1.external.metrics.k8s.io")
    saved = yaml.safe_load(lab.kubectl("get", *service, "-o", "yaml"))
    lab.kubectl("delete", *service)
    try:
        chosen = [part for name in next_steps for part in ("-r", name)]
        options = ("--kubeconfig", lab.status("kubeconfig"), "--config", tmp_path / "c", "-o", tmp_path / "out")
        done = aiconform("run", *chosen, "--profile", "kubeflow", *options, "-j2")
    finally:
        lab.apply(saved | {"metadata": {"name": service[1]}})
    result = Result(done.returncode, done.stdout, tmp_path / "out")
    absent = dict.fromkeys(("kubeflow_katib", "kubeflow_training"), "not-offered")
    assert (result.status, result.verdicts()) == (3, dict.fromkeys(next_steps, "inconclusive") | absent)
    assert (result.folder / "kubeflow_katib/katib-conformance.log").read_text().startswith("Test 1 - failed.")
    for name, next_step in next_steps.items():
        assert re.search(next_step, result.requirement(name)["reason"])


def test_other_work_does_not_excuse_another_pools_new_accelerator_node(lab):
    """The pod is there before the node, so it lands before the node shows its accelerators."""
    term = {"matchExpressions": [{"key": "aiconform.example/group", "operator": "In", "values": ["other"]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    container = {
        "name": "c",
        "image": "python:3.12-slim",
        "command": ["python3", "-c", "import signal; signal.pause()"],
    }
    spec = {"affinity": affinity, "tolerations": [{"operator": "Exists"}], "containers": [container]}
    lab.apply(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "early", "namespace": "lab-system"}, "spec": spec}
    )
    lab("fault", "on", "autoscaler-grows-every-group")
    try:
        result = lab.run("cluster_autoscaling", config={"timeouts": {"grace": 1}})
    finally:
        lab.kubectl("delete", "pod", "-n", "lab-system", "early", "--ignore-not-found", "--force")
        lab("fault", "off", "autoscaler-grows-every-group")
    assert_inconclusive(result, "joined another group, with no work of its kind")


def test_an_unknown_accelerator_is_named_and_never_passed(lab):
    result = lab.run("dra_support", ACCESS, config={"accelerators": []})
    assert_inconclusive(result, "describe it under accelerators in the config: DRA driver")
    assert_inconclusive(result, "DRA driver sim.aiconform.example")


def test_a_missing_vendor_library_proves_nothing(lab):
    accelerator = lab.settings()["accelerators"][0] | {"identity": "nvml"}
    assert_inconclusive(lab.run("dra_support", config={"accelerators": [accelerator]}), "libnvidia-ml.so.1 is not in")


def test_a_gateway_that_cannot_be_reached(lab):
    config = {"gateway": {"address": "127.0.0.1:1"}, "timeouts": {"route": 8}}
    assert_inconclusive(lab.run("ai_inference", config=config), "cannot be reached from a pod")


def test_a_listener_port_that_the_gateway_does_not_have(lab):
    config = {"gateway": {"port": 81}, "timeouts": {"grace": 0.1}}
    assert_inconclusive(lab.run("ai_inference", config=config), "PortUnavailable")
