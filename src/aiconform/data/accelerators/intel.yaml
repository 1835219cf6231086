name: intel
resources: [gpu.intel.com/i915, gpu.intel.com/xe]
dra:
  - {driver: gpu.intel.com, identityAttribute: pciAddress}
devicePaths: ["/dev/dri/renderD*", "/dev/dri/card*"]
identity: pci
