"""The `clusterAutoscaling` section that the doctor suggests on each platform."""

import pytest

from tests.fake_cluster import objects
from tests.fake_cluster.node_changes import NODE_POOL, add_cluster_autoscaler_status, add_node_pool, taint
from tests.verdicts.test_doctor_warnings import examine

TYPE = "node.kubernetes.io/instance-type"
EKS = "eks.amazonaws.com/nodegroup"
GKE = "cloud.google.com/gke-nodepool"
AKS = "kubernetes.azure.com/agentpool"
KOPS = "kops.k8s.io/instancegroup"


def suggestion(fake):
    return examine(fake, "cluster_autoscaling").advice[0]


def suggested_pool(fake):
    section = suggestion(fake).lines["clusterAutoscaling"]
    return section["label"], section["pool"]


@pytest.mark.parametrize(
    ("label", "beside"),
    [
        (NODE_POOL, {"eks.amazonaws.com/compute-type": "auto"}),
        (NODE_POOL, {KOPS: "nodes"}),
        (EKS, {"alpha.eksctl.io/nodegroup-name": "other"}),
        (GKE, {}),
        (AKS, {NODE_POOL: ""}),
        (KOPS, {}),
        ("vks.vmware.com/nodepool", {}),
        ("hypershift.openshift.io/nodePool", {}),
        ("cluster-api/accelerator", {}),  # OpenShift's MachineSets, and Cluster API
        (TYPE, {}),
    ],
)
def test_the_pool_of_an_accelerator_node(fake, label, beside):
    fake.add_node("gpu-1", gpus=1, labels={TYPE: "g5.xlarge", label: "a10"} | beside)
    assert suggestion(fake).lines == {"clusterAutoscaling": {"label": label, "pool": "a10", "resource": objects.GPU}}


def test_a_pool_with_dra_devices(fake):
    fake.add_node("gpu-1", dra_gpus=1, labels={GKE: "l4"})
    fake.cluster.one("DeviceClass")["spec"]["extendedResourceName"] = objects.GPU
    assert suggestion(fake).lines == {"clusterAutoscaling": {"label": GKE, "pool": "l4", "deviceClass": objects.DRIVER}}


def test_a_machine_type_that_other_nodes_have_too_names_no_pool(fake):
    fake.add_node("cpu-2", labels={TYPE: "vsphere-vm.cpu-8"})
    fake.add_node("gpu-1", gpus=1, labels={TYPE: "vsphere-vm.cpu-8"})
    assert suggested_pool(fake) == ("example.com/pool", "gpus")
    assert "No known label names a pool here" in suggestion(fake).why


def test_a_node_of_karpenter_is_preferred_to_one_of_a_managed_group(fake):
    fake.add_node("gpu-1", gpus=1, labels={EKS: "fixed"})
    fake.add_node("gpu-2", gpus=1, labels={NODE_POOL: "spot"})
    assert suggested_pool(fake) == (NODE_POOL, "spot")


def test_a_pool_whose_taint_the_config_does_not_tolerate_yet(fake):
    fake.add_node("gpu-1", gpus=1, labels={AKS: "gpunp"}, taints=["sku"])
    assert suggested_pool(fake) == (AKS, "gpunp")


@pytest.mark.parametrize(
    "spec",
    [
        {"taints": [{"key": objects.GPU, "effect": "NoSchedule"}]},
        {"requirements": [{"key": "eks.amazonaws.com/instance-gpu-manufacturer", "operator": "In", "values": ["a"]}]},
    ],
)
def test_a_node_pool_that_has_no_node_yet(fake, spec):
    without = [{"key": "karpenter.k8s.aws/instance-gpu-count", "operator": "DoesNotExist"}]
    add_node_pool(fake, "general-purpose", template={"spec": {"requirements": without}})
    add_node_pool(fake, "static", template={"spec": spec})["spec"]["replicas"] = 1
    add_node_pool(fake, "inference", template={"spec": spec})
    fake.add_node("cpu-2", labels={NODE_POOL: "general-purpose"})
    assert suggested_pool(fake) == (NODE_POOL, "inference")


def test_with_no_accelerator_node_the_label_is_the_platforms_and_the_name_is_left_open(fake):
    fake.add_node("cpu-2", labels={GKE: "default-pool"})
    assert suggested_pool(fake) == (GKE, "gpus")
    assert "replace gpus with your pool's name" in suggestion(fake).why


def test_a_user_who_may_not_list_node_pools_still_gets_a_suggestion(fake):
    add_node_pool(fake)
    fake.cluster.fail("GET", "/nodepools$", 403)
    fake.add_node("gpu-1", gpus=1, labels={NODE_POOL: "a10"})
    assert suggested_pool(fake) == (NODE_POOL, "a10")


def test_cluster_autoscalers_group_names_are_not_offered_as_the_pool(fake):
    add_cluster_autoscaler_status(fake, "eks-a10-5ec9f0a2")
    fake.add_node("gpu-1", gpus=1, labels={EKS: "a10"})
    assert suggested_pool(fake) == (EKS, "a10")
    (problem,) = examine(fake, "cluster_autoscaling").problems
    assert "has the node groups eks-a10-5ec9f0a2; give a label of a group's nodes, not its name" in problem


def test_the_doctor_sees_a_budget_that_forbids_removal(fake):
    add_node_pool(fake, budgets=[{"nodes": "0"}])
    fake.configure(clusterAutoscaling={"label": NODE_POOL, "pool": "gpus", "resource": objects.GPU})
    (problem,) = examine(fake, "cluster_autoscaling").problems
    assert "a disruption budget of NodePool gpus" in problem


def test_no_toleration_is_advised_for_a_taint_that_blocks_nothing_or_will_go(fake):
    taint(fake.add_node("gpu-1", gpus=1, taints=["team"]), "DeletionCandidateOfClusterAutoscaler", "PreferNoSchedule")
    fake.add_node("gpu-2", gpus=1, taints=["karpenter.sh/unregistered"])
    (advice,) = examine(fake).advice
    assert advice.lines == {"probe": {"tolerations": [{"key": "team", "operator": "Exists"}]}}
