"""Manages one scenario's objects: labels them, records them as evidence, and deletes them afterwards."""

import functools
import re
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from aiconform.config import Config
from aiconform.errors import Violation
from aiconform.framework import creation, deletion, pod_settings, requests
from aiconform.framework.journal import Journal
from aiconform.framework.labels import RUN_LABEL
from aiconform.framework.mutations import Mutations, is_workload
from aiconform.framework.namespace import AdmissionDenied, RunNamespace, post
from aiconform.framework.object_paths import ObjectPaths
from aiconform.kube import limits
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.informer import Informer
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet, Timeout, wait_for
from aiconform.report.model import Answer, Request

T = TypeVar("T")


@functools.cache
def _informer(cluster: Cluster, namespace: str, run_id: str) -> Informer:
    """Return the pod informer that all of a worker's scenarios share."""
    return Informer(cluster, f"/api/v1/namespaces/{namespace}/pods", f"{RUN_LABEL}={run_id}").start()


class Workspace:
    """Creates, names, reads and waits for one scenario's objects, and deletes them when it ends."""

    def __init__(
        self,
        cluster: Cluster,
        config: Config,
        run_id: str,
        prefix: str,
        journal: Journal,
        share: Callable[[str, Callable[[], Any]], Any] = lambda _, compute: compute(),
    ) -> None:
        """`prefix` starts the names of its objects. `share` computes a value once for all the scenarios of a run."""
        self.cluster = cluster
        self.config = config
        self.timeouts = config.timeouts
        self.run_id = run_id
        self.prefix = prefix
        self.nonce = f"{prefix}-{run_id}"
        self.journal = journal
        self.observe = journal.observe
        self.share = share
        self.began = time.monotonic()
        self.run_namespace = RunNamespace(cluster, config, run_id, self._wait_for_namespace)
        self.paths = ObjectPaths(cluster, self.run_namespace)
        self.mutations = Mutations(cluster, config.probe, journal)
        # Has the last word on a Deployment or Job before it is created. Whatever builds its pod template sets it.
        self.finish_workload: Callable[[Json], Json] = lambda workload: workload
        self.has_lock = False  # whether the next scenario waits for something that this one's objects use
        self._informer: Informer | None = None
        # The objects that the scenario has created, by path.
        self.own: dict[str, Json] = {}  # in its namespace
        self.outside: dict[str, Json] = {}  # cluster-scoped, or in another namespace
        self.shared: dict[str, Json] = {}  # shared with the run's other scenarios
        self.nodes: dict[str, str] = {}  # the node of each pod that it still relies on, by the pod's path

    @property
    def namespace(self) -> str:
        """The name of the scenario's namespace."""
        return self.run_namespace.name

    def _wait_for_namespace(self, name: str, check: Callable[[], Json]) -> Json:
        wait = functools.partial(self.wait, f"namespace {name} to be ready for pods", check, self.timeouts.api)
        return dict(self.share(f"/api/v1/namespaces/{name}", wait))

    def plural(self, obj: Json) -> str:
        return self.paths.plural(obj)

    def name_for(self, obj: Json, name: str) -> str:
        """Return `name` with the scenario's prefix. Outside the scenario's namespace it also gets the run's id."""
        is_inside = self.paths.namespace_of(obj) == self.namespace
        return f"{self.prefix}-{name}" if is_inside else f"aiconform-{self.run_id}-{self.prefix}-{name}"

    def shared_name(self, name: str) -> str:
        """Return `name` with the run's id, since a user-provided namespace may contain other runs' objects."""
        return f"{name}-{self.run_id}"

    def path(self, obj: Json) -> str:
        """Return an object's API path."""
        return f"{self.paths.collection(obj)}/{name_of(obj)}"

    def create(self, obj: Json, *, shared: bool = False, record: bool = True, exact_name: bool = False) -> Json:
        """Create an object and return it. Its name is made unique, unless `exact_name` is set.

        A `shared` object is created by whichever scenario needs it first, and is deleted when the run ends.
        `record` adds the object to the current step's evidence. Without it, it is listed only for a replay.
        """
        self._begin_requests()
        is_outside = self.paths.namespace_of(obj) != self.namespace
        if not exact_name:
            obj["metadata"]["name"] = self.shared_name(name_of(obj)) if shared else self.name_for(obj, name_of(obj))
        if is_outside:  # so that it is garbage-collected with the namespace, even if cleanup does not know its kind
            obj["metadata"]["ownerReferences"] = [self.run_namespace.as_owner()]
        if is_workload(obj):
            obj = self.finish_workload(obj)
        path = self.path(obj)
        if is_outside:
            created = self.outside
        elif shared:
            created = self.shared
        else:
            created = self.own
        created[path] = obj  # before the request, whose response may be lost
        if shared and obj["kind"] != "Secret":  # `share` writes to the run's folder, where a Secret must not go
            sent, stored = self.share(path, lambda: creation.submit(self, obj, record=record))
            if record and not any(sent in step.applied for step in self.journal.scenario.steps):
                # Another scenario created it.
                creation.record_object(
                    self, sent, Request(verb="create", answer=Answer.ACCEPTED, cluster_ip=requests.cluster_ip(stored))
                )
        else:
            if not shared:
                self.journal.record_path(path)
            sent, stored = creation.submit(self, obj, record=record)
        created[path] = stored
        if not record:
            creation.record_prerequisite(self, sent)
        self.mutations.created(sent, stored)
        if obj["kind"] == "Pod" and not shared:
            self._pod_informer().store(created[path])
        return created[path]

    def _begin_requests(self) -> None:
        """Wait for the namespace, and record the patches and deletions from now on, whichever module sends them."""
        self.run_namespace.ensure()
        self.cluster.observer = functools.partial(requests.recording_change, self.journal)

    def _pod_informer(self) -> Informer:
        self._informer = _informer(self.cluster, self.namespace, self.run_id)
        return self._informer

    def has_quota(self) -> bool:
        """Return whether the namespace has a ResourceQuota that aiconform may read."""
        self.run_namespace.ensure()
        return bool(creation.namespace_limits(self)[1])

    def fits_quota(self, obj: Json) -> bool:
        """Return whether an object could be created now, without waiting for quota that is in use."""
        try:
            denial = self.dry_run_denial(obj, record=False, wait_for_quota=False)
        except ApiError as error:
            denial = error.message
        return not limits.is_transient_quota_error(denial or "")

    def dry_run(self, obj: Json) -> Json:
        """Return an object as the API server would store it, after admission."""
        self.run_namespace.ensure()
        return creation.submit(self, obj, record=False, dry_run=True)[1]

    def dry_run_denial(self, obj: Json, *, record: bool = True, wait_for_quota: bool = True) -> str | None:
        """Create an object in a dry run. Return the API server's message if it is rejected, otherwise None."""
        self.run_namespace.ensure()
        try:
            creation.submit(self, obj, record=record, dry_run=True, wait_for_quota=wait_for_quota)
        except AdmissionDenied as denial:
            return denial.cluster_message
        return None

    def is_denied_only_as_configured(self, denial: AdmissionDenied) -> bool:
        """Return whether a rejected object is admitted without the config's labels and annotations."""
        bare = pod_settings.without_metadata(self.config.probe, denial.sent)
        if bare == denial.sent:
            return False
        try:
            post(self.cluster, self.paths.collection(bare), bare, dry_run=True)
        except AdmissionDenied:
            return False
        return True

    def pods(self, selector: str) -> list[Json]:
        """Return the pods in the scenario's namespace that match a label selector and are not terminating."""
        found = self.cluster.list(f"/api/v1/namespaces/{self.namespace}/pods", labelSelector=selector)
        live = [pod for pod in found if "deletionTimestamp" not in pod["metadata"]]
        return [self._track(pod | {"apiVersion": "v1", "kind": "Pod"}) for pod in live]

    def _track(self, obj: Json) -> Json:
        """Check an object that was read for changes, and record a pod's node. Return the object unchanged."""
        self.mutations.seen(obj)
        if obj.get("kind") == "Pod" and (node := obj["spec"].get("nodeName")):
            self.nodes[self.path(obj)] = node
        return obj

    def patch_spec(self, obj: Json, spec: Json) -> Json:
        """Merge `spec` into an object's spec, and record the change as evidence."""
        self.journal.record_applied({"kind": obj["kind"], "metadata": {"name": name_of(obj)}, "spec": spec})
        stored = self.cluster.patch(self.path(obj), {"spec": spec})
        self.mutations.require_fields({"spec": spec}, stored)
        return stored

    def read(self, obj: Json) -> Json:
        """Return an object's current state from the API server. Raise ApiError if it does not exist."""
        return self._track(self.cluster.get(self.path(obj)))

    def get_cached(self, pod: Json) -> Json | None:
        """Return a pod from the informer, or None if it is deleted. To show that nothing has happened, use `read`."""
        is_watched = RUN_LABEL in pod["metadata"].get("labels", {}) and "uid" in pod["metadata"]
        found = self._pod_informer().find(pod) if is_watched else self.find(pod)
        return self._track(found) if found else None

    def find(self, obj: Json) -> Json | None:
        """Return an object's current state from the API server, or None if it does not exist."""
        found = self.cluster.find(self.path(obj))
        return self._track(found) if found else None

    def exists(self, obj: Json) -> bool:
        """Return whether an object exists. A pod is looked up as `get_cached` does."""
        return bool(self.get_cached(obj) if obj["kind"] == "Pod" else self.find(obj))

    def wait(self, what: str, check: Callable[[], T], seconds: float) -> T:
        """Repeat `check` while it raises NotYet or returns False, and show `what` in the terminal meanwhile.

        Any other result ends the wait, even None.
        """

        def checked() -> T:
            if (value := check()) is False:
                raise NotYet("the check returned False")
            return value

        return self._poll(what, checked, seconds)

    def _poll(self, what: str, check: Callable[[], T], seconds: float) -> T:
        with self.journal.waiting(what):
            return wait_for(what, check, seconds, grace=self.timeouts.grace, cluster=self.cluster, pause=self._pause)

    def _pause(self, seconds: float) -> None:
        """Sleep between checks. With an informer, wake early when a pod changes."""
        if self._informer:
            self._informer.wait_for_change(seconds)
        else:
            time.sleep(seconds)

    def expect(self, what: str, read: Callable[[], T], problem: Callable[[T], str | None], seconds: float) -> T:
        """Wait until `problem` returns nothing for what `read` returns, and return that value.

        A timeout is a Violation only if the last `read` succeeded. Otherwise it is inconclusive.
        """
        was_read = False

        def check() -> T:
            nonlocal was_read
            was_read = False
            value = read()
            was_read = True
            if found := problem(value):
                raise NotYet(found)
            return value

        try:
            return self._poll(what, check, seconds)
        except Timeout as error:
            if was_read:
                raise Violation(str(error)) from None
            raise error from None

    def remove(self, obj: Json) -> None:
        """Delete an object, and wait until it is gone."""
        self.cluster.delete(self.path(obj), children_first=obj["kind"] != "Pod")
        self.wait_until_removed(obj)

    def wait_until_removed(self, obj: Json) -> None:
        """Wait until an object whose deletion was requested is gone."""
        path = self.path(obj)
        title = f"{obj['kind'].lower()} {name_of(obj)}"

        def gone() -> None:
            if self.exists(obj):
                raise NotYet("it is terminating")

        self.wait(f"{title} to be deleted", gone, self.timeouts.release)
        self.own.pop(path, None)
        self.nodes.pop(path, None)
        self.observe(f"{title} is gone")

    def close(self) -> None:
        """Delete the scenario's objects, and wait until its devices are free for the next lease.

        An object that cannot be deleted does not stop the others. It is announced, and left to the run's cleanup.
        """
        self.cluster.observer = None
        deleted = deletion.delete_each(self, self.own)
        has_claim = any("/resourceclaims/" in path for path in deleted)
        # In a namespace that the user provides, the next scenario may need the quota.
        if self.journal.entry.holding or self.has_lock or has_claim or self.outside or self.config.namespace:
            awaited = [path for path in deleted if not re.search("/(services|configmaps)/", path)]
            deletion.wait_until_gone(self, awaited, self.own)
        deletion.delete_each(self, self.outside)  # last, since a queue cannot be deleted while it has workloads

    def delete_shared(self, paths: Sequence[str]) -> None:
        """Delete objects that scenarios have shared, whichever of them created each, and wait as `close` does."""
        objects = {path: self.shared.pop(path, {"metadata": {}}) for path in paths}
        deletion.wait_until_gone(self, deletion.delete_each(self, objects), objects)
        for path in paths:
            self.nodes.pop(path, None)

    def has_created_objects(self) -> bool:
        """Return whether the scenario has objects of its own, or has created a shared one that is in its evidence."""
        return bool(self.own or self.outside or any(step.applied for step in self.journal.scenario.steps))


class ReadOnlyWorkspace(Workspace):
    """A workspace that cannot create anything, because every create first asks for the namespace."""

    def _wait_for_namespace(self, name: str, check: Callable[[], Json]) -> Json:
        raise AssertionError("aiconform doctor is read-only, but tried to create an object")
