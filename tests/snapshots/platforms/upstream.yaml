# A reconstruction from published evidence and charts' defaults. No cluster was read.
snapshotVersion: 1
reconstruction:
  of: the upstream suite's reference stack, on kind with two T4 GPUs
  sources:
    - kubernetes-sigs/ai-conformance, test/e2e/run-e2e-gcp.sh and test/e2e/setup.d/
    - prometheus-community/helm-charts, the charts kube-prometheus-stack and prometheus-adapter
    - kubeflow/trainer, the chart kubeflow-trainer
  assumed:
    - Addresses, UUIDs, generated names, and versions that the sources do not give.
context: kind-ai-conformance-cluster
server: https://127.0.0.1:41527
kubernetes: v1.35.0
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
  gateway.networking.k8s.io/v1:
    namespaced: {gateways: Gateway, httproutes: HTTPRoute}
    cluster: {gatewayclasses: GatewayClass}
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
  trainer.kubeflow.org/v1alpha1: {namespaced: {trainjobs: TrainJob, trainingruntimes: TrainingRuntime}}
  jobset.x-k8s.io/v1alpha2: {namespaced: {jobsets: JobSet}}

permissions:
  - {verb: "*", group: "*", resource: "*", allowed: true}
  - {user: &kube-prometheus-stack-prometheus "system:serviceaccount:monitoring:kube-prometheus-stack-prometheus", verb: "*", resource: pods, allowed: true}
  - {user: *kube-prometheus-stack-prometheus, verb: "*", resource: services, allowed: true}
  - {user: *kube-prometheus-stack-prometheus, verb: "*", resource: endpoints, allowed: true}
  - {user: *kube-prometheus-stack-prometheus, verb: "*", group: discovery.k8s.io, resource: endpointslices, allowed: true}

objects:
  v1/nodes:
    - metadata:
        name: ai-conformance-cluster-control-plane
        labels:
          kubernetes.io/hostname: ai-conformance-cluster-control-plane
          kubernetes.io/os: linux
          nvidia.com/gpu.present: "true"
          feature.node.kubernetes.io/pci-10de.present: "true"
      spec: {taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]}
      status:
        capacity: {cpu: "4", memory: 16Gi}
        allocatable: {cpu: "4", memory: 16Gi}
        conditions: &ready [{type: Ready, status: "True"}]
        addresses: [{type: InternalIP, address: 172.18.0.2}]
        nodeInfo: {osImage: Debian GNU/Linux 12 (bookworm), containerRuntimeVersion: "containerd://2.2.1"}
    - metadata:
        name: ai-conformance-cluster-worker
        labels:
          kubernetes.io/hostname: ai-conformance-cluster-worker
          kubernetes.io/os: linux
          nvidia.com/gpu.present: "true"
          feature.node.kubernetes.io/pci-10de.present: "true"
      spec: {}
      status:
        capacity: {cpu: "4", memory: 16Gi}
        allocatable: {cpu: "4", memory: 16Gi}
        conditions: *ready
        addresses: [{type: InternalIP, address: 172.18.0.3}]
        nodeInfo: {osImage: Debian GNU/Linux 12 (bookworm), containerRuntimeVersion: "containerd://2.2.1"}
  node.k8s.io/v1/runtimeclasses:
    - {metadata: {name: gvisor}, handler: runsc}
    - {metadata: {name: nvidia}, handler: nvidia}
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
    - metadata: {name: ai-conformance-cluster-worker-gpu.nvidia.com}
      spec:
        driver: gpu.nvidia.com
        nodeName: ai-conformance-cluster-worker
        pool: {name: ai-conformance-cluster-worker, generation: 1, resourceSliceCount: 1}
        devices:
          - name: gpu-0
            attributes:
              type: {string: gpu}
              uuid: {string: GPU-00000000-0000-0000-0000-000000000000}
              productName: {string: Tesla T4}
              driverVersion: {version: 580.178.4}
              cudaDriverVersion: {version: 13.0.0}
          - name: gpu-1
            attributes:
              type: {string: gpu}
              uuid: {string: GPU-00000000-0000-0000-0000-000000000001}
              productName: {string: Tesla T4}
              driverVersion: {version: 580.178.4}
              cudaDriverVersion: {version: 13.0.0}
    - metadata: {name: ai-conformance-cluster-worker-compute-domain.nvidia.com}
      spec:
        driver: compute-domain.nvidia.com
        nodeName: ai-conformance-cluster-worker
        pool: {name: ai-conformance-cluster-worker, generation: 1, resourceSliceCount: 1}
        devices:
          - {name: channel-0, attributes: {type: {string: channel}}}
          - {name: daemon-0, attributes: {type: {string: daemon}}}
  v1/pods:
    - metadata:
        name: prometheus-adapter-7d88565499-vjkzd
        namespace: monitoring
        labels: {app.kubernetes.io/name: prometheus-adapter}
      spec:
        nodeName: ai-conformance-cluster-worker
        containers:
          - name: prometheus-adapter
            args: ["--prometheus-url=http://prometheus-operated.monitoring.svc:9090"]
      status: {phase: Running, podIP: 10.244.1.9, conditions: *ready}
    - metadata: {name: dcgm-exporter-5nxjc, namespace: dcgm-exporter, labels: {app.kubernetes.io/name: dcgm-exporter}}
      spec:
        nodeName: ai-conformance-cluster-worker
        containers:
          - {name: exporter, ports: [{name: metrics, containerPort: 9400}]}
      status: {phase: Running, podIP: 10.244.1.11, conditions: *ready}
    - metadata:
        name: prometheus-kube-prometheus-stack-prometheus-0
        namespace: monitoring
        labels:
          app.kubernetes.io/name: prometheus
          operator.prometheus.io/name: kube-prometheus-stack-prometheus
          operator.prometheus.io/shard: "0"
      spec:
        nodeName: ai-conformance-cluster-worker
        containers:
          - {name: prometheus, ports: [{name: http-web, containerPort: 9090}]}
      status: {phase: Running, podIP: 10.244.1.12, conditions: *ready}
    - metadata:
        name: kube-prometheus-stack-operator-7545cddfdd-wv67p
        namespace: monitoring
        labels:
          app.kubernetes.io/name: kube-prometheus-stack-prometheus-operator
          app.kubernetes.io/component: prometheus-operator
      spec: {nodeName: ai-conformance-cluster-worker, containers: [{name: kube-prometheus-stack}]}
      status: {phase: Running, podIP: 10.244.1.13, conditions: *ready}
    - metadata:
        name: kubeflow-trainer-controller-manager-6b49d7c8f5-x2k4q
        namespace: kubeflow-system
        labels: {app.kubernetes.io/name: kubeflow-trainer, app.kubernetes.io/component: manager}
      spec: {nodeName: ai-conformance-cluster-worker, containers: [{name: manager}]}
      status: {phase: Running, podIP: 10.244.1.15, conditions: *ready}
  gateway.networking.k8s.io/v1/gatewayclasses:
    - metadata: {name: agentgateway}
      spec: {controllerName: agentgateway.dev/agentgateway}
      status: &accepted {conditions: [{type: Accepted, status: "True"}]}
    - metadata: {name: agentgateway-clusterip}
      spec: {controllerName: agentgateway.dev/agentgateway}
      status: *accepted
  monitoring.coreos.com/v1/prometheuses:
    - metadata: {name: kube-prometheus-stack-prometheus, namespace: monitoring}
      spec:
        serviceAccountName: kube-prometheus-stack-prometheus
        podMonitorSelector: {matchLabels: {release: kube-prometheus-stack}}
        podMonitorNamespaceSelector: {}
        serviceMonitorSelector: {matchLabels: {release: kube-prometheus-stack}}
        serviceMonitorNamespaceSelector: {}
        listenLocal: false
        routePrefix: /
        shards: 1
  v1/services:
    - metadata: {name: prometheus-adapter, namespace: monitoring}
      spec:
        clusterIP: 10.96.0.9
        selector: {app.kubernetes.io/name: prometheus-adapter}
        ports: [{name: https, port: 443, targetPort: https}]
    - metadata: {name: prometheus-operated, namespace: monitoring, labels: {operated-prometheus: "true"}}
      spec:
        clusterIP: None
        selector: {app.kubernetes.io/name: prometheus}
        ports: [{name: http-web, port: 9090, targetPort: http-web}]
    - metadata: {name: kubeflow-trainer-controller-manager, namespace: kubeflow-system}
      spec:
        clusterIP: 10.96.0.16
        selector: {app.kubernetes.io/name: kubeflow-trainer, app.kubernetes.io/component: manager}
        ports: [{port: 443, targetPort: 9443}]
    - metadata: {name: kueue-webhook-service, namespace: kueue-system}
      spec:
        clusterIP: 10.96.0.17
        selector: {app.kubernetes.io/name: kueue, control-plane: controller-manager}
        ports: [{port: 443, targetPort: 9443}]
  apiregistration.k8s.io/v1/apiservices:
    - metadata: {name: v1beta1.custom.metrics.k8s.io}
      spec: {service: {namespace: monitoring, name: prometheus-adapter}}
  admissionregistration.k8s.io/v1/validatingwebhookconfigurations:
    - metadata: {name: validator.trainer.kubeflow.org}
      webhooks:
        - name: validator.trainjob.trainer.kubeflow.org
          clientConfig: {service: {namespace: kubeflow-system, name: kubeflow-trainer-controller-manager}}
          rules: [{apiGroups: [trainer.kubeflow.org], resources: [trainjobs], operations: [CREATE, UPDATE]}]
    - metadata: {name: kueue-validating-webhook-configuration}
      webhooks:
        - name: vtrainjob.kb.io
          clientConfig: {service: {namespace: kueue-system, name: kueue-webhook-service}}
          rules: [{apiGroups: [trainer.kubeflow.org], resources: [trainjobs], operations: [CREATE, UPDATE]}]
