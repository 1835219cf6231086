"""Ways in which clusters are locked down. Each is in force inside its block, and gives the config that it calls for."""

import base64
import contextlib
import json
import subprocess
import sys
import threading
from pathlib import Path

from aiconform.kube.client import ApiError, Cluster
from aiconform.lab.addons import _definition
from aiconform.lab.layout import PAUSE_IMAGE
from tests.lab.test_unjudgeable import NOT_THE_LABS, policy
from tests.support import COMMAND, environment, eventually

UID = 1000680000


def tried(lab, *command):
    done = lab("exec", "--", "kubectl", *command, "--dry-run=server", "-o", "json", check=False)
    return done.stdout + done.stderr


@contextlib.contextmanager
def mutating(lab, resource, port, patch, example, mark):
    pki = Path(lab.status("kubeconfig")).parent / "pki"
    program = [sys.executable, Path(__file__).with_name("mutator.py"), pki, str(port), json.dumps(patch)]
    webhook = {
        "name": "mutator.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "namespaceSelector": NOT_THE_LABS,
        "clientConfig": {
            "url": f"https://127.0.0.1:{port}/",
            "caBundle": base64.b64encode((pki / "ca.crt").read_bytes()).decode(),
        },
        "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": [resource]}],
    }
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
    with subprocess.Popen([COMMAND, "lab", "exec", "--", *program], env=environment(**lab.env)) as server:
        try:
            lab.apply(head | {"metadata": {"name": resource}, "webhooks": [webhook]})
            eventually(lambda: mark in tried(lab, *example))
            yield
        finally:
            lab.kubectl("delete", "mutatingwebhookconfiguration", resource)
            eventually(lambda: mark not in tried(lab, *example))
            server.kill()


@contextlib.contextmanager
def for_each_new_namespace(lab, act, delay=0):
    """Like a policy engine, it acts a moment after a namespace is made."""
    cluster, stop = Cluster.connect(Path(lab.status("kubeconfig")), patience=5), threading.Event()

    def names():
        return {namespace["metadata"]["name"] for namespace in cluster.list("/api/v1/namespaces")}

    def watch(seen):
        pause = 0.02  # as prompt as a watch, until the run's namespace has come
        while not stop.wait(pause):
            for name in names() - seen:
                stop.wait(delay)
                with contextlib.suppress(ApiError):
                    act(cluster, f"/api/v1/namespaces/{name}")
                seen.add(name)
                pause = 0.5

    (watcher := threading.Thread(target=watch, args=(names(),))).start()
    try:
        yield
    finally:
        stop.set()
        watcher.join()


@contextlib.contextmanager
def restricted(lab):
    patch = [{"op": "add", "path": "/metadata/labels/pod-security.kubernetes.io~1enforce", "value": "restricted"}]
    with mutating(lab, "namespaces", 9501, patch, ("create", "namespace", "example"), "restricted"):
        yield {}


@contextlib.contextmanager
def tainted(lab):
    """One taint is the accelerator's own, and one is the site's."""
    lab.kubectl("taint", "nodes", "--all", "aiconform.example/sim=present:NoSchedule", "team=ml:NoSchedule")
    try:
        accelerator = lab.settings()["accelerators"][0] | {"taints": ["aiconform.example/sim"]}
        yield {"accelerators": [accelerator], "probe": {"tolerations": [{"key": "team", "value": "ml"}]}}
    finally:
        lab.kubectl("taint", "nodes", "node-1", "node-2", "aiconform.example/sim-", "team-")


@contextlib.contextmanager
def runtime_class(lab):
    with policy(lab, "object.spec.?runtimeClassName.orValue('') == 'sim'"):
        yield {"probe": {"defaultRuntimeClass": "sim"}}


@contextlib.contextmanager
def limited(lab):
    """The stock probe breaks the minimum, the maximum and the ratio, and lacks what the quota counts."""
    bounds = {"min": {"cpu": "20m"}, "max": {"memory": "1Gi"}, "maxLimitRequestRatio": {"memory": "4"}}
    hard = {"pods": "60", "limits.cpu": "30", "limits.memory": "30Gi", "requests.ephemeral-storage": "5Gi"}

    def act(cluster, path):
        cluster.create(
            f"{path}/limitranges", {"metadata": {"name": "l"}, "spec": {"limits": [bounds | {"type": "Container"}]}}
        )
        cluster.create(f"{path}/resourcequotas", {"metadata": {"name": "q"}, "spec": {"hard": hard}})

    with for_each_new_namespace(lab, act):
        yield {}


@contextlib.contextmanager
def uid_range(lab):
    """As on OpenShift: it serves that group, annotates a namespace after it is made, and refuses other users."""
    annotation = {"metadata": {"annotations": {"openshift.io/sa.scc.uid-range": f"{UID}/10000"}}}
    lab.apply(definition := _definition("security.openshift.io", "Constraint", "constraints"))
    try:
        with (
            policy(lab, f"object.spec.securityContext.?runAsUser.orValue(0) in [{UID}]"),
            for_each_new_namespace(lab, lambda cluster, path: cluster.patch(path, annotation), delay=2),
        ):
            yield {}
    finally:
        lab.kubectl("delete", "crd", definition["metadata"]["name"])


@contextlib.contextmanager
def sidecars(lab):
    """It comes before the pod's own containers, and never ends."""
    security = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    sidecar = {"name": "mesh-proxy", "image": PAUSE_IMAGE, "securityContext": security}
    patch = [{"op": "add", "path": "/spec/containers/0", "value": sidecar}]
    with mutating(lab, "pods", 9502, patch, ("run", "example", "--image=x"), "mesh-proxy"):
        yield {}
