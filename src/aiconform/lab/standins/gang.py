"""A stand-in gang scheduler. It removes a gang's scheduling gates when the whole gang fits its quota and its nodes."""

from collections import defaultdict
from datetime import UTC, datetime

from . import kit
from .kit import Json, api, items

GROUP = "gang.aiconform.example"
MANAGED = f"{GROUP}/managed"
RESOURCE = "aiconform.example/sim"
FIRST_LOOK_SECONDS = 25 if kit.STOCK else 0


def _wants(pod: Json) -> tuple[int, int]:
    """Return how many devices the pod requests from the device plugin, and how many through DRA."""
    limits = [container["resources"].get("limits", {}) for container in pod["spec"]["containers"]]
    return sum(int(limit.get(RESOURCE, 0)) for limit in limits), len(pod["spec"].get("resourceClaims", []))


def _node(pod: Json) -> str:
    """Return the node that the pod is bound or pinned to."""
    affinity = pod["spec"].get("affinity", {}).get("nodeAffinity", {})
    terms = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {}).get("nodeSelectorTerms", [{}])
    return str(pod["spec"].get("nodeName") or terms[0].get("matchFields", [{"values": [""]}])[0]["values"][0])


def _label(pod: Json, name: str) -> str | None:
    return pod["metadata"].get("labels", {}).get(f"{GROUP}/{name}") or None


def _obstacle(members: list[Json], admitted: list[Json], faults: set[str]) -> str | None:
    """Return the reason that the gang cannot be admitted, or None if it fits."""
    first = members[0]
    if queue := _label(first, "queue"):
        quota = api(f"/apis/{GROUP}/v1/namespaces/{first['metadata']['namespace']}/queues/{queue}")["spec"]["devices"]
        asked = sum(sum(_wants(pod)) for pod in members + admitted if _label(pod, "queue") == queue)
        if asked > quota:
            return f"no room for the whole gang: {asked} devices would be in use, and the quota is {quota}"
        if "gang-trusts-quota" in faults:
            return None
    nodes = list(dict.fromkeys(map(_node, members)))
    for node in nodes[:1] if "gang-checks-one-node" in faults else nodes:
        by_plugin = int(api(f"/api/v1/nodes/{node}")["status"]["allocatable"].get(RESOURCE, 0))
        by_dra = len(api(f"/apis/resource.k8s.io/v1/resourceslices/{node}")["spec"].get("devices") or [])
        for mode, has in enumerate((by_plugin, by_dra)):
            wanted = sum(_wants(pod)[mode] for pod in members if _node(pod) == node)
            if wanted and has < wanted + sum(_wants(pod)[mode] for pod in admitted if _node(pod) == node):
                return f"no room for the whole gang on {node}"
    return None


def _gated(pods: list[Json]) -> list[Json]:
    return [pod for pod in pods if pod["spec"].get("schedulingGates") and MANAGED in pod["metadata"].get("labels", {})]


def turn() -> None:
    """Reconcile once: admit each complete gang that fits, and write the reason into the status of the others."""
    if not _gated(api(f"/api/v1/pods?labelSelector={MANAGED}&resourceVersion=0")["items"]):  # cheap, and may lag
        return
    faults = kit.faults()
    groups = defaultdict(list)
    live = [pod for pod in items("/api/v1/pods") if pod["status"]["phase"] not in ("Succeeded", "Failed")]
    admitted = [pod for pod in live if not pod["spec"].get("schedulingGates")]
    # By rank, so that a scheduler without gang logic meets the workers in the order in which they were created.
    for pod in sorted(_gated(live), key=lambda pod: pod["metadata"]["name"][-1]):
        gang = None if "gang-logic-off" in faults else _label(pod, "gang")
        groups[pod["metadata"]["namespace"], gang, None if gang else pod["metadata"]["name"]].append(pod)
    for (namespace, gang, _), members in groups.items():
        age = datetime.now(UTC) - datetime.fromisoformat(members[0]["metadata"]["creationTimestamp"])
        path = f"/apis/{GROUP}/v1/namespaces/{namespace}/gangs/{gang}"
        group = api(path) if gang else {"spec": {"size": 1}}
        if len(members) < group["spec"]["size"] or age.total_seconds() < FIRST_LOOK_SECONDS:
            continue
        if gang and ("gang-stalls" in faults or ("gang-never-retries" in faults and "status" in group)):
            continue
        if gang and "gang-needs-one-node" in faults and len(set(map(_node, members))) > 1:
            continue
        ready = members[:2] if "gang-starts-with-two" in faults else members
        if obstacle := _obstacle(ready, admitted, faults):
            if gang:
                api(path, "PATCH", {"status": {"message": obstacle}})
            continue
        for pod in ready:
            gates: Json = {"spec": {"schedulingGates": None}}
            api(f"/api/v1/namespaces/{namespace}/pods/{pod['metadata']['name']}", "PATCH", gates)
        admitted += ready


if __name__ == "__main__":
    kit.forever(turn, 0.5)
