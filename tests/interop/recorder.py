"""Records what Kubeflow's real controllers made of a scenario's resource. tests/recordings/README.md says how."""

import contextlib
import os
import re
import threading

from aiconform import yaml_output
from aiconform.kube.client import ApiError
from aiconform.kube.objects import name_of
from aiconform.kube.permissions import version_of
from aiconform.kube.resource import Resource
from tests.fake_cluster.replay import RECORDINGS

NAMESPACE = "kf-conformance"
CUSTOM = {"kubeflow.org": "experiments trials tfjobs pytorchjobs", "trainer.kubeflow.org": "trainjobs"}
SUBMITTED = ("Experiment", "TFJob", "PyTorchJob", "TrainJob")
METADATA = {"Pod": ("name", "uid", "labels"), "Event": ("name",)}
BODY = {"Event": ("involvedObject", "type", "reason", "message")}
# Dropped at any depth. A resource's pod template is in its pods.
NOISE = re.compile(
    r"template|.*Time|finishedAt|containerID|imageID|lastState|user|resources|allocatedResources|volumeMounts|"
    r"securityContext|terminationMessage.*|imagePullPolicy|.*Probe|ports|valueFrom|observedGeneration|ready|started|"
    r"resourceVersion|fieldPath|namespace|.*controller-uid|pod-template-hash|job-name|jobset.sigs.k8s.io/(?!jobset-name).*"
)


def _pick(obj, keys):
    return {key: obj[key] for key in keys if key in obj}


def _without_noise(value):
    if isinstance(value, dict):
        return {key: _without_noise(item) for key, item in value.items() if not NOISE.fullmatch(key)}
    if isinstance(value, list):
        return [_without_noise(item) for item in value]
    if isinstance(value, str) and "import " in value:  # our program. In a script, the nonce follows it.
        return "<program>" + value.rpartition("\n")[2]
    return value


def trimmed(obj):
    """Return the parts of an object that the checks read, or that tell a reader what happened."""
    kind = obj["kind"]
    kept = _pick(obj, ("apiVersion", "kind")) | {"metadata": _pick(obj["metadata"], METADATA.get(kind, ("name",)))}
    kept |= _pick(obj, BODY.get(kind, ("spec", "status")))
    if kind == "Pod":
        kept["spec"] = _pick(obj["spec"], ("initContainers", "containers"))
        for injected in [*kept["spec"].get("initContainers", []), *kept["spec"]["containers"][1:]]:
            for key in injected.keys() - {"name", "image"}:
                del injected[key]
        kept["status"] = _pick(obj["status"], ("phase", "initContainerStatuses", "containerStatuses"))
    elif kind == "Trial":
        kept["spec"] = _pick(obj["spec"], ("parameterAssignments",))
        kept["status"]["conditions"] = obj["status"]["conditions"][-1:]
    return _without_noise(kept)


def _version(change):
    return int(change["object"]["metadata"]["resourceVersion"])


def _is_deleted(change):
    return change["type"] == "DELETED" or "deletionTimestamp" in change["object"]["metadata"]


def last_state(changes, name):
    """Return the objects that are named after a resource, as they were just before the suite deleted that resource."""
    objects = {}
    for change in sorted(changes, key=_version):
        obj = change["object"]
        if not name_of(obj).startswith(name):
            continue
        if not _is_deleted(change):
            objects[obj["metadata"]["uid"]] = obj
        elif obj["kind"] in SUBMITTED:
            break
        else:
            objects.pop(obj["metadata"]["uid"], None)
    # One event of each pod shows that it existed.
    kept = [obj for obj in objects.values() if obj.get("type") != "Normal" or obj["reason"] == "Scheduled"]
    return sorted(kept, key=lambda obj: obj["kind"] == "Event")


def save(changes, logs, state):
    """Write one file for each resource that the suite submitted."""
    submitted = {(obj["kind"], name_of(obj)) for change in changes if (obj := change["object"])["kind"] in SUBMITTED}
    for kind, name in submitted:
        objects = [trimmed(obj) for obj in last_state(changes, name)]
        pods = [name_of(obj) for obj in objects if obj["kind"] == "Pod"]
        text = yaml_output.dump(
            {"logs": {pod: logs[pod] for pod in pods if pod in logs}, "objects": objects},
            default_flow_style=None,
            sort_keys=False,
            width=120,
        )
        (RECORDINGS / f"{kind.lower()}-{state}.yaml").write_text(text)


def _watch(cluster, collection, changes, done):
    while not done.is_set():
        with contextlib.suppress(ApiError):
            for change in cluster.watch(collection):
                if change["type"] in ("ADDED", "MODIFIED", "DELETED"):
                    changes.append(change)


def _read_logs(cluster, logs, done):
    """Keep the last lines of each pod's first container, since the logs go with the pods."""
    pods = Resource.of("v1", "pods")
    while not done.wait(0.2):
        for pod in cluster.list(pods.collection(NAMESPACE)):
            container = pod["spec"]["containers"][0]["name"]
            with contextlib.suppress(ApiError):
                log = cluster.text(f"{pods.path(name_of(pod), NAMESPACE)}/log", container=container, tailLines=2)
                if "aiconform" in log and "deletionTimestamp" not in pod["metadata"]:
                    logs[name_of(pod)] = log.splitlines()


def recorded(state):
    """Like a breakage, but it changes nothing. With AICONFORM_RECORD set, it saves the run under the name `state`."""

    @contextlib.contextmanager
    def record(lab):
        if not os.environ.get("AICONFORM_RECORD"):
            yield
            return
        cluster = lab.connect()
        custom = [
            (version_of(cluster, group, plural), plural) for group, names in CUSTOM.items() for plural in names.split()
        ]
        changes, logs, done = [], {}, threading.Event()
        for version, plural in [("v1", "pods"), ("v1", "events"), *custom]:
            if version:
                collection = Resource.of(version, plural).collection(NAMESPACE)
                threading.Thread(target=_watch, args=(cluster, collection, changes, done), daemon=True).start()
        threading.Thread(target=_read_logs, args=(cluster, logs, done), daemon=True).start()
        try:
            yield
        finally:
            done.set()
        save(list(changes), logs, state)

    return record
