"""When the probes cannot do their work, the verdict is inconclusive and says why."""

import re

import pytest
import yaml

from tests.in_process import invoke
from tests.lab.lockdowns import policy
from tests.lab.scenarios import (
    DRA_POD,
    EACH_MUST,
    NODE_SCALING,
    ROUTING,
    assert_inconclusive,
    scenario,
)
from tests.support import Result

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("quiet")]
AT_ONCE = {"timeouts": {"grace": 0.1}}


def test_pods_are_refused(lab):
    with policy(lab, "no-pods", "false"):
        result = lab.run(scenarios=[*EACH_MUST, NODE_SCALING], config=AT_ONCE)
    assert_inconclusive(result, "failed to create Pod")


def test_the_image_will_not_pull(lab):
    config = AT_ONCE | {"probe": {"image": "127.0.0.1:1/missing:1"}}
    assert_inconclusive(lab.run(scenarios=EACH_MUST, config=config), "will not pull")


def test_a_user_with_no_permission(lab, tmp_path):
    """Nodes may be listed, so only the DRA half of detection fails. That must not read as "no DRA"."""
    lab.kubectl("create", "serviceaccount", "limited")
    lab.kubectl("create", "clusterrole", "limited", "--verb=get,list", "--resource=nodes,pods,namespaces")
    lab.kubectl("create", "clusterrolebinding", "limited", "--clusterrole=limited", "--serviceaccount=default:limited")
    result = lab.run(kubeconfig=lab.kubeconfig_of("limited", tmp_path / "k"))
    assert_inconclusive(result, "is forbidden")
    by_dra = scenario(result, "One holder too many waits (DRA)")
    assert by_dra["outcome"] == "inconclusive"
    assert 'cannot list resource "resourceslices"' in by_dra["reason"]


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
    config |= {"use": {"monitoring": "google"}, "timeouts": {"sweep": 0.01}}
    (tmp_path / "c").write_text(yaml.safe_dump(config))
    service = ("apiservice", "v1beta1.external.metrics.k8s.io")
    saved = yaml.safe_load(lab.kubectl("get", *service, "-o", "yaml"))
    lab.kubectl("delete", *service)
    try:
        chosen = [part for name in next_steps for part in ("-r", name)]
        options = ("--kubeconfig", lab.status("kubeconfig"), "--config", tmp_path / "c", "-o", tmp_path / "out")
        done = invoke("run", *chosen, "--profile", "kubeflow", *options)
    finally:
        lab.apply(saved | {"metadata": {"name": service[1]}})
        lab.kubectl("wait", "--for=condition=Available", *service)
    result = Result(done.returncode, done.stdout, tmp_path / "out")
    absent = dict.fromkeys(("kubeflow_katib", "kubeflow_training"), "not-offered")
    assert (result.status, result.verdicts()) == (3, dict.fromkeys(next_steps, "inconclusive") | absent)
    assert (result.folder / "kubeflow_katib/katib-conformance.log").read_text().startswith("Test 1 - failed.")
    for name, next_step in next_steps.items():
        assert re.search(next_step, result.requirement(name)["reason"])


def test_a_missing_vendor_library_and_a_gateway_that_cannot_be_reached(lab):
    """They share a run, since each touches one scenario."""
    config = {
        "accelerators": [lab.settings()["accelerators"][0] | {"identity": "nvml"}],
        "gateway": {"address": "127.0.0.1:1"},
        "timeouts": {"route": 6},
    }
    result = lab.run(scenarios=[DRA_POD, ROUTING], config=config)
    for text, reason in [(DRA_POD, "libnvidia-ml.so.1 is not in"), (ROUTING, "cannot be reached from a pod")]:
        assert scenario(result, text)["outcome"] == "inconclusive", result.output
        assert reason in scenario(result, text)["reason"]


def test_a_listener_port_that_the_gateway_does_not_have(lab):
    result = lab.run(scenarios=[ROUTING], config=AT_ONCE | {"gateway": {"port": 81}})
    assert_inconclusive(result, "PortUnavailable")
