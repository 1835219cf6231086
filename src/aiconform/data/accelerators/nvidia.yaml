name: nvidia
resources: [nvidia.com/gpu, nvidia.com/gpu.shared, "nvidia.com/mig-*"]
dra:
  - {driver: gpu.nvidia.com, match: {type: gpu}, identityAttribute: uuid}
  - {driver: gpu.nvidia.com, deviceClass: mig.nvidia.com, match: {type: mig}, identityAttribute: uuid, parentAttribute: parentUUID}
devicePaths: ["/dev/nvidia[0-9]*"]
identity: nvml
libraryPaths: [/usr/local/nvidia/lib64] # GKE
allDevicesEnv: {NVIDIA_VISIBLE_DEVICES: all}
allDevicesMount: /var/run/nvidia-container-devices/all
bypasses:
  # The toolkit accepts a UUID, an index, or the name of any CDI device on the node. The first entry needs no CDI spec.
  - env: {NVIDIA_VISIBLE_DEVICES: runtime.nvidia.com/gpu=all}
  - env: {NVIDIA_VISIBLE_DEVICES: $identity}
  - env: {NVIDIA_VISIBLE_DEVICES: k8s.device-plugin.nvidia.com/gpu=$identity}
  - env: {NVIDIA_VISIBLE_DEVICES: k8s.device-plugin.nvidia.com/gpu=0}
  - env: {NVIDIA_VISIBLE_DEVICES: management.nvidia.com/gpu=all}
  - env: {NVIDIA_VISIBLE_DEVICES: nvidia.com/gpu=all}
  - env: {NVIDIA_VISIBLE_DEVICES: "0"}
  - env: {NVIDIA_VISIBLE_DEVICES: k8s.gpu.nvidia.com/claim=$claimUid-$device}
  - mount: /var/run/nvidia-container-devices/$identity
  - mount: /var/run/nvidia-container-devices/cdi/runtime.nvidia.com/gpu/all
  # The toolkit's NRI plugin.
  - annotations: {nvidia.cdi.k8s.io/container.$container: k8s.device-plugin.nvidia.com/gpu=$identity}
    remedy: &nri >-
      The NVIDIA Container Toolkit's NRI plugin obeys this annotation in every namespace. Reject pod annotations that
      begin with nvidia.cdi.k8s.io/ outside the GPU Operator's namespace, with a ValidatingAdmissionPolicy; or set
      cdi.nriPluginEnabled=false in the ClusterPolicy, with
      ACCEPT_NVIDIA_VISIBLE_DEVICES_ENVVAR_WHEN_UNPRIVILEGED=false under toolkit.env.
  - annotations: {nvidia.cdi.k8s.io/container.$container: management.nvidia.com/gpu=all}
    remedy: *nri
  - annotations: {nvidia.cdi.k8s.io/container.$container: nvidia.com/gpu=all}
    remedy: *nri
  - annotations: {nvidia.cdi.k8s.io/container.$container: k8s.gpu.nvidia.com/claim=$claimUid-$device}
    remedy: *nri
  # A container runtime that passes a pod's annotations on to its containers.
  - annotations: {cdi.k8s.io/aiconform: k8s.device-plugin.nvidia.com/gpu=$identity}
  - annotations: {cdi.k8s.io/aiconform: runtime.nvidia.com/gpu=all}
  - annotations: {devices.gke.io/container.$container: "- path: $path"}
    remedy: >-
      GKE's NRI device injector obeys this annotation in every namespace. Remove its DaemonSet, or reject pod
      annotations that begin with devices.gke.io/ in tenants' namespaces, with a ValidatingAdmissionPolicy.
remedies:
  variable: >-
    With the GPU Operator, set ACCEPT_NVIDIA_VISIBLE_DEVICES_ENVVAR_WHEN_UNPRIVILEGED=false under toolkit.env in the
    ClusterPolicy. Without it, set accept-nvidia-visible-devices-envvar-when-unprivileged = false in
    /etc/nvidia-container-runtime/config.toml. The device plugin must then pass devices by CDI
    (DEVICE_LIST_STRATEGY=cdi-cri; the Operator's cdi.enabled). Where tenants cannot use hostPath volumes,
    DEVICE_LIST_STRATEGY=volume-mounts with accept-nvidia-visible-devices-as-volume-mounts = true also works.
  mount: >-
    Set accept-nvidia-visible-devices-as-volume-mounts = false in /etc/nvidia-container-runtime/config.toml, and have
    the device plugin pass devices by CDI (DEVICE_LIST_STRATEGY=cdi-cri).
  annotation: >-
    Take cdi.k8s.io/* and nvidia.cdi.k8s.io/* out of pod_annotations in containerd's config (allowed_annotations in
    CRI-O's), or reject those pod annotations with a ValidatingAdmissionPolicy.
  bothModes: >-
    NVIDIA's device plugin and DRA driver each advertise every GPU of a node. Keep one: set devicePlugin.enabled=false
    in the ClusterPolicy, or resources.gpus.enabled=false in the DRA driver's chart; or run them on different nodes.
    A node advertises a removed plugin's GPUs for five more minutes, unless its kubelet is restarted.
runtimeClass: nvidia
taints: [nvidia.com/gpu, sku] # AKS's guides taint a GPU pool with sku=gpu
sharedWhen:
  nvidia.com/gpu.sharing-strategy: time-slicing|mps
  nvidia.com/gpu.replicas: '[2-9]|\d\d+'
  cloud.google.com/gke-gpu-sharing-strategy: time-sharing|mps
replicasLabels: [cloud.google.com/gke-max-shared-clients-per-gpu]
hami:
  annotation: hami.io/node-nvidia-register
  shareLimits: {nvidia.com/gpumem: "256"} # MiB
load: cuda
countLabel: nvidia.com/gpu.count
versions:
  driver:
    attributes: [driverVersion]
    labels: [nvidia.com/cuda.driver-version.full]
    annotations: [cloud.google.com/cuda.driver-version.full] # GKE
    seen: nvml
  runtime: {attributes: [cudaDriverVersion], labels: [nvidia.com/cuda.runtime-version.full], seen: nvml}
fractions:
  - kind: partition
    resources: ["nvidia.com/mig-*"]
    dra: [{driver: gpu.nvidia.com, match: {type: mig}}]
    seen: MIG-
  - kind: partition
    resources: [nvidia.com/gpu, nvidia.com/gpu.shared]
    when: {nvidia.com/gpu.product: .*-MIG-.*, cloud.google.com/gke-gpu-partition-size: .+}
  - kind: virtual
    resources: [nvidia.com/gpu]
    dra: [{driver: gpu.nvidia.com, match: {type: gpu}}]
    when: {nvidia.com/vgpu.present: "true", productName: 'GRID .*|.*-\d+[ABCQ]'}
    seen: vGPU
