"""The operators that are not built in, and that have an example config in deploy/operators/."""

from dataclasses import dataclass

from aiconform.kube import discovery
from aiconform.kube.client import Cluster


@dataclass(frozen=True)
class Example:
    """An operator, the kind by which it is recognised, and the name of its example's file."""

    name: str
    group: str
    kind: str
    file: str


EXAMPLES = (
    Example("NVIDIA NIM Operator", "apps.nvidia.com", "NIMService", "nim.yaml"),
    Example("KAITO", "kaito.sh", "Workspace", "kaito.yaml"),
    Example("Slinky's Slurm operator", "slinky.slurm.net", "NodeSet", "slurm.yaml"),
    Example("Spark Operator", "sparkoperator.k8s.io", "SparkApplication", "spark.yaml"),
)


def advice(cluster: Cluster) -> str:
    """Return a sentence for each of these operators whose CRD the cluster has, or "" if it has none."""
    return ". ".join(
        f"The cluster has the CRDs of {example.name}: to test it, describe it under operator in the config, "
        f"starting from aiconform's example deploy/operators/{example.file}"
        for example in EXAMPLES
        if discovery.served(cluster, example.group, example.kind)
    )
