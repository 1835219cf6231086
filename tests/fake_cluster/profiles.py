"""Kubeflow's profile controller, and the impersonation and RBAC that its users meet."""

import re

from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.impersonation import SELF_REVIEWS
from aiconform.kube.objects import name_of
from aiconform.kube.permissions import REVIEWS
from tests.fake_cluster import objects

NAME = "kf-conformance"
KATIB_LABEL = {"katib.kubeflow.org/metrics-collector-injection": "enabled"}


class FakeProfiles:
    """It is healthy, and each attribute that a test changes breaks it in one way."""

    def __init__(self, fake):
        self.cluster = cluster = fake.cluster
        self.acts = True
        self.namespace_labels = {"istio-injection": "enabled"} | KATIB_LABEL
        self.may_impersonate = True
        self.honours_impersonation = True
        self.forbidden = r"\*|trainingruntimes"  # a pattern for the "verb resource" that a user may not do
        self.sent_as = []  # the username, method and path of each impersonated request
        cluster.serve("kubeflow.org/v1", "Profile", namespaced=False)
        cluster.controllers.append(self)
        cluster.impersonating = lambda username: _User(self, username)

    def add(self, labels=None, owner=None):
        """Adds someone else's Profile."""
        spec = {"owner": owner or {"kind": "User", "name": "admin@example.com"}}
        profile = self.cluster.add(objects.new("kubeflow.org/v1", "Profile", NAME, labels=labels, spec=spec))
        self.cluster.reconcile()
        return profile

    def __call__(self):
        for profile in self.cluster.all("Profile") if self.acts else []:
            name = name_of(profile)
            if self.cluster.stored("Namespace", name):
                continue
            namespace = objects.new("v1", "Namespace", name, labels=self.namespace_labels)
            namespace["metadata"]["ownerReferences"] = [objects.owner_reference(profile)]
            self.cluster.add(namespace)
            if quota := profile["spec"].get("resourceQuotaSpec"):
                self.cluster.add(
                    objects.new("v1", "ResourceQuota", "kf-resource-quota", name, spec=quota, status=quota)
                )


class _User(Cluster):
    def __init__(self, profiles, username):
        self._profiles = profiles
        self._username = username
        self.outages = profiles.cluster.outages

    def create(self, collection, obj, *, dry_run=False):
        profiles = self._profiles
        if not profiles.may_impersonate:
            raise ApiError(f"POST {collection}", 403, 'User "runner" cannot impersonate resource "serviceaccounts"')
        if collection == SELF_REVIEWS:
            return {
                "status": {"userInfo": {"username": self._username if profiles.honours_impersonation else "runner"}}
            }
        assert collection == REVIEWS
        asked = {"subresource": ""} | obj["spec"]["resourceAttributes"]
        question = "{verb} {resource}/{subresource}".format_map(asked)
        is_bound = asked["verb"] == "*" or profiles.cluster.stored("Profile", NAME)
        return {"status": {"allowed": bool(is_bound) and not re.search(profiles.forbidden, question)}}

    def _send(self, method, path, *rest):
        self._profiles.sent_as.append((self._username, method, path))
        return self._profiles.cluster._send(method, path, *rest)

    def text_once(self, path, **query):
        return self.text(path, **query)
