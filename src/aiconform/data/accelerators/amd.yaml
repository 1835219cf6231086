name: amd
resources: [amd.com/gpu, "amd.com/?px_nps?"] # the second is the plugin's mixed naming, such as cpx_nps4
dra:
  # Early releases. The driver dropped family and pciAddr when it took up the standard attribute.
  - {driver: gpu.amd.com, match: {type: amdgpu, family: AI}, identityAttribute: pciAddr}
  - {driver: gpu.amd.com, match: {type: amdgpu}, identityAttribute: resource.kubernetes.io/pciBusID}
devicePaths: ["/dev/dri/renderD*", "/dev/dri/card*"]
identity: pci
allDevicesEnv: {AMD_VISIBLE_DEVICES: all}
taints: [amd.com/gpu]
versions:
  driver: {attributes: [driverVersion], labels: [amd.com/gpu.driver-version], seen: /sys/module/amdgpu/version}
fractions:
  - {kind: partition, resources: ["amd.com/[dtqc]px_nps?"]}
