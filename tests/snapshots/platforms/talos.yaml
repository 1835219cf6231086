# A reconstruction from published evidence and charts' defaults. No cluster was read.
snapshotVersion: 1
reconstruction:
  of: Talos Linux 1.14 (Kubernetes 1.37) on a DGX Spark, as certified
  sources:
    - cncf/k8s-ai-conformance, v1.37/talos/README.md and PRODUCT.yaml
    - traefik/traefik-helm-chart
    - ray-project/kuberay, the chart kuberay-operator
  assumed:
    - It has only what the README installs, so no exporter, monitoring system or metrics adapter.
    - Addresses, UUIDs, generated names, and versions that the sources do not give.
context: example-ai-conformance
server: https://example.kubernetes.omni.siderolabs.io
kubernetes: v1.37.0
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
  ray.io/v1: {namespaced: {rayclusters: RayCluster, rayjobs: RayJob}}

permissions:
  - {verb: "*", group: "*", resource: "*", allowed: true}

objects:
  v1/nodes:
    - metadata:
        name: talos-c2m-9xa
        labels: {kubernetes.io/hostname: talos-c2m-9xa, kubernetes.io/os: linux, kubernetes.io/arch: arm64}
      spec: {taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]}
      status:
        capacity: {cpu: "4", memory: 16Gi}
        allocatable: {cpu: "4", memory: 16Gi}
        conditions: &ready [{type: Ready, status: "True"}]
        addresses: [{type: InternalIP, address: 192.168.1.20}]
        nodeInfo: {osImage: Talos (v1.14.1), containerRuntimeVersion: "containerd://2.2.1"}
    - metadata:
        name: talos-w7k-3qd
        labels: {kubernetes.io/hostname: talos-w7k-3qd, kubernetes.io/os: linux, kubernetes.io/arch: arm64}
      spec: {}
      status:
        capacity: {cpu: "4", memory: 16Gi}
        allocatable: {cpu: "4", memory: 16Gi}
        conditions: *ready
        addresses: [{type: InternalIP, address: 192.168.1.21}]
        nodeInfo: {osImage: Talos (v1.14.1), containerRuntimeVersion: "containerd://2.2.1"}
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
    - metadata: {name: talos-w7k-3qd-gpu.nvidia.com}
      spec:
        driver: gpu.nvidia.com
        nodeName: talos-w7k-3qd
        pool: {name: talos-w7k-3qd, generation: 1, resourceSliceCount: 1}
        devices:
          - name: gpu-0
            attributes:
              type: {string: gpu}
              uuid: {string: GPU-00000000-0000-0000-0000-000000000000}
              productName: {string: NVIDIA GB10}
              driverVersion: {version: 580.178.4}
              cudaDriverVersion: {version: 13.0.0}
    - metadata: {name: talos-w7k-3qd-compute-domain.nvidia.com}
      spec:
        driver: compute-domain.nvidia.com
        nodeName: talos-w7k-3qd
        pool: {name: talos-w7k-3qd, generation: 1, resourceSliceCount: 1}
        devices:
          - {name: channel-0, attributes: {type: {string: channel}}}
          - {name: daemon-0, attributes: {type: {string: daemon}}}
  gateway.networking.k8s.io/v1/gatewayclasses:
    - metadata: {name: traefik}
      spec: {controllerName: traefik.io/gateway-controller}
      status: &accepted {conditions: [{type: Accepted, status: "True"}]}
  v1/services:
    - metadata:
        name: traefik
        namespace: traefik
        labels: {app.kubernetes.io/name: traefik, app.kubernetes.io/instance: traefik-traefik}
      spec:
        type: LoadBalancer
        clusterIP: 10.96.0.11
        selector: {app.kubernetes.io/name: traefik, app.kubernetes.io/instance: traefik-traefik}
        ports: [{name: web, port: 80, targetPort: web}, {name: websecure, port: 443, targetPort: websecure}]
    - metadata: {name: kueue-webhook-service, namespace: kueue-system}
      spec:
        clusterIP: 10.96.0.13
        selector: {app.kubernetes.io/name: kueue, control-plane: controller-manager}
        ports: [{port: 443, targetPort: 9443}]
  discovery.k8s.io/v1/endpointslices:
    - metadata: {name: traefik-h7x2p, namespace: traefik, labels: {kubernetes.io/service-name: traefik}}
      ports: [{name: web, port: 8000}, {name: websecure, port: 8443}]
      endpoints: [{conditions: {ready: true}}]
  gateway.networking.k8s.io/v1/gateways:
    - metadata: {name: traefik-gateway, namespace: traefik}
      spec: {gatewayClassName: traefik, listeners: [{name: web, protocol: HTTP, port: 8000}]}
      status: {conditions: [{type: Accepted, status: "True"}, {type: Programmed, status: "True"}]}
  v1/pods:
    - metadata:
        name: kuberay-operator-58f6d5cd74-x8trg
        namespace: kube-system
        labels: {app.kubernetes.io/name: kuberay-operator, app.kubernetes.io/component: kuberay-operator}
      spec: {nodeName: talos-w7k-3qd, containers: [{name: kuberay-operator}]}
      status: {phase: Running, podIP: 10.244.1.12, conditions: *ready}
  admissionregistration.k8s.io/v1/validatingwebhookconfigurations:
    - metadata: {name: kueue-validating-webhook-configuration}
      webhooks:
        - name: vraycluster.kb.io
          clientConfig: {service: {namespace: kueue-system, name: kueue-webhook-service}}
          rules: [{apiGroups: [ray.io], resources: [rayclusters], operations: [CREATE, UPDATE]}]
