"""Kubeflow's tests on a cluster that serves Profiles: whose Profile they use, as whom they run, and what is left."""

import copy
import re
from unittest import mock

import pytest
import yaml

from aiconform import rbac
from aiconform.cli import target
from aiconform.config import Config
from aiconform.framework.labels import RUN_LABEL, SETUP_LABEL
from aiconform.kube.objects import name_of
from aiconform.kube.permissions import REVIEWS
from aiconform.runner import cleanup
from tests.fake_cluster import Denied, objects
from tests.fake_cluster.harness import RUN_ID
from tests.fake_cluster.operators import FakeTrainer
from tests.fake_cluster.profiles import NAME, FakeProfiles
from tests.in_process import invoke
from tests.verdicts.test_doctor_warnings import examine
from tests.verdicts.test_finished_job_pods import TORCH, trainer  # noqa: F401

# ruff: noqa: F811 (the imported fixture)
TRAINING = "kubeflow_training"
OWNER = f"system:serviceaccount:{NAME}:kf-conformance"
EDITOR = f"system:serviceaccount:{NAME}:default-editor"


@pytest.fixture
def profiles(fake, trainer):
    return FakeProfiles(fake)


@pytest.fixture
def command(fake, tmp_path):
    """Runs `aiconform setup` or `aiconform cleanup` on the fake cluster."""
    cluster = fake.cluster
    for kind in ("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"):
        cluster.serve("rbac.authorization.k8s.io/v1", kind, namespaced=not kind.startswith("Cluster"))

    def apply(path, obj):
        namespace = obj["metadata"].get("namespace")
        assert not namespace or cluster.stored("Namespace", namespace), f"there is no namespace for {path}"
        return cluster.add(copy.deepcopy(obj))

    def run(*arguments, **config):
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(fake.settings | config))
        with mock.patch.object(target, "connect", lambda *_: cluster):
            done = invoke(*arguments, "--config", tmp_path / "config.yaml", check=True)
        return done.stdout + done.stderr

    cluster.apply = apply
    return run


def clean_up(fake):
    cleanup.clean_up_run(fake.cluster, RUN_ID, 20, fake.run.config)


def left(fake):
    """The kinds of object that have the name of the tests' namespace."""
    return [kind for kind in ("Profile", "Namespace") if fake.cluster.stored(kind, NAME)]


def changes_to_profiles(fake):
    return [method for method, path in fake.cluster.requests if method != "GET" and "/profiles" in path]


def test_without_the_profile_api_the_run_creates_a_namespace_and_says_whose_permissions_it_used(fake, trainer):
    fake.scenario(*TORCH).assert_passed("serves no Kubeflow Profiles, so the test runs with aiconform's own")
    assert fake.cluster.stored("Namespace", NAME)["metadata"]["labels"][RUN_LABEL] == RUN_ID
    assert not any("impersonate" in permission.verbs for permission in rbac.needed(fake.cluster, Config()))


def test_the_run_creates_a_profile_tests_as_its_owner_and_removes_it(fake, profiles):
    verdict = fake.scenario(*TORCH).assert_passed(f"(?s)which this run created.*created, read and deleted as {OWNER}")
    assert fake.cluster.stored("Profile", NAME)["spec"] == {
        "owner": {"kind": "ServiceAccount", "name": "kf-conformance", "namespace": NAME},
        "resourceQuotaSpec": {"hard": {"cpu": "4", "memory": "4Gi", "requests.storage": "5Gi"}},
    }
    assert verdict.journal.scenario.subject.name == "trainjob-meet"
    assert [obj["kind"] for obj in verdict.journal.scenario.prerequisites if obj["metadata"]["name"] == NAME] == [
        "Profile"
    ]
    users = [(method, path) for _, method, path in profiles.sent_as]
    assert {user for user, _, _ in profiles.sent_as} == {OWNER}
    assert [each for each in fake.cluster.requests if re.search("/trainjobs|/log$", each[1])] == [
        each for each in users if re.search("/trainjobs|/log$", each[1])
    ]
    assert {method for method, path in users if "/trainjobs" in path} == {"POST", "GET", "DELETE"}
    assert not any("trainingruntimes" in path for _, path in users)  # Kubeflow's roles let a user only read them

    clean_up(fake)
    assert left(fake) == []
    assert ("DELETE", f"/api/v1/namespaces/{NAME}") not in fake.cluster.requests


@pytest.mark.parametrize("verb", ["create", "get", "delete"])
def test_a_platform_whose_users_may_not_run_jobs_fails_though_the_runner_may(fake, profiles, verb):
    profiles.forbidden += f"|{verb} trainjobs"
    verdict = fake.scenario(*TORCH).assert_failed(f"{OWNER}, an ordinary user .* may not {verb} trainjobs.trainer")
    verdict.assert_remedy("aggregate-to-kubeflow-edit")
    assert not fake.cluster.all("TrainJob")


def test_a_role_that_takes_a_moment_is_waited_for(fake, profiles):
    usual = profiles.forbidden
    profiles.forbidden = "."
    fake.clock.after(5, lambda: setattr(profiles, "forbidden", usual))
    fake.scenario(*TORCH).assert_passed()


@pytest.mark.parametrize(
    ("change", "reason", "remedy"),
    [
        ({"may_impersonate": False}, f"may not act as the Profile's user {OWNER}", "the verb impersonate"),
        ({"honours_impersonation": False}, "the API server took it for runner", "Impersonate-User"),
        ({"forbidden": "nothing"}, "is a cluster administrator", "ClusterRoleBinding"),
        ({"forbidden": r"\*|pods/log"}, "may not get pods/log, so it cannot read", "aggregate-to-kubeflow-edit"),
        ({"acts": False}, "Kubeflow Profiles is installed, but no controller", "Start the profile controller"),
    ],
)
def test_without_an_ordinary_user_to_act_as_it_is_inconclusive(fake, profiles, change, reason, remedy):
    vars(profiles).update(change)
    fake.scenario(*TORCH).assert_inconclusive(reason).assert_remedy(remedy)
    assert not any(obj["kind"] == "TrainJob" for obj in fake.cluster.created)
    clean_up(fake)
    assert left(fake) == []


def test_only_the_first_scenario_waits_for_a_missing_controller(fake, profiles):
    profiles.acts = False
    fake.scenario(*TORCH)
    began = fake.clock.now
    fake.scenario(*TORCH).assert_inconclusive("no controller")
    assert fake.clock.now - began < 1


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_runner_that_may_not_read_or_create_the_profile_is_told_of_setup(fake, profiles, method):
    fake.cluster.fail(method, "/profiles", 403, "profiles.kubeflow.org is forbidden")
    fake.scenario(*TORCH).assert_inconclusive("is forbidden").assert_remedy("make setup")
    assert left(fake) == []


def test_a_profile_that_is_deleted_meanwhile_does_not_fail_the_platform(fake, profiles):
    profiles.forbidden += "|trainjobs"
    fake.clock.after(3, lambda: fake.cluster.remove(fake.cluster.one("Profile")))
    fake.scenario(*TORCH).assert_inconclusive("was deleted during the run")


def test_katib_needs_its_label_from_the_controller(fake, profiles):
    fake.cluster.serve("kubeflow.org/v1beta1", "Experiment")
    profiles.namespace_labels = {}
    fake.scenario("kubeflow_katib").assert_inconclusive("Katib needs the label").assert_remedy("namespace-labels.yaml")


@pytest.mark.parametrize(
    ("labels", "owner", "user"),
    [
        ({}, None, EDITOR),
        ({}, {"kind": "ServiceAccount", "name": "kf-conformance", "namespace": "kube-system"}, EDITOR),
        ({SETUP_LABEL: "aiconform"}, {"kind": "ServiceAccount", "name": "kf-conformance", "namespace": NAME}, OWNER),
    ],
)
def test_a_profile_that_was_there_before_is_used_and_left_as_it_is(fake, profiles, labels, owner, user):
    profiles.add(labels, owner)
    verdict = fake.scenario(*TORCH).assert_passed(f"(?s)was there before this run.*deleted as {user}")
    assert verdict.journal.scenario.subject.name == f"trainjob-meet-{RUN_ID}"
    clean_up(fake)
    assert (left(fake), changes_to_profiles(fake)) == (["Profile", "Namespace"], [])


def test_what_another_profiles_editor_may_not_do_is_no_failure(fake, profiles):
    profiles.add()
    profiles.forbidden += "|trainjobs"
    fake.scenario(*TORCH).assert_inconclusive(f"{EDITOR}, .* may not create").assert_remedy("kubeflow.namespace")


@pytest.mark.parametrize("config", [{}, {"namespace": NAME}])
def test_a_namespace_without_a_profile_is_not_taken_over(fake, profiles, config):
    fake.configure(**config)
    fake.cluster.add(objects.new("v1", "Namespace", NAME))
    fake.scenario(*TORCH).assert_inconclusive("belongs to none").assert_remedy("kubeflow.namespace")
    (problem,) = examine(fake, TRAINING).problems
    assert re.search("belongs to none.*kubeflow.namespace", problem)
    clean_up(fake)
    assert (left(fake), changes_to_profiles(fake)) == (["Namespace"], [])


def test_a_namespace_that_appears_before_the_controller_acts_is_not_used_or_deleted(fake, profiles):
    fake.when(lambda: fake.cluster.all("Profile"), lambda: fake.cluster.add(objects.new("v1", "Namespace", NAME)))
    fake.scenario(*TORCH).assert_inconclusive("does not belong to the Profile")
    clean_up(fake)
    assert left(fake) == ["Namespace"]


def busy_profile(profiles, state):
    profile = profiles.add({RUN_LABEL: "other"} if state == "of another run" else {})
    if state == "terminating":
        profile["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    return profile


@pytest.mark.parametrize("state", ["of another run", "terminating"])
def test_a_run_waits_for_the_name_to_be_free(fake, profiles, state):
    profile = busy_profile(profiles, state)
    fake.clock.after(10, lambda: fake.cluster.remove(profile))
    fake.scenario(*TORCH).assert_passed("which this run created")


@pytest.mark.parametrize(
    ("state", "reason"), [("of another run", "aiconform cleanup --run other"), ("terminating", "it is terminating")]
)
def test_a_name_that_stays_taken_is_inconclusive(fake, profiles, state, reason):
    busy_profile(profiles, state)
    fake.scenario(*TORCH).assert_inconclusive(reason)
    assert reason in examine(fake, TRAINING).problems[0]
    clean_up(fake)
    assert (left(fake), changes_to_profiles(fake)) == (["Profile", "Namespace"], [])


def test_of_two_runs_that_create_the_profile_at_once_the_second_waits(fake, profiles):
    fake.cluster.admission.append(lambda obj: fake.cluster.all("Profile") or profiles.add({RUN_LABEL: "other"}))
    fake.scenario(*TORCH).assert_inconclusive("belongs to run other")


def test_cleanup_leaves_the_profile_and_jobs_of_the_run_that_was_waiting(fake, profiles):
    def job_of(run):
        return fake.cluster.add(objects.new(FakeTrainer.api_version, "TrainingRuntime", "a", NAME, {RUN_LABEL: run}))

    def next_run():
        profiles.add({RUN_LABEL: "other"})
        job_of("other")

    profiles.add({RUN_LABEL: RUN_ID})
    job_of(RUN_ID)
    fake.when(lambda: not left(fake), next_run)
    clean_up(fake)
    assert left(fake) == ["Profile", "Namespace"]
    assert fake.cluster.all("TrainingRuntime")


@pytest.mark.parametrize(("kept", "expected"), [([NAME], ["Profile", "Namespace"]), (["elsewhere"], [])])
def test_keep_leaves_the_profile_only_for_objects_in_its_namespace(fake, profiles, kept, expected):
    fake.scenario(*TORCH)
    cleanup.clean_up_around(fake.cluster, fake.run.config, RUN_ID, kept, [])
    assert left(fake) == expected


@pytest.mark.parametrize("denied", ["every pod", "the second replica"])
def test_a_quota_that_is_too_small_names_the_setting(fake, profiles, denied):
    def one_pod_only(obj):
        if obj["kind"] == "Pod" and (denied == "every pod" or fake.cluster.all("Pod", "^trainjob-meet")):
            raise Denied('pods "b" is forbidden: exceeded quota: kf-resource-quota, requested: pods=1, used: pods=1')

    fake.configure(kubeflow={"quota": {"pods": 1}})
    fake.cluster.admission.append(one_pod_only)
    fake.scenario(*TORCH).assert_inconclusive("exceeded quota").assert_remedy("kubeflow.quota")
    assert fake.cluster.one("Profile")["spec"]["resourceQuotaSpec"] == {"hard": {"pods": "1"}}


def test_a_job_that_fails_after_the_quota_rejected_a_child_is_not_the_platforms_failure(fake, profiles, trainer):
    def give_up(job, pods):
        fake.cluster.event(job, "Error", "failed quota: kf-resource-quota: must specify cpu for: collector")
        return {"conditions": [{"type": "Failed", "status": "True"}]}

    trainer.status = give_up
    fake.scenario(*TORCH).assert_inconclusive("quota does not fit .*must specify cpu").assert_remedy("leave it out")


@pytest.mark.parametrize("quota", [{}, {"cpu": "lots"}, {"cpu": -1}, ["cpu"]])
def test_a_bad_quota_is_a_config_error(quota):
    with pytest.raises(ValueError, match=r"kubeflow\.quota"):
        Config.model_validate({"kubeflow": {"quota": quota}})


def test_the_doctor_names_the_profile_and_creates_nothing(fake, profiles):
    result = examine(fake, TRAINING)
    assert (result.found[-1], result.problems, left(fake)) == (f"a new Profile {NAME}", [], [])
    profiles.add()
    assert examine(fake, TRAINING).found[-1] == f"the existing Profile {NAME}"


def test_setup_creates_the_profile_and_only_cleanup_of_all_removes_it(fake, profiles, command):
    assert "kind: Profile" in command("setup", "--dry-run")
    assert left(fake) == []
    assert f"Applied Profile {NAME}" in command("setup")
    rules = fake.cluster.stored("Role", "aiconform", NAME)["rules"]
    assert [rule["resourceNames"] for rule in rules if "impersonate" in rule["verbs"]] == [
        ["default-editor"],
        ["kf-conformance"],
    ]
    cluster_rules = fake.cluster.one("ClusterRole")["rules"]
    assert "impersonate" not in str(cluster_rules)
    assert [rule["verbs"] for rule in cluster_rules if "profiles" in rule["resources"]] == [["get"]]

    command("setup", kubeflow={"quota": {"cpu": 8}})
    assert fake.cluster.one("Profile")["spec"]["resourceQuotaSpec"] == {"hard": {"cpu": "8"}}
    command("cleanup")
    assert left(fake) == ["Profile", "Namespace"]
    assert f"Removing Profile {NAME} and its namespace" in command("cleanup", "--all")
    assert left(fake) == []


def test_setup_and_cleanup_leave_a_profile_that_was_there_before(fake, profiles, command):
    profiles.add()
    assert "kind: Profile" not in command("setup", "--dry-run")
    assert "Profile" not in command("setup")
    assert fake.cluster.stored("Role", "aiconform", NAME)
    command("cleanup", "--all")
    assert (left(fake), changes_to_profiles(fake), fake.cluster.all("Role")) == (["Profile", "Namespace"], [], [])


@pytest.mark.parametrize("obstacle", ["no controller", "belongs to none", "belongs to run other"])
def test_setup_without_a_profile_says_so_and_prepares_the_other_tests(fake, profiles, command, obstacle):
    profiles.acts = obstacle != "no controller"
    if obstacle == "belongs to none":
        fake.cluster.add(objects.new("v1", "Namespace", NAME))
    if obstacle == "belongs to run other":
        profiles.add({RUN_LABEL: "other"})
    assert re.search(f"except for the Kubeflow tests: .*{obstacle}", command("setup"))
    assert [role["metadata"]["namespace"] for role in fake.cluster.all("Role")] == ["aiconform"]


def test_the_jobs_own_namespace_never_gets_a_profile(fake, profiles, command):
    assert "kind: Profile" not in command("setup", "--dry-run", namespace="mine")
    assert "except for the Kubeflow tests" in command("setup", namespace="mine")
    assert [name_of(each) for each in fake.cluster.all("Namespace")] == ["mine"]
    assert not fake.cluster.all("Profile")


def test_the_cleanup_command_removes_a_runs_profile(fake, profiles, command):
    profiles.add({RUN_LABEL: "other"})
    assert "Nothing to remove" in command("cleanup", "--run", "third")
    command("cleanup", "--run", "other")
    assert left(fake) == []


def test_a_quota_that_the_platform_gives_every_namespace_is_not_taken_for_the_profiles(fake, profiles):
    """The controller stops after it has made the namespace if, say, Istio's CRD is missing."""
    profile = profiles.add({SETUP_LABEL: "aiconform"}, {"kind": "ServiceAccount", "name": NAME, "namespace": NAME})
    profile["spec"]["resourceQuotaSpec"] = {"hard": {"cpu": "4"}}
    usual = {"hard": {"pods": "1500"}}
    fake.cluster.add(objects.new("v1", "ResourceQuota", "gke-resource-quotas", NAME, spec=usual, status=usual))
    fake.scenario(*TORCH).assert_inconclusive("no ResourceQuota kf-resource-quota in force")


@pytest.mark.parametrize("obstacle", ["no controller", "another's namespace", "a namespace that came first"])
def test_no_remedy_deletes_what_may_be_someone_elses(fake, profiles, obstacle):
    """Deleting the Profile CRD would delete every Profile, and so every user's namespace."""
    profiles.acts = obstacle != "no controller"
    if not obstacle.startswith("no"):
        fake.cluster.add(objects.new("v1", "Namespace", NAME))
    if obstacle.endswith("came first"):
        profiles.add()
    assert "delete" not in fake.scenario(*TORCH).assert_inconclusive("Profile").error.remedy.lower()


def test_the_namespace_of_an_earlier_setup_may_be_deleted(fake, profiles, command):
    fake.cluster.add(objects.new("v1", "Namespace", NAME, labels={SETUP_LABEL: "aiconform"}))
    assert f"`kubectl delete namespace {NAME}`" in command("setup")


def test_setup_prepares_the_other_tests_if_profiles_cannot_be_read(fake, profiles, command):
    fake.cluster.fail("GET", "/profiles", 403, "profiles.kubeflow.org is forbidden")
    assert re.search("except for the Kubeflow tests: .*is forbidden", command("setup"))
    assert [role["metadata"]["namespace"] for role in fake.cluster.all("Role")] == ["aiconform"]


@pytest.mark.parametrize("verb", ["", "create", "list", "delete"])
def test_the_doctor_tells_a_runner_with_its_own_namespace_that_it_may_not_make_the_profile(fake, profiles, verb):
    """Its list of permissions leaves these out, since the Job must not have them."""
    create = fake.cluster.create

    def review(collection, obj, **options):
        if collection != REVIEWS:
            return create(collection, obj, **options)
        return {"status": {"allowed": obj["spec"]["resourceAttributes"]["verb"] not in ("*", verb)}}

    fake.cluster.create = review
    fake.configure(namespace="mine", kubeflow={"namespace": NAME})
    problems = examine(fake, TRAINING).problems
    assert [f"may not {verb} profiles" in each and "make setup" in each for each in problems] == [True] * bool(verb)
    profiles.add()
    assert examine(fake, TRAINING).problems == []
