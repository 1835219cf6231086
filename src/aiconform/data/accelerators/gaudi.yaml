name: gaudi
resources: [habana.ai/gaudi]
dra:
  - {driver: gaudi.intel.com} # no attribute holds the PCI address, so what a claim was given cannot be shown
devicePaths: ["/dev/accel/accel[0-9]*"] # not accel_controlD*, each device's second node, for monitoring
identity: pci
allDevicesEnv: {HABANA_VISIBLE_DEVICES: all}
runtimeClass: habana
taints: [habana.ai/gaudi]
versions:
  driver: {labels: [habana.ai/driver.version], seen: /sys/module/habanalabs/version}
