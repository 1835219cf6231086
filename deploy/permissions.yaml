# Every right that a run uses. `aiconform doctor` checks these, and `aiconform setup` grants them.
# A rule counts only where its group, or the one under `with`, is served. One with no `for` is for every requirement.
# The kinds that a config describes are added to those of the namespace.
namespace:
  - {group: "", resources: [pods], verbs: [get, list, create, patch, delete]}
  - {group: "", resources: [pods], verbs: [watch], optional: true} # without it, a run polls
  - {group: "", resources: [configmaps, services], verbs: [get, list, create, delete]}
  - {group: "", resources: [pods/log, serviceaccounts, namespaces], verbs: [get]}
  - {group: "", resources: [events], verbs: [list]}
  - {group: "", resources: [limitranges, resourcequotas], verbs: [list], optional: true}
  - group: resource.k8s.io
    resources: [resourceclaims, resourceclaimtemplates]
    verbs: &own [get, list, create, delete]
    for: &holders
      [dra_support, secure_accelerator_access, gang_scheduling, cluster_autoscaling, pod_autoscaling, accelerator_metrics,
       driver_runtime_management, gpu_sharing, virtualized_accelerator, high_performance_networking,
       disaggregated_inference, dra_partitionable_devices, composable_devices]
  - {group: gateway.networking.k8s.io, resources: [gateways], verbs: *own, for: &routed [ai_inference, advanced_inference_ingress]}
  - {group: gateway.networking.k8s.io, resources: [httproutes], verbs: &changed [get, list, create, patch, delete], for: *routed}
  - {group: inference.networking.k8s.io, resources: [inferencepools], verbs: *own, for: [advanced_inference_ingress]}

  - {group: batch, resources: [jobs], verbs: *own, with: kueue.x-k8s.io, for: &gang [gang_scheduling]}
  - {group: kueue.x-k8s.io, resources: [localqueues, workloads], verbs: *own, for: *gang}
  - {group: scheduling.volcano.sh, resources: [podgroups], verbs: *own, for: *gang}
  - {group: scheduling.run.ai, resources: [podgroups], verbs: *own, for: *gang}
  - {group: scheduling.x-k8s.io, resources: [podgroups], verbs: *own, for: *gang}
  - {group: scheduling.k8s.io, resources: [podgroups, workloads], verbs: *own, for: *gang}

  - {group: apps, resources: [deployments], verbs: *own, for: &scaling [pod_autoscaling]}
  - {group: autoscaling, resources: [horizontalpodautoscalers], verbs: *own, for: *scaling}
  - {group: keda.sh, resources: [scaledobjects], verbs: *own, for: *scaling}
  - {group: custom.metrics.k8s.io, resources: [$podMetric], verbs: [get], for: *scaling}
  - {group: external.metrics.k8s.io, resources: [$metric], verbs: [list], for: *scaling}
  - {group: external.metrics.k8s.io, resources: [s0-metric-api-depth], verbs: [list], with: keda.sh, for: *scaling}

  - {group: monitoring.googleapis.com, resources: [podmonitorings], verbs: *own, for: &scraped [ai_service_metrics, pod_autoscaling]}
  - {group: azmonitoring.coreos.com, resources: [podmonitors], verbs: *own, for: *scraped}

  - {group: ray.io, resources: [rayclusters], verbs: *own, for: &operator [robust_controller]}
  - {group: kubeflow.org, resources: [experiments], verbs: *own, for: [robust_controller, kubeflow_katib]}
  - {group: kubeflow.org, resources: [pytorchjobs, tfjobs], verbs: *own, for: &training [robust_controller, kubeflow_training]}
  - {group: trainer.kubeflow.org, resources: [trainjobs, trainingruntimes], verbs: *own, for: *training}
  # The child of an operator's resource that is deleted, to see it come back.
  - {group: batch, resources: [jobs], verbs: [get, delete], for: *operator}
  - {group: apps, resources: [deployments, replicasets, statefulsets], verbs: [get, delete], for: *operator}
  - {group: jobset.x-k8s.io, resources: [jobsets], verbs: [get, delete], for: *operator}

cluster:
  - {group: "", resources: [nodes, services], verbs: [get, list]}
  - {group: "", resources: [pods], verbs: [list]}
  - {group: node.k8s.io, resources: [runtimeclasses], verbs: [get, list], for: *holders}
  - {group: resource.k8s.io, resources: [resourceslices, deviceclasses, resourceclaims], verbs: [list], for: *holders}
  - {group: resource.k8s.io, resources: [devicetaintrules], verbs: [list], for: *holders, optional: true}
  - {group: nvidia.com, resources: [clusterpolicies], verbs: [list], for: [secure_accelerator_access], optional: true} # for the doctor
  - {group: node.k8s.io, resources: [runtimeclasses], verbs: [list], for: [workload_sandboxing]}
  - {group: k8s.cni.cncf.io, resources: [network-attachment-definitions], verbs: [list], for: [high_performance_networking]}
  - {group: cro.hpsys.ibm.ie.com, resources: [composabilityrequests], verbs: *changed, for: [composable_devices]}
  - {group: gateway.networking.k8s.io, resources: [gatewayclasses, gateways], verbs: [get, list], for: *routed}
  - {group: discovery.k8s.io, resources: [endpointslices], verbs: [list], for: *routed}
  - group: admissionregistration.k8s.io
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [list]
    for: [robust_controller, kubeflow_katib, kubeflow_training]
  - {group: "", resources: [namespaces], names: [kube-system], verbs: [get], optional: true} # its UID names the cluster
  - {group: apiregistration.k8s.io, resources: [apiservices], verbs: [get], optional: true}
  - {group: "", resources: [configmaps], names: [cluster-autoscaler-status], verbs: [get], optional: true}
  - {group: karpenter.sh, resources: [nodepools], verbs: [list], for: [cluster_autoscaling]}
  - {group: "", resources: [events], verbs: [list], with: karpenter.sh, for: [cluster_autoscaling]}
  - {group: monitoring.coreos.com, resources: [prometheuses, prometheusagents], verbs: [list], for: *scraped}
  # A Prometheus may read monitors only in its own namespace.
  - {group: monitoring.coreos.com, resources: [podmonitors, servicemonitors], verbs: *own, for: *scraped}
  - {group: kueue.x-k8s.io, resources: [clusterqueues], verbs: *changed, for: *gang}
  - {group: kueue.x-k8s.io, resources: [resourceflavors], verbs: *own, for: *gang}
  - {group: scheduling.volcano.sh, resources: [queues], verbs: *own, for: *gang}
  - {group: scheduling.run.ai, resources: [queues], verbs: *own, for: *gang}
