"""dra_support on a cluster with no DRA driver, and on those that only look like one."""

import pytest

from aiconform.report.model import Outcome, Strictness
from aiconform.runner import features
from aiconform.runner.selection import Selected
from aiconform.runner.verdicts import judge
from tests.fake_cluster import objects
from tests.fake_cluster.api import Denied
from tests.verdicts.test_doctor_warnings import examine

ID = "dra_support"
API = "The DRA API is served"
KINDS = {"DeviceClass": False, "ResourceSlice": False, "ResourceClaim": True, "ResourceClaimTemplate": True}


def requirement(fake):
    scenarios = []
    for title, verdict in fake.scenarios(ID).items():
        outcome = {"outcome": verdict.outcome, "reason": verdict.reason, "findings": verdict.journal.scenario.findings}
        scenarios.append(features.by_requirement()[ID].unstarted(title, "").model_copy(update=outcome))
    return judge(Selected(ID, "MUST", True), scenarios, Strictness.FULL)


def add_driver(fake, driver, *, devices=1, expression=None):
    published = objects.resource_slice("cpu-1", devices)
    published["spec"]["driver"] = published["metadata"]["name"] = driver
    fake.cluster.add(published)
    add_class(fake, f"{driver}-class", expression or f'device.driver == "{driver}"')


def add_class(fake, name, *expressions):
    spec = {"selectors": [{"cel": {"expression": expression}} for expression in expressions]}
    fake.cluster.add(objects.new(objects.DRA, "DeviceClass", name, spec=spec))


def serve(fake, release, *versions, without=""):
    fake.cluster._kinds = {key: kind for key, kind in fake.cluster._kinds.items() if key[0] != objects.DRA}
    fake.cluster.handlers["^/version$"] = lambda path, query: {"gitVersion": release}
    for version in versions:
        for kind in KINDS.keys() - {without}:
            fake.cluster.serve(f"resource.k8s.io/{version}", kind, namespaced=KINDS[kind])


def other_drivers(fake):
    add_driver(fake, "dra.net", expression='device.attributes["dra.net"].rdma')
    add_driver(fake, "compute-domain.nvidia.com", expression="device.driver == 'compute-domain.nvidia.com' && true")


def configured_network_driver(fake):
    fake.configure(networking={"driver": "nic.example.com"})
    add_driver(fake, "nic.example.com")


@pytest.mark.parametrize(
    "prepare",
    [
        lambda fake: None,
        other_drivers,
        configured_network_driver,
        lambda fake: fake.configure(accelerators=[{"name": "nvidia", "load": "none"}]),
    ],
)
def test_with_no_driver_it_passes_on_the_api_with_one_finding(fake, prepare):
    fake.add_node("gpu-1", gpus=2)
    prepare(fake)
    result = requirement(fake)
    assert set(result.verdicts.model_dump().values()) == {"passed"}
    assert result.reason == "1 of 6 scenarios passed, 5 skipped"
    assert ["no device was claimed" in finding for finding in result.findings] == [True]
    readiness = examine(fake, ID)
    assert not readiness.problems
    assert "only the API is tested" in readiness.found[-1]


def test_with_a_driver_there_is_no_finding(fake):
    fake.add_node("gpu-1", dra_gpus=2)
    result = requirement(fake)
    assert (result.reason, result.findings) == ("6 of 6 scenarios passed", [])
    assert examine(fake, ID).found == [objects.DRA, objects.DRIVER]


def add_allocated_claim(fake):
    result = {"request": "r", "driver": objects.DRIVER, "pool": "gpu-1", "device": "gpu-0"}
    status = {"allocation": {"devices": {"results": [result]}}}
    fake.scheduler.releases_claims = False
    fake.cluster.add(objects.new(objects.DRA, "ResourceClaim", "theirs", "tenant", spec={}, status=status))


def all_in_use(fake):
    fake.add_node("gpu-1", dra_gpus=1)
    add_allocated_claim(fake)


def no_device_class(fake):
    fake.add_node("gpu-1", dra_gpus=1)
    fake.cluster.remove(fake.cluster.one("DeviceClass"))


def configured_driver(fake):
    fake.configure(accelerators=[{"name": "x", "dra": [{"driver": "x.example.com"}], "devicePaths": ["/dev/x*"]}])


@pytest.mark.parametrize(
    ("prepare", "reason"),
    [
        (lambda fake: fake.cluster.add(objects.device_class()), "the DeviceClass gpu.nvidia.com exists"),
        (lambda fake: add_class(fake, "anything"), "the DeviceClass anything exists"),
        (lambda fake: add_class(fake, "rest", 'device.driver != "dra.net"'), "the DeviceClass rest exists"),
        (lambda fake: fake.cluster.add(objects.resource_slice("cpu-1", 0)), "gpu.nvidia.com has a ResourceSlice"),
        (lambda fake: add_driver(fake, "chip.example.com"), "no known accelerator"),
        (lambda fake: fake.add_node("gpu-1", dra_gpus=1, taints=["team"]), "has the taint team"),
        (lambda fake: fake.cluster.fail("GET", "resourceslices", 403, "forbidden"), "forbidden"),
        (add_allocated_claim, "a ResourceClaim has a device of the DRA driver gpu.nvidia.com"),
        (all_in_use, "other workloads"),
        (no_device_class, "does not exist"),
        (configured_driver, "the config names the DRA driver x.example.com"),
    ],
)
def test_a_driver_that_cannot_be_tested_is_not_an_absent_one(fake, prepare, reason):
    prepare(fake)
    other_drivers(fake)
    result = requirement(fake)
    assert (result.verdicts.baseline, result.verdicts.full, result.findings) == ("passed", "inconclusive", [])
    assert reason in result.reason
    assert reason in examine(fake, ID).problems[0]


@pytest.mark.parametrize(
    ("release", "versions"),
    [
        ("v1.33.5", ["v1beta1"]),
        ("v1.33.5-gke.100", ["v1beta2", "v1beta1"]),
        ("v1.34.1+rke2r1", ["v1", "v1beta1"]),
        ("v1.38.0-alpha.1", ["v1"]),
    ],
)
def test_each_releases_version_is_used(fake, release, versions):
    serve(fake, release, *versions)
    assert requirement(fake).verdict == "passed"
    claim, template = (obj for obj in fake.cluster.created if obj["kind"].startswith("ResourceClaim"))
    assert {claim["apiVersion"], template["apiVersion"]} == {f"resource.k8s.io/{versions[0]}"}
    assert ("exactly" in claim["spec"]["devices"]["requests"][0]) == (versions[0] != "v1beta1")


@pytest.mark.parametrize(
    ("release", "versions", "without", "reason"),
    [
        ("v1.35.0", [], "", "the cluster serves none of"),
        ("v1.34.0", ["v1beta2"], "", "serves only resource.k8s.io/v1beta2, not v1"),
        ("v1.35.0", ["v1"], "ResourceClaimTemplate", "without ResourceClaimTemplate"),
    ],
)
def test_an_api_that_is_off_old_or_partial_fails_and_the_doctor_says_so(fake, release, versions, without, reason):
    serve(fake, release, *versions, without=without)
    result = requirement(fake)
    assert (result.verdicts.baseline, result.verdicts.full) == ("failed", "failed")
    assert reason in result.reason
    assert reason in examine(fake, ID).problems[0]


def request_of(obj):
    return obj["spec"].get("spec", obj["spec"])["devices"]["requests"][0]["exactly"]


@pytest.mark.parametrize("kind", ["ResourceClaim", "ResourceClaimTemplate"])
@pytest.mark.parametrize("dropped", ["count", "selectors", "deviceClassName"])
def test_a_request_that_is_not_stored_whole_fails(fake, kind, dropped):
    fake.cluster.admission.append(lambda obj: obj["kind"] == kind and request_of(obj).pop(dropped))
    fake.scenario(ID, API).assert_failed(f"^{kind} .* was read back as")


def test_a_template_that_is_stored_with_no_request_does_not_pass(fake):
    def drop_requests(obj):
        if obj["kind"] == "ResourceClaimTemplate":
            obj["spec"]["spec"]["devices"]["requests"] = None  # as the API server returns it

    fake.cluster.admission.append(drop_requests)
    fake.scenario(ID, API).assert_inconclusive("requests.accelerator. was removed.* was read back as")


def test_admission_may_add_a_selector(fake):
    added = {"cel": {"expression": "true"}}
    fake.cluster.admission.append(lambda obj: "Claim" in obj["kind"] and request_of(obj)["selectors"].insert(0, added))
    fake.scenario(ID, API).assert_passed("a pod kept its reference")


def test_an_api_that_is_served_with_the_feature_gate_off_fails(fake):
    def drop_disabled_fields(obj):
        if obj["kind"] == "Pod":
            obj["spec"].pop("resourceClaims", None)
            obj["spec"]["containers"][0]["resources"].pop("claims", None)

    fake.cluster.admission.append(drop_disabled_fields)
    fake.scenario(ID, API).assert_failed("dropped a pod's reference").assert_remedy("DynamicResourceAllocation")


def test_a_policy_that_refuses_the_pod_is_no_pass(fake):
    def refuse(obj):
        if obj["kind"] == "Pod":
            raise Denied("pods may not have claims")

    fake.cluster.admission.append(refuse)
    assert fake.scenario(ID, API).outcome is Outcome.INCONCLUSIVE


@pytest.mark.parametrize(("devices", "is_mentioned"), [({"dra_gpus": 1}, True), ({"gpus": 1}, False)])
def test_gpu_sharing_says_that_two_pods_on_one_claim_are_not_counted(fake, devices, is_mentioned):
    fake.add_node("gpu-1", **devices)
    verdict = fake.scenario("gpu_sharing", "More pods than devices").assert_failed(
        "advertises no partitioned or shared"
    )
    assert ("the same ResourceClaim" in verdict.reason) == is_mentioned
    assert examine(fake, "gpu_sharing").problems == [verdict.reason]
