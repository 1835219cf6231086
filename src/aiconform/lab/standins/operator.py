"""A stand-in operator. A Training has `workers` pods, and its webhook rejects one with fewer than one worker."""

from . import kit
from .kit import Json, api, items

GROUP = "operator.aiconform.example"


def answer(path: str, review: Json) -> Json | None:
    """Answer the readiness probe or an AdmissionReview."""
    if path == "/ready":
        return None if "operator-unready" in kit.faults() else {"ready": True}
    request = review.pop("request")
    allowed = request["object"]["spec"]["workers"] >= 1 or "operator-webhook-accepts-all" in kit.faults()
    return review | {
        "response": {"uid": request["uid"], "allowed": allowed, "status": {"message": "workers must be 1 or more"}}
    }


def _worker(training: Json, index: int, faults: set[str]) -> Json:
    """Return the manifest of one worker pod."""
    metadata = training["metadata"]
    spec = training["spec"]["pod"]
    owner = {"apiVersion": f"{GROUP}/v1", "kind": "Training", "name": metadata["name"], "uid": metadata["uid"]}
    if "operator-runs-other-work" in faults:
        spec["containers"][0]["command"][-1] = "an earlier job's input"
    owners = [] if "operator-orphans-children" in faults else [owner]
    labels = {f"{GROUP}/training": metadata["name"]}
    return {
        "metadata": {"name": f"{metadata['name']}-{index}", "labels": labels, "ownerReferences": owners},
        "spec": spec,
    }


def _status(faults: set[str]) -> Json:
    if "operator-status-stuck" in faults:
        return {"phase": "Pending"}
    return {"phase": "Failed" if "operator-status-failed" in faults else "Running"}


def turn() -> None:
    """Reconcile once: create each Training's missing pods, and set its status."""
    if not api(f"/apis/{GROUP}/v1/trainings?resourceVersion=0")["items"]:  # cheap, and may lag
        return
    trainings = items(f"/apis/{GROUP}/v1/trainings")
    faults = kit.faults()
    existing = {pod["metadata"]["name"] for pod in items("/api/v1/pods", f"{GROUP}/training")}
    for training in trainings:
        namespace = training["metadata"]["namespace"]
        name = training["metadata"]["name"]
        idle = "operator-only-claims" in faults or ("operator-never-repairs" in faults and "status" in training)
        for index in range(1 if "operator-starts-one-worker" in faults else training["spec"]["workers"]):
            if f"{name}-{index}" not in existing and not idle:
                api(f"/api/v1/namespaces/{namespace}/pods", "POST", _worker(training, index, faults))
        if "status" not in training:
            api(f"/apis/{GROUP}/v1/namespaces/{namespace}/trainings/{name}", "PATCH", {"status": _status(faults)})


if __name__ == "__main__":
    kit.serve(8443, answer, tls=True)
    kit.forever(turn, 0.5)
