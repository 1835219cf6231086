"""Ways in which clusters are locked down. Each is in force inside its block, and gives the config that it calls for."""

import base64
import contextlib
import json
import subprocess
import sys
import threading
from pathlib import Path

from aiconform.kube.client import ApiError
from aiconform.lab.addons import _definition
from aiconform.lab.layout import PAUSE_IMAGE
from tests.support import COMMAND, environment, eventually

UID = 1000680000
NOT_THE_LABS = {
    "matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["lab-system"]}]
}


def provide(lab, name, *objects):
    """Create a namespace with these objects in it, as an administrator does for a tenant."""
    lab.kubectl("create", "namespace", name)
    if objects:
        lab.apply(*({"apiVersion": "v1", **obj, "metadata": obj["metadata"] | {"namespace": name}} for obj in objects))
    eventually(lambda: lab.kubectl("get", "configmaps/kube-root-ca.crt", "-n", name, check=False))


def tried(lab, *command):
    done = lab.run_kubectl(*command, "--dry-run=server", "-o", "json")
    return done.stdout + done.stderr


@contextlib.contextmanager
def policy(lab, name, expression, *refused_pod):
    """Refuse the pods for which the expression is false. The lab's own are exempt.

    `refused_pod` are options of `kubectl run` for a pod that shows whether the policy is in force.
    """
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": name}}
    spec = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": NOT_THE_LABS},
        "validations": [{"expression": expression, "message": "not here"}],
    }
    binding = {"policyName": name, "validationActions": ["Deny"]}
    lab.apply(
        head | {"kind": "ValidatingAdmissionPolicy", "spec": spec},
        head | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    )

    def is_in_force():
        return f"ValidatingAdmissionPolicy '{name}'" in tried(lab, "run", "p", "--image=x", *refused_pod)

    try:
        eventually(is_in_force)
        yield
    finally:
        lab.kubectl("delete", "validatingadmissionpolicybinding,validatingadmissionpolicy", name)
        eventually(lambda: not is_in_force())


@contextlib.contextmanager
def mutating(lab, resource, port, patch, example, mark, only_if="true"):
    """Apply a JSON patch to each new object for which the CEL expression `only_if` holds.

    `example` is a kubectl command whose result has the text `mark` while the webhook is in force.
    """
    name = f"{resource}-{port}"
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
        "rules": [{"operations": ["CREATE"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": [resource]}],
        "matchConditions": [{"name": "only-if", "expression": only_if}],
    }
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
    with subprocess.Popen([COMMAND, "lab", "exec", "--", *program], env=environment(**lab.env)) as server:
        try:
            lab.apply(head | {"metadata": {"name": name}, "webhooks": [webhook]})
            eventually(lambda: mark in tried(lab, *example))
            yield
        finally:
            lab.kubectl("delete", "mutatingwebhookconfiguration", name)
            eventually(lambda: mark not in tried(lab, *example))
            server.kill()


@contextlib.contextmanager
def for_each_new_namespace(lab, act, delay=0):
    """Like a policy engine, it acts a moment after a namespace is made."""
    cluster = lab.connect()
    stop = threading.Event()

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
    # The server names only one policy that refuses a pod, so the example must suit `uid_range`.
    as_allowed_user = "--overrides=" + json.dumps({"spec": {"securityContext": {"runAsUser": UID}}})
    with policy(lab, "runtime-class", "object.spec.?runtimeClassName.orValue('') == 'sim'", as_allowed_user):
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
    with_class = "--overrides=" + json.dumps({"spec": {"runtimeClassName": "sim"}})  # to suit `runtime_class`
    lab.apply(definition := _definition("security.openshift.io", "Constraint", "constraints"))
    try:
        with (
            policy(lab, "uid-range", f"object.spec.securityContext.?runAsUser.orValue(0) in [{UID}]", with_class),
            for_each_new_namespace(lab, lambda cluster, path: cluster.patch(path, annotation), delay=2),
        ):
            yield {}
    finally:
        lab.kubectl("delete", "crd", definition["metadata"]["name"])


@contextlib.contextmanager
def required_settings(lab):
    """Pods need a label, an annotation and a certain CPU limit. The stand-in operator passes on only a pod's spec."""
    has_metadata = "object.metadata.?labels.team.hasValue() && object.metadata.?annotations.owner.hasValue()"
    is_the_operators = "object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'Training')"
    has_limit = "object.spec.containers.all(each, each.?resources.limits.cpu.orValue('') == '750m')"
    suits_the_others = {"spec": {"runtimeClassName": "sim", "securityContext": {"runAsUser": UID}}}
    expression = f"({has_metadata} || {is_the_operators}) && {has_limit}"
    with policy(lab, "required-settings", expression, f"--overrides={json.dumps(suits_the_others)}"):
        resources = {"limits": {"cpu": "750m"}}
        yield {"probe": {"labels": {"team": "ml"}, "annotations": {"owner": "ml"}, "resources": resources}}


@contextlib.contextmanager
def sidecars(lab):
    """It comes before the pod's own containers, and never ends."""
    security = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    sidecar = {"name": "mesh-proxy", "image": PAUSE_IMAGE, "securityContext": security}
    patch = [{"op": "add", "path": "/spec/containers/0", "value": sidecar}]
    with mutating(lab, "pods", 9502, patch, ("run", "example", "--image=x"), "mesh-proxy"):
        yield {}
