"""A stand-in for a composable-infrastructure operator. It moves simulated devices between the lab's nodes.

Its states, its finalizer and its webhook's rules follow those of CoHDI's operator 0.2.1.
"""

from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, name_of
from aiconform.lab.layout import COMPOSER_PORT, NODES, Lab
from aiconform.lab.serving import forever, serve

REQUESTS = "/apis/cro.hpsys.ibm.ie.com/v1alpha1/composabilityrequests"
FINALIZER = "composer.aiconform.example/detach"
TYPES = ("gpu", "cxlmemory")
NAMES = [node.name for node in NODES]


def _other(node: str) -> str:
    return NAMES[NAMES.index(node) - 1]


def _spreads(wanted: Json) -> bool:
    return wanted.get("allocation_policy") == "differentnode"


def _reported(request: Json) -> Json:
    """Return the devices in a request's status, by name."""
    return dict(request.get("status", {}).get("resources", {}))


def _node_of(request: Json) -> str | None:
    """Return the node that a request names, or else that of its first device."""
    placed = (device["node_name"] for device in _reported(request).values())
    return request["spec"]["resource"].get("target_node") or next(placed, None)


def _conflicts(wanted: Json, other: Json) -> bool:
    """Return whether another request is for the same devices in the same place."""
    theirs = other["spec"]["resource"]
    if any(theirs.get(key) != wanted.get(key) for key in ("type", "model")):
        return False
    return _spreads(theirs) if _spreads(wanted) else _node_of(other) == wanted.get("target_node")


def _places(request: Json, faults: set[str]) -> list[str] | None:
    """Return the node for each requested device, or None if the request cannot be met."""
    wanted = request["spec"]["resource"]
    changes = request["metadata"]["generation"] - 1
    size = wanted["size"]
    target = wanted.get("target_node")
    if "composable-counts-updates-twice" in faults and changes > 2:
        size += 1
    if target:
        is_astray = "composable-wrong-node" in faults and target in NAMES
        return [_other(target) if is_astray else target] * size if target in NAMES else None
    if size > len(NAMES) and _spreads(wanted):
        return None
    spreads = _spreads(wanted) != ("composable-policy-ignored" in faults)
    if not spreads:
        return [NAMES[0]] * size
    return [NAMES[number % len(NAMES)] for number in range(size)]


def _status(request: Json, devices: dict[str, str], faults: set[str]) -> Json:
    """Return the status of a request that has been given these devices, each with its node."""
    is_misplaced = "composable-status-misplaces" in faults and not request["spec"]["resource"].get("target_node")
    new = devices.keys() - _reported(request).keys()
    resources = {
        name: {
            "state": "Attaching" if name in new else "Online",
            "device_id": name,
            "node_name": _other(at) if is_misplaced else at,
        }
        for name, at in devices.items()
    }
    return {"state": "Updating" if new else "Running", "error": "", "resources": resources}


class Composer:
    """The controller and the admission webhook of ComposabilityRequests."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.cluster = Cluster.connect(lab.inner_kubeconfig, retry_seconds=0)

    def _objection(self, request: Json) -> str | None:
        """Return the reason to deny a request, or None to admit it."""
        wanted = request["spec"]["resource"]
        faults = self.lab.active_faults()
        # The real CRD's schema does this, and the lab's CRD has none.
        if wanted["type"] not in TYPES and "composable-any-type" not in faults:
            return f"the type {wanted['type']} is unknown"
        if "composable-webhook-accepts-all" in faults:
            return None
        if _spreads(wanted) and wanted.get("target_node"):
            return "a request that is spread over nodes cannot name one"
        for other in self.cluster.list(REQUESTS):
            if name_of(other) != name_of(request) and _conflicts(wanted, other):
                return f"{name_of(other)} already asks for that"
        return None

    def admit(self, review: Json, _: object) -> Json:
        """Answer an AdmissionReview."""
        request = review.pop("request")
        objection = self._objection(request["object"])
        return review | {
            "response": {"uid": request["uid"], "allowed": not objection, "status": {"message": objection}}
        }

    def _reconcile(self, request: Json, faults: set[str]) -> dict[str, str]:
        """Update a request's status and finalizer. Return the devices that it should have, each with its node."""
        metadata = request["metadata"]
        wanted = request["spec"]["resource"]
        before = request.get("status", {})
        path = f"{REQUESTS}/{name_of(request)}"
        finalizers = metadata.get("finalizers", [])
        is_deleted = "deletionTimestamp" in metadata
        if not is_deleted and FINALIZER not in finalizers:
            self.cluster.patch(path, {"metadata": {"finalizers": [*finalizers, FINALIZER]}})
        devices = {}
        if is_deleted:
            if before.get("state") == "Cleaning":  # so its devices were detached in an earlier turn
                self.cluster.patch(path, {"metadata": {"finalizers": [f for f in finalizers if f != FINALIZER]}})
                return {}
            status: Json = {"state": "Cleaning", "error": "", "resources": {}}
        elif (places := _places(request, faults)) is None:
            error = "" if "composable-silent" in faults else "there are too few nodes"
            status = {"state": "NodeAllocating", "error": error, "resources": {}}
        else:
            devices = {f"{wanted['type']}-{metadata['uid']}-{n}": at for n, at in enumerate(places)}
            status = _status(request, devices, faults)
        status["scalarResource"] = wanted
        if status != before:
            status["resources"] = dict.fromkeys(_reported(request)) | status["resources"]
            self.cluster.patch(f"{path}/status", {"status": status})
        return devices

    def turn(self) -> None:
        """Reconcile each request once, and attach or detach devices to match."""
        faults = self.lab.active_faults()
        attached = set()
        for request in self.cluster.list(REQUESTS):
            files = [f"{name}.{node}" for name, node in self._reconcile(request, faults).items()]
            on_paper = "composable-grows-on-paper" in faults and request["metadata"]["generation"] == 2
            attached.update(files[:1] if on_paper else files)
        for name in attached:
            (self.lab.fabric / name).touch()
        for path in self.lab.fabric.iterdir():
            if path.name not in attached and "composable-never-detaches" not in faults:
                path.unlink()


if __name__ == "__main__":
    composer = Composer(Lab.from_env())
    serve(COMPOSER_PORT, composer.admit, tls_of=composer.lab)
    forever(composer.turn, 0.7)
