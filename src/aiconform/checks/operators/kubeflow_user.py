"""Has a Kubeflow scenario act as an ordinary user of a Profile, on a cluster that serves Profiles."""

import contextlib
import re
from collections.abc import Iterator

from aiconform.checks.preflight import Preflight, Readiness
from aiconform.config import Config
from aiconform.errors import Inconclusive, ObservedViolation, Violation
from aiconform.framework.events import events_with_children
from aiconform.framework.labels import RUN_LABEL
from aiconform.framework.workspace import Workspace
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.impersonation import SplitClient, username_of
from aiconform.kube.objects import Json, flow_yaml, name_of
from aiconform.kube.permissions import READ, Permission, cluster_wide, in_namespace, missing
from aiconform.kube.resource import Resource
from aiconform.kube.wait import NotYet, Timeout
from aiconform.providers.kubeflow_profile import (
    ASK_FOR_SETUP,
    GROUP,
    OTHER_NAME,
    OWNER,
    QUOTA,
    TO_CREATE,
    Profile,
    account_of,
    quota_of,
)
from aiconform.providers.operators import Operator

JOB_VERBS = ("create", "get", "delete")  # what Kubeflow's conformance design gives its tests
READING_RESULTS = (*in_namespace("", "pods", READ), *in_namespace("", "pods/log", ["get"]))
_QUOTA_DENIAL = re.compile(rf"(exceeded|failed) quota: {QUOTA}")
GRANT = "`aiconform doctor` lists the RBAC permissions that are missing. For the Job, run `make setup` again."
ADD_ROLES = (
    "Add the permissions to a ClusterRole that has the label rbac.authorization.kubeflow.org/aggregate-to-kubeflow-edit"
    "=true. The operator's manifests for the Kubeflow platform have one, and its standalone manifests do not."
)


def _profile(workspace: Workspace) -> Profile | None:
    return Profile.on(workspace.cluster, workspace.config, {RUN_LABEL: workspace.run_id})


def costs(config: Config) -> Iterator[str]:
    yield (
        f"run Kubeflow jobs in the namespace {config.kubeflow.namespace}, creating it if necessary "
        "(through a Profile, if the cluster serves them)"
    )


def preflight(preflight: Preflight, result: Readiness) -> None:
    """Say which Profile a run would use, or raise Inconclusive if it could have none."""
    if not (profile := _profile(preflight.workspace)):
        return
    try:
        stored = profile.find()
    except NotYet as state:
        raise Inconclusive(f"the Profile {profile.name} is not free: {state}") from state
    except Inconclusive as error:
        raise Inconclusive(f"{error}. {error.remedy}".rstrip(". ")) from error
    result.found.append(f"{'the existing' if stored else 'a new'} Profile {profile.name}")
    if stored or not preflight.config.namespace:  # without `namespace`, these are in the doctor's list of permissions
        return
    if lacking := missing(preflight.cluster, cluster_wide(GROUP, "profiles", TO_CREATE), None):
        verbs = ", ".join(verb for verb, _ in lacking)
        advice = ASK_FOR_SETUP.rstrip(".")
        raise Inconclusive(f"there is no Profile {profile.name}, and you may not {verbs} profiles.{GROUP}. {advice}")


def _provide_once(workspace: Workspace, profile: Profile) -> Json:
    """Return the stored Profile. If it cannot be had, only the run's first scenario waits for it."""

    def provide() -> Json:
        try:
            return {"stored": profile.provide(workspace.wait, workspace.timeouts.reconcile)}
        except Inconclusive as error:
            is_forbidden = isinstance(error, ApiError) and error.status == 403
            return {"reason": str(error), "remedy": GRANT if is_forbidden else error.remedy}

    result = workspace.share(profile.path, provide)
    if "stored" not in result:
        raise Inconclusive(result["reason"], remedy=result["remedy"])
    return dict(result["stored"])


def _require_labels(workspace: Workspace, operator: Operator) -> None:
    labels = workspace.run_namespace.ensure()["metadata"].get("labels", {})
    for key, value in operator.NAMESPACE_LABELS.items() - labels.items():
        raise Inconclusive(
            f"{operator.name} needs the label {key}={value}, which the Profile's namespace {workspace.namespace} lacks",
            remedy="Add it to the profile controller's namespace-labels.yaml.",
        )


def _impersonate(workspace: Workspace, account: str) -> tuple[Cluster, str]:
    """Return a client that is shown to act as a ServiceAccount that is no administrator, and its username."""
    username = f"system:serviceaccount:{workspace.namespace}:{account}"
    user = workspace.cluster.impersonating(username)
    try:
        seen = username_of(user)
    except ApiError as error:
        if error.status != 403:
            raise
        raise Inconclusive(
            f"aiconform may not act as the Profile's user {username}: {error.message}",
            remedy=f"Grant it the verb impersonate on the ServiceAccount {account} in namespace {workspace.namespace}. "
            "For the Job, `make setup` does that.",
        ) from error
    if seen != username:
        raise Inconclusive(
            f"aiconform asked to act as {username}, but the API server took it for {seen}",
            remedy="A proxy may drop the Impersonate-User header. Connect to the API server itself, or run as a Job.",
        )
    if not missing(user, cluster_wide("*", "*", ["*"]), None):
        raise Inconclusive(
            f"{username} is a cluster administrator, so it shows nothing about ordinary users",
            remedy="Remove the ClusterRoleBinding that grants this to it, or to one of its groups.",
        )
    return user, username


def _lacking(workspace: Workspace, user: Cluster, needed: list[Permission]) -> str:
    """Return what the user may not do, such as "create tfjobs.kubeflow.org", or "". New RoleBindings take a moment."""
    lacking = ""

    def granted() -> None:
        nonlocal lacking
        lacking = ", ".join(f"{verb} {each.title}" for verb, each in missing(user, needed, workspace.namespace))
        if lacking:
            raise NotYet(f"it may not {lacking}")

    with contextlib.suppress(Timeout):
        workspace.wait("the Profile's user to get its RBAC permissions", granted, workspace.timeouts.controller)
    return lacking


def _require_permissions(
    workspace: Workspace, profile: Profile, stored: Json, user: Cluster, username: str, jobs: Resource
) -> None:
    if lacking := _lacking(workspace, user, in_namespace(jobs.group, jobs.plural, JOB_VERBS)):
        current = (workspace.cluster.find(profile.path) or {}).get("metadata", {})
        if current.get("uid") != stored["metadata"]["uid"] or "deletionTimestamp" in current:
            raise Inconclusive(f"the Profile {profile.name} was deleted during the run. Run again")
        reason = f"{username}, an ordinary user of the Profile {profile.name}, may not {lacking} in its namespace"
        if account_of(stored) == OWNER:
            raise Violation(reason, remedy=ADD_ROLES)
        # The design asks this only of kubeflow-admin, which that account does not have.
        raise Inconclusive(reason, remedy=f"To test as the owner of a new Profile, {OTHER_NAME}.")
    if lacking := _lacking(workspace, user, list(READING_RESULTS)):
        raise Inconclusive(f"{username} may not {lacking}, so it cannot read the jobs' results", remedy=ADD_ROLES)


def act_as_profile_user(workspace: Workspace, operator: Operator, kind: str) -> None:
    """From now on, create, read and delete jobs of this kind, and read their pods, as a user of the Profile.

    The runner still does what is an administrator's work, such as creating a TrainingRuntime or a pull Secret.
    """
    if not (profile := _profile(workspace)):
        workspace.observe("the cluster serves no Kubeflow Profiles, so the test runs with aiconform's own permissions")
        return
    jobs = Resource.of(operator.api_version, workspace.plural({"apiVersion": operator.api_version, "kind": kind}))
    stored = _provide_once(workspace, profile)
    is_ours = profile.is_ours(stored)
    workspace.run_namespace.leave_to_controller(is_owned=is_ours)
    if is_ours:
        workspace.journal.record_prerequisite(profile.wanted)
    origin = "this run created" if is_ours else "was there before this run"
    workspace.observe(f"the Profile {profile.name}, which {origin}, has the quota {flow_yaml(quota_of(stored))}")
    _require_labels(workspace, operator)

    user, username = _impersonate(workspace, account_of(stored))
    _require_permissions(workspace, profile, stored, user, username, jobs)
    pods = f"/api/v1/namespaces/{workspace.namespace}/pods"
    as_user = re.compile(rf"(\w+ {re.escape(jobs.collection(workspace.namespace))}|GET {pods})(/.+)?")
    workspace.cluster = SplitClient(workspace.cluster, user, as_user)
    workspace.observe(
        f"the {kind} is created, read and deleted as {username}, an ordinary user of that Profile, who also reads "
        "its pods and their logs. Any other object is created with aiconform's own permissions"
    )


def _quota_denial(workspace: Workspace, error: Exception) -> str | None:
    """Return a message in which the Profile's quota rejected an object of the scenario, or one of its children."""
    messages = [str(error)]  # it quotes the API server, if that rejected a request of aiconform's own
    with contextlib.suppress(ApiError):
        for obj in workspace.own.values():
            events = events_with_children(workspace, name_of(obj), "type=Warning")
            messages += [event.get("message", "") for event in events]
    return next(filter(_QUOTA_DENIAL.search, messages), None)


@contextlib.contextmanager
def unless_over_quota(workspace: Workspace) -> Iterator[None]:
    """Make a failure inconclusive if the Profile's quota has rejected something, and name the setting."""
    try:
        yield
    except (Violation, Inconclusive) as error:
        if isinstance(error, ObservedViolation) or not (denial := _quota_denial(workspace, error)):
            raise
        raise Inconclusive(
            str(error) if denial in str(error) else f"the Profile's quota does not fit ({denial}), so {error}",
            remedy="Raise that resource in kubeflow.quota in the config, or leave it out if a container does not "
            "specify it. If `make setup` created the Profile, run it again. If someone else did, change its quota.",
        ) from error
