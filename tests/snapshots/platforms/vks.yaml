# A reconstruction from published evidence and charts' defaults. No cluster was read.
snapshotVersion: 1
reconstruction:
  of: vSphere Kubernetes Service 3.8 (Kubernetes 1.37), as certified
  sources:
    - cncf/k8s-ai-conformance, v1.37/vks/README.md, dra_support.md, pod_autoscaling.md and robust_controller.md
    - NVIDIA/gpu-operator, assets/ and its chart's defaults
    - prometheus-community/helm-charts, the charts kube-prometheus-stack and prometheus-adapter
  assumed:
    - The add-ons of all the evidence pages are installed at once. None installs a gateway.
    - Cluster Autoscaler runs on the Supervisor cluster, and does not show here.
    - Addresses, UUIDs, generated names, and versions that the sources do not give.
context: conformance-test
server: https://198.51.100.20:6443
kubernetes: v1.37.1+vmware.4
complete: true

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
  nvidia.com/v1: {cluster: {clusterpolicies: ClusterPolicy}}
  kueue.x-k8s.io/v1beta2:
    namespaced: {workloads: Workload, localqueues: LocalQueue}
    cluster: {clusterqueues: ClusterQueue, resourceflavors: ResourceFlavor}
  kueue.x-k8s.io/v1beta1:
    namespaced: {workloads: Workload, localqueues: LocalQueue}
    cluster: {clusterqueues: ClusterQueue, resourceflavors: ResourceFlavor}
  monitoring.coreos.com/v1:
    namespaced: {podmonitors: PodMonitor, servicemonitors: ServiceMonitor, prometheuses: Prometheus}
  monitoring.coreos.com/v1alpha1: {namespaced: {prometheusagents: PrometheusAgent}}
  custom.metrics.k8s.io/v1beta1: {}
  ray.io/v1: {namespaced: {rayclusters: RayCluster, rayjobs: RayJob}}

permissions:
  - {verb: "*", group: "*", resource: "*", allowed: true}
  - {user: &kube-prometheus-stack-prometheus "system:serviceaccount:prometheus:kube-prometheus-stack-prometheus", verb: "*", resource: pods, allowed: true}
  - {user: *kube-prometheus-stack-prometheus, verb: "*", resource: services, allowed: true}
  - {user: *kube-prometheus-stack-prometheus, verb: "*", resource: endpoints, allowed: true}
  - {user: *kube-prometheus-stack-prometheus, verb: "*", group: discovery.k8s.io, resource: endpointslices, allowed: true}

objects:
  v1/nodes:
    - metadata:
        name: conformance-test-np1-sms5g-pt7t9-p42p6
        labels:
          kubernetes.io/hostname: conformance-test-np1-sms5g-pt7t9-p42p6
          kubernetes.io/os: linux
          vks.vmware.com/nodepool: np1
          nvidia.com/vgpu.present: "true"
          nvidia.com/gpu.present: "true"
          nvidia.com/gpu.product: GRID-A100-4C
          nvidia.com/gpu.count: "1"
          nvidia.com/gpu.replicas: "1"
          nvidia.com/gpu.sharing-strategy: none
          nvidia.com/cuda.driver-version.full: 580.178.04
          nvidia.com/cuda.runtime-version.full: "13.0"
      spec: {}
      status:
        capacity: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
        allocatable: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
        conditions: &ready [{type: Ready, status: "True"}]
        addresses: [{type: InternalIP, address: 172.30.0.3}]
        nodeInfo: {osImage: Ubuntu 24.04.5 LTS, containerRuntimeVersion: "containerd://2.4.0+vmware.2-fips"}
    - metadata:
        name: conformance-test-np1-sms5g-pt7t9-vv2dd
        labels:
          kubernetes.io/hostname: conformance-test-np1-sms5g-pt7t9-vv2dd
          kubernetes.io/os: linux
          vks.vmware.com/nodepool: np1
          nvidia.com/vgpu.present: "true"
          nvidia.com/gpu.present: "true"
          nvidia.com/gpu.product: GRID-A100-4C
          nvidia.com/gpu.count: "1"
          nvidia.com/gpu.replicas: "1"
          nvidia.com/gpu.sharing-strategy: none
          nvidia.com/cuda.driver-version.full: 580.178.04
          nvidia.com/cuda.runtime-version.full: "13.0"
      spec: {}
      status:
        capacity: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
        allocatable: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
        conditions: *ready
        addresses: [{type: InternalIP, address: 172.30.0.4}]
        nodeInfo: {osImage: Ubuntu 24.04.5 LTS, containerRuntimeVersion: "containerd://2.4.0+vmware.2-fips"}
    - metadata:
        name: conformance-test-pcdv2-gv6sq
        labels: {kubernetes.io/hostname: conformance-test-pcdv2-gv6sq, kubernetes.io/os: linux}
      spec: {taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]}
      status:
        capacity: {cpu: "4", memory: 16Gi}
        allocatable: {cpu: "4", memory: 16Gi}
        conditions: *ready
        addresses: [{type: InternalIP, address: 172.30.0.2}]
        nodeInfo: {osImage: Ubuntu 24.04.5 LTS, containerRuntimeVersion: "containerd://2.4.0+vmware.2-fips"}
  node.k8s.io/v1/runtimeclasses:
    - {metadata: {name: nvidia}, handler: nvidia}
    - {metadata: {name: nvidia-cdi}, handler: nvidia-cdi}
    - {metadata: {name: nvidia-legacy}, handler: nvidia-legacy}
  nvidia.com/v1/clusterpolicies:
    - metadata: {name: cluster-policy}
      spec:
        cdi: {enabled: true}
        toolkit: {enabled: true}
  v1/pods:
    - metadata:
        name: prometheus-adapter-7d88565499-vjkzd
        namespace: prometheus
        labels: {app.kubernetes.io/name: prometheus-adapter}
      spec:
        nodeName: conformance-test-np1-sms5g-pt7t9-vv2dd
        containers:
          - name: prometheus-adapter
            args: ["--prometheus-url=http://kube-prometheus-stack-prometheus.prometheus.svc.managedcluster1.local:9090"]
      status: {phase: Running, podIP: 10.244.1.9, conditions: *ready}
    - metadata: {name: nvidia-dcgm-exporter-gbtzd, namespace: gpu-operator, labels: {app: nvidia-dcgm-exporter}}
      spec:
        nodeName: conformance-test-np1-sms5g-pt7t9-p42p6
        containers:
          - {name: nvidia-dcgm-exporter, ports: [{name: metrics, containerPort: 9400}]}
      status: {phase: Running, podIP: 10.244.1.11, conditions: *ready}
    - metadata: {name: nvidia-dcgm-exporter-wlfht, namespace: gpu-operator, labels: {app: nvidia-dcgm-exporter}}
      spec:
        nodeName: conformance-test-np1-sms5g-pt7t9-vv2dd
        containers:
          - {name: nvidia-dcgm-exporter, ports: [{name: metrics, containerPort: 9400}]}
      status: {phase: Running, podIP: 10.244.1.12, conditions: *ready}
    - metadata:
        name: prometheus-kube-prometheus-stack-prometheus-0
        namespace: prometheus
        labels:
          app.kubernetes.io/name: prometheus
          operator.prometheus.io/name: kube-prometheus-stack-prometheus
          operator.prometheus.io/shard: "0"
      spec:
        nodeName: conformance-test-np1-sms5g-pt7t9-p42p6
        containers:
          - {name: prometheus, ports: [{name: http-web, containerPort: 9090}]}
      status: {phase: Running, podIP: 10.244.1.13, conditions: *ready}
    - metadata:
        name: kube-prometheus-stack-operator-7545cddfdd-wv67p
        namespace: prometheus
        labels:
          app.kubernetes.io/name: kube-prometheus-stack-prometheus-operator
          app.kubernetes.io/component: prometheus-operator
      spec: {nodeName: conformance-test-np1-sms5g-pt7t9-p42p6, containers: [{name: kube-prometheus-stack}]}
      status: {phase: Running, podIP: 10.244.1.14, conditions: *ready}
    - metadata:
        name: kuberay-operator-58f6d5cd74-x8trg
        namespace: ray-system
        labels: {app.kubernetes.io/name: kuberay-operator, app.kubernetes.io/component: kuberay-operator}
      spec: {nodeName: conformance-test-np1-sms5g-pt7t9-vv2dd, containers: [{name: kuberay-operator}]}
      status: {phase: Running, podIP: 10.244.1.16, conditions: *ready}
  resource.k8s.io/v1/deviceclasses:
    - metadata: {name: gpu.nvidia.com}
      spec:
        selectors:
          - cel: {expression: "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'gpu'"}
    - metadata: {name: mig.nvidia.com}
      spec:
        selectors:
          - cel: {expression: "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'mig'"}
  resource.k8s.io/v1/resourceslices:
    - metadata: {name: conformance-test-np1-sms5g-pt7t9-p42p6-gpu.nvidia.com}
      spec:
        driver: gpu.nvidia.com
        nodeName: conformance-test-np1-sms5g-pt7t9-p42p6
        pool: {name: conformance-test-np1-sms5g-pt7t9-p42p6, generation: 1, resourceSliceCount: 1}
        devices:
          - name: gpu-0
            attributes:
              type: {string: gpu}
              uuid: {string: GPU-00000000-0000-0000-0000-000000000000}
              productName: {string: GRID A100-4C}
              driverVersion: {version: 580.178.4}
              cudaDriverVersion: {version: 13.0.0}
    - metadata: {name: conformance-test-np1-sms5g-pt7t9-p42p6-compute-domain.nvidia.com}
      spec:
        driver: compute-domain.nvidia.com
        nodeName: conformance-test-np1-sms5g-pt7t9-p42p6
        pool: {name: conformance-test-np1-sms5g-pt7t9-p42p6, generation: 1, resourceSliceCount: 1}
        devices:
          - {name: channel-0, attributes: {type: {string: channel}}}
          - {name: daemon-0, attributes: {type: {string: daemon}}}
    - metadata: {name: conformance-test-np1-sms5g-pt7t9-vv2dd-gpu.nvidia.com}
      spec:
        driver: gpu.nvidia.com
        nodeName: conformance-test-np1-sms5g-pt7t9-vv2dd
        pool: {name: conformance-test-np1-sms5g-pt7t9-vv2dd, generation: 1, resourceSliceCount: 1}
        devices:
          - name: gpu-0
            attributes:
              type: {string: gpu}
              uuid: {string: GPU-00000000-0000-0000-0000-000000000010}
              productName: {string: GRID A100-4C}
              driverVersion: {version: 580.178.4}
              cudaDriverVersion: {version: 13.0.0}
    - metadata: {name: conformance-test-np1-sms5g-pt7t9-vv2dd-compute-domain.nvidia.com}
      spec:
        driver: compute-domain.nvidia.com
        nodeName: conformance-test-np1-sms5g-pt7t9-vv2dd
        pool: {name: conformance-test-np1-sms5g-pt7t9-vv2dd, generation: 1, resourceSliceCount: 1}
        devices:
          - {name: channel-0, attributes: {type: {string: channel}}}
          - {name: daemon-0, attributes: {type: {string: daemon}}}
  monitoring.coreos.com/v1/prometheuses:
    - metadata: {name: kube-prometheus-stack-prometheus, namespace: prometheus}
      spec:
        serviceAccountName: kube-prometheus-stack-prometheus
        podMonitorSelector: {matchLabels: {release: kube-prometheus-stack}}
        podMonitorNamespaceSelector: {}
        serviceMonitorSelector: {}
        serviceMonitorNamespaceSelector: {}
        listenLocal: false
        routePrefix: /
        shards: 1
  v1/services:
    - metadata: {name: prometheus-adapter, namespace: prometheus}
      spec:
        clusterIP: 10.96.0.9
        selector: {app.kubernetes.io/name: prometheus-adapter}
        ports: [{name: https, port: 443, targetPort: https}]
    - metadata: {name: kube-prometheus-stack-prometheus, namespace: prometheus}
      spec:
        clusterIP: 10.96.0.8
        selector: {app.kubernetes.io/name: prometheus, operator.prometheus.io/name: kube-prometheus-stack-prometheus}
        ports: [{name: http-web, port: 9090, targetPort: 9090}]
    - metadata: {name: prometheus-operated, namespace: prometheus, labels: {operated-prometheus: "true"}}
      spec:
        clusterIP: None
        selector: {app.kubernetes.io/name: prometheus}
        ports: [{name: http-web, port: 9090, targetPort: http-web}]
    - metadata: {name: kueue-webhook-service, namespace: kueue-system}
      spec:
        clusterIP: 10.96.0.17
        selector: {app.kubernetes.io/name: kueue, control-plane: controller-manager}
        ports: [{port: 443, targetPort: 9443}]
  apiregistration.k8s.io/v1/apiservices:
    - metadata: {name: v1beta1.custom.metrics.k8s.io}
      spec: {service: {namespace: prometheus, name: prometheus-adapter}}
  admissionregistration.k8s.io/v1/validatingwebhookconfigurations:
    - metadata: {name: kueue-validating-webhook-configuration}
      webhooks:
        - name: vraycluster.kb.io
          clientConfig: {service: {namespace: kueue-system, name: kueue-webhook-service}}
          rules: [{apiGroups: [ray.io], resources: [rayclusters], operations: [CREATE, UPDATE]}]
