"""Turns a fault on or off, and returns once the cluster behaves that way."""

import json
from collections.abc import Sequence

from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.wait import NotYet, wait_for
from aiconform.lab import addons, health
from aiconform.lab.addons import PHASES
from aiconform.lab.faults import FAULTS
from aiconform.lab.layout import Lab
from aiconform.lab.saboteur import CANARY

ADMISSION = "/apis/admissionregistration.k8s.io/v1"
WEBHOOK = f"{ADMISSION}/mutatingwebhookconfigurations/saboteur"
GATEWAY_SERVICE = f"/apis/apiregistration.k8s.io/v1/apiservices/v1.{addons.GROUP}"
FAULT_LIST = "/api/v1/namespaces/lab-system/configmaps/faults"  # where the stand-in pods read it
UNUSED_SERVICE_ACCOUNT = "/api/v1/namespaces/kube-public/serviceaccounts/default"
# The faults that are the absence of an object: its path, and the manifest that brings it back.
REMOVALS = {
    "gateway-crds-only": (health.GATEWAY_CLASS, "gateway-class"),
    "operator-no-webhooks": (f"{ADMISSION}/validatingwebhookconfigurations/operator", "operator-webhook"),
}
# The faults that change what a driver publishes: a ResourceSlice, and text that it contains when healthy.
PUBLISHED = {
    "driver-version-missing": ("node-2", "driverVersion"),
    "partition-pool-incomplete": ("node-2-parts.aiconform.example-7", '"resourceSliceCount": 8'),
    "nic-wrong-attributes": ("node-2-net.aiconform.example-0", "02:00:00:02:02:00"),
}


def _set_webhook(lab: Lab, cluster: Cluster, wanted: bool) -> None:
    """Register the saboteur's webhook and wait until the API server calls it, or else remove it."""
    if not wanted:
        cluster.delete(WEBHOOK)
        return
    cluster.apply(WEBHOOK, *addons.load(lab, "saboteur"))

    def called() -> None:
        canary = {"metadata": {"name": "canary", "labels": {"aiconform.example/canary": ""}}}
        try:
            cluster.create("/api/v1/namespaces/default/configmaps", canary, dry_run=True)
        except ApiError as error:
            if CANARY in str(error):
                return
        raise NotYet("the API server does not call it yet")

    wait_for("the fault's admission webhook to take effect", called, 30)


def _set_gateway_api(cluster: Cluster, broken: bool) -> None:
    """Break the Gateway API by pointing its APIService at a missing Service, or repair it.

    Deleting the APIService repairs it, since the API server then registers it again.
    """
    if broken:
        labels = {"kube-aggregator.kubernetes.io/automanaged": None}
        spec = {"service": {"namespace": "default", "name": "gone"}, "insecureSkipTLSVerify": True}
        cluster.patch(GATEWAY_SERVICE, {"metadata": {"labels": labels}, "spec": spec})
    else:
        cluster.delete(GATEWAY_SERVICE)

    def changed() -> None:
        try:
            cluster.get(health.GATEWAY_CLASS)
        except ApiError as error:
            if broken and error.status == 503:
                return
            raise
        if broken:
            raise NotYet("the Gateway API is still served")

    wait_for("the fault gateway-api-unavailable to be switched", changed, 60, tolerate_api_errors=True)


def _await_controller_manager(cluster: Cluster) -> None:
    """Delete a ServiceAccount, and wait until the controller manager, which may just have started, restores it."""
    cluster.delete(UNUSED_SERVICE_ACCOUNT)
    wait_for(
        "the lab's controller manager to restore a ServiceAccount",
        lambda: cluster.get(UNUSED_SERVICE_ACCOUNT),
        90,
        tolerate_api_errors=True,
    )


def _took_effect(lab: Lab, cluster: Cluster, active: set[str], changed: set[str]) -> None:
    """Raise NotYet until the cluster shows the changed faults. With none active, it must also be healthy."""
    for fault, (name, sign) in PUBLISHED.items():
        found = cluster.find(f"{health.SLICES}/{name}") if fault in changed else None
        if found and (sign in json.dumps(found["spec"])) == (fault in active):
            raise NotYet(f"ResourceSlice {name} has not been updated")
    if ("operator-unready" in active) == health.is_ready(cluster, "operator"):
        raise NotYet("the operator's readiness has not changed")
    if not active:
        health.check(lab, cluster)


def turn(lab: Lab, names: Sequence[str], on: bool) -> None:
    """Turn the named faults on or off, and wait until that has taken effect."""
    before = lab.active_faults()
    for name in names:
        if on:
            (lab.faults / name).touch()
        else:
            (lab.faults / name).unlink(missing_ok=True)
    active = lab.active_faults()

    def restarted() -> None:
        if lab.applied.read_text().split() != ["applied:", *sorted(active)]:
            raise NotYet("the lab has not restarted its programs")

    wait_for("the lab to apply the faults", restarted, 90)
    cluster = Cluster.connect(lab.kubeconfig, retry_seconds=0)
    addons.await_api(cluster)
    _await_controller_manager(cluster)
    cluster.patch(FAULT_LIST, {"data": {name: "" if name in active else None for name in FAULTS}})
    _set_webhook(lab, cluster, any(FAULTS[fault].by_webhook for fault in active))
    if "gateway-api-unavailable" in before ^ active:
        _set_gateway_api(cluster, on)
    if "disaggregation-scales-together" in before - active:  # decode may not have followed prefill down yet
        for phase in PHASES:
            cluster.patch(f"/apis/apps/v1/namespaces/lab-system/deployments/{phase}/scale", {"spec": {"replicas": 1}})
    for name in REMOVALS.keys() & names:
        path, file = REMOVALS[name]
        if on:
            cluster.delete(path)
        else:
            cluster.apply(path, *addons.load(lab, file))
    wait_for(
        "the change of faults to take effect",
        lambda: _took_effect(lab, cluster, active, before ^ active),
        300,
        tolerate_api_errors=True,
    )
