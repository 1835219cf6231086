"""The node labels by which platforms name a node's pool."""

from collections.abc import Mapping

KARPENTER = "karpenter.sh/nodepool"  # also on EKS Auto Mode and with AKS node auto-provisioning

# Where a node has several, the first names what the autoscaler grows.
POOL_LABELS = (
    KARPENTER,
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "kubernetes.azure.com/agentpool",
    "kops.k8s.io/instancegroup",
    "vks.vmware.com/nodepool",
    "hypershift.openshift.io/nodePool",
    "worker.gardener.cloud/pool",
    "doks.digitalocean.com/node-pool",
    "lke.linode.com/pool-id",
    "k8s.scaleway.com/pool",
    "kubernetes.civo.com/civo-node-pool",
    "compute.coreweave.com/node-pool",
    "magnum.openstack.org/nodegroup",
)
# Cluster API and OpenShift do not label a node with its MachineDeployment or MachineSet. Their autoscaling guides
# have the user set this label on accelerator nodes.
ACCELERATOR_LABEL = "cluster-api/accelerator"


def pool_label(labels: Mapping[str, str]) -> str | None:
    """Return the key of the label that names the pool of a node with these labels, if it has a known one."""
    return next((key for key in (*POOL_LABELS, ACCELERATOR_LABEL) if labels.get(key)), None)
