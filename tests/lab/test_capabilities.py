"""The SHOULD requirements, and the two that are on no checklist, on platforms that have them and that do not."""

import contextlib
import json
import signal

import pytest
import yaml

from aiconform.checklist import CATEGORIES, CATEGORY_OF
from tests.lab.admission import assert_valid
from tests.lab.lockdowns import mutating
from tests.lab.scenarios import assert_passed
from tests.support import LAB_OPTIONS, OPTIONAL, aiconform, eventually

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("quiet")]
SANDBOX, VERSIONS, INGRESS = "workload_sandboxing", "driver_runtime_management", "advanced_inference_ingress"
DISAGGREGATED = "disaggregated_inference"
OWN_KERNEL = "A sandboxed pod has a kernel of its own"
FRACTIONS = {"gpu_sharing", "virtualized_accelerator", "dra_partitionable_devices"}


def test_all_passes_what_the_lab_offers_and_no_more(healthy):
    absent = {*CATEGORIES["kubeflow"], *(FRACTIONS if "--one-accelerator" in LAB_OPTIONS else ())}
    wanted = {name: "not-offered" if name in absent else "passed" for name in CATEGORY_OF}
    assert (healthy.status, healthy.verdicts()) == (0, wanted), healthy.output
    for name in set(OPTIONAL) - absent:
        assert {scenario["outcome"] for scenario in healthy.scenarios(name).values()} == {"passed"}
    assert "  failed " not in healthy.output


def test_only_the_sandbox_is_reported_as_real(healthy):
    def is_rehearsal(name):
        return any(s["simulated"] or s["standIns"] for s in healthy.scenarios(name).values())

    passed = (name for name in OPTIONAL if healthy.verdicts()[name] == "passed")
    assert [name for name in passed if not is_rehearsal(name)] == [SANDBOX]


def test_the_evidence_gives_the_size_of_the_pools_and_the_kernels(healthy, page):
    page.goto((healthy.folder / "report.html").as_uri())
    assert "'Linux version 4.4.0" in page.text_content(f"#{SANDBOX}")
    if "--one-accelerator" not in LAB_OPTIONS:
        assert "2 pool(s) in 16 slice(s), with 416 devices" in page.text_content("#dra_partitionable_devices")


def attached(lab):
    slices = lab.kubectl("get", "resourceslices", "--field-selector=spec.driver=fabric.aiconform.example", "-o", "json")
    return [device for entry in json.loads(slices)["items"] for device in entry["spec"].get("devices") or []]


def test_the_doctor_is_ready_for_them_and_says_what_they_cost(lab):
    done = aiconform("doctor", "--lab", *(f"-r{name}" for name in OPTIONAL), env=lab.env)
    assert done.returncode == 0, done.stdout
    for words in ("RuntimeClass gvisor", "driverVersion=4.12.3", "attach up to two", "allocate two network devices"):
        assert words in done.stdout


def test_with_no_config_nothing_passes_that_needs_one_and_nothing_is_attached(lab):
    whole = {key: value for key, value in lab.settings()["accelerators"][0].items() if key != "fractions"}
    webhook = {"webhook": lab.settings()["composable"]["webhook"]}
    names = [name for name in OPTIONAL if name not in (SANDBOX, VERSIONS)]
    result = lab.run(*names, bare=True, config={"accelerators": [whole], "composable": webhook})
    unjudged = {"composable_devices": "inconclusive", "dra_partitionable_devices": "inconclusive"}
    assert result.verdicts() == dict.fromkeys(names, "not-offered") | unjudged, result.output
    assert "does not support InferencePool" in result.requirement(INGRESS)["reason"]  # as Traefik itself says
    assert "opt-in" in result.requirement("composable_devices")["reason"]
    outcomes = [scenario["outcome"] for scenario in result.scenarios("composable_devices").values()]
    assert outcomes.count("passed") == 1
    assert [obj["kind"] for obj in result.applied()].count("ComposabilityRequest") == 4  # each in a dry run


@pytest.fixture(scope="module")
def with_a_picker(lab):
    picker = [{"apiVersion": "v1", "kind": "ConfigMap", "data": {"pool": "$pool", "self": "$picker"}}]
    return lab.run(scenarios=["Requests are routed by model"], config={"inferenceIngress": {"picker": picker}})


def test_a_picker_is_made_for_each_pool(with_a_picker):
    assert_passed(with_a_picker)
    pools = [obj for obj in with_a_picker.applied() if obj["kind"] == "InferencePool"]
    made = {obj["metadata"]["name"]: obj["data"] for obj in with_a_picker.applied() if obj["kind"] == "ConfigMap"}
    assert pools
    for pool in pools:
        name = pool["spec"]["endpointPickerRef"]["name"]
        assert made[name] == {"pool": pool["metadata"]["name"], "self": name}


def test_a_pool_with_a_picker_is_valid_under_the_real_definition(lab, upstream, with_a_picker):
    assert_valid(lab, upstream, with_a_picker.applied(), "InferencePool")


def test_a_label_does_not_make_a_whole_device_a_virtual_one(lab):
    fraction = {"kind": "virtual", "resources": ["aiconform.example/sim"], "when": {"kubernetes.io/os": "linux"}}
    profile = lab.settings()["accelerators"][0] | {"fractions": [fraction | {"seen": "vGPU"}]}
    result = lab.run(
        "virtualized_accelerator", scenarios=["opens its own virtual device"], config={"accelerators": [profile]}
    )
    assert result.status == 3  # the config wrote the pattern, so the mistake may be its own
    assert "does not match seen (vGPU) for a virtual device" in result.output


@contextlib.contextmanager
def without_gvisor(lab):
    kept = yaml.safe_load(lab.kubectl("get", "runtimeclass", "gvisor", "-o", "yaml")) | {"metadata": {"name": "gvisor"}}
    lab.kubectl("delete", "runtimeclass", "gvisor")
    try:
        yield
    finally:
        lab.apply(kept)


def test_runc_under_any_name_is_no_sandbox(lab):
    with without_gvisor(lab):
        runs = [
            lab.start(SANDBOX),
            lab.start(SANDBOX, scenarios=[OWN_KERNEL], flags=["--checklist=1.38"]),  # where it is a MUST
            lab.start(SANDBOX, scenarios=[OWN_KERNEL], config={"sandbox": {"runtimeClass": "sim"}}),
        ]
        results = [run.result() for run in runs]
    assert [result.verdicts()[SANDBOX] for result in results] == ["not-offered", "failed", "failed"]


def test_a_platform_that_sandboxes_every_pod_passes(lab):
    lab.apply({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "a"}, "handler": "runsc"})
    patch = [{"op": "add", "path": "/spec/runtimeClassName", "value": "a"}]
    try:
        with without_gvisor(lab), mutating(lab, "pods", 9503, patch, ("run", "x", "--image=x"), "runtimeClassName"):
            assert lab.run(SANDBOX).verdicts() == {SANDBOX: "passed"}
    finally:
        lab.kubectl("delete", "runtimeclass", "a")


def test_scaling_is_opt_in_and_a_signal_restores_what_was_scaled(lab):
    def replicas():
        return lab.kubectl("get", "-n", "lab-system", "deployment/prefill", "-o", "jsonpath={.spec.replicas}")

    scaling = ["The phases scale independently"]
    settings = {"mayScale": False, "headers": {"X-Key": "planted-hunter2", "X-Prefill": "$prefill"}}
    unscaled = lab.run(DISAGGREGATED, config={"disaggregatedInference": settings})
    assert unscaled.verdicts() == {DISAGGREGATED: "passed"}, unscaled.output  # so the probe got the Secret's value
    assert "hunter2" not in unscaled.output + "".join(path.read_text() for path in unscaled.folder.rglob("*.*"))
    assert "only if disaggregatedInference.mayScale" in unscaled.requirement(DISAGGREGATED)["findings"][0]
    assert "Scaling" not in unscaled.output

    run = lab.start(DISAGGREGATED, scenarios=scaling, config={"timeouts": {"quiet": 6, "grace": 7}})
    eventually(lambda: replicas() == "2", 120)
    run.process.send_signal(signal.SIGTERM)
    assert run.result(30).report["interrupted"]
    assert replicas() == "1"


def test_a_signal_detaches_what_was_attached(lab):
    run = lab.start("composable_devices", scenarios=["Growing and shrinking"], sweep=True)
    eventually(lambda: attached(lab))
    run.process.send_signal(signal.SIGTERM)
    assert run.result(30).report["interrupted"]
    assert lab.kubectl("get", "composabilityrequests", "-o", "name") == ""
    eventually(lambda: not attached(lab))
