"""A mutating webhook on the lab, for every kind, which applies whatever rule it is given."""

import base64
import contextlib
import copy
import ctypes
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import path_of
from aiconform.lab import lifecycle, pki, serving
from aiconform.suite import manifest
from tests.lab.lockdowns import NOT_THE_LABS
from tests.mutate import fields
from tests.support import eventually

PORT = 9510
CLONE_NEWNET = 0x40000000
PRIORITY_CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"


def patch_between(obj, other):
    """Return a JSON patch that replaces each top-level field that differs."""
    removed = [{"op": "remove", "path": f"/{key}"} for key in obj if key not in other]
    return removed + [
        {"op": "add", "path": f"/{key}", "value": other[key]} for key in other if other[key] != obj.get(key)
    ]


class Webhook:
    def __init__(self, lab):
        self.lab = lab
        self.rule = lambda obj: obj  # it returns the object to store, and does not change its argument
        self._is_called = False
        self._once = Cluster.connect(lab.layout.kubeconfig, retry_seconds=0)  # some mutants give HTTP 500
        with ThreadPoolExecutor(1) as thread:
            thread.submit(self._listen).result()
        rule = {"operations": ["CREATE"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"]}
        others = "['events', 'endpoints', 'endpointslices', 'leases', 'nodes', 'resourceslices']"
        webhook = {
            "name": "mutate.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "namespaceSelector": NOT_THE_LABS,
            "matchConditions": [{"name": "not-the-systems", "expression": f"!(request.resource.resource in {others})"}],
            "clientConfig": {"url": f"https://127.0.0.1:{PORT}/", "caBundle": pki.encoded(lab.layout.pki / "ca.crt")},
            "rules": [rule],
        }
        configurations = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
        lab.cluster.create(configurations, {"metadata": {"name": "mutate"}, "webhooks": [webhook]})
        example = ("/api/v1/namespaces/default/configmaps", {"metadata": {"name": "example"}})
        eventually(lambda: lab.cluster.create(*example, dry_run=True) and self._is_called)

    def _listen(self):
        """Move this thread, and no other, into the API server's network, and open the port there."""
        network = os.open(f"/proc/{lifecycle._init_of(self.lab.layout, 'control')}/ns/net", os.O_RDONLY)
        if ctypes.CDLL(None, use_errno=True).setns(network, CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), "cannot enter the lab's network")
        os.close(network)
        serving.serve(PORT, self._answer, tls_of=self.lab.layout)

    def _answer(self, review, _headers):
        self._is_called = True
        request = review.pop("request")
        response = {"uid": request["uid"], "allowed": True}
        if patch := patch_between(request["object"], self.rule(request["object"])):
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(patch).encode()).decode()}
        return review | {"response": response}

    @contextlib.contextmanager
    def applying(self, rule):
        before = self.rule
        self.rule = rule
        try:
            yield
        finally:
            self.rule = before

    def _stored(self, obj):
        """Return what a dry run in the default namespace stores, or None if it is rejected."""
        obj = copy.deepcopy(obj)
        if "ownerReferences" not in obj["metadata"] or "namespace" in obj["metadata"]:  # or it is cluster-scoped
            obj["metadata"]["namespace"] = "default"
        try:
            stored = self._once.create(path_of(obj).rpartition("/")[0], obj, dry_run=True)
        except ApiError:
            return None
        for assigned in ("clusterIP", "clusterIPs"):
            if stored["kind"] == "Service" and stored["spec"].get("clusterIP") != "None":
                stored["spec"].pop(assigned, None)
        return [stored.get("spec"), *(stored["metadata"].get(key) for key in ("labels", "annotations"))]

    def is_admitted(self, trial, obj):
        """Return whether the API server stores the mutant, and stores something else than without it."""
        for name in {value for path, _, value in fields.fields(obj) if path[-1] == "priorityClassName"}:
            if not self._once.find(f"{PRIORITY_CLASSES}/{name}"):  # it went with the run that made it
                self._once.create(PRIORITY_CLASSES, manifest("priority-class", name=name))
                time.sleep(1)  # for admission's cache
        plain = self._stored(obj)
        with self.applying(lambda sent: fields.changed(sent, trial.how["path"], trial.how["change"])):
            return plain is not None and self._stored(obj) not in (None, plain)
