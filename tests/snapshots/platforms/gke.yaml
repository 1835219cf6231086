# A reconstruction from published evidence and charts' defaults. No cluster was read.
snapshotVersion: 1
reconstruction:
  of: Google Kubernetes Engine 1.37, with the add-ons that its submission links to
  sources:
    - cncf/k8s-ai-conformance, v1.37/gke/README.md and PRODUCT.yaml
    - GoogleCloudPlatform/k8s-stackdriver, custom-metrics-stackdriver-adapter/deploy/production/
    - ray-project/kuberay, the chart kuberay-operator
  assumed:
    - The certified cluster had only the DRA driver and Kueue. GKE's Gateway controller, its managed exporter, the Stackdriver adapter and KubeRay are added.
    - The names of the GatewayClasses and of the node group.
    - Addresses, UUIDs, generated names, and versions that the sources do not give.
context: gke_example_us-central1_ai-conformance-cluster
server: https://203.0.113.10
kubernetes: v1.37.0-gke.3503000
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
  gateway.networking.k8s.io/v1:
    namespaced: {gateways: Gateway, httproutes: HTTPRoute}
    cluster: {gatewayclasses: GatewayClass}
  kueue.x-k8s.io/v1beta2:
    namespaced: {workloads: Workload, localqueues: LocalQueue}
    cluster: {clusterqueues: ClusterQueue, resourceflavors: ResourceFlavor}
  kueue.x-k8s.io/v1beta1:
    namespaced: {workloads: Workload, localqueues: LocalQueue}
    cluster: {clusterqueues: ClusterQueue, resourceflavors: ResourceFlavor}
  monitoring.googleapis.com/v1: {namespaced: {podmonitorings: PodMonitoring}}
  custom.metrics.k8s.io/v1beta2: {}
  custom.metrics.k8s.io/v1beta1: {}
  external.metrics.k8s.io/v1beta1: {}
  ray.io/v1: {namespaced: {rayclusters: RayCluster, rayjobs: RayJob}}

permissions:
  - {verb: "*", group: "*", resource: "*", allowed: true}

objects:
  v1/nodes:
    - metadata:
        name: gke-ai-conformance-c-dra-autoscaling--8b2d4e61-n5tz
        labels:
          kubernetes.io/hostname: gke-ai-conformance-c-dra-autoscaling--8b2d4e61-n5tz
          kubernetes.io/os: linux
          cloud.google.com/gke-nodepool: dra-autoscaling-pool
          cloud.google.com/gke-accelerator: nvidia-l4
          cloud.google.com/gke-nvidia-gpu-dra-driver: "true"
          gke-no-default-nvidia-gpu-device-plugin: "true"
          nvidia.com/gpu.present: "true"
      spec:
        providerID: gce://example/us-central1-a/gke-ai-conformance-c-dra-autoscaling--8b2d4e61-n5tz
        taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]
      status:
        capacity: {cpu: "4", memory: 16Gi}
        allocatable: {cpu: "4", memory: 16Gi}
        conditions: &ready [{type: Ready, status: "True"}]
        addresses: [{type: InternalIP, address: 10.128.0.12}]
        nodeInfo: {osImage: Container-Optimized OS from Google, containerRuntimeVersion: "containerd://2.2.1"}
    - metadata:
        name: gke-ai-conformance-clust-default-pool-3f1c9a2e-k7wq
        labels:
          kubernetes.io/hostname: gke-ai-conformance-clust-default-pool-3f1c9a2e-k7wq
          kubernetes.io/os: linux
          cloud.google.com/gke-nodepool: default-pool
      spec: {}
      status:
        capacity: {cpu: "4", memory: 16Gi}
        allocatable: {cpu: "4", memory: 16Gi}
        conditions: *ready
        addresses: [{type: InternalIP, address: 10.128.0.9}]
        nodeInfo: {osImage: Container-Optimized OS from Google, containerRuntimeVersion: "containerd://2.2.1"}
  node.k8s.io/v1/runtimeclasses:
    - {metadata: {name: gvisor}, handler: gvisor}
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
    - metadata: {name: gke-ai-conformance-c-dra-autoscaling--8b2d4e61-n5tz-gpu.nvidia.com}
      spec:
        driver: gpu.nvidia.com
        nodeName: gke-ai-conformance-c-dra-autoscaling--8b2d4e61-n5tz
        pool: {name: gke-ai-conformance-c-dra-autoscaling--8b2d4e61-n5tz, generation: 1, resourceSliceCount: 1}
        devices:
          - name: gpu-0
            attributes:
              type: {string: gpu}
              uuid: {string: GPU-00000000-0000-0000-0000-000000000000}
              productName: {string: NVIDIA L4}
              driverVersion: {version: 580.178.4}
              cudaDriverVersion: {version: 13.0.0}
  v1/pods:
    - metadata:
        name: dcgm-exporter-5nxjc
        namespace: gke-managed-system
        labels: {app.kubernetes.io/name: gke-managed-dcgm-exporter}
      spec:
        nodeName: gke-ai-conformance-c-dra-autoscaling--8b2d4e61-n5tz
        containers:
          - {name: dcgm-exporter, ports: [{name: metrics, containerPort: 9400}]}
      status: {phase: Running, podIP: 10.244.1.11, conditions: *ready}
    - metadata:
        name: kuberay-operator-58f6d5cd74-x8trg
        namespace: ray-system
        labels: {app.kubernetes.io/name: kuberay-operator, app.kubernetes.io/component: kuberay-operator}
      spec: {nodeName: gke-ai-conformance-clust-default-pool-3f1c9a2e-k7wq, containers: [{name: kuberay-operator}]}
      status: {phase: Running, podIP: 10.244.1.12, conditions: *ready}
  gateway.networking.k8s.io/v1/gatewayclasses:
    - metadata: {name: gke-l7-global-external-managed}
      spec: {controllerName: networking.gke.io/gateway}
      status: &accepted {conditions: [{type: Accepted, status: "True"}]}
    - metadata: {name: gke-l7-gxlb}
      spec: {controllerName: networking.gke.io/gateway}
      status: *accepted
    - metadata: {name: gke-l7-regional-external-managed}
      spec: {controllerName: networking.gke.io/gateway}
      status: *accepted
    - metadata: {name: gke-l7-rilb}
      spec: {controllerName: networking.gke.io/gateway}
      status: *accepted
    - metadata: {name: gke-persistent-regional-external-managed}
      spec: {controllerName: networking.gke.io/persistent-ip-controller}
      status: *accepted
    - metadata: {name: gke-persistent-regional-internal-managed}
      spec: {controllerName: networking.gke.io/persistent-ip-controller}
      status: *accepted
  apiregistration.k8s.io/v1/apiservices:
    - metadata: {name: v1beta2.custom.metrics.k8s.io}
      spec: {service: {namespace: custom-metrics, name: custom-metrics-stackdriver-adapter}}
    - metadata: {name: v1beta1.custom.metrics.k8s.io}
      spec: {service: {namespace: custom-metrics, name: custom-metrics-stackdriver-adapter}}
    - metadata: {name: v1beta1.external.metrics.k8s.io}
      spec: {service: {namespace: custom-metrics, name: custom-metrics-stackdriver-adapter}}
  v1/services:
    - metadata: {name: kueue-webhook-service, namespace: kueue-system}
      spec:
        clusterIP: 10.96.0.13
        selector: {app.kubernetes.io/name: kueue, control-plane: controller-manager}
        ports: [{port: 443, targetPort: 9443}]
  admissionregistration.k8s.io/v1/validatingwebhookconfigurations:
    - metadata: {name: kueue-validating-webhook-configuration}
      webhooks:
        - name: vraycluster.kb.io
          clientConfig: {service: {namespace: kueue-system, name: kueue-webhook-service}}
          rules: [{apiGroups: [ray.io], resources: [rayclusters], operations: [CREATE, UPDATE]}]
  v1/configmaps:
    - metadata:
        name: cluster-autoscaler-status
        namespace: kube-system
        annotations: {cluster-autoscaler.kubernetes.io/last-updated: 2026-10-26 23:42:09.512339051 +0000 UTC}
      data:
        status: |
          autoscalerStatus: Running
          nodeGroups:
          - name: https://www.googleapis.com/compute/v1/projects/example/zones/us-central1-a/instanceGroups/gke-dra-grp
            health:
              status: Healthy
              cloudProviderTarget: 1
              minSize: 1
              maxSize: 2
