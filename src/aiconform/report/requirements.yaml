# What each requirement asks, in aiconform's own words, and the newest published checklist that has it.
dra_support:
  checklist: "1.35"
  asks: The cluster serves the Dynamic Resource Allocation API, so that a pod can describe the devices that it needs
    and not only count them.
driver_runtime_management:
  checklist: "1.37"
  asks: Users can confirm that each accelerator node has a working driver, and a container runtime that is set up to
    match. Where a DRA driver publishes the versions, that is the place to read them.
gpu_sharing:
  checklist: "1.37"
  asks: If the hardware can be divided, a small workload can take part of a GPU, as a partition that the scheduler
    knows of or as one of several shares of a device.
virtualized_accelerator:
  checklist: "1.37"
  asks: If the hardware has virtual devices such as vGPUs, pods request and get them in the same way as partitions of
    a physical device.
ai_inference:
  checklist: "1.37"
  asks: A Gateway API controller works on the platform, and can divide inference requests among model servers by weight
    and by HTTP header.
advanced_inference_ingress:
  checklist: "1.37"
  asks: A gateway that implements the Gateway API Inference Extension sends each request to the right model, and
    chooses a server by what the servers report.
high_performance_networking:
  checklist: "1.37"
  asks: Where workloads need a fast network between pods, they can look up its devices and their properties, and get
    one as an extra interface, preferably by DRA.
disaggregated_inference:
  checklist: "1.37"
  asks: The platform runs a model whose prefill and decode are served by different instances, each of which can be
    scaled alone.
gang_scheduling:
  checklist: "1.37"
  asks: Some gang scheduler works on the platform, so that either every pod of a distributed job starts or none does.
cluster_autoscaling:
  checklist: "1.37"
  asks: A platform that scales its nodes adds one with the right accelerator when a pod is waiting for that accelerator,
    and removes it again.
pod_autoscaling:
  checklist: "1.37"
  asks: A HorizontalPodAutoscaler, if the platform has them, can resize a workload that uses accelerators, and can do so
    from a metric of the workload's own.
accelerator_metrics:
  checklist: "1.37"
  asks: An exporter works on the platform, and serves in a standard format how busy each accelerator is and how much
    of its memory is used. Temperature, power and interconnect traffic are wanted too, if the hardware reports them.
ai_service_metrics:
  checklist: "1.37"
  asks: The platform has monitoring that finds a workload by itself, and stores the metrics that it serves in a common
    format, such as that of Prometheus.
secure_accelerator_access:
  checklist: "1.37"
  asks: A container can reach only the accelerators that Kubernetes gave it, by a device plugin or by DRA, and so cannot
    use or disturb another workload's.
workload_sandboxing:
  checklist: "1.37"
  asks: Untrusted code can be kept away from the node's kernel, and from the processes, memory, files and network of
    the node and of its other pods.
robust_controller:
  checklist: "1.37"
  asks: Some substantial AI operator works on the platform. Its controller stays up, its admission webhooks answer, and
    it acts on its custom resources.

# These are on no CNCF checklist.
dra_partitionable_devices:
  asks: A DRA driver offers a device both whole and in parts, and no part of it is ever allocated twice.
composable_devices:
  asks: An operator attaches devices to nodes on request and detaches them again, and pods get exactly those that are
    attached.
kubeflow_katib:
  asks: Kubeflow's hyperparameter tuner runs a search to its end, and names the best trial.
kubeflow_training:
  asks: Kubeflow runs a distributed training job to its end, and its replicas find each other.
