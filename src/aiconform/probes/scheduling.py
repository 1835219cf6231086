"""Works out the tolerations, node affinity, user ID and image pull secrets that the suite's pods need."""

import itertools

from aiconform.config import Config, images
from aiconform.errors import Inconclusive
from aiconform.framework.namespace import assigned_user
from aiconform.inventory.nodes import HOSTNAME, list_nodes, untolerated
from aiconform.inventory.profiles import profiles
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json
from aiconform.suite import manifest

USER = 65532
MOST_NAMED_NODES = 50  # in a pod's affinity


def user(config: Config, namespace: Json) -> int:
    """Return the user ID for pods: the config's, the one assigned to the namespace, or the default."""
    return config.probe.run_as_user or assigned_user(namespace) or USER


def tolerations(config: Config, taints: list[str]) -> list[Json]:
    """Return the config's tolerations, and one for each of these taint keys."""
    configured = [toleration.model_dump(exclude_none=True) for toleration in config.probe.tolerations]
    return configured + [{"key": key, "operator": "Exists"} for key in taints]


def cpu_pod_placement(cluster: Cluster, config: Config) -> tuple[list[str], Json | None]:
    """Return the taints to tolerate and the node affinity for a pod that needs no accelerator.

    The pod avoids tainted accelerator nodes and the autoscaled pool, unless there are no other nodes.
    """
    selector = config.probe.node_selector.items()
    group = config.cluster_autoscaling
    nodes = [node for node in list_nodes(cluster) if selector <= node["metadata"].get("labels", {}).items()]
    taint_keys = [key for accelerator in profiles(config) for key in accelerator.taints]
    choices: list[tuple[list[Json], Json | None]] = [(nodes, None)]
    if group:
        outside = [node for node in nodes if node["metadata"].get("labels", {}).get(group.label) != group.pool]
        choices.insert(0, (outside, manifest("not-in-pool", label=group.label, pool=group.pool)))
        # If it has to run in the pool, it must still keep off the nodes that the autoscaler adds.
        usable = [node for node in nodes if not untolerated(node, taint_keys, config)][:MOST_NAMED_NODES]
        hostnames = [node["metadata"].get("labels", {}).get(HOSTNAME) for node in usable]
        if all(hostnames):
            choices.insert(1, (usable, manifest("on-existing-nodes", hostnames=hostnames)))
    for (candidates, affinity), taints in itertools.product(choices, ([], taint_keys)):
        if any(not untolerated(node, taints, config) for node in candidates):
            return taints, affinity
    return taint_keys, None


def copy_secret(cluster: Cluster, home: str, name: str, new_name: str) -> Json:
    """Build a copy of a Secret in the namespace `home`. It holds a credential, so never record it as evidence."""
    source = cluster.find(f"/api/v1/namespaces/{home}/secrets/{name}")
    if not source:
        raise Inconclusive(f"images.pullSecrets in the config names {home}/{name}, but there is no such Secret")
    head = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": new_name}}
    return head | {"type": source["type"], "data": source.get("data", {})}


def pull_secrets(cluster: Cluster, config: Config, namespace: str) -> list[tuple[str, Json | None]]:
    """Return the name of each image pull Secret, with a copy to create if the Secret is in another namespace."""
    secrets: list[tuple[str, Json | None]] = []
    for source_namespace, name in images.pull_secrets(config):
        if source_namespace in ("", namespace):
            secrets.append((name, None))
        else:
            secrets.append((name, copy_secret(cluster, source_namespace, name, f"{source_namespace}-{name}")))
    return secrets
