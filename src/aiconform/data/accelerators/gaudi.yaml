name: gaudi
resources: [habana.ai/gaudi]
dra:
  # No attribute holds the PCI address, so the suite cannot check that a pod got the device in its claim.
  - {driver: gaudi.intel.com}
devicePaths: ["/dev/accel/accel[0-9]*"] # not accel_controlD*, each device's second device file, which is for monitoring
identity: pci
allDevicesEnv: {HABANA_VISIBLE_DEVICES: all}
runtimeClass: habana
taints: [habana.ai/gaudi]
versions:
  driver: {labels: [habana.ai/driver.version], seen: /sys/module/habanalabs/version}
