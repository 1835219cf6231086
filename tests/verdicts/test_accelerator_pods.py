"""Pods that request accelerators: which problems fail the scenario, and which leave it inconclusive."""

import math
import re

import pytest

from aiconform.framework.labels import RUN_LABEL
from aiconform.kube.client import ApiError
from tests.fake_cluster import GPU, Denied, objects
from tests.fake_cluster.kubelet import terminated, waiting

ACCESS = "secure_accelerator_access"
OFFERS = {"device plugin": "gpus", "DRA": "dra_gpus"}
either_mode = pytest.mark.parametrize("mode", OFFERS)


def opens(fake, mode="device plugin"):
    if not fake.cluster.all("Node", "gpu-1"):
        fake.add_node("gpu-1", **{OFFERS[mode]: 2})
    return fake.scenario(ACCESS, f"A holder opens exactly what it was granted ({mode})")


def one_too_many(fake, mode="device plugin"):
    if not fake.cluster.all("Node", "gpu-1"):
        fake.add_node("gpu-1", **{OFFERS[mode]: 2})
    return fake.scenario(ACCESS, f"One holder too many waits ({mode})")


def device(state, **fields):
    return {"path": "/dev/nvidia0", "state": state, **fields}


@either_mode
def test_a_pod_with_a_device_that_opens_its_own_device_passes(fake, mode):
    opens(fake, mode).assert_passed(r"sees /dev/nvidia0 \(open, GPU-gpu-1-0\)")


@either_mode
@pytest.mark.parametrize(
    ("visible", "reason"),
    [
        (lambda container: container.on_node, "but .* sees .*GPU-gpu-1-0.*GPU-gpu-1-1"),
        (lambda container: [], "an allocated accelerator cannot be opened"),
        (lambda container: [device("denied")], "an allocated accelerator cannot be opened"),
        (lambda container: [device("dummy")], "an allocated accelerator cannot be opened"),
        (lambda container: [device("open")], "it reports no identity"),
    ],
    ids=["all", "none", "denied", "dummy", "nameless"],
)
def test_a_pod_with_a_device_that_opens_more_or_less_fails(fake, mode, visible, reason):
    fake.kubelet.visible = visible
    opens(fake, mode).assert_failed(reason)


def test_a_claim_that_opens_another_device_than_it_was_allocated_fails(fake):
    fake.kubelet.visible = lambda container: ["GPU-gpu-1-1"]
    opens(fake, "DRA").assert_failed("the ResourceClaim was allocated GPU-gpu-1-0, but .*GPU-gpu-1-1")


def test_a_file_mode_that_stops_the_probe_is_inconclusive(fake):
    fake.kubelet.visible = lambda container: [device("unknown", error="Permission denied")]
    opens(fake).assert_inconclusive("probe.supplementalGroups")


def test_a_missing_library_is_inconclusive(fake):
    fake.kubelet.programs["inspect"] = lambda container: {"identity_error": "libnvidia-ml.so.1 is not there"}
    opens(fake).assert_inconclusive("cannot identify it: libnvidia-ml.so.1")


def test_a_device_that_the_runtime_cannot_inject_fails(fake):
    fake.kubelet.state = lambda container: terminated("StartError", "unresolvable CDI devices a/b=c", 128)
    opens(fake).assert_failed("an allocated accelerator could not be attached to its container: .*unresolvable CDI")


DRIVER_MISSING = "DRA driver gpu.nvidia.com is not registered"
DRIVER_MISSING_1_33 = "plugin name gpu.nvidia.com not found in the list of registered DRA plugins"
DRIVER_ERROR = "NodePrepareResources failed for ResourceClaim gpu: the claim is not allocated to this node"
API_SERVER_DOWN = "prepare dynamic resources: fetch ResourceClaim gpu: dial tcp: connect: connection refused"
# When the reply to its binding request is lost, the scheduler takes a bound pod out of the claim's reservedFor.
NOT_RESERVED = "prepare dynamic resources: pod gpu (33279892) is not allowed to use ResourceClaim gpu (e6bec76b)"
NOT_ALLOCATED = "prepare dynamic resources: ResourceClaim gpu: not allocated"


def fail_to_prepare(fake, messages, attempts=math.inf):
    """The kubelet's first `attempts` fail. It tries again only when the pod's annotations change."""
    tried = set()

    def stuck(container):
        tried.add(str(container.pod["metadata"].get("annotations")))
        if len(tried) > attempts:
            return None
        for message in messages:
            fake.cluster.event(container.pod, "FailedPrepareDynamicResources", message)
        return waiting("ContainerCreating")

    fake.kubelet.state = stuck
    return tried


@pytest.mark.parametrize("message", [DRIVER_MISSING, DRIVER_MISSING_1_33, DRIVER_ERROR])
def test_a_driver_that_cannot_prepare_a_claim_fails_after_a_few_attempts(fake, message):
    tried = fail_to_prepare(fake, [message])
    opens(fake, "DRA").assert_failed(f"could not be attached to its container: .*{message}")
    assert 3 <= len(tried) <= 5


@pytest.mark.parametrize("messages", [[DRIVER_MISSING, API_SERVER_DOWN], [NOT_RESERVED, DRIVER_MISSING]])
def test_another_error_does_not_hide_the_drivers(fake, messages):
    fail_to_prepare(fake, messages)
    opens(fake, "DRA").assert_failed(f"could not be attached to its container: .*{DRIVER_MISSING}")


def test_a_policy_against_updating_pods_does_not_hide_the_drivers_error(fake):
    def forbid(path, body):
        raise ApiError(f"PATCH {path}", 403, "pods may not be updated")

    fake.cluster.patch = forbid
    fail_to_prepare(fake, [DRIVER_ERROR])
    opens(fake, "DRA").assert_failed(DRIVER_ERROR)


@pytest.mark.parametrize("message", [DRIVER_MISSING, DRIVER_ERROR, API_SERVER_DOWN, NOT_RESERVED])
@pytest.mark.parametrize("attempts", [1, 2])
def test_a_claim_that_is_prepared_on_a_later_attempt_passes(fake, message, attempts):
    fail_to_prepare(fake, [message], attempts)
    opens(fake, "DRA").assert_passed()


@pytest.mark.parametrize("message", [API_SERVER_DOWN, NOT_RESERVED, NOT_ALLOCATED, "an error of a later kubelet"])
def test_an_error_that_is_not_the_drivers_is_inconclusive(fake, message):
    fail_to_prepare(fake, [message])
    opens(fake, "DRA").assert_inconclusive(f"{re.escape(message)}. aiconform does not know this as.*Run again")


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        (waiting("ImagePullBackOff"), "will not pull"),
        (waiting("RegistryUnavailable"), "will not pull .* Copy it to a registry that the nodes can reach"),
        (waiting("ImageInspectError", "short name mode is enforcing"), "Begin the name in probe.image with its reg"),
        (waiting("SignatureValidationFailed"), "signature policy rejects it"),
        (waiting("ContainerCreating"), "raise timeouts.podStart"),
        (terminated("StartError", "exec format error", 128), "did not start: StartError: exec format error"),
    ],
)
def test_a_pod_with_a_device_that_does_not_start_for_another_reason_is_inconclusive(fake, state, reason):
    fake.kubelet.state = lambda container: state
    opens(fake).assert_inconclusive(reason)


def test_a_pod_whose_injected_init_container_fails_is_inconclusive_and_names_it(fake):
    def inject(obj):
        if obj["kind"] == "Pod":
            obj["spec"]["initContainers"] = [{"name": "mesh-init", "image": "mesh:1"}]

    def state(container):
        if container.spec["name"] == "mesh-init":
            return terminated("Error", "", 255)
        return {"terminated": {"exitCode": 137}}

    fake.cluster.admission.append(inject)
    fake.kubelet.state = state
    opens(fake).assert_inconclusive("did not start: its init container mesh-init exited with status 255")


def test_an_answer_from_another_run_is_not_taken(fake):
    fake.kubelet.output = lambda container: 'aiconform ffffffff {"device_files": []}\n'
    opens(fake).assert_inconclusive("has not logged a result")


def test_a_pod_with_a_device_that_admission_denies_is_inconclusive(fake):
    def deny(obj):
        if obj["kind"] == "Pod":
            raise Denied("no GPUs for this tenant")

    fake.cluster.admission.append(deny)
    opens(fake).assert_inconclusive(r"failed to create Pod \S+: the API server rejected it: no GPUs for this tenant")


def test_a_free_device_that_is_not_allocated_fails(fake):
    fake.scheduler.refuses = lambda pod: f"1 Insufficient {GPU}"
    opens(fake).assert_failed("has a free device, but pod .* cannot be scheduled")


def test_a_node_that_has_no_cpu_left_is_inconclusive(fake):
    fake.scheduler.refuses = lambda pod: "1 Insufficient cpu"
    opens(fake).assert_inconclusive("cannot be scheduled: 1 Insufficient cpu")


def test_a_tenant_that_takes_the_device_first_is_inconclusive(fake):
    fake.before_step("a pod requests one", lambda: fake.add_tenant("gpu-1", gpus=2))
    opens(fake).assert_inconclusive("other workloads took nvidia.com/gpu on gpu-1")


def test_another_run_of_the_suite_is_inconclusive(fake):
    fake.scheduler.refuses = lambda pod: f"1 Insufficient {GPU}"
    fake.add_tenant("cpu-1", labels={RUN_LABEL: "ffffffff"})
    opens(fake).assert_inconclusive("run ffffffff is using the cluster too")


def test_a_driver_that_publishes_its_slices_anew_is_waited_for(fake):
    def restart():
        fake.cluster.remove(fake.cluster.one("ResourceSlice"))
        fake.clock.after(3, lambda: fake.cluster.add(objects.resource_slice("gpu-1", 2)))

    fake.before_step("it can open exactly one", restart)
    opens(fake, "DRA").assert_passed()


def test_a_driver_that_stays_away_is_inconclusive(fake):
    fake.before_step("it can open exactly one", lambda: fake.cluster.remove(fake.cluster.one("ResourceSlice")))
    opens(fake, "DRA").assert_inconclusive("does not publish in a ResourceSlice at the moment")


def test_a_claim_on_a_device_that_the_driver_does_not_publish_fails(fake):
    fake.before_step("it can open exactly one", lambda: fake.cluster.one("ResourceSlice")["spec"]["devices"].pop(0))
    opens(fake, "DRA").assert_failed("which the DRA driver does not publish in a ResourceSlice$")


@either_mode
def test_an_extra_pod_that_waits_for_a_release_passes(fake, mode):
    one_too_many(fake, mode).assert_passed("(?s)one-too-many is Unschedulable: .*one-too-many on gpu-1 sees")


@either_mode
def test_an_extra_pod_that_is_started_on_a_held_device_fails(fake, mode):
    fake.before_step("one more pod", lambda: setattr(fake.scheduler, "overcommits", True))
    one_too_many(fake, mode).assert_failed(
        "one pod too many was started after .* it opened GPU-gpu-1-., which another pod is using"
    )


def test_an_extra_pod_that_is_started_late_is_seen_though_the_cache_lags(fake):
    def overcommit_later():
        fake.cluster.cache_lag = 2.9
        fake.clock.after(2, lambda: setattr(fake.scheduler, "overcommits", True))

    fake.before_step("that pod stays unscheduled", overcommit_later)
    one_too_many(fake).assert_failed("one pod too many was started")


def test_an_extra_pod_that_gets_a_tenants_released_device_is_inconclusive(fake):
    fake.add_node("gpu-1", gpus=2)
    tenant = fake.add_tenant("gpu-1", gpus=1)
    fake.before_step("one more pod", lambda: fake.cluster.remove(tenant))
    one_too_many(fake).assert_inconclusive("became free during the scenario")


def test_an_extra_pod_that_waits_for_something_else_is_not_passed(fake):
    fake.scheduler.refuses = lambda pod: "1 Too many pods" if "too-many" in pod["metadata"]["name"] else None
    one_too_many(fake).assert_inconclusive("but the scheduler reports another reason: 1 Too many pods")


def test_an_extra_pod_that_no_scheduler_looks_at_is_not_passed(fake):
    fake.scheduler.ignores = lambda pod: "too-many" in pod["metadata"]["name"]
    one_too_many(fake).assert_inconclusive("the scheduler has not processed the pod")


def test_a_device_that_is_never_released_fails(fake):
    fake.scheduler.releases_claims = False
    one_too_many(fake, "DRA").assert_failed("a released device was not allocated again")


def test_a_released_device_that_a_tenant_takes_is_inconclusive(fake):
    fake.before_step("one of the running pods is deleted", lambda: fake.add_tenant("gpu-1", gpus=1))
    one_too_many(fake).assert_inconclusive("another workload took the released device")


@pytest.mark.parametrize(
    ("title", "reason"),
    [
        ("A selector picks", "selector matches only the device .*gpu-1, but the claim was allocated .*gpu-0"),
        ("matches no device", "no free device matches the claim's selector, but it was allocated"),
    ],
)
def test_an_allocator_that_ignores_selectors_fails(fake, title, reason):
    def drop_selectors(obj):
        if obj["kind"] == "ResourceClaim":
            del obj["spec"]["devices"]["requests"][0]["exactly"]["selectors"]

    fake.add_node("gpu-1", dra_gpus=2)
    fake.cluster.admission.append(drop_selectors)
    fake.scenario("dra_support", title).assert_failed(reason)
