"""Turns a fault on or off, and returns once the cluster behaves that way."""

from string import Template

import yaml

from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.wait import NotYet, wait_for
from aiconform.lab import addons, health, pki
from aiconform.lab.faults import FAULTS
from aiconform.lab.layout import MANIFESTS, Lab
from aiconform.lab.saboteur import CANARY

WEBHOOK = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/saboteur"
GATEWAY_SERVICE = f"/apis/apiregistration.k8s.io/v1/apiservices/v1.{addons.GROUP}"


def _set_webhook(lab: Lab, cluster: Cluster, wanted: bool) -> None:
    if not wanted:
        cluster.delete(WEBHOOK)
        return
    text = Template((MANIFESTS / "saboteur.yaml").read_text()).substitute(ca=pki.encoded(lab.pki / "ca.crt"))
    cluster.apply(WEBHOOK, yaml.safe_load(text))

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


def turn(lab: Lab, name: str, on: bool) -> None:
    changes = on != (name in lab.active_faults())
    (lab.faults / name).touch() if on else (lab.faults / name).unlink(missing_ok=True)
    active = lab.active_faults()

    def restarted() -> None:
        if lab.applied.read_text().split() != ["applied:", *sorted(active)]:
            raise NotYet("the lab has not restarted its programs")

    wait_for("the fault", restarted, 30)
    cluster = Cluster.connect(lab.kubeconfig, patience=0)
    addons.await_api(cluster)
    _set_webhook(lab, cluster, any(FAULTS[fault].by_webhook for fault in active))
    if name == "gateway-api-unavailable" and changes:
        _set_gateway_api(cluster, on)
    if name == "gateway-crds-only" and on:
        cluster.delete(health.GATEWAY_CLASS)
    elif name == "gateway-crds-only":
        cluster.apply(health.GATEWAY_CLASS, yaml.safe_load((MANIFESTS / "gateway-class.yaml").read_text()))
    if not active:
        wait_for("the lab to recover", lambda: health.check(cluster), 90, tolerate_api_errors=True)
