"""The cluster that kubernetes-sigs/ai-conformance prepares for its own suite, with all of its products at once.

Kueue and Trainer both have a webhook for TrainJobs, and either may answer first. So one run proves little.
"""

import json
import re
from collections import Counter

import pytest
import yaml

from aiconform.config import Config
from aiconform.documents import overlay
from aiconform.providers.operators.trainer import RESERVED_VARIABLE
from aiconform.suite import manifest
from tests.interop.breakage import having, named, objects
from tests.interop.checks.base import ADAPTER, KUEUE, PROMETHEUS, TRAINER
from tests.interop.verify import decider
from tests.support import eventually

DECIDERS = {
    "gang_scheduling": KUEUE,
    "robust_controller": TRAINER,
    "pod_autoscaling": ADAPTER,
    "ai_service_metrics": PROMETHEUS,
}
GAUGE = "ai_conformance_hpa_queue_depth"
RELEASE = {"matchLabels": {"release": "kube-prometheus-stack"}}
STOCK_TIMEOUTS = Config().timeouts.model_dump(by_alias=True)
RUNS = 10
DRY_RUNS = 40


@pytest.fixture(scope="module")
def stack(lab, present):
    """A bare lab, so that no stand-in can help, with the products set up as upstream sets them up."""
    if present != set(DECIDERS.values()) or not lab.layout.has("bare"):
        pytest.skip(f"the reference stack is a bare lab with {', '.join(DECIDERS.values())}, and no other product")
    assert objects(lab, "resourceslices"), "the lab has no accelerator; apply sim-driver from deploy/kind/addons.yaml"
    config_map, _ = named(lab, "configmap", "prometheus-adapter")
    rules = yaml.safe_load(config_map["data"]["config.yaml"])["rules"]
    assert [rule["seriesQuery"].partition("{")[0] for rule in rules] == [GAUGE], "the adapter must have only this rule"
    (prometheus,) = objects(lab, "prometheuses")
    assert prometheus["spec"]["podMonitorSelector"] == prometheus["spec"]["serviceMonitorSelector"] == RELEASE
    return lab


@pytest.mark.parametrize("number", range(1, RUNS + 1))
def test_it_passes_with_only_the_accelerator_in_the_config(stack, number):
    flags = ["--strictness", "baseline"]
    result = stack.run(*DECIDERS, bare=True, sweep=True, config={"timeouts": STOCK_TIMEOUTS}, flags=flags)

    assert result.verdicts() == dict.fromkeys(DECIDERS, "passed"), result.output
    assert result.status == 0
    for name, product in DECIDERS.items():
        requirement = result.requirement(name)
        assert decider(requirement) == product
        assert requirement["verdicts"]["full"] == "passed", result.output
    assert stack.our_objects() == []


def refusing_webhook(lab, obj):
    """Return the name of the webhook that refuses an object in a dry run, or "" if it is admitted."""
    done = lab.run_kubectl("create", "--dry-run=server", "-f", "-", input=json.dumps(obj))
    denial = re.search(r'admission webhook "(.*?)" denied', done.stderr)
    assert denial or done.returncode == 0, done.stderr
    return denial[1] if denial else ""


def test_only_trainer_refuses_the_invalid_train_job(stack):
    pod = {"spec": {"containers": [{"name": "node", "image": "none"}]}}
    valid = manifest("trainer/train-job", name="dry-run", nodes=1, runtime="runtime")
    invalid = overlay(valid, {"spec": {"trainer": RESERVED_VARIABLE}})
    no_runtime = overlay(valid, {"spec": {"runtimeRef": {"name": "absent"}}})
    with having(manifest("trainer/runtime", template=pod))(stack):
        eventually(lambda: not refusing_webhook(stack, valid))
        refusals = Counter(refusing_webhook(stack, invalid) for _ in range(DRY_RUNS))
        control = Counter(refusing_webhook(stack, no_runtime) for _ in range(DRY_RUNS))
    print(f"the invalid TrainJob: {refusals}; one with no runtime: {control}")

    assert refusals == {"validator.trainjob.trainer.kubeflow.org": DRY_RUNS}
    assert "vtrainjob.kb.io" in control, "Kueue's webhook never answered first, so the count above proves nothing"
