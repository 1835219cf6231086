"""Connects CoHDI's operator to the lab's simulated fabric, in place of the stand-in composer."""

import contextlib
import json
from pathlib import Path

import yaml

from aiconform.config import DEFAULT_IMAGE
from aiconform.documents import fill
from aiconform.lab.layout import CONTROL_IP, NODES
from aiconform.lab.sim.fabric_manager import PORT
from tests.interop.breakage import named, objects
from tests.interop.checks.base import COHDI, DEPLOYMENTS
from tests.support import eventually

VARIABLES = {
    "CDI_PROVIDER_TYPE": "FTI_CDI",
    "FTI_CDI_API_TYPE": "FM",
    "FTI_CDI_ENDPOINT": f"{CONTROL_IP}:{PORT}",
    "DEVICE_RESOURCE_TYPE": "DRA",
    "SSL_CERT_FILE": "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt",  # the lab's CA signs the fabric's
}


def connect(lab):
    """This lasts until the lab stops: a providerID cannot be unset, and the real CRD has replaced the stand-in's."""
    (lab.layout.state / "fabric-manager").touch()
    lab.kubectl("delete", "--ignore-not-found", "validatingwebhookconfiguration/composer")
    for node in NODES:
        lab.kubectl("patch", "node", node.name, "-p", json.dumps({"spec": {"providerID": f"fsas-cdi://{node.name}"}}))
    documents = yaml.safe_load_all(Path(__file__).with_suffix(".yaml").read_text())
    lab.apply(*(fill(document, {"image": DEFAULT_IMAGE}) for document in documents))
    _, operator = named(lab, "deployment", DEPLOYMENTS[COHDI])
    lab.kubectl("set", "env", *operator, *(f"{name}={value}" for name, value in VARIABLES.items()))
    for where in (operator, named(lab, "daemonset", "sim-nvidia-driver")[1]):
        lab.kubectl("rollout", "status", *where, "--timeout=180s")


@contextlib.contextmanager
def on_the_fabric(lab):
    """Put this before the breakages, so that the operator finishes detaching once they are undone."""
    connect(lab)
    yield
    eventually(lambda: not objects(lab, "composabilityrequests,composableresources"), 120, every=2)
    for device in lab.layout.fabric.iterdir():  # one that it has lost track of, and would detach after 10 minutes
        device.unlink()
