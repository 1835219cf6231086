name: amd
resources: [amd.com/gpu, "amd.com/?px_nps?"] # the second is for the plugin's mixed naming strategy, such as cpx_nps4
dra:
  # Early releases of the driver. Later ones dropped family and pciAddr, and publish the standard pciBusID attribute.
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
