"""`aiconform doctor`, and whether its advice works."""

import re
import resource

import pytest
import yaml

from aiconform.checklist import LEVELS
from aiconform.config import Config, loader
from tests.in_process import invoke
from tests.support import aiconform

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("quiet")]


def doctor(lab, *arguments):
    return invoke("doctor", *arguments, env=lab.env)


def states(done):
    return dict(re.findall(r"^(\w+) +(?:MUST|SHOULD|OPTIONAL) +(ready|not ready|not-applicable)", done.stdout, re.M))


def children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def test_the_healthy_lab_is_ready_within_five_seconds_of_cpu(lab):
    """The wall clock would measure how busy the machine is."""
    before = children_cpu_seconds()
    done = aiconform("doctor", "--lab", env=lab.env)
    assert children_cpu_seconds() - before < 5
    assert (done.returncode, states(done)) == (0, dict.fromkeys(LEVELS["1.34"], "ready")), done.stdout + done.stderr
    for words in ("Context aiconform-lab (https://", "checklist 1.34", "DRA: sim.aiconform.example (lab, simulated), "):
        assert words in done.stdout
    assert re.search(r"the lab's operator \(stand-in\)(.|\n)*load balancer(.|\n)*add a node", done.stdout)


def test_it_needs_no_right_to_change_anything_and_names_those_that_a_run_lacks(lab, tmp_path):
    lab.kubectl("create", "serviceaccount", "reader")
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]
    lab.apply(
        {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": {"name": "reader"},
            "rules": rules,
        }
    )
    lab.kubectl("create", "clusterrolebinding", "reader", "--clusterrole=reader", "--serviceaccount=default:reader")
    done = doctor(lab, "--kubeconfig", lab.kubeconfig_of("reader", tmp_path / "k"), "--config", lab.status("config"))
    assert (done.returncode, set(states(done).values())) == (3, {"not ready"})
    assert "forbidden" not in done.stdout + done.stderr
    for lacked in ("create, delete namespaces cluster-wide", "create, delete, patch queues.gang.aiconform.example"):
        assert lacked in done.stdout
    _, missing = done.stdout.split("\nMissing permissions\n")
    assert "list" not in missing


def test_a_user_with_no_rights_gets_a_diagnosis_and_no_crash(lab, tmp_path):
    lab.kubectl("create", "serviceaccount", "nobody")
    done = doctor(lab, "--kubeconfig", lab.kubeconfig_of("nobody", tmp_path / "k"))
    assert (done.returncode, done.stderr) == (3, "")
    assert "get, list nodes cluster-wide" in done.stdout


def test_with_no_config_it_says_what_to_install_or_describe(lab):
    done = doctor(lab, "--kubeconfig", lab.status("kubeconfig"), "--all")
    assert done.returncode == 3
    ready = {name for name, state in states(done).items() if state == "ready"}
    assert ready == {"ai_inference", "advanced_inference_ingress", "ai_service_metrics", "workload_sandboxing"}
    for words in (
        "- driver: sim.aiconform.example",
        "no gang scheduler was found",
        "clusterAutoscaling:",
        "Katib is not",
        "set composable.attach",
        "under disaggregatedInference",
    ):
        assert words in done.stdout
    assert doctor(lab, "--kubeconfig", lab.status("kubeconfig"), "-r", "ai_inference").returncode == 0


def test_the_printed_config_is_valid_with_any_of_its_blocks_and_fixes_a_taint(lab, tmp_path):
    lab.kubectl("taint", "node", "node-2", "team=ml:NoSchedule")
    try:
        assert states(doctor(lab, "--lab"))["secure_accelerator_access"] == "not ready"
        _, *blocks = (printed := doctor(lab, "--lab", "--print-config").stdout).split("\n\n")
        (path := tmp_path / "c").write_text(printed)
        assert loader.load(path) == Config()
        path.write_text(re.sub(r"(?m)^# ", "", next(block for block in blocks if "team" in block)))
        assert doctor(lab, "--lab", "--config", path).returncode == 0
    finally:
        lab.kubectl("taint", "node", "node-2", "team-")
    path.write_text(
        re.sub(r"(?m)^# ", "", doctor(lab, "--kubeconfig", lab.status("kubeconfig"), "--print-config").stdout)
    )
    assert loader.load(path).accelerators[0].resources[0] == "aiconform.example/sim"


@pytest.mark.parametrize(
    ("fault", "requirement", "words"),
    [
        ("gateway-crds-only", "ai_inference", "Install a gateway implementation"),
        ("operator-no-webhooks", "robust_controller", "has no admission webhooks for Training"),
    ],
)
def test_what_it_can_see_of_a_broken_add_on(lab, fault, requirement, words):
    with lab.broken(fault):
        done = doctor(lab, "--lab")
    assert [name for name, state in states(done).items() if state != "ready"] == [requirement]
    assert (done.returncode, words in done.stdout) == (3, True)


def test_things_that_the_config_names_must_exist(lab, tmp_path):
    config = {"namespace": "absent", "probe": {"runtimeClass": "gone"}, "images": {"pullSecrets": ["default/none"]}}
    (tmp_path / "c").write_text(yaml.safe_dump(config))
    done = doctor(lab, "--lab", "--config", tmp_path / "c")
    assert re.findall(r"the config names the (.*), and", done.stdout) == [
        *("namespace absent", "RuntimeClass gone", "Secret default/none")
    ]
