# A reconstruction from published evidence and charts' defaults. No cluster was read.
snapshotVersion: 1
reconstruction:
  of: OpenShift 5.0 on AWS (Kubernetes 1.36), as certified
  sources:
    - cncf/k8s-ai-conformance, v1.36/openshift/e2e.log and driver-runtime-management.md
    - openshift/cluster-monitoring-operator, assets/
    - NVIDIA/gpu-operator, assets/ and its chart's defaults
  assumed:
    - The Gateway API has no class, and there is no metrics adapter, since the log tests neither.
    - Monitoring of user workloads is on, since the log shows it at work. Three of the six nodes are left out.
    - Addresses, UUIDs, generated names, and versions that the sources do not give.
context: default/api-conformance-example-com:6443/kube:admin
server: https://api.conformance.example.com:6443
kubernetes: v1.36.2
complete: true
taken: 2026-10-26T23:42:16Z

apis:
  apps/v1: {namespaced: {deployments: Deployment, replicasets: ReplicaSet, statefulsets: StatefulSet}}
  batch/v1: {namespaced: {jobs: Job}}
  autoscaling/v2: {namespaced: {horizontalpodautoscalers: HorizontalPodAutoscaler}}
  authorization.k8s.io/v1:
    namespaced: {localsubjectaccessreviews: LocalSubjectAccessReview}
    cluster: {subjectaccessreviews: SubjectAccessReview}
  discovery.k8s.io/v1: {namespaced: {endpointslices: EndpointSlice}}
  networking.k8s.io/v1: {namespaced: {networkpolicies: NetworkPolicy}}
  node.k8s.io/v1: {cluster: {runtimeclasses: RuntimeClass}}
  apiregistration.k8s.io/v1: {cluster: {apiservices: APIService}}
  admissionregistration.k8s.io/v1:
    cluster:
      validatingwebhookconfigurations: ValidatingWebhookConfiguration
      mutatingwebhookconfigurations: MutatingWebhookConfiguration
  resource.k8s.io/v1:
    namespaced: {resourceclaims: ResourceClaim, resourceclaimtemplates: ResourceClaimTemplate}
    cluster: {deviceclasses: DeviceClass, resourceslices: ResourceSlice}
  security.openshift.io/v1: {cluster: {securitycontextconstraints: SecurityContextConstraints}}
  route.openshift.io/v1: {namespaced: {routes: Route}}
  machine.openshift.io/v1beta1: {namespaced: {machinesets: MachineSet}}
  nvidia.com/v1: {cluster: {clusterpolicies: ClusterPolicy}}
  gateway.networking.k8s.io/v1:
    namespaced: {gateways: Gateway, httproutes: HTTPRoute}
    cluster: {gatewayclasses: GatewayClass}
  kueue.x-k8s.io/v1beta2:
    namespaced: {workloads: Workload, localqueues: LocalQueue}
    cluster: {clusterqueues: ClusterQueue, resourceflavors: ResourceFlavor}
  kueue.x-k8s.io/v1beta1:
    namespaced: {workloads: Workload, localqueues: LocalQueue}
    cluster: {clusterqueues: ClusterQueue, resourceflavors: ResourceFlavor}
  kueue.openshift.io/v1: {cluster: {kueues: Kueue}}
  monitoring.coreos.com/v1:
    namespaced: {podmonitors: PodMonitor, servicemonitors: ServiceMonitor, prometheuses: Prometheus}
  monitoring.coreos.com/v1alpha1: {namespaced: {prometheusagents: PrometheusAgent}}
  trainer.kubeflow.org/v1alpha1: {namespaced: {trainjobs: TrainJob, trainingruntimes: TrainingRuntime}}
  jobset.x-k8s.io/v1alpha2: {namespaced: {jobsets: JobSet}}

permissions:
  - {verb: "*", group: "*", resource: "*", allowed: true}
  - {user: &prometheus-k8s "system:serviceaccount:openshift-monitoring:prometheus-k8s", verb: "*", resource: pods, namespace: openshift-monitoring, allowed: true}
  - {user: *prometheus-k8s, verb: "*", resource: services, namespace: openshift-monitoring, allowed: true}
  - {user: *prometheus-k8s, verb: "*", resource: endpoints, namespace: openshift-monitoring, allowed: true}
  - {user: *prometheus-k8s, verb: "*", group: discovery.k8s.io, resource: endpointslices, namespace: openshift-monitoring, allowed: true}
  - {user: &prometheus-user-workload "system:serviceaccount:openshift-user-workload-monitoring:prometheus-user-workload", verb: "*", resource: pods, allowed: true}
  - {user: *prometheus-user-workload, verb: "*", resource: services, allowed: true}
  - {user: *prometheus-user-workload, verb: "*", resource: endpoints, allowed: true}
  - {user: *prometheus-user-workload, verb: "*", group: discovery.k8s.io, resource: endpointslices, allowed: true}

objects:
  v1/nodes:
    - metadata:
        name: ip-10-0-12-5.ec2.internal
        labels:
          kubernetes.io/hostname: ip-10-0-12-5.ec2.internal
          kubernetes.io/os: linux
          node-role.kubernetes.io/master: ""
      spec: {taints: [{key: node-role.kubernetes.io/master, effect: NoSchedule}]}
      status:
        capacity: {cpu: "4", memory: 16Gi}
        allocatable: {cpu: "4", memory: 16Gi}
        conditions: &ready [{type: Ready, status: "True"}]
        addresses: [{type: InternalIP, address: 10.0.12.5}]
        nodeInfo: {osImage: Red Hat Enterprise Linux CoreOS 10.2, containerRuntimeVersion: "cri-o://1.36.1"}
    - metadata:
        name: ip-10-0-23-112.ec2.internal
        labels:
          kubernetes.io/hostname: ip-10-0-23-112.ec2.internal
          kubernetes.io/os: linux
          ai-conformance-pool: gpu
          node.kubernetes.io/instance-type: g5.xlarge
          nvidia.com/gpu.present: "true"
          nvidia.com/gpu.product: NVIDIA-A10G
          nvidia.com/gpu.count: "1"
          nvidia.com/gpu.replicas: "1"
          nvidia.com/gpu.sharing-strategy: none
          nvidia.com/cuda.driver-version.full: 615.71.09
          nvidia.com/cuda.runtime-version.full: "13.4"
      spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}
      status:
        capacity: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
        allocatable: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
        conditions: *ready
        addresses: [{type: InternalIP, address: 10.0.23.112}]
        nodeInfo: {osImage: Red Hat Enterprise Linux CoreOS 10.2, containerRuntimeVersion: "cri-o://1.36.1"}
    - metadata:
        name: ip-10-0-41-87.ec2.internal
        labels:
          kubernetes.io/hostname: ip-10-0-41-87.ec2.internal
          kubernetes.io/os: linux
          node-role.kubernetes.io/worker: ""
      spec: {}
      status:
        capacity: {cpu: "4", memory: 16Gi}
        allocatable: {cpu: "4", memory: 16Gi}
        conditions: *ready
        addresses: [{type: InternalIP, address: 10.0.41.87}]
        nodeInfo: {osImage: Red Hat Enterprise Linux CoreOS 10.2, containerRuntimeVersion: "cri-o://1.36.1"}
  node.k8s.io/v1/runtimeclasses:
    - {metadata: {name: nvidia}, handler: nvidia}
    - {metadata: {name: nvidia-cdi}, handler: nvidia-cdi}
    - {metadata: {name: nvidia-legacy}, handler: nvidia-legacy}
  nvidia.com/v1/clusterpolicies:
    - metadata: {name: gpu-cluster-policy}
      spec:
        cdi: {enabled: true}
        toolkit: {enabled: true}
  v1/pods:
    - metadata: {name: nvidia-dcgm-exporter-gbtzd, namespace: nvidia-gpu-operator, labels: {app: nvidia-dcgm-exporter}}
      spec:
        nodeName: ip-10-0-23-112.ec2.internal
        containers:
          - {name: nvidia-dcgm-exporter, ports: [{name: metrics, containerPort: 9400}]}
      status: {phase: Running, podIP: 10.244.1.11, conditions: *ready}
    - metadata:
        name: prometheus-k8s-0
        namespace: openshift-monitoring
        labels:
          app.kubernetes.io/name: prometheus
          operator.prometheus.io/name: k8s
          operator.prometheus.io/shard: "0"
      spec: {nodeName: ip-10-0-41-87.ec2.internal, containers: [{name: prometheus}]}
      status: {phase: Running, podIP: 10.244.1.12, conditions: *ready}
    - metadata:
        name: prometheus-user-workload-0
        namespace: openshift-user-workload-monitoring
        labels:
          app.kubernetes.io/name: prometheus
          operator.prometheus.io/name: user-workload
          operator.prometheus.io/shard: "0"
      spec: {nodeName: ip-10-0-41-87.ec2.internal, containers: [{name: prometheus}]}
      status: {phase: Running, podIP: 10.244.1.13, conditions: *ready}
    - metadata:
        name: prometheus-operator-6c8f7d9b54-q9z2w
        namespace: openshift-monitoring
        labels: {app.kubernetes.io/name: prometheus-operator, app.kubernetes.io/component: controller}
      spec: {nodeName: ip-10-0-41-87.ec2.internal, containers: [{name: prometheus-operator}]}
      status: {phase: Running, podIP: 10.244.1.14, conditions: *ready}
    - metadata:
        name: kubeflow-trainer-controller-manager-6b49d7c8f5-x2k4q
        namespace: kubeflow-system
        labels: {app.kubernetes.io/name: kubeflow-trainer, app.kubernetes.io/component: manager}
      spec: {nodeName: ip-10-0-41-87.ec2.internal, containers: [{name: manager}]}
      status: {phase: Running, podIP: 10.244.1.16, conditions: *ready}
  monitoring.coreos.com/v1/prometheuses:
    - metadata: {name: k8s, namespace: openshift-monitoring}
      spec:
        serviceAccountName: prometheus-k8s
        serviceDiscoveryRole: Endpoints
        listenLocal: true
        podMonitorSelector: {}
        podMonitorNamespaceSelector: &platform {matchLabels: {openshift.io/cluster-monitoring: "true"}}
        serviceMonitorSelector: {}
        serviceMonitorNamespaceSelector: *platform
    - metadata: {name: user-workload, namespace: openshift-user-workload-monitoring}
      spec:
        serviceAccountName: prometheus-user-workload
        serviceDiscoveryRole: Endpoints
        listenLocal: true
        ignoreNamespaceSelectors: true
        podMonitorSelector: &monitors
          matchExpressions: [&opt-out {key: openshift.io/user-monitoring, operator: NotIn, values: ["false"]}]
        podMonitorNamespaceSelector: &projects
          matchExpressions: [{key: openshift.io/cluster-monitoring, operator: NotIn, values: ["true"]}, *opt-out]
        serviceMonitorSelector: *monitors
        serviceMonitorNamespaceSelector: *projects
  v1/services:
    - metadata:
        name: thanos-querier
        namespace: openshift-monitoring
        labels: {app.kubernetes.io/name: thanos-query, app.kubernetes.io/instance: thanos-querier}
      spec:
        clusterIP: 10.96.0.15
        selector: {app.kubernetes.io/name: thanos-query, app.kubernetes.io/instance: thanos-querier}
        ports: [{name: web, port: 9091, targetPort: web}]
    - metadata: {name: kubeflow-trainer-controller-manager, namespace: kubeflow-system}
      spec:
        clusterIP: 10.96.0.17
        selector: {app.kubernetes.io/name: kubeflow-trainer, app.kubernetes.io/component: manager}
        ports: [{port: 443, targetPort: 9443}]
  admissionregistration.k8s.io/v1/validatingwebhookconfigurations:
    - metadata: {name: validator.trainer.kubeflow.org}
      webhooks:
        - name: validator.trainjob.trainer.kubeflow.org
          clientConfig: {service: {namespace: kubeflow-system, name: kubeflow-trainer-controller-manager}}
          rules: [{apiGroups: [trainer.kubeflow.org], resources: [trainjobs], operations: [CREATE, UPDATE]}]
  v1/configmaps:
    - metadata:
        name: cluster-autoscaler-status
        namespace: openshift-machine-api
        annotations: {cluster-autoscaler.kubernetes.io/last-updated: 2026-10-26 23:42:09.512339051 +0000 UTC}
      data:
        status: |
          autoscalerStatus: Running
          nodeGroups:
          - name: MachineSet/openshift-machine-api/conformance-gpu-us-east-1a
            health:
              status: Healthy
              cloudProviderTarget: 1
              minSize: 1
              maxSize: 2
  route.openshift.io/v1/routes:
    - metadata: {name: thanos-querier, namespace: openshift-monitoring}
      spec: {host: thanos-querier-openshift-monitoring.apps.conformance.example.com}
