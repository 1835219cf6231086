"""Where a scenario's objects go: its namespace, and their names and paths."""

import hashlib
import re
import time
from collections.abc import Callable
from typing import Any, TypeVar

from aiconform.config import Config
from aiconform.documents import overlay
from aiconform.errors import ClusterRefusal, Inconclusive
from aiconform.journal import Journal
from aiconform.kube import discovery
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet, wait_for
from aiconform.suite import manifest

T = TypeVar("T")
RUN_LABEL = "aiconform.io/run"
REFUSALS = (400, 403, 422)


class Refused(ClusterRefusal):
    """The cluster would not take one of our objects."""


def assigned_user(namespace: Json) -> int | None:
    """The first UID of the range that OpenShift gives a namespace."""
    found = re.match(r"\d+", namespace["metadata"].get("annotations", {}).get("openshift.io/sa.scc.uid-range", ""))
    return int(found[0]) if found else None


class Territory:
    def __init__(
        self,
        cluster: Cluster,
        config: Config,
        run_id: str,
        prefix: str,
        journal: Journal,
        share: Callable[[str, Callable[[], Any]], Any] = lambda _, compute: compute(),
    ) -> None:
        """`share` computes a value once for all the scenarios of a run."""
        self.share, self.began = share, time.monotonic()
        self.cluster, self.config, self.run_id, self.prefix, self.journal = cluster, config, run_id, prefix, journal
        self.timeouts, self.observe = config.timeouts, journal.observe
        self.namespace = config.namespace or f"aiconform-{run_id}"
        self.nonce = f"{prefix}-{run_id}"
        self._labels: dict[str, str] = {}
        self._namespace: Json | None = None

    def move_to(self, name: str, labels: dict[str, str]) -> None:
        """Chooses another namespace, before anything is created. It gets the labels only if the suite makes it."""
        assert not self._namespace
        self.namespace, self._labels = name, labels

    def move_apart(self, labels: dict[str, str]) -> None:
        """Labels turn webhooks on, so a product that needs some gets a namespace where they touch nothing else."""
        if labels and not self.config.namespace:
            digest = hashlib.sha256(str(sorted(labels.items())).encode()).hexdigest()[:4]
            self.move_to(f"aiconform-{self.run_id}-{digest}", labels)

    def require_labels(self, product: str, labels: dict[str, str]) -> None:
        """For a namespace that was there before, which is not the suite's to change."""
        for key, value in labels.items() - self.ensure_namespace()["metadata"].get("labels", {}).items():
            command = f"kubectl label namespace {self.namespace} {key}={value}"
            raise Inconclusive(
                f"{product} needs a label on the namespace, which is not the suite's to change: {command}"
            )

    def _resource(self, obj: Json) -> Json:
        version, kind = obj["apiVersion"], obj["kind"]
        if "/" not in version:
            return {"name": f"{kind.lower()}s", "namespaced": kind != "Namespace"}
        if not (found := discovery.resources(self.cluster, version).get(kind)):
            raise Inconclusive(f"the cluster does not serve {kind} in {version}. Install what provides it")
        return found

    def plural(self, obj: Json) -> str:
        return str(self._resource(obj)["name"])

    def _namespace_of(self, obj: Json) -> str | None:
        return obj.get("metadata", {}).get("namespace", self.namespace) if self._resource(obj)["namespaced"] else None

    def _collection(self, obj: Json) -> str:
        group = "api/v1" if obj["apiVersion"] == "v1" else f"apis/{obj['apiVersion']}"
        namespace = self._namespace_of(obj)
        return f"/{group}{f'/namespaces/{namespace}' if namespace else ''}/{self.plural(obj)}"

    def name_for(self, obj: Json, name: str) -> str:
        """Outside the scenario's namespace, a name also says whose it is."""
        is_inside = self._namespace_of(obj) == self.namespace
        return f"{self.prefix}-{name}" if is_inside else f"aiconform-{self.run_id}-{self.prefix}-{name}"

    def shared_name(self, name: str) -> str:
        """A namespace that the user provides may hold another run's objects, or their own."""
        return f"{name}-{self.run_id}"

    def path(self, obj: Json) -> str:
        return f"{self._collection(obj)}/{name_of(obj)}"

    def _post(self, obj: Json, *, dry_run: bool = False) -> Json:
        obj["metadata"].setdefault("labels", {})[RUN_LABEL] = self.run_id
        try:
            return self.cluster.create(self._collection(obj), obj, dry_run=dry_run)
        except ApiError as error:
            if error.status in REFUSALS:
                message = f"the cluster refused a {obj['kind']} that the suite needs: {error.message}"
                raise Refused(message, cluster_message=error.message) from error
            raise

    def ensure_namespace(self) -> Json:
        path = f"/api/v1/namespaces/{self.namespace}"

        def ready() -> Json:
            wanted = overlay(manifest("namespace", name=self.namespace), {"metadata": {"labels": dict(self._labels)}})
            if not (namespace := self.cluster.find(path)):
                if self.namespace == self.config.namespace:
                    raise Inconclusive(f"the config names the namespace {self.namespace}, and there is none; create it")
                namespace = self._post(wanted)
            if "deletionTimestamp" in namespace["metadata"]:
                raise NotYet("it is being deleted")
            if not self.cluster.find(f"{path}/serviceaccounts/default"):  # pods are refused until it is there
                raise NotYet("it has no default ServiceAccount")
            namespace = self.cluster.get(path)  # controllers annotate it after it is made
            if "security.openshift.io" in discovery.groups(self.cluster) and not assigned_user(namespace):
                raise NotYet("OpenShift has not given it a UID range")
            return namespace

        if not self._namespace:
            what = f"namespace {self.namespace}"
            self._namespace = dict(self.share(path, lambda: self.wait(what, ready, self.timeouts.api)))
        return self._namespace

    def owns_namespace(self) -> bool:
        return bool(self.ensure_namespace()["metadata"].get("labels", {}).get(RUN_LABEL) == self.run_id)

    def wait(self, what: str, check: Callable[[], T], seconds: float) -> T:
        with self.journal.waiting(what):
            return wait_for(what, check, seconds, grace=self.timeouts.grace, cluster=self.cluster, pause=self._pause)

    def _pause(self, seconds: float) -> None:
        time.sleep(seconds)
