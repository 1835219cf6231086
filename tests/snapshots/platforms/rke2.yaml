# A reconstruction from published evidence and charts' defaults. No cluster was read.
snapshotVersion: 1
reconstruction:
  of: RKE2 1.37, set up as its conformance guide says
  sources:
    - cncf/k8s-ai-conformance, v1.37/rke2/PRODUCT.yaml
    - rancher/rke2-docs, reference/ai_conformance.md and add-ons/gpu_operators.md
    - rancher/rke2-charts, packages/rke2-traefik
    - prometheus-community/helm-charts, the charts kube-prometheus-stack and prometheus-adapter
  assumed:
    - The guide scales on a custom metric, and does not say which adapter serves it. Here it is prometheus-adapter.
    - The GPU model, and the GPU Operator's values, which are those of the guide's newest recipe.
    - Addresses, UUIDs, generated names, and versions that the sources do not give.
context: default
server: https://127.0.0.1:6443
kubernetes: v1.37.1+rke2r1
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
  gateway.networking.k8s.io/v1:
    namespaced: {gateways: Gateway, httproutes: HTTPRoute}
    cluster: {gatewayclasses: GatewayClass}
  scheduling.volcano.sh/v1beta1: {namespaced: {podgroups: PodGroup}, cluster: {queues: Queue}}
  batch.volcano.sh/v1alpha1: {namespaced: {jobs: Job}}
  monitoring.coreos.com/v1:
    namespaced: {podmonitors: PodMonitor, servicemonitors: ServiceMonitor, prometheuses: Prometheus}
  monitoring.coreos.com/v1alpha1: {namespaced: {prometheusagents: PrometheusAgent}}
  custom.metrics.k8s.io/v1beta1: {}
  kubeflow.org/v1: {namespaced: {pytorchjobs: PyTorchJob, tfjobs: TFJob}}

permissions:
  - {verb: "*", group: "*", resource: "*", allowed: true}
  - {user: &prometheus-stack-kube-prom-prometheus "system:serviceaccount:monitoring:prometheus-stack-kube-prom-prometheus", verb: "*", resource: pods, allowed: true}
  - {user: *prometheus-stack-kube-prom-prometheus, verb: "*", resource: services, allowed: true}
  - {user: *prometheus-stack-kube-prom-prometheus, verb: "*", resource: endpoints, allowed: true}
  - {user: *prometheus-stack-kube-prom-prometheus, verb: "*", group: discovery.k8s.io, resource: endpointslices, allowed: true}

objects:
  v1/nodes:
    - metadata:
        name: rke2-agent-1
        labels:
          kubernetes.io/hostname: rke2-agent-1
          kubernetes.io/os: linux
          node.kubernetes.io/instance-type: rke2
          nvidia.com/gpu.present: "true"
          nvidia.com/gpu.product: Tesla-T4
          nvidia.com/gpu.count: "2"
          nvidia.com/gpu.replicas: "1"
          nvidia.com/gpu.sharing-strategy: none
          nvidia.com/cuda.driver-version.full: 580.178.04
          nvidia.com/cuda.runtime-version.full: "13.0"
      spec: {}
      status:
        capacity: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "2"}
        allocatable: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "2"}
        conditions: &ready [{type: Ready, status: "True"}]
        addresses: [{type: InternalIP, address: 10.0.0.5}]
        nodeInfo: {osImage: SUSE Linux Enterprise Server 15 SP7, containerRuntimeVersion: "containerd://2.2.1-k3s1"}
    - metadata:
        name: rke2-server-1
        labels:
          kubernetes.io/hostname: rke2-server-1
          kubernetes.io/os: linux
          node-role.kubernetes.io/control-plane: "true"
          node.kubernetes.io/instance-type: rke2
      spec: {}
      status:
        capacity: {cpu: "4", memory: 16Gi}
        allocatable: {cpu: "4", memory: 16Gi}
        conditions: *ready
        addresses: [{type: InternalIP, address: 10.0.0.4}]
        nodeInfo: {osImage: SUSE Linux Enterprise Server 15 SP7, containerRuntimeVersion: "containerd://2.2.1-k3s1"}
  node.k8s.io/v1/runtimeclasses:
    - {metadata: {name: nvidia}, handler: nvidia}
    - {metadata: {name: nvidia-cdi}, handler: nvidia-cdi}
    - {metadata: {name: nvidia-legacy}, handler: nvidia-legacy}
  nvidia.com/v1/clusterpolicies:
    - metadata: {name: cluster-policy}
      spec:
        cdi: {enabled: true}
        toolkit: {enabled: true, env: [{name: CONTAINERD_SOCKET, value: /run/k3s/containerd/containerd.sock}]}
  v1/pods:
    - metadata:
        name: prometheus-adapter-7d88565499-vjkzd
        namespace: monitoring
        labels: {app.kubernetes.io/name: prometheus-adapter}
      spec:
        nodeName: rke2-server-1
        containers:
          - name: prometheus-adapter
            args: ["--prometheus-url=http://prometheus-operated.monitoring.svc:9090"]
      status: {phase: Running, podIP: 10.244.1.9, conditions: *ready}
    - metadata: {name: nvidia-dcgm-exporter-gbtzd, namespace: gpu-operator, labels: {app: nvidia-dcgm-exporter}}
      spec:
        nodeName: rke2-agent-1
        containers:
          - {name: nvidia-dcgm-exporter, ports: [{name: metrics, containerPort: 9400}]}
      status: {phase: Running, podIP: 10.244.1.11, conditions: *ready}
    - metadata:
        name: prometheus-prometheus-stack-kube-prom-prometheus-0
        namespace: monitoring
        labels:
          app.kubernetes.io/name: prometheus
          operator.prometheus.io/name: prometheus-stack-kube-prom-prometheus
          operator.prometheus.io/shard: "0"
      spec: {nodeName: rke2-server-1, containers: [{name: prometheus, ports: [{name: http-web, containerPort: 9090}]}]}
      status: {phase: Running, podIP: 10.244.1.13, conditions: *ready}
    - metadata:
        name: prometheus-stack-kube-prom-operator-7545cddfdd-wv67p
        namespace: monitoring
        labels:
          app.kubernetes.io/name: kube-prometheus-stack-prometheus-operator
          app.kubernetes.io/component: prometheus-operator
      spec: {nodeName: rke2-server-1, containers: [{name: kube-prometheus-stack}]}
      status: {phase: Running, podIP: 10.244.1.14, conditions: *ready}
    - metadata:
        name: training-operator-64c768746c-w8b6d
        namespace: kubeflow
        labels: {control-plane: kubeflow-training-operator}
      spec: {nodeName: rke2-server-1, containers: [{name: training-operator}]}
      status: {phase: Running, podIP: 10.244.1.16, conditions: *ready}
  gateway.networking.k8s.io/v1/gatewayclasses:
    - metadata: {name: traefik}
      spec: {controllerName: traefik.io/gateway-controller}
      status: &accepted {conditions: [{type: Accepted, status: "True"}]}
  v1/services:
    - metadata: {name: prometheus-adapter, namespace: monitoring}
      spec:
        clusterIP: 10.96.0.9
        selector: {app.kubernetes.io/name: prometheus-adapter}
        ports: [{name: https, port: 443, targetPort: https}]
    - metadata:
        name: rke2-traefik
        namespace: kube-system
        labels: {app.kubernetes.io/name: rke2-traefik, app.kubernetes.io/instance: rke2-traefik-kube-system}
      spec:
        type: ClusterIP
        clusterIP: 10.96.0.12
        selector: {app.kubernetes.io/name: rke2-traefik, app.kubernetes.io/instance: rke2-traefik-kube-system}
        ports: [{name: web, port: 80, targetPort: web}, {name: websecure, port: 443, targetPort: websecure}]
    - metadata: {name: prometheus-operated, namespace: monitoring, labels: {operated-prometheus: "true"}}
      spec:
        clusterIP: None
        selector: {app.kubernetes.io/name: prometheus}
        ports: [{name: http-web, port: 9090, targetPort: http-web}]
    - metadata: {name: training-operator, namespace: kubeflow}
      spec:
        clusterIP: 10.96.0.17
        selector: {control-plane: kubeflow-training-operator}
        ports: [{port: 443, targetPort: 9443}]
  discovery.k8s.io/v1/endpointslices:
    - metadata: {name: rke2-traefik-h7x2p, namespace: kube-system, labels: {kubernetes.io/service-name: rke2-traefik}}
      ports: [{name: web, port: 8000}, {name: websecure, port: 8443}]
      endpoints: [{conditions: {ready: true}}]
  gateway.networking.k8s.io/v1/gateways:
    - metadata: {name: rke2-traefik-gateway, namespace: kube-system}
      spec: {gatewayClassName: traefik, listeners: [{name: web, protocol: HTTP, port: 8000}]}
      status: {conditions: [{type: Accepted, status: "True"}, {type: Programmed, status: "True"}]}
  monitoring.coreos.com/v1/prometheuses:
    - metadata: {name: prometheus-stack-kube-prom-prometheus, namespace: monitoring}
      spec:
        serviceAccountName: prometheus-stack-kube-prom-prometheus
        podMonitorSelector: {matchLabels: {release: prometheus-stack}}
        podMonitorNamespaceSelector: {}
        serviceMonitorSelector: {matchLabels: {release: prometheus-stack}}
        serviceMonitorNamespaceSelector: {}
        listenLocal: false
        routePrefix: /
        shards: 1
  apiregistration.k8s.io/v1/apiservices:
    - metadata: {name: v1beta1.custom.metrics.k8s.io}
      spec: {service: {namespace: monitoring, name: prometheus-adapter}}
  admissionregistration.k8s.io/v1/validatingwebhookconfigurations:
    - metadata: {name: validator.training-operator.kubeflow.org}
      webhooks:
        - name: validator.pytorchjob.training-operator.kubeflow.org
          clientConfig: {service: {namespace: kubeflow, name: training-operator}}
          rules: [{apiGroups: [kubeflow.org], resources: [pytorchjobs], operations: [CREATE, UPDATE]}]
