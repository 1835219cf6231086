# The keys that probe.labels and probe.annotations refuse, as patterns, under the reason.
aiconform or a controller sets it, and selects or steers pods by it:
  - aiconform.io/*
  - batch.kubernetes.io/*
  - controller-uid
  - job-name
  - pod-template-hash
it can put devices or mounts into a container, which the isolation tests must control:
  - cdi.k8s.io/*
  - "*.cdi.k8s.io/*"
  - devices.gke.io/*
  - "*.nri.io*" # the sample plugins of containerd's NRI
  - "*.noderesource.dev*"
  - io.kubernetes.cri-o.Devices*
  - devices.crio.io*
  - k8s.v1.cni.cncf.io/networks
it changes which accelerator a pod gets, or how much of it:
  - gpu-fraction* # KAI
  - gpu-memory
  - hami.io/*
  - nvidia.com/*use-gpu* # HAMi
  - nvidia.com/vgpu-mode
  - volcano.sh/vgpu-*
it changes the sandbox that is under test:
  - io.katacontainers.*
  - dev.gvisor.*
