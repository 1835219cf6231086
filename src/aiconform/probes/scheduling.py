"""What a cluster demands of any pod of the suite's: where it may run, as whom, and with which pull secrets."""

import itertools

from aiconform.config import Config, images
from aiconform.errors import Inconclusive
from aiconform.framework.namespace import assigned_user
from aiconform.inventory.nodes import list_nodes, untolerated
from aiconform.inventory.profiles import profiles
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json
from aiconform.suite import manifest

USER = 65532


def user(config: Config, namespace: Json) -> int:
    return config.probe.run_as_user or assigned_user(namespace) or USER


def tolerations(config: Config, taints: list[str]) -> list[Json]:
    given = [toleration.model_dump(exclude_none=True) for toleration in config.probe.tolerations]
    return given + [{"key": key, "operator": "Exists"} for key in taints]


def cpu_pod_placement(cluster: Cluster, config: Config) -> tuple[list[str], Json | None]:
    """The taints to tolerate and the affinity of a pod that needs no accelerator.

    It keeps off tainted accelerator nodes and off the autoscaled pool, unless there are no other nodes.
    """
    wanted, group = config.probe.node_selector.items(), config.cluster_autoscaling
    nodes = [node for node in list_nodes(cluster) if wanted <= node["metadata"].get("labels", {}).items()]
    keys = [key for accelerator in profiles(config) for key in accelerator.taints]
    choices: list[tuple[list[Json], Json | None]] = [(nodes, None)]
    if group:
        outside = [node for node in nodes if node["metadata"].get("labels", {}).get(group.label) != group.pool]
        choices.insert(0, (outside, manifest("not-in-pool", label=group.label, pool=group.pool)))
    for (candidates, affinity), taints in itertools.product(choices, ([], keys)):
        if any(not untolerated(node, taints, config) for node in candidates):
            return taints, affinity
    return keys, None


def copy_secret(cluster: Cluster, home: str, name: str, new_name: str) -> Json:
    """It holds a credential, so it must never be recorded."""
    if not (source := cluster.find(f"/api/v1/namespaces/{home}/secrets/{name}")):
        raise Inconclusive(f"images.pullSecrets names {home}/{name}, and there is no such Secret")
    head = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": new_name}}
    return head | {"type": source["type"], "data": source.get("data", {})}


def pull_secrets(cluster: Cluster, config: Config, namespace: str) -> list[tuple[str, Json | None]]:
    """Each one's name, and a copy to create if it is in another namespace."""
    return [
        (name, None if home in ("", namespace) else copy_secret(cluster, home, name, f"{home}-{name}"))
        for home, name in images.pull_secrets(config)
    ]
