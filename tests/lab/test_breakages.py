"""`make interop` needs real products, which CI lacks. So its ways to break one are run against the stand-ins."""

import contextlib
import json

import pytest

from aiconform.config import Config
from tests.interop import breakage
from tests.interop.checks import CHECKS, Check
from tests.interop.verify import verify
from tests.support import aiconform, eventually

OPERATOR_API = "operator.aiconform.example"


def is_admitted(lab, workers):
    """Whether the API server would store a resource of the stand-in operator."""
    training = {"apiVersion": f"{OPERATOR_API}/v1", "kind": "Training", "metadata": {"name": "dry-run"}}
    text = json.dumps(training | {"spec": {"workers": workers, "pod": {}}})
    return lab.run_kubectl("create", "--dry-run=server", "-f", "-", input=text).returncode == 0


def wait_for_the_healthy_webhook(lab):
    eventually(lambda: is_admitted(lab, workers=1) and not is_admitted(lab, workers=0))


@contextlib.contextmanager
def until_the_namespace_is_held_up(lab):
    """Keep things broken until the run's namespace waits for the stopped API, as it does with a slower product."""
    yield
    eventually(lambda: breakage.namespaces_held_up_by_an_api(lab))
    done = aiconform("cleanup", "--kubeconfig", lab.status("kubeconfig"))
    assert done.returncode == 2
    assert "custom.metrics.k8s.io" in done.stderr
    assert "kubectl get apiservices" in done.stderr


@pytest.mark.lab
def test_a_check_cleans_up_after_removed_webhooks_and_a_stopped_aggregated_api(lab, quiet):
    hooks = [hook for obj in breakage.objects(lab, "validatingwebhookconfigurations") for hook in obj["webhooks"]]
    assert any("url" in hook["clientConfig"] for hook in hooks)  # these have no Service to match a name with

    changes = [breakage.stopped("adapter"), breakage.without_webhooks("trainings"), until_the_namespace_is_held_up]
    check = Check("broken", changes, "inconclusive", "installed without webhooks")
    check.product = "the lab's operator"
    check.requirement = "robust_controller"
    verify(lab, check, {}, scenarios=["own webhook"])

    assert lab.our_namespaces() == []
    wait_for_the_healthy_webhook(lab)


@pytest.mark.lab
def test_a_controller_is_reconfigured_and_put_back(lab):
    def accept_no_workers(text):
        return text.replace('["workers"] >= 1', '["workers"] >= 0')

    with breakage.reconfigured("stand-ins", accept_no_workers, "operator")(lab):
        eventually(lambda: is_admitted(lab, workers=0))
    wait_for_the_healthy_webhook(lab)


@pytest.mark.lab
def test_a_kind_is_refused_and_admitted_again(lab):
    wait_for_the_healthy_webhook(lab)
    with breakage.refusing(OPERATOR_API, "trainings")(lab):
        eventually(lambda: not is_admitted(lab, workers=1))
    wait_for_the_healthy_webhook(lab)


@pytest.mark.lab
def test_an_object_is_added_and_patched_and_both_are_undone(lab):
    def specs():
        return [budget["spec"] for budget in breakage.objects(lab, "poddisruptionbudgets")]

    before = {"selector": {"matchLabels": {"a": "1"}}}
    after = {"selector": {"matchLabels": {"b": "2"}}, "minAvailable": 1}
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "any"}, "spec": before}
    with breakage.having(budget)(lab):
        with breakage.patched("poddisruptionbudgets", after)(lab):
            assert specs() == [after]
        assert specs() == [before]
    assert specs() == []


@pytest.mark.lab
def test_a_fault_is_switched_on_and_off(lab):
    with breakage.faults("operator-webhook-accepts-all")(lab):
        assert is_admitted(lab, workers=0)
    assert not is_admitted(lab, workers=0)


def test_the_config_of_every_check_is_valid():
    configs = [Config.model_validate(check.config) for check in CHECKS]
    assert configs
