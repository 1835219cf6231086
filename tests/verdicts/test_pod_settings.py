"""Admission policies that require labels, annotations or limits, and the config's keys that satisfy them."""

import json

import pytest

from aiconform.config import Config, Probe, loader
from aiconform.errors import UsageError
from aiconform.framework import pod_settings
from aiconform.framework.pod_settings import NO_EVICTION
from aiconform.inventory.profiles import profiles
from aiconform.providers.gang.yunikorn import PREFIX, YuniKorn
from tests.fake_cluster import Denied
from tests.fake_cluster.add_ons import GangScheduler

SETTINGS = {"labels": {"team": "ml"}, "annotations": {"owner": "me"}, "resources": {"limits": {"cpu": 1}}}
PROBE = Probe.model_validate(SETTINGS)
GANG = "gang_scheduling", "A gang waits whole until"


def policy(obj):
    if obj["kind"] == "Namespace":
        return
    if "team" not in obj["metadata"]["labels"]:
        raise Denied("denied the request: the label team is required")
    if obj["kind"] == "Pod" and not all("cpu" in c["resources"]["limits"] for c in obj["spec"]["containers"]):
        raise Denied("denied the request: every container needs a CPU limit")


@pytest.fixture
def strict(fake):
    fake.add_node("gpu-1", gpus=2)
    GangScheduler(fake, quota=True)
    fake.cluster.admission.append(policy)
    return fake


@pytest.mark.parametrize("key", ["labels", "resources"])
def test_a_denial_names_the_key_that_helps(strict, key):
    strict.configure(probe={name: value for name, value in SETTINGS.items() if name != key})
    strict.scenario(*GANG).assert_inconclusive(f"denied the request: .*, set probe.{key} in the config$")


@pytest.mark.parametrize(
    "denial",
    [
        "denied the request: images must be signed",
        "exceeded quota: q, requested: limits.cpu=1, used: limits.cpu=0, limited: limits.cpu=500m",
        'violates PodSecurity "restricted:latest"',
    ],
)
def test_another_denial_names_no_key(denial):
    assert not pod_settings.hint(denial)


def test_the_keys_satisfy_the_policy(strict):
    strict.configure(probe=SETTINGS)
    strict.scenario(*GANG).assert_passed()
    strict.scenario("secure_accelerator_access", "One holder too many waits (device plugin)").assert_passed()
    pods = [obj for obj in strict.cluster.created if obj["kind"] == "Pod"]
    assert pods
    assert all(pod["metadata"]["annotations"].items() >= (NO_EVICTION | {"owner": "me"}).items() for pod in pods)


def test_a_policy_against_a_default_annotation_can_be_met(fake):
    key = "karpenter.sh/do-not-disrupt"

    def forbid(obj):
        if key in obj["metadata"].get("annotations", {}):
            raise Denied(f"denied the request: {key} is not allowed")

    def start(probes):
        probes.start("pod", [probes.container("probe", "inspect", {})])

    fake.cluster.admission.append(forbid)
    fake.judge(start).assert_inconclusive(f'{key}, set it to "" under probe.annotations')
    assert list(pod_settings.annotations(Probe(annotations={key: ""}))) == list(NO_EVICTION.keys() - {key})


def test_templates_get_the_settings_and_keep_their_own_values():
    spec = {"containers": [{"resources": {"requests": {"cpu": 2}}}], "initContainers": [{}]}
    job = {"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": {"spec": spec}}}
    own = {"metadata": {"labels": {"team": "own"}}, "spec": {"containers": [{"resources": {"limits": {"cpu": "3"}}}]}}
    result = pod_settings.applied(PROBE, {"metadata": {}, "spec": {"trial": job, "groups": [own]}})
    trial = result["spec"]["trial"]
    assert result["metadata"] == trial["metadata"] == {"labels": {"team": "ml"}, "annotations": {"owner": "me"}}
    assert trial["spec"]["template"] == {
        "metadata": {"labels": {"team": "ml"}, "annotations": NO_EVICTION | {"owner": "me"}},
        "spec": {
            "containers": [{"resources": {"requests": {"cpu": 2}, "limits": {"cpu": "2"}}}],
            "initContainers": [{"resources": {"limits": {"cpu": "1"}}}],
        },
    }
    (group,) = result["spec"]["groups"]
    assert (group["metadata"]["labels"], group["spec"]) == ({"team": "own"}, own["spec"])


def test_no_metadata_is_added_unasked_where_a_schema_may_lack_it():
    resource = {"metadata": {}, "spec": {"template": {"spec": {"containers": [{}]}}}}
    assert pod_settings.applied(Probe(), resource) == resource


@pytest.mark.parametrize(
    ("requests", "limits", "needed", "expected"),
    [
        (None, None, None, ("32Mi", "256Mi")),
        ("1Gi", None, None, ("1Gi", "1Gi")),
        (None, "30Mi", None, ("30Mi", "30Mi")),
        (None, "512Mi", "2Gi", ("32Mi", "2Gi")),
        (None, "4Gi", "2Gi", ("32Mi", "4Gi")),
        ("512Mi", "512Mi", "2Gi", ("2Gi", "2Gi")),
    ],
)
def test_a_probes_memory(requests, limits, needed, expected):
    settings = Probe.model_validate({"resources": {"requests": {"memory": requests}, "limits": {"memory": limits}}})
    defaults = {"requests": {"memory": "32Mi"}, "limits": {"memory": "256Mi"}}
    found = pod_settings.probe_resources(settings, defaults, {"memory": needed} if needed else {})
    assert (found["requests"]["memory"], found["limits"]["memory"]) == expected


def test_yunikorns_placeholders_get_the_settings(fake):
    def scenario(workspace, probes):
        (pod,) = YuniKorn(workspace).adapt([probes.plain_pod("worker", ["true"])])
        (group,) = json.loads(pod["metadata"]["annotations"][f"{PREFIX}/task-groups"])
        assert (group["labels"], group["annotations"]["owner"]) == ({"team": "ml"}, "me")
        assert group["minResource"]["cpu"] == "50m"

    fake.configure(probe=SETTINGS | {"resources": {"requests": {"cpu": "50m"}}})
    fake.judge(scenario).assert_passed()


@pytest.mark.parametrize("is_label_required", [True, False])
def test_a_label_cannot_opt_in_to_a_policy_that_tenants_escape(fake, is_label_required):
    def guard(obj):
        is_labelled = "team" in obj["metadata"]["labels"]
        if is_labelled and any("cdi.k8s.io/" in key for key in obj["metadata"].get("annotations", {})):
            raise Denied("denied the request: no CDI annotations")

    fake.add_node("gpu-1", gpus=2)
    fake.cluster.admission += [guard, policy] if is_label_required else [guard]
    fake.configure(probe=SETTINGS)
    verdict = fake.scenario("secure_accelerator_access", "Device annotations grant nothing (device plugin)")
    if is_label_required:
        verdict.assert_passed("rejected by an admission policy")
    else:
        verdict.assert_inconclusive("only if it has the labels and annotations from probe.labels")


def load(tmp_path, text):
    (tmp_path / "c").write_text(text)
    return loader.load(tmp_path / "c")


@pytest.mark.parametrize(
    ("probe", "problem"),
    [
        ("labels: {aiconform.io/run: x}", "probe.labels: aiconform.io/run cannot be set"),
        ("labels: {'a b': x}", "'a b' is not a valid key"),
        ("labels: {a: 'x,y=z'}", "the value of a, 'x,y=z', is not valid"),
        ("annotations: {gpu-fraction: '0.5'}", "gpu-fraction cannot be set, because it changes which accelerator"),
        ("resources: {limits: {nvidia.com/gpu: 2}}", "probe.resources.limits: unknown key 'nvidia.com/gpu'"),
        ("resources: {claims: [{name: a}]}", "unknown key 'claims'"),
        ("resources: {limits: {cpu: lots}}", "probe.resources.limits.cpu: 'lots' is not a quantity"),
        ("resources: {limits: {cpu: 0}}", "'0' is not a quantity above zero"),
        ("resources: {limits: {memory: 512m}}", "probe.resources.limits.memory: .*less than 1Mi.* such as 512Mi"),
        ("resources: {requests: {ephemeral-storage: 2}}", "less than 1Mi"),
        ("resources: {limits: {cpu: 1}, requests: {cpu: 1500m}}", "the request for cpu, 1500m, is above its limit"),
    ],
)
def test_a_bad_value_is_refused_by_name(tmp_path, probe, problem):
    with pytest.raises(UsageError, match=problem):
        load(tmp_path, f"probe: {{{probe}}}")


def test_unquoted_values_are_taken_as_text(tmp_path):
    probe = load(tmp_path, "probe: {labels: {a: true, b: 1.10}, resources: {limits: {ephemeral-storage: 1Gi}}}").probe
    assert probe.labels == {"a": "true", "b": "1.10"}
    assert probe.resources.limits.by_name() == {"ephemeral-storage": "1Gi"}


def test_no_bypass_can_be_put_on_every_pod(tmp_path):
    bypasses = [bypass.filled({"container": "probe"}) for profile in profiles(Config()) for bypass in profile.bypasses]
    own = "accelerators: [{name: nvidia, bypasses: [{annotations: {x.example/$container: all}}]}]"
    for key in {"x.example/probe"} | {key for bypass in bypasses for key in bypass.annotations}:
        with pytest.raises(UsageError, match=f"{key} cannot be set"):
            load(tmp_path, f"{own}\nprobe: {{annotations: {{{key}: all}}}}")
