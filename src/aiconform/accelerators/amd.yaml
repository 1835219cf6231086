name: amd
resources: [amd.com/gpu]
dra:
  - {driver: gpu.amd.com, match: {type: amdgpu}, identityAttribute: pciAddr}
devicePaths: ["/dev/dri/renderD*", "/dev/dri/card*"]
identity: pci
allDevicesEnv: {AMD_VISIBLE_DEVICES: all}
taints: [amd.com/gpu]
