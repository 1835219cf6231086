"""A scenario's place in the cluster: it labels, records and later removes all that the scenario creates."""

import contextlib
import functools
import re
import time
from collections.abc import Callable
from typing import Any, TypeVar

from aiconform.config import Config
from aiconform.errors import Inconclusive, Violation
from aiconform.framework.journal import Journal
from aiconform.framework.labels import RUN_LABEL
from aiconform.framework.namespace import AdmissionDenied, RunNamespace, post
from aiconform.kube import discovery, limits
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.informer import Informer
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet, Timeout, wait_for

T = TypeVar("T")
MAY_HOLD = "may keep accelerators or quota from later scenarios"


@functools.cache
def _informer(cluster: Cluster, namespace: str, run_id: str) -> Informer:
    """One watch serves all of a worker's scenarios."""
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
        self._informer: Informer | None = None
        # By path, what it has created.
        self.own: dict[str, Json] = {}
        self.outside: dict[str, Json] = {}
        self.shared: dict[str, Json] = {}
        self.nodes: dict[str, str] = {}  # by the path of each pod that it still relies on

    @property
    def namespace(self) -> str:
        """The name of the scenario's namespace."""
        return self.run_namespace.name

    def _wait_for_namespace(self, name: str, check: Callable[[], Json]) -> Json:
        wait = functools.partial(self.wait, f"namespace {name}", check, self.timeouts.api)
        return dict(self.share(f"/api/v1/namespaces/{name}", wait))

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

    def create(self, obj: Json, *, shared: bool = False, record: bool = True, exact_name: bool = False) -> Json:
        """A shared object is made by whichever scenario needs it first, and goes when the run ends."""
        home, is_outside = self.run_namespace.ensure(), self._namespace_of(obj) != self.namespace
        if not exact_name:
            obj["metadata"]["name"] = self.shared_name(name_of(obj)) if shared else self.name_for(obj, name_of(obj))
        if is_outside:  # so that it goes with the namespace, even if the sweep does not know its kind
            owner = {"apiVersion": "v1", "kind": "Namespace", "name": self.namespace, "uid": home["metadata"]["uid"]}
            obj["metadata"]["ownerReferences"] = [owner]
        path, made = self.path(obj), self.outside if is_outside else self.shared if shared else self.own
        made[path] = obj  # before the request, whose reply may be lost
        if shared and obj["kind"] != "Secret":  # which must stay out of the run's folder
            made[path] = self.share(path, lambda: self._admit(obj, record=record))
        else:
            if not shared:
                self.journal.record_path(path)
            made[path] = self._admit(obj, record=record)
        if obj["kind"] == "Pod" and not shared:
            self._follow_pods().store(made[path])
        return made[path]

    def _follow_pods(self) -> Informer:
        self._informer = _informer(self.cluster, self.namespace, self.run_id)
        return self._informer

    def _fit(self, obj: Json, *, afresh: bool) -> Json:
        """A pod that does not fit is refused at once, so only then need the namespace's limits be read again."""
        if obj["kind"] != "Pod" or afresh:
            return limits.fit_to_namespace(self.cluster, self.namespace, obj)
        return limits.fit_to_limits(obj, *self._limits())

    def _limits(self) -> tuple[list[Json], list[str]]:
        """Returns the namespace's LimitRange entries and what its quotas count, as they were first read."""
        read = functools.partial(limits.read_limits, self.cluster, self.namespace)
        ranges, counted = self.share(f"the limits of {self.namespace}", read)
        return ranges, counted

    def has_quota(self) -> bool:
        """Whether the namespace has a ResourceQuota that the suite may read."""
        self.run_namespace.ensure()
        return bool(self._limits()[1])

    def fits_quota(self, obj: Json) -> bool:
        """Whether an object could be created now, without waiting for quota that is in use."""
        try:
            denial = self.dry_run_denial(obj, record=False, wait_for_quota=False)
        except ApiError as error:
            denial = error.message
        return not limits.is_transient_quota_error(denial or "")

    def _admit(self, obj: Json, *, record: bool, dry_run: bool = False, wait_for_quota: bool = True) -> Json:
        """Sizes its containers for the namespace, and waits while other scenarios use up the quota."""
        obj["metadata"].setdefault("labels", {})[RUN_LABEL] = self.run_id
        sent, afresh = obj, dry_run

        def admitted() -> Json:
            nonlocal sent, afresh
            sent, afresh = self._fit(obj, afresh=afresh), True
            try:
                return post(self.cluster, self._collection(sent), sent, dry_run=dry_run)
            except (AdmissionDenied, ApiError) as error:
                denial = error.cluster_message if isinstance(error, AdmissionDenied) else error.message
                if wait_for_quota and limits.is_transient_quota_error(denial):
                    raise NotYet(f"{error}. Raise the quota, or run with -j 1") from error
                if isinstance(error, AdmissionDenied) and self._fit(obj, afresh=True) != sent:
                    raise NotYet(str(error)) from error
                raise

        try:
            return admitted()
        except NotYet:
            return self.wait(f"room for a {obj['kind']} in the namespace's quota", admitted, self.timeouts.release)
        finally:
            if record:
                self.journal.record_applied(sent)

    def dry_run(self, obj: Json) -> Json:
        """An object as admission would store it."""
        self.run_namespace.ensure()
        return self._admit(obj, record=False, dry_run=True)

    def dry_run_denial(self, obj: Json, *, record: bool = True, wait_for_quota: bool = True) -> str | None:
        """Creates an object in a dry run. Returns why it was refused, if it was."""
        self.run_namespace.ensure()
        try:
            self._admit(obj, record=record, dry_run=True, wait_for_quota=wait_for_quota)
        except AdmissionDenied as refusal:
            return refusal.cluster_message
        return None

    def pods(self, selector: str) -> list[Json]:
        """Those that are not being deleted."""
        found = self.cluster.list(f"/api/v1/namespaces/{self.namespace}/pods", labelSelector=selector)
        live = (
            pod | {"apiVersion": "v1", "kind": "Pod"} for pod in found if "deletionTimestamp" not in pod["metadata"]
        )
        return list(map(self._noted, live))

    def _noted(self, obj: Json) -> Json:
        if obj.get("kind") == "Pod" and (node := obj["spec"].get("nodeName")):
            self.nodes[self.path(obj)] = node
        return obj

    def patch_spec(self, obj: Json, spec: Json) -> Json:
        self.journal.record_applied({"kind": obj["kind"], "metadata": {"name": name_of(obj)}, "spec": spec})
        return self.cluster.patch(self.path(obj), {"spec": spec})

    def read(self, obj: Json) -> Json:
        return self._noted(self.cluster.get(self.path(obj)))

    def get_cached(self, pod: Json) -> Json | None:
        """A pod as it was a moment ago, or None once it is gone. To see that nothing has happened, `read` it."""
        is_watched = RUN_LABEL in pod["metadata"].get("labels", {}) and "uid" in pod["metadata"]
        return (
            self._noted(found) if (found := self._follow_pods().find(pod) if is_watched else self.find(pod)) else None
        )

    def find(self, obj: Json) -> Json | None:
        return self._noted(found) if (found := self.cluster.find(self.path(obj))) else None

    def _still_there(self, obj: Json) -> bool:
        return bool(self.get_cached(obj) if obj["kind"] == "Pod" else self.find(obj))

    def wait(self, what: str, check: Callable[[], T], seconds: float) -> T:
        """Repeat `check` until it returns, and show `what` in the terminal meanwhile."""
        with self.journal.waiting(what):
            return wait_for(what, check, seconds, grace=self.timeouts.grace, cluster=self.cluster, pause=self._pause)

    def _pause(self, seconds: float) -> None:
        (self._informer.wait_for_change if self._informer else time.sleep)(seconds)

    def expect(self, what: str, read: Callable[[], T], problem: Callable[[T], str | None], seconds: float) -> T:
        """Waits until `problem` finds none. The deadline fails the platform only if the last `read` worked."""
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
            return self.wait(what, check, seconds)
        except Timeout as error:
            raise (Violation(str(error)) if was_read else error) from None

    def remove(self, obj: Json) -> None:
        path, title = self.path(obj), f"{obj['kind'].lower()} {name_of(obj)}"

        def gone() -> None:
            if self._still_there(obj):
                raise NotYet("it is terminating")

        self.cluster.delete(path, children_first=obj["kind"] != "Pod")
        self.wait(f"{title} to end", gone, self.timeouts.release)
        self.own.pop(path, None)
        self.nodes.pop(path, None)
        self.observe(f"{title} is gone")

    def close(self) -> None:
        """Deletes the scenario's objects. Returns once its devices are free, so that the next lease on them is honest.

        An object that will not go does not keep the others. It is announced, and left to the run's cleanup.
        """
        deleted = self._delete_each(self.own)
        has_claim = any("/resourceclaims/" in path for path in deleted)
        # In a namespace that the user provides, the next scenario may need the quota.
        if self.journal.entry.holding or has_claim or self.outside or self.config.namespace:
            self._wait_until_gone([path for path in deleted if not re.search("/(services|configmaps)/", path)])
        self._delete_each(self.outside)  # last, since a queue will not go while it has work

    def _delete_each(self, objects: dict[str, Json]) -> list[str]:
        """Deletes objects, the newest first. Returns the paths of those whose deletion the server accepted."""
        accepted = []
        errors = []
        for path in reversed(objects):
            try:
                self.cluster.delete(path, children_first=bool(re.search("/(deployments|jobs)/", path)))
            except ApiError as error:
                if "uid" in objects[path]["metadata"]:  # one without was refused when it was created, too
                    errors.append(error)
            else:
                accepted.append(path)
        if errors:
            self.journal.announce(f"Could not delete {len(errors)} object(s), which {MAY_HOLD}: {errors[0]}")
        return accepted

    def _wait_until_gone(self, paths: list[str]) -> None:
        left = sorted(paths, key=lambda path: "/pods/" not in path)  # pods go first, and need no request

        def gone() -> None:
            while left:
                with contextlib.suppress(ApiError):  # one that cannot be read is no reason to skip the rest
                    if self._still_there(self.own[left[0]]):
                        raise NotYet(f"{left[0]} is still there")
                del left[0]

        try:
            self.wait("its objects to go", gone, self.timeouts.release)
        except Inconclusive as error:
            self.journal.announce(f"A deleted object has not gone, and {MAY_HOLD}: {error}")


class ReadOnlyWorkspace(Workspace):
    """A workspace that cannot create anything, since all creating begins with the namespace."""

    def _wait_for_namespace(self, name: str, check: Callable[[], Json]) -> Json:
        raise AssertionError("the doctor must change nothing")
