"""Admission rules that platforms put in front of NVIDIA's software.

Run as a program, in the API server's network, this is the webhook that `voiding_webhook` registers.
"""

import base64
import contextlib
import json
import signal
import subprocess
import sys

from aiconform.lab import pki, serving
from aiconform.lab.layout import WEBHOOK_PORT, Lab
from tests.support import COMMAND, ROOT, environment, eventually

VARIABLE = "NVIDIA_VISIBLE_DEVICES"
API_VERSION = "admissionregistration.k8s.io/v1"
NEW_PODS = {"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}


def _dry_run(lab, *options):
    return lab.run_kubectl("run", "trial", "--image=unused", "--dry-run=server", "--output=json", *options)


def refuse_annotations(lab, prefix):
    """Refuse pods that have an annotation with this prefix, with a ValidatingAdmissionPolicy."""
    expression = f"!object.metadata.?annotations.orValue({{}}).exists(key, key.startsWith('{prefix}'))"
    specs = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": [NEW_PODS | {"operations": ["CREATE", "UPDATE"]}]},
            "validations": [{"expression": expression}],
        },
        "ValidatingAdmissionPolicyBinding": {"policyName": "annotations", "validationActions": ["Deny"]},
    }
    for kind, spec in specs.items():
        lab.apply({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": "annotations"}, "spec": spec})
    eventually(lambda: "denied request" in _dry_run(lab, f"--annotations={prefix}trial=x").stderr)


@contextlib.contextmanager
def voiding_webhook(lab):
    """Set the variable to `void` in each container that requests no GPU."""
    webhook = {
        "name": "void.aiconform.example",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {
            "url": f"https://127.0.0.1:{WEBHOOK_PORT}/",
            "caBundle": pki.encoded(lab.layout.pki / "ca.crt"),
        },
        "rules": [NEW_PODS],
    }
    command = [COMMAND, "lab", "exec", "--", sys.executable, "-m", __name__]
    with subprocess.Popen(command, cwd=ROOT, env=environment(**lab.env)) as server:
        try:
            kind = "MutatingWebhookConfiguration"
            lab.apply({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": "void"}, "webhooks": [webhook]})
            eventually(lambda: VARIABLE in _dry_run(lab).stdout)
            yield
            lab.kubectl("delete", kind, "void")
        finally:
            server.terminate()


def _review(body, _headers):
    patch = []
    for kind in ("initContainers", "containers"):
        for index, container in enumerate(body["request"]["object"]["spec"].get(kind, [])):
            if "nvidia.com/gpu" not in container.get("resources", {}).get("limits", {}):
                env = [entry for entry in container.get("env", []) if entry["name"] != VARIABLE]
                env.append({"name": VARIABLE, "value": "void"})
                patch.append({"op": "add", "path": f"/spec/{kind}/{index}/env", "value": env})
    response = {"uid": body["request"]["uid"], "allowed": True, "patchType": "JSONPatch"}
    response["patch"] = base64.b64encode(json.dumps(patch).encode()).decode()
    return {"apiVersion": body["apiVersion"], "kind": body["kind"], "response": response}


if __name__ == "__main__":
    serving.serve(WEBHOOK_PORT, _review, tls_of=Lab.from_env())
    signal.pause()
