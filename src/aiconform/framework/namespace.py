"""Chooses, creates and checks the namespace that a scenario works in."""

import hashlib
import re
import shlex
from collections.abc import Callable, Mapping

from aiconform.config import Config
from aiconform.documents import overlay
from aiconform.errors import ClusterRefusal, Inconclusive
from aiconform.framework import pod_settings
from aiconform.framework.labels import RUN_LABEL
from aiconform.kube import discovery
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json
from aiconform.kube.wait import NotYet
from aiconform.suite import manifest

DENIAL_STATUSES = (400, 403, 422)


class AdmissionDenied(ClusterRefusal):
    """The API server rejected an object, in validation, RBAC or admission."""

    sent: Json  # the object


def assigned_user(namespace: Json) -> int | None:
    """Return the first UID of the range that OpenShift assigned to a namespace, or None."""
    found = re.match(r"\d+", namespace["metadata"].get("annotations", {}).get("openshift.io/sa.scc.uid-range", ""))
    return int(found[0]) if found else None


def post(cluster: Cluster, collection: str, obj: Json, *, dry_run: bool = False) -> Json:
    """Create an object. If validation, RBAC or admission rejects it, raise AdmissionDenied."""
    try:
        return cluster.create(collection, obj, dry_run=dry_run)
    except ApiError as error:
        if error.status in DENIAL_STATUSES:
            name = obj["metadata"].get("name") or obj["metadata"].get("generateName", "")
            message = f"failed to create {obj['kind']} {name}: the API server rejected it: {error.message}"
            denial = AdmissionDenied(message + pod_settings.hint(error.message, obj), cluster_message=error.message)
            denial.sent = obj
            raise denial from error
        raise


class RunNamespace:
    """The namespace that a scenario works in: the run's own, or one that the user provides."""

    def __init__(
        self, cluster: Cluster, config: Config, run_id: str, wait_once: Callable[[str, Callable[[], Json]], Json]
    ) -> None:
        """`wait_once` waits for the named namespace, in whichever scenario of the run asks first."""
        self.name = config.namespace or f"aiconform-{run_id}"
        self._cluster = cluster
        self._provided = config.namespace
        self._run_id = run_id
        self._wait_once = wait_once
        self._labels: dict[str, str] = {}
        self._object: Json | None = None
        self._is_from_controller = False
        self._is_ordered_by_run = False

    def switch_to(self, name: str, labels: Mapping[str, str]) -> None:
        """Choose another namespace, before anything is created. It gets the labels only if aiconform creates it."""
        assert not self._object
        self.name = name
        self._labels = dict(labels)

    def leave_to_controller(self, *, is_owned: bool) -> None:
        """Never create the namespace, because a controller does. `is_owned` says whether it does so for this run."""
        self._is_from_controller = True
        self._is_ordered_by_run = is_owned

    def isolate_with_labels(self, labels: Mapping[str, str]) -> None:
        """Choose a separate namespace with these labels. Labels turn webhooks on, which must touch nothing else."""
        if labels and not self._provided:
            digest = hashlib.sha256(str(sorted(labels.items())).encode()).hexdigest()[:4]
            self.switch_to(f"aiconform-{self._run_id}-{digest}", labels)

    def require_labels(self, product: str, labels: Mapping[str, str]) -> None:
        """Raise Inconclusive if the namespace lacks a label. aiconform never labels an existing namespace."""
        for key, value in labels.items() - self.ensure()["metadata"].get("labels", {}).items():
            command = shlex.join(["kubectl", "label", "namespace", self.name, f"{key}={value}"])
            raise Inconclusive(
                f"{product} needs a label on namespace {self.name}, and aiconform does not change an existing "
                f"namespace. Add it with: {command}"
            )

    def _create_and_check(self) -> Json:
        """Create the namespace if it is missing. Return it, or raise NotYet until it can take pods."""
        path = f"/api/v1/namespaces/{self.name}"
        if not (namespace := self._cluster.find(path)):
            if self._is_from_controller:
                raise NotYet("the namespace does not exist")
            if self.name == self._provided:
                raise Inconclusive(f"the config names the namespace {self.name}, but it does not exist; create it")
            labels = self._labels | {RUN_LABEL: self._run_id}
            wanted = overlay(manifest("namespace", name=self.name), {"metadata": {"labels": labels}})
            namespace = post(self._cluster, "/api/v1/namespaces", wanted)
        if "deletionTimestamp" in namespace["metadata"]:
            raise NotYet("the namespace is terminating")
        if not self._cluster.find(f"{path}/serviceaccounts/default"):  # pods are rejected until it exists
            raise NotYet("the namespace has no default ServiceAccount yet")
        namespace = self._cluster.get(path)  # controllers annotate it after it is made
        if "security.openshift.io" in discovery.groups(self._cluster) and not assigned_user(namespace):
            raise NotYet("OpenShift has not assigned the namespace a UID range yet")
        return namespace

    def ensure(self) -> Json:
        """Return the Namespace once it can take pods, creating it if need be."""
        if not self._object:
            self._object = self._wait_once(self.name, self._create_and_check)
        return self._object

    def as_owner(self) -> Json:
        """Return an ownerReference, with which an object outside the namespace is garbage-collected with it."""
        return {"apiVersion": "v1", "kind": "Namespace", "name": self.name, "uid": self.ensure()["metadata"]["uid"]}

    def is_owned(self) -> bool:
        """Return whether this run created the namespace, or had a controller create it."""
        return self._is_ordered_by_run or self.ensure()["metadata"].get("labels", {}).get(RUN_LABEL) == self._run_id
