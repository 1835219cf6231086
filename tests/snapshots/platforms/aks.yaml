# A reconstruction from published evidence and charts' defaults. No cluster was read.
snapshotVersion: 1
reconstruction:
  of: Azure Kubernetes Service 1.36, with the add-ons that its submission links to
  sources:
    - cncf/k8s-ai-conformance, v1.36/aks/PRODUCT.yaml
    - MicrosoftDocs/azure-aks-docs, the pages on managed GPU nodes, the Istio Gateway API, KEDA and Kueue
    - kaito-project/kaito, the chart workspace
  assumed:
    - The submission has only links, so this is a cluster on which each was followed.
    - The managed GPU pool is scaled by Cluster Autoscaler, and KAITO has its chart's labels and namespace.
    - Addresses, UUIDs, generated names, and versions that the sources do not give.
context: ai-conformance
server: https://ai-conformance-dns-k3j9x2ab.hcp.eastus.azmk8s.io:443
kubernetes: v1.36.1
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
  azmonitoring.coreos.com/v1: {namespaced: {podmonitors: PodMonitor, servicemonitors: ServiceMonitor}}
  keda.sh/v1alpha1: {namespaced: {scaledobjects: ScaledObject}}
  external.metrics.k8s.io/v1beta1: {}
  kaito.sh/v1beta1: {namespaced: {workspaces: Workspace}}

permissions:
  - {verb: "*", group: "*", resource: "*", allowed: true}

objects:
  v1/nodes:
    - metadata:
        name: aks-gpunp-31415926-vmss000000
        labels:
          kubernetes.io/hostname: aks-gpunp-31415926-vmss000000
          kubernetes.io/os: linux
          kubernetes.azure.com/agentpool: gpunp
          kubernetes.azure.com/accelerator: nvidia
          kubernetes.azure.com/dcgm-exporter: enabled
          node.kubernetes.io/instance-type: Standard_NC4as_T4_v3
      spec: {taints: [{key: sku, value: gpu, effect: NoSchedule}]}
      status:
        capacity: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
        allocatable: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
        conditions: &ready [{type: Ready, status: "True"}]
        addresses: [{type: InternalIP, address: 10.224.0.5}]
        nodeInfo: {osImage: Ubuntu 24.04.3 LTS, containerRuntimeVersion: "containerd://2.2.1"}
    - metadata:
        name: aks-nodepool1-27182818-vmss000000
        labels:
          kubernetes.io/hostname: aks-nodepool1-27182818-vmss000000
          kubernetes.io/os: linux
          kubernetes.azure.com/agentpool: nodepool1
      spec: {}
      status:
        capacity: {cpu: "4", memory: 16Gi}
        allocatable: {cpu: "4", memory: 16Gi}
        conditions: *ready
        addresses: [{type: InternalIP, address: 10.224.0.4}]
        nodeInfo: {osImage: Ubuntu 24.04.3 LTS, containerRuntimeVersion: "containerd://2.2.1"}
  node.k8s.io/v1/runtimeclasses:
    - {metadata: {name: kata-vm-isolation}, handler: kata}
    - {metadata: {name: runc}, handler: runc}
  gateway.networking.k8s.io/v1/gatewayclasses:
    - metadata: {name: istio}
      spec: {controllerName: istio.io/gateway-controller}
      status: &accepted {conditions: [{type: Accepted, status: "True"}]}
    - metadata: {name: istio-remote}
      spec: {controllerName: istio.io/unmanaged-gateway}
      status: *accepted
  apiregistration.k8s.io/v1/apiservices:
    - metadata: {name: v1beta1.external.metrics.k8s.io}
      spec: {service: {namespace: kube-system, name: keda-operator-metrics-apiserver}}
  v1/pods:
    - metadata:
        name: kaito-workspace-7d9c6b5f48-m4v8r
        namespace: kaito-workspace
        labels: {app.kubernetes.io/name: workspace, app.kubernetes.io/instance: kaito-workspace}
      spec: {nodeName: aks-nodepool1-27182818-vmss000000, containers: [{name: workspace}]}
      status: {phase: Running, podIP: 10.244.1.11, conditions: *ready}
  v1/services:
    - metadata: {name: workspace, namespace: kaito-workspace}
      spec:
        clusterIP: 10.96.0.12
        selector: {app.kubernetes.io/name: workspace, app.kubernetes.io/instance: kaito-workspace}
        ports: [{port: 9443}]
  admissionregistration.k8s.io/v1/validatingwebhookconfigurations:
    - metadata: {name: validation.workspace.kaito.sh}
      webhooks:
        - name: validation.workspace.kaito.sh
          clientConfig: {service: {namespace: kaito-workspace, name: workspace}}
          rules: [{apiGroups: [kaito.sh], resources: [workspaces], operations: [CREATE, UPDATE]}]
  v1/configmaps:
    - metadata:
        name: cluster-autoscaler-status
        namespace: kube-system
        annotations: {cluster-autoscaler.kubernetes.io/last-updated: 2026-10-26 23:42:09.512339051 +0000 UTC}
      data:
        status: |
          autoscalerStatus: Running
          nodeGroups:
          - name: aks-gpunp-31415926-vmss
            health:
              status: Healthy
              cloudProviderTarget: 1
              minSize: 1
              maxSize: 3
