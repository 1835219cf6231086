"""Turns a fault on or off, and returns once the cluster behaves that way."""

import json
from collections.abc import Sequence

from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import path_of
from aiconform.kube.wait import NotYet, wait_for
from aiconform.lab import addons, health
from aiconform.lab.faults import FAULTS
from aiconform.lab.layout import Lab
from aiconform.lab.saboteur import CANARY

ADMISSION = "/apis/admissionregistration.k8s.io/v1"
WEBHOOK = f"{ADMISSION}/mutatingwebhookconfigurations/saboteur"
GATEWAY_SERVICE = f"/apis/apiregistration.k8s.io/v1/apiservices/v1.{addons.GROUP}"
FAULT_LIST = "/api/v1/namespaces/lab-system/configmaps/faults"  # where the stand-in pods read it
# The faults that are the absence of an object: its path, and the manifest that brings it back.
REMOVALS = {
    "gateway-crds-only": (health.GATEWAY_CLASS, "gateway-class"),
    "operator-no-webhooks": (f"{ADMISSION}/validatingwebhookconfigurations/operator", "operator-webhook"),
}
# The faults that change what a driver publishes: a slice, and what it holds when healthy.
PUBLISHED = {
    "driver-version-missing": ("node-2", "driverVersion"),
    "partition-pool-incomplete": ("node-2-parts.aiconform.example-7", '"resourceSliceCount": 8'),
    "nic-wrong-attributes": ("node-2-net.aiconform.example-0", "02:00:00:02:02:00"),
}
PHASES = ("prefill", "decode")


def _set_webhook(lab: Lab, cluster: Cluster, wanted: bool) -> None:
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

    wait_for("the fault's webhook", called, 30)


def _set_gateway_api(cluster: Cluster, broken: bool) -> None:
    """Points the group at a Service that does not exist. Once deleted, the API server registers it anew."""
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
            raise NotYet("it is still served")

    wait_for("the Gateway API to change", changed, 60, tolerate_api_errors=True)


def _set_engine(lab: Lab, cluster: Cluster) -> None:
    for name in PHASES:
        for obj in addons.load(
            lab,
            "standin",
            name=name,
            module="standins.engine",
            readiness={"tcpSocket": {"port": 8443}, "periodSeconds": 1},
        ):
            cluster.apply(path_of(obj), obj) if lab.has_engine else cluster.delete(path_of(obj))
    lab.write_config()


def _took_effect(lab: Lab, cluster: Cluster, active: set[str], changed: set[str]) -> None:
    if not all(health.is_ready(cluster, name, lab.has_engine) for name in PHASES):
        raise NotYet("the stand-in engine has not changed")
    for fault, (name, sign) in PUBLISHED.items():
        found = cluster.find(f"{health.SLICES}/{name}") if fault in changed else None
        if found and (sign in json.dumps(found["spec"])) == (fault in active):
            raise NotYet(f"the slice {name} has not changed")
    if ("operator-unready" in active) == health.is_ready(cluster, "operator"):
        raise NotYet("the operator's readiness has not changed")
    if not active:
        health.check(lab, cluster)


def turn(lab: Lab, names: Sequence[str], on: bool) -> None:
    before, had_engine = lab.active_faults(), lab.has_engine
    for name in names:
        (lab.faults / name).touch() if on else (lab.faults / name).unlink(missing_ok=True)
    active = lab.active_faults()

    def restarted() -> None:
        if lab.applied.read_text().split() != ["applied:", *sorted(active)]:
            raise NotYet("the lab has not restarted its programs")

    wait_for("the fault", restarted, 90)
    cluster = Cluster.connect(lab.kubeconfig, retry_seconds=0)
    addons.await_api(cluster)
    cluster.patch(FAULT_LIST, {"data": {name: "" if name in active else None for name in FAULTS}})
    _set_webhook(lab, cluster, any(FAULTS[fault].by_webhook for fault in active))
    if "gateway-api-unavailable" in before ^ active:
        _set_gateway_api(cluster, on)
    if lab.has_engine != had_engine:
        _set_engine(lab, cluster)
    for name in REMOVALS.keys() & names:
        path, file = REMOVALS[name]
        cluster.delete(path) if on else cluster.apply(path, *addons.load(lab, file))
    wait_for(
        "the lab to settle", lambda: _took_effect(lab, cluster, active, before ^ active), 300, tolerate_api_errors=True
    )
