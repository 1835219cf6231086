"""The SHOULD requirements, and the two that are on no checklist, on platforms that have them and that do not."""

import contextlib
import json
import signal

import pytest
import yaml

from aiconform.checklist import CATEGORIES, CATEGORY_OF
from tests.lab.admission import assert_restricted, assert_valid
from tests.lab.lockdowns import mutating
from tests.support import IDLE, LAB_OPTIONS, OPTIONAL, aiconform, eventually

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("quiet")]
SANDBOX, VERSIONS, INGRESS = "workload_sandboxing", "driver_runtime_management", "advanced_inference_ingress"
FRACTIONS = {"gpu_sharing", "virtualized_accelerator", "dra_partitionable_devices"}


@pytest.fixture(scope="module")
def everything(lab):
    return lab.run(flags=["--all", "--strict"], sweep=True)


def test_all_passes_what_the_lab_offers_and_no_more(everything):
    absent = {IDLE, *CATEGORIES["kubeflow"], *(FRACTIONS if "--one-accelerator" in LAB_OPTIONS else ())}
    wanted = {name: "not-offered" if name in absent else "passed" for name in CATEGORY_OF}
    assert (everything.status, everything.verdicts()) == (0, wanted), everything.output
    for name in set(OPTIONAL) - absent:
        assert {scenario["outcome"] for scenario in everything.scenarios(name).values()} == {"passed"}
    assert "  failed " not in everything.output


def test_only_the_sandbox_is_reported_as_real(everything):
    def is_rehearsal(name):
        return any(s["simulated"] or s["standIns"] for s in everything.scenarios(name).values())

    passed = (name for name in OPTIONAL if everything.verdicts()[name] == "passed")
    assert [name for name in passed if not is_rehearsal(name)] == [SANDBOX]


def test_the_evidence_gives_the_size_of_the_pools_and_the_kernels(everything, page):
    page.goto((everything.folder / "report.html").as_uri())
    assert "'Linux version 4.4.0" in page.text_content(f"#{SANDBOX}")
    if "--one-accelerator" not in LAB_OPTIONS:
        assert "2 pool(s) in 16 slice(s), with 416 devices" in page.text_content("#dra_partitionable_devices")


def test_every_pod_passes_restricted_pod_security(lab, everything):
    assert_restricted(lab, everything.applied())


def test_the_requests_are_valid_under_the_real_definition(lab, everything, upstream):
    sound = [obj for obj in everything.applied() if "no-such-type" not in str(obj)]
    assert_valid(lab, upstream, sound, "ComposabilityRequest", "HTTPRoute")


def attached(lab):
    slices = lab.kubectl("get", "resourceslices", "--field-selector=spec.driver=fabric.aiconform.example", "-o", "json")
    return [device for entry in json.loads(slices)["items"] for device in entry["spec"].get("devices") or []]


def test_the_doctor_is_ready_for_them_and_says_what_they_cost(lab):
    done = aiconform("doctor", "--lab", *(f"-r{name}" for name in OPTIONAL if name != IDLE), env=lab.env)
    assert done.returncode == 0, done.stdout
    for words in ("RuntimeClass gvisor", "driverVersion=4.12.3", "attach up to two", "hold two network devices"):
        assert words in done.stdout


def test_with_no_config_nothing_passes_that_needs_one_and_nothing_is_attached(lab):
    whole = {key: value for key, value in lab.settings()["accelerators"][0].items() if key != "fractions"}
    webhook = {"webhook": lab.settings()["composable"]["webhook"]}
    names = [name for name in OPTIONAL if name not in (SANDBOX, VERSIONS)]
    result = lab.run(*names, bare=True, config={"accelerators": [whole], "composable": webhook})
    unjudged = {"composable_devices": "inconclusive", "dra_partitionable_devices": "inconclusive"}
    assert result.verdicts() == dict.fromkeys(names, "not-offered") | unjudged, result.output
    assert "does not know InferencePool" in result.requirement(INGRESS)["reason"]  # as Traefik itself says
    assert "opt-in" in result.requirement("composable_devices")["reason"]
    outcomes = [scenario["outcome"] for scenario in result.scenarios("composable_devices").values()]
    assert outcomes.count("passed") == 1
    assert [obj["kind"] for obj in result.applied()].count("ComposabilityRequest") == 4  # each in a dry run


def test_a_picker_is_made_for_each_pool_which_is_valid_under_the_real_definition(lab, upstream):
    picker = [{"apiVersion": "v1", "kind": "ConfigMap", "data": {"pool": "$pool", "self": "$picker"}}]
    result = lab.run(INGRESS, config={"inferenceIngress": {"picker": picker}})
    pools = [obj for obj in result.applied() if obj["kind"] == "InferencePool"]
    made = {obj["metadata"]["name"]: obj["data"] for obj in result.applied() if obj["kind"] == "ConfigMap"}
    for pool in pools:
        name = pool["spec"]["endpointPickerRef"]["name"]
        assert made[name] == {"pool": pool["metadata"]["name"], "self": name}
    assert_valid(lab, upstream, pools, "InferencePool")


def test_a_label_does_not_make_a_whole_device_a_virtual_one(lab):
    fraction = {"kind": "virtual", "resources": ["aiconform.example/sim"], "when": {"kubernetes.io/os": "linux"}}
    profile = lab.settings()["accelerators"][0] | {"fractions": [fraction | {"seen": "vGPU"}]}
    result = lab.run("virtualized_accelerator", config={"accelerators": [profile]})
    assert result.status == 1
    assert "is advertised as of the kind virtual, but" in result.output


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
        assert lab.run(SANDBOX).verdicts() == {SANDBOX: "not-offered"}
        assert lab.run(SANDBOX, flags=["--checklist=1.38"]).verdicts() == {SANDBOX: "failed"}
        assert lab.run(SANDBOX, config={"sandbox": {"runtimeClass": "sim"}}).verdicts() == {SANDBOX: "failed"}


def test_a_platform_that_sandboxes_every_pod_passes(lab):
    lab.apply({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "a"}, "handler": "runsc"})
    patch = [{"op": "add", "path": "/spec/runtimeClassName", "value": "a"}]
    try:
        with without_gvisor(lab), mutating(lab, "pods", 9503, patch, ("run", "x", "--image=x"), "runtimeClassName"):
            assert lab.run(SANDBOX).verdicts() == {SANDBOX: "passed"}
    finally:
        lab.kubectl("delete", "runtimeclass", "a")


def test_versions_in_labels_and_annotations_must_be_there_and_true(lab):
    sources = {"driver": {"labels": ["v"], "attributes": []}, "runtime": {"annotations": ["v"], "attributes": []}}
    profile = lab.settings()["accelerators"][0]
    profile["versions"] = {part: profile["versions"][part] | source for part, source in sources.items()}

    def verdict():
        return lab.run(VERSIONS, config={"accelerators": [profile]}).verdicts()[VERSIONS]

    try:
        lab.kubectl("label", "nodes", "--all", "v=latest")
        assert verdict() == "not-offered"
        lab.kubectl("label", "nodes", "--all", "--overwrite", "v=4.12.03")
        lab.kubectl("annotate", "nodes", "--all", "v=2.1")
        assert verdict() == "passed"
        lab.kubectl("label", "nodes", "node-1", "--overwrite", "v=4.12.30")
        assert verdict() == "failed"
    finally:
        for verb in ("label", "annotate"):
            lab.kubectl(verb, "nodes", "--all", "v-")


def test_a_signal_detaches_what_was_attached_and_restores_what_was_scaled(lab):
    def replicas():
        return lab.kubectl("get", "-n", "lab-system", "deployment/prefill", "-o", "jsonpath={.spec.replicas}")

    with lab.broken("disaggregation-mirrors"):
        unscaled = lab.run(IDLE, config={"disaggregatedInference": {"mayScale": False}})
        assert "only if disaggregatedInference.mayScale" in unscaled.requirement(IDLE)["findings"][0]
        assert "Scaling" not in unscaled.output

        run = lab.start(IDLE, config={"timeouts": {"quiet": 6, "grace": 7}})
        eventually(lambda: replicas() == "2", 120)
        run.process.send_signal(signal.SIGTERM)
        assert run.result(30).report["interrupted"]
        assert replicas() == "1"

    run = lab.start("composable_devices", sweep=True)
    eventually(lambda: attached(lab))
    run.process.send_signal(signal.SIGTERM)
    assert run.result(30).report["interrupted"]
    assert lab.kubectl("get", "composabilityrequests", "-o", "name") == ""
    eventually(lambda: not attached(lab))
