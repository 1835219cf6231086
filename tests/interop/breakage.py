"""Ways to break a real product in the lab. Each is a context manager of the lab, and puts things back."""

import contextlib
import json
import re

from aiconform.kube.objects import is_true, name_of
from tests.support import eventually


def objects(lab, kinds):
    return json.loads(lab.kubectl("get", kinds, "--all-namespaces", "-o", "json"))["items"]


def named(lab, kind, name):
    """The object whose name matches a regular expression, in whichever namespace, and kubectl's arguments for it."""
    (found,) = [obj for obj in objects(lab, kind) if re.fullmatch(name, name_of(obj))]
    return found, ("-n", found["metadata"]["namespace"], f"{kind}/{name_of(found)}")


def _stop(lab, name):
    deployment, where = named(lab, "deployment", name)
    selector = ",".join(f"{key}={value}" for key, value in deployment["spec"]["selector"]["matchLabels"].items())
    lab.kubectl("scale", *where, "--replicas=0")
    eventually(lambda: not lab.kubectl("get", "pods", *where[:2], "-l", selector, "-o", "name"), 90)
    # Or the next one would wait for the leader's lease to run out.
    for lease in objects(lab, "leases"):
        if lease["spec"].get("holderIdentity", "").startswith(name_of(deployment)):
            lab.kubectl("delete", "lease", "-n", lease["metadata"]["namespace"], lease["metadata"]["name"])
    return where, deployment["spec"]["replicas"]


def _start(lab, where, replicas):
    lab.kubectl("scale", *where, f"--replicas={replicas}")
    lab.kubectl("rollout", "status", *where, "--timeout=180s")
    # While an aggregated API is down, no namespace can finish terminating. Kueue, KEDA and the adapters serve one.
    eventually(lambda: not _unavailable_apis(lab, namespace=where[1]), 120)
    # The namespace controller backs off meanwhile, for up to a minute.
    eventually(lambda: not namespaces_held_up_by_an_api(lab), 120)


def _unavailable_apis(lab, namespace):
    """Return the APIServices that are served from a namespace, and are not available."""
    apis = lab.cluster.list("/apis/apiregistration.k8s.io/v1/apiservices")
    served_there = [api for api in apis if (api["spec"].get("service") or {}).get("namespace") == namespace]
    return [api for api in served_there if not is_true(api["status"], "Available")]


def namespaces_held_up_by_an_api(lab):
    namespaces = lab.cluster.list("/api/v1/namespaces")
    return [entry for entry in namespaces if is_true(entry["status"], "NamespaceDeletionDiscoveryFailure")]


def stopped(name):
    @contextlib.contextmanager
    def breakage(lab):
        state = _stop(lab, name)
        try:
            yield
        finally:
            _start(lab, *state)

    return breakage


def _restore(lab, obj):
    metadata = {key: obj["metadata"][key] for key in ("name", "namespace", "labels") if key in obj["metadata"]}
    lab.kubectl("replace", "--force", "-f", "-", input=json.dumps(obj | {"metadata": metadata}))


def without_webhooks(*names):
    """Removes the webhooks that have one of these in their name or their Service's."""

    def is_meant(hook):
        service = hook["clientConfig"].get("service", {}).get("name", "")  # a webhook may have a URL instead
        return any(name in hook["name"] or name in service for name in names)

    @contextlib.contextmanager
    def breakage(lab):
        everything = objects(lab, "validatingwebhookconfigurations,mutatingwebhookconfigurations")
        touched = [obj for obj in everything if any(map(is_meant, obj.get("webhooks", [])))]
        assert touched, f"there is no webhook of {names} to remove"
        try:
            for obj in touched:
                _restore(lab, obj | {"webhooks": [hook for hook in obj["webhooks"] if not is_meant(hook)]})
            yield
        finally:
            for obj in touched:
                _restore(lab, obj)

    return breakage


def reconfigured(config_map, edit, deployment):
    """Restarts a controller with `edit` applied to the text of its config."""

    @contextlib.contextmanager
    def breakage(lab):
        before, _ = named(lab, "configmap", config_map)
        after = before | {"data": {key: edit(text) for key, text in before["data"].items()}}
        assert after != before, f"the edit changes nothing in {config_map}"
        try:
            _restore(lab, after)
            _start(lab, *_stop(lab, deployment))
            yield
        finally:
            _restore(lab, before)
            _start(lab, *_stop(lab, deployment))

    return breakage


def patched(kind, spec):
    """Replaces these keys in the spec of the one object of a kind."""

    @contextlib.contextmanager
    def change(lab):
        (obj,) = objects(lab, kind)
        where = ("-n", obj["metadata"]["namespace"], kind, obj["metadata"]["name"])

        def put(values):
            for patch in (dict.fromkeys(values), values):  # a merge alone would keep what is nested
                lab.kubectl("patch", *where, "--type=merge", "-p", json.dumps({"spec": patch}))

        put(spec)
        try:
            yield
        finally:
            put({key: obj["spec"].get(key) for key in spec})

    return change


def having(*wanted):
    @contextlib.contextmanager
    def setup(lab):
        lab.apply(*wanted)
        try:
            yield
            lab.kubectl("get", "-f", "-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": wanted}))
        finally:
            for obj in reversed(wanted):
                lab.kubectl("delete", "--ignore-not-found", "-f", "-", input=json.dumps(obj))

    return setup


def refusing(group, resource):
    """Has admission refuse a kind of object, as if the operator could not make it."""
    rule = {"apiGroups": [group], "apiVersions": ["*"], "operations": ["CREATE"], "resources": [resource]}
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "interop"}}
    spec = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]}
    return having(
        head | {"kind": "ValidatingAdmissionPolicy", "spec": spec},
        head
        | {
            "kind": "ValidatingAdmissionPolicyBinding",
            "spec": {"policyName": "interop", "validationActions": ["Deny"]},
        },
    )


def faults(*names):
    return lambda lab: lab.broken(*names)
