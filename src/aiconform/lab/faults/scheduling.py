"""The lab's faults in gang scheduling and autoscaling."""

from aiconform.lab.faults.base import faults_of

_STARTS = "A gang that has room starts"
_WHOLE = "A gang waits whole until there is room for all of it"
_NONE_SCHEDULED = "No worker is scheduled while there is capacity for only part of a gang"
_COMPETE = "Two gangs that compete for room for one both finish"
_NODE = "A pending pod brings a node of its accelerator type, which goes afterwards"
_REPLICAS = "Replicas that hold accelerators follow a custom metric up and down"


FAULTS = (
    *faults_of(
        "gang_scheduling",
        ("gang-logic-off", "a gang's workers are scheduled one by one", _NONE_SCHEDULED, _WHOLE, _COMPETE),
        ("gang-stalls", "the gang scheduler admits single pods, but never a gang", _STARTS, _COMPETE),
        ("gang-never-retries", "a gang that had to wait never starts", _WHOLE, _COMPETE),
        (
            "gang-trusts-quota",
            "a gang within its quota is admitted even if its node lacks the capacity",
            "A gang waits whole when its quota exceeds the real capacity",
            "A gang that has quota but lacks devices holds nothing",
        ),
        (
            "gang-starts-with-two",
            "a gang of any size is admitted in part once two of its workers fit",
            "A larger gang waits for its last worker",
        ),
        ("gang-needs-one-node", "a gang that spans nodes is never admitted", "A gang that spans two nodes starts"),
        (
            "gang-checks-one-node",
            "a gang is admitted if its first worker's node has the capacity",
            "A gang that spans two nodes holds nothing while one of them is full",
        ),
    ),
    *faults_of(
        "cluster_autoscaling",
        ("autoscaler-never-grows", "the autoscaler adds no node for a pending pod", _NODE),
        ("autoscaler-never-shrinks", "the autoscaler never removes an idle node", _NODE),
        (
            "autoscaler-grows-every-group",
            "the autoscaler also adds a node to a group that the pending pod cannot use",
            _NODE,
        ),
        ("new-node-device-dead", "a new node's devices have no driver behind them", _NODE),
        ("autoscaler-out-of-stock", "the autoscaler reports that the machine type is out of stock"),
    ),
    *faults_of(
        "pod_autoscaling",
        ("hpa-controller-off", "no controller acts on a HorizontalPodAutoscaler", _REPLICAS),
        ("adapter-frozen", "the metrics API keeps reporting a pod's first value", _REPLICAS),
        ("adapter-never-falls", "the metrics API keeps reporting a pod's highest value", _REPLICAS),
        ("adapter-inflates", "the metrics API reports thirty times the real value", _REPLICAS),
        (
            "adapter-adds-half",
            "the metrics API reports one and a half times the real value",
            "The number of replicas is in proportion to the metric",
        ),
    ),
)
