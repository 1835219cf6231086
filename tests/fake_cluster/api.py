"""The API server. Only HTTP is replaced, so the client's own retries and error handling still run."""

import copy
import itertools
import json
import math
import re
from collections import defaultdict
from dataclasses import dataclass

from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.informer import Informer
from aiconform.kube.objects import plural_of
from aiconform.kube.outages import Outages
from tests.fake_cluster import objects
from tests.fake_cluster.selectors import matches_fields, matches_labels

NAMESPACED = {
    "v1": "Pod Service ConfigMap Secret ServiceAccount Event LimitRange ResourceQuota",
    "apps/v1": "Deployment DaemonSet ReplicaSet",
    "batch/v1": "Job",
    "autoscaling/v2": "HorizontalPodAutoscaler",
    objects.DRA: "ResourceClaim ResourceClaimTemplate",
}
CLUSTER_SCOPED = {
    "v1": "Namespace Node",
    "node.k8s.io/v1": "RuntimeClass",
    "scheduling.k8s.io/v1": "PriorityClass",
    "admissionregistration.k8s.io/v1": "ValidatingWebhookConfiguration MutatingWebhookConfiguration",
    objects.DRA: "ResourceSlice DeviceClass DeviceTaintRule",
}
PATH = re.compile(
    r"/(?:api/v1|apis/(?P<version>[^/]+/[^/]+))(?:/namespaces/(?P<namespace>[^/]+)(?=/))?"
    r"(?:/(?P<plural>[^/]+)(?:/(?P<name>[^/]+)(?:/(?P<part>.+))?)?)?"
)


class Denied(Exception):
    """Raised by an admission hook or a handler, to answer the request with an error."""

    def __init__(self, message, status=403):
        super().__init__(message)
        self.status = status


@dataclass
class _Failure:
    method: str
    pattern: str
    status: int
    message: str
    times: float
    until: float


def merge_patch(target, patch):
    for key, value in patch.items():
        if value is None:
            target.pop(key, None)
        elif isinstance(value, dict) and isinstance(target.get(key), dict):
            merge_patch(target[key], value)
        else:
            target[key] = value


class FakeCluster(Cluster):
    """Beside the client's methods, it has those with which a test reads and changes the stored objects in place."""

    def __init__(self, clock, retry_seconds=10):
        self.clock = clock
        self.retry_seconds = retry_seconds
        self.context = "fake"
        self.server = "https://fake.invalid"
        self.outages = Outages()
        self._away_at = -math.inf
        self._outage = None

        self.admission = []  # each is called with an object to be created, and may change it or raise Denied
        self.controllers = []  # each is called after every write and whenever time has passed
        self.handlers = {}  # by a pattern of the path: answers a GET, given its path and query
        self.requests = []  # (method, path)
        self.created = []  # every object that was stored, also if it is gone by now
        self.termination_seconds = 1  # how long a deleted pod that has a node stays
        self.cache_lag = 0  # how far the pod cache is behind
        self._kinds = {}  # by apiVersion and plural
        self._stored = defaultdict(dict)  # by kind, then by namespace and name
        self._failures = []
        self._numbers = itertools.count(1)
        self._is_reconciling = False
        for table, namespaced in ((NAMESPACED, True), (CLUSTER_SCOPED, False)):
            for version, kinds in table.items():
                for kind in kinds.split():
                    self.serve(version, kind, namespaced=namespaced)
        self.serve("networking.k8s.io/v1", "NetworkPolicy")
        clock.on_tick.append(self.reconcile)

    def serve(self, api_version, kind, *, namespaced=True, plural=None):
        """Installs an API, as a CRD does. Kinds are told apart by name alone."""
        plural = plural or plural_of(kind)
        self._kinds[api_version, plural] = {"kind": kind, "name": plural, "namespaced": namespaced}

    def fail(self, method, pattern, status=500, message="scripted failure", *, times=math.inf, seconds=math.inf):
        """Answers with an error where the path matches. The method "*" is any, and the status 0 is no answer."""
        self._failures.append(_Failure(method, pattern, status, message, times, self.clock.now + seconds))

    def all(self, kind, name=""):
        """The stored objects of a kind whose name matches a pattern."""
        found = self._stored[kind].values()
        return [obj for obj in found if re.search(name, obj["metadata"]["name"])] if name else list(found)

    def one(self, kind, name=""):
        (found,) = self.all(kind, name)
        return found

    def stored(self, kind, name, namespace=None):
        return self._stored[kind].get((namespace, name))

    def add(self, obj):
        """Stores an object, without admission."""
        metadata = obj["metadata"]
        number = next(self._numbers)
        metadata |= {"uid": f"uid-{number}", "generation": 1, "resourceVersion": str(number)}
        self._stored[obj["kind"]][metadata.get("namespace"), metadata["name"]] = obj
        self.created.append(obj)
        if obj["kind"] == "Pod":
            obj.setdefault("status", {"phase": "Pending"})
        elif obj["kind"] == "Service":
            obj["spec"].setdefault("clusterIP", f"10.96.0.{number}")
        elif obj["kind"] == "Namespace":
            self.add(objects.new("v1", "ServiceAccount", "default", metadata["name"]))
        return obj

    def admit(self, obj):
        for hook in self.admission:
            hook(obj)
        if obj["kind"] == "Pod":
            self._resolve_priority(obj["spec"])
        return obj

    def _resolve_priority(self, spec):
        """Does what the Priority admission plugin does."""
        found = next((one for one in self.all("PriorityClass") if one.get("globalDefault")), {})
        if (name := spec.get("priorityClassName")) and not (found := self.stored("PriorityClass", name)):
            raise Denied(f"no PriorityClass with name {name} was found")
        spec["priority"] = found.get("value", 0)
        spec["preemptionPolicy"] = found.get("preemptionPolicy", "PreemptLowerPriority")

    def remove(self, obj):
        """Takes an object away at once, with what it owns or holds."""
        metadata = obj["metadata"]
        key = metadata.get("namespace"), metadata["name"]
        if self._stored[obj["kind"]].get(key) is not obj:
            return
        del self._stored[obj["kind"]][key]
        for other in [other for of_kind in self._stored.values() for other in of_kind.values()]:
            owners = [owner["uid"] for owner in other["metadata"].get("ownerReferences", [])]
            is_inside = obj["kind"] == "Namespace" and other["metadata"].get("namespace") == metadata["name"]
            is_on_it = obj["kind"] == "Node" and other.get("spec", {}).get("nodeName") == metadata["name"]
            if is_inside or is_on_it:
                self.remove(other)
            elif metadata["uid"] in owners:
                self.terminate(other)

    def terminate(self, obj):
        """Deletes an object as the API server does: a pod that has a node takes a while to go."""
        if obj["kind"] != "Pod" or not obj["spec"].get("nodeName"):
            self.remove(obj)
        elif "deletionTimestamp" not in obj["metadata"]:
            obj["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
            self.clock.after(self.termination_seconds, lambda: self.remove(obj))

    def event(self, obj, reason, message, kind="Warning"):
        """Records an event about an object, unless it is there already."""
        metadata = obj["metadata"]
        about = {"kind": obj["kind"], "name": metadata["name"]}
        fields = {"involvedObject": about, "reason": reason, "message": message, "type": kind}
        if not any(fields.items() <= event.items() for event in self.all("Event")):
            name = f"{metadata['name']}.{next(self._numbers)}"
            self.add(objects.new("v1", "Event", name, metadata.get("namespace", "default"), **fields))

    def reconcile(self):
        if self._is_reconciling:
            return
        self._is_reconciling = True
        try:
            for controller in list(self.controllers):
                controller()
        finally:
            self._is_reconciling = False

    def watch(self, path, **query):
        raise ApiError(f"WATCH {path}", 403, "the fake cluster has no watches")

    def _send_once(self, method, path, query=None, body=None, content_type="", read_seconds=0):
        self.requests.append((method, path))
        try:
            self._raise_scripted_failure(method, path)
            sent = json.loads(body if isinstance(body, bytes) else json.dumps(body))
            answer = self._answer(method, path, query or {}, sent)
        except Denied as error:
            if error.status == 0:
                self._away_at = self.clock.now
            raise ApiError(f"{method} {path}", error.status, str(error)) from None
        data = (answer if isinstance(answer, str) else json.dumps(answer)).encode()
        if method != "GET":
            self.reconcile()
        return data

    def _raise_scripted_failure(self, method, path):
        for failure in self._failures:
            is_active = failure.times > 0 and self.clock.now < failure.until
            if is_active and failure.method in ("*", method) and re.search(failure.pattern, path):
                failure.times -= 1
                raise Denied(failure.message, failure.status)

    def _answer(self, method, path, query, body):
        for pattern, handler in reversed(self.handlers.items()):
            if method == "GET" and re.search(pattern, path):
                return handler(path, query)
        if path in ("/api", "/version"):
            return {"gitVersion": "v1.37.0"}
        if path == "/apis":
            return self._groups()
        route = PATH.fullmatch(path)
        version = route and (route["version"] or "v1")
        if route and not route["plural"]:
            if served := [resource for key, resource in self._kinds.items() if key[0] == version]:
                return {"resources": served}
        elif route and not route["part"] and (resource := self._kinds.get((version, route["plural"]))):
            if route["name"]:
                return self._on_object(method, resource, route, body)
            if method == "POST":
                return self._create(resource, route["namespace"], body, is_dry_run="dryRun" in query)
            return self._list(resource["kind"], route["namespace"], query)
        raise Denied("the server could not find the requested resource", 404)

    def _groups(self):
        versions = defaultdict(list)
        for api_version in dict.fromkeys(key[0] for key in self._kinds if key[0] != "v1"):
            group, version = api_version.split("/")
            versions[group].append({"version": version})
        return {"groups": [{"name": group, "versions": listed} for group, listed in versions.items()]}

    def _list(self, kind, namespace, query):
        items = [
            {key: value for key, value in obj.items() if key not in ("apiVersion", "kind")}  # as a real list has them
            for obj in self.all(kind)
            if namespace in (None, obj["metadata"].get("namespace"))
            and matches_labels(obj, query.get("labelSelector"))
            and matches_fields(obj, query.get("fieldSelector"))
        ]
        return {"metadata": {}, "items": items}

    def _create(self, resource, namespace, obj, *, is_dry_run):
        if namespace:
            obj["metadata"]["namespace"] = namespace
        self.admit(obj)
        if self.stored(resource["kind"], obj["metadata"]["name"], namespace):
            raise Denied(f'{resource["name"]} "{obj["metadata"]["name"]}" already exists', 409)
        return obj if is_dry_run else self.add(obj)

    def _on_object(self, method, resource, route, body):
        obj = self.stored(resource["kind"], route["name"], route["namespace"])
        if not obj:
            raise Denied(f'{resource["name"]} "{route["name"]}" not found', 404)
        if method == "DELETE":
            self.terminate(obj)
        elif method == "PATCH":
            before = copy.deepcopy(obj.get("spec"))
            merge_patch(obj, body)
            if obj.get("spec") != before:
                obj["metadata"]["generation"] += 1
        return obj


class PodCache(Informer):
    """The real cache, fed from the fake cluster on its clock and not by a watch in a thread."""

    def __init__(self, cluster, collection, selector):
        super().__init__(cluster, collection, selector)
        self._is_live = True
        self._sent = {}  # by UID, each pod's JSON as it was last passed on
        cluster.clock.on_tick.append(self._pass_on_changes)

    def _follow(self):
        pass

    def _pass_on_changes(self):
        pods = [pod for pod in self._cluster.all("Pod") if matches_labels(pod, self._selector)]
        now = {pod["metadata"]["uid"]: json.dumps(pod) for pod in pods}
        for uid, text in (self._sent | now).items():
            if now.get(uid) != self._sent.get(uid):
                self._deliver(json.loads(text), is_gone=uid not in now)
        self._sent = now

    def _deliver(self, pod, *, is_gone):
        if lag := self._cluster.cache_lag:
            self._cluster.clock.after(lag, lambda: self.store(pod, is_gone=is_gone))
        else:
            self.store(pod, is_gone=is_gone)

    def wait_for_change(self, seconds):
        self._cluster.clock.sleep(seconds)
