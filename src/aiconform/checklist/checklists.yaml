# Ids and levels of the CNCF Kubernetes AI Conformance checklists (cncf/k8s-ai-conformance).
categories:
  accelerators: [dra_support, driver_runtime_management, gpu_sharing, virtualized_accelerator]
  networking: [ai_inference, advanced_inference_ingress, high_performance_networking, disaggregated_inference]
  schedulingOrchestration: [gang_scheduling, cluster_autoscaling, pod_autoscaling]
  observability: [accelerator_metrics, ai_service_metrics]
  security: [secure_accelerator_access, workload_sandboxing]
  operator: [robust_controller]
  devices: [dra_partitionable_devices, composable_devices] # on no CNCF checklist
  kubeflow: [kubeflow_katib, kubeflow_training] # Kubeflow's own programme, on no CNCF checklist

# The only MUST that a platform may declare not applicable.
waivable: [cluster_autoscaling]

# Drafts that the CNCF has not published.
provisional: ["1.38"]

mustInEveryRelease:
  - ai_inference
  - gang_scheduling
  - cluster_autoscaling
  - pod_autoscaling
  - accelerator_metrics
  - ai_service_metrics
  - secure_accelerator_access
  - robust_controller

releases:
  "1.33":
    SHOULD: [dra_support]
  "1.34":
    MUST: [dra_support]
  "1.35":
    MUST: [dra_support]
    SHOULD: [driver_runtime_management, gpu_sharing, virtualized_accelerator]
  "1.36":
    SHOULD: [driver_runtime_management, gpu_sharing, virtualized_accelerator,
             advanced_inference_ingress, high_performance_networking, disaggregated_inference]
  "1.37":
    SHOULD: [driver_runtime_management, gpu_sharing, virtualized_accelerator,
             advanced_inference_ingress, high_performance_networking, disaggregated_inference, workload_sandboxing]
  "1.38":
    MUST: [driver_runtime_management, workload_sandboxing]
    SHOULD: [gpu_sharing, virtualized_accelerator,
             advanced_inference_ingress, high_performance_networking, disaggregated_inference]
