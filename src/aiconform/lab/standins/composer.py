"""A stand-in for a composable-infrastructure operator. It moves simulated devices between the lab's nodes."""

from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, name_of
from aiconform.lab.layout import COMPOSER_PORT, NODES, Lab
from aiconform.lab.serving import forever, serve

REQUESTS = "/apis/cro.hpsys.ibm.ie.com/v1alpha1/composabilityrequests"
TYPES = ("gpu", "cxlmemory")
NAMES = [node.name for node in NODES]


def _other(node: str) -> str:
    return NAMES[NAMES.index(node) - 1]


def _spreads(wanted: Json) -> bool:
    return wanted.get("allocation_policy") == "differentnode"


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


class Composer:
    """The controller and the admission webhook of ComposabilityRequests."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.cluster = Cluster.connect(lab.inner_kubeconfig, retry_seconds=0)

    def _objection(self, wanted: Json) -> str | None:
        """Return the reason to deny a request, or None to admit it."""
        faults = self.lab.active_faults()
        if wanted["type"] not in TYPES and "composable-any-type" not in faults:
            return f"the type {wanted['type']} is unknown"
        if "composable-webhook-accepts-all" in faults:
            return None
        if _spreads(wanted) and wanted.get("target_node"):
            return "a request that is spread over nodes cannot name one"
        keys = ("type", "model", "allocation_policy", "target_node")
        for other in self.cluster.list(REQUESTS):
            if all(other["spec"]["resource"].get(key) == wanted.get(key) for key in keys):
                return f"{name_of(other)} already asks for that"
        return None

    def admit(self, review: Json, _: object) -> Json:
        """Answer an AdmissionReview."""
        request = review.pop("request")
        objection = self._objection(request["object"]["spec"]["resource"])
        return review | {
            "response": {"uid": request["uid"], "allowed": not objection, "status": {"message": objection}}
        }

    def turn(self) -> None:
        """Reconcile once: update each request's status, and attach or detach devices to match."""
        faults = self.lab.active_faults()
        attached = set()
        for request in self.cluster.list(REQUESTS):
            wanted = request["spec"]["resource"]
            places = _places(request, faults)
            devices = {
                f"{wanted['type']}-{request['metadata']['uid'][:8]}-{n}": at for n, at in enumerate(places or [])
            }
            on_paper = "composable-grows-on-paper" in faults and request["metadata"]["generation"] == 2
            real = list(devices)[:1] if on_paper else list(devices)
            attached |= {f"{name}.{devices[name]}" for name in real}
            is_misplaced = "composable-status-misplaces" in faults and not wanted.get("target_node")
            status: Json = {
                "state": "NodeAllocating" if places is None else "Running",
                "error": "there are too few nodes" if places is None and "composable-silent" not in faults else "",
                "scalarResource": wanted,
                "resources": {
                    name: {"state": "Online", "device_id": name, "node_name": _other(at) if is_misplaced else at}
                    for name, at in devices.items()
                },
            }
            if status != (before := request.get("status", {})):
                status["resources"] = dict.fromkeys(before.get("resources", {})) | status["resources"]
                self.cluster.patch(f"{REQUESTS}/{name_of(request)}/status", {"status": status})
        for name in attached:
            (self.lab.fabric / name).touch()
        for path in self.lab.fabric.iterdir():
            if path.name not in attached and "composable-never-detaches" not in faults:
                path.unlink()


if __name__ == "__main__":
    composer = Composer(Lab.from_env())
    serve(COMPOSER_PORT, composer.admit, tls_of=composer.lab)
    forever(composer.turn, 0.7)
