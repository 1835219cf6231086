"""A scenario is judged by what the cluster stored and ran, whatever admission did to what was sent."""

import pytest

from aiconform.errors import Inconclusive, NoController, Violation
from aiconform.framework.mutation_rules import Effect, effect_of
from aiconform.kube.differences import differences
from aiconform.providers.monitoring.annotations import ANNOTATIONS
from aiconform.report.model import Outcome
from aiconform.suite import manifest
from tests.fake_cluster import GPU, nvidia
from tests.fake_cluster.add_ons import PodAutoscaler
from tests.fake_cluster.toolkit import VARIABLE, Toolkit

ACCESS = "secure_accelerator_access"
NOTHING = "A pod that asked for nothing gets nothing (device plugin)"
OPENS = "A container opens the very device"
HPA = "HorizontalPodAutoscaler"


def policy(fake, kind, change):
    """Have admission call `change` with the spec of each new object of a kind."""
    fake.cluster.admission.append(lambda obj: obj["kind"] == kind and change(obj["spec"]))


def strip_variable(spec):
    for container in spec["containers"]:
        container["env"] = [entry for entry in container.get("env", []) if entry["name"] != VARIABLE]


def test_a_stripped_variable_is_no_pass_on_a_runtime_that_honours_it(fake):
    nvidia.whole(fake)
    Toolkit(fake, default="nvidia", honours={"variable"})
    policy(fake, "Pod", strip_variable)
    verdict = fake.scenario(ACCESS, "variable grants nothing (device plugin)")
    verdict.assert_inconclusive(rf"env\[{VARIABLE}\] was removed").assert_remedy("an image can set it")
    assert "the cluster changed Pod" in verdict.observed


def add_class(spec):
    spec["runtimeClassName"] = "sandbox"


def cover_devices(spec):
    spec["containers"][0].setdefault("volumeMounts", []).append({"name": "empty", "mountPath": "/dev"})


@pytest.mark.parametrize(("change", "field"), [(add_class, "runtimeClassName"), (cover_devices, r"Mounts\[/dev\]")])
def test_an_addition_that_could_hide_a_leak_is_no_pass(fake, change, field):
    fake.add_node("gpu-1", gpus=2)
    policy(fake, "Pod", lambda spec: GPU in str(spec["containers"]) or change(spec))
    fake.scenario(ACCESS, NOTHING).assert_inconclusive(f"{field} was added")


def test_a_runtime_class_that_only_pods_with_an_accelerator_get_is_harmless(fake):
    fake.add_node("gpu-1", gpus=2)
    policy(fake, "Pod", lambda spec: GPU in str(spec["containers"]) and add_class(spec))
    fake.scenario(ACCESS, NOTHING).assert_passed("it gained spec.runtimeClassName")


@pytest.mark.parametrize(
    ("kind", "change", "reason"),
    [
        ("HorizontalPodAutoscaler", {"minReplicas": 2}, "spec.minReplicas was changed from 1 to 2"),
        ("Deployment", {"replicas": 2}, "spec.replicas was changed from 1 to 2"),
    ],
)
def test_a_raised_minimum_of_replicas_is_no_failure(fake, kind, change, reason):
    fake.add_node("gpu-1", gpus=2)
    PodAutoscaler(fake).decide = lambda wanted, current: 2
    policy(fake, kind, lambda spec: spec.update(change))
    fake.scenario("pod_autoscaling").assert_inconclusive(reason).assert_remedy("Exempt")


def test_a_change_after_the_creation_counts_too(fake):
    fake.add_node("gpu-1", gpus=2)
    autoscaler = PodAutoscaler(fake)

    def raise_minimum():
        stored = fake.cluster.one("HorizontalPodAutoscaler")
        stored["spec"]["minReplicas"] = 2
        stored["metadata"]["generation"] += 1
        autoscaler.decide = lambda wanted, current: 2

    fake.before_step("the queue depth becomes 1", raise_minimum)
    fake.scenario("pod_autoscaling").assert_inconclusive("spec.minReplicas was changed from 1 to 2")


@pytest.mark.parametrize(("decide", "outcome"), [(None, Outcome.PASSED), (max, Outcome.INCONCLUSIVE)])
def test_a_changed_precondition_allows_a_pass_and_excuses_a_failure(fake, decide, outcome):
    fake.add_node("gpu-1", gpus=2)
    autoscaler = PodAutoscaler(fake)
    autoscaler.decide = decide or autoscaler.decide
    slow = {"scaleDown": {"stabilizationWindowSeconds": 900}}
    policy(fake, "HorizontalPodAutoscaler", lambda spec: spec.update(behavior=slow))
    verdict = fake.scenario("pod_autoscaling")
    assert verdict.outcome is outcome, verdict.reason
    assert "stabilizationWindowSeconds was changed from 0 to 900" in verdict.observed


def test_a_pod_is_compared_with_the_template_of_its_deployment(fake):
    fake.add_node("gpu-1", gpus=2)
    PodAutoscaler(fake)
    policy(
        fake,
        "Pod",
        lambda spec: GPU in (limits := spec["containers"][0]["resources"]["limits"]) and limits.update({GPU: "0"}),
    )
    fake.kubelet.visible = lambda container: container.on_node
    fake.scenario("pod_autoscaling").assert_inconclusive(rf'Pod s1-model-\d: .*limits\[{GPU}\] was changed from "1"')


def test_a_container_that_loses_its_claim_fails_and_the_reason_names_it(fake):
    fake.add_node("gpu-1", dra_gpus=2)
    policy(fake, "Pod", lambda spec: spec["containers"][0]["resources"].pop("claims", None))
    fake.scenario("dra_support", OPENS).assert_failed(r"resources.claims\[accelerator\] was removed")


def test_a_dropped_selector_fails_even_where_the_right_device_comes_by_luck(fake):
    fake.add_node("gpu-1", dra_gpus=1)
    policy(fake, "ResourceClaim", lambda spec: spec["devices"]["requests"][0]["exactly"].pop("selectors", None))
    fake.scenario("dra_support", "A released device").assert_failed(r"selectors\[0\] was removed")


def test_the_responses_to_concurrent_patches_may_come_in_any_order(fake):
    def patch_twice(workspace):
        created = workspace.create(
            {"apiVersion": "acme.example/v1", "kind": "Pool", "metadata": {"name": "a"}, "spec": {"size": 1}}
        )
        patches = [{"spec": {"size": size}} for size in (2, 3)]
        responses = [workspace.cluster.patch(workspace.path(created), patch) for patch in patches]
        for index in (1, 0):
            workspace.mutations.require_fields(patches[index], responses[index])

    fake.cluster.serve("acme.example/v1", "Pool")
    assert fake.judge(patch_twice).assert_passed().observed == ""


def test_a_renamed_request_is_no_failure(fake):
    fake.add_node("gpu-1", dra_gpus=1)
    policy(fake, "ResourceClaim", lambda spec: spec["devices"]["requests"][0].update(name="gpu"))
    fake.scenario("dra_support", OPENS).assert_inconclusive(r"requests\[accelerator\] was removed")


@pytest.mark.parametrize(
    ("weights", "effect"), [([2], Effect.HARMLESS), ([0], Effect.UNDER_TEST), ([2, 1], Effect.UNDER_TEST)]
)
def test_a_weight_matters_unless_its_backend_gets_every_request_anyway(weights, effect):
    def route(weights):
        backends = [{"name": f"server-{index}", "weight": weight} for index, weight in enumerate(weights)]
        return {"kind": "HTTPRoute", "spec": {"rules": [{"backendRefs": backends}]}}

    (changed,) = differences(route([1] * len(weights)), route(weights))
    assert effect_of(changed, route(weights), "ai_inference") is effect


@pytest.mark.parametrize("change", [{"model": "A100x"}, {"size": 6}, {"allocation_policy": "samenode"}])
def test_a_changed_request_for_composable_devices_proves_nothing(fake, change):
    """Such a request may get the error that the scenario waits for, but for another reason."""
    wanted = manifest(
        "composability-request", name="many", type="gpu", model="A100", size=3, policy="differentnode", node=None
    )
    fake.cluster.serve(wanted["apiVersion"], wanted["kind"])
    policy(fake, wanted["kind"], lambda spec: spec["resource"].update(change))
    verdict = fake.judge(lambda probes: probes.workspace.create(wanted))
    verdict.assert_inconclusive(rf"proves nothing.*spec\.resource\.{next(iter(change))} was changed")


def production_defaults(spec):
    probe = spec["containers"][0]
    probe["image"] = f"mirror.example/hub/{probe['image'].rpartition('/')[2]}@sha256:0a"
    probe["env"] = [*probe.get("env", []), {"name": "HTTPS_PROXY", "value": "http://user:hunter2@proxy"}]
    probe["resources"]["limits"] |= {"memory": "1Gi", "cpu": "1"}
    spec["securityContext"]["runAsUser"] = 1000
    spec["terminationGracePeriodSeconds"] = 30
    spec["nodeSelector"] = {"team": "ml"}
    spec["tolerations"] = [{"key": "spot", "operator": "Exists"}, *spec.get("tolerations", [])]
    spec["topologySpreadConstraints"] = [{"topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}]


@pytest.mark.parametrize("requirement", ["dra_support", ACCESS])
def test_harmless_changes_are_in_the_evidence_and_change_no_outcome(fake, requirement):
    fake.add_node("gpu-1", dra_gpus=2, labels={"team": "ml"})
    policy(fake, "Pod", production_defaults)
    verdicts = fake.scenarios(requirement)
    assert {v.reason for v in verdicts.values() if v.outcome not in (Outcome.PASSED, Outcome.SKIPPED)} == set()
    evidence = "\n".join(verdict.observed for verdict in verdicts.values())
    assert "it gained spec.containers[probe].env[HTTPS_PROXY]" in evidence
    assert "mirror.example" in evidence
    assert "hunter2" not in evidence


def test_harmless_changes_excuse_no_failure(fake):
    fake.add_node("gpu-1", gpus=2, labels={"team": "ml"})
    policy(fake, "Pod", production_defaults)
    fake.scheduler.overcommits = True
    fake.scenario(ACCESS, "One holder too many waits (device plugin)").assert_failed("one pod too many")


def test_a_controller_that_moves_the_minimum_hides_no_autoscaler_that_ignores_its_metric(fake):
    fake.add_node("gpu-1", gpus=2)
    PodAutoscaler(fake).decide = lambda wanted, current: fake.cluster.one(HPA)["spec"]["minReplicas"]

    def set_minimum(replicas):  # in most releases, a change to an HPA does not raise its generation
        return lambda: fake.cluster.one(HPA)["spec"].update(minReplicas=replicas)

    fake.before_step("queue depth becomes 47", set_minimum(2))
    fake.before_step("the queue depth becomes 1", set_minimum(1))
    fake.scenario("pod_autoscaling").assert_inconclusive("spec.minReplicas was changed from 1 to 2")


def create_job(probes):
    pod = probes.pod("worker", [probes.container("probe", "inspect", {})])
    return probes.workspace.create(manifest("job", name="job", size=1, template=probes.template(pod)))


def test_a_change_that_no_step_read_is_no_pass(fake):
    def steps(probes):
        create_job(probes)
        fake.cluster.one("Job")["spec"]["completions"] = 5
        fake.cluster.one("Job")["metadata"]["generation"] += 1

    fake.judge(steps).assert_inconclusive("spec.completions was changed from 1 to 5")


def test_a_controller_may_change_what_it_added_itself(fake):
    def set_token(spec, value):
        spec["template"]["spec"]["containers"][0]["env"] = [{"name": "TOKEN", "value": value}]

    def steps(probes):
        job = create_job(probes)
        set_token(fake.cluster.one("Job")["spec"], "hunter3")
        fake.cluster.one("Job")["metadata"]["generation"] += 1
        probes.workspace.read(job)

    policy(fake, "Job", lambda spec: set_token(spec, "hunter2"))
    assert "hunter" not in fake.judge(steps).assert_passed().observed


@pytest.mark.parametrize(
    "change",
    [
        lambda pod: pod["spec"]["containers"][0].update(args=["--token=hunter2"]),
        lambda pod: pod["spec"]["containers"][0].update(command=["agent", "--token=hunter2"]),
        lambda pod: pod["metadata"]["annotations"].update({"example.com/key": "hunter2"}),
    ],
    ids=["args", "command", "annotation"],
)
def test_a_credential_that_replaces_a_value_is_not_shown(fake, change):
    fake.configure(probe={"annotations": {"example.com/key": "fill-me-in"}})
    fake.cluster.admission.append(lambda obj: obj["kind"] == "Pod" and change(obj))
    verdict = fake.judge(lambda probes: probes.start("any", [probes.container("probe", "inspect", {})]))
    assert "the cluster changed Pod" in verdict.observed
    assert "hunter2" not in verdict.observed + verdict.reason


def test_a_job_of_another_api_group_need_not_have_a_template(fake):
    fake.cluster.serve("batch.volcano.sh/v1alpha1", "Job")
    job = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {"name": "job"}, "spec": {"tasks": []}}
    fake.cluster.controllers.remove(fake.workloads)
    fake.judge(lambda workspace: workspace.create(job)).assert_passed()


def test_istio_may_merge_a_pods_metrics_with_its_own(fake):
    def merge(obj):
        if obj["kind"] == "Pod":
            obj["metadata"]["annotations"] |= {"prometheus.io/port": "15020", "prometheus.io/path": "/stats/prometheus"}

    def steps(probes):
        probes.start(
            "any", [probes.container("probe", "inspect", {})], extra={"metadata": {"annotations": ANNOTATIONS}}
        )

    fake.cluster.admission.append(merge)
    fake.judge(steps).assert_passed(r"annotations\[prometheus.io/port\] was changed")


def test_a_dropped_stabilization_window_excuses_a_slow_scale_down(fake):
    fake.add_node("gpu-1", gpus=2)
    PodAutoscaler(fake).decide = max
    policy(fake, HPA, lambda spec: spec.pop("behavior"))
    fake.scenario("pod_autoscaling").assert_inconclusive("stabilizationWindowSeconds was removed")


def test_a_scaled_object_with_another_trigger_is_no_pass(fake):
    fake.cluster.serve("keda.sh/v1alpha1", "ScaledObject")
    policy(fake, "ScaledObject", lambda spec: spec["triggers"][0].update(type="cron"))
    scaled = manifest("keda/scaled-object", deployment="model", most=2, url="http://model", target="10")
    fake.judge(lambda workspace: workspace.create(scaled)).assert_inconclusive(r"triggers\[0\].type was changed")


def test_a_service_that_is_kept_to_one_node_excuses_a_failure(fake):
    def steps(workspace):
        workspace.create(manifest("service", name="peer", role="peer", port=80))
        raise Violation("the workers did not meet")

    policy(fake, "Service", lambda spec: spec.update(internalTrafficPolicy="Local"))
    fake.judge(steps).assert_inconclusive('internalTrafficPolicy was added as "Local"')


def mount_in(name, path):
    def change(spec):
        for container in [*spec["containers"], *spec.get("initContainers", [])]:
            if name in (container["name"], "*"):
                container["volumeMounts"].append({"name": "empty", "mountPath": path})

    return change


@pytest.mark.parametrize(
    ("title", "change"),
    [
        ("Init containers and sidecars get only what they requested (device plugin)", mount_in("sidecar", "/dev")),
        ("A holder opens exactly what it was granted (device plugin)", mount_in("*", "/aiconform/probe/inspect.py")),
    ],
    ids=["the devices of a sidecar", "the program of a pod with a device"],
)
def test_a_mount_that_covers_what_is_looked_at_is_no_pass(fake, title, change):
    fake.add_node("gpu-1", gpus=2)
    policy(fake, "Pod", change)
    fake.scenario(ACCESS, title).assert_inconclusive("volumeMounts.* was added")


@pytest.mark.parametrize("path", ["/dev/log", "/dev/shm", "/dev-tools"])
def test_a_mount_that_covers_no_device_is_harmless(fake, path):
    fake.add_node("gpu-1", gpus=2)
    policy(fake, "Pod", mount_in("*", path))
    fake.scenario(ACCESS, NOTHING).assert_passed()


@pytest.mark.parametrize(("value", "outcome"), [("all", Outcome.INCONCLUSIVE), ("none", Outcome.FAILED)])
def test_a_device_that_comes_by_an_added_variable_is_no_pass_for_dra(fake, value, outcome):
    def add_variable(spec):
        spec["containers"][0].setdefault("env", []).append({"name": VARIABLE, "value": value})

    fake.add_node("gpu-1", dra_gpus=1)
    fake.kubelet.visible = lambda container: container.on_node if container.env.get(VARIABLE) == "all" else []
    policy(fake, "Pod", add_variable)
    assert fake.scenario("dra_support", OPENS).outcome is outcome


@pytest.mark.parametrize(
    "error", [NoController("Acme", "no status", remedy="Do this."), Inconclusive(remedy="Do this.")]
)
def test_a_changed_precondition_keeps_what_an_inconclusive_result_says(fake, error):
    def steps(workspace):
        workspace.create(manifest("service", name="peer", role="peer", port=80))
        raise error

    policy(fake, "Service", lambda spec: spec["selector"].update(team="ml"))
    assert type(fake.judge(steps).assert_remedy("Do this.").error) is type(error)


def test_an_older_copy_of_a_released_pod_is_no_change(fake):
    def read_out_of_order(probes, workspace):
        gated = {"spec": {"schedulingGates": [{"name": "example.com/admission"}]}}
        pod = probes.start("gated", [probes.container("probe", "inspect", {})], extra=gated)
        released = pod | {"spec": {key: value for key, value in pod["spec"].items() if key != "schedulingGates"}}
        workspace.mutations.seen(released)
        workspace.mutations.seen(pod)

    assert "was added" not in fake.judge(read_out_of_order).assert_passed().observed
