"""The Kubeflow Profile whose namespace the Kubeflow tests run in, on a cluster that serves Profiles.

Deleting a Profile deletes its namespace. So aiconform changes and deletes only a Profile that has its own label.
"""

from collections.abc import Callable
from typing import Any, Self

from aiconform.config import Config
from aiconform.errors import Inconclusive, NoController
from aiconform.framework import pod_settings
from aiconform.framework.labels import RUN_LABEL, SETUP_LABEL
from aiconform.framework.namespace import AdmissionDenied, post
from aiconform.kube import discovery
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, name_of
from aiconform.kube.permissions import LIST, Permission, cluster_wide
from aiconform.kube.resource import Resource
from aiconform.kube.wait import NotYet, Timeout
from aiconform.suite import manifest

GROUP = "kubeflow.org"
OWNER = "kf-conformance"  # the ServiceAccount that Kubeflow's conformance design binds to kubeflow-admin
EDITOR = "default-editor"  # the ServiceAccount that every Profile has, bound to kubeflow-edit
QUOTA = "kf-resource-quota"  # the profile controller's name for a Profile's ResourceQuota
OTHER_NAME = "set kubeflow.namespace in the config to a name that is not in use"
ASK_FOR_SETUP = "Have an administrator run `make setup`, or set kubeflow.namespace to an existing Profile's name."
TO_CREATE = ("list", "create", "delete")  # the verbs on Profiles; cleanup needs two of them

Wait = Callable[[str, Callable[[], Json], float], Json]  # given what it waits for, a check and a timeout


def served(cluster: Cluster) -> Resource | None:
    """Return the resource of Profiles, if the cluster serves it."""
    version = discovery.served(cluster, GROUP, "Profile", ("v1", "v1beta1"))
    return Resource.of(version, "profiles") if version else None


def permissions(config: Config) -> list[Permission]:
    """Return what a run needs to use the Profile. With `namespace` set, as for the Job, it is expected to exist."""
    name = config.kubeflow.namespace
    scope: dict[str, Any] = {"requirements": ("kubeflow_katib", "kubeflow_training")}
    needed = [] if config.namespace else cluster_wide(GROUP, "profiles", TO_CREATE, **scope)
    needed += cluster_wide(GROUP, "profiles", ["get"], name=name, **scope)
    scope["only_with"] = f"{GROUP}/profiles"
    needed += cluster_wide("", "namespaces", ["get"], name=name, **scope)
    needed += cluster_wide("", "resourcequotas", LIST, home=name, **scope)
    for account in (OWNER, EDITOR):
        needed += cluster_wide("", "serviceaccounts", ["impersonate"], name=account, home=name, **scope)
    return needed


def account_of(profile: Json) -> str:
    """Return the ServiceAccount to test as. Another owner is never impersonated: it may be an administrator."""
    owner = profile.get("spec", {}).get("owner", {})
    is_owner = owner.get("kind") == "ServiceAccount" and owner.get("namespace") == profile["metadata"]["name"]
    return OWNER if is_owner and owner.get("name") == OWNER else EDITOR


def quota_of(profile: Json) -> Json:
    return dict(profile.get("spec", {}).get("resourceQuotaSpec", {}).get("hard") or {})


class Profile:
    """The Profile that has the name of the Kubeflow tests' namespace. It need not exist yet."""

    def __init__(self, cluster: Cluster, config: Config, resource: Resource, labels: dict[str, str]) -> None:
        self.name = config.kubeflow.namespace
        self.path = resource.path(self.name)
        wanted = manifest("profile", name=self.name, labels=labels, owner=OWNER, quota=config.kubeflow.quota)
        self.wanted = pod_settings.applied(config.probe, wanted | {"apiVersion": resource.api_version})
        self._cluster = cluster
        self._config = config
        self._collection = resource.collection()
        self._labels = labels
        self._namespace = f"/api/v1/namespaces/{self.name}"

    @classmethod
    def on(cls, cluster: Cluster, config: Config, labels: dict[str, str]) -> Self | None:
        """Return the Profile, or None if the cluster serves none. `labels` mark one that the caller has created."""
        resource = served(cluster)
        return cls(cluster, config, resource, labels) if resource else None

    def is_ours(self, stored: Json) -> bool:
        return bool(self._labels.items() <= stored["metadata"].get("labels", {}).items())

    def is_ours_to_apply(self) -> bool:
        """Return whether applying `wanted` would take over nobody's Profile or namespace."""
        stored = self._cluster.find(self.path)
        return self.is_ours(stored) if stored else not self._cluster.find(self._namespace)

    def find(self) -> Json | None:
        """Return the Profile if it can be used, or None if it can be created.

        Raise NotYet while its name is about to become free, and Inconclusive if it will not.
        """
        if stored := self._cluster.find(self.path):
            run = stored["metadata"].get("labels", {}).get(RUN_LABEL)
            if "deletionTimestamp" in stored["metadata"]:
                raise NotYet("it is terminating, which takes a running profile controller")
            if run and not self.is_ours(stored):  # that run's cleanup would delete it in the middle of a test
                raise NotYet(
                    f"it belongs to run {run}. If that run has ended, delete it with `aiconform cleanup --run {run}`"
                )
            return stored
        namespace = self._cluster.find(self._namespace)
        metadata = namespace["metadata"] if namespace else {}
        is_orphan = any(owner["kind"] == "Profile" for owner in metadata.get("ownerReferences", []))
        if "deletionTimestamp" in metadata or is_orphan:
            raise NotYet(f"an earlier namespace {self.name} is still being deleted")
        if self.name == self._config.namespace:
            raise Inconclusive(
                f"the cluster has Kubeflow Profiles, but the config's namespace {self.name} belongs to none, so there "
                "is no ordinary user to test as",
                remedy="Set kubeflow.namespace in the config to a Profile's name, or to a name that is not in use.",
            )
        if namespace:
            remedy = f"To test in a new Profile, {OTHER_NAME}."
            if metadata.get("labels", {}).keys() & {RUN_LABEL, SETUP_LABEL}:
                remedy = f"aiconform created it earlier. Run `kubectl delete namespace {self.name}`, and try again."
            raise Inconclusive(
                f"the cluster has Kubeflow Profiles, but the namespace {self.name} belongs to none, so there is no "
                "ordinary user to test as",
                remedy=remedy,
            )
        return None

    def _find_or_create(self) -> Json:
        if stored := self.find():
            return stored
        try:
            created = post(self._cluster, self._collection, self.wanted)
        except AdmissionDenied as denial:
            raise Inconclusive(str(denial), remedy=ASK_FOR_SETUP) from denial
        if not self.is_ours(created):
            raise NotYet("someone else has just created it")
        return created

    def _require_reconciled(self, stored: Json) -> Json:
        """Raise NotYet until the controller has done its work. It reports nothing in the Profile's status."""
        namespace = self._cluster.find(self._namespace)
        if not namespace:
            raise NotYet("there is no such namespace")
        if "deletionTimestamp" in namespace["metadata"]:
            raise NotYet("the namespace is terminating")
        owners = [owner["uid"] for owner in namespace["metadata"].get("ownerReferences", [])]
        # The controller also accepts a namespace that was there first, if this annotation names the Profile's owner.
        annotated = namespace["metadata"].get("annotations", {}).get("owner")
        is_accepted = annotated and annotated == stored.get("spec", {}).get("owner", {}).get("name")
        if stored["metadata"]["uid"] not in owners and not is_accepted:
            raise Inconclusive(
                f"the namespace {self.name} does not belong to the Profile of that name",
                remedy=f"To test in a new Profile, {OTHER_NAME}.",
            )
        # The quota comes after the RoleBindings. Until it has a status, it rejects every pod.
        # A platform may give every namespace a quota of its own, as GKE does.
        quotas = [each for each in self._cluster.list(f"{self._namespace}/resourcequotas") if name_of(each) == QUOTA]
        if quota_of(stored) and not any(quota.get("status", {}).get("hard") for quota in quotas):
            raise NotYet(f"the namespace has no ResourceQuota {QUOTA} in force")
        return stored

    def update_quota(self) -> None:
        """Give a Profile that the caller created earlier the config's quota."""
        if (stored := self._cluster.find(self.path)) and self.is_ours(stored):
            hard = dict.fromkeys(quota_of(stored)) | quota_of(self.wanted)
            self._cluster.patch(self.path, {"spec": {"resourceQuotaSpec": {"hard": hard}}})

    def provide(self, wait: Wait, seconds_until_free: float) -> Json:
        """Create the Profile unless it exists, and return it once the controller has made its namespace."""
        try:
            stored = wait(f"the Profile {self.name} to be free", self._find_or_create, seconds_until_free)
        except Timeout as error:
            raise Inconclusive(str(error), remedy=f"Try again when it is gone, or {OTHER_NAME}.") from error
        what = f"the profile controller to set up the namespace {self.name}"
        try:
            return wait(what, lambda: self._require_reconciled(stored), self._config.timeouts.controller)
        except Timeout as error:
            remedy = "Start the profile controller, or see its log."
            raise NoController("Kubeflow Profiles", str(error), remedy=remedy) from error
