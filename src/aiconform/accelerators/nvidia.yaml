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
runtimeClass: nvidia
taints: [nvidia.com/gpu]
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
