"""A scenario's place in the cluster: it labels, records and later removes all that the scenario creates."""

import contextlib
from collections.abc import Callable
from typing import TypeVar

from aiconform.config import Config
from aiconform.errors import Inconclusive, Violation
from aiconform.journal import Journal
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet, Timeout, wait_for
from aiconform.suite import manifest

T = TypeVar("T")
RUN_LABEL = "aiconform.io/run"
REFUSALS = (400, 403, 422)


class Refused(Inconclusive):
    """The cluster would not take one of our objects."""


class Workspace:
    def __init__(self, cluster: Cluster, config: Config, run_id: str, prefix: str, journal: Journal) -> None:
        self.cluster, self.config, self.run_id, self.prefix, self.journal = cluster, config, run_id, prefix, journal
        self.timeouts, self.observe = config.timeouts, journal.observe
        self.namespace = f"aiconform-{run_id}"
        self._has_namespace = False
        self._plurals: dict[tuple[str, str], str] = {}
        self._own: list[str] = []
        self._shared: list[str] = []

    def plural(self, obj: Json) -> str:
        version, kind = obj["apiVersion"], obj["kind"]
        if "/" not in version:
            return f"{kind.lower()}s"
        if (version, kind) not in self._plurals:
            served = (self.cluster.find(f"/apis/{version}") or {}).get("resources", [])
            if not (found := [r for r in served if r["kind"] == kind and "/" not in r["name"]]):
                raise Inconclusive(f"the cluster does not serve {kind} in {version}. Install what provides it")
            if not found[0]["namespaced"]:
                raise Inconclusive(f"a {kind} is cluster-wide, and the suite creates objects only in its own namespace")
            self._plurals[version, kind] = found[0]["name"]
        return self._plurals[version, kind]

    def _collection(self, obj: Json) -> str:
        if obj["kind"] == "Namespace":
            return "/api/v1/namespaces"
        group = "api/v1" if obj["apiVersion"] == "v1" else f"apis/{obj['apiVersion']}"
        return f"/{group}/namespaces/{self.namespace}/{self.plural(obj)}"

    def path(self, obj: Json) -> str:
        return f"{self._collection(obj)}/{name_of(obj)}"

    def _post(self, obj: Json) -> Json:
        obj["metadata"].setdefault("labels", {})[RUN_LABEL] = self.run_id
        try:
            return self.cluster.create(self._collection(obj), obj)
        except ApiError as error:
            if error.status in REFUSALS:
                raise Refused(f"the cluster refused a {obj['kind']} that the suite needs: {error.message}") from error
            raise

    def ensure_namespace(self) -> None:
        def has_account() -> None:  # pods are refused until it does
            if not self.cluster.find(f"/api/v1/namespaces/{self.namespace}/serviceaccounts/default"):
                raise NotYet("it has no default ServiceAccount")

        if not self._has_namespace:
            self._post(manifest("namespace", name=self.namespace))
            self.wait("the run's namespace", has_account, self.timeouts.api)
            self._has_namespace = True

    def create(self, obj: Json, *, shared: bool = False, record: bool = True) -> Json:
        """A shared object is made by whichever scenario needs it first, and goes with the namespace."""
        self.ensure_namespace()
        if not shared:
            obj["metadata"]["name"] = f"{self.prefix}-{name_of(obj)}"
        (self._shared if shared else self._own).append(self.path(obj))
        if record:
            self.journal.record_applied(obj)
        return self._post(obj)

    def try_out(self, obj: Json) -> str | None:
        """Creates an object in a dry run. Returns why it was refused, if it was."""
        self.ensure_namespace()
        self.journal.record_applied(obj)
        try:
            self.cluster.create(self._collection(obj), obj, dry_run=True)
        except ApiError as error:
            if error.status not in REFUSALS:
                raise
            return error.message
        return None

    def pods(self, selector: str) -> list[Json]:
        """Those that are not being deleted."""
        found = self.cluster.list(f"/api/v1/namespaces/{self.namespace}/pods", labelSelector=selector)
        return [
            pod | {"apiVersion": "v1", "kind": "Pod"} for pod in found if "deletionTimestamp" not in pod["metadata"]
        ]

    def change(self, obj: Json, spec: Json) -> Json:
        self.journal.record_applied({"kind": obj["kind"], "metadata": {"name": name_of(obj)}, "spec": spec})
        return self.cluster.patch(self.path(obj), {"spec": spec})

    def read(self, obj: Json) -> Json:
        return self.cluster.get(self.path(obj))

    def wait(self, what: str, check: Callable[[], T], seconds: float) -> T:
        with self.journal.waiting(what):
            return wait_for(what, check, seconds, grace=self.timeouts.grace)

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

    def events(self, name: str, *, only_warnings: bool = False) -> list[str]:
        selector = f"involvedObject.name={name}" + ",type=Warning" * only_warnings
        events = self.cluster.list(f"/api/v1/namespaces/{self.namespace}/events", fieldSelector=selector)
        return [f"{event.get('reason')}: {event.get('message')}" for event in events]

    def diagnose(self) -> list[str]:
        """The last state of this scenario's objects, for whoever has to find out what went wrong."""
        lines = []
        try:
            for path in dict.fromkeys(self._own + self._shared):
                if obj := self.cluster.find(path):
                    lines += self._describe(path, obj)
        except ApiError as error:
            lines.append(f"could not read more: {error}")
        return lines

    def _describe(self, path: str, obj: Json) -> list[str]:
        status, lines = obj.get("status") or {}, []
        if obj["kind"] == "Pod":
            lines.append(f"Pod {name_of(obj)}: {status.get('phase')}, node {obj['spec'].get('nodeName', 'not chosen')}")
            for container in obj["spec"]["containers"]:
                with contextlib.suppress(ApiError):  # it never started
                    log = self.cluster.text(f"{path}/log", container=container["name"], tailLines=10, limitBytes=4000)
                    lines += [f"  log of {container['name']}: {line}" for line in log.splitlines()]
        elif status:
            lines.append(f"{obj['kind']} {name_of(obj)}: {status}")
        return lines + [f"  event: {warning}" for warning in self.events(name_of(obj), only_warnings=True)]

    def close(self) -> None:
        """Returns once the scenario's devices are free again, so that the next lease on them is honest."""

        def gone() -> None:
            while self._own and not self.cluster.find(self._own[0]):
                self._own.pop(0)
            if self._own:
                raise NotYet(f"{self._own[0]} is still there")

        # What stays is swept with the namespace. A scenario that then finds a device busy says so.
        with contextlib.suppress(Inconclusive):
            for path in reversed(self._own):
                self.cluster.delete(path, children_first="/deployments/" in path)
            self.wait("its objects to go", gone, self.timeouts.release)
