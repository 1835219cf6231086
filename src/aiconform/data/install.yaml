# What `aiconform doctor --print-install` can install. doctor/install/recipes.py describes the keys.
# After a change, render the charts again: see docs/reference/install-script.md.

# The platforms on which some recipe must not be used. Any one sign is enough.
platforms:
  gke: {version: -gke.}
  eks: {version: -eks-}
  aks: {nodeLabel: kubernetes.azure.com/agentpool}
  openshift: {apiGroup: security.openshift.io}
  k3s: {version: +k3s}
  rke2: {version: +rke2}
  talos: {osImage: Talos}

# The node labels that show an NVIDIA GPU before any driver runs, each with the beginning of its value.
nvidiaLabels:
  nvidia.com/gpu.present: "true"
  feature.node.kubernetes.io/pci-10de.present: "true"
  feature.node.kubernetes.io/pci-0302_10de.present: "true"
  feature.node.kubernetes.io/pci-0300_10de.present: "true"
  cloud.google.com/gke-accelerator: nvidia
  k8s.amazonaws.com/accelerator: nvidia
  karpenter.k8s.aws/instance-gpu-manufacturer: nvidia
  eks.amazonaws.com/instance-gpu-manufacturer: nvidia
  kubernetes.azure.com/accelerator: nvidia

# The API groups that show a gateway implementation, even if it has no GatewayClass.
gatewayImplementations:
  gateway.envoyproxy.io: Envoy Gateway
  networking.istio.io: Istio
  gateway.kgateway.dev: kgateway
  agentgateway.dev: agentgateway
  gateway.nginx.org: NGINX Gateway Fabric
  projectcontour.io: Contour
  configuration.konghq.com: Kong
  traefik.io: Traefik

# In the order of installation.
recipes:
  gatewayApi:
    name: the Gateway API's CRDs
    version: 1.5.1
    manifest: https://github.com/kubernetes-sigs/gateway-api/releases/download/v1.5.1/standard-install.yaml
    apiGroups: [gateway.networking.k8s.io]
    waitFor:
      customresourcedefinition/gatewayclasses.gateway.networking.k8s.io: Established
    instead:
      gke: GKE manages the Gateway API. Turn it on with `gcloud container clusters update CLUSTER --gateway-api=standard`
      openshift: OpenShift manages the Gateway API's CRDs from 4.19 on. Upgrade, or install them with a gateway's operator
      k3s: &rancher >-
        The platform's own Traefik chart manages the Gateway API's CRDs. Turn on that Traefik, and set
        providers.kubernetesGateway.enabled=true in its HelmChartConfig
      rke2: *rancher

  traefik:
    name: Traefik 3.7.1
    version: 40.2.0
    chart: oci://ghcr.io/traefik/helm/traefik
    namespace: traefik
    flags: [--skip-crds] # those of Traefik's own APIs, which the values turn off
    needs: [gatewayApi]
    pods: ["app.kubernetes.io/name in (traefik,rke2-traefik)"]
    waitFor:
      gatewayclass/traefik: Accepted
    values:
      - why: Serve the Gateway API, and leave the cluster's Ingresses alone.
        set:
          providers:
            kubernetesGateway: {enabled: true}
            kubernetesIngress: {enabled: false}
            kubernetesCRD: {enabled: false}
          ingressClass: {enabled: false}
      - why: A run creates its own Gateway, and reaches it from a pod. So no load balancer is needed.
        set:
          gateway: {enabled: false}
          service: {spec: {type: ClusterIP}}
    instead:
      openshift: >-
        OpenShift has its own gateway. Create a GatewayClass with controllerName openshift.io/gateway-controller/v1

  kubePrometheusStack:
    name: Prometheus and the Prometheus Operator
    version: 88.3.0
    chart: oci://ghcr.io/prometheus-community/charts/kube-prometheus-stack
    namespace: monitoring
    apiGroups: [monitoring.coreos.com]
    waitFor:
      prometheus/kube-prometheus-stack-prometheus: Available
    values:
      - why: Select every PodMonitor and ServiceMonitor, and not only those with this release's label.
        set:
          prometheus:
            prometheusSpec:
              podMonitorSelectorNilUsesHelmValues: false
              serviceMonitorSelectorNilUsesHelmValues: false
      - why: A run needs no dashboards, alerts or metrics of the cluster itself. These webhooks check only alerting.
        set:
          grafana: {enabled: false}
          alertmanager: {enabled: false}
          defaultRules: {create: false}
          nodeExporter: {enabled: false}
          kubeStateMetrics: {enabled: false}
          kubernetesServiceMonitors: {enabled: false}
          prometheusOperator: {admissionWebhooks: {enabled: false}, tls: {enabled: false}}

  prometheusAdapter:
    name: prometheus-adapter 0.12.0
    version: 5.3.0
    chart: oci://ghcr.io/prometheus-community/charts/prometheus-adapter
    namespace: monitoring
    apiGroups: [custom.metrics.k8s.io]
    pods: [app.kubernetes.io/name=prometheus-adapter]
    waitFor:
      apiservice/v1beta1.custom.metrics.k8s.io: Available
    values:
      - why: The Prometheus that scrapes the test pods.
        set:
          prometheus: {url: $prometheusHost, port: $prometheusPort, path: $prometheusPath}
      - why: One rule, for the test pods' queue depth. It takes the maximum, because a pod may be scraped twice.
        set:
          rules:
            default: false
            custom:
              - seriesQuery: $seriesQuery
                resources: {overrides: {namespace: {resource: namespace}, pod: {resource: pod}}}
                name: {matches: ^.*$, as: $metric}
                metricsQuery: max(<<.Series>>{<<.LabelMatchers>>}) by (<<.GroupBy>>)
    instead:
      openshift: Install the Custom Metrics Autoscaler Operator (KEDA) from OperatorHub, and create its KedaController

  gpuOperator:
    name: NVIDIA GPU Operator
    version: v26.7.0
    chart: gpu-operator
    repository: https://helm.ngc.nvidia.com/nvidia
    namespace: gpu-operator
    caution: It installs a kernel driver on each GPU node that has none, and restarts the container runtime there.
    apiGroups: [nvidia.com, resource.nvidia.com]
    pods:
      - app.kubernetes.io/name in (nvidia-device-plugin,dra-driver-nvidia-gpu,nvidia-dra-driver-gpu)
      - name=nvidia-device-plugin-ds
    values:
      - why: >-
          By default, any pod can open every GPU by setting NVIDIA_VISIBLE_DEVICES, which fails
          secure_accelerator_access. Have the toolkit ignore that variable, and pass GPUs by CDI.
        set:
          toolkit: {env: [{name: ACCEPT_NVIDIA_VISIBLE_DEVICES_ENVVAR_WHEN_UNPRIVILEGED, value: "false"}]}
          cdi: {enabled: true, nriPluginEnabled: false}
      - why: The exporter is for accelerator_metrics, and the node labels tell a shared GPU from a leaked one.
        set:
          dcgmExporter: {enabled: true}
          gfd: {enabled: true}
      - when: hasNodeFeatureDiscovery
        why: The cluster already has Node Feature Discovery.
        set:
          nfd: {enabled: false}
      - when: tolerations
        why: Tolerate the taints of the GPU nodes.
        set:
          daemonsets: {tolerations: $tolerations}
          node-feature-discovery: {worker: {tolerations: $tolerations}}
    instead:
      gke: GKE installs the driver and the device plugin. Create the GPU node pool with gpu-driver-version=default
      eks: Use EKS's accelerated node image, which has the driver and the toolkit, and add NVIDIA's device plugin or DRA driver
      aks: AKS installs the driver and the toolkit on a GPU node pool. Add NVIDIA's device plugin or DRA driver
      openshift: Install Node Feature Discovery and the NVIDIA GPU Operator from OperatorHub, and create a ClusterPolicy
      k3s: &containerd Install the NVIDIA GPU Operator by the platform's own guide, which has the paths of its containerd
      rke2: *containerd
      talos: Add NVIDIA's system extensions to the GPU nodes' image, and then NVIDIA's device plugin or DRA driver

  dcgmExporter:
    name: dcgm-exporter
    version: 4.8.2
    chart: dcgm-exporter
    repository: https://nvidia.github.io/dcgm-exporter/helm-charts
    namespace: dcgm-exporter
    caution: It needs the NVIDIA Container Toolkit on the GPU nodes, and runs as root with SYS_ADMIN.
    pods:
      - app.kubernetes.io/name in (dcgm-exporter,gke-managed-dcgm-exporter)
      - app in (dcgm-exporter,nvidia-dcgm-exporter)
    values:
      - why: It crashes on a node with no GPU, so run it only on the GPU nodes, whatever their taints.
        set:
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [$gpuNodes]}]}
          tolerations: [{operator: Exists}]
      - why: A run scrapes it directly. The chart's ServiceMonitor would need the Prometheus Operator.
        set:
          serviceMonitor: {enabled: false}
      - when: runtimeClass
        why: This RuntimeClass gives it the GPUs.
        set:
          runtimeClassName: $runtimeClass
    instead:
      gke: GKE manages the exporter. Add DCGM to the components of `gcloud container clusters update CLUSTER --monitoring`

  jobset:
    name: JobSet
    version: 0.12.0
    chart: oci://registry.k8s.io/jobset/charts/jobset
    namespace: jobset-system
    apiGroups: [jobset.x-k8s.io]

  trainer:
    name: Kubeflow Trainer
    version: 2.3.0
    chart: oci://ghcr.io/kubeflow/charts/kubeflow-trainer
    namespace: kubeflow-system
    needs: [jobset]
    apiGroups: [trainer.kubeflow.org]
    values:
      - why: The webhooks must reject an invalid TrainJob. Trainer makes their certificate, with no cert-manager.
        set:
          webhook: {failurePolicy: Fail}
          manager: {config: {certManagement: {enable: true}}}
      - why: JobSet is a release of its own, so that one that the cluster has is kept.
        set:
          jobset: {install: false}

  # Last, because the API server sends it every new pod and Deployment, and refuses them until it answers.
  kueue:
    name: Kueue
    version: 0.19.2
    chart: oci://registry.k8s.io/kueue/charts/kueue
    namespace: kueue-system
    caution: Its webhooks see the pods, Jobs and Deployments of other namespaces. Those with no queue label are not held.
    apiGroups: [kueue.x-k8s.io, kueue.openshift.io]
    values:
      - why: Kueue makes its webhooks' certificate, with no cert-manager. A run creates its own queues.
        set:
          enableCertManager: false
